//! What single constructs of ecFlow become. Whole suites are imported in the command line's tests.

use std::fs;
use std::path::Path;

use isotach_import::{Request, import};

/// The workflow file for a suite of one task. `case` names the folder that holds the source.
fn imported(case: &str, attributes: &str, script: &str) -> String {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ecflow").join(case);
    fs::create_dir_all(&folder).unwrap();
    let (source, output) = (folder.join("s.def"), folder.join("out"));
    fs::write(&source, format!("suite s\ntask t\n{attributes}\nendsuite\n")).unwrap();
    fs::write(folder.join("t.ecf"), script).unwrap();
    let request =
        Request { source: &source, output: &output, folders: &[], overlay: None, history: None, folds: true };
    import(&request).unwrap().workflows.remove(0).1
}

#[test]
fn an_event_with_the_name_of_a_state_is_renamed() {
    let file = imported("event", "event succeeded\nevent failed", "true\n");
    assert!(file.contains("events: [succeeded_, failed_]"), "{file}");
}

#[test]
fn lsf_s_count_of_nodes_is_read() {
    let file = imported("lsf", "", "#BSUB -nnodes 4\n");
    assert!(file.contains("resources: {nodes: 4}"), "{file}");
}

#[test]
fn limits_whose_names_collide_are_told_apart_under_a_long_name() {
    let limits = ["a.b.c", "a_b.c", "a.b_c"].map(|name| format!("limit {name} 7\ninlimit {name}\n")).concat();
    let file =
        imported("limits", &format!("family {}\n{limits}task t\nendfamily", "f".repeat(180)), "true\n");
    assert_eq!(file.matches(": 7").count(), 3, "{file}");
}

#[test]
fn needs_on_neighbouring_members_become_ranges() {
    let members: String = (1..=9).map(|n| format!("task m{n}\n")).collect();
    let needs = [1, 2, 3, 5, 7, 8, 9].map(|n| format!("m{n} == complete")).join(" and ");
    let file = imported("ranges", &format!("trigger {needs}\n{members}"), "true\n");
    assert!(["m[n=1..3]", "m[n=5]", "m[n=7..9]"].iter().all(|need| file.contains(need)), "{file}");
}
