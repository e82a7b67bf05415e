//! What happens, as server-sent events or a page at a time.

use std::convert::Infallible;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use isotach_proto::client::FollowRequest;
use isotach_proto::client::scheduler_server::Scheduler;
use isotach_server::Api;
use tokio_stream::StreamExt;

use super::bearer;
use crate::aside::aside;
use crate::failure::Failure;

const PAGE: usize = 1000;

pub async fn stream(
    State(api): State<Api>,
    headers: HeaderMap,
    query: Result<Query<FollowRequest>, QueryRejection>,
) -> Result<Response, Failure> {
    let caller = bearer(&api, &headers)?;
    let Query(FollowRequest { from }) = query.map_err(Failure::malformed)?;
    // Sequences begin again with each start of the scheduler, so an id says which start it is from.
    let epoch = format!("{}-", api.journal_epoch());
    let resumed = headers.get("Last-Event-ID").map(|last| {
        let seen = last.to_str().ok().and_then(|last| last.strip_prefix(&epoch)?.parse::<u64>().ok());
        seen.map_or(0, |seen| seen.saturating_add(1))
    });
    let accepted = headers.get(header::ACCEPT).and_then(|accepted| accepted.to_str().ok());
    if !accepted.is_some_and(|accepted| accepted.contains("text/event-stream")) {
        let from = resumed.or(from).unwrap_or(0);
        let mut follower = api.call(caller, "Follow", async |api| Ok(api.follower(Some(from)))).await?;
        let mut happenings = aside(move || follower.take()).await;
        happenings.truncate(PAGE);
        let last = happenings.last().map(|last| last.sequence).or(from.checked_sub(1));
        let last = last.map(|last| format!("{epoch}{last}"));
        return Ok(
            Json(serde_json::json!({ "happenings": happenings, "last_event_id": last })).into_response()
        );
    }
    let request = tonic::Request::new(FollowRequest { from: resumed.or(from) });
    let happenings = api.call(caller, "Follow", async |api| Ok(api.follow(request).await)).await??;
    let events = happenings.into_inner().map_while(move |happening| {
        let happening = happening.ok()?;
        let event = Event::default().id(format!("{epoch}{}", happening.sequence));
        event.json_data(happening).ok().map(Ok::<_, Infallible>)
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}
