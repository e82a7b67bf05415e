//! Reaching the scheduler from a command.

use std::error::Error;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use isotach_proto::client::access_client::AccessClient;
use isotach_proto::client::desk_client::DeskClient;
use isotach_proto::client::fairness_client::FairnessClient;
use isotach_proto::client::inputs_client::InputsClient;
use isotach_proto::client::machines_client::MachinesClient;
use isotach_proto::client::scheduler_client::SchedulerClient;
use isotach_proto::client::{Anchor, REASON_HEADER, Submission, Submitted};
use isotach_proto::{Address, one_call, socket, socket_of_state, tls};
use isotach_server::{Api, client_service};
use tonic::body::Body;
use tonic::codegen::http;
use tonic::metadata::MetadataValue;
use tonic::service::interceptor::InterceptedService;
use tonic::{Code, ConnectError, Request, Response, Status};
use tower::util::BoxCloneService;
use tower::{BoxError, ServiceExt};

use crate::{Usage, host, output};

pub const NO_SCHEDULER: &str = "Note: no scheduler is running. This is the state that the last one left.";

pub type Service = BoxCloneService<http::Request<Body>, http::Response<Body>, BoxError>;
pub type Client = SchedulerClient<Service>;

// Which scheduler a command speaks to. As a doc comment, this would replace the help of deferred commands.
#[derive(clap::Args)]
pub struct Target {
    /// The scheduler's state folder
    #[arg(long, env = "ISOTACH_STATE", value_name = "DIR", global = true)]
    state: Option<PathBuf>,
    /// A scheduler on another host, and any spares. This needs ISOTACH_TOKEN and ISOTACH_AUTHORITY
    #[arg(long, env = "ISOTACH_SCHEDULER", value_name = "HOST:PORT", global = true)]
    #[arg(value_delimiter = ',', value_parser = isotach_proto::host_and_port)]
    scheduler: Vec<String>,
}

/// Declares a method for each service. Its client takes answers of any size, where tonic stops at 4 MiB.
macro_rules! callers {
    ($($method:ident: $client:ident,)*) => {$(
        /// Runs `calls` against the scheduler or, if none is running, against the state that it left.
        pub fn $method<T>(&self, calls: impl AsyncFnOnce(&mut $client<Service>) -> Result<T>) -> Result<T> {
            self.with_service(async |it| calls(&mut $client::new(it).max_decoding_message_size(usize::MAX)).await)
        }
    )*};
}

impl Target {
    callers! {
        with_client: SchedulerClient,
        with_access: AccessClient,
        with_desk: DeskClient,
        with_fairness: FairnessClient,
        with_inputs: InputsClient,
        with_machines: MachinesClient,
    }

    /// Scripts submit by the thousand, so a scheduler on this host is asked by the shortest way.
    pub fn submit(&self, submission: Submission) -> Result<Submitted> {
        match self.local_socket().map(|path| socket::connect(&path)) {
            Some(Ok(socket)) => one_call::submit(socket, &submission).map_err(refusal),
            _ => self.with_client(async |client| reply(client.submit(submission).await)),
        }
    }

    /// For a list that would else pass for the present.
    pub fn warn_if_stopped(&self) {
        if self
            .local_socket()
            .is_some_and(|path| socket::connect(&path).is_err_and(|it| is_nobody_there(&it)))
        {
            output::warn(NO_SCHEDULER);
        }
    }

    fn local_socket(&self) -> Option<PathBuf> {
        self.state.as_deref().filter(|_| self.scheduler.is_empty()).map(socket_of_state)
    }

