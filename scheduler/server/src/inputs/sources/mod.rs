//! Waits for each input by whatever means it declares, and reports once.
//!
//! A plain file goes straight to a [`Watcher`]. Anything else is an `errand`: a task on a runtime of its
//! own, so that neither a download nor a server that hangs takes time from dispatch. `choice` goes through
//! an input's alternatives, `set` gathers several files, and `file` waits for or fetches one.

mod choice;
mod errand;
mod file;
mod probe;
mod set;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use isotach_engine::{CycleKey, Delivery, InputKey, InputRef, Sighting};
use isotach_workflow::{InputFile, Time, Workflow};
use tokio::runtime::{self, Runtime};

use self::errand::Brief;
pub(super) use self::errand::{Closer, Errand, Task};
pub(super) use self::set::await_files;
use super::Watcher;
use super::revisions::{self, AFTERWARDS, News};
use super::web::Hosts;
use super::wis2::{Corrections, Feeds};
pub(super) use crate::owner::Owner;

type Report = Arc<dyn Fn(InputKey, Sighting) + Send + Sync>;
/// From an account and a name. The error says how to set it.
type Lookup = Arc<dyn Fn(&str, &str) -> Result<String, String> + Send + Sync>;

/// What sources need of the scheduler.
#[derive(Clone)]
pub struct Setting {
    pub state: PathBuf,
    pub secret: Lookup,
    /// What lies beneath a probe's own variables. `None` is the account's basic environment.
    pub env: Option<Vec<(String, String)>>,
}

/// No method blocks.
pub struct Arrivals {
    setting: Setting,
    report: Report,
    plain: Option<Plain>,
    /// Started by the first input.
    revisions: Option<mpsc::Sender<News>>,
    /// Of the cycle last watched, so that its account is looked up once and not for each input.
    owner: Option<(CycleKey, Arc<Owner>)>,
    workshop: Option<Workshop>,
    errands: HashMap<InputKey, (Task, Closer)>,
}

/// What serves plain files, before they arrive and after. It is started by the first.
struct Plain {
    watcher: Watcher<InputKey>,
    revisions: mpsc::Sender<News>,
}

/// Where errands run. It is started by the first.
struct Workshop {
    runtime: Option<Runtime>,
    tools: Arc<Tools>,
}

/// What errands share.
pub(super) struct Tools {
    pub setting: Setting,
    pub hosts: Hosts,
    pub feeds: Feeds,
    files: file::Files,
    probes: tokio::sync::Semaphore,
}

pub(super) struct Found {
    pub at: Time,
    pub delivery: Delivery,
    pub corrections: Option<Corrections>,
}

/// Why a source has not delivered, with what came of a set.
pub(super) struct Lack {
    pub reason: String,
    pub part: Option<Box<Delivery>>,
}

impl From<String> for Lack {
    fn from(reason: String) -> Lack {
        Lack { reason, part: None }
    }
}

impl Arrivals {
    pub fn new(setting: Setting, report: impl Fn(InputKey, Sighting) + Send + Sync + 'static) -> Arrivals {
        Arrivals {
            setting,
            report: Arc::new(report),
            plain: None,
            revisions: None,
            owner: None,
            workshop: None,
            errands: HashMap::new(),
        }
    }

    /// Holds the workflow's subscriptions, in place of those of an earlier definition.
    pub fn subscribe(&mut self, workflow: &Workflow) -> io::Result<()> {
        if self.workshop.is_some() || workflow.subscriptions().next().is_some() {
            let (runtime, tools) = self.workshop()?;
            let _inside = runtime.enter();
            tools.feeds.hold(workflow, &tools.setting);
        }
        Ok(())
    }

    /// Starts to wait for `input`, anew if it is waited for already. `announced` is its sender's word.
    pub fn watch(&mut self, input: &InputRef, workflow: &Workflow, announced: bool) -> io::Result<()> {
        let (key, cycle) = (input.key, input.key.cycle.time);
        let mut sources = input.graph.input_sources(workflow, key.input, cycle);
        sources[0].signs.vouched_for = announced;
        let owner = match Owner::of(workflow) {
            Ok(owner) => {
                self.owner.take_if(|(cycle, known)| *cycle != key.cycle || known.name != owner.name);
                self.owner.get_or_insert_with(|| (key.cycle, owner.into())).1.clone()
            }
            Err(why) => {
                (self.report)(key, Sighting::Absent(why));
                return Ok(());
            }
        };
        if let [only] = &sources[..]
            && only.is_plain()
        {
            return self.watch_plain(key, only.signs.clone(), owner);
        }
        let env = input.graph.probe_env(workflow, key.input, cycle);
        let brief = Brief {
            id: input.to_string(),
            workflow: workflow.name.clone(),
            dir: workflow.dir.clone(),
            owner,
            cycle,
            env,
        };
        let (report, pending) = (self.report.clone(), self.report.clone());
        let (revisions, owner) = (self.revisions()?, brief.owner.clone());
        let declared: Arc<[_]> = sources.clone().into();
        let _ = revisions.send(News::Sought(key, declared.clone()));
        let (runtime, tools) = self.workshop()?;
        let (errand, closer) =
            Errand::new(brief, tools.clone(), move |why| pending(key, Sighting::Pending(why)));
        let _inside = runtime.enter();
        let task = Task::spawn(async move {
            let relay = |sighting: Sighting| {
                let taken = match &sighting {
                    Sighting::Delivered { delivery, .. } => Some(delivery.clone()),
                    _ => None,
                };
                report(key, sighting);
                if let Some(delivery) = taken {
                    let _ = revisions.send(News::Delivered(key, declared.clone(), delivery, owner.clone()));
                }
            };
            conclude(choice::choose(&errand, sources).await, relay).await
        });
        if self.errands.len() == self.errands.capacity() {
            self.errands.retain(|_, (task, _)| !task.has_ended());
            self.errands.reserve(self.errands.len());
        }
        self.errands.insert(key, (task, closer));
        Ok(())
    }

