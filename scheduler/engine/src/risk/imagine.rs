//! Cycles that the engine does not hold: those beyond its horizon, and those of a workflow that is only proposed.

use std::collections::BTreeMap;
use std::sync::Arc;

use isotach_workflow::{OutsideIx, Time, Workflow};

use crate::cycle::{Link, Truth};
use crate::history::History;
use crate::{Cycle, CycleKey, Phase, Snapshot, WorkflowId};

/// Of one workflow.
const MOST_IMAGINED: usize = 200;

impl Snapshot {
    /// The same with every schedule carried on to `until`. `None` if they reach that far already.
    pub(super) fn extended(&self, until: Time) -> Option<Snapshot> {
        let lasts = self.cycles.chunk_by(|a, b| a.key.workflow == b.key.workflow).filter_map(<[_]>::last);
        let more = lasts.filter(|last| last.phase == Phase::Ahead).flat_map(|last| {
            scheduled(&last.workflow, last.key.time, until)
                .map(|time| (last.key.workflow, last.workflow.clone(), time))
        });
        let more: Vec<_> = more.collect();
        (!more.is_empty()).then(|| self.with_cycles(more))
    }

    /// The same with a workflow added or, if one has its name, put in its place in the cycles yet to open.
    pub(super) fn with_workflow(&self, workflow: &Arc<Workflow>, until: Time) -> Snapshot {
        let namesake = self.cycles.iter().find(|cycle| cycle.workflow.name == workflow.name);
        let id = namesake.map_or(WorkflowId(u32::MAX - self.cycles.len() as u32), |cycle| cycle.key.workflow);
        let times: Vec<Time> = match &workflow.cycles {
            Some(schedule) => {
                let until = until.max(schedule.after(self.now).unwrap_or(until));
                scheduled(workflow, self.now, until).collect()
            }
            None => vec![self.now],
        };
        let mut without = self.clone();
        without.cycles.retain(|cycle| cycle.key.workflow != id || cycle.phase != Phase::Ahead);
        let is_new = |&time: &Time| without.cycle(CycleKey { workflow: id, time }).is_none();
        without
            .with_cycles(times.into_iter().filter(is_new).map(|time| (id, workflow.clone(), time)).collect())
    }

    fn with_cycles(&self, more: Vec<(WorkflowId, Arc<Workflow>, Time)>) -> Snapshot {
        let mut cycles: BTreeMap<CycleKey, Arc<Cycle>> =
            self.cycles.iter().map(|cycle| (cycle.key, cycle.clone())).collect();
        let mut added = Vec::new();
        for (id, workflow, time) in more {
            let key = CycleKey { workflow: id, time };
            let before = cycles.range(..key).next_back().map(|(_, cycle)| cycle);
            let before = before.filter(|before| before.key.workflow == id);
            let mut cycle = Cycle::new(key, workflow, before.is_none());
            cycle.learn(&mut History::default());
            if let Some(before) = before {
                cycle.learn_from(before);
            }
            cycles.insert(key, Arc::new(cycle));
            added.push(key);
        }
        let live: Vec<CycleKey> =
            cycles.values().filter(|cycle| cycle.is_live()).map(|cycle| cycle.key).collect();
        for key in live {
            for index in (0..cycles[&key].links.len() as u32).map(OutsideIx) {
                let target = cycles[&key].links[index.index()].target();
                if added.contains(&key) || target.is_some_and(|target| added.contains(&target)) {
                    let link = bind(&cycles, &cycles[&key], index);
                    Arc::make_mut(cycles.get_mut(&key).expect("it was listed")).imagine_link(index, link);
                }
            }
        }
        Snapshot { cycles: cycles.into_values().collect(), ..self.clone() }
    }
}

fn scheduled(workflow: &Workflow, after: Time, until: Time) -> impl Iterator<Item = Time> {
    let next = move |&time: &Time| workflow.cycles.as_ref()?.after(time).filter(|&next| next <= until);
    std::iter::successors(next(&after), next).take(MOST_IMAGINED)
}

/// `None` if the cycle that is needed is not in memory.
fn bind(cycles: &BTreeMap<CycleKey, Arc<Cycle>>, cycle: &Cycle, index: OutsideIx) -> Option<Link> {
    let outside = &cycle.graph[index];
    let wanted = cycle.key.time + outside.offset;
    let named = |other: &&Arc<Cycle>| {
        other.workflow.name == outside.workflow
            && (other.key.time == wanted || outside.at_or_before && other.key.time < wanted)
    };
    let target = cycles.values().rev().find(named)?;
    Some(Link::Bound {
        target: target.key,
        selection: Arc::new(target.graph.select(outside).ok()?),
        stuck: None,
    })
}

impl Cycle {
    /// A need on a cycle that is not there is waived.
    fn imagine_link(&mut self, index: OutsideIx, link: Option<Link>) {
        let truth = match &link {
            Some(_) => Truth::Open,
            None if self.graph[index].wants_success() => Truth::Met,
            None => Truth::Never,
        };
        self.links[index.index()] = link.unwrap_or(Link::Waived);
        self.set_truth(self.graph.outside_gate(index), truth);
        // No plan has seen it like this.
        self.version = u64::MAX;
    }
}
