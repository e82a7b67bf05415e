//! What went wrong, as an HTTP status and a sentence.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use isotach_server::Error;
use tonic::{Code, Status};

pub struct Failure {
    pub status: StatusCode,
    pub text: String,
}

/// Each status that a call may fail with, its gRPC code if it has one, and what it means.
pub const FAILURES: &[(StatusCode, Option<Code>, &str)] = &[
    (StatusCode::BAD_REQUEST, None, "The request does not have the form that is described."),
    (StatusCode::UNAUTHORIZED, Some(Code::Unauthenticated), "The token is missing, revoked or expired."),
    (StatusCode::FORBIDDEN, Some(Code::PermissionDenied), "The caller's role does not allow it."),
    (StatusCode::NOT_FOUND, Some(Code::NotFound), "Something that it names does not exist."),
    (
        StatusCode::CONFLICT,
        Some(Code::FailedPrecondition),
        "It is at odds with itself, or with how things stand.",
    ),
    (StatusCode::PAYLOAD_TOO_LARGE, None, "The body is over the limit."),
    (StatusCode::UNPROCESSABLE_ENTITY, Some(Code::InvalidArgument), "Its values make no sense."),
    (StatusCode::TOO_MANY_REQUESTS, Some(Code::ResourceExhausted), "The caller is over a limit on rate."),
    (StatusCode::SERVICE_UNAVAILABLE, Some(Code::Unavailable), "It may work later."),
];

impl Failure {
    pub fn malformed(text: impl ToString) -> Failure {
        Failure { status: StatusCode::BAD_REQUEST, text: text.to_string() }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Failure {
        // A 422 would tell a client that it had not kept to the description.
        let own = if status.code() == Code::OutOfRange { Code::FailedPrecondition } else { status.code() };
        let known = FAILURES.iter().find(|(_, code, _)| *code == Some(own));
        Failure {
            status: known.map_or(StatusCode::INTERNAL_SERVER_ERROR, |&(status, ..)| status),
            text: status.message().into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Status::from(error).into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(serde_json::json!({ "error": self.text }))).into_response()
    }
}
