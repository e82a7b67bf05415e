//! WMO's WIS2: data is announced over MQTT, and fetched over HTTP or taken from the announcement.
//!
//! A `feed` listens and remembers. A `mirror` keeps an input's folder in step with what was announced
//! for its cycle. That folder is then waited for like any other.

mod feed;
mod mirror;
mod mqtt;
mod notification;

use std::time::Duration;

use isotach_workflow::{Source, Span, Wis2};

pub use self::feed::Feeds;
pub use self::mirror::Corrections;
use self::mirror::Mirror;
use super::sources::{Errand, Found, Lack, await_files};

/// How long the folder is left alone while what was announced earlier is fetched.
const HEAD_START: Duration = Duration::from_secs(30);

pub async fn await_data(errand: &Errand, source: &Source, wis2: &Wis2) -> Result<Found, Lack> {
    let voices = errand.voices(2);
    let mut mirror = Mirror::new(voices[1].clone(), source, wis2);
    let (folder, closer) = voices[0].part();
    let mut local = Source { poll: source.poll.min(Span::from_millis(250)), ..source.clone() };
    local.signs.vouched_for = true;

    let _ = tokio::time::timeout(HEAD_START, mirror.catch_up()).await;
    let keep_in_step = async {
        mirror.run().await;
        closer.close();
        std::future::pending().await
    };
    let outcome = tokio::select! {
        outcome = await_files(&folder, &local) => outcome,
        never = keep_in_step => never,
    };
    match outcome {
        Ok(mut found) => {
            found.delivery.from = Some(wis2.subscription.broker.clone());
            found.corrections = Some(mirror.freeze(&mut found.delivery));
            Ok(found)
        }
        Err(lack) => Err(Lack { reason: format!("{}; {}", lack.reason, mirror.summary()), ..lack }),
    }
}
