//! A webhook and a mail server on loopback, which keep what they are sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::wait_until;

pub struct Receiver {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// The head and the body of each.
    taken: Mutex<Vec<(String, String)>>,
    is_down: AtomicBool,
    refused: AtomicUsize,
}

impl Receiver {
    pub fn webhook() -> Receiver {
        Receiver::start(speak_http)
    }

    pub fn mail_server() -> Receiver {
        Receiver::start(speak_smtp)
    }

    fn start(speak: fn(&TcpStream, &State) -> io::Result<()>) -> Receiver {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Receiver { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = receiver.state.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|peer| drop(speak(&peer, &state))));
        receiver
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn set_down(&self, is_down: bool) {
        self.state.is_down.store(is_down, SeqCst);
    }

    pub fn refused(&self) -> usize {
        self.state.refused.load(SeqCst)
    }

    pub fn taken(&self) -> Vec<(String, String)> {
        self.state.taken.lock().unwrap().clone()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.taken().iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect()
    }

    pub fn events(&self) -> Vec<String> {
        self.bodies().iter().map(|body| body["event"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn wait_for_event(&self, event: &str) {
        self.wait_for(&format!(r#""event":"{event}""#));
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let is_there = || self.taken().iter().any(|(head, body)| head.contains(text) || body.contains(text));
        wait_until(&format!("`{text}` is received"), is_there);
    }
}

/// The lines before the one that is `last`.
fn lines_until(reader: &mut impl BufRead, last: &str) -> io::Result<String> {
    let lines = reader.lines().take_while(|line| line.as_ref().is_ok_and(|line| line != last));
    lines.map(|line| Ok(line? + "\n")).collect()
}

fn speak_http(mut peer: &TcpStream, state: &State) -> io::Result<()> {
    let mut reader = BufReader::new(peer);
    let (head, mut body) = (lines_until(&mut reader, "")?, String::new());
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;
    if state.is_down.load(SeqCst) {
        state.refused.fetch_add(1, SeqCst);
        return peer.write_all(b"HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\n\r\n");
    }
    state.taken.lock().unwrap().push((head, body));
    peer.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
}

fn speak_smtp(mut peer: &TcpStream, state: &State) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::new(peer), String::new());
    peer.write_all(b"220 ready\r\n")?;
    while reader.read_line(&mut line)? > 0 {
        if line.starts_with("DATA") {
            peer.write_all(b"354 go on\r\n")?;
            let head = lines_until(&mut reader, "")?.replace("\n ", " ");
            let body = lines_until(&mut reader, ".")?.replace("=\n", "");
            state.taken.lock().unwrap().push((head, body));
        }
        peer.write_all(if line.starts_with("QUIT") { b"221 bye\r\n" } else { b"250 ok\r\n" })?;
        line.clear();
    }
    Ok(())
}
