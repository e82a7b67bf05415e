//! `POST /api/v1/arrived`: a sender's word that data has come, as `isotach arrived` gives it.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use isotach_proto::client::AnnouncementReply;
use isotach_server::{Api, Error};

const LARGEST_BODY: usize = 16 << 10;

pub fn routes(api: Api) -> Router {
    Router::new()
        .route("/api/v1/arrived", post(arrived))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(api)
}

async fn arrived(State(api): State<Api>, headers: HeaderMap, body: Bytes) -> Response {
    match announce(api, &headers, &body).await {
        Ok(reply) => Json(reply).into_response(),
        Err(error) => {
            let challenge =
                matches!(error, Error::Unauthenticated(_)).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
            (status_of(&error), challenge, Json(serde_json::json!({ "error": error.to_string() })))
                .into_response()
        }
    }
}

/// The body is JSON whatever its `Content-Type`, which `curl -d` gets wrong.
async fn announce(api: Api, headers: &HeaderMap, body: &[u8]) -> Result<AnnouncementReply, Error> {
    let token =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let caller =
        api.sign_in(token.ok_or(Error::Unauthenticated("this needs `Authorization: Bearer TOKEN`".into()))?)?;
    let announcement = serde_json::from_slice(body).map_err(|error| {
        Error::Invalid(format!("the body must be like {{\"input\": \"global/2027010106/obs\"}}: {error}"))
    })?;
    api.call(caller, "Arrived", |api| async move { api.arrived(announcement).await }).await
}

fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
        Error::Denied(_) => StatusCode::FORBIDDEN,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Refused(_) => StatusCode::CONFLICT,
        Error::TooMany(_) => StatusCode::TOO_MANY_REQUESTS,
        Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        Error::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
