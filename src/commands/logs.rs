//! `isotach logs`: what an attempt has printed.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use isotach_proto::client::{Attempt, AttemptsRequest, LogPiece, LogRequest};

use super::jobs;
use crate::client::{Client, Outage, Target, reply};
use crate::output;

const FOLLOW_PAUSE: Duration = Duration::from_millis(200);
/// Long enough for a node to be back after a restart of the scheduler or of its agent.
const NODE_PATIENCE: Duration = Duration::from_secs(30);

/// Show the log of a task, job or attempt
///
/// Of a log over 1 MiB, only the end is shown unless --all is given.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    target: Target,
}

// What is shown of which log.
#[derive(clap::Args, Default)]
struct View {
    /// A job's id, an attempt's id, or [WORKFLOW/[CYCLE/]]TASK
    of: String,
    /// Show this try, counted from 1 [default: the latest]
    #[arg(long = "try", value_name = "N")]
    try_number: Option<u32>,
    /// Show only the last N lines
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<usize>,
    /// Show the whole log, however long
    #[arg(long, conflicts_with_all = ["tail", "json"])]
    all: bool,
    /// Keep showing it until the attempt ends, also across a restart of the scheduler
    #[arg(long, short, conflicts_with = "json")]
    follow: bool,
    /// Show a job's standard error, if that has a file of its own
    #[arg(long)]
    errors: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.target.with_client(async |client| show(client, &args.view).await).map(|()| ExitCode::SUCCESS)
}

/// Shows all that a job prints, in each of its tries, until it has ended.
pub async fn follow_job(client: &mut Client, id: u64) -> Result<()> {
    let (of, mut shown, mut evictions) = (id.to_string(), 0, 0);
    loop {
        let job = patiently(true, async || jobs::find(client, &of).await).await?;
        match job.attempt.map(|attempt| attempt.try_number) {
            Some(latest) if latest > shown => {
                // Every try adds to the same file, if there is one.
                let is_repeat = shown > 0 && job.setting.is_some_and(|setting| !setting.output.is_empty());
                let view = View { of: of.clone(), follow: true, ..View::default() };
                show(client, &View { all: !is_repeat, tail: is_repeat.then_some(0), ..view }).await?;
                // This try may have been evicted already.
                (shown, evictions) = (latest, job.evictions.min(latest - 1));
            }
            _ if job.ended.is_some() => return Ok(()),
            _ if job.state == "waiting" && job.evictions > evictions => {
                output::warn(format_args!("[job {of} has given way, and waits to start again]"));
                evictions = job.evictions;
            }
            _ => tokio::time::sleep(FOLLOW_PAUSE).await,
        }
    }
}

async fn show(client: &mut Client, args: &View) -> Result<()> {
    let (attempt, before) = patiently(args.follow, async || choose(client, args).await).await?;
    if !args.json {
        tell_of_tries(&attempt, before, args);
    }
    let request =
        |offset| LogRequest { attempt: attempt.id.clone(), offset, max_bytes: 0, errors: args.errors };
    let mut read =
        async |offset| patiently(args.follow, async || reply(client.read_log(request(offset)).await)).await;
    let mut piece = read(args.all.then_some(0)).await?;
    let shown = last_lines(&piece, args.tail.unwrap_or(usize::MAX));
    let omitted = piece.offset + (piece.data.len() - shown.len()) as u64;
    if args.json {
        let text = String::from_utf8_lossy(shown);
        return Ok(output::json(
            &serde_json::json!({ "attempt": attempt, "omitted_bytes": omitted, "text": text }),
        )?);
    }
    if omitted > 0 && args.tail.is_none() {
        output::warn(format_args!("[the first {omitted} bytes are left out: --all shows them]"));
    }
    // As it is, like `cat`: a log's bytes need not be text.
    output::raw(shown)?;

    let size = piece.size;
    loop {
        let end = piece.offset + piece.data.len() as u64;
        match args.follow {
            _ if output::has_reader_gone() => return Ok(()),
            false if end >= size || piece.data.is_empty() => return Ok(()),
            true if end >= piece.size && piece.complete => return Ok(()),
            true if end >= piece.size => tokio::time::sleep(FOLLOW_PAUSE).await,
            _ => {}
        }
        piece = read(Some(end)).await?;
        output::raw(&piece.data)?;
    }
}

/// Following outlasts a restart of the scheduler, as the work does.
async fn patiently<T>(is_following: bool, mut call: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let (mut since, mut has_warned) = (Instant::now(), false);
    loop {
        let answer = call().await;
        match answer.as_ref().err().and_then(|error| error.downcast_ref()).filter(|_| is_following) {
            Some(Outage::Told(_)) if since.elapsed() < NODE_PATIENCE => {}
            Some(Outage::Told(_)) | None => return answer,
            Some(Outage::Broken | Outage::Gone(_)) => {
                since = Instant::now();
                if !std::mem::replace(&mut has_warned, true) {
                    output::warn("[the scheduler has gone; waiting for it to come back]");
                }
            }
        }
        tokio::time::sleep(FOLLOW_PAUSE).await;
    }
}

/// A log does not say how its try ended, nor that there were others.
fn tell_of_tries(shown: &Attempt, before: Option<Attempt>, args: &View) {
    let ending = |it: &Attempt| Some(format!("try {} {}", it.try_number, it.outcome.as_ref()?));
    let text = match args.try_number {
        Some(_) => ending(shown),
        None => before.and_then(|it| Some(format!("{}; this is try {}", ending(&it)?, shown.try_number))),
    };
    text.into_iter().for_each(|text| output::warn(format_args!("[{text}]")));
}

/// With the try before it.
async fn choose(client: &mut Client, args: &View) -> Result<(Attempt, Option<Attempt>)> {
    loop {
        let mut attempts =
            reply(client.find_attempts(AttemptsRequest { of: args.of.clone() }).await)?.attempts;
        if let Some(latest) = attempts.last() {
            let missing =
                format!("{} has no such try; its latest is try {}", latest.owner, latest.try_number);
            attempts.retain(|attempt| args.try_number.is_none_or(|wanted| wanted == attempt.try_number));
            return Ok((attempts.pop().context(missing)?, attempts.pop()));
        }
        let job = jobs::find_single(client, &args.of).await?;
        if job.attempt.is_none() && (job.ended.is_some() || !args.follow) {
            bail!("job {} has not started, so it has no log", args.of);
        }
        tokio::time::sleep(FOLLOW_PAUSE).await;
    }
}

/// At most `count` lines from the end, and never the torn one with which a piece from mid-log begins.
pub fn last_lines(piece: &LogPiece, count: usize) -> &[u8] {
    let mut lines = piece.data.split_inclusive(|&byte| byte == b'\n');
    if piece.offset > 0 && lines.clone().nth(1).is_some() {
        lines.next();
    }
    let length: usize = lines.rev().take(count).map(<[u8]>::len).sum();
    &piece.data[piece.data.len() - length..]
}
