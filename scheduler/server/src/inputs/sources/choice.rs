//! Chooses among an input's alternatives.
//!
//! Each joins the wait when its time comes, but only after a complete look at all those before it. So a
//! cycle that opens late takes the best that is there, and not the quickest.

use isotach_engine::Delivery;
use isotach_workflow::{Files, Means, Source};
use tokio::task::JoinSet;

use super::{Errand, Found, Lack, await_files, probe};
use crate::clock::{until, wall_time};
use crate::inputs::wis2;

pub async fn choose(errand: &Errand, sources: Vec<Source>) -> Result<Found, Lack> {
    let voices = errand.voices(sources.len());
    let mut lacks: Vec<Lack> = Vec::new();
    for newest in 0..sources.len() {
        let next_joins = sources.get(newest + 1).and_then(|next| next.after);
        let is_over = || errand.is_closing() || next_joins.is_some_and(|at| at <= wall_time());
        let round_ends = async {
            match next_joins {
                Some(at) => drop(tokio::time::timeout(until(at), errand.closing()).await),
                None => errand.closing().await,
            }
        };
        // Those before it have only just had their look.
        let first = if is_over() { newest } else { 0 };
        lacks.truncate(first);
        match round(&voices[first..=newest], &sources[first..=newest], round_ends).await {
            Ok((index, found)) => return Ok(as_alternative(found, first + index, &sources)),
            Err(more) => lacks.extend(more),
        }
        voices.iter().zip(&lacks).for_each(|(voice, lack)| voice.say(&lack.reason));
    }
    let reason = lacks.iter().map(|lack| &*lack.reason).collect::<Vec<_>>().join("; ");
    Err(Lack { reason, part: lacks.swap_remove(0).part })
}

/// The first of `sources` to deliver or, once the round `ends`, the earliest that does in its last look.
async fn round(
    voices: &[Errand],
    sources: &[Source],
    ends: impl Future<Output = ()>,
) -> Result<(usize, Found), Vec<Lack>> {
    let (mut waits, mut closers) = (JoinSet::new(), Vec::new());
    for (index, (voice, source)) in voices.iter().zip(sources).enumerate() {
        let ((errand, closer), source) = (voice.part(), source.clone());
        closers.push(closer);
        waits.spawn(async move { (index, await_source(&errand, source).await) });
    }
    let mut outcomes: Vec<Option<Result<Found, Lack>>> = sources.iter().map(|_| None).collect();
    tokio::select! {
        biased;
        () = ends => closers.iter().for_each(super::Closer::close),
        // Until it is closed, a source ends only by delivering.
        Some(Ok((index, Ok(found)))) = waits.join_next() => return Ok((index, found)),
    }
    let mut lacks = Vec::new();
    while lacks.len() < sources.len() {
        match outcomes[lacks.len()].take() {
            Some(Ok(found)) => return Ok((lacks.len(), found)),
            Some(Err(lack)) => lacks.push(lack),
            None => match waits.join_next().await {
                Some(Ok((index, outcome))) => outcomes[index] = Some(outcome),
                _ => lacks.push("the look at it failed".to_owned().into()),
            },
        }
    }
    Err(lacks)
}

async fn await_source(errand: &Errand, mut source: Source) -> Result<Found, Lack> {
    if !matches!(source.means, Means::Delivered | Means::Pushed)
        && let Err(why) = errand.brief.owner.ensure_reachable()
    {
        return Err(stand_by(errand, why).await);
    }
    match &source.means {
        Means::Wis2(wis2) => return wis2::await_data(errand, &source, wis2).await,
        Means::Pushed if !source.signs.vouched_for => {
            return Err(stand_by(errand, "its sender has not said that it has arrived".into()).await);
        }
        Means::Probe(probe) if !source.signs.vouched_for => {
            probe::await_success(errand, &source, probe).await?;
            errand.say("its probe has succeeded");
            source.signs.vouched_for = true;
        }
        _ => {}
    }
    if source.files == Files::None {
        return Ok(Found { at: wall_time(), delivery: Delivery::default(), corrections: None });
    }
    await_files(errand, &source).await
}

/// For a source that can do nothing but say why.
async fn stand_by(errand: &Errand, reason: String) -> Lack {
    errand.say(&reason);
    errand.closing().await;
    reason.into()
}

fn as_alternative(mut found: Found, index: usize, sources: &[Source]) -> Found {
    let delivery = &mut found.delivery;
    delivery.alternative = index as u16;
    if sources[index].degrades {
        let name = |source: &Source| source.path().map(|path| path.display().to_string());
        let taken = name(&sources[index]).unwrap_or_else(|| format!("alternative {index}"));
        let own = name(&sources[0]).unwrap_or_else(|| "its own data".into());
        let rest = delivery.shortfall.take().map(|rest| format!(", and {rest}")).unwrap_or_default();
        delivery.shortfall = Some(format!("took {taken} in place of {own}{rest}"));
    }
    found
}
