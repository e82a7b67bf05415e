//! A state folder with a scripted scheduler on its socket, and agents to dial it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use isotach_agents::Config;
use isotach_proto::agent::agents_server::{Agents, AgentsServer};
use isotach_proto::agent::from_agent::Message;
use isotach_proto::agent::*;
use isotach_proto::{Address, socket, socket_of_state};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::{UnboundedReceiverStream, UnixListenerStream};
use tokio_stream::{Stream, StreamExt};
use tonic::{Request, Response, Status, Streaming};

pub const ISOTACH: &str = env!("CARGO_BIN_EXE_isotach");
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const STORE: &str = "first store";
/// With cgroups where the host allows them, and without.
pub const BOTH_WAYS: [&[&str]; 2] = [&[], &["--no-cgroups"]];
/// A script that waits until the test calls [`Rig::release`].
pub const WAIT: &str = "until [ -e go ]; do [ -e \"$PWD\" ]; sleep 0.02; done";

pub struct Rig {
    /// Deeper than a socket address reaches, and awkward to put on `PATH`.
    pub state: PathBuf,
    streams: UnboundedReceiver<Wire>,
    _folder: tempfile::TempDir,
}

impl Rig {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let state = folder.path().join("état 2027-01-01T06:00Z ".repeat(5));
        fs::create_dir_all(state.join("work")).unwrap();
        let listener = socket::bind(&socket_of_state(&state)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let incoming = UnixListenerStream::new(tokio::net::UnixListener::from_std(listener).unwrap());
        let (sender, streams) = unbounded_channel();
        let service = AgentsServer::new(Scheduler(sender));
        tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
        Self { state, streams, _folder: folder }
    }

    pub fn spool(&self) -> PathBuf {
        self.state.join("agents/node")
    }

    pub fn agent_command(&self) -> Command {
        let mut command = Command::new(ISOTACH);
        command.args(["agent", "--name", "node"]).env("ISOTACH_STATE", &self.state).process_group(0);
        command.env_remove("ISOTACH_JOIN");
        command
    }

    pub fn start_agent(&self, flags: &[&str]) -> AgentProcess {
        AgentProcess(self.agent_command().args(flags).stderr(Stdio::null()).spawn().unwrap())
    }

    pub fn embedded_config(&self) -> Config {
        Config {
            program: ISOTACH.into(),
            ..Config::new(Address::of_state(&self.state), self.spool()).unwrap()
        }
    }

    /// The next stream that opens with a Hello, still unanswered.
    pub async fn accept(&mut self) -> Wire {
        loop {
            let mut wire = timeout(PATIENCE, self.streams.recv()).await.expect("no agent dialled").unwrap();
            if let Some(Message::Hello(hello)) = wire.try_next().await {
                return Wire { hello, ..wire };
            }
        }
    }

    pub async fn welcome(&mut self) -> Wire {
        let wire = self.accept().await;
        wire.send(Welcome { store: STORE.into(), incarnation: 1, ..Welcome::default() });
        wire
    }

    pub fn launch(&self, serial: u64, script: &str) -> Launch {
        Launch {
            id: id(serial),
            ticket: serial.to_string().into(),
            argv: ["bash", "-ec", script].map(String::from).into(),
            workdir: self.state.join("work").to_str().unwrap().into(),
            grace_ms: 600_000,
            events: vec!["ready".into()],
            meters: vec!["step".into()],
            ..Launch::default()
        }
    }

    pub fn release(&self) {
        fs::write(self.state.join("work/go"), "").unwrap();
    }

    /// The lines that scripts have written to a file in their folder.
    pub fn lines(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.state.join("work").join(name)).unwrap_or_default();
        text.lines().map(String::from).collect()
    }

    /// Waits until scripts have written `count` process ids to a file.
    pub async fn pids(&self, name: &str, count: usize) -> Vec<Pid> {
        until("the scripts have started", || self.lines(name).len() == count).await;
        self.lines(name).iter().map(|line| pid(line)).collect()
    }

    pub fn supervisor(&self) -> Pid {
        pid(&fs::read_to_string(self.spool().join("supervisor.pid")).unwrap())
    }

    pub fn kill_supervisor(&self) {
        kill_process(self.supervisor(), Signal::KILL).unwrap();
    }
}

/// Killed, with its process group, when dropped.
pub struct AgentProcess(Child);

impl Drop for AgentProcess {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.0), Signal::KILL).ok();
        self.0.wait().ok();
    }
}

/// The scheduler's end of one stream.
pub struct Wire {
    pub hello: Hello,
    reports: Streaming<FromAgent>,
    orders: UnboundedSender<ToAgent>,
}

impl Wire {
    pub fn send(&self, order: impl Into<ToAgent>) {
        self.orders.send(order.into()).ok();
    }

    /// `None` once the agent has hung up.
    pub async fn try_next(&mut self) -> Option<Message> {
        timeout(PATIENCE, self.reports.message()).await.expect("the agent is silent").ok()??.message
    }

    pub async fn next(&mut self) -> Message {
        self.try_next().await.expect("the agent hung up")
    }

    /// Skips ahead to the next end of an attempt.
    pub async fn ended(&mut self) -> Ended {
        loop {
            if let Message::Ended(ended) = self.next().await {
                return ended;
            }
        }
    }

    /// Waits for the next attempt to end and to be cleared.
    pub async fn outcome(&mut self) -> Outcome {
        let ended = self.ended().await;
        if !ended.cleared {
            assert_eq!(self.next().await, Message::Cleared(Cleared { id: ended.id }));
        }
        ended.outcome.unwrap()
    }

    pub async fn run(&mut self, launch: Launch) -> Outcome {
        self.send(launch);
        self.outcome().await
    }

    pub async fn read(&mut self, request: ReadLog) -> LogChunk {
        self.send(request);
        match self.next().await {
            Message::LogChunk(chunk) => chunk,
            other => panic!("expected a log, not {other:?}"),
        }
    }

    pub async fn log(&mut self, serial: u64) -> String {
        String::from_utf8(self.read(ReadLog { id: id(serial), ..ReadLog::default() }).await.data).unwrap()
    }
}

struct Scheduler(UnboundedSender<Wire>);

#[tonic::async_trait]
impl Agents for Scheduler {
    type AttachStream = Pin<Box<dyn Stream<Item = Result<ToAgent, Status>> + Send>>;

    async fn attach(
        &self,
        request: Request<Streaming<FromAgent>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let (orders, unsent) = unbounded_channel();
        self.0.send(Wire { hello: Hello::default(), reports: request.into_inner(), orders }).ok();
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(unsent).map(Ok))))
    }
}

pub fn id(serial: u64) -> Option<AttemptId> {
    Some(AttemptId { incarnation: 1, serial })
}

pub fn exited(code: i32) -> Outcome {
    Outcome { cause: Cause::Exited.into(), exit_code: Some(code), ..Outcome::default() }
}

fn pid(text: &str) -> Pid {
    Pid::from_raw(text.trim().parse().unwrap()).unwrap()
}

/// A zombie counts as dead, since a container's init may never reap it.
pub fn is_alive(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).is_ok_and(|stat| !stat.contains(") Z "))
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let waiting = async {
        while !holds() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(PATIENCE, waiting).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}
