//! Dialling the scheduler.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::transport::{Channel, Endpoint};

use crate::socket;
use crate::tls::SCHEDULER_NAME;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A call is given up once its scheduler has been silent for so long. A channel pings it halfway.
pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(40);

/// Where a scheduler listens.
#[derive(Clone, Debug)]
pub enum Address {
    Socket(PathBuf),
    /// `at` is `HOST:PORT`.
    Tls {
        at: String,
        tls: Arc<rustls::ClientConfig>,
    },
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
                endpoint("http://localhost").connect_with_connector(connector).await
            }
            Self::Tls { at, tls } => {
                let (at, tls) = (at.clone(), TlsConnector::from(tls.clone()));
                let connector = tower::service_fn(move |_| connect_tls(at.clone(), tls.clone()));
                endpoint("http://isotach").connect_with_connector(connector).await
            }
        };
        channel.map_err(system_cause)
    }
}

/// The path of the socket in a scheduler's state folder.
pub fn socket_of_state(folder: &Path) -> PathBuf {
    folder.join("isotach.sock")
}

fn endpoint(uri: &'static str) -> Endpoint {
    let half = LONGEST_SILENCE / 2;
    Endpoint::from_static(uri).http2_keep_alive_interval(half).keep_alive_timeout(half)
}

fn connect(path: &Path) -> io::Result<TokioIo<UnixStream>> {
    let stream = socket::connect(path)?;
    stream.set_nonblocking(true)?;
    Ok(TokioIo::new(UnixStream::from_std(stream)?))
}

/// Checks the form of an address.
pub fn host_and_port(text: &str) -> Result<String, String> {
    let is_host = |host: &str| !host.is_empty() && !host.contains(['/', ' ', ',']);
    match text.trim().rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(text.trim().into()),
        _ => Err(format!("`{text:.100}` is not HOST:PORT, as in head1:7070")),
    }
}

/// Checks a name that goes into host lists and a certificate, and names a spool folder.
pub fn node_name(name: &str) -> Result<String, &'static str> {
    let fits = name.len() <= 253 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if fits && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        Ok(name.into())
    } else {
        Err(
            "a node's name starts with a letter or digit, and holds up to 253 of A-Z, a-z, 0-9, `-`, `_` and `.`",
        )
    }
}

async fn connect_tls(at: String, tls: TlsConnector) -> io::Result<TokioIo<TlsStream<TcpStream>>> {
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, async {
        let stream = TcpStream::connect(at).await?;
        stream.set_nodelay(true)?;
        tls.connect(SCHEDULER_NAME.try_into().expect("it is a DNS name"), stream).await
    });
    let stream =
        connected.await.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "it does not answer"))?;
    stream.map(TokioIo::new).map_err(|error| match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            io::Error::other("its certificate is not from the authority that this host trusts")
        }
        _ => error,
    })
}

/// tonic says only "transport error"; the cause lies further down the chain.
fn system_cause(error: tonic::transport::Error) -> io::Error {
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    match chain.filter_map(|error| error.downcast_ref::<io::Error>()).last() {
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()),
        None => io::Error::other(error),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(path) => path.display().fmt(f),
            Self::Tls { at, .. } => at.fmt(f),
        }
    }
}
