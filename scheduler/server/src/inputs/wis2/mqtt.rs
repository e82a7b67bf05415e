//! As much of MQTT 3.1.1 as a subscriber needs.
//!
//! The session outlives the connection, and a message is acknowledged only when the caller says so. The
//! broker therefore keeps whatever comes while we are away, and repeats whatever we had not stored.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

pub const KEEP_ALIVE_S: u16 = 30;
/// WIS2 allows a notification 8 KiB. One far past that is acknowledged and passed over.
const LONGEST_PACKET: usize = 256 << 10;

const VERSION: u8 = 4;
/// A user and a password follow. The flag for a clean session is not set.
const WITH_LOGIN: u8 = 0b1100_0000;

const CONNECT: u8 = 1;
const CONNACK: u8 = 2;
const PUBLISH: u8 = 3;
const PUBACK: u8 = 4;
const SUBSCRIBE: u8 = 8;
const SUBACK: u8 = 9;
const PINGREQ: u8 = 12;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Connection {
    stream: Box<dyn Stream>,
    received: Vec<u8>,
    /// What is still to come of a packet that is too long.
    to_discard: usize,
}

pub struct Message {
    /// `None` if it needs no acknowledgement.
    pub id: Option<[u8; 2]>,
    pub payload: Vec<u8>,
}

impl Connection {
    /// Connects and asks for `topics`. A refusal comes as an error from [`Connection::receive`].
    pub async fn open(
        broker: &str,
        client_id: &str,
        (user, password): (&str, &str),
        topics: &[String],
    ) -> Result<Connection> {
        let mut connection = Connection { stream: dial(broker).await?, received: Vec::new(), to_discard: 0 };
        let mut hello = [&text("MQTT")?[..], &[VERSION, WITH_LOGIN], &KEEP_ALIVE_S.to_be_bytes()].concat();
        hello.extend([text(client_id)?, text(user)?, text(password)?].concat());
        connection.send(&packet(CONNECT << 4, &hello)).await?;
        let mut accepted = [0; 4];
        connection.stream.read_exact(&mut accepted).await.context("it closed the connection")?;
        match accepted {
            [kind, 2, _, 0] if kind >> 4 == CONNACK => {}
            [_, 2, _, 4 | 5] => bail!("it refuses this user or password"),
            [_, 2, _, code] => bail!("it refuses the connection, with code {code}"),
            _ => bail!("it does not speak MQTT"),
        }
        let mut wanted = vec![0, 1];
        for topic in topics {
            wanted.extend(text(topic)?);
            // At least once.
            wanted.push(1);
        }
        connection.send(&packet(SUBSCRIBE << 4 | 0b10, &wanted)).await?;
        Ok(connection)
    }

    /// Waits for more bytes, and returns the messages that they complete. Safe to cancel.
    pub async fn receive(&mut self) -> Result<Vec<Message>> {
        self.received.reserve(64 << 10);
        ensure!(self.stream.read_buf(&mut self.received).await? > 0, "it closed the connection");
        let (mut messages, mut used) = (Vec::new(), 0);
        loop {
            let discarded = self.to_discard.min(self.received.len() - used);
            (used, self.to_discard) = (used + discarded, self.to_discard - discarded);
            let rest = &self.received[used..];
            let Some((start, length)) = frame(rest)? else { break };
            let Some(body) = rest.get(start..start + length.min(LONGEST_PACKET)) else { break };
            match rest[0] >> 4 {
                PUBLISH => {
                    messages.push(message(rest[0], body).context("it sent a message that is not MQTT")?)
                }
                SUBACK => ensure!(body.iter().skip(2).all(|&granted| granted < 0x80), "it refuses a topic"),
                _ => {}
            }
            (used, self.to_discard) = (used + start + body.len(), length - body.len());
        }
        self.received.drain(..used);
        Ok(messages)
    }

    pub async fn acknowledge(&mut self, messages: &[Message]) -> Result<()> {
        let ids = messages.iter().filter_map(|message| message.id);
        let packets: Vec<u8> = ids.flat_map(|id| packet(PUBACK << 4, &id)).collect();
        self.send(&packets).await
    }

    pub async fn ping(&mut self) -> Result<()> {
        self.send(&packet(PINGREQ << 4, &[])).await
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.stream.write_all(bytes).await?;
        Ok(self.stream.flush().await?)
    }
}

async fn dial(broker: &str) -> Result<Box<dyn Stream>> {
    let url = Url::parse(broker)?;
    let (host, is_secure) =
        (url.host_str().unwrap_or_default().trim_matches(['[', ']']), url.scheme() == "mqtts");
    let stream =
        TcpStream::connect((host, url.port().unwrap_or(if is_secure { 8883 } else { 1883 }))).await?;
    stream.set_nodelay(true)?;
    if !is_secure {
        return Ok(Box::new(stream));
    }
    crate::http::install_tls_provider();
    let tls = tokio_rustls::TlsConnector::from(Arc::new(ClientConfig::with_platform_verifier()?));
    Ok(Box::new(tls.connect(host.to_owned().try_into()?, stream).await?))
}

fn text(text: &str) -> Result<Vec<u8>> {
    let length = u16::try_from(text.len()).context("a name or password is too long for MQTT")?;
    Ok([&length.to_be_bytes(), text.as_bytes()].concat())
}

fn packet(first: u8, body: &[u8]) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![first], body.len());
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend(body);
    bytes
}

/// Where the body of the first packet begins, and its length, once those have come.
fn frame(bytes: &[u8]) -> Result<Option<(usize, usize)>> {
    let mut length = 0;
    for (index, byte) in bytes.iter().skip(1).enumerate() {
        ensure!(index < 4, "it sent a length that is not MQTT");
        length |= usize::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            return Ok(Some((index + 2, length)));
        }
    }
    Ok(None)
}

fn message(flags: u8, body: &[u8]) -> Option<Message> {
    let (topic_length, rest) = body.split_first_chunk()?;
    let rest = rest.get(u16::from_be_bytes(*topic_length).into()..)?;
    if flags & 0b110 == 0 {
        return Some(Message { id: None, payload: rest.to_vec() });
    }
    rest.split_first_chunk().map(|(id, payload)| Message { id: Some(*id), payload: payload.to_vec() })
}
