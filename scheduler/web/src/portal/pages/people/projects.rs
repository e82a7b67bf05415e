//! The projects, and one project: its members, share, quotas and recent use.

use axum::extract::{Form, Path, Query};
use axum::response::Response;
use axum::routing::{get, post};
use isotach_proto::client::{FairnessChange, Project};
use isotach_server::Error;
use maud::{Markup, html};

use super::{Search, header, quotas, rules, usage};
use crate::portal::addresses::segment;
use crate::portal::form::{Entries, Fields};
use crate::portal::parts::{confirmed, gauge};
use crate::portal::words::{number, percent};
use crate::portal::{Page, Routes, Section, Visit};

const MOST_ROWS: usize = 100;
const MOST_MEMBERS_NAMED: usize = 4;
const MEMBERS_HELP: &str = "Names with commas between, or * for everyone.";

pub fn routes() -> Routes {
    Routes::new()
        .route("/projects", get(list).post(add))
        .route("/projects/{name}", get(one).post(save))
        .route("/projects/{name}/remove", post(remove))
}

fn address(name: &str) -> String {
    format!("/projects/{}", segment(name))
}

pub fn link(name: &str) -> Markup {
    html! { a href=(address(name)) { (name) } }
}

async fn change(visit: &Visit, name: &str, settings: Fields, remove: bool) -> Result<(), Error> {
    let change = FairnessChange { name: name.into(), settings, remove };
    visit.call("SetProject", |api| async move { api.set_project(change).await }).await.map(drop)
}

async fn list(visit: Visit, Query(search): Query<Search>) -> Response {
    visit.show(Some(Section::Users), list_page(&visit, &search, &Entries::default()).await)
}

async fn one(visit: Visit, Path(name): Path<String>) -> Response {
    visit.show(Some(Section::Users), project_page(&visit, &name, None).await)
}

async fn add(visit: Visit, Form(fields): Form<Fields>) -> Response {
    let mut entries = Entries::of(fields);
    let name = entries.given("name").unwrap_or_default();
    let settings = entries.given("members").map(|members| ("members".into(), members)).into_iter().collect();
    let added = async {
        match rules(&visit).await?.projects.iter().any(|project| project.name.eq_ignore_ascii_case(&name)) {
            true => Err(Error::Invalid("there is a project of this name already".into())),
            false => change(&visit, &name, settings, false).await,
        }
    };
    match added.await {
        Ok(()) => return visit.done(&address(&name), Ok(format!("Project {name} is made."))),
        Err(error @ Error::Denied(_)) => return visit.show(Some(Section::Users), Err(error)),
        Err(Error::Invalid(why)) if !why.starts_with("members: ") => entries.fault("name", why),
        Err(error) => entries.refuse(error),
    }
    entries.shown(&visit, Section::Users, list_page(&visit, &Search::default(), &entries).await)
}

async fn save(visit: Visit, Path(name): Path<String>, Form(fields): Form<Fields>) -> Response {
    let mut entries = Entries::of(fields);
    match change(&visit, &name, quotas::changes(&entries), false).await {
        Ok(()) => return visit.done(&address(&name), Ok(format!("Project {name} is saved."))),
        Err(error @ Error::Denied(_)) => return visit.show(Some(Section::Users), Err(error)),
        Err(error) => entries.refuse(error),
    }
    entries.shown(&visit, Section::Users, project_page(&visit, &name, Some(&entries)).await)
}

async fn remove(visit: Visit, Path(name): Path<String>) -> Response {
    let removed = change(&visit, &name, Fields::new(), true).await;
    visit.done("/projects", removed.map(|()| format!("Project {name} is removed.")))
}

fn members(project: &Project, most: usize) -> String {
    let named = project.members[..project.members.len().min(most)].join(", ");
    match project.members.len() {
        _ if project.members.iter().any(|member| member == "*") => "everyone".into(),
        0 => "no members".into(),
        count if count > most => format!("{named} and {} more", count - most),
        _ => named,
    }
}

fn share(project: &Project) -> Markup {
    let recent = project.present.map_or(0.0, |present| present.recent);
    gauge(html! { (percent(recent, 1.0)) ", target " (percent(project.target, 1.0)) }, recent, 1.0, "calm")
}

