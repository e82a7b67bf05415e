//! Numbers and the scheduler's sentences, as every page shows them.

use isotach_workflow::Time;
use maud::{Markup, html};

use super::addresses::Place;
use super::times::clock;

/// `13,000`
pub fn number(count: impl Into<u64>) -> String {
    match count.into() {
        small @ 0..1000 => small.to_string(),
        large => format!("{},{:03}", number(large / 1000), large % 1000),
    }
}

/// `0.25`, `3.5` or `1,200`.
pub fn amount(value: f64) -> String {
    let scale = if value < 1.0 { 100.0 } else { 10.0 };
    match value < 100.0 {
        true if value > 0.0 && value < 0.005 => "<0.01".into(),
        true => ((value.max(0.0) * scale).round() / scale).to_string(),
        false => number(value.round() as u64),
    }
}

/// `0%` and `100%` are said only when they are exact.
pub fn percent(part: f64, whole: f64) -> String {
    match 100.0 * part / whole {
        _ if whole <= 0.0 => "—".into(),
        little if little > 0.0 && little < 1.0 => "<1%".into(),
        most if most > 99.0 && most < 100.0 => format!("{}%", (most * 10.0).floor() / 10.0),
        share => format!("{share:.0}%"),
    }
}

/// `12%`. The extremes are never certain.
pub fn chance(share: f64) -> String {
    match (share * 100.0).round() as u32 {
        0 => "<1%".into(),
        100 => ">99%".into(),
        percent => format!("{percent}%"),
    }
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// One of the scheduler's sentences, with its commands set as code, its times short and its ids as links.
pub fn sentence(text: &str) -> Markup {
    html! {
        @for (nth, part) in text.split('`').enumerate() {
            @if nth % 2 == 1 { code { (part) } } @else {
                @for (position, spaced) in part.split_inclusive(' ').enumerate() { (word(spaced, nth + position == 0)) }
            }
        }
    }
}

fn word(spaced: &str, is_first: bool) -> Markup {
    let opened = spaced.trim_start_matches('(');
    let bare = opened.trim_end_matches([' ', '.', ',', ':', ';', ')']);
    let is_time = bare.len() >= 20 && bare.ends_with('Z') && bare.parse::<Time>().is_ok();
    // Any other first word may be a name, whose case matters.
    let is_plain =
        is_first && ["the", "this", "that", "there", "no", "a", "an", "it", "only"].contains(&bare);
    html! {
        (spaced[..spaced.len() - opened.len()])
        @if let Some(place) = Place::of(bare) { (place.link()) }
        @else if is_time { (clock(bare)) }
        @else if is_plain { (bare[..1].to_uppercase()) (bare[1..]) }
        @else { (bare) }
        (opened[bare.len()..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_links_ids_shortens_times_and_keeps_markup_as_text() {
        let text = "g/20200101T0600Z/a/post[n=<b>] failed (at 2020-01-01T07:05:00Z): see `isotach why <i>`. /obs/20200101T0600Z/x";
        let markup = sentence(text).into_string();
        assert!(markup.starts_with(r#"<a href="/cycles/g/20200101T0600Z/a/post%5Bn%3D%3Cb%3E%5D">g 1 Jan 2020 06Z a/post[n=&lt;b&gt;]</a>"#), "{markup}");
        assert!(markup.ends_with("07:05 <small>UTC</small></time>): see <code>isotach why &lt;i&gt;</code>. /obs/20200101T0600Z/x"), "{markup}");
    }
}
