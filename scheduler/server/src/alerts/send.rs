//! One try at getting a message to a webhook, a mail server or a command.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use isotach_workflow::Span;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::transport::smtp::authentication::Credentials;
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::Message;
use crate::process_group::{KillOnDrop, ProcessGroup};

const PATIENCE: Duration = Duration::from_secs(30);
/// How much of a command's complaint is kept.
const COMPLAINT_BYTES: u64 = 300;

#[derive(Clone)]
pub enum Destination {
    Webhook { url: Url, headers: HeaderMap, format: Format },
    Email(Email),
    Command { argv: Vec<String>, folder: PathBuf },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Plain,
    Slack,
    Alertmanager { reminded_every: Span },
}

#[derive(Clone)]
pub struct Email {
    pub to: Vec<Mailbox>,
    pub from: Mailbox,
    pub host: String,
    pub port: u16,
    pub tls: Tls,
    pub login: Option<Credentials>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tls {
    None,
    Start,
    Implicit,
}

impl Destination {
    /// The error is fit to show to anyone: a webhook's address is often a secret, and is left out.
    pub async fn send(&self, message: &Message) -> Result<(), String> {
        let sent = async {
            match self {
                Destination::Webhook { url, headers, format } => post(url, headers, *format, message).await,
                Destination::Email(email) => mail(email, message).await,
                Destination::Command { argv, folder } => run(argv, folder, message).await,
            }
        };
        let result = timeout(PATIENCE, sent).await;
        result
            .unwrap_or_else(|_| bail!("no answer in {} s", PATIENCE.as_secs()))
            .map_err(|it| format!("{it:#}"))
    }
}

async fn post(url: &Url, headers: &HeaderMap, format: Format, message: &Message) -> Result<()> {
    let body = match format {
        Format::Plain => serde_json::json!(message),
        Format::Slack => message.for_slack(),
        Format::Alertmanager { reminded_every } => message.for_alertmanager(reminded_every),
    };
    // A redirect would turn the POST into a GET, whose success delivers nothing.
    let client = crate::http::client_for(url).redirect(reqwest::redirect::Policy::none()).build()?;
    let request = client.post(url.clone()).header(CONTENT_TYPE, "application/json").headers(headers.clone());
    let response = request.body(body.to_string()).send().await;
    let status = response.map_err(|error| anyhow!("{}", anyhow!(error.without_url()).root_cause()))?.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}

async fn mail(email: &Email, message: &Message) -> Result<()> {
    type Transport = AsyncSmtpTransport<Tokio1Executor>;
    let letter = lettre::Message::builder().from(email.from.clone()).subject(&message.subject);
    let letter = email.to.iter().cloned().fold(letter, |letter, to| letter.to(to));
    let id = format!("<{}@{}>", message.id, email.from.email.domain());
    let letter = letter.message_id(Some(id)).header(ContentType::TEXT_PLAIN).body(message.text.clone())?;
    let mut server = match email.tls {
        Tls::None => Transport::builder_dangerous(&email.host),
        Tls::Start => Transport::starttls_relay(&email.host)?,
        Tls::Implicit => Transport::relay(&email.host)?,
    };
    if let Some(login) = &email.login {
        server = server.credentials(login.clone());
    }
    // One mistyped address must not keep the alarm from everyone else.
    let server: Transport = server.port(email.port).allow_partial_recipients(true).build();
    server.send(letter).await.map(drop).map_err(|error| anyhow!("{error}"))
}

async fn run(argv: &[String], folder: &PathBuf, message: &Message) -> Result<()> {
    let mut command = tokio::process::Command::new(&argv[0]);
    command.args(&argv[1..]).current_dir(folder).envs(message.variables()).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {}", argv[0]))?;
    let unfinished = KillOnDrop(ProcessGroup::of(&child));
    let (mut input, mut errors) = child.stdin.take().zip(child.stderr.take()).context("it has no pipes")?;

    let mut complaint = Vec::new();
    let feed = async move { input.write_all(format!("{}\n", serde_json::json!(message)).as_bytes()).await };
    let listen = async {
        while (&mut errors).take(COMPLAINT_BYTES - complaint.len() as u64).read_buf(&mut complaint).await? > 0
        {
        }
        tokio::io::copy(&mut errors, &mut tokio::io::sink()).await
    };
    // Something that it leaves running may hold the pipes open, so only its own end is waited for.
    let status = tokio::select! {
        biased;
        never = async { _ = tokio::join!(feed, listen); std::future::pending().await } => never,
        status = child.wait() => status?,
    };
    unfinished.spare();
    let ending = match (status.code(), status.signal()) {
        (Some(0), _) => return Ok(()),
        (Some(code), _) => format!("exited with {code}"),
        (None, signal) => format!("died of signal {}", signal.unwrap_or_default()),
    };
    match String::from_utf8_lossy(&complaint).trim() {
        "" => bail!("the command {ending}"),
        complaint => bail!("the command {ending}: {complaint}"),
    }
}
