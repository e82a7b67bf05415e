//! Who may use the scheduler, what they may take, and what they have used and done.

mod accounts;
mod audit;
mod projects;
mod quotas;
mod tokens;
mod usage;

use isotach_proto::client::FairnessRules;
use isotach_server::{Caller, Error, Role};
use maud::{Markup, html};
use serde::Deserialize;

use crate::portal::parts::tabs;
use crate::portal::{Routes, Visit};

/// Each part's address and name, and the call without which it is not offered.
const PARTS: [(&str, &str, &str); 5] = [
    ("/users", "Accounts", "WhoAmI"),
    ("/projects", "Projects", "GetFairness"),
    ("/usage", "Usage", "GetUsage"),
    ("/tokens", "Tokens", "ListTokens"),
    ("/audit", "Audit log", "ReadAudit"),
];

/// For part of a name, in any case.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Search {
    find: String,
}

impl Search {
    fn finds(&self, name: &str) -> bool {
        name.to_lowercase().contains(&self.find.trim().to_lowercase())
    }

    fn form(&self, path: &str) -> Markup {
        html! {
            form.search role="search" action=(path) {
                input type="search" name="find" value=(self.find) placeholder="Name" aria-label="Part of a name";
                button { "Find" }
            }
        }
    }
}

pub fn routes() -> Routes {
    accounts::routes()
        .merge(projects::routes())
        .merge(usage::routes())
        .merge(tokens::routes())
        .merge(audit::routes())
}

fn header(caller: &Caller, shown: &str) -> Markup {
    let offered = PARTS.into_iter().filter(|(.., rpc)| caller.may_call(rpc));
    let tab = |(path, name, _): (&str, &'static str, _)| {
        let name = if path == "/users" && caller.role < Role::Operator { "Account" } else { name };
        (name, path.to_owned(), path == shown)
    };
    html! { header.page { h1 { @if caller.role < Role::Operator { (caller.name) } @else { "Users" } } (tabs("Parts", offered.map(tab))) } }
}

async fn rules(visit: &Visit) -> Result<FairnessRules, Error> {
    visit.call("GetFairness", |api| async move { api.fairness().await }).await
}
