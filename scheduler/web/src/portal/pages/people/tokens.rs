//! Tokens and sign-in links. A new one is shown once, in the answer to its form, and is in no address or cookie.

use axum::extract::{Form, Query};
use axum::response::Response;
use axum::routing::{get, post};
use isotach_proto::client::{Token, TokenRequest};
use isotach_server::{Caller, Error, Role, Via};
use isotach_workflow::Span;
use maud::{Markup, html};

use super::header;
use crate::portal::addresses::user_url;
use crate::portal::form::{Entries, Fields};
use crate::portal::parts::confirmed;
use crate::portal::times::{clock, from_now};
use crate::portal::words::number;
use crate::portal::{Page, Routes, Section, Visit};

const MOST_ROWS: usize = 100;

pub fn routes() -> Routes {
    Routes::new()
        .route("/tokens", get(list).post(create))
        .route("/tokens/link", post(link))
        .route("/tokens/revoke", post(revoke))
}

async fn list(visit: Visit, Query(query): Query<Fields>) -> Response {
    let entries = Entries::of(query);
    visit.show(Some(Section::Users), page(&visit, entries.given("user"), &entries, html! {}).await)
}

async fn create(visit: Visit, Form(fields): Form<Fields>) -> Response {
    let mut entries = Entries::of(fields);
    let request = TokenRequest {
        user: entries.given("user"),
        role: entries.given("role"),
        lifetime_s: entries.read("lifetime", str::parse::<Span>).map(Span::as_secs_f64),
        note: entries.given("note").unwrap_or_default(),
    };
    let mut made = html! {};
    if entries.is_sound() {
        match visit.call("CreateToken", |api| async move { api.create_token(request).await }).await {
            Ok(it) => {
                let said =
                    html! { "A token for " (it.user) " as " (it.role) ", until " (clock(&it.expires)) "." };
                (made, entries) = (secret(said, &it.token), Entries::default());
            }
            Err(error @ Error::Denied(_)) => return visit.show(Some(Section::Users), Err(error)),
            Err(error) => entries.refuse(error),
        }
    }
    entries.shown(&visit, Section::Users, page(&visit, None, &entries, made).await)
}

async fn link(visit: Visit, Form(fields): Form<Fields>) -> Response {
    let request = TokenRequest { user: Entries::of(fields).given("user"), ..TokenRequest::default() };
    let page = async {
        let it = visit.call("CreateSignInLink", |api| async move { api.sign_in_link(request).await }).await?;
        let said = html! { "This link signs " (it.user) " in as " (it.role) ". It works once, until " (clock(&it.expires)) "." };
        page(&visit, Some(it.user.clone()), &Entries::default(), secret(said, &it.link)).await
    };
    visit.show(Some(Section::Users), page.await)
}

async fn revoke(visit: Visit, Form(fields): Form<Fields>) -> Response {
    let id = Entries::of(fields).given("id").unwrap_or_default();
    let revoked =
        visit.call("RevokeToken", |api| async move { api.revoke_token(&id).await.map(|()| id) }).await;
    visit.done("/tokens", revoked.map(|id| format!("Token {id} is revoked.")))
}

fn secret(said: Markup, text: &str) -> Markup {
    html! { section #secret .note.good role="status" { p { strong { (said) } " Copy it now: it is not shown again." } pre tabindex="0" { (text) } } }
}

async fn page(visit: &Visit, user: Option<String>, entries: &Entries, made: Markup) -> Result<Page, Error> {
    let listed =
        visit.call("ListTokens", |api| async move { Ok((api.tokens().tokens, api.may_make_tokens())) });
    let (mut tokens, may_make) = listed.await?;
    tokens.retain(|token| user.as_ref().is_none_or(|user| *user == token.user));
    let is_administrator = visit.caller.role == Role::Administrator;
    let roles = Role::ALL[1..]
        .iter()
        .filter(|&&role| role <= visit.caller.role)
        .map(|role| (role.name(), role.name()));
    let body = html! {
        (header(&visit.caller, "/tokens"))
        (made)
        div.desk[may_make] {
            section #tokens .card {
                div.controls {
                    h2 { "Tokens" }
                    @if is_administrator { form.search role="search" action="/tokens" { input type="search" name="user" value=[&user] placeholder="User" aria-label="User"; button { "Find" } } }
                }
                @if tokens.is_empty() { p.none { "None." } } @else {
                    table.listing {
                        thead { tr { th { "Token" } th { "User" } th { "Allows" } th { "Expires" } td {} } }
                        tbody { @for token in tokens.iter().take(MOST_ROWS) { (row(token, &visit.caller)) } }
                    }
                }
                @if tokens.len() > MOST_ROWS { p.more { "And " (number((tokens.len() - MOST_ROWS) as u64)) " more: find them by user." } }
                @if !is_administrator {
                    p.more {
                        "A browser makes and revokes your other tokens only for ten minutes after it has followed a link from "
                        code { "isotach portal" } ", so that a stolen session cannot outlive itself."
                    }
                }
            }
            @if may_make {
                form #add .card.form.narrow method="post" action="/tokens" {
                    h2 { "Make a token" }
                    (entries.summary())
                    @if is_administrator { (entries.input("user", "User", "By default you.")) }
                    (entries.select("role", "Allows at most", "", [("", "all that it may")].into_iter().chain(roles)))
                    (entries.input("lifetime", "Lasts for", "Such as 12h. By default 90d."))
                    (entries.input("note", "What it is for", ""))
                    div { button.primary { "Make it" } }
                }
            }
        }
    };
    Ok(Page::new("Tokens", body))
}

fn row(token: &Token, caller: &Caller) -> Markup {
    let is_own = matches!(&caller.via, Via::Token { id } if **id == token.id);
    html! {
        tr {
            td.main { code { (token.id) } @if is_own { " " strong { "this browser" } } span.under { (token.note) } }
            td data-label="User" { a href=(user_url(&token.user)) { (token.user) } }
            td data-label="Allows" { (token.role) }
            td data-label="Expires" { (clock(&token.expires)) span.under { (from_now(&token.expires)) } }
            td.state { div.buttons { (confirmed(&format!("revoke:{}", token.id), "Revoke", "/tokens/revoke", html! {
                p { @if is_own { "This browser is signed out at once." } @else { "Whatever uses it is shut out at once." } }
                button.danger name="id" value=(token.id) { "Revoke " (token.id) }
            })) } }
        }
    }
}
