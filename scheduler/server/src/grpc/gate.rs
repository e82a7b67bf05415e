//! Stands before every gRPC service: no body is read until the caller is known and allowed.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use isotach_proto::client::access_server::{self, AccessServer};
use isotach_proto::client::desk_server::{self, DeskServer};
use isotach_proto::client::fairness_server::{self, FairnessServer};
use isotach_proto::client::inputs_server::{self, InputsServer};
use isotach_proto::client::machines_server::{self, MachinesServer};
use isotach_proto::client::scheduler_server::{self, SchedulerServer};
use isotach_proto::client::views_server::{self, ViewsServer};
use isotach_proto::client::{MAX_SCRIPT_BYTES, REASON_HEADER};
use tonic::body::Body;
use tonic::codegen::http::{HeaderMap, Request, Response, header};
use tonic::metadata::MetadataMap;
use tonic::service::Routes;
use tonic::{Code, Status};
use tower::{Service, ServiceExt};

use crate::access::{Badge, Caller, Role, Token};
use crate::api::{Api, Error};

/// It travels in a header, at up to three bytes for each of its own, and clients take 16 KiB of headers.
const LONGEST_REFUSAL: usize = 5_000;
/// A script of the largest size, and an environment beside it.
const MAX_REQUEST_BYTES: usize = 2 * MAX_SCRIPT_BYTES;
const MAX_SMALL_REQUEST_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub struct Gate {
    api: Api,
    /// The services that `Api` does not implement. They find it in the request's extensions.
    others: Routes,
    peer: Peer,
}

/// What a connection shows of its other end.
#[derive(Clone)]
pub enum Peer {
    ThisProcess,
    Local { uid: u32 },
    Remote(Option<Badge>),
}

/// For a generated client in this process, which acts as the scheduler's owner.
pub fn client_service(api: Api) -> Gate {
    Gate { api, others: Routes::default(), peer: Peer::ThisProcess }
}

/// In bytes.
pub fn largest_request(role: Role) -> usize {
    if role >= Role::Researcher { MAX_REQUEST_BYTES } else { MAX_SMALL_REQUEST_BYTES }
}

impl Gate {
    pub fn new(api: Api, others: Routes) -> Gate {
        Gate { api, others, peer: Peer::Remote(None) }
    }

    pub fn of(&self, peer: Peer) -> Gate {
        Gate { peer, ..self.clone() }
    }

    async fn pass(self, request: Request<Body>) -> Result<Response<Body>, Status> {
        let (mut head, body) = request.into_parts();
        let caller = self.identify(&head.headers).await?;
        let uri = head.uri.clone();
        let (service, rpc) = uri.path().trim_start_matches('/').split_once('/').unwrap_or_default();
        let metadata = MetadataMap::from_headers(std::mem::take(&mut head.headers));
        let reason = metadata.get_bin(REASON_HEADER).and_then(|reason| reason.to_bytes().ok());
        head.headers = metadata.into_headers();

        let mut failed = None;
        let asker = self.api.because(&String::from_utf8_lossy(&reason.unwrap_or_default()));
        let result = asker.call(caller, rpc, |api| async {
            let response = route(service, api, self.others, Request::from_parts(head, body)).await;
            match Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok) {
                Some(status) => Err(Error::Refused(failed.insert(status).message().into())),
                None => Ok(response),
            }
        });
        result.await.map_err(|error| failed.unwrap_or_else(|| error.into()))
    }

    async fn identify(&self, headers: &HeaderMap) -> Result<Caller, Error> {
        let token = headers.get(header::AUTHORIZATION).map(|value| {
            value.to_str().ok().and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default()
        });
        match (token, &self.peer) {
            (Some(secret), _) if secret.starts_with(Token::INVITATION) => self.api.invitee(secret),
            (Some(token), _) => self.api.sign_in(token),
            (None, Peer::ThisProcess) => Ok(self.api.caller().clone()),
            (None, Peer::Local { uid }) => Ok(self.api.local_user(*uid).await),
            (None, Peer::Remote(Some(badge))) => self.api.node(badge),
            (None, Peer::Remote(None)) => Err(Error::Unauthenticated("this needs a token".into())),
        }
    }
}

/// Each service is made for the one request, so that its `self` can act only for that caller.
async fn route(service: &str, api: Api, others: Routes, mut request: Request<Body>) -> Response<Body> {
    let most = largest_request(api.caller().role);
    let Ok(response) = match service {
        scheduler_server::SERVICE_NAME => {
            SchedulerServer::new(api).max_decoding_message_size(most).oneshot(request).await
        }
        desk_server::SERVICE_NAME => {
            DeskServer::new(api).max_decoding_message_size(most).oneshot(request).await
        }
        fairness_server::SERVICE_NAME => {
            FairnessServer::new(api).max_decoding_message_size(most).oneshot(request).await
        }
        views_server::SERVICE_NAME => {
            ViewsServer::new(api).max_decoding_message_size(MAX_SMALL_REQUEST_BYTES).oneshot(request).await
        }
        inputs_server::SERVICE_NAME => {
            InputsServer::new(api).max_decoding_message_size(MAX_SMALL_REQUEST_BYTES).oneshot(request).await
        }
        machines_server::SERVICE_NAME => {
            MachinesServer::new(api).max_decoding_message_size(MAX_SMALL_REQUEST_BYTES).oneshot(request).await
        }
        access_server::SERVICE_NAME => {
            AccessServer::new(api).max_decoding_message_size(MAX_SMALL_REQUEST_BYTES).oneshot(request).await
        }
        _ => {
            request.extensions_mut().insert(api);
            others.oneshot(request).await
        }
    };
    response
}

impl Service<Request<Body>> for Gate {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let passed = self.clone().pass(request);
        Box::pin(async { Ok(passed.await.unwrap_or_else(Status::into_http)) })
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        let (code, mut text) = match error {
            Error::Invalid(text) => (Code::InvalidArgument, text),
            Error::NotFound(text) => (Code::NotFound, text),
            Error::Unsound(text) => (Code::OutOfRange, text),
            Error::Refused(text) => (Code::FailedPrecondition, text),
            Error::Unavailable(text) => (Code::Unavailable, text),
            Error::Unauthenticated(text) => (Code::Unauthenticated, text),
            Error::Denied(text) => (Code::PermissionDenied, text),
            Error::TooMany(text) => (Code::ResourceExhausted, text),
            Error::Internal(error) => (Code::Internal, format!("{error:#}")),
        };
        if text.len() > LONGEST_REFUSAL {
            text.replace_range(text.floor_char_boundary(LONGEST_REFUSAL).., "...");
        }
        Status::new(code, text)
    }
}
