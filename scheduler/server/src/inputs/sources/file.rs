//! Waits for one file, and fetches it if its source is a server.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use isotach_workflow::{Http, InputFile, Means, Source, Time};
use tokio::sync::mpsc;

use super::Errand;
use crate::clock::wall_time;
use crate::inputs::web::poll_servers;
use crate::inputs::{Sighting, Watcher};

/// A [`Watcher`] whose files can be awaited.
pub struct Files {
    watcher: Watcher<u64>,
    listeners: Arc<Mutex<HashMap<u64, mpsc::UnboundedSender<Sighting>>>>,
    serial: AtomicU64,
}

pub struct Came {
    pub at: Time,
    /// The URL, if it was fetched.
    pub from: Option<String>,
}

/// Ends its watch when it is dropped.
pub struct Watch<'f>(&'f Files, u64);

impl Files {
    pub fn start() -> io::Result<Files> {
        let listeners = Arc::<Mutex<HashMap<u64, mpsc::UnboundedSender<Sighting>>>>::default();
        let known = listeners.clone();
        let watcher = Watcher::start(move |key, sighting| {
            if let Some(listener) = known.lock().unwrap().get(&key) {
                let _ = listener.send(sighting);
            }
        })?;
        Ok(Files { watcher, listeners, serial: AtomicU64::new(0) })
    }

    fn watch(
        &self,
        errand: &Errand,
        file: InputFile,
        listener: Option<mpsc::UnboundedSender<Sighting>>,
    ) -> Watch<'_> {
        let key = self.serial.fetch_add(1, Ordering::Relaxed);
        self.listeners.lock().unwrap().extend(listener.map(|listener| (key, listener)));
        self.watcher.watch_as(key, file, errand.brief.owner.clone());
        Watch(self, key)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.0.listeners.lock().unwrap().remove(&self.1);
        self.0.watcher.unwatch(self.1);
    }
}

pub async fn await_file(errand: &Errand, source: &Source, file: InputFile) -> Result<Came, String> {
    match &source.means {
        Means::Http(http) => fetch(errand, source, http, file).await,
        _ => watch(errand, file).await,
    }
}

async fn watch(errand: &Errand, file: InputFile) -> Result<Came, String> {
    let files = &errand.tools.files;
    let (listener, mut sightings) = mpsc::unbounded_channel();
    let watch = files.watch(errand, file, Some(listener));
    let mut is_closing = false;
    loop {
        tokio::select! {
            Some(sighting) = sightings.recv() => match sighting {
                Sighting::Pending(why) => errand.say(why),
                Sighting::Arrived { at } => return Ok(Came { at, from: None }),
                Sighting::Absent(why) => return Err(why),
            },
            () = errand.closing(), if !is_closing => {
                is_closing = true;
                files.watcher.last_look(watch.1);
            }
        }
    }
}

/// One complete look, which says nothing as it goes.
async fn look_once(errand: &Errand, file: InputFile) -> Result<Came, String> {
    let (look, closer) = errand.telling(drop).part();
    closer.close();
    watch(&look, file).await
}

/// A file that is there already, or that someone brings meanwhile, is not fetched again.
async fn fetch(errand: &Errand, source: &Source, http: &Http, file: InputFile) -> Result<Came, String> {
    if let Ok(came) = look_once(errand, file.clone()).await {
        return Ok(came);
    }
    let (bystander, _never_closed) = errand.telling(drop).part();
    let (outcome, url) = loop {
        let fetched = tokio::select! {
            Ok(came) = watch(&bystander, file.clone()) => return Ok(came),
            fetched = poll_servers(errand, source, http, &file) => fetched,
        };
        let (download, url) = match fetched {
            Ok(fetched) => fetched,
            Err(why) => return look_once(errand, file).await.or(Err(why)),
        };
        match download.put_in_place(errand, &file.path).await {
            Err(why) if !errand.is_closing() => errand.say(why),
            outcome => break (outcome, url),
        }
        errand.rest(source).await;
    };
    outcome?;
    if file.marker.is_some() {
        watch(errand, file).await?;
    }
    Ok(Came { at: wall_time(), from: Some(url) })
}

/// Keeps change notification on `folder`, so that a file found there later is known to have been renamed.
pub fn listen_in<'e>(errand: &'e Errand, folder: &Path) -> Watch<'e> {
    errand.tools.files.watch(
        errand,
        InputFile { path: folder.join(".isotach-listening"), ..InputFile::default() },
        None,
    )
}
