//! Sorts a workflow's hours into classes whose cycles have the same graph, and builds each graph.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::header::Header;
use super::layout::Layout;
use super::outline::Outline;
use super::wire::Wired;
use super::{MOST_TASKS, deadlines, loops};
use crate::graph::Target;
use crate::hours::Hours;
use crate::needs::Condition;
use crate::schedule::{NoSuchCycle, Samples};
use crate::workflow::Shape;
use crate::{Graph, Problems, Span};

const MOST_IN_ALL_SHAPES: usize = 4 * MOST_TASKS as usize;

/// What every shape of a workflow is wired against.
pub(super) struct Shapes<'d, 's> {
    pub header: &'s Header,
    pub outline: &'s Outline<'d>,
    samples: Samples,
    classes: Vec<Class<'d>>,
    /// The hours reached, by hours, offset and whether it is `<=`.
    reached: RefCell<FxHashMap<(Hours, Span, bool), Hours>>,
}

/// Hours at which cycles have the same tasks and inputs.
struct Class<'d> {
    hours: Hours,
    ordinary: Layout<'d>,
    /// Only if something is `only: first`.
    cold: Option<Layout<'d>>,
}

/// Hours of a class at which the needs are the same too.
struct Part {
    hours: Hours,
    ordinary: Wired,
    cold: Option<Wired>,
}

type Reach = Vec<(Arc<str>, Span)>;

pub(super) fn build(
    header: &Header,
    outline: &Outline,
    problems: &mut Problems,
) -> Option<(Vec<Shape>, Reach)> {
    let samples = Samples::of(header.cycles.as_ref());
    let classes = lay_out(outline, samples.hours(), problems)?;
    let shapes = Shapes { header, outline, samples, classes, reached: RefCell::default() };
    let parts: Vec<Vec<Part>> =
        shapes.classes.iter().map(|class| shapes.wire(class, problems)).collect::<Option<_>>()?;

    let mut reach = BTreeMap::<Arc<str>, Span>::new();
    for (name, span) in parts
        .iter()
        .flatten()
        .flat_map(|part| part.cold.iter().chain([&part.ordinary]))
        .flat_map(|w| &w.reach)
    {
        reach.entry(name.clone()).and_modify(|furthest| *furthest = *span.max(furthest)).or_insert(*span);
    }
    let namings: Vec<String> = shapes.classes.iter().map(|class| shapes.naming(class.hours)).collect();
    let classes = shapes.classes.into_iter().zip(parts).zip(namings);
    let shapes = classes.flat_map(|((class, parts), naming)| class.finish(parts, outline, &naming, problems));
    Some((shapes.collect(), reach.into_iter().collect()))
}

fn lay_out<'d>(outline: &Outline<'d>, scheduled: Hours, problems: &mut Problems) -> Option<Vec<Class<'d>>> {
    let (mut splits, mut unscheduled) = (FxHashSet::default(), Hours::NONE);
    for &(node, hours) in &outline.hours_named {
        splits.insert(hours);
        if !hours.overlaps(scheduled) {
            let problem =
                node.error(format!("no cycle falls at {hours}")).help(format!("cycles are at {scheduled}"));
            problems.push(problem.warning());
            unscheduled = unscheduled | hours.iter().take(1).collect();
        }
    }
    let mut size = 0;
    let mut lay_out = |hour, cold_start| {
        let layout = Layout::new(outline, hour, cold_start, problems)?;
        size += layout.graph.tasks.len() + layout.graph.inputs.len();
        if size > MOST_IN_ALL_SHAPES {
            let cause = format!("the different cycles together pass the limit of {MOST_IN_ALL_SHAPES} tasks");
            return problems.take(Err(outline.entries[0].key.error(cause)));
        }
        Some(layout)
    };
    // What no cycle uses today is still checked.
    for hour in unscheduled.iter() {
        lay_out(hour, true)?;
    }
    let classes =
        scheduled.split_by(|hour| splits.iter().map(|hours| hours.contains(hour)).collect::<Vec<_>>());
    let class = |hours: Hours| {
        let hour = hours.iter().next()?;
        let differs = outline.entries.iter().any(|entry| entry.only_first && entry.hours.contains(hour));
        Some(Class {
            hours,
            ordinary: lay_out(hour, false)?,
            cold: if differs { Some(lay_out(hour, true)?) } else { None },
        })
    };
    classes.into_iter().map(class).collect()
}

