//! One module for each page, with its routes. `attempts`, `download` and `log` serve tasks and jobs alike.

mod alarms;
mod attempts;
mod capacity;
mod cycle;
mod cycles;
mod deadlines;
mod download;
mod input;
mod job;
mod job_files;
mod jobs;
mod log;
mod node;
mod nodes;
mod orders;
mod people;
mod reports;
mod submit;
mod task;
mod what_if;

use axum::response::Response;
use isotach_server::Error;

use super::{Routes, Visit};

pub fn routes() -> Routes {
    Routes::new()
        .merge(deadlines::routes())
        .merge(alarms::routes())
        .merge(cycles::routes())
        .merge(cycle::routes())
        .merge(task::routes())
        .merge(log::routes())
        .merge(orders::routes())
        .merge(what_if::routes())
        .merge(capacity::routes())
        .merge(jobs::routes())
        .merge(job::routes())
        .merge(job_files::routes())
        .merge(submit::routes())
        .merge(nodes::routes())
        .merge(node::routes())
        .merge(reports::routes())
        .merge(people::routes())
        .fallback(missing)
}

async fn missing(visit: Visit) -> Response {
    visit.show(None, Err(Error::NotFound("there is no such page".into())))
}

/// What a person has typed into a form, or an error that names the field.
fn typed<T: std::str::FromStr<Err: std::fmt::Display>>(field: &str, text: &str) -> Result<T, Error> {
    text.trim().parse().map_err(|error| Error::Invalid(format!("{field}: {error}")))
}
