//! One request from someone who is signed in, and the ways to answer it.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use isotach_server::{Api, Caller, Error, wall_time};

use super::frame::{self, Frame};
use super::live::Rendering;
use super::session::ensure_own_origin;
use super::{Audience, Page, Portal, Section, addresses, assets};
use crate::failure::Failure;

/// Marks the script's request for a page's latest content.
const REFRESH_HEADER: &str = "isotach-refresh";

pub struct Visit {
    pub caller: Caller,
    /// With the query.
    path: String,
    portal: Arc<Portal>,
    headers: HeaderMap,
}

impl FromRequestParts<Arc<Portal>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, portal: &Arc<Portal>) -> Result<Visit, Response> {
        let path = request.uri.path_and_query().map_or("/", |it| it.as_str()).to_owned();
        let Some(caller) = portal.caller(&request.headers) else {
            let next = if request.method.is_safe() { &*path } else { "/" };
            return Err(match request.headers.contains_key(REFRESH_HEADER) {
                true => StatusCode::UNAUTHORIZED.into_response(),
                false => Redirect::to(&addresses::url("/sign-in", &[("next", next)])).into_response(),
            });
        };
        *portal.last_visit.lock().unwrap() = Some(std::time::Instant::now());
        let visit = Visit { caller, path, portal: portal.clone(), headers: request.headers.clone() };
        match ensure_own_origin(&visit.headers) {
            Err(error) if !request.method.is_safe() => Err(visit.show(None, Err(error))),
            _ => Ok(visit),
        }
    }
}

impl Visit {
    /// Runs `work` for the visitor, if their role allows `rpc`.
    pub async fn call<T, F: Future<Output = Result<T, Error>>>(
        &self,
        rpc: &str,
        work: impl FnOnce(Api) -> F,
    ) -> Result<T, Error> {
        self.portal.api.call(self.caller.clone(), rpc, work).await
    }

    /// A page that stays as it is, or what went wrong.
    pub fn show(&self, section: Option<Section>, page: Result<Page, Error>) -> Response {
        let (status, page) = match page.map_err(Failure::from) {
            Ok(page) => (StatusCode::OK, page),
            Err(failure) => (failure.status, frame::trouble(&failure)),
        };
        (status, self.framed(section, &page, None)).into_response()
    }

    /// A page that the browser keeps up to date. `page` is not run for a refresh that an earlier
    /// rendering for the same `audience` can answer.
    pub async fn live(
        &self,
        section: Section,
        audience: Audience,
        page: impl Future<Output = Result<Page, Error>>,
    ) -> Response {
        if !self.headers.contains_key(REFRESH_HEADER) {
            return match page.await {
                Ok(page) => self.framed(Some(section), &page, Some(wall_time())),
                Err(error) => self.show(Some(section), Err(error)),
            };
        }
        match self.portal.renderings.latest(&self.path, audience, &self.caller, page).await {
            Ok(rendering) => self.refreshed(&rendering),
            Err(error) => {
                let Failure { status, text } = error.into();
                (status, text).into_response()
            }
        }
    }

    /// After a form: goes to `path` and tells there what was done, or shows why it was not.
    pub fn done(&self, path: &str, outcome: Result<String, Error>) -> Response {
        match outcome {
            Ok(notice) => (self.portal.cookies.set_notice(Some(&notice)), Redirect::to(path)).into_response(),
            Err(error) => self.show(None, Err(error)),
        }
    }

    fn framed(
        &self,
        section: Option<Section>,
        page: &Page,
        live_since: Option<isotach_workflow::Time>,
    ) -> Response {
        let notice = self.portal.cookies.notice(&self.headers);
        let told = notice.is_some().then(|| self.portal.cookies.set_notice(None));
        (told, Frame { caller: &self.caller, section, notice, live_since }.around(page)).into_response()
    }

    fn refreshed(&self, rendering: &Rendering) -> Response {
        let headers = [
            ("etag", rendering.tag.clone()),
            ("content-type", "text/html; charset=utf-8".into()),
            ("isotach-time", frame::time_of_day(rendering.made)),
            ("isotach-version", assets::VERSION.clone()),
        ];
        match self.headers.get(header::IF_NONE_MATCH).is_some_and(|tag| *tag == *rendering.tag) {
            true => (StatusCode::NOT_MODIFIED, headers).into_response(),
            false => (headers, rendering.content.clone()).into_response(),
        }
    }
}
