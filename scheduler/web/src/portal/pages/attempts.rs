//! The attempts at a task or a job, of which a page shows one in full.

use isotach_proto::client::Attempt;
use maud::{Markup, html};

use crate::portal::addresses::url;
use crate::portal::parts::{length_of, nodes_of};
use crate::portal::states::badge_saying;
use crate::portal::times::exact_clock;

/// The one with this id, or else the latest. `None` only if there has been none.
pub fn chosen<'a>(attempts: &'a [Attempt], id: &str) -> Option<&'a Attempt> {
    attempts.iter().find(|attempt| attempt.id == id).or(attempts.last())
}

/// Each leads to the page at `path`, with its own log.
pub fn table(attempts: &[Attempt], chosen: Option<&Attempt>, path: &str) -> Markup {
    let row = |attempt: &Attempt| {
        let state = match (&attempt.ended, attempt.exit_code) {
            (None, _) => "running",
            (_, Some(0)) => "succeeded",
            _ => "failed",
        };
        html! {
            tr id={ "attempt-" (attempt.id) } aria-current=[chosen.filter(|it| it.id == attempt.id).map(|_| "true")] {
                td { a href=(url(path, &[("attempt", &attempt.id)])) { "Try " (attempt.try_number) } }
                td { (badge_saying(state, attempt.outcome.as_deref().unwrap_or("running"))) }
                td { (exact_clock(&attempt.started)) }
                td.number { (length_of(attempt)) }
                td { (nodes_of(attempt)) }
            }
        }
    };
    html! {
        @if !attempts.is_empty() {
            section #attempts .card {
                h2 { "Attempts" }
                div.scroll { table {
                    thead { tr { th { "Log" } th { "Outcome" } th { "Started" } th.number { "Took" } th { "Nodes" } } }
                    tbody { @for attempt in attempts.iter().rev() { (row(attempt)) } }
                } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_names_no_attempt_gives_the_latest() {
        let attempts = ["1.1", "1.2"].map(|id| Attempt { id: id.into(), ..Attempt::default() });
        let shown = |id| chosen(&attempts, id).map(|attempt| &*attempt.id);
        assert_eq!(["1.1", "", "9.9"].map(shown), ["1.1", "1.2", "1.2"].map(Some));
    }
}
