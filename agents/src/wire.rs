//! What agents and scripts say to the supervisor, and the framing that its socket and its journal share.
//!
//! A supervisor outlives upgrades of its agent, so tags keep their meaning.

use std::io;

use isotach_proto::agent::{AttemptId, FromAgent, Hello, MAX_MESSAGE_BYTES, Packet, ToAgent};
use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(oneof = "Ask", tags = "1, 2, 3, 4, 5, 50, 60")]
    pub ask: Option<Ask>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Ask {
    /// Makes the caller the agent, in place of any other, and asks for a [`Tell::Listing`].
    #[prost(message, tag = 1)]
    List(()),
    #[prost(message, tag = 2)]
    Order(ToAgent),
    /// Stops everything, with this grace in milliseconds, and asks for [`Tell::Drained`].
    #[prost(uint64, tag = 3)]
    ShutDown(u64),
    #[prost(message, tag = 4)]
    Note(Note),
    /// As `List`, with the forgotten attempts too.
    #[prost(message, tag = 5)]
    Recall(()),
    /// Asks for [`Tell::Running`].
    #[prost(message, tag = 60)]
    Locate(()),
    #[prost(message, tag = 50)]
    Post(Post),
}

/// A packet from one of an attempt's processes. With no session, it only makes a branch known.
#[derive(Clone, PartialEq, Message)]
pub struct Post {
    #[prost(string, tag = 1)]
    pub credential: String,
    #[prost(message, required, tag = 2)]
    pub packet: Packet,
}

/// An event or, with a value, a meter or, with text, a label, from a running script.
#[derive(Clone, PartialEq, Message)]
pub struct Note {
    #[prost(message, required, tag = 1)]
    pub id: AttemptId,
    #[prost(string, tag = 2)]
    pub credential: String,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(int64, optional, tag = 4)]
    pub value: Option<i64>,
    #[prost(string, optional, tag = 5)]
    pub text: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Reply {
    #[prost(oneof = "Tell", tags = "1, 2, 3, 4, 5, 6, 50, 60")]
    pub tell: Option<Tell>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Tell {
    /// The supervisor's part of a Hello. It covers all progress told before it.
    #[prost(message, tag = 1)]
    Listing(Hello),
    #[prost(message, tag = 2)]
    Progress(FromAgent),
    #[prost(message, tag = 3)]
    Drained(()),
    /// Something that an operator must hear of.
    #[prost(string, tag = 4)]
    Trouble(String),
    #[prost(message, tag = 5)]
    Noted(()),
    #[prost(string, tag = 6)]
    Rejected(String),
    #[prost(message, tag = 50)]
    Packet(Packet),
    #[prost(message, tag = 60)]
    Running(Running),
}

#[derive(Clone, PartialEq, Message)]
pub struct Running {
    #[prost(message, repeated, tag = 1)]
    pub attempts: Vec<Whereabouts>,
}

/// How to find an attempt's processes.
#[derive(Clone, PartialEq, Message)]
pub struct Whereabouts {
    #[prost(message, required, tag = 1)]
    pub id: AttemptId,
    #[prost(fixed64, tag = 2)]
    pub mark: u64,
    /// Its v2 cgroup, if it has one, and then those in the old hierarchies.
    #[prost(string, repeated, tag = 3)]
    pub cgroups: Vec<String>,
    #[prost(uint64, tag = 4)]
    pub age_ms: u64,
}

impl From<Ask> for Request {
    fn from(ask: Ask) -> Self {
        Self { ask: Some(ask) }
    }
}

impl From<Tell> for Reply {
    fn from(tell: Tell) -> Self {
        Self { tell: Some(tell) }
    }
}

/// The room that [`Frames`] keep once they are empty. One large listing must not be paid for ever after.
const SPARE_BYTES: usize = 128 << 10;

/// A queue of bytes that holds messages, each after its length in four bytes.
#[derive(Default)]
pub struct Frames {
    bytes: Vec<u8>,
    start: usize,
}

impl Frames {
    pub fn push(&mut self, message: &impl Message) {
        self.bytes.extend((message.encoded_len() as u32).to_le_bytes());
        message.encode(&mut self.bytes).expect("a vector grows as needed");
    }

    /// Takes the first message, if all of it is there.
    pub fn pop<M: Message + Default>(&mut self) -> io::Result<Option<M>> {
        let Some((length, rest)) = self.bytes().split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if !(1..=MAX_MESSAGE_BYTES).contains(&length) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, format!("a message of {length} bytes")));
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let message = M::decode(body)?;
        self.consume(size_of::<u32>() + length);
        Ok(Some(message))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn consume(&mut self, count: usize) {
        self.start += count;
        if self.start * 2 >= self.bytes.len() {
            self.bytes.drain(..self.start);
            self.start = 0;
            self.bytes.shrink_to(SPARE_BYTES.max(2 * self.bytes.len()));
        }
    }

    /// Reads once, and returns whether anything came. The end of the stream is an error.
    pub fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<bool> {
        let mut chunk = [0; 16 << 10];
        match read(&mut chunk) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => {
                self.extend(&chunk[..count]);
                Ok(true)
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Writes as much as `write` takes without blocking.
    pub fn drain(&mut self, mut write: impl FnMut(&[u8]) -> io::Result<usize>) -> io::Result<()> {
        while !self.bytes().is_empty() {
            match write(self.bytes()) {
                Ok(count) => self.consume(count),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
