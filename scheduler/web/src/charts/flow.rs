//! What needs what, as boxes and arrows from left to right.

use maud::{Markup, html};
use rust_sugiyama::configure::Config;

use super::frame::{px, shortened};

const WIDTH: f64 = 168.0;
const HEIGHT: f64 = 48.0;
const COLUMN_GAP: f64 = 44.0;
const ROW_GAP: f64 = 14.0;
const MOST_CHARACTERS: usize = 21;
/// Steps that need nothing and are not needed stand in rows of so many.
const LONE_IN_A_ROW: usize = 5;

pub struct Step {
    pub label: String,
    /// A second line.
    pub detail: String,
    pub class: &'static str,
    pub critical: bool,
    pub link: Option<String>,
    /// Positions among the steps.
    pub needs: Vec<u32>,
}

/// An arrow that others imply is left out. The time that this takes grows with the cube of the steps.
pub fn flow(steps: &[Step]) -> Markup {
    let arrows = arrows(steps);
    let places = places(steps.len(), &arrows);
    let (width, height) =
        places.iter().fold((0.0, 0.0), |(w, h): (f64, f64), (x, y)| (w.max(x + WIDTH), h.max(y + HEIGHT)));
    html! {
        svg.chart.flow width=(px(width + 8.0)) height=(px(height + 8.0)) viewBox={ "-4 -4 " (px(width + 8.0)) " " (px(height + 8.0)) } {
            @for &(from, to) in &arrows {
                @let (from, to) = (from as usize, to as usize);
                @let (x1, y1) = (places[from].0 + WIDTH, px(places[from].1 + HEIGHT / 2.0));
                @let (x2, y2) = (places[to].0 - 1.0, px(places[to].1 + HEIGHT / 2.0));
                @let bend = px(x2 - COLUMN_GAP / 2.0);
                path.arrow.on-path[steps[from].critical && steps[to].critical]
                    d={ "M" (px(x1)) " " (y1) "H" (px(x2 - COLUMN_GAP)) "C" (bend) " " (y1) " " (bend) " " (y2) " " (px(x2)) " " (y2) "m-5-4l5 4-5 4" } {}
            }
            @for (step, &(x, y)) in steps.iter().zip(&places) {
                a href=[&step.link] class={ "step " (step.class) } {
                    title { (step.label) ": " (step.detail) }
                    rect x=(px(x)) y=(px(y)) width=(WIDTH) height=(HEIGHT) rx="7" {}
                    text.name x=(px(x + 10.0)) y=(px(y + 20.0)) { (shortened(&step.label, MOST_CHARACTERS)) @if step.critical { tspan.on-path { " ◆" } } }
                    text.detail x=(px(x + 10.0)) y=(px(y + 38.0)) { (step.detail) }
                }
            }
        }
    }
}

/// Folded groups can need each other both ways, so there may be loops.
fn arrows(steps: &[Step]) -> Vec<(u32, u32)> {
    let count = steps.len();
    let mut behind = vec![vec![false; count]; count];
    for (to, step) in steps.iter().enumerate() {
        step.needs.iter().for_each(|&from| behind[to][from as usize] = true);
    }
    for via in 0..count {
        let theirs = behind[via].clone();
        for own in behind.iter_mut().filter(|own| own[via]) {
            own.iter_mut().zip(&theirs).for_each(|(own, theirs)| *own |= theirs);
        }
    }
    let is_after = |later: u32, earlier: u32| {
        behind[later as usize][earlier as usize] && !behind[earlier as usize][later as usize]
    };
    let all = (0..).zip(steps).flat_map(|(to, step)| step.needs.iter().map(move |&from| (from, to)));
    let is_implied = |&(from, to): &(u32, u32)| {
        steps[to as usize].needs.iter().any(|&via| is_after(via, from) && is_after(to, via))
    };
    all.filter(|arrow| !is_implied(arrow)).collect()
}

/// The top left corner of each step.
fn places(count: usize, arrows: &[(u32, u32)]) -> Vec<(f64, f64)> {
    let vertices: Vec<_> =
        (0..count as u32).map(|step| (step, (HEIGHT, WIDTH + COLUMN_GAP - ROW_GAP))).collect();
    let config =
        Config { vertex_spacing: ROW_GAP, dummy_size: ROW_GAP, transpose: false, ..Config::default() };
    let mut parts: Vec<_> = rust_sugiyama::from_vertices_and_edges(&vertices, arrows, &config)
        .into_iter()
        .map(|it| it.0)
        .collect();
    parts.sort_by_key(|part| part.iter().map(|&(step, _)| step).min());
    let (lone, joined): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| part.len() == 1);

    let (mut places, mut top) = (vec![(0.0, 0.0); count], 0.0);
    for part in joined {
        let across = || part.iter().map(|&(_, (across, _))| across);
        let (least, most) = (across().fold(f64::MAX, f64::min), across().fold(f64::MIN, f64::max));
        part.iter().for_each(|&(step, (across, along))| places[step] = (along.abs(), top + most - across));
        top += most - least + HEIGHT + 2.0 * ROW_GAP;
    }
    for (nth, part) in lone.iter().enumerate() {
        let (column, row) = ((nth % LONE_IN_A_ROW) as f64, (nth / LONE_IN_A_ROW) as f64);
        places[part[0].0] = (column * (WIDTH + COLUMN_GAP), top + row * (HEIGHT + ROW_GAP));
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(needs: Vec<u32>) -> Step {
        Step { label: String::new(), detail: String::new(), class: "", critical: false, link: None, needs }
    }

    #[test]
    fn an_arrow_that_others_imply_is_left_out() {
        assert_eq!(arrows(&[step(vec![]), step(vec![0]), step(vec![0, 1])]), [(0, 1), (1, 2)]);
    }

    #[test]
    fn no_two_steps_overlap_and_none_moves_between_two_drawings_whatever_needs_what() {
        assert!(places(0, &[]).is_empty());
        for (count, sparseness, loops) in
            [(1, 2, false), (9, 3, true), (12, 4, false), (30, 11, true), (40, 7, false), (60, 31, false)]
        {
            let needs = |to: u32| {
                (0..if loops { count } else { to })
                    .filter(move |&from| from != to && (from * from * 7 + to * 13).is_multiple_of(sparseness))
            };
            let arrows = arrows(&(0..count).map(|to| step(needs(to).collect())).collect::<Vec<_>>());
            let drawn = places(count as usize, &arrows);
            assert_eq!(drawn, places(count as usize, &arrows));
            for (nth, a) in drawn.iter().enumerate() {
                assert!(
                    drawn[..nth].iter().all(|b| (a.0 - b.0).abs() >= WIDTH || (a.1 - b.1).abs() >= HEIGHT),
                    "{count}: {drawn:?}"
                );
            }
        }
    }
}
