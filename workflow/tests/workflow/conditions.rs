//! What conditions mean.

use isotach_workflow::{Fact, Gate, Signal, Step};

use crate::support::*;

#[test]
fn tasks_that_share_a_parameter_pair_up_and_others_need_all() {
    let graph = graph(&[
        "post: each: {step: 0..12/6}",
        "plot: each: {area: [a, b], step: [06, 12]}, needs: post",
        "tar: needs: post",
    ]);
    assert_eq!(needs(&graph, "plot[area=b,step=06]"), "post[step=6]");
    assert_eq!(graph[graph[task(&graph, "tar")].needs.unwrap()].children().len(), 3);
}

#[test]
fn brackets_pick_values_ranges_and_other_parameters() {
    let graph = graph(&[
        "post: each: {step: 0..24/6}",
        "one: needs: 'post[step=6]'",
        "early: needs: 'post[step=0..12]'",
        "lead: each: {lead: [18]}, needs: 'post[step=lead+6]'",
    ]);
    assert_eq!(needs(&graph, "one"), "post[step=6]");
    assert_eq!(graph[graph[task(&graph, "early")].needs.unwrap()].children().len(), 3);
    assert_eq!(needs(&graph, "lead[lead=18]"), "post[step=24]");
}

#[test]
fn a_partner_before_the_first_value_drops_out() {
    let graph = graph(&["init", "sum: each: {step: 0..6/3}, needs: 'sum[step-3] or init'"]);
    assert_eq!(needs(&graph, "sum[step=0]"), "init");
    assert_eq!(needs(&graph, "sum[step=6]"), "sum[step=3] or init");
}

#[test]
fn a_meter_is_compared_with_the_task_s_own_parameter() {
    let graph = graph(&["fc: meters: {step: 48}", "post: each: {step: 0..24/6}, needs: fc.step >= step + 3"]);
    assert_eq!(needs(&graph, "post[step=12]"), "fc.step >= 15");
}

#[test]
fn conditions_are_described_as_they_are_written() {
    for condition in [
        "a.started and (a.ready or b.failed)",
        "a.ended or b.skipped",
        "obs.arrived or obs.missing",
        "2 of m",
        "first 2 of m.started",
        "a[-6h].ready",
        "m[+12h, n=2]",
        "global:post[<=-3h, step=6]",
    ] {
        let tasks = with_tasks(&[
            "a: events: [ready]",
            "b",
            "m: each: {n: 1..3}",
            &format!("t: needs: '{condition}'"),
        ]);
        let workflow = load(&format!("inputs: {{obs: {{file: f}}}}\n{tasks}"));
        assert_eq!(needs(&workflow.graph(at("2027010100"), false), "t"), condition);
    }
}

#[test]
fn tasks_may_have_the_names_of_keywords_and_numbers() {
    let graph = graph(&["first", "00", "any", "order", "t: needs: first and 00 and any and order"]);
    assert_eq!(needs(&graph, "t"), "first and 00 and any and order");
}

#[test]
fn each_task_has_its_own_patience_over_one_quorum() {
    let graph = graph(&["m: each: {n: 1..3}", "p: each: {kind: [a, b]}, needs: 2 of m"]);
    let quorums =
        ["p[kind=a]", "p[kind=b]"].map(|name| match graph[graph[task(&graph, name)].needs.unwrap()] {
            Gate::Patient { quorum, task } if graph.task_name(task) == name => quorum,
            ref other => panic!("{other:?}"),
        });
    assert_eq!(quorums[0], quorums[1]);
}

#[test]
fn a_thousand_tasks_that_need_a_thousand_share_one_gate() {
    let graph = graph(&["m: each: {n: 1..1000}", "p: each: {k: 1..1000}, needs: m"]);
    assert_eq!(graph.gates.len(), 1001);
    assert_eq!(graph.readers(graph[task(&graph, "p[k=1]")].needs.unwrap()).len(), 1000);
}