async fn list_page(visit: &Visit, search: &Search, entries: &Entries) -> Result<Page, Error> {
    let mut projects = rules(visit).await?.projects;
    let has_none = projects.is_empty();
    projects.retain(|project| search.finds(&project.name));
    let body = html! {
        (header(&visit.caller, "/projects"))
        div.desk[visit.caller.may_call("SetProject")] {
            @if has_none {
                section.card.empty { p.lead { "No project is defined." } p.quiet { "A project gives a group of users a share of the nodes, and quotas." } }
            } @else { section #projects .card {
                div.controls {
                    h2 { "Projects" small { "with what each holds now" } }
                    (search.form("/projects"))
                }
                table.listing {
                    thead { tr { th { "Project" } th { "Part of recent use" } @for name in quotas::NAMES { th { (name) } } } }
                    tbody { @for project in projects.iter().take(MOST_ROWS) { tr {
                        td.main { a.name href=(address(&project.name)) { (project.name) } span.under { (members(project, MOST_MEMBERS_NAMED)) } }
                        td.quota data-label="Part of recent use" { (share(project)) }
                        (quotas::cells(project.quotas.as_ref(), project.present.as_ref()))
                    } } }
                }
                @if projects.len() > MOST_ROWS { p.more { "And " (number((projects.len() - MOST_ROWS) as u64)) " more: find one by name." } }
                p.more { (quotas::NOTE) }
            } }
            @if visit.caller.may_call("SetProject") {
                form #add .card.form.narrow method="post" action="/projects" {
                    h2 { "Add a project" }
                    (entries.summary())
                    (entries.input("name", "Name", ""))
                    (entries.input("members", "Members", MEMBERS_HELP))
                    div { button.primary { "Add" } }
                }
            }
        }
    };
    Ok(Page::new("Projects", body))
}

async fn project_page(visit: &Visit, name: &str, entries: Option<&Entries>) -> Result<Page, Error> {
    let found =
        rules(visit).await?.projects.into_iter().find(|project| project.name.eq_ignore_ascii_case(name));
    let project = found.ok_or_else(|| Error::NotFound(format!("there is no project named `{name:.80}`")))?;
    let others = [
        ("members", project.members.join(", ")),
        ("share", project.share.to_string()),
        ("value", project.value.to_string()),
        ("urgency", project.urgency.to_string()),
    ];
    let (present, may_change) =
        (quotas::filled(project.quotas.as_ref(), &others), visit.caller.may_call("SetProject"));
    let (entries, path) = (entries.unwrap_or(&present), address(&project.name));
    let body = html! {
        header.page {
            nav.trail aria-label="Trail" { a href="/users" { "Users" } a href="/projects" { "Projects" } }
            h1 { (project.name) }
            @if may_change { div.buttons.end { (confirmed("remove", "Remove", &format!("{path}/remove"), html! {
                p { "Its members, share and quotas are forgotten. What it has used stays on record." }
                button.danger { "Remove " (project.name) }
            })) } }
        }
        div.desk.chooser-first {
            section #facts .card {
                h2 { "Now" }
                dl {
                    dt { "Members" } dd { (members(&project, MOST_ROWS)) }
                    dt { "Recent use" } dd { (share(&project)) }
                    (quotas::facts(project.quotas.as_ref(), project.present.as_ref()))
                }
                p.more { (quotas::NOTE) }
            }
            div.column {
                @if may_change {
                    form #terms .card.form.dense method="post" action=(path) {
                        h2.wide { "Terms" }
                        (entries.summary())
                        div.wide { (entries.input("members", "Members", MEMBERS_HELP)) }
                        (entries.input("share", "Share", "Against the others'."))
                        (entries.input("value", "Value", "From 0 to 1."))
                        (entries.input("urgency", "Urgency", "From 0 to 1."))
                        (quotas::fields(entries, "blank for no limit"))
                        div.wide { button.primary { "Save" } }
                    }
                }
                (usage::recent(visit, None, Some(&project.name)).await?)
            }
        }
    };
    Ok(Page::new(format!("Project {}", project.name), body))
}
