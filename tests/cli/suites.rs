//! The suites in `workflows/` that need nothing installed.

use std::fs;
use std::process::Command;

use crate::support::Sandbox;

const WRF: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workflows/wrf/wrf.yaml");
/// The exit code for a cycle that is long past its deadlines.
const DONE_BUT_LATE: i32 = 3;
const HOURS: [&str; 3] = ["00", "06", "12"];

fn lorenz96() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_suite("lorenz96", &["lorenz96.yaml", "l96", "l96.awk"], "suite");
    sandbox
}

/// Runs steps of the cycle at `HOURS[cycle]` with no scheduler, in the folder `by-hand/HOUR`.
fn by_hand(sandbox: &Sandbox, cycle: usize, steps: &[&str]) {
    let folder = sandbox.path("by-hand").join(HOURS[cycle]);
    fs::create_dir_all(&folder).unwrap();
    for step in steps {
        let mut l96 = Command::new(sandbox.path("suite/l96"));
        l96.args(step.split(' ')).current_dir(&folder);
        l96.env("ISOTACH_CYCLE", format!("2026-01-01T{}:00:00Z", HOURS[cycle]));
        match cycle {
            0 => l96.env("ISOTACH_COLD_START", "1"),
            _ => l96.env("L96_PREVIOUS", format!("../{}", HOURS[cycle - 1])),
        };
        sandbox.start_command(l96).wait().expect_code(0);
    }
}

fn error_of(what: &str, scores: &str) -> f64 {
    scores.lines().find_map(|line| line.strip_prefix(what)).unwrap().trim().parse().unwrap()
}

#[test]
fn lorenz96_cycles_to_the_same_numbers_as_its_steps_run_in_order_by_hand() {
    let sandbox = lorenz96();
    let mut previous_error = f64::MAX;
    for (cycle, hour) in HOURS.iter().enumerate() {
        let name = format!("20260101{hour}");
        let run = ["run", "suite/lorenz96.yaml", "--cycle", &name, "--state", "state", "--cores", "4"];
        sandbox.run(&run).expect_code(DONE_BUT_LATE);
        by_hand(
            &sandbox,
            cycle,
            &["truth", "observe", "analyse", "forecast", "member 8", "bulletin 120", "verify"],
        );

        let scheduled =
            |file: &str| fs::read_to_string(sandbox.path(format!("suite/output/{name}/{file}"))).unwrap();
        for file in ["analysis.txt", "members/8/120.txt", "products/bulletin-120.txt", "scores.txt"] {
            assert_eq!(scheduled(file), sandbox.read(&format!("by-hand/{hour}/{file}")), "{name}/{file}");
        }
        // How many members it has beyond the quorum depends on timing.
        let outlook = scheduled("products/outlook.txt");
        assert!((6..=8).any(|members| outlook.contains(&format!("from {members} members"))), "{outlook}");

        let scores = scheduled("scores.txt");
        let error = error_of("analysis", &scores);
        assert!(error < error_of("background", &scores).min(error_of("climatology", &scores)), "{scores}");
        assert!(error < previous_error, "cycling did not help:\n{scores}");
        previous_error = error;
    }
}

#[test]
fn lorenz96_in_the_wrong_order_gives_wrong_numbers() {
    let error_after = |steps: &[&str]| {
        let sandbox = lorenz96();
        by_hand(&sandbox, 0, steps);
        error_of("analysis", &sandbox.read("by-hand/00/scores.txt"))
    };
    let right = error_after(&["truth", "observe", "analyse", "forecast", "verify"]);
    let wrong = error_after(&["truth", "analyse", "observe", "forecast", "verify"]);
    assert!(wrong > 3.0 * right, "{wrong} against {right}");
}

#[test]
fn lorenz96_runs_on_time_with_no_options() {
    lorenz96().run(&["run", "suite/lorenz96.yaml"]).expect_code(0);
}

#[test]
fn wrf_checks_without_a_warning() {
    let check = Sandbox::new().run(&["check", WRF]).expect_code(0);
    assert_eq!(check.stderr, "");
}

#[test]
fn wrf_plans_a_long_run_at_00_and_a_short_one_at_06_within_their_deadlines() {
    for (cycle, last_step) in [("2027010100", 48), ("2027010106", 12)] {
        let plan = Sandbox::new().run(&["plan", WRF, "--cycle", cycle, "--nodes", "10", "--json"]);
        let plan = plan.expect_code(0).json();
        assert_eq!(plan["feasible"], true);
        let task = |id: &str| plan["tasks"].as_array().unwrap().iter().find(|task| task["id"] == id);
        assert!(task(&format!("post[step={last_step}]")).is_some());
        assert!(task(&format!("post[step={}]", last_step + 1)).is_none());
        let time = |id, edge: &str| task(id).unwrap()[edge].as_str().unwrap();
        assert!(
            time("post[step=6]", "end") < time("forecast", "end"),
            "products wait for the whole forecast"
        );
    }
}