#[test]
fn the_order_puts_each_step_after_all_that_it_depends_on() {
    let graph = graph(&[
        "z: needs: 2 of m, skip_if: a.failed",
        "m: each: {n: 1..3}, needs: [a, 'm[n-1].started']",
        "a",
    ]);
    assert_eq!(graph.order.len(), graph.tasks.len() + graph.gates.len());
    for (position, &step) in graph.order.iter().enumerate() {
        let before: Vec<Step> = match step {
            Step::Task(task) => {
                graph[task].needs.into_iter().chain(graph[task].skip_if).map(Step::Gate).collect()
            }
            Step::Gate(gate) => match &graph[gate] {
                Gate::Fact(Fact::Task(task, _)) => vec![Step::Task(*task)],
                other => other.children().iter().copied().map(Step::Gate).collect(),
            },
        };
        assert!(before.iter().all(|step| graph.order[..position].contains(step)));
    }
}

#[test]
fn a_need_on_another_cycle_selects_its_partner_there() {
    let workflow = load(&with_tasks(&["m: each: {n: 1..3}, needs: ['m[-12h]', 'other:x[<=-3h]']"]));
    let graph = workflow.graph(at("2027010100"), false);
    let Gate::Outside(outside) = graph[graph[graph[task(&graph, "m[n=2]")].needs.unwrap()].children()[0]]
    else {
        panic!()
    };
    let selection = graph.select(&graph[outside]).unwrap();
    assert_eq!(
        (selection.count, selection.facts),
        (1, vec![Fact::Task(task(&graph, "m[n=2]"), Signal::Succeeded)])
    );
    assert_eq!(workflow.reach(), [("other".into(), span("3h")), ("w".into(), span("12h"))]);
}

const ENSEMBLE: &str = "
limits: {tape: 2}
tasks:
  prep: {run: x}
  post: {run: x}
  ens:
    each: {n: 1..3}
    needs: prep
    skip_if: prep.skipped
    limit: 2
    retries: 3
    tasks:
      prep: {run: x}
      post: {run: x, each: {step: [0, 6]}, needs: [prep, /post], limit: tape, retries: 0}
  all: {run: x, needs: ens}
  most: {run: x, needs: first 2 of ens}
  keep: {run: x, each: {n: 1..3}, needs: ens, limit: tape}
";

#[test]
fn members_have_their_group_s_needs_and_find_the_nearest_name() {
    let graph = load(ENSEMBLE).graph(at("2027010100"), false);
    assert_eq!(needs(&graph, "ens/prep[n=2]"), "prep");
    assert_eq!(needs(&graph, "ens/post[n=2,step=6]"), "prep and (ens/prep[n=2] and post)");
    assert_eq!(graph.describe(graph[task(&graph, "ens/prep[n=1]")].skip_if.unwrap()), "prep.skipped");
}

#[test]
fn a_group_as_a_need_pairs_up_and_is_counted_by_its_instances() {
    let graph = load(ENSEMBLE).graph(at("2027010100"), false);
    let children = |name| graph[graph[task(&graph, name)].needs.unwrap()].children();
    assert_eq!([children("all").len(), children("keep[n=1]").len(), children("most").len()], [9, 3, 3]);
    assert_eq!(graph[children("most")[0]].children(), children("keep[n=1]"));
}

#[test]
fn members_inherit_settings_and_take_a_place_in_every_limit() {
    let graph = load(ENSEMBLE).graph(at("2027010100"), false);
    let [prep, post] =
        ["ens/prep[n=1]", "ens/post[n=1,step=0]"].map(|name| graph.template(task(&graph, name)));
    assert_eq!((prep.retries, post.retries), (3, 0));
    assert_eq!(post.limits.iter().map(|&limit| &*graph[limit].name).collect::<Vec<_>>(), ["ens", "tape"]);
    assert_eq!(graph.limits.len(), 2);
}
