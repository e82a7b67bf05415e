//! The README says what is so.

use std::path::Path;

use crate::support::Sandbox;

const README: &str = include_str!("../../README.md");

#[test]
fn the_readmes_workflow_meets_its_deadlines_on_the_nodes_that_it_names() {
    let sandbox = Sandbox::new();
    sandbox.write("regional.yaml", README.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap());
    let plan = README.split('`').find(|code| code.starts_with("isotach plan ")).unwrap();
    let args: Vec<_> = plan.split(' ').skip(1).chain(["--json"]).collect();
    assert_eq!(sandbox.run(&args).expect_code(0).json()["feasible"], true);
}

#[test]
fn the_readme_links_only_to_what_exists() {
    let links = README.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
    for link in links.filter(|link| !link.contains("://")) {
        assert!(Path::new(env!("CARGO_MANIFEST_DIR")).join(link).exists(), "{link} is missing");
    }
}
