//! One gRPC call on a connection of its own, with no async runtime.
//!
//! To set up a runtime, a channel and their tasks takes a short command longer than the call does.

use std::io::{self, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use h2::client::ResponseFuture;
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::codegen::http::Request;
use tonic::{Code, Status};

use crate::client::{Submission, Submitted};
use crate::dial::LONGEST_SILENCE;

/// Before each message: whether it is compressed, and its length.
const PREFIX_BYTES: usize = 5;
/// The most that HTTP/2 allows, so that no answer has to wait for us to make room.
const WINDOW: u32 = i32::MAX as u32;

/// As the generated client's `submit`. `socket` is in blocking mode.
pub fn submit(socket: UnixStream, submission: &Submission) -> Result<Submitted, Status> {
    socket.set_read_timeout(Some(LONGEST_SILENCE))?;
    let mut framed = vec![0];
    framed.extend((submission.encoded_len() as u32).to_be_bytes());
    submission.encode(&mut framed).expect("a Vec grows");
    let answer = call(socket, "http://localhost/isotach.v1.Scheduler/Submit", framed);
    let answer = answer.map_err(|error| Status::unknown(error.to_string()))??;
    Submitted::decode(answer.get(PREFIX_BYTES..).unwrap_or_default())
        .map_err(|error| Status::internal(error.to_string()))
}

fn call(socket: UnixStream, uri: &'static str, body: Vec<u8>) -> Result<Result<Vec<u8>, Status>, h2::Error> {
    let mut context = Context::from_waker(Waker::noop());
    let mut builder = h2::client::Builder::new();
    builder.initial_window_size(WINDOW).initial_connection_window_size(WINDOW);
    let wire = Wire { socket: BufWriter::new(socket), may_read: false };
    let Poll::Ready(opened) = pin!(builder.handshake(wire)).poll(&mut context) else {
        unreachable!("a handshake only writes")
    };
    let (mut sender, mut connection) = opened?;

    let head = Request::post(uri).header("content-type", "application/grpc").header("te", "trailers");
    let (response, mut stream) = sender.send_request(head.body(()).expect("these are constants"), false)?;
    stream.send_data(io::Cursor::new(body), true)?;
    let mut answer = pin!(read_answer(response));
    loop {
        let has_ended = Pin::new(&mut connection).poll(&mut context).is_ready();
        match answer.as_mut().poll(&mut context) {
            Poll::Ready(answer) => return answer,
            Poll::Pending if has_ended => return Err(h2::Reason::CANCEL.into()),
            Poll::Pending => {}
        }
    }
}

async fn read_answer(response: ResponseFuture) -> Result<Result<Vec<u8>, Status>, h2::Error> {
    let (head, mut body) = response.await?.into_parts();
    let mut bytes = Vec::new();
    while let Some(chunk) = body.data().await {
        bytes.extend_from_slice(&chunk?);
    }
    // A refusal may come with no body, and then has its status in the head.
    let last = body.trailers().await?.unwrap_or(head.headers);
    let status = Status::from_header_map(&last).unwrap_or_else(|| Status::unknown("it gave no status"));
    Ok(if status.code() == Code::Ok { Ok(bytes) } else { Err(status) })
}

/// Holds back what is written until it has to wait for an answer, so that the scheduler is woken only once.
struct Wire {
    socket: BufWriter<UnixStream>,
    may_read: bool,
}

impl AsyncRead for Wire {
    /// A connection writes, and hands over what it has read, only once a read is pending. So every other is.
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context, into: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.may_read = !self.may_read;
        if self.may_read {
            return Poll::Pending;
        }
        self.socket.flush()?;
        match self.socket.get_mut().read(into.initialize_unfilled_to(into.remaining().min(1024))) {
            // A read with a time limit ends so when the command is suspended and resumed.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Poll::Pending,
            read => Poll::Ready(read.map(|count| into.advance(count))),
        }
    }
}

impl AsyncWrite for Wire {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.socket.write(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
