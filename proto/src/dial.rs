//! Dialling the scheduler.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::transport::{Channel, Endpoint};

use crate::socket;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(20);

/// Where a scheduler listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Socket(PathBuf),
    /// Must be a loopback address, because the connection is neither authenticated nor encrypted.
    Loopback(SocketAddr),
}

impl Address {
    /// The socket of the scheduler that keeps its state in `folder`.
    pub fn of_state(folder: &Path) -> Self {
        Self::Socket(socket_of_state(folder))
    }

    /// Connects once. The error is the system's own, so its kind tells "not running" from "not allowed".
    pub async fn dial(&self) -> io::Result<Channel> {
        let channel = match self {
            Self::Socket(path) => {
                let path = path.clone();
                let connector = tower::service_fn(move |_| std::future::ready(connect(&path)));
                Endpoint::from_static("http://localhost").connect_with_connector(connector).await
            }
            Self::Loopback(address) if !address.ip().is_loopback() => {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    format!("{address} is not on loopback"),
                ));
            }
            Self::Loopback(address) => {
                let endpoint =
                    Endpoint::from_shared(format!("http://{address}")).map_err(io::Error::other)?;
                let endpoint = endpoint.tcp_nodelay(true).connect_timeout(CONNECT_TIMEOUT);
                endpoint.http2_keep_alive_interval(KEEPALIVE).keep_alive_timeout(KEEPALIVE).connect().await
            }
        };
        channel.map_err(system_cause)
    }
}

/// The path of the socket in a scheduler's state folder.
pub fn socket_of_state(folder: &Path) -> PathBuf {
    folder.join("isotach.sock")
}

fn connect(path: &Path) -> io::Result<TokioIo<UnixStream>> {
    let stream = socket::connect(path)?;
    stream.set_nonblocking(true)?;
    Ok(TokioIo::new(UnixStream::from_std(stream)?))
}

/// tonic says only "transport error"; the cause lies further down the chain.
fn system_cause(error: tonic::transport::Error) -> io::Error {
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let code = chain.filter_map(|error| error.downcast_ref::<io::Error>()?.raw_os_error()).next();
    code.map_or_else(|| io::Error::other(error), io::Error::from_raw_os_error)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(path) => path.display().fmt(f),
            Self::Loopback(address) => address.fmt(f),
        }
    }
}
