//! Logs and files, which are read from their nodes a piece at a time.

use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use isotach_proto::client::{JobFileRequest, LogPiece, LogRequest};
use isotach_server::Error;
use tokio_stream::wrappers::ReceiverStream;

use crate::portal::Visit;

pub const TEXT: &str = "text/plain; charset=utf-8";
/// The rest of the page must not wait long for a node that hangs.
pub const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Source {
    Log { attempt: String, errors: bool },
    File { job: u64, path: String },
}

pub async fn read(
    visit: &Visit,
    source: Source,
    offset: Option<u64>,
    max_bytes: u32,
) -> Result<LogPiece, Error> {
    match source {
        Source::Log { attempt, errors } => {
            let request = LogRequest { attempt, offset, max_bytes, errors };
            visit.call("ReadLog", |api| async move { api.log(request).await }).await
        }
        Source::File { job, path } => {
            let request = JobFileRequest { id: job, path, offset: offset.unwrap_or(0), max_bytes };
            visit.call("ReadJobFile", |api| async move { api.job_file(request).await }).await
        }
    }
}

/// As much as there is now, a piece at a time.
pub async fn send(visit: Visit, source: Source, kind: &str, disposition: String) -> Response {
    let mut piece = match read(&visit, source.clone(), Some(0), 0).await {
        Ok(first) => first,
        Err(error) => return visit.show(None, Err(error)),
    };
    let (pieces, body) = tokio::sync::mpsc::channel(1);
    tokio::spawn(async move {
        let size = piece.size;
        loop {
            let (next, is_empty) = (piece.offset + piece.data.len() as u64, piece.data.is_empty());
            if is_empty || pieces.send(Ok(piece.data)).await.is_err() || next >= size {
                return;
            }
            piece = match read(&visit, source.clone(), Some(next), 0).await {
                Ok(piece) => piece,
                Err(error) => return drop(pieces.send(Err(error)).await),
            };
        }
    });
    let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, &disposition)];
    (headers, Body::from_stream(ReceiverStream::new(body))).into_response()
}
