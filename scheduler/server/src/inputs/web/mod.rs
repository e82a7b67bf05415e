//! Fetches files over HTTP: `hosts` keeps us polite, `request` follows redirects, `download` resumes,
//! and `staged` verifies a file before it takes its name.

mod download;
mod hosts;
mod page;
mod request;
mod staged;

use std::time::Duration;

use isotach_workflow::{Files, Http, InputFile, Source};

pub use self::download::Download;
pub use self::hosts::Hosts;
pub use self::request::{Failure, Target};
pub use self::staged::{Checksum, Staged};
use super::sources::Errand;

/// How often a server that is busy, or a connection that breaks, is tried again in the last look.
const LAST_RETRIES: u32 = 3;
/// Before the first of those, for a busy server. It doubles each time.
const BUSY_PAUSE: Duration = Duration::from_secs(1);

struct Mirror {
    marker: Option<Target>,
    download: Download,
}

/// Asks each mirror in turn, at every poll, until one gives the whole file. Returns that with its URL.
pub async fn poll_servers(
    errand: &Errand,
    source: &Source,
    http: &Http,
    file: &InputFile,
) -> Result<(Staged, String), String> {
    let target =
        |url: String| Target { url, auth: http.auth.clone(), gap: http.gap, poll: source.poll, hosts: None };
    let name =
        file.path.file_name().filter(|_| source.files != Files::One).unwrap_or_default().to_string_lossy();
    let name = name.replace('%', "%25").replace('?', "%3F").replace('#', "%23");
    let mirror = |base: &String| {
        let url = format!("{base}{name}");
        let marker =
            http.marker.as_ref().map(|it| if it.contains("://") { it.clone() } else { format!("{url}{it}") });
        let origin = |url: &str| reqwest::Url::parse(url).ok().map(|url| url.origin());
        let marker = marker
            .map(target)
            .map(|it| Target { auth: it.auth.filter(|_| origin(&it.url) == origin(&url)), ..it });
        Mirror { marker, download: Download::new(target(url), file.clone(), None) }
    };
    let mut mirrors: Vec<_> = http.urls.iter().map(mirror).collect();
    let voices = errand.voices(mirrors.len());
    let mut retries = 0;
    loop {
        let began_closing = errand.is_closing();
        let mut failures = Vec::new();
        for (mirror, voice) in mirrors.iter_mut().zip(&voices) {
            match mirror.attempt(voice).await {
                Ok(staged) => return Ok((staged, mirror.download.url().to_owned())),
                Err(failure) => {
                    voice.say(&failure.reason);
                    failures.push(failure);
                }
            }
        }
        let reason = failures.iter().map(|failure| &*failure.reason).collect::<Vec<_>>().join("; ");
        // A server that was silent across the cut-off has had its look.
        let is_last = began_closing || errand.is_closing() && failures.iter().all(Failure::is_silence);
        if is_last && (retries == LAST_RETRIES || !failures.iter().any(Failure::may_pass)) {
            return Err(reason);
        }
        if is_last && failures.iter().any(Failure::is_busy) {
            tokio::time::sleep(BUSY_PAUSE * (1 << retries)).await;
        }
        retries += u32::from(is_last);
        errand.rest(source).await;
    }
}

impl Mirror {
    async fn attempt(&mut self, errand: &Errand) -> Result<Staged, Failure> {
        if let Some(marker) = &self.marker {
            let answer = async { marker.get(errand, Default::default()).await?.unless_page(marker).await };
            answer
                .await
                .map_err(|failure| Failure { reason: format!("its marker {}", failure.reason), ..failure })?;
        }
        self.download.attempt(errand).await
    }
}
