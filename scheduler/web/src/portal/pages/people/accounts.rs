//! The accounts, and one account: its role, its quotas and its recent use.

use std::collections::BTreeMap;

use axum::extract::{Form, Path, Query};
use axum::response::Response;
use axum::routing::{get, post};
use isotach_proto::client::{FairnessChange, FairnessRules, User, UserTerms};
use isotach_server::{Error, Role};
use maud::{Markup, html};

use super::{Search, header, projects, quotas, rules, usage};
use crate::portal::addresses::{url, user_url};
use crate::portal::form::{Entries, Fields};
use crate::portal::words::number;
use crate::portal::{Page, Routes, Section, Visit};

const EVERYONE: &str = "*";
const MOST_ROWS: usize = 100;
const ROLES: [(&str, &str); 5] = [
    ("researcher", "researcher: runs their own jobs"),
    ("viewer", "viewer: only looks"),
    ("operator", "operator: steers all work and the nodes"),
    ("administrator", "administrator: also manages users"),
    ("none", "none: is shut out"),
];

pub fn routes() -> Routes {
    Routes::new()
        .route("/users", get(list).post(add))
        .route("/users/{name}", get(one).post(set_terms))
        .route("/users/{name}/role", post(set_role))
}

fn shown_name(name: &str) -> &str {
    if name == EVERYONE { "Everyone else" } else { name }
}

/// Those that have one of their own. Only an administrator is told.
async fn roles(visit: &Visit) -> Result<BTreeMap<String, String>, Error> {
    if !visit.caller.may_call("ListUsers") {
        return Ok(BTreeMap::new());
    }
    let users = visit.call("ListUsers", |api| async move { Ok(api.users()) }).await?.users;
    Ok(users.into_iter().map(|user| (user.name, user.role)).collect())
}

/// Someone who has no settings and has had no job has the defaults.
fn terms_of(rules: &FairnessRules, name: &str) -> UserTerms {
    let named = |name| rules.users.iter().find(|user| user.name == name).cloned();
    let present = (name != EVERYONE).then(Default::default);
    let defaults = || named(EVERYONE).unwrap_or(UserTerms { share: 1.0, ..UserTerms::default() });
    named(name).unwrap_or_else(|| UserTerms { name: name.into(), present, ..defaults() })
}

async fn list(visit: Visit, Query(search): Query<Search>) -> Response {
    let page = match visit.caller.role >= Role::Operator {
        true => list_page(&visit, &search, &Entries::default()).await,
        false => account_page(&visit, &visit.caller.name, None).await,
    };
    visit.show(Some(Section::Users), page)
}

async fn one(visit: Visit, Path(name): Path<String>) -> Response {
    visit.show(Some(Section::Users), account_page(&visit, &name, None).await)
}

async fn give_role(visit: &Visit, name: &str, entries: &Entries) -> Result<String, Error> {
    let (user, role) = (User { name: name.into(), role: entries.text("role").into() }, entries.text("role"));
    visit.call("SetRole", |api| async move { api.set_role(user).await }).await?;
    Ok(format!(
        "{} now has the {}.",
        shown_name(name),
        if role.is_empty() { "default role".into() } else { format!("role {role}") }
    ))
}

async fn add(visit: Visit, Form(fields): Form<Fields>) -> Response {
    let mut entries = Entries::of(fields);
    let name = entries.given("name").unwrap_or_default();
    match give_role(&visit, &name, &entries).await {
        Ok(done) => return visit.done(&user_url(&name), Ok(done)),
        Err(Error::Invalid(why) | Error::Refused(why)) => entries.fault("name", why),
        Err(error) => return visit.show(Some(Section::Users), Err(error)),
    }
    entries.shown(&visit, Section::Users, list_page(&visit, &Search::default(), &entries).await)
}

async fn set_role(visit: Visit, Path(name): Path<String>, Form(fields): Form<Fields>) -> Response {
    visit.done(&user_url(&name), give_role(&visit, &name, &Entries::of(fields)).await)
}

async fn set_terms(visit: Visit, Path(name): Path<String>, Form(fields): Form<Fields>) -> Response {
    let mut entries = Entries::of(fields);
    let change = FairnessChange { name: name.clone(), settings: quotas::changes(&entries), remove: false };
    match visit.call("SetUserTerms", |api| async move { api.set_user_terms(change).await }).await {
        Ok(_) => return visit.done(&user_url(&name), Ok("The terms are saved.".into())),
        Err(error @ Error::Denied(_)) => return visit.show(Some(Section::Users), Err(error)),
        Err(error) => entries.refuse(error),
    }
    entries.shown(&visit, Section::Users, account_page(&visit, &name, Some(&entries)).await)
}

