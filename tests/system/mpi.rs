//! Open MPI, unchanged, across three agents on this host.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::{drop_inherited_settings, wait_until};

/// Open MPI refuses root unless it is told twice.
const AS_ROOT: &str = "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1";

fn with_advect(cluster: Cluster) -> Cluster {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/mpi/advect.c");
    let built = Command::new("mpicc").arg(source).arg("-o").arg(cluster.sandbox.path("advect")).status();
    assert!(built.expect("mpicc is missing: use tests/system/run").success());
    cluster
}

/// What `advect.c` must print, worked out with no MPI.
fn answer(steps: u32) -> String {
    let mut field: Vec<u64> = (0..5040).map(|cell| cell * cell).collect();
    for _ in 0..steps {
        let upwind = field.last().into_iter().chain(&field);
        field = field
            .iter()
            .zip(upwind)
            .map(|(own, it)| own.wrapping_mul(3).wrapping_add(it.wrapping_mul(2)))
            .collect();
    }
    format!("answer {:016x}", field.iter().fold(0u64, |sum, &cell| sum.wrapping_mul(31).wrapping_add(cell)))
}

fn log(cluster: &Cluster, of: &str) -> String {
    cluster.run(&["logs", of]).stdout
}

#[test]
fn an_mpi_job_is_evicted_by_a_cycle_and_carries_on_to_the_right_answer() {
    let mut cluster = with_advect(Cluster::new());
    let task =
        format!("{AS_ROOT}; mpirun sh -c 'echo $ISOTACH_NODE >> ranks; isotach event on_$ISOTACH_NODE'");
    cluster.schedule_one_cycle(
        0,
        &format!(
            "inputs: {{obs: {{file: ../obs, marker: ../obs.done, expected: 50m}}}}
tasks:
  forecast: {{needs: obs, resources: {{nodes: 3}}, env: {{ISOTACH_TASKS_PER_NODE: 1}}, events: [on_n1, on_n2, on_n3], runtime: 5s, run: \"{task}\"}}
  post: {{needs: [forecast.on_n3], run: touch posted}}"
        ),
    );
    cluster.serve(&["flows"]);
    ["n1", "n2", "n3"].into_iter().for_each(|name| cluster.add_agent(name));
    // The first try could never finish, so the answer can come only by way of a checkpoint.
    let script = format!("{AS_ROOT}; mpirun ./advect $(cat steps) 20");
    cluster.sandbox.write("steps", "100000");
    let job = cluster.submit(&["--nodes", "3", "--preemptible", "checkpoint", "--grace", "80s"], &script);
    wait_until("the ranks have got going", || log(&cluster, &job).contains("step 10\n"));
    let first_try = cluster.job(&job)["attempt"]["id"].as_str().unwrap().to_owned();
    let reached = log(&cluster, &job).matches("step ").count() as u32 * 10;

    let steps = reached + 150;
    cluster.sandbox.write("steps", steps.to_string());
    cluster.sandbox.write("obs", "observations");
    cluster.sandbox.write("obs.done", "");
    let (second, first) = (cluster.log_of_ended(&job, "done"), log(&cluster, &first_try));

    let saved = first.lines().find_map(|line| line.strip_prefix("saved at step ")).expect(&first);
    assert!(second.contains(&format!("resumed at step {saved}\n")), "{first}{second}");
    assert!(second.contains(&answer(steps.max(saved.parse().unwrap()))), "{second}");
    for rank in 0..6 {
        assert!(second.contains(&format!("rank {rank} of 6 on n{}\n", rank / 2 + 1)), "{second}");
    }
    assert_eq!(cluster.job(&job)["evictions"], 1);
    assert_eq!(cluster.sandbox.read("ranks").lines().count(), 3);
    cluster.wait_for_file("posted");
}

#[test]
fn mpi_ranks_outlive_restarts_of_the_scheduler_and_every_agent() {
    let mut cluster = with_advect(Cluster::of_nodes(3));
    let as_slurm =
        "export SLURM_JOBID=1 SLURM_JOB_ID=1 SLURM_NODELIST=n[1-3] SLURM_TASKS_PER_NODE='2(x3)' PBS_JOBID=1";
    let rank = format!("touch up$OMPI_COMM_WORLD_RANK; {HOLD}; exec ./advect 30");
    let job = cluster.submit(&["--nodes", "3"], &format!("{AS_ROOT}; {as_slurm}; mpiexec sh -c '{rank}'"));
    (0..6).for_each(|rank| cluster.wait_for_file(&format!("up{rank}")));

    cluster.stop(Signal::KILL);
    cluster.agents.clear();
    cluster.serve(&[]);
    ["n3", "n2", "n1"].into_iter().for_each(|name| cluster.add_agent(name));
    cluster.release();
    assert!(cluster.log_of_ended(&job, "done").contains(&answer(30)));
    assert_eq!(cluster.job(&job)["attempt"]["try_number"], 1);
}

#[test]
fn srun_starts_mpi_ranks_as_a_slurm_script_expects() {
    let cluster = with_advect(Cluster::of_nodes(3));
    let script =
        "srun -n 4 --mpi=pmix ./advect 5; srun sh -c 'echo task $SLURM_PROCID is on $SLURMD_NODENAME'";
    let log = cluster
        .log_of_ended(&cluster.submit(&["--nodes", "3"], &format!("set -e; {AS_ROOT}; {script}")), "done");
    for line in ["rank 1 of 4 on n1", "rank 2 of 4 on n2", "rank 3 of 4 on n3", "task 2 is on n3", &answer(5)]
    {
        assert!(log.contains(line), "no `{line}` in {log}");
    }
}

#[test]
fn mpi_in_a_batch_script_starts_as_many_ranks_as_it_asked_for() {
    let cluster = with_advect(Cluster::of_nodes(2));
    let script = format!("#SBATCH -N 2 -n 3 -o out\n{AS_ROOT}\nmpirun ./advect 1\nsrun ./advect 1\n");
    cluster.sandbox.write("job.sh", script);
    cluster.log_of_ended(&cluster.json(&["submit", "job.sh"])["id"].to_string(), "done");
    let out = cluster.sandbox.read("out");
    assert_eq!(out.matches("rank 2 of 3 on n2").count(), 2, "{out}");
}

#[test]
fn mpi_on_part_of_one_node_has_as_many_slots_as_cores() {
    let cluster = with_advect(Cluster::of_nodes(1));
    let script = format!("set -e; {AS_ROOT}; mpirun ./advect 1; srun ./advect 2; ! srun -n 2 ./advect 3");
    let log = cluster.log_of_ended(&cluster.submit(&["--cores", "1"], &script), "done");
    assert_eq!(log.matches("rank 0 of 1 on n1").count(), 2, "{log}");
    assert!(log.contains(&answer(2)) && log.contains("no room for 2 tasks on 1 node"), "{log}");
}

#[test]
fn open_mpi_5_starts_its_ranks_on_the_nodes_too() {
    let mut cluster = Cluster::of_nodes(0);
    for name in ["n1", "n2"] {
        // This version tells nodes apart by their hosts' names.
        let mut agent = Command::new("unshare");
        agent.args(["--uts", "sh", "-c", r#"hostname "host-$1" && exec "$0" agent --name "$1" --cores 2"#]);
        drop_inherited_settings(agent.args([env!("CARGO_BIN_EXE_isotach"), name]));
        agent.env("ISOTACH_STATE", cluster.sandbox.path("state"));
        cluster.agents.push(cluster.sandbox.start_command(agent));
        cluster.wait_for_log(&format!("node {name} joined"));
    }
    let prefix = std::env::var("OPEN_MPI_5_PREFIX").expect("tests/system/run sets this");
    let script = format!(
        "set -e; {AS_ROOT}; export PATH='{prefix}/bin':$PATH OMPI_CC=gcc OMPI_MCA_btl_tcp_if_include=lo
        mpicc '{}/examples/mpi/advect.c' -o advect; mpirun --version; mpirun ./advect 1; srun -n 3 ./advect 2",
        env!("CARGO_MANIFEST_DIR")
    );
    let log = cluster.log_of_ended(&cluster.submit(&["--nodes", "2"], &script), "done");
    for line in ["(Open MPI) 5.", "rank 3 of 4 on n2", "rank 2 of 3 on n2", &answer(1), &answer(2)] {
        assert!(log.contains(line), "no `{line}` in {log}");
    }
}
