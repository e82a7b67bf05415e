//! Signing in and out. A browser's cookie holds a token, so roles, expiry and revocation are those of tokens,
//! and a session outlives a restart.

use std::sync::Arc;

use axum::extract::{Form, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use isotach_server::{Caller, Error};
use maud::html;
use serde::Deserialize;

use super::words::sentence;
use super::{Portal, Routes, Visit, frame};
use crate::failure::Failure;

/// The most that browsers allow. The token's own expiry comes first.
const SESSION_AGE: Duration = Duration::days(400);
const NOTICE_AGE: Duration = Duration::seconds(30);

/// Browsers send a host's cookies to all its ports, so the names tell schedulers on one host apart.
pub struct Cookies {
    is_secure: bool,
    session: String,
    notice: String,
}

#[derive(Deserialize)]
struct Arrival {
    link: Option<String>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Credentials {
    token: String,
    next: Option<String>,
}

type SetCookie = [(header::HeaderName, String); 1];

pub fn routes() -> Routes {
    Routes::new().route("/sign-in", get(arrive).post(sign_in)).route("/sign-out", post(sign_out))
}

impl Cookies {
    pub fn new(is_secure: bool, port: u16) -> Cookies {
        let prefix = if is_secure { "__Host-" } else { "" };
        Cookies {
            is_secure,
            session: format!("{prefix}isotach-{port}"),
            notice: format!("{prefix}isotach-{port}-notice"),
        }
    }

    /// What the last form has done, to be told once on the page that follows it.
    pub fn notice(&self, headers: &HeaderMap) -> Option<String> {
        let encoded = read(headers, &self.notice)?;
        form_urlencoded::parse(encoded.as_bytes()).next().map(|(text, _)| text.into_owned())
    }

    pub fn set_notice(&self, text: Option<&str>) -> SetCookie {
        let encoded = text.map(|text| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>());
        self.set(&self.notice, encoded.as_deref(), NOTICE_AGE)
    }

    fn set_session(&self, token: Option<&str>) -> SetCookie {
        self.set(&self.session, token, SESSION_AGE)
    }

    /// Lax, so that a link in an alert opens its page.
    fn set(&self, name: &str, value: Option<&str>, age: Duration) -> SetCookie {
        let cookie = Cookie::build((name, value.unwrap_or_default()))
            .path("/")
            .http_only(true)
            .secure(self.is_secure)
            .same_site(SameSite::Lax)
            .max_age(if value.is_some() { age } else { Duration::ZERO });
        [(header::SET_COOKIE, cookie.to_string())]
    }
}

impl Portal {
    pub(super) fn caller(&self, headers: &HeaderMap) -> Option<Caller> {
        self.api.sign_in(&read(headers, &self.cookies.session)?).ok()
    }

    fn admit(&self, token: &str, next: Option<&str>) -> Result<Response, Error> {
        self.api.sign_in(token)?;
        Ok((self.cookies.set_session(Some(token.trim())), Redirect::to(own_path(next))).into_response())
    }
}

fn read(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name).map(|it| it.value().into())
}

/// Refuses a form that another site's page has sent. Browsers say where a request comes from, in headers
/// that no page can set, so forms need no secret and one rendering can serve every user.
pub fn ensure_own_origin(headers: &HeaderMap) -> Result<(), Error> {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let is_ours = match text("sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => text("origin")
            .and_then(|it| it.split_once("://"))
            .is_some_and(|(_, host)| Some(host) == text("host")),
    };
    is_ours
        .then_some(())
        .ok_or_else(|| Error::Denied("this form was not sent from one of the portal's own pages".into()))
}

/// Where to go next, which is never another site.
pub fn own_path(path: Option<&str>) -> &str {
    let is_own = |path: &&str| {
        path.starts_with('/')
            && !path.starts_with("//")
            && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
    };
    path.filter(is_own).unwrap_or("/")
}

async fn arrive(
    State(portal): State<Arc<Portal>>,
    method: Method,
    headers: HeaderMap,
    Query(Arrival { link, next }): Query<Arrival>,
) -> Response {
    let next = next.as_deref();
    let Some(secret) = link.filter(|_| method == Method::GET) else { return form(next, None) };
    match portal.api.follow_link(&secret).and_then(|token| portal.admit(&token, next)) {
        Ok(admitted) => admitted,
        Err(_) if portal.caller(&headers).is_some() => Redirect::to(own_path(next)).into_response(),
        Err(error) => form(next, Some(error)),
    }
}

async fn sign_in(
    State(portal): State<Arc<Portal>>,
    headers: HeaderMap,
    Form(Credentials { token, next }): Form<Credentials>,
) -> Response {
    let admitted = ensure_own_origin(&headers).and_then(|()| portal.admit(&token, next.as_deref()));
    admitted.unwrap_or_else(|error| form(next.as_deref(), Some(error)))
}

async fn sign_out(State(portal): State<Arc<Portal>>, visit: Visit) -> Response {
    match visit.call("RevokeToken", |api| async move { api.end_session().await }).await {
        // Someone who has been shut out must still be able to leave.
        Ok(()) | Err(Error::Denied(_)) => {
            (portal.cookies.set_session(None), Redirect::to("/sign-in")).into_response()
        }
        Err(error) => visit.show(None, Err(error)),
    }
}

fn form(next: Option<&str>, refusal: Option<Error>) -> Response {
    let refusal = refusal.map(Failure::from);
    let body = html! {
        main.entrance {
            p.brand { (frame::brand()) }
            section.card {
                h1 { "Sign in" }
                @if let Some(error) = &refusal { p.note.bad role="alert" { (sentence(&error.text)) } }
                p { "Run this where you use Isotach, and open the link that it prints:" }
                pre { "isotach portal" }
                form.fields method="post" action="/sign-in" {
                    input type="hidden" name="next" value=(own_path(next));
                    label.wide { "Or paste a token" input type="password" name="token" autocomplete="off" placeholder="isotach_…" required; }
                    button.primary { "Sign in" }
                }
            }
        }
    };
    let status = refusal.map_or(StatusCode::OK, |it| it.status);
    (status, frame::document("Sign in", body)).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_leads_only_to_our_own_pages() {
        assert_eq!(own_path(Some("/cycles?workflow=a")), "/cycles?workflow=a");
        for elsewhere in
            ["//example.org", "/\\example.org", "/\t/example.org", "https://example.org", "", "/é"]
        {
            assert_eq!(own_path(Some(elsewhere)), "/");
        }
    }
}
