//! One GET, through its redirects. Each hop waits for its host's turn and is checked before it is made.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use isotach_workflow::{Auth, Span};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use tokio::sync::OwnedSemaphorePermit;

use super::hosts::Host;
use super::page;
use crate::inputs::sources::Errand;

const MOST_REDIRECTS: usize = 10;
/// The longest pause of a host that the last look sits out.
const LAST_PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_BACK_OFF_STEP: Span = Span::from_secs(10);

#[derive(Clone)]
pub struct Target {
    pub url: String,
    pub auth: Option<Auth>,
    pub gap: Option<Span>,
    pub poll: Span,
    /// The only hosts that may be asked, for a URL that is not the workflow's own.
    pub hosts: Option<Arc<[String]>>,
}

/// A success, or "not modified".
pub struct Answer {
    pub response: Response,
    pub was_redirected: bool,
    /// The one that was asked first.
    host: Arc<Host>,
    _place: OwnedSemaphorePermit,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub reason: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Asking again at once would bring the same.
    Lasting,
    Passing,
    /// A server's error, with no word of how long to stay away.
    Busy,
    Silence,
    /// The part that was asked for is not there.
    Range,
}

impl Failure {
    pub fn may_pass(&self) -> bool {
        matches!(self.kind, Kind::Passing | Kind::Busy | Kind::Range)
    }

    pub fn is_busy(&self) -> bool {
        self.kind == Kind::Busy
    }

    pub fn is_silence(&self) -> bool {
        self.kind == Kind::Silence
    }
}

impl From<String> for Failure {
    fn from(reason: String) -> Failure {
        Failure { reason, kind: Kind::Lasting }
    }
}

impl Target {
    pub fn failure(&self, kind: Kind, what: impl std::fmt::Display) -> Failure {
        Failure { reason: format!("{:.300} {what}", self.url), kind }
    }

    pub fn broken(&self, error: reqwest::Error) -> Failure {
        if error.is_timeout() {
            self.failure(Kind::Silence, "does not answer")
        } else if error.is_connect() {
            self.failure(Kind::Lasting, format_args!("cannot be reached: {}", causes(&error.without_url())))
        } else {
            self.failure(Kind::Passing, format_args!("broke off: {}", causes(&error.without_url())))
        }
    }

