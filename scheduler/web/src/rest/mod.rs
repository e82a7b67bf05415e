//! The REST API: the gRPC calls as JSON over HTTP, with the same roles and audit.
//!
//! `endpoints` gives each call its method and path. All else, the description too, comes from the `.proto` files.

mod check;
mod demands;
mod endpoints;
mod events;
mod forms;
mod messages;
mod openapi;
mod request;

use std::sync::LazyLock;

use axum::Router;
use axum::extract::{RawPathParams, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, any, get, on};
use isotach_server::{Api, Caller, Error};

use endpoints::{ENDPOINTS, Endpoint};

use crate::failure::Failure;

const ROOT: &str = "/api/v1";
const JSON: [(header::HeaderName, &str); 2] =
    [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")];
/// Says why, for the audit log.
const REASON: &str = "Isotach-Reason";

pub fn routes(api: Api) -> Router {
    static DESCRIPTION: LazyLock<String> = LazyLock::new(|| openapi::description().to_string());
    let mut router = Router::new()
        .route(&format!("{ROOT}/openapi.json"), get(async || (JSON, DESCRIPTION.as_str())))
        .route(&format!("{ROOT}/events"), get(events::stream));
    for endpoint in ENDPOINTS {
        let method = MethodFilter::try_from(endpoint.method.clone()).expect("a standard method");
        let answer = move |State(api), path, request| answer(endpoint, api, path, request);
        router = router.route(&format!("{ROOT}{}", endpoint.path), on(method, answer));
    }
    router
        .method_not_allowed_fallback(async |State(api), headers| {
            missing(&api, &headers, StatusCode::METHOD_NOT_ALLOWED)
        })
        .route(ROOT, any(unknown))
        .route(&format!("{ROOT}/"), any(unknown))
        .route(&format!("{ROOT}/{{*rest}}"), any(unknown))
        .with_state(api)
}

/// Whoever holds the token in `Authorization`.
pub fn bearer(api: &Api, headers: &HeaderMap) -> Result<Caller, Error> {
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match given {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => api.sign_in(token.trim()),
        _ => Err(Error::Unauthenticated(
            "this needs `Authorization: Bearer TOKEN`, from `isotach tokens create`".into(),
        )),
    }
}

/// No body is read until the caller is known and allowed.
async fn answer(
    endpoint: &'static Endpoint,
    api: Api,
    path: Result<RawPathParams, axum::extract::rejection::RawPathParamsRejection>,
    request: Request,
) -> Result<Response, Failure> {
    let caller = bearer(&api, request.headers())?;
    let reason = request.headers().get(REASON).map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    let api = api.because(&reason.unwrap_or_default());
    let mut failed = None;
    let answered = api.call(caller, endpoint.rpc().name, |api| async {
        let run = async {
            let path = path.map_err(Failure::malformed)?;
            let fields = request::fields(endpoint, api.caller(), &path, request).await?;
            (endpoint.run)(api, fields).await
        };
        run.await.map_err(|failure| Error::Refused(failed.insert(failure).text.clone()))
    });
    match answered.await {
        Ok(json) => Ok((JSON, json).into_response()),
        Err(error) => Err(failed.unwrap_or_else(|| error.into())),
    }
}

async fn unknown(State(api): State<Api>, headers: HeaderMap) -> Failure {
    missing(&api, &headers, StatusCode::NOT_FOUND)
}

fn missing(api: &Api, headers: &HeaderMap, status: StatusCode) -> Failure {
    let text = format!("there is no such endpoint: {ROOT}/openapi.json lists them");
    bearer(api, headers).map_or_else(Failure::from, |_| Failure { status, text })
}
