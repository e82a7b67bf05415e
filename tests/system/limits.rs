//! Limits on cores and memory. These need a host that delegates both controllers, as one does to root.

use crate::cluster::Cluster;

fn node_that_limits(what: &str) -> Cluster {
    let cluster = Cluster::of_nodes(1);
    let report = cluster.run(&["doctor", "--json"]).json();
    let finding = report["findings"].as_array().unwrap().iter().find(|it| it["check"] == what).unwrap();
    assert_eq!(finding["verdict"], "ok", "this test needs cgroups: {finding}");
    cluster
}

#[test]
fn a_job_over_its_memory_is_told_apart_from_one_that_was_killed() {
    let cluster = node_that_limits("memory");
    let grow = "head -c 200M /dev/zero | tail > /dev/null";
    let jobs = [("50M", grow), ("50M", "kill -9 $$"), ("500M", grow)]
        .map(|(memory, script)| cluster.submit(&["--memory", memory], script));
    for (job, (state, outcome)) in jobs.iter().zip([
        ("failed", "ran out of memory"),
        ("failed", "was killed by signal 9"),
        ("done", "succeeded"),
    ]) {
        cluster.wait_for_job(job, state);
        assert_eq!(cluster.job(job)["attempt"]["outcome"], outcome);
    }
}

#[test]
fn a_job_is_given_a_quota_of_the_cores_that_it_asked_for() {
    let cluster = node_that_limits("cores");
    let quota = "cat /sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/cpu.max ||
                 cat /sys/fs/cgroup/cpu$(sed -En 's/^[0-9]+:cpu(,cpuacct)?://p' /proc/self/cgroup)/cpu.cfs_quota_us";
    let job = cluster.submit(&["--cores", "2"], quota);
    cluster.wait_for_job(&job, "done");
    cluster.run(&["logs", &job]).expect_stdout("200000");
}
