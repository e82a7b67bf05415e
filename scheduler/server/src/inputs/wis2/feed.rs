//! A standing subscription, and the last day of what it has heard.
//!
//! Data is often announced before its cycle opens. So notifications are kept, on disk before the broker
//! is told that we have them, and each input reads through them when its turn comes.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use isotach_workflow::{Span, Subscription, Workflow};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::mqtt::{Connection, KEEP_ALIVE_S};
use super::notification::Notification;
use crate::clock::wall_time;
use crate::inputs::fingerprint;
use crate::inputs::sources::{Owner, Setting, Task};

/// As long as a Global Cache keeps the data.
const KEPT_FOR: Span = Span::from_secs(24 * 3600);
const MOST_KEPT: usize = 500_000;
const CONNECT_PATIENCE: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// What the broker kept for us has come when it is quiet for this long, or after `LONGEST_BACKLOG`.
const QUIET: Duration = Duration::from_millis(500);
const LONGEST_BACKLOG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Feeds {
    /// By the name that the broker and the state folder know.
    running: Mutex<HashMap<String, Weak<Feed>>>,
    /// By workflow.
    held: Mutex<HashMap<Arc<str>, Vec<Arc<Feed>>>>,
}

/// Runs until it is dropped.
pub struct Feed {
    pub heard: watch::Receiver<Heard>,
    _listener: Task,
}

#[derive(Default)]
pub struct Heard {
    kept: VecDeque<Arc<Notification>>,
    /// How many came before the first that is kept.
    forgotten: usize,
    pub link: Link,
}

#[derive(Clone, Default, PartialEq)]
pub enum Link {
    #[default]
    CatchingUp,
    Up,
    Down(String),
}

struct Listener {
    name: String,
    account: Arc<str>,
    subscription: Arc<Subscription>,
    setting: Setting,
    heard: watch::Sender<Heard>,
    journal: PathBuf,
    /// `None` until it has been read and written anew.
    journal_lines: Option<usize>,
    pause: Duration,
}

impl Feeds {
    pub fn hold(&self, workflow: &Workflow, setting: &Setting) {
        let Ok(owner) = Owner::of(workflow) else { return };
        let feeds =
            workflow.subscriptions().map(|it| self.of(&workflow.name, &owner.name, it, setting)).collect();
        self.held.lock().unwrap().insert(workflow.name.clone(), feeds);
    }

    pub fn of(
        &self,
        workflow: &str,
        account: &Arc<str>,
        subscription: &Arc<Subscription>,
        setting: &Setting,
    ) -> Arc<Feed> {
        // Two schedulers under one name would throw each other off the broker.
        let host = isotach_agents::host_name();
        let state = std::path::absolute(&setting.state).unwrap_or_default();
        let user = subscription.auth.as_ref().and_then(|auth| auth.user.as_deref()).unwrap_or_default();
        let topics = subscription.topics.join("\n");
        let secret = subscription.auth.as_ref().map_or("", |auth| &auth.secret);
        let name = fingerprint(&[
            &host,
            &state.to_string_lossy(),
            workflow,
            &subscription.broker,
            &topics,
            user,
            account,
            secret,
        ]);
        let mut running = self.running.lock().unwrap();
        running.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (sender, heard) = watch::channel(Heard::default());
            let listener = Listener {
                journal: setting.state.join("wis2").join(format!("{name}.jsonl")),
                name: format!("isotach{name}"),
                account: account.clone(),
                subscription: subscription.clone(),
                setting: setting.clone(),
                heard: sender,
                journal_lines: None,
                pause: FIRST_PAUSE,
            };
            let feed = Arc::new(Feed { heard, _listener: Task::spawn(listener.run()) });
            running.insert(name, Arc::downgrade(&feed));
            feed
        })
    }
}

impl Heard {
    /// Those after the first `seen`, which is moved on past them.
    pub fn since(&self, seen: &mut usize) -> Vec<Arc<Notification>> {
        let skipped =
            std::mem::replace(seen, self.forgotten + self.kept.len()).saturating_sub(self.forgotten);
        self.kept.range(skipped..).cloned().collect()
    }

    fn add(&mut self, news: Vec<Arc<Notification>>) {
        self.kept.extend(news);
        let oldest = wall_time() - KEPT_FOR;
        while self.kept.len() > MOST_KEPT || self.kept.front().is_some_and(|it| it.heard < oldest) {
            self.kept.pop_front();
            self.forgotten += 1;
        }
    }
}

