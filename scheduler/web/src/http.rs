//! What the scheduler serves over HTTP.

use std::io;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

/// Serves `/healthz`, which needs no sign-in and so says only whether all is well.
pub async fn serve(
    listener: TcpListener,
    is_healthy: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> io::Result<()> {
    let health = move || {
        std::future::ready(match is_healthy() {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "failing\n"),
        })
    };
    axum::serve(listener, Router::new().route("/healthz", get(health))).await
}
