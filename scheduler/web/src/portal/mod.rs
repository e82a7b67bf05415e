//! The pages. They are rendered here from the same views as the command line's, and work without
//! JavaScript, which only keeps them up to date.
//!
//! A page is a module in `pages`, with its routes listed there. Its handler takes a [`Visit`], which exists
//! only for a request that is signed in and, if it changes anything, comes from one of our own pages.

mod addresses;
mod assets;
mod form;
mod frame;
mod live;
mod pages;
mod parts;
mod session;
mod states;
mod times;
mod visit;
mod words;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use isotach_server::Api;

use self::frame::{Page, Section};
use self::live::Audience;
use self::visit::Visit;

const LARGEST_FORM: usize = 64 << 10;

type Routes = Router<Arc<Portal>>;

pub struct Portal {
    api: Api,
    cookies: session::Cookies,
    renderings: live::Renderings,
    last_visit: Mutex<Option<Instant>>,
}

impl Portal {
    pub fn new(api: Api, is_secure: bool, port: u16) -> Portal {
        Portal {
            api,
            cookies: session::Cookies::new(is_secure, port),
            renderings: live::Renderings::default(),
            last_visit: Mutex::default(),
        }
    }

    pub fn was_watched_within(&self, time: Duration) -> bool {
        self.last_visit.lock().unwrap().is_some_and(|at| at.elapsed() < time)
    }
}

pub fn routes(portal: Arc<Portal>) -> Router {
    pages::routes()
        .merge(session::routes())
        .merge(assets::routes())
        .layer(DefaultBodyLimit::max(LARGEST_FORM))
        .with_state(portal)
}