impl<'d> Shapes<'d, '_> {
    fn wire(&self, class: &Class<'d>, problems: &mut Problems) -> Option<Vec<Part>> {
        // From 06 UTC `long[-6h]` finds a task that only 00 UTC has, and from 18 UTC it does not.
        let offsets = if self.classes.len() > 1 { self.offsets(class) } else { Vec::new() };
        let classes_reached = |hour: u8| -> Vec<bool> {
            let reached = offsets
                .iter()
                .map(|&(offset, latest)| self.reached(Hours::from_iter([hour]), offset, latest));
            let reached = reached.map(Result::unwrap_or_default);
            reached
                .flat_map(|hours| self.classes.iter().map(move |class| class.hours.overlaps(hours)))
                .collect()
        };
        let part = |hours| {
            let ordinary = Wired::new(self, &class.ordinary, hours, false, problems)?;
            let cold = match class.cold.as_ref().or(ordinary.looks_back.then_some(&class.ordinary)) {
                Some(layout) => Some(Wired::new(self, layout, hours, true, problems)?),
                None => None,
            };
            Some(Part { hours, ordinary, cold })
        };
        class.hours.split_by(classes_reached).into_iter().map(part).collect()
    }

    /// The offsets with which a class needs its own workflow's other cycles, and whether each is `<=`.
    fn offsets(&self, class: &Class) -> Vec<(Span, bool)> {
        let clauses = &class.cold.as_ref().unwrap_or(&class.ordinary).clauses;
        let nodes = clauses.iter().flat_map(|clauses| {
            [clauses.needs, clauses.skip_if, clauses.fallback.and_then(|fallback| fallback.get("needs"))]
        });
        let texts = nodes.flatten().flat_map(|node| node.items()).filter_map(|item| item.as_text());
        let mut offsets = FxHashSet::default();
        for condition in
            texts.filter(|text| text.contains('[')).filter_map(|text| Condition::parse(text).ok())
        {
            condition.for_each_need(&mut |need| {
                if need.offset != Span::ZERO && need.workflow.is_none_or(|name| *name == *self.header.name) {
                    offsets.insert((need.offset, need.at_or_before));
                }
            });
        }
        offsets.into_iter().collect()
    }

    fn reached(&self, hours: Hours, offset: Span, at_or_before: bool) -> Result<Hours, NoSuchCycle> {
        let key = (hours, offset, at_or_before);
        if let Some(&known) = self.reached.borrow().get(&key) {
            return Ok(known);
        }
        let reached = self.samples.reached(hours, offset, at_or_before, self.header.cycles.as_ref())?;
        self.reached.borrow_mut().insert(key, reached);
        Ok(reached)
    }

    /// The layouts in which a need with this offset may find `entry`.
    pub fn graphs_reached(
        &self,
        hours: Hours,
        offset: Span,
        at_or_before: bool,
        entry: u32,
    ) -> Result<Vec<&Graph>, NoSuchCycle> {
        let reached = self.reached(hours, offset, at_or_before)?;
        let classes = self.classes.iter().filter(|class| class.hours.overlaps(reached));
        let layouts = classes.map(|class| match &class.cold {
            Some(cold) if class.ordinary.graph.targets[entry as usize] == Target::Absent => cold,
            _ => &class.ordinary,
        });
        Ok(layouts.map(|layout| &layout.graph).collect())
    }

    /// The end of a sentence that says which cycles it is about, where they differ.
    pub fn naming(&self, hours: Hours) -> String {
        if self.classes.len() > 1 { format!(" (in the cycles at {hours})") } else { String::new() }
    }
}

impl Class<'_> {
    fn finish(
        self,
        parts: Vec<Part>,
        outline: &Outline,
        naming: &str,
        problems: &mut Problems,
    ) -> Vec<Shape> {
        let Class { ordinary: Layout { graph, clauses, .. }, cold: cold_layout, .. } = self;
        // The last use takes the layout's graph itself, so a workflow of one shape copies nothing.
        let uses =
            parts.iter().map(|part| 1 + usize::from(part.cold.is_some() && cold_layout.is_none())).sum();
        let mut graphs = std::iter::repeat_n(graph, uses);
        let mut finish = |wired: Wired, cold_start: bool| {
            let (graph, clauses) = match cold_layout.as_ref().filter(|_| cold_start) {
                Some(layout) => (layout.graph.clone(), &layout.clauses),
                None => (graphs.next().expect("the uses were counted"), &clauses),
            };
            let graph = wired.into_graph(graph);
            loops::check(&graph, outline, clauses, problems);
            if !cold_start {
                deadlines::check(&graph, clauses, naming, problems);
            }
            Arc::new(graph)
        };
        let shape = |Part { hours, ordinary, cold }| Shape {
            hours,
            ordinary: finish(ordinary, false),
            cold: cold.map(|cold| finish(cold, true)),
        };
        parts.into_iter().map(shape).collect()
    }
}
