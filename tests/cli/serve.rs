//! `isotach serve`, with cycles and research on one cluster.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use isotach_proto::Address;
use isotach_proto::client::FollowRequest;
use isotach_proto::client::scheduler_client::SchedulerClient;
use isotach_workflow::{Span, Time};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, prlimit};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::api_client::ApiClient;
use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;

/// Restarts the scheduler with a cycle that is about to need `nodes` nodes.
fn bring_a_forecast(cluster: &mut Cluster, nodes: u32) {
    let task = format!(
        "{{run: echo $ISOTACH_HOSTS > hosts, resources: {{nodes: {nodes}}}, runtime: 5s, deadline: 80s}}"
    );
    cluster.stop(Signal::TERM).expect_code(0);
    cluster.schedule_one_cycle(2, &format!("tasks: {{forecast: {task}}}"));
    cluster.serve(&["flows"]);
}

#[test]
fn a_cycle_meets_its_deadline_on_a_cluster_that_research_had_filled() {
    let mut cluster = Cluster::of_nodes(3);
    let options = ["--nodes", "1", "--preemptible", "requeue", "--grace", "1s"];
    let script = format!("touch began$ISOTACH_JOB_ID; {HOLD}; echo $ISOTACH_JOB_ID >> finished");
    let jobs = [(); 3].map(|()| cluster.submit(&options, &script));
    jobs.iter().for_each(|job| cluster.wait_for_file(&format!("began{job}")));

    bring_a_forecast(&mut cluster, 2);
    cluster.wait_for_log("is done");
    let cycle = cluster.json(&["status"])["cycles"][0].take();
    assert_eq!(cycle["deadlines"][0]["prospect"], "met");
    assert_eq!(cluster.sandbox.read("hosts").split(',').count(), 2);
    assert!(cluster.log().contains("is being evicted for flow/"));

    cluster.release();
    jobs.iter().for_each(|job| cluster.wait_for_job(job, "done"));
    assert_eq!(jobs.iter().map(|job| cluster.job(job)["evictions"].as_u64().unwrap()).sum::<u64>(), 2);
    assert_eq!(cluster.sandbox.read("finished").lines().count(), 3);
}

#[test]
fn a_checkpointing_job_gets_its_signal_and_is_told_of_its_restart() {
    let mut cluster = Cluster::of_nodes(1);
    let script = format!(
        "if [ -n \"$ISOTACH_RESTART_COUNT\" ]; then echo $ISOTACH_RESTART_COUNT $(cat saved) > resumed; exit; fi
         trap 'echo step 7 > saved; exit 0' USR1; touch began; {HOLD}"
    );
    let job = cluster.submit(
        &["--nodes", "1", "--preemptible", "checkpoint", "--signal", "USR1", "--grace", "20s"],
        &script,
    );
    cluster.wait_for_file("began");
    bring_a_forecast(&mut cluster, 1);
    cluster.wait_for_job(&job, "done");
    assert_eq!(cluster.sandbox.read("resumed"), "1 step 7\n");
    cluster.wait_for_file("hosts");
}

#[test]
fn learned_run_times_survive_a_restart() {
    let mut cluster = Cluster::new();
    let flow = |cycles| format!("name: flow\n{cycles}\ntasks: {{quick: {{run: exit 0, runtime: 10m}}}}");
    cluster.sandbox.write("flows/flow.yaml", flow(""));
    for day in 1..=6 {
        let cycle = format!("2020010{day}00");
        cluster.run(&["run", "flows/flow.yaml", "--state", "state", "--cycle", &cycle]).expect_code(0);
    }
    let start = isotach_server::wall_time().whole_second() + Span::MINUTE * 30;
    cluster.sandbox.write("flows/flow.yaml", flow(&format!("cycles: {{every: 6h, start: {start}}}")));
    cluster.serve(&["flows", "--cores", "1"]);

    let planned = || {
        let task =
            cluster.json(&["status", "--cycle", &start.to_string(), "--all"])["cycles"][0]["tasks"][0].take();
        let time = |key| task[key].as_str().map(|time: &str| time.parse::<Time>().unwrap());
        Some(time("expected_end")? - time("expected_start")?)
    };
    wait_until("the next cycle is planned", || planned().is_some());
    assert!(planned().unwrap() < Span::MINUTE * 5, "{:?}", planned());
}

#[test]
fn one_broken_file_is_loud_and_stops_no_other_workflow() {
    let mut cluster = Cluster::new();
    cluster.sandbox.write("flows/broken.yaml", "name: broken\ntasks: {a: {rnu: x}}");
    cluster.run(&["serve", "flows"]).expect_code(2).expect_stderr("broken.yaml:2");
    cluster.run(&["serve", "missing"]).expect_code(2).expect_stderr("cannot read");

    cluster.schedule_one_cycle(0, "tasks: {a: {run: exit 0}}");
    cluster.serve(&["flows", "--cores", "1"]);
    cluster.wait_for_log("is done");
    cluster.run(&["status"]).expect_stdout("ALARM").expect_stdout("broken.yaml");
}

#[test]
fn the_state_is_private_and_health_needs_no_sign_in() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--listen", "127.0.0.1:0"]);
    for name in ["state", "state/isotach.lock", "state/isotach.db", "state/isotach.db-wal"] {
        assert_eq!(cluster.sandbox.path(name).metadata().unwrap().permissions().mode() & 0o066, 0, "{name}");
    }

    let mut http = std::net::TcpStream::connect(ApiClient::of(&cluster, "viewer").address).unwrap();
    let mut answer = String::new();
    http.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").and_then(|()| http.read_to_string(&mut answer)).unwrap();
    assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
}

