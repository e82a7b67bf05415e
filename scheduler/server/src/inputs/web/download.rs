//! Downloads one URL, and carries on from where a broken connection left it.

use std::time::Duration;

use isotach_workflow::InputFile;
use reqwest::StatusCode;
use reqwest::header::{self, HeaderMap, HeaderValue};
use tokio::time::Instant;

use super::request::{Answer, Failure, Kind, Target};
use super::staged::{Checksum, Flaw, Staged};
use crate::inputs::sources::Errand;

/// How much is gathered for each write.
const CHUNK: usize = 1 << 20;
/// So that an answer without end does not go on for ever.
const LARGEST_GIB: u64 = 128;
/// After the cut-off, a download must gain a hundredth of its length, or a chunk, in each such stretch.
const STRETCH: Duration = Duration::from_secs(30);

pub struct Download {
    target: Target,
    file: InputFile,
    checksum: Option<Checksum>,
    /// The length that was announced, before any server was asked.
    pub stated_length: Option<u64>,
    part: Option<Part>,
    /// The tag of a version that was fetched and found wanting, which need not be fetched again.
    refused: Option<(HeaderValue, Failure)>,
}

struct Part {
    staged: Staged,
    length: Option<u64>,
    /// A strong tag or else a date, by which the server knows that its file is still the same.
    version: Option<HeaderValue>,
    is_tagged: bool,
}

impl Download {
    pub fn new(target: Target, file: InputFile, checksum: Option<Checksum>) -> Download {
        Download { target, file, checksum, stated_length: None, part: None, refused: None }
    }

    pub fn url(&self) -> &str {
        &self.target.url
    }

    /// Goes on for as long as each broken connection has brought more.
    pub async fn attempt(&mut self, errand: &Errand) -> Result<Staged, Failure> {
        let mut may_restart = true;
        loop {
            let before = self.resumes_at();
            match self.request(errand).await {
                Err(failure) if failure.kind == Kind::Range && std::mem::take(&mut may_restart) => {
                    self.part = None
                }
                Err(failure) if failure.kind == Kind::Passing && self.resumes_at() > before => {}
                outcome => return outcome,
            }
        }
    }

    fn resumes_at(&self) -> u64 {
        self.part.as_ref().filter(|part| part.version.is_some()).map_or(0, |part| part.staged.length())
    }

    async fn request(&mut self, errand: &Errand) -> Result<Staged, Failure> {
        let mut answer = self.target.get(errand, self.conditions()).await?;
        match (answer.response.status(), &self.refused) {
            (StatusCode::NOT_MODIFIED, Some((_, failure))) => return Err(failure.clone()),
            (StatusCode::OK, _) => self.begin(errand, &answer).await?,
            _ if self.is_continued_by(answer.response.headers()) => {}
            _ => return Err(self.target.failure(Kind::Range, "gives a part that was not asked for")),
        }
        let mut part = self.part.take().expect("it has begun or is continued");
        if let Err(failure) = self.receive(errand, &mut answer, &mut part).await {
            self.part = (failure.kind != Kind::Lasting).then_some(part);
            return Err(failure);
        }
        let failure =
            match part.staged.verify(errand, &self.file, self.checksum.clone(), Some(&answer)).await? {
                None => return Ok(part.staged),
                Some(Flaw::Page) => return Err(answer.as_page(&self.target)),
                Some(flaw) => self.target.failure(Kind::Lasting, flaw),
            };
        self.refused = part
            .version
            .filter(|_| part.is_tagged && self.checksum.is_none())
            .map(|tag| (tag, failure.clone()));
        Err(failure)
    }

    fn conditions(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if let Some(version) =
            self.part.as_ref().and_then(|part| part.version.clone()).filter(|_| self.resumes_at() > 0)
        {
            headers
                .extend(format!("bytes={}-", self.resumes_at()).parse().map(|range| (header::RANGE, range)));
            headers.insert(header::IF_RANGE, version);
        } else if let Some((tag, _)) = &self.refused {
            headers.insert(header::IF_NONE_MATCH, tag.clone());
        }
        headers
    }

    async fn begin(&mut self, errand: &Errand, answer: &Answer) -> Result<(), Failure> {
        let (version, is_tagged) = version(answer.response.headers());
        let staged = match self.part.take() {
            Some(part) => part.staged.emptied(errand).await?,
            None => Staged::beside(errand, &self.file.path, &self.target.url).await?,
        };
        self.part = Some(Part { staged, length: answer.response.content_length(), version, is_tagged });
        Ok(())
    }

    /// Not every server heeds `If-Range`, so the version and the length are compared here too.
    fn is_continued_by(&self, headers: &HeaderMap) -> bool {
        let range =
            headers.get(header::CONTENT_RANGE).and_then(|range| range.to_str().ok()).unwrap_or_default();
        self.part.as_ref().is_some_and(|part| {
            range.starts_with(&format!("bytes {}-", self.resumes_at()))
                && part.length.is_some_and(|length| range.ends_with(&format!("/{length}")))
                && version(headers).0.is_none_or(|version| Some(version) == part.version)
        })
    }

    async fn receive(&self, errand: &Errand, answer: &mut Answer, part: &mut Part) -> Result<(), Failure> {
        let (mut held, mut stretch) = (Vec::new(), (Instant::now(), part.staged.length()));
        let least_gain = part.length.map_or(CHUNK as u64, |length| length / 100);
        let outcome = loop {
            match answer.response.chunk().await {
                Ok(Some(bytes)) => held.extend_from_slice(&bytes),
                Ok(None) => break Ok(()),
                Err(error) => break Err(self.target.broken(error)),
            }
            let length = part.staged.length() + held.len() as u64;
            if length.max(part.length.unwrap_or(0)) > LARGEST_GIB << 30 {
                let why = format!("is larger than the limit of {LARGEST_GIB} GiB for a download");
                return Err(self.target.failure(Kind::Lasting, why));
            }
            if let Some(stated) = self.stated_length.filter(|&stated| length > stated) {
                return Err(self
                    .target
                    .failure(Kind::Lasting, format_args!("is longer than the {stated} bytes announced")));
            }
            if stretch.0.elapsed() >= STRETCH {
                if errand.is_closing() && length - stretch.1 < least_gain {
                    break Err(self.target.failure(Kind::Silence, "comes too slowly"));
                }
                stretch = (Instant::now(), length);
            }
            if held.len() >= CHUNK {
                part.staged.append(errand, std::mem::take(&mut held)).await?;
                let share = part.length.map(|whole| format!(": {}%", length * 10 / whole.max(1) * 10));
                errand.say(format!("{} is being fetched{}", self.url(), share.unwrap_or_default()));
            }
        };
        part.staged.append(errand, held).await?;
        match (outcome?, part.length.or(self.stated_length)) {
            ((), Some(length)) if part.staged.length() < length => {
                Err(self.target.failure(Kind::Passing, "broke off"))
            }
            _ => Ok(()),
        }
    }
}

fn version(headers: &HeaderMap) -> (Option<HeaderValue>, bool) {
    let tag = headers.get(header::ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"));
    (tag.or(headers.get(header::LAST_MODIFIED)).cloned(), tag.is_some())
}
