//! A file under a hidden name beside its place, which it takes only once it is verified.

use std::fmt;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use isotach_workflow::InputFile;
use ring::digest;
use serde::{Deserialize, Serialize};

use super::page;
use super::request::Answer;
use crate::inputs::look::content_of;
use crate::inputs::rule::{Reason, flaw};
use crate::inputs::sources::{Errand, Owner};
use crate::inputs::wmo::Content;
use crate::inputs::{fingerprint, hex};

/// Removed when it is dropped.
pub struct Staged {
    /// Empty once it is in place.
    path: PathBuf,
    file: Arc<File>,
    length: u64,
    owner: Arc<Owner>,
}

/// As a WIS2 notification states it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub method: String,
    /// In base64 or, from some senders, in hexadecimal.
    pub value: String,
}

pub enum Flaw {
    Page,
    Content(Reason),
    WrongChecksum,
    UnknownChecksum(String),
}

impl Staged {
    /// The name is the same whenever this errand fetches from `origin`, so a crash leaves no litter for long.
    pub async fn beside(errand: &Errand, place: &Path, origin: &str) -> Result<Staged, String> {
        let name = fingerprint(&[&errand.brief.id, origin, &place.to_string_lossy()]);
        let path = place.with_file_name(format!(".isotach-{name}.part"));
        let owner = errand.brief.owner.clone();
        errand
            .on_disk(&path, move |path| {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                let _ = fs::remove_file(path);
                let file = File::options().read(true).write(true).create_new(true).open(path)?;
                Ok(Staged { path: path.to_owned(), file: Arc::new(file), length: 0, owner })
            })
            .await
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub async fn emptied(mut self, errand: &Errand) -> Result<Staged, String> {
        self.with_file(errand, |file| file.set_len(0)).await?;
        self.length = 0;
        Ok(self)
    }

    pub async fn append(&mut self, errand: &Errand, bytes: Vec<u8>) -> Result<(), String> {
        let (offset, count) = (self.length, bytes.len() as u64);
        self.with_file(errand, move |file| file.write_all_at(&bytes, offset)).await?;
        self.length += count;
        Ok(())
    }

    pub async fn set_modified(&self, errand: &Errand, time: SystemTime) -> Result<(), String> {
        self.with_file(errand, move |file| file.set_modified(time)).await
    }

    /// What keeps it from being `input`. After a redirect to HTML, all but a known format is a page.
    pub async fn verify(
        &self,
        errand: &Errand,
        input: &InputFile,
        checksum: Option<Checksum>,
        answer: Option<&Answer>,
    ) -> Result<Option<Flaw>, String> {
        let (input, length) = (input.clone(), self.length);
        let is_html = answer.is_some_and(Answer::is_html);
        let is_suspect = is_html && answer.is_some_and(|it| it.was_redirected);
        self.with_file(errand, move |file| {
            let content = content_of(file, length, &input, &mut Default::default())?;
            let wants_page = input.path.extension().is_some_and(|it| it == "html" || it == "htm");
            let is_data = matches!(content, Content::Messages(_) | Content::Dataset);
            if !is_data && !wants_page && (is_suspect || begins_as_page(file, is_html)?) {
                return Ok(Some(Flaw::Page));
            }
            let found = content.messages();
            let too_few = input.messages.filter(|&wanted| found < wanted && input.marker.is_none());
            let too_few =
                too_few.map(|wanted| Reason::Unconfirmed { marker: None, messages: Some((found, wanted)) });
            let wrong = checksum.map_or(Ok(None), |checksum| checksum.check(file))?;
            Ok(wrong.or(flaw(&input, length, content).or(too_few).map(Flaw::Content)))
        })
        .await
    }

    /// Both its content and its name are on disk before anything is decided by it.
    pub async fn put_in_place(mut self, errand: &Errand, place: &Path) -> Result<(), String> {
        errand
            .on_disk(place, move |place| {
                self.file.sync_all()?;
                fs::rename(&self.path, place)?;
                self.path.clear();
                // Some file systems cannot sync a folder.
                let _ = place.parent().map(|folder| File::open(folder)?.sync_all());
                Ok(())
            })
            .await
    }

    async fn with_file<T: Send + 'static>(
        &self,
        errand: &Errand,
        work: impl FnOnce(&File) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let file = self.file.clone();
        errand.on_disk(&self.path, move |_| work(&file)).await
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let (path, file) = (std::mem::take(&mut self.path), self.file.clone());
        // A later download may have taken the name meanwhile.
        let unlink = move || {
            if fs::metadata(&path)?.ino() == file.metadata()?.ino() { fs::remove_file(path) } else { Ok(()) }
        };
        let owner = self.owner.clone();
        let remove = move || drop(owner.acting(unlink));
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(remove)),
            Err(_) => remove(),
        }
    }
}

impl Checksum {
    fn check(&self, file: &File) -> io::Result<Option<Flaw>> {
        let actual = match &*self.method.to_ascii_lowercase() {
            "sha256" => sha2(&digest::SHA256, file)?,
            "sha384" => sha2(&digest::SHA384, file)?,
            "sha512" => sha2(&digest::SHA512, file)?,
            "sha3-256" => sha3::<sha3::Sha3_256>(file)?,
            "sha3-384" => sha3::<sha3::Sha3_384>(file)?,
            "sha3-512" => sha3::<sha3::Sha3_512>(file)?,
            _ => return Ok(Some(Flaw::UnknownChecksum(self.method.clone()))),
        };
        let stated = self.value.trim().trim_end_matches('=');
        let agrees = stated == STANDARD_NO_PAD.encode(&actual) || stated.eq_ignore_ascii_case(&hex(&actual));
        Ok((!agrees).then_some(Flaw::WrongChecksum))
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Flaw::Page => write!(f, "gives a page, not data"),
            Flaw::Content(reason) => reason.fmt(f),
            Flaw::WrongChecksum => write!(f, "does not have the checksum that was announced"),
            Flaw::UnknownChecksum(method) => {
                write!(f, "cannot be checked: `{method:.20}` is not a method of WIS2")
            }
        }
    }
}

fn sha2(algorithm: &'static digest::Algorithm, file: &File) -> io::Result<Vec<u8>> {
    let mut context = digest::Context::new(algorithm);
    each_piece(file, |piece| context.update(piece))?;
    Ok(context.finish().as_ref().to_vec())
}

fn sha3<D: sha3::Digest>(file: &File) -> io::Result<Vec<u8>> {
    let mut context = D::new();
    each_piece(file, |piece| context.update(piece))?;
    Ok(context.finalize().to_vec())
}

fn each_piece(file: &File, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let (mut buffer, mut offset) = (vec![0; 1 << 16], 0);
    while let count @ 1.. = file.read_at(&mut buffer, offset)? {
        take(&buffer[..count]);
        offset += count as u64;
    }
    Ok(())
}

fn begins_as_page(file: &File, is_labelled: bool) -> io::Result<bool> {
    let mut opening = [0; page::OPENING];
    let length = file.read_at(&mut opening, 0)?;
    Ok(page::is_page(&opening[..length], is_labelled))
}