async fn list_page(visit: &Visit, search: &Search, entries: &Entries) -> Result<Page, Error> {
    let (roles, rules) = (roles(visit).await?, rules(visit).await?);
    let mut names: Vec<&str> =
        roles.keys().chain(rules.users.iter().map(|user| &user.name)).map(String::as_str).collect();
    names.retain(|name| search.finds(name));
    names.sort_unstable();
    names.dedup();
    let row = |name: &str| {
        let terms = terms_of(&rules, name);
        html! { tr {
            td.main { a.name href=(user_url(name)) { (shown_name(name)) } @if let Some(project) = &terms.project { span.under { (project) } } }
            @if let Some(usual) = roles.get(EVERYONE) { td.state { @match roles.get(name) { Some(role) => (role), None => span.quiet { (usual) } } } }
            (quotas::cells(terms.quotas.as_ref(), terms.present.as_ref()))
        } }
    };
    let body = html! {
        (header(&visit.caller, "/users"))
        div.desk[visit.caller.may_call("SetRole")] {
            section #accounts .card {
                div.controls {
                    h2 { "Accounts" small { "with what each holds now" } }
                    (search.form("/users"))
                }
                @if names.is_empty() { p.none { "None." } } @else {
                    table.listing {
                        thead { tr { th { "User" } @if !roles.is_empty() { th { "Role" } } @for name in quotas::NAMES { th { (name) } } } }
                        tbody { @for name in names.iter().take(MOST_ROWS) { (row(name)) } }
                    }
                }
                @if names.len() > MOST_ROWS { p.more { "And " (number((names.len() - MOST_ROWS) as u64)) " more: find one by name." } }
                p.more { (quotas::NOTE) }
            }
            @if visit.caller.may_call("SetRole") {
                form #add .card.form.narrow method="post" action="/users" {
                    h2 { "Add a user" }
                    (entries.input("name", "Name", "Their Unix account, as which their jobs run."))
                    (entries.select("role", "Role", "", ROLES))
                    div { button.primary { "Add" } }
                }
            }
        }
    };
    Ok(Page::new("Users", body))
}

async fn account_page(visit: &Visit, name: &str, entries: Option<&Entries>) -> Result<Page, Error> {
    let caller = &visit.caller;
    if !caller.may_act_for(name) {
        return Err(Error::Denied("only an operator may see another user's account".into()));
    }
    let (roles, rules, is_person) = (roles(visit).await?, rules(visit).await?, name != EVERYONE);
    let terms = terms_of(&rules, name);
    let role = roles
        .get(name)
        .or(roles.get(EVERYONE))
        .map(String::as_str)
        .or((*caller.name == *name).then(|| caller.role.name()));
    let member_of: Vec<_> = rules
        .projects
        .iter()
        .filter(|it| it.members.iter().any(|member| member == name || member == EVERYONE))
        .collect();
    let others = [("project", terms.project.clone().unwrap_or_default()), ("share", terms.share.to_string())];
    let present = quotas::filled(terms.quotas.as_ref(), &others);
    let entries = entries.unwrap_or(&present);
    let projects = [("", "None")].into_iter().chain(member_of.iter().map(|it| (&*it.name, &*it.name)));
    let body = html! {
        @if caller.role < Role::Operator { (header(caller, "/users")) } @else {
            header.page {
                nav.trail aria-label="Trail" { a href="/users" { "Users" } }
                h1 { (shown_name(name)) }
                @if is_person { div.buttons.end { @for (path, words) in [("/jobs", "Jobs"), ("/tokens", "Tokens"), ("/audit", "Audit log")] {
                    a.button href=(url(path, &[("user", name)])) { (words) }
                } } }
            }
        }
        div.desk.chooser-first {
            div.column {
                section #facts .card {
                    h2 { @if is_person { "Now" } @else { "Defaults" } }
                    dl {
                        @if let Some(role) = role { dt { "Role" } dd { (role) } }
                        @if !member_of.is_empty() { dt { "Projects" } dd { @for (nth, project) in member_of.iter().enumerate() { @if nth > 0 { ", " } (projects::link(&project.name)) } } }
                        (quotas::facts(terms.quotas.as_ref(), terms.present.as_ref()))
                    }
                    p.more { (quotas::NOTE) }
                }
                @if caller.may_call("SetRole") { (access(name, roles.get(name))) }
            }
            div.column {
                @if caller.may_call("SetUserTerms") {
                    form #terms .card.form.dense method="post" action=(user_url(name)) {
                        h2.wide { "Terms" }
                        (entries.summary())
                        (entries.select("project", "Usual project", "", projects))
                        (entries.input("share", "Share", ""))
                        (quotas::fields(entries, if is_person { "a blank one is as for everyone else" } else { "blank for no limit" }))
                        div.wide { button.primary { "Save" } }
                    }
                }
                @if is_person { (usage::recent(visit, Some(name), None).await?) }
            }
        }
    };
    Ok(Page::new(shown_name(name), body))
}

fn access(name: &str, own_role: Option<&String>) -> Markup {
    let (mut entries, is_person) = (Entries::default(), name != EVERYONE);
    entries.set("role", own_role.cloned().unwrap_or_default());
    let offered =
        ROLES.into_iter().filter(|(role, _)| is_person || !["operator", "administrator"].contains(role));
    let offered = is_person.then_some(("", "as everyone else")).into_iter().chain(offered);
    html! {
        form #role .card.form.narrow method="post" action={ (user_url(name)) "/role" } {
            h2 { "Access" }
            (entries.select("role", "Role", "", offered))
            div.buttons {
                button { "Change the role" }
                @if is_person { button formaction="/tokens/link" name="user" value=(name) { "Make a sign-in link" } }
            }
        }
    }
}
