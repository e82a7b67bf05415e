//! Files past the limits on size are refused, and large ones below them load.

use crate::support::*;

#[test]
fn an_alias_bomb_is_refused() {
    let levels = (1..30).map(|n| format!("x-{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", ")));
    assert_error(&format!("x-0: &a0 [x]\n{}", levels.collect::<String>()), &["aliases", "limit"]);
}

#[test]
fn deep_nesting_is_refused() {
    assert_error(&format!("tasks: {}", "[".repeat(100_000)), &["deeper than the limit"]);
    assert_error(&with_tasks(&[&format!("a: needs: {}a", "(".repeat(100_000))]), &["deeper than the limit"]);
}

#[test]
fn too_many_tasks_are_refused_before_they_are_made() {
    assert_error(&with_tasks(&["a: each: {n: 0..999999999}"]), &["1000000000 instances", "limit"]);
    assert_error(&with_tasks(&["a: each: {x: 1..9999, y: 1..9999}"]), &["limit"]);
}

#[test]
fn thousands_of_tasks_can_merge_one_anchor() {
    let tasks: String = (0..3000).map(|n| format!("  t{n}: {{<<: *a, retries: 2}}\n")).collect();
    let graph = load(&format!("x-a: &a {{run: x, retries: 1, runtime: 1m}}\ntasks:\n{tasks}"))
        .graph(at("2027010100"), false);
    let last = graph.template(task(&graph, "t2999"));
    assert_eq!((last.retries, last.runtime), (2, Some(span("1m"))));
}

#[test]
fn a_million_tasks_load() {
    let graph = graph(&["a: each: {x: 1..1000, y: 1..1000}"]);
    assert_eq!(graph.task_name(task(&graph, "a[y=7, x=1000]")), "a[x=1000,y=7]");
    assert_eq!(graph.tasks.len(), 1_000_000);
}
