//! `isotach alarms`: what needs attention, and what the operator says about it.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{Alarm, AlarmList, AlarmOrder, AlarmsRequest, Remark, SilenceRequest};
use isotach_server::Site;
use isotach_server::alerts::Message;
use isotach_workflow::Span;

use crate::client::{Target, reply};
use crate::output::wording::{self, clock};
use crate::output::{self, one_line};
use crate::{Usage, host};

/// List alarms, or acknowledge, silence, escalate or clear them
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List cleared alarms too
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show one alarm in full, with what became of its messages
    Show {
        /// The alarm's number
        id: u64,
    },
    /// Say that you are dealing with it, so that nobody else is called unless it gets worse
    #[command(visible_alias = "acknowledge")]
    Ack(Order),
    /// Call at once the channels that wait for an acknowledgement
    Escalate(Order),
    /// Close it, though its cause may remain. Alarms clear by themselves when their cause has gone
    Clear(Order),
    /// Keep alarms from the channels for a while. They are still shown and logged
    Silence {
        #[command(flatten)]
        which: Pattern,
        /// How long the silence lasts
        #[arg(long = "for", value_name = "DURATION", default_value = "1h")]
        length: Span,
    },
    /// End a silence early
    Unsilence(Pattern),
    /// Check a site file, and send a test message to its channels. No scheduler is needed
    Test {
        /// The channels to test [default: all]
        channels: Vec<String>,
        /// The site file
        #[arg(long, env = "ISOTACH_SITE", value_name = "FILE")]
        site: PathBuf,
    },
}

#[derive(clap::Args)]
struct Order {
    /// The alarms' numbers
    #[arg(required = true, value_name = "ID", value_delimiter = ',')]
    ids: Vec<u64>,
    /// For colleagues, and for the audit log
    #[arg(long, short = 'm', value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

#[derive(clap::Args)]
struct Pattern {
    /// An alarm's id; or a key, kind or workflow, in which `*` stands for any text
    pattern: String,
    /// For colleagues, and for the audit log
    #[arg(long, short = 'm', value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(Action::Test { channels, site }) = args.action {
        return test(&crate::options::site::load(&site)?, &channels, args.json);
    }
    let order = |it: &Order| AlarmOrder { ids: it.ids.clone(), reason: it.reason.clone() };
    let silence = |it: &Pattern, length: Span| SilenceRequest {
        pattern: it.pattern.clone(),
        length_s: length.as_secs_f64(),
        reason: it.reason.clone(),
    };
    let list = args.target.with_desk(async |desk| {
        reply(match &args.action {
            Some(Action::Show { id }) => {
                desk.list_alarms(AlarmsRequest { all: false, id: Some(*id), before: None }).await
            }
            Some(Action::Ack(it)) => desk.acknowledge_alarms(order(it)).await,
            Some(Action::Escalate(it)) => desk.escalate_alarms(order(it)).await,
            Some(Action::Clear(it)) => desk.clear_alarms(order(it)).await,
            Some(Action::Silence { which, length }) => desk.silence_alarms(silence(which, *length)).await,
            Some(Action::Unsilence(which)) => desk.unsilence_alarms(silence(which, Span::ZERO)).await,
            _ => desk.list_alarms(AlarmsRequest { all: args.all, id: None, before: None }).await,
        })
    })?;
    match (args.json, &args.action) {
        (true, _) => output::json(&list)?,
        (false, Some(Action::Show { .. })) => {
            list.alarms.iter().try_for_each(|it| output::line(in_full(it)))?
        }
        (false, None) if list.alarms.is_empty() => output::line(text(&list, "No alarm is open."))?,
        (false, _) => output::line(text(&list, "No open alarm matches."))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn text(list: &AlarmList, if_none: &str) -> String {
    let mut sections: Vec<_> = list.alarms.iter().map(wording::alarm).collect();
    sections.extend(list.alarms.is_empty().then(|| if_none.into()));
    sections.extend(list.silences.iter().map(|it| {
        let made = it.made.as_ref().map(remark).unwrap_or_default();
        one_line(&format!("`{}` is silenced until {}, since {made}", it.pattern, clock(&it.until)))
    }));
    sections.join("\n")
}

fn in_full(alarm: &Alarm) -> String {
    let row = |label: &str, text: String| vec![label.to_owned(), text];
    let mut rows = vec![row("key", alarm.key.clone()), row("kind", alarm.kind.clone())];
    rows.extend(alarm.products.iter().map(|it| {
        let end =
            it.expected_end.as_deref().map(|end| format!(", expected {}", clock(end))).unwrap_or_default();
        row(
            &it.threat.replace('_', " "),
            format!("{}, due {}{end}", wording::named(&it.task, it.alike), clock(&it.due)),
        )
    }));
    let remarks =
        [("acknowledged", &alarm.acknowledged), ("escalated", &alarm.escalated), ("cleared", &alarm.cleared)];
    rows.extend(remarks.into_iter().filter_map(|(what, it)| Some(row(what, remark(it.as_ref()?)))));
    rows.extend(alarm.deliveries.iter().map(|it| {
        let error = it.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        row("channel", format!("{}: `{}` is {}{error}", it.channel, it.event, it.state))
    }));
    format!("{}\n\n{}", wording::alarm(alarm), output::table(&[], 0..0, rows))
}

fn remark(Remark { at, by, reason }: &Remark) -> String {
    let by = by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    clock(at) + &by + if reason.is_empty() { "" } else { ": " } + reason
}

fn test(site: &Site, wanted: &[String], as_json: bool) -> Result<ExitCode> {
    let names: Vec<_> = site.channels.iter().map(|channel| channel.route.channel.clone()).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(name)) {
        return Err(
            Usage(format!("there is no channel `{unknown}`; the file has {}", names.join(", "))).into()
        );
    }
    if names.is_empty() {
        return Err(Usage("the site file has no channel under `alerts`".into()).into());
    }
    let (runtime, message) = (host::runtime()?, Message::test(site));
    let chosen =
        names.iter().zip(&site.channels).filter(|(name, _)| wanted.is_empty() || wanted.contains(name));
    let errors: Vec<_> = chosen
        .map(|(name, channel)| (name, runtime.block_on(channel.destination.send(&message)).err()))
        .collect();
    if as_json {
        let entry = |(channel, error): &(_, _)| serde_json::json!({ "channel": channel, "error": error });
        output::json(&serde_json::json!({ "channels": errors.iter().map(entry).collect::<Vec<_>>() }))?;
    } else {
        let said =
            |error: &Option<String>| error.as_ref().map_or("delivered".into(), |it| format!("failed: {it}"));
        let rows = errors.iter().map(|(name, error)| vec![name.to_string(), said(error)]);
        output::line(output::table(&[], 0..0, rows.collect()))?;
    }
    Ok(if errors.iter().all(|(_, error)| error.is_none()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