impl Listener {
    async fn run(mut self) {
        match self.on_journal(read_journal).await {
            Ok(earlier) => self.heard.send_modify(|heard| heard.add(earlier)),
            Err(error) => tracing::warn!("{error:#}"),
        }
        loop {
            let Err(error) = self.listen().await;
            self.set_link(Link::Down(format!("{} cannot be heard: {error}", self.subscription.broker)));
            sleep(self.pause).await;
            self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn listen(&mut self) -> Result<std::convert::Infallible> {
        let mut connection =
            timeout(CONNECT_PATIENCE, self.connect()).await.context("it does not answer")??;
        self.set_link(Link::CatchingUp);
        let (opened, beat) = (Instant::now(), Duration::from_secs(KEEP_ALIVE_S.into()) / 2);
        let (mut last_heard, mut next_ping, mut is_up) = (opened, opened + beat, false);
        loop {
            tokio::select! {
                messages = connection.receive() => {
                    let messages = messages?;
                    self.keep(messages.iter().filter_map(|message| self.read(&message.payload)).collect()).await?;
                    connection.acknowledge(&messages).await?;
                    last_heard = Instant::now();
                }
                () = sleep_until((last_heard + QUIET).min(opened + LONGEST_BACKLOG)), if !is_up => {
                    (is_up, self.pause) = (true, FIRST_PAUSE);
                    self.set_link(Link::Up);
                }
                () = sleep_until(next_ping) => {
                    anyhow::ensure!(last_heard.elapsed() < beat * 3, "it has fallen silent");
                    connection.ping().await?;
                    next_ping = Instant::now() + beat;
                }
            }
        }
    }

    async fn connect(&self) -> Result<Connection> {
        let Subscription { broker, topics, auth } = &*self.subscription;
        // The Global Brokers' published account for core data.
        let (user, password) = match auth {
            Some(auth) => (
                auth.user.as_deref().unwrap_or_default(),
                (self.setting.secret)(&self.account, &auth.secret).map_err(|why| anyhow!(why))?,
            ),
            None => ("everyone", "everyone".into()),
        };
        Connection::open(broker, &self.name, (user, &password), topics).await
    }

    fn read(&self, payload: &[u8]) -> Option<Arc<Notification>> {
        let pass_over = |why: &String| {
            tracing::warn!("a message from {} is passed over: {why}", self.subscription.broker)
        };
        Notification::read(payload, wall_time()).inspect_err(pass_over).ok().map(Arc::new)
    }

    async fn keep(&mut self, news: Vec<Arc<Notification>>) -> Result<()> {
        if news.is_empty() {
            return Ok(());
        }
        let kept = self.heard.borrow().kept.len();
        // After a failed write its last line may be torn, so it is written anew.
        let lines = self.journal_lines.take().filter(|&lines| lines <= 2 * kept + 1000);
        let mut written = if lines.is_some() { Vec::new() } else { self.heard.borrow().since(&mut 0) };
        written.extend(news.iter().cloned());
        let count = lines.unwrap_or(0) + written.len();
        self.on_journal(move |path| write_journal(path, &written, lines.is_some())).await?;
        self.journal_lines = Some(count);
        self.heard.send_modify(|heard| heard.add(news));
        Ok(())
    }

    async fn on_journal<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.journal.clone();
        let done = spawn_blocking(move || work(&path)).await?;
        done.map_err(|error| {
            anyhow!("its notifications cannot be kept in {}: {error}", self.journal.display())
        })
    }

    fn set_link(&self, link: Link) {
        self.heard.send_if_modified(|heard| std::mem::replace(&mut heard.link, link.clone()) != link);
    }
}

/// A torn last line was never acknowledged, so the broker sends it again.
fn read_journal(path: &Path) -> io::Result<Vec<Arc<Notification>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        bytes => Ok(bytes?
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()),
    }
}

fn write_journal(path: &Path, notifications: &[Arc<Notification>], appends: bool) -> io::Result<()> {
    let (folder, fresh) = (path.parent().unwrap_or(path), path.with_extension("new"));
    fs::create_dir_all(folder)?;
    let file = if appends {
        File::options().append(true).open(path)?
    } else {
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&fresh)?
    };
    let mut lines = BufWriter::new(file);
    for notification in notifications {
        serde_json::to_writer(&mut lines, notification)?;
        lines.write_all(b"\n")?;
    }
    lines.into_inner()?.sync_data()?;
    if !appends {
        fs::rename(fresh, path)?;
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