#[test]
fn a_frozen_agent_is_silent_and_its_work_moves_only_once_it_is_fenced() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--heartbeat", "1s"]);
    cluster.add_agent("n1");
    let job = cluster.submit(&["--preemptible", "requeue"], &format!("touch on-$ISOTACH_HOSTS; {HOLD}"));
    cluster.wait_for_file("on-n1");
    cluster.add_agent("n2");
    cluster.agents[0].signal(Signal::STOP);
    cluster.wait_for_log("node n1 is silent: its heartbeats have stopped");
    assert_eq!(cluster.job(&job)["attempt"]["nodes"][0], "n1");
    cluster.run(&["nodes", "fence", "n1"]).expect_stdout("fenced");
    cluster.wait_for_file("on-n2");
}

#[test]
fn a_second_agent_under_one_name_is_refused() {
    let cluster = Cluster::of_nodes(1);
    let _twin = cluster.start(&["agent", "--name", "n1", "--spool", "other"]);
    cluster.wait_for_log("another agent is connected under this name");
}

#[test]
fn a_store_that_cannot_be_written_starts_and_acknowledges_nothing_until_it_can() {
    let mut cluster = Cluster::new();
    // With SIGXFSZ ignored, a limit on file size acts as a full disk does.
    let mut serve = std::process::Command::new("bash");
    serve.args(["-c", "trap '' XFSZ; exec \"$0\" serve --state state", env!("CARGO_BIN_EXE_isotach")]);
    serve.current_dir(cluster.sandbox.path(""));
    cluster.serve_with(serve);
    cluster.add_agent("n1");
    let first = cluster.submit(&["--nodes", "1"], HOLD);
    let second = cluster.submit(&["--nodes", "1"], "touch second");
    cluster.wait_for_job(&first, "running");

    let (server, usual) = (cluster.server.as_ref().unwrap().pid(), getrlimit(Resource::Fsize));
    prlimit(Some(server), Resource::Fsize, Rlimit { current: Some(4096), ..usual }).unwrap();
    cluster.release();
    cluster.wait_for_log("alarm: scheduler cannot write its state");
    cluster.run(&["submit", "--", "true"]).expect_code(1).expect_stderr("nothing was changed");
    cluster.run(&["status"]).expect_stdout("ALARM");
    assert!(!cluster.sandbox.path("second").exists());

    prlimit(Some(server), Resource::Fsize, usual).unwrap();
    cluster.wait_for_job(&second, "done");
    assert_eq!(cluster.job(&first)["state"], "done");
}

#[tokio::test]
async fn a_grpc_client_can_check_health_and_follow_the_journal() {
    let cluster = Cluster::of_nodes(1);
    let channel = Address::of_state(&cluster.sandbox.path("state")).dial().await.unwrap();
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.into_inner().status(), ServingStatus::Serving);

    let following = SchedulerClient::new(channel).follow(FollowRequest { from: Some(0) }).await;
    let mut journal = following.unwrap().into_inner();
    cluster.submit(&[], "true");
    for kind in ["node_joined", "job_started", "job_ended"] {
        assert_eq!(journal.message().await.unwrap().unwrap().kind, kind);
    }
}

#[test]
fn status_gives_each_kind_of_missing_file_a_row_and_reserved_cores_as_cores() {
    let mut cluster = Cluster::new();
    cluster.sandbox.write("flows/part3.grib", "");
    cluster.schedule_one_cycle(
        0,
        "inputs: {part: {each: {n: 1..3}, file: 'part{n}.grib', expected: 1m}}
tasks: {merge: {needs: part, run: exit 0, runtime: 1m}}",
    );
    cluster.serve(&["flows", "--cores", "2"]);
    wait_until("status tells the files apart", || {
        let status = cluster.run(&["status"]).stdout;
        let has_row =
            |words: [&str; 2]| status.lines().any(|row| words.iter().all(|word| row.contains(word)));
        [["part[n=1] +1", "not there"], ["input ", "is empty"], ["reserved", "up to 1 core "]]
            .into_iter()
            .all(has_row)
    });
}

#[test]
fn a_long_status_lists_each_task_once_under_its_own_cycle() {
    let mut cluster = Cluster::new();
    let tasks = "tasks: {t: {run: x, each: {n: 1..1000}, needs: ['t[n-1]', obs]}}";
    cluster.sandbox.write("flows/flow.yaml", format!("name: flow\ninputs: {{obs: {{file: obs}}}}\n{tasks}"));
    cluster.serve(&["flows"]);
    cluster.run(&["start", "flow/2020010100", "--yes"]).expect_code(0);
    cluster.run(&["start", "flow/2020010200", "--yes"]).expect_code(0);

    let status = cluster.run(&["status", "--all"]).expect_code(0).stdout;
    let cycles: Vec<&str> = status.split("\n\n").filter(|section| section.starts_with("flow/")).collect();
    assert_eq!(cycles.len(), 2, "{status}");
    for cycle in cycles {
        let rows: Vec<&str> = cycle.lines().skip(2).collect();
        assert_eq!(rows.len(), 1000);
        for (n, row) in (1..).zip(rows) {
            assert!(row.starts_with(&format!("  waiting  {:<9}  needs ", format!("t[n={n}]"))), "{row}");
        }
    }
    cluster.run(&["status", "--task", "gone"]).expect_code(1).expect_stderr("no task or group `gone`");
}