    pub async fn get(&self, errand: &Errand, headers: HeaderMap) -> Result<Answer, Failure> {
        let first = Url::parse(&self.url)
            .map_err(|error| self.failure(Kind::Lasting, format_args!("is not a URL: {error}")))?;
        let (mut url, mut first_host) = (first.clone(), None);
        for hop in 0..=MOST_REDIRECTS {
            self.check(&url, &first)?;
            let host = errand
                .tools
                .hosts
                .of(&url, self.gap.map(Span::to_duration))
                .map_err(|error| self.broken(error))?;
            let first_host = first_host.get_or_insert_with(|| host.clone()).clone();
            let mut request = host.client.get(url.clone()).headers(headers.clone());
            if let Some(auth) = self.auth.as_ref().filter(|_| url.origin() == first.origin()) {
                request = self.authorise(errand, request, auth)?;
            }
            let place = self.turn(errand, &host).await?;
            let response = request.send().await.map_err(|error| self.broken(error))?;
            let location =
                response.headers().get(header::LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
            match (response.status(), location) {
                (StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::NOT_MODIFIED, _) => {
                    if hop == 0 {
                        host.note_answer();
                    }
                    return Ok(Answer { response, was_redirected: hop > 0, host: first_host, _place: place });
                }
                (status, Some(location)) if status.is_redirection() => url = location,
                _ => return Err(self.refusal(&response, &host)),
            }
        }
        Err(self.failure(Kind::Lasting, format_args!("redirects more than {MOST_REDIRECTS} times")))
    }

    fn check(&self, url: &Url, first: &Url) -> Result<(), Failure> {
        let refuse = |why: String| Err(self.failure(Kind::Lasting, why));
        match (url.scheme(), first.scheme()) {
            ("https", _) | ("http", "http") => {}
            (scheme, _) => return refuse(format!("leads to {scheme:.20}:, which is not followed")),
        }
        match &self.hosts {
            Some(hosts) if !hosts.iter().any(|allowed| allows(allowed, url)) => {
                refuse(format!("leads to {}, which is not among the `hosts`", authority(url)))
            }
            _ => Ok(()),
        }
    }

    fn authorise(
        &self,
        errand: &Errand,
        request: RequestBuilder,
        auth: &Auth,
    ) -> Result<RequestBuilder, Failure> {
        let cannot = |why: &str| self.failure(Kind::Lasting, format_args!("cannot be asked: {why}"));
        let secret = (errand.tools.setting.secret)(&errand.brief.owner.name, &auth.secret)
            .map_err(|why| cannot(&why))?;
        let mut value =
            HeaderValue::from_str(&secret).map_err(|_| cannot("its secret holds a control character"))?;
        value.set_sensitive(true);
        Ok(match (&auth.user, &auth.header) {
            (Some(user), _) => request.basic_auth(user, Some(secret)),
            (_, Some(name)) => request.header(
                HeaderName::try_from(&**name).map_err(|_| cannot("`header` is not a header's name"))?,
                value,
            ),
            _ => request.bearer_auth(secret),
        })
    }

    async fn turn(&self, errand: &Errand, host: &Host) -> Result<OwnedSemaphorePermit, Failure> {
        let too_long = async {
            errand.closing().await;
            while host.pause_left() <= LAST_PATIENCE {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            place = host.turn() => Ok(place),
            () = too_long => Err(self.failure(Kind::Lasting, "was not asked, as its server wants a pause")),
        }
    }

    fn refusal(&self, response: &Response, host: &Host) -> Failure {
        let (status, asked) = (response.status(), retry_after(response.headers()));
        if status == StatusCode::TOO_MANY_REQUESTS || asked.is_some() && status.is_server_error() {
            self.back_off(host, asked);
            let pause =
                asked.map(|pause| format!(" of {}", Span::from_secs(pause.as_secs().min(86_400) as i64)));
            return self.failure(
                Kind::Passing,
                format_args!("asks for a pause{} ({status})", pause.unwrap_or_default()),
            );
        }
        host.note_answer();
        match status {
            StatusCode::NOT_FOUND => self.failure(Kind::Lasting, "is not there yet (404)"),
            StatusCode::RANGE_NOT_SATISFIABLE => self.failure(Kind::Range, "has changed"),
            _ => self.failure(
                if status.is_server_error() { Kind::Busy } else { Kind::Lasting },
                format_args!("answers {status}"),
            ),
        }
    }

    fn back_off(&self, host: &Host, asked: Option<Duration>) {
        host.back_off(asked, self.poll.min(LONGEST_BACK_OFF_STEP).to_duration());
    }
}

impl Answer {
    pub fn is_html(&self) -> bool {
        let kind = self.response.headers().get(header::CONTENT_TYPE);
        kind.is_some_and(|kind| kind.as_bytes().to_ascii_lowercase().starts_with(b"text/html"))
    }

    /// A redirect to a page is how NOMADS says "too many requests".
    pub fn as_page(&self, target: &Target) -> Failure {
        if !self.was_redirected {
            return target.failure(Kind::Lasting, "gives a page, not data");
        }
        target.back_off(&self.host, None);
        target.failure(Kind::Passing, "redirects to a page, not to data")
    }

    /// For a marker. Some servers answer for a missing file with a page, and call that a success.
    pub async fn unless_page(mut self, target: &Target) -> Result<(), Failure> {
        let opening = self.response.chunk().await.map_err(|error| target.broken(error))?.unwrap_or_default();
        let is_page = page::is_page(&opening[..opening.len().min(page::OPENING)], self.is_html());
        if self.was_redirected && self.is_html() || is_page && !target.url.ends_with(".html") {
            return Err(self.as_page(target));
        }
        Ok(())
    }
}

/// The deepest cause, which is the one that says what happened.
fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// Without the port if it is the scheme's own.
fn authority(url: &Url) -> String {
    let name = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| name.to_owned(), |port| format!("{name}:{port}"))
}

fn allows(allowed: &str, url: &Url) -> bool {
    let in_full =
        format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
    [authority(url), in_full].iter().any(|host| match allowed.strip_prefix('*') {
        Some(domain) => host.ends_with(domain),
        None => host == allowed,
    })
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    text.parse().ok().map(Duration::from_secs).or_else(|| httpdate::parse_http_date(text).ok().map(until))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_allowed_by_its_whole_name_and_its_port() {
        let allowed = |host, url| allows(host, &Url::parse(url).unwrap());
        assert!(
            allowed("cache.example", "https://CACHE.example/a")
                && allowed("cache.example:443", "https://cache.example/")
        );
        assert!(allowed("*.example", "https://a.b.example/") && !allowed("*.example", "https://badexample/"));
        assert!(!allowed("cache.example", "https://cache.example:8443/"));
        assert!(!allowed("cache.example", "https://cache.example@other.example/"));
    }
}
