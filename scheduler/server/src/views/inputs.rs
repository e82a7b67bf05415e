//! Inputs in full: what came, from where, and how that compares with earlier cycles.

use std::collections::BTreeMap;

use anyhow::Result;
use isotach_engine::{Cycle, Delivery, InputState, Phase};
use isotach_proto::client::{InputDetail, InputHistory, PastArrival};
use isotach_workflow::{InputIx, Means, Span, Time, Workflow};

use super::time;
use crate::store::Reader;

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Arrived,
    Degraded,
    CutOff,
}

/// The file or folder that was taken, or else the one that is waited for.
pub fn path(cycle: &Cycle, input: InputIx) -> Option<String> {
    let declared = || cycle.graph.input_path(&cycle.workflow, input, cycle.key.time);
    let taken = cycle.delivery(input).and_then(|delivery| delivery.path.clone());
    taken.or_else(|| Some(declared()?.display().to_string()))
}

/// `gfs` names every `gfs[step=N]`.
pub fn is_named(name: &str, wanted: Option<&str>) -> bool {
    wanted.is_none_or(|wanted| name == wanted || template_of(name) == wanted)
}

fn template_of(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}

pub fn detail(cycle: &Cycle, input: InputIx, now: Time, with_files: bool) -> InputDetail {
    let (nothing, declared) = (Delivery::default(), cycle.graph[input]);
    let delivery = cycle.delivery(input).unwrap_or(&nothing);
    let sources = cycle.graph.input_sources(&cycle.workflow, input, cycle.key.time);
    let path = path(cycle, input);
    let (state, at, reason) = match cycle.input(input) {
        InputState::Awaited { .. } if cycle.phase == Phase::Ahead => ("ahead", None, None),
        InputState::Awaited { reason } => {
            ("awaited", None, reason.clone().or(path.as_ref().map(|path| format!("{path} is not there yet"))))
        }
        InputState::Arrived { at } => ("arrived", Some(*at), None),
        InputState::CutOff { at, reason, .. } => ("cut-off", Some(*at), Some(reason.clone())),
    };
    let means = match sources.get(usize::from(delivery.alternative)).unwrap_or(&sources[0]).means {
        _ if delivery.by_order => "operator",
        Means::Delivered => "file",
        Means::Pushed => "push",
        Means::Http(_) => "url",
        Means::Wis2(_) => "wis2",
        Means::Probe(_) => "probe",
    };
    let expected = declared.expected.map(|offset| cycle.key.time + offset);
    let overdue = Some(now).filter(|&now| cycle.is_open() && Some(now) > expected);
    let delay = at.or(overdue).zip(expected).map(|(at, expected)| at - expected);
    InputDetail {
        id: cycle.input_ref(input).to_string(),
        state: state.into(),
        means: means.into(),
        path,
        from: delivery.from.clone(),
        expected: time(expected),
        cutoff: time(declared.cutoff.map(|offset| cycle.key.time + offset)),
        at: time(at),
        delay_s: delay.filter(|_| !delivery.by_order).map(Span::as_secs_f64),
        reason,
        announced: delivery.announced,
        alternative: delivery.alternative.into(),
        shortfall: delivery.shortfall.clone(),
        file_count: delivery.files.as_ref().map(|files| files.len() as u32),
        files: delivery.files.as_ref().filter(|_| with_files).cloned().unwrap_or_default(),
        missing: if with_files { delivery.missing.clone() } else { Vec::new() },
        corrections: delivery.corrections.clone(),
    }
}

/// Of the workflow's latest `cycles`, against today's `expected`.
pub fn histories(
    store: Reader,
    workflow: &Workflow,
    wanted: Option<&str>,
    cycles: u32,
) -> Result<Vec<InputHistory>> {
    let mut worst: BTreeMap<String, BTreeMap<Time, (Outcome, Option<Span>)>> = BTreeMap::new();
    for cycle in store.cycles_before(&workflow.name, Time::NEVER, cycles)? {
        let graph = workflow.graph(cycle.time, cycle.cold_start);
        for record in store.inputs_of_cycle(&workflow.name, cycle.time)? {
            let Some(input) = graph.find_input(&record.name).filter(|_| is_named(&record.name, wanted))
            else {
                continue;
            };
            let expected = cycle.time + graph[input].expected.unwrap_or_default();
            let delivery = record.delivery.unwrap_or_default();
            let arrival = match record.state {
                InputState::Awaited { .. } => continue,
                InputState::CutOff { .. } => (Outcome::CutOff, None),
                InputState::Arrived { .. } if delivery.shortfall.is_some() => (Outcome::Degraded, None),
                InputState::Arrived { at } => {
                    let was_watched = cycle.opened_at <= expected + Span::MINUTE && !delivery.by_order;
                    (Outcome::Arrived, was_watched.then_some(at - expected))
                }
            };
            let of_cycle = worst
                .entry(template_of(&record.name).into())
                .or_default()
                .entry(cycle.time)
                .or_insert(arrival);
            *of_cycle = arrival.max(*of_cycle);
        }
    }
    Ok(worst.into_iter().map(|(name, arrivals)| history(workflow, name, &arrivals)).collect())
}

fn history(
    workflow: &Workflow,
    name: String,
    arrivals: &BTreeMap<Time, (Outcome, Option<Span>)>,
) -> InputHistory {
    let mut delays: Vec<_> = arrivals.values().filter_map(|&(_, delay)| delay).collect();
    delays.sort();
    let past = |(cycle, &(outcome, delay)): (&Time, &(Outcome, Option<Span>))| PastArrival {
        cycle: cycle.to_string(),
        outcome: ["arrived", "degraded", "cut-off"][outcome as usize].into(),
        delay_s: delay.map(Span::as_secs_f64),
    };
    InputHistory {
        workflow: workflow.name.to_string(),
        name,
        arrivals: arrivals.iter().map(past).collect(),
        median_delay_s: delays.get(delays.len() / 2).map(|delay| delay.as_secs_f64()),
        worst_delay_s: delays.last().map(|delay| delay.as_secs_f64()),
    }
}
