//! `isotach demo`: a real scheduler and real agents, around a forecast system in small.
//!
//! `centre` plays the outside world, which sends observations and submits jobs. `story` only listens to
//! the scheduler, so it tells nothing that did not happen.

mod centre;
mod story;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use isotach_server::{Api, Config};
use isotach_web::http::{Listener, Security, Serving};
use isotach_workflow::{Span, quoted};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use self::centre::Centre;
use self::story::Story;
use crate::host::{self, Host};
use crate::interrupts::Interrupts;
use crate::{environment, output};

const NODES: u32 = 6;
const CORES: u32 = 2;
/// Two cycles show everything, unless the machine is so busy that one misses its chance.
const MOST_CYCLES: u32 = 3;
/// A browser that has not asked for this long has been closed.
const WATCHED_WITHIN: Duration = Duration::from_secs(60);

/// Watch a small weather centre at work, for about a minute
///
/// It runs a scheduler, six nodes, a forecast system and research jobs on this machine, in a temporary
/// folder, and tells what the scheduler does. It goes on for as long as its portal is open in a browser.
/// It needs bash and awk.
#[derive(clap::Args)]
pub struct Args {
    /// Go on until Ctrl-C, to leave time for looking around
    #[arg(long)]
    keep_running: bool,
    /// Where its portal is served. Port 0 is any that is free
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0", value_parser = isotach_proto::host_and_port)]
    listen: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let folder = TempDir::with_prefix("isotach-demo-").context("cannot make a temporary folder")?;
    // The runtime waits for its threads when it is dropped, so nothing writes to the folder as it goes.
    let runtime = host::runtime()?;
    runtime.block_on(demo(&args, folder.path()))
}

async fn demo(args: &Args, folder: &Path) -> Result<ExitCode> {
    let (mut interrupts, mut hang_up) = (Interrupts::catch()?, signal(SignalKind::hangup())?);
    let state = folder.join("state");
    let listener = Listener::bind(&args.listen, Security::Plain, None, &isotach_agents::host_name())?;
    let (centre, workflow) = Centre::set_up(folder)?;
    let mut config = Config {
        task_env: Some(environment::variables().into_iter().collect()),
        templates: Some(centre.offer_templates()?),
        ..Config::new(state.clone(), vec![Arc::new(workflow)])
    };
    config.engine.restart_cost = Span::SECOND;
    let nodes = (1..=NODES).map(|number| node(&state, format!("node{number}")));
    let mut host = Host::start(config, nodes.collect::<Result<Vec<_>>>()?).await?;
    let (api, mut story) = (host.api(), Story::new(centre.calendar));
    let portal = listener.serve(api.clone()).await?;

    let ending = tokio::select! {
        told = tell(args, &api, &state, &portal, &mut story) => told.map(|()| 0),
        error = centre.work(&api) => Err(error),
        error = host.failed() => Err(error),
        code = interrupts.next() => Ok(if args.keep_running || portal.was_watched_within(WATCHED_WITHIN) { 0 } else { code }),
        _ = hang_up.recv() => Ok(129),
    };
    let is_open_ended = args.keep_running || portal.was_watched_within(WATCHED_WITHIN);
    drop(portal);
    let halted = host.halt(&mut interrupts).await;
    let code = ending?;
    halted?;
    output::line(story.summary())?;
    output::line(FAREWELL)?;
    ensure!(
        code != 0 || is_open_ended || output::has_reader_gone() || story.is_complete(),
        "the demo did not show everything in {MOST_CYCLES} cycles; this machine may be too busy"
    );
    Ok(ExitCode::from(code))
}

const FAREWELL: &str = "
Everything that the demo started has stopped. To go further:

    isotach demo --keep-running    leaves time to look around
    isotach plan FILE              shows the schedule of a workflow, such as those in workflows/
    isotach run FILE               runs one of its cycles here";

fn node(state: &Path, name: String) -> Result<isotach_agents::Config> {
    let host = host::local_agent(state, Some(CORES))?;
    Ok(isotach_agents::Config { spool: host::spool(state, &name), name, ..host })
}

async fn wait_for_nodes(api: &Api) -> Result<()> {
    while api.nodes().await?.nodes.len() < NODES as usize {
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// Returns when there is no more to show, or nobody to show it to.
async fn tell(args: &Args, api: &Api, state: &Path, portal: &Serving, story: &mut Story) -> Result<()> {
    output::line(introduction(state, &api.sign_in_link(Default::default()).await?.link)?)?;
    wait_for_nodes(api).await?;
    // The reservation grows as nodes join. Its last size is the one to tell.
    sleep(Duration::from_secs(1)).await;
    let mut journal = api.follower(Some(0));
    let mut has_summed_up = false;
    while !output::has_reader_gone() {
        story.hear(&journal.next().await)?;
        let is_told = story.is_complete() && story.cycles_ended() >= 2 || story.cycles_ended() >= MOST_CYCLES;
        let goes_on = args.keep_running || portal.was_watched_within(WATCHED_WITHIN);
        if goes_on && is_told && !std::mem::replace(&mut has_summed_up, true) {
            let until = if args.keep_running { "Ctrl-C" } else { "Ctrl-C, or until its portal is closed" };
            output::line(format_args!("{}\n\nThe demo goes on until {until}.\n", story.summary()))?;
        } else if !goes_on {
            ensure!(!story.has_stalled(), "a task has failed; the demo needs bash, awk and coreutils");
            if is_told {
                break;
            }
        }
    }
    Ok(())
}

fn introduction(state: &Path, link: &str) -> Result<String> {
    let every = centre::EVERY;
    let program = match std::env::args_os().next() {
        Some(name) if name == "isotach" => "isotach".into(),
        _ => quoted(&std::env::current_exe()?.to_string_lossy()),
    };
    let state = quoted(&state.to_string_lossy());
    Ok(format!(
        "\
A weather centre in small: a scheduler and {NODES} nodes, all running on this machine.

Every {every} a forecast cycle waits for observations, analyses them and runs a Lorenz-96 model on
all the nodes. Its products are due {every} after it opens. Researchers want the same nodes, for
short jobs and for a long climate run. Everything below is reported by the scheduler as it happens.

Open the portal to watch. The link works once, and the demo goes on while the portal is open:

    {link}

Or look from another terminal (`portal` in place of `status` prints another link):

    {program} status --state {state}
"
    ))
}
