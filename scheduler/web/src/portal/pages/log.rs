//! An attempt's log: its end within a page, and the whole of it as plain text.

use axum::extract::{Path, Query};
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{Attempt, LogPiece};
use isotach_server::{Caller, Role};
use maud::{Markup, html};
use serde::Deserialize;

use super::download::{self, PATIENCE, Source, TEXT};
use crate::portal::words::sentence;
use crate::portal::{Routes, Visit};

const TAIL_BYTES: u32 = 32 << 10;

pub fn routes() -> Routes {
    Routes::new().route("/attempts/{id}/log", get(whole))
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    errors: bool,
}

pub fn heading(attempt: Option<&Attempt>, caller: &Caller, errors: bool) -> Markup {
    let may_read = |attempt: &&Attempt| caller.role >= Role::Operator || attempt.owner.starts_with("job ");
    html! {
        h2 {
            "Log"
            @if let Some(attempt) = attempt.filter(may_read) {
                small { "try " (attempt.try_number) @if attempt.ended.is_none() { ", live" } }
                a href={ "/attempts/" (attempt.id) "/log" @if errors { "?errors=true" } } { "The whole log" }
            }
        }
    }
}

pub async fn tail(visit: &Visit, attempt: &Attempt, errors: bool) -> Markup {
    let source = Source::Log { attempt: attempt.id.clone(), errors };
    match tokio::time::timeout(PATIENCE, download::read(visit, source, None, TAIL_BYTES)).await {
        Err(_) => html! { p.note.warn { "The node that holds the log does not answer." } },
        Ok(Err(error)) => html! { p.note.warn { (sentence(&error.to_string())) } },
        Ok(Ok(piece)) if piece.data.is_empty() => html! { p.none { "It has printed nothing." } },
        Ok(Ok(piece)) => html! {
            div.log tabindex="0" role="group" aria-label="The end of the log" { pre { (as_on_a_terminal(&piece)) } }
        },
    }
}

/// From its first whole line, without colours, and with each progress bar as it last stood.
fn as_on_a_terminal(piece: &LogPiece) -> String {
    let text = String::from_utf8_lossy(&piece.data);
    let whole = text.split_once('\n').filter(|(_, rest)| piece.offset > 0 && !rest.is_empty());
    let text = console::strip_ansi_codes(whole.map_or(&text, |(_, rest)| rest));
    let lines = text.lines().map(|line| line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default());
    (piece.offset > 0).then_some("…").into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

async fn whole(
    visit: Visit,
    Path(attempt): Path<String>,
    Query(Choice { errors }): Query<Choice>,
) -> Response {
    download::send(visit, Source::Log { attempt, errors }, TEXT, "inline".into()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_log_reads_as_it_would_on_a_terminal() {
        let piece = LogPiece {
            offset: 9,
            data: "lf a line\n\x1b[31mred\x1b[0m\r\n10%\r90%\n".into(),
            ..Default::default()
        };
        assert_eq!(as_on_a_terminal(&piece), "…\nred\n90%");
    }
}
