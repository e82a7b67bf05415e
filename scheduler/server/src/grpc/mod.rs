//! The gRPC services, on the state folder's socket.

mod access;
mod agents;
mod clients;
mod gate;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use isotach_proto::{DESCRIPTORS, socket};
use tokio::net::{UnixListener, UnixStream};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::Routes;
use tonic_health::server::HealthReporter;

use crate::api::Api;
use crate::driver::Inbox;
pub use gate::{Gate, client_service};

/// The pause after a failed accept, which is nearly always for want of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Binds `path` at once. The future then serves until it is dropped.
pub fn serve(
    path: &Path,
    api: Api,
    inbox: Inbox,
    heartbeat: Duration,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let listener = listen(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    let (gate, health) = gate(api.clone(), inbox, heartbeat)?;
    let connections = UnixListenerStream::new(listener).then(|accepted| async {
        if let Err(error) = &accepted {
            tracing::warn!("cannot accept a connection: {error}");
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
        accepted
    });
    let connections = connections.filter(|accepted| accepted.as_ref().is_ok_and(is_from_owner));
    Ok(async move {
        tokio::select! {
            served = tonic::transport::Server::builder().serve_with_incoming(gate, connections) => Ok(served?),
            () = report_health(api, health) => Ok(()),
        }
    })
}

/// Every service, behind the one check.
pub fn gate(api: Api, inbox: Inbox, heartbeat: Duration) -> Result<(Gate, HealthReporter)> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (health, health_service) = tonic_health::server::health_reporter();
    let routes = Routes::new(agents::service(inbox, heartbeat))
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok((Gate::new(api, routes.prepare()), health))
}

fn listen(path: &Path) -> std::io::Result<UnixListener> {
    let listener = socket::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// The socket's mode says the same, but only from a moment after it is bound.
fn is_from_owner(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| [0, rustix::process::geteuid().as_raw()].contains(&peer.uid()))
}

async fn report_health(api: Api, health: HealthReporter) {
    use tonic_health::ServingStatus::{NotServing, Serving};
    let mut failure = api.store_failure();
    loop {
        let status = if failure.borrow_and_update().is_some() { NotServing } else { Serving };
        health.set_service_status("", status).await;
        if failure.changed().await.is_err() {
            return;
        }
    }
}
