//! The files that a job has written, for its owner to look at and to download.

use axum::extract::{Path, Query};
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::Job;
use isotach_server::{Error, JobId};
use maud::{Markup, html};
use serde::Deserialize;

use super::download::{self, PATIENCE, Source, TEXT};
use crate::amounts::bytes;
use crate::portal::addresses::{segment, url};
use crate::portal::times::clock;
use crate::portal::words::{number, sentence};
use crate::portal::{Routes, Visit};

const MOST_FILES: usize = 100;

#[derive(Deserialize)]
struct Choice {
    path: String,
    #[serde(default)]
    save: bool,
}

pub fn routes() -> Routes {
    Routes::new().route("/jobs/{id}/file", get(file))
}

/// Only kinds that can run nothing are shown in the browser: never HTML or SVG.
fn kind_to_show(path: &str) -> Option<&'static str> {
    match &*path.rsplit_once('.')?.1.to_ascii_lowercase() {
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "gif" => Some("image/gif"),
        "txt" | "out" | "err" | "log" | "csv" | "json" | "yaml" | "nml" => Some(TEXT),
        _ => None,
    }
}

async fn file(visit: Visit, Path(job): Path<u64>, Query(Choice { path, save }): Query<Choice>) -> Response {
    let kind = kind_to_show(&path).filter(|_| !save);
    let name = segment(path.rsplit('/').next().unwrap_or_default()).replace('*', "%2A");
    let disposition =
        format!("{}; filename*=UTF-8''{name}", if kind.is_some() { "inline" } else { "attachment" });
    download::send(visit, Source::File { job, path }, kind.unwrap_or("application/octet-stream"), disposition)
        .await
}

/// Nothing for anyone but the owner.
pub async fn card(visit: &Visit, job: &Job) -> Markup {
    if *visit.caller.name != job.user || !visit.caller.may_call("ListJobFiles") {
        return html! {};
    }
    let (id, address) = (JobId(job.id), format!("/jobs/{}/file", job.id));
    let listed = visit.call("ListJobFiles", |api| async move { api.job_files(id).await });
    let listed = tokio::time::timeout(PATIENCE, listed).await;
    html! {
        section #files .card {
            h2 { "Files" small { "written in its folder while it ran" } }
            @match listed {
                Err(_) | Ok(Err(Error::Unavailable(_))) => p.note.warn { "The node that ran it does not answer." },
                Ok(Err(error)) => p.note.warn { (sentence(&error.to_string())) },
                Ok(Ok(list)) => {
                    ul.rows { @for file in list.files.iter().take(MOST_FILES) { li id={ "file:" (file.path) } {
                        span.grow {
                            a.name href=(url(&address, &[("path", &file.path)])) { (file.path) }
                            span.under { (bytes(file.size as f64)) " · " (clock(&file.modified)) }
                        }
                        a.button href=(url(&address, &[("path", &file.path), ("save", "true")])) aria-label={ "Download " (file.path) } { "Download" }
                    } } }
                    @if list.files.is_empty() { p.none { @if job.ended.is_some() { "None." } @else { "None yet." } } }
                    @if list.files.len() > MOST_FILES { p.more { "And " (number((list.files.len() - MOST_FILES) as u64)) " more." } }
                    @if list.truncated { p.more { "The folder holds more than was looked at." } }
                }
            }
        }
    }
}