    /// The cut-off has come: one complete look decides.
    pub fn last_look(&self, key: InputKey) {
        match (self.errands.get(&key), &self.plain) {
            (Some((_, closer)), _) => closer.close(),
            (None, Some(plain)) => plain.watcher.last_look(key),
            (None, None) => {}
        }
    }

    pub fn unwatch(&mut self, key: InputKey) {
        if let (None, Some(plain)) = (self.errands.remove(&key), &self.plain) {
            plain.watcher.unwatch(key);
            let _ = plain.revisions.send(News::Abandoned(key));
        }
    }

    fn watch_plain(&mut self, key: InputKey, file: InputFile, owner: Arc<Owner>) -> io::Result<()> {
        let revisions = self.revisions()?;
        let plain = self.plain.take().map_or_else(|| Plain::start(self.report.clone(), revisions), Ok)?;
        self.errands.remove(&key);
        let _ = plain.revisions.send(News::Awaited(key, file.path.clone(), owner.clone()));
        self.plain.insert(plain).watcher.watch_as(key, file, owner);
        Ok(())
    }

    fn revisions(&mut self) -> io::Result<mpsc::Sender<News>> {
        let report = self.report.clone();
        let start = || revisions::start(move |key, what| report(key, Sighting::Corrected(what)));
        let revisions = self.revisions.take().map_or_else(start, Ok)?;
        Ok(self.revisions.insert(revisions).clone())
    }

    fn workshop(&mut self) -> io::Result<(&Runtime, &Arc<Tools>)> {
        let workshop = self.workshop.take().map_or_else(|| Workshop::start(self.setting.clone()), Ok)?;
        let Workshop { runtime, tools } = self.workshop.insert(workshop);
        Ok((runtime.as_ref().expect("it is taken only on drop"), tools))
    }
}

impl Plain {
    fn start(report: Report, revisions: mpsc::Sender<News>) -> io::Result<Plain> {
        let afterwards = revisions.clone();
        let relay = move |key, sighting| match sighting {
            super::Sighting::Pending(reason) => report(key, Sighting::Pending(reason)),
            super::Sighting::Arrived { at } => {
                report(key, Sighting::Arrived { at });
                let _ = afterwards.send(News::Arrived(key));
            }
            super::Sighting::Absent(reason) => {
                report(key, Sighting::Absent(reason));
                let _ = afterwards.send(News::Abandoned(key));
            }
        };
        Ok(Plain { watcher: Watcher::start(relay)?, revisions })
    }
}

impl Workshop {
    fn start(setting: Setting) -> io::Result<Workshop> {
        let tools = Tools {
            setting,
            hosts: Hosts::default(),
            feeds: Feeds::default(),
            files: file::Files::start()?,
            probes: tokio::sync::Semaphore::new(probe::AT_ONCE),
        };
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("inputs-errands")
            .enable_all()
            .build()?;
        Ok(Workshop { runtime: Some(runtime), tools: Arc::new(tools) })
    }
}

impl Drop for Workshop {
    /// Gives probes a moment to be killed, but does not wait for a thread on a hung mount.
    fn drop(&mut self) {
        let Some(runtime) = self.runtime.take() else { return };
        // A runtime may not be waited for from within another.
        let _ = std::thread::spawn(|| runtime.shutdown_timeout(Duration::from_millis(200))).join();
    }
}

async fn conclude(outcome: Result<Found, Lack>, report: impl Fn(Sighting)) {
    match outcome {
        Err(Lack { reason, part: None }) => report(Sighting::Absent(reason)),
        Err(Lack { reason, part: Some(delivery) }) => report(Sighting::Short { reason, delivery }),
        Ok(Found { at, delivery, corrections }) => {
            report(Sighting::Delivered { at, delivery: Box::new(delivery) });
            if let Some(corrections) = corrections {
                let _ = tokio::time::timeout(
                    AFTERWARDS,
                    corrections.each(|what| report(Sighting::Corrected(what))),
                )
                .await;
            }
        }
    }
}
