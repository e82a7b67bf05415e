//! Which stream speaks for which node.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use isotach_engine::{Event, NodeId};
use isotach_proto::agent::from_agent::Message as Heard;
use isotach_proto::agent::{self, FromAgent, Hello, LogChunk, Refused, ToAgent, Welcome};
use isotach_workflow::{Time, counted};
use tokio::sync::{mpsc, oneshot};

use super::Driver;
use crate::config::Config;
use crate::journal::{Entry, Level};
use crate::protocol::{self, Passes};
use crate::store::Identity;

const LONGEST_NAME: usize = 255;

/// The sending half of one stream, which ends when the last of these is dropped.
#[derive(Clone)]
pub struct Outbox {
    serial: u64,
    sender: mpsc::UnboundedSender<ToAgent>,
}

#[derive(Clone, Copy)]
pub struct LinkId {
    node: NodeId,
    serial: u64,
}

pub struct Links {
    welcome: Welcome,
    passes: Passes,
    by_node: HashMap<NodeId, Link>,
    log_requests: u64,
}

struct Link {
    outbox: Outbox,
    spool: String,
    awaited_logs: HashMap<u64, oneshot::Sender<LogChunk>>,
}

impl Outbox {
    pub fn new() -> (Outbox, mpsc::UnboundedReceiver<ToAgent>) {
        static STREAMS: AtomicU64 = AtomicU64::new(0);
        let (sender, receiver) = mpsc::unbounded_channel();
        (Outbox { serial: STREAMS.fetch_add(1, Ordering::Relaxed), sender }, receiver)
    }

    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// What a closed stream loses is made good after the agent's next Hello.
    pub fn send(&self, message: impl Into<ToAgent>) {
        let _ = self.sender.send(message.into());
    }
}

impl Links {
    pub fn new(identity: &Identity, config: &Config) -> Links {
        let (store, incarnation) = (identity.store.clone(), identity.start.incarnation);
        let heartbeat_ms = config.heartbeat.as_millis() as u64;
        let lease_ms = config.engine.lease.map_or(0, protocol::millis);
        let measure_ms = config.measure_every.as_millis() as u64;
        let welcome =
            Welcome { store, incarnation, heartbeat_ms, lease_ms, measure_ms, ..Welcome::default() };
        Links { welcome, passes: Passes::new(incarnation), by_node: HashMap::new(), log_requests: 0 }
    }

    pub fn outbox(&self, node: NodeId) -> Option<Outbox> {
        self.by_node.get(&node).map(|link| link.outbox.clone())
    }

    /// `None` once another stream has taken its place.
    fn current(&mut self, id: LinkId) -> Option<&mut Link> {
        self.by_node.get_mut(&id.node).filter(|link| link.outbox.serial == id.serial)
    }

    fn refusal(&self, hello: &Hello, known_as: Option<NodeId>) -> Option<Refused> {
        let is_name = |text: &str| {
            (1..=LONGEST_NAME).contains(&text.len())
                && !text.contains(|c: char| c.is_control() || c.is_whitespace() || c == ',')
        };
        let connected = known_as.and_then(|node| self.by_node.get(&node));
        let (reason, is_final) = if hello.protocol != agent::PROTOCOL {
            (
                format!(
                    "the agent speaks protocol {}, and the scheduler {}",
                    hello.protocol,
                    agent::PROTOCOL
                ),
                true,
            )
        } else if !is_name(&hello.node) || !is_name(&hello.pool) {
            (
                format!(
                    "a node's or pool's name has 1 to {LONGEST_NAME} characters, and no spaces or commas"
                ),
                true,
            )
        } else if let Err(error) = isotach_workflow::Features::declare(&hello.features) {
            (error.to_string(), true)
        } else if (hello.cores == 0) != hello.survey.is_some() {
            ("a node needs at least one core".into(), true)
        } else if hello.store != self.welcome.store && !hello.attempts.is_empty() {
            (
                "the agent holds attempts of a scheduler with another state: give it another spool folder"
                    .into(),
                true,
            )
        } else if hello.store == self.welcome.store && hello.incarnation > self.welcome.incarnation {
            (
                "a scheduler that was restored from a backup has replaced this one, which should be stopped"
                    .into(),
                false,
            )
        } else if connected.is_some_and(|link| link.spool != hello.spool) {
            ("another agent is connected under this name".into(), false)
        } else {
            return None;
        };
        Some(Refused { reason, is_final, ..Refused::default() })
    }
}

