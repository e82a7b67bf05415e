//! `isotach simulate`.

use crate::support::{Finished, Sandbox};

const SUITE: &str = "
name: nwp
cycles: {every: 6h}
inputs:
  obs: {file: obs.bufr, expected: 1h}
tasks:
  member:
    each: {n: 1..3, model: [a]}
    needs: obs
    run: x
    resources: {nodes: 2}
    runtime: 1h
    deadline: 2h45m
";

/// Each job is its submit time, size and run time.
fn sandbox(jobs: &[(i64, u32, u32)]) -> Sandbox {
    let line = |((submit, size, run), number): (&(i64, u32, u32), u32)| {
        format!("{number} {submit} -1 {run} {size} -1 -1 {size} {run} -1 1 1 -1 -1 -1 -1 -1 -1\n")
    };
    let sandbox = Sandbox::new();
    sandbox.write(
        "jobs.swf",
        "; MaxProcs: 4\n".to_string() + &jobs.iter().zip(1..).map(line).collect::<String>(),
    );
    sandbox.write("nwp.yaml", SUITE);
    sandbox
}

fn simulate(sandbox: &Sandbox, options: &str) -> Finished {
    sandbox.run(&["simulate"].into_iter().chain(options.split(' ')).collect::<Vec<_>>())
}

/// The third job fits beside the first, but only by passing the second.
const GAP: [(i64, u32, u32); 3] = [(0, 3, 100), (10, 4, 100), (20, 1, 50)];

#[test]
fn a_trace_is_replayed_to_its_end_on_its_own_machine() {
    let sandbox = sandbox(&GAP);
    let result =
        simulate(&sandbox, "--trace jobs.swf --policy easy --schedule out.csv --json").expect_code(0).json();
    assert_eq!(
        sandbox.read("out.csv"),
        "kind,id,start_s,end_s,nodes,useful_s\njob,1,0,100,3,100\njob,3,20,70,1,50\njob,2,100,200,4,100\n"
    );
    assert_eq!(result["jobs"], 3);
    assert_eq!(result["mean_wait_s"], 30.0);
    assert_eq!(result["max_wait_s"], 90.0);
    assert_eq!(result["mean_bounded_slowdown"], 1.3);
    assert_eq!(result["useful_utilization"], 750.0 / 800.0);
    assert_eq!(result["deadlines"], 0);
    assert_eq!(result["deadlines_missed"], 0);
}

#[test]
fn policies_are_compared_side_by_side() {
    let sandbox = sandbox(&GAP);
    let result = simulate(&sandbox, "--trace jobs.swf --policy fcfs,easy --json").json();
    assert_eq!(result["policies"][0]["mean_wait_s"], 90.0);
    assert_eq!(result["policies"][1]["mean_wait_s"], 30.0);
    let table = simulate(&sandbox, "--trace jobs.swf --policy fcfs,easy").stdout;
    assert!(table.lines().any(|line| line.contains("90.0 s") && line.contains("30.0 s")), "{table}");
}

#[test]
fn an_excerpt_of_a_long_log_keeps_its_clock_and_skips_the_empty_days() {
    let sandbox = sandbox(&[(8_640_000 + 43_200, 4, 43_200)]);
    let result = simulate(&sandbox, "--trace jobs.swf --schedule out.csv --json").json();
    assert!(sandbox.read("out.csv").ends_with("job,1,8683200,8726400,4,43200\n"));
    assert_eq!(result["useful_utilization"], 0.5);
}

#[test]
fn the_schedule_file_bears_out_the_figures() {
    let jobs: Vec<_> = (0..400).map(|nth| (0, 1 + nth % 2, 2000 + 97 * nth)).collect();
    let sandbox = sandbox(&jobs);
    let options = "--trace jobs.swf --workflow nwp.yaml --nodes 8 --days 2 --saturate --policy preempt \
                   --preemptible requeue=1,checkpoint=1 --schedule out.csv --svg use.svg --json";
    let result = simulate(&sandbox, options).expect_code(0).json();
    let schedule = sandbox.read("out.csv");
    assert!(schedule.contains("task,\"nwp/20270101T0600Z/member[n=2,model=a]\","), "{schedule}");
    let node_seconds =
        |row: &str| row.rsplit(',').take(2).map(|cell| cell.parse::<f64>().unwrap()).product::<f64>();
    let useful = schedule.lines().skip(1).map(node_seconds).sum::<f64>() / (8.0 * 2.0 * 86_400.0);
    let share = |name: &str| result[name].as_f64().unwrap();
    assert!((useful - share("useful_utilization")).abs() < 1e-9);
    assert!(
        (useful + share("waste_idle") + share("waste_lost") + share("waste_checkpoint") - 1.0).abs() < 1e-9
    );
    assert!(share("waste_lost") > 0.0 && share("waste_checkpoint") > 0.0);
    assert_eq!(result["deadlines"], 24);
    assert!(sandbox.read("use.svg").contains("Node use under preempt"));
}

#[test]
fn several_seeds_give_totals_and_means() {
    let options = "--workflow nwp.yaml --nodes 6 --days 1 --saturate --seeds 1..2 --json";
    let result = simulate(&sandbox(&[]), options).expect_code(0).json();
    let useful = |run: &serde_json::Value| run["useful_utilization"].as_f64().unwrap();
    assert_eq!(result["deadlines"], 24);
    assert!((2.0 * useful(&result) - useful(&result["runs"][0]) - useful(&result["runs"][1])).abs() < 1e-12);
    assert_ne!(useful(&result["runs"][0]), useful(&result["runs"][1]));
}

#[test]
fn the_fewest_nodes_let_all_members_run_at_once() {
    let result =
        simulate(&sandbox(&[]), "--workflow nwp.yaml --days 2 --fewest-nodes --json").expect_code(0).json();
    assert_eq!(result["fewest_nodes"], 6);
}

#[test]
fn what_cleaning_drops_is_reported() {
    simulate(&sandbox(&[(0, 1, 10), (0, 5, 10), (0, 1, 0)]), "--trace jobs.swf")
        .expect_code(0)
        .expect_stdout("1 job kept; dropped 1 wider than the machine, 1 with no run time");
}

#[test]
fn mistakes_exit_2_and_say_what_to_do() {
    let sandbox = sandbox(&GAP);
    sandbox.write("bad.swf", "; MaxProcs: 4\n1 0 5\n");
    sandbox.write("rules.yaml", "projects: {7: {value: 1}}");
    for (options, message) in [
        ("--nodes 4", "--trace"),
        ("--workflow nwp.yaml", "--nodes"),
        ("--trace bad.swf", "bad.swf:2:"),
        ("--trace absent.swf", "cannot read absent.swf"),
        ("--trace jobs.swf --policy eazy", "easy"),
        ("--trace jobs.swf --tune colour=red", "colour"),
        ("--trace jobs.swf --saturate --nodes 3", "no job is left"),
        ("--trace jobs.swf --seeds 1..2 --schedule out.csv", "one seed"),
        ("--trace jobs.swf --schedule jobs.swf", "not overwritten"),
        ("--trace jobs.swf --fairness rules.yaml --svg rules.yaml", "not overwritten"),
        ("--workflow nwp.yaml --workflow nwp.yaml --nodes 4", "two of the workflows"),
    ] {
        simulate(&sandbox, options).expect_code(2).expect_stderr(message);
    }
}