    fn with_service<T>(&self, calls: impl AsyncFnOnce(Service) -> Result<T>) -> Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { calls(self.connect().await?).await })
    }

    async fn connect(&self) -> Result<Service> {
        if !self.scheduler.is_empty() {
            return self.connect_remote().await;
        }
        let state = state_folder(self.state.as_deref())?;
        let address = Address::of_state(state);
        let service = match address.dial().await {
            Ok(channel) => BoxCloneService::new(channel.map_err(BoxError::from)),
            Err(error) if is_nobody_there(&error) => {
                let folder = state.to_owned();
                let logs =
                    move |node: &str, request| isotach_agents::read_log(&host::spool(&folder, node), request);
                let api = Api::of_stopped(state, logs)?;
                BoxCloneService::new(ServiceExt::<http::Request<Body>>::map_err(
                    client_service(api),
                    BoxError::from,
                ))
            }
            Err(error) => {
                return Err(error).with_context(|| format!("cannot reach the scheduler at {address}"));
            }
        };
        Ok(service)
    }

    /// The token is no argument, because other users can see those.
    async fn connect_remote(&self) -> Result<Service> {
        let variable = |name, source| {
            std::env::var(name)
                .map_err(|_| Usage(format!("a scheduler on another host needs {name}: {source}")))
        };
        let token = variable("ISOTACH_TOKEN", "`isotach tokens create` makes one")?;
        let token = tls::bearer(&token).map_err(|_| Usage("ISOTACH_TOKEN is not a token".into()))?;
        let file = variable("ISOTACH_AUTHORITY", "a file with the output of `isotach cluster authority`")?;
        let tls = Anchor::of_pem_file(file.as_ref()).and_then(|anchor| anchor.client(None));
        let tls = tls.map_err(|error| Usage(format!("cannot read a certificate from {file}: {error}")))?;

        let mut failures = Vec::new();
        for at in &self.scheduler {
            match (Address::Tls { at: at.clone(), tls: tls.clone() }).dial().await {
                Ok(channel) => {
                    let signed = InterceptedService::new(channel, move |mut request: Request<()>| {
                        request.metadata_mut().insert("authorization", token.clone());
                        Ok(request)
                    });
                    let signed =
                        ServiceExt::<http::Request<Body>>::map_response(signed, |it| it.map(Body::new));
                    return Ok(BoxCloneService::new(signed.map_err(BoxError::from)));
                }
                Err(error) => failures.push(format!("at {at}: {error}")),
            }
        }
        Err(anyhow!("cannot reach the scheduler {}", failures.join("; ")))
    }
}

fn is_nobody_there(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

/// The value of `--state`, for a command that cannot do without.
pub fn state_folder(given: Option<&Path>) -> Result<&Path, Usage> {
    given.ok_or_else(|| {
        Usage("name the scheduler's state folder with --state DIR, or set ISOTACH_STATE".into())
    })
}

/// Gives the audit log a reason, for a message that has no field for one.
pub fn with_reason<T>(message: T, reason: &str) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert_bin(REASON_HEADER, MetadataValue::from_bytes(reason.as_bytes()));
    request
}

/// Why a call has failed that may succeed later.
#[derive(Debug, thiserror::Error)]
pub enum Outage {
    #[error("the scheduler went away or stopped answering; the request may or may not have taken effect")]
    Broken,
    #[error("cannot reach the scheduler: {0}")]
    Gone(String),
    /// By the scheduler, as of a node that is not connected.
    #[error("{0}")]
    Told(String),
}

/// The reply to a call, or the scheduler's own sentence on why there is none.
pub fn reply<T>(result: Result<Response<T>, Status>) -> Result<T> {
    result.map(Response::into_inner).map_err(refusal)
}

pub fn refusal(status: Status) -> anyhow::Error {
    let mut causes = std::iter::successors(status.source(), |&cause| cause.source());
    match status.code() {
        Code::InvalidArgument | Code::OutOfRange => Usage(status.message().into()).into(),
        Code::Unknown | Code::Cancelled => Outage::Broken.into(),
        Code::Unavailable if causes.any(|it| it.is::<ConnectError>()) => {
            Outage::Gone(status.message().into()).into()
        }
        Code::Unavailable if status.source().is_some() => Outage::Broken.into(),
        Code::Unavailable => Outage::Told(status.message().into()).into(),
        _ => anyhow!("{}", status.message()),
    }
}
