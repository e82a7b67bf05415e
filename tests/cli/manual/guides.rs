//! The pages that are meant to be followed, followed.

use std::os::unix::fs::symlink;
use std::path::Path;

use super::page::{Page, ROOT};
use super::reader::Reader;
use crate::cluster::Cluster;

fn newcomer() -> Reader {
    Reader::at(Cluster::new())
}

/// With the checkout's `folder` at hand.
fn newcomer_with(folder: &str) -> Reader {
    let reader = newcomer();
    symlink(Path::new(ROOT).join(folder), reader.site.sandbox.path(folder)).unwrap();
    reader
}

fn after(setting_up: &str) -> Reader {
    let mut reader = newcomer();
    reader.enter(setting_up, "");
    reader
}

#[test]
fn the_readme_runs_a_first_cycle_and_its_workflow_meets_its_deadlines() {
    let (readme, mut reader) = (Page::read("README.md"), newcomer());
    // Installing and the demo have tests of their own.
    let first = readme.blocks("sh").next().unwrap().lines();
    let first: Vec<_> = first.filter(|it| it.starts_with("isotach") && !it.contains("demo")).collect();
    reader.enter(&first.join("\n"), "first/0  done…");
    reader.site.sandbox.write("regional.yaml", readme.blocks("yaml").next().unwrap());
    reader.enter(readme.code().find(|code| code.starts_with("isotach plan ")).unwrap(), "Feasible: …");
}

#[test]
fn the_tutorial() {
    newcomer().follow("docs/tutorial.md");
}

#[test]
fn planning_a_cycle() {
    newcomer().follow("docs/planning-a-cycle.md");
}

#[test]
fn a_meteorologist() {
    let reader = newcomer().follow("docs/meteorologist.md");
    assert_eq!(reader.site.sandbox.read("suites/output/2026010112/member-6.txt"), "member 6\n");
}

#[test]
fn an_administrator() {
    let reader = newcomer().follow("docs/administrator.md");
    assert_eq!(reader.site.json(&["cluster"])["members"].as_array().unwrap().len(), 3);
}

#[test]
fn a_researcher() {
    let mut site = Cluster::new();
    let cycle = "tasks: {forecast: {run: 'true', resources: {nodes: 3}, runtime: 1h, deadline: 70m}}";
    site.schedule_one_cycle(3600, cycle);
    site.serve(&["flows"]);
    ["n1", "n2", "n3"].into_iter().for_each(|node| site.add_agent(node));
    site.wait_for_log("has reserved");
    let reader = Reader::at(site).follow("docs/researcher.md");
    assert_eq!(reader.site.sandbox.read("year.txt").lines().count(), 12);
}

#[test]
fn running_cycles() {
    let suite =
        "{name: suite, cycles: {every: 6h, start: 2027010100, end: 2027010106}, tasks: {a: {run: exit}}}";
    let reader = after(&format!("mkdir suites; echo '{suite}' | tee suite.yaml >suites/suite.yaml"));
    reader.follow("docs/running.md").enter("isotach status", "pool default: 2 nodes…");
}

#[test]
fn importing_a_suite() {
    let reader = after("mkdir ecf; export EDITOR=touch");
    reader.site.sandbox.write("gfs.def", "suite gfs\nrepeat day 1\ntask forecast\nendsuite\n");
    let log =
        "LOG:[03:00:00 1.1.2026]  active: /gfs/forecast\nLOG:[04:30:00 1.1.2026]  complete: /gfs/forecast\n";
    reader.site.sandbox.write("ecf.log", log);
    assert!(reader.follow("docs/importing.md").site.sandbox.read("gfs/gfs.yaml").contains("runtime: 1h30m"));
}

#[test]
fn application_templates() {
    let mut reader = newcomer_with("examples");
    reader.enter("export ISOTACH_STATE=$PWD/state", "");
    assert!(reader.follow("docs/templates.md").site.sandbox.path("archive.tar.gz").exists());
}

#[test]
fn signing_in_to_the_portal() {
    after("mkdir flows; export ISOTACH_STATE=$PWD/state").follow("docs/portal.md");
}

#[test]
fn the_report() {
    let mut site = Cluster::new();
    site.sandbox.write("flows/global.yaml", "{name: global, cycles: {every: 6h}, tasks: {a: {run: exit}}}");
    site.serve(&["flows"]);
    assert!(Reader::at(site).follow("docs/report.md").site.sandbox.read("misses.csv").contains("cause"));
}

#[test]
fn the_wrf_suite() {
    newcomer_with("workflows").follow("workflows/wrf/README.md");
}