impl Driver {
    pub(super) fn attach(
        &mut self,
        now: Time,
        mut hello: Hello,
        outbox: Outbox,
        accepted: oneshot::Sender<LinkId>,
    ) {
        let refusal = self.links.refusal(&hello, self.engine.node_id(&hello.node));
        if let Some(refused) = refusal.or_else(|| self.refusal_to_share_pool(&hello)) {
            self.tell_of_node(
                now,
                "node_refused",
                Level::Warning,
                &hello.node,
                format!("was refused: {}", refused.reason),
            );
            return outbox.send(refused);
        }
        if let Err(refused) = self.gather_recalled(now, &mut hello) {
            return outbox.send(refused);
        }
        let welcome = match self.links.passes.exchange(&hello) {
            Ok(pass) => Welcome { pass, hello_sent_ms: hello.sent_ms, ..self.links.welcome.clone() },
            Err(refused) => return outbox.send(refused),
        };
        self.call_off_fence(&hello.node);
        let (survey, standings) = (hello.survey.take(), hello.standings.take());
        let text = match &survey {
            Some(survey) => {
                format!("joined pool {} as the bridge to {} nodes", hello.pool, survey.nodes.len())
            }
            None => format!("joined pool {} with {}", hello.pool, counted(hello.cores as usize, "core")),
        };
        self.tell_of_node(now, "node_joined", Level::Info, &hello.node, text);
        let account = Some(&*hello.only_for).filter(|it| !it.is_empty()).map(Into::into);
        let (name, spool) = (hello.node.clone(), hello.spool.clone());
        let mounts = std::mem::take(&mut hello.mounts);
        self.engine.handle(now, protocol::joining(now, hello));

        let node = self.engine.node_id(&name).expect("the engine knows a node that has joined");
        self.engine.handle(now, Event::NodeConfined { node, account });
        self.take_mounts(now, node, mounts);
        if let Some(survey) = survey {
            self.engine.handle(now, protocol::batch::surveyed(node, *survey));
            self.engine.handle(now, protocol::batch::standings(now, node, standings.unwrap_or_default()));
        }
        let id = LinkId { node, serial: outbox.serial };
        outbox.send(welcome);
        self.links.by_node.insert(node, Link { outbox, spool, awaited_logs: HashMap::new() });
        if accepted.send(id).is_err() {
            self.detach(now, id, "its connection closed");
        }
    }

    pub(super) fn hear(&mut self, now: Time, id: LinkId, message: FromAgent) {
        let (Some(link), Some(message)) = (self.links.current(id), message.message) else { return };
        match message {
            Heard::LogChunk(chunk) => {
                if let Some(answer) = link.awaited_logs.remove(&chunk.request) {
                    let _ = answer.send(chunk);
                }
            }
            Heard::Packet(packet) => self.pass_on(now, id.node, packet),
            Heard::Heartbeat(beat) => link.outbox.send(beat),
            Heard::Reading(reading) => self.take_reading(now, id.node, reading),
            Heard::Mounts(report) => self.take_mounts(now, id.node, report.mounts),
            Heard::Survey(survey) => self.engine.handle(now, protocol::batch::surveyed(id.node, survey)),
            Heard::Standings(standings) => {
                self.engine.handle(now, protocol::batch::standings(now, id.node, standings))
            }
            other => {
                if let Some((attempt, report)) = protocol::report(now, other) {
                    self.engine.handle(now, Event::Reported { node: id.node, attempt, report });
                }
            }
        }
    }

    pub(super) fn detach(&mut self, now: Time, id: LinkId, why: &str) {
        if self.links.current(id).is_some() {
            self.links.by_node.remove(&id.node);
            self.engine.handle(now, Event::NodeSilent { node: id.node });
            let name = &self.engine.node(id.node).spec.name;
            self.tell_of_node(now, "node_silent", Level::Warning, name, format!("is silent: {why}"));
        }
    }

    pub(super) fn ask_for_log(
        &mut self,
        node: &str,
        request: agent::ReadLog,
        answer: oneshot::Sender<LogChunk>,
    ) {
        let links = &mut self.links;
        if let Some(link) = self.engine.node_id(node).and_then(|node| links.by_node.get_mut(&node)) {
            links.log_requests += 1;
            link.awaited_logs.retain(|_, answer| !answer.is_closed());
            link.awaited_logs.insert(links.log_requests, answer);
            link.outbox.send(agent::ReadLog { request: links.log_requests, ..request });
        }
    }

    fn tell_of_node(&self, now: Time, kind: &'static str, level: Level, name: &str, text: String) {
        self.shared
            .journal
            .add(now, Entry::said(kind, level, format_args!("node {name:.LONGEST_NAME$}"), text));
    }
}
