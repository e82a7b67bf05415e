//! The replies here are as Slurm 22.05.8 prints them, but for those of `sacct`, which follow its manual, and those of
//! later releases, which follow their source.

use super::*;
use crate::bridge::system::{End, Reservation};

fn submission(bid: Bid, access: Access) -> Submission {
    let (folder, output) = ("/work/100% b/1".into(), "/work/100% b/1/output".into());
    Submission { bid, access, folder, output, program: "/work/bin/isotach".into() }
}

fn slurm() -> Slurm {
    let options = vec!["--account=nwp".into()];
    Slurm { partition: "batch".into(), longest_minutes: Some(120), options, ..Slurm::default() }
}

fn strings<T: FromIterator<String>>(words: &[&str]) -> T {
    words.iter().map(|word| word.to_string()).collect()
}

#[test]
fn a_bid_becomes_one_sbatch_line() {
    let bid = Bid {
        name: "w/06/forecast".into(),
        nodes: 4,
        whole: true,
        cores: 1,
        gpus: 2,
        length_ms: 9 * 3_600_000,
        idle_ms: 60_000,
        directives: strings(&["--qos=high", "--exclude=n9", "--array=1-9"]),
        ..Bid::default()
    };
    let submission = submission(bid, Access { reservation: Some("door".into()), shunned: strings(&["n1"]) });
    assert_eq!(
        commands::submit(&slurm(), &submission).join(" "),
        "sbatch --partition=batch --nodes=4 --job-name=w/06/forecast --exclusive --gres=gpu:2 --time=120 \
         --account=nwp --qos=high --exclude=n9 --reservation=door --exclude=n9,n1 --parsable --no-requeue \
         --open-mode=append --chdir=/work/100% b/1 --output=/work/100%% b/1/output"
    );
    assert_eq!(
        commands::script(&submission),
        "#!/bin/sh\nexec /work/bin/isotach slurm-job '/work/100% b/1' 60000\n"
    );
}

#[test]
fn a_scripts_directives_pass_through_but_cannot_replace_the_script() {
    let lines =
        ["#SBATCH -A nwp --comment='a b' stray # remark", "#SBATCH -t 5 -pdebug --wrap evil -- other.sh"];
    let bid = Bid { nodes: 1, cores: 2, directives: strings(&lines), ..Bid::default() };
    let line = commands::submit(&slurm(), &submission(bid, Access::default()));
    assert_eq!(
        line[4..10],
        ["--ntasks-per-node=2", "--account=nwp", "-A", "nwp", "--comment=a b", "--parsable"]
    );
}

#[test]
fn reserved_options_are_dropped_even_if_cut_short_or_run_together() {
    let lines = [
        "--arr=1-9",
        "#SBATCH --dep afterok:1 --ti=5 --time-min=3 -vH -sv stray -Ot 5 -QA nwp --wait-all-nodes=1",
    ];
    let bid = Bid { nodes: 1, cores: 2, directives: strings(&lines), ..Bid::default() };
    let line = commands::submit(&slurm(), &submission(bid, Access::default())).join(" ");
    assert!(line.contains("=nwp --time-min=3 -v -s -v -O -Q -A nwp --wait-all-nodes=1 --parsable"), "{line}");
}

#[test]
fn a_scripts_own_layout_and_memory_are_not_asked_for_twice() {
    let directives = strings(&["#SBATCH -N 9 -n 2 -c 4 --mem-per-cpu=1G"]);
    let bid = Bid { nodes: 1, cores: 8, memory_mib: 8192, directives, ..Bid::default() };
    let line = commands::submit(&slurm(), &submission(bid, Access::default())).join(" ");
    assert!(
        line.contains("--nodes=1 --job-name= --mincpus=8 --account=nwp -n 2 -c 4 --mem-per-cpu=1G --pars"),
        "{line}"
    );
}

#[test]
fn a_scripts_excluded_nodes_stay_excluded_however_it_spells_them() {
    let access = Access { reservation: Some("door".into()), shunned: strings(&["n1"]) };
    for line in ["--exclude=n9", "--exclude n9", "--exclud=n9", "-x n9", "-xn9"] {
        let bid = Bid { directives: vec![format!("#SBATCH {line}")], ..Bid::default() };
        let moved = commands::redirect(&slurm(), "7", &bid, &access).unwrap();
        assert_eq!(moved.last().unwrap(), "ExcNodeList=n9,n1", "{line}");
    }
}

#[test]
fn a_reservation_that_has_begun_keeps_its_start() {
    let (hosts, users) = (strings(&["n1", "n2"]), strings(&["nwp"]));
    let to = Reservation { name: "r".into(), from_ms: 60_000, until_ms: 90_001, hosts, users };
    let terms = "ReservationName=r EndTime=1970-01-01T00:01:31 Nodes=n1,n2 Users=nwp";
    let line =
        |has_begun, now_ms| commands::change(&Change::Update { to: to.clone(), has_begun }, now_ms).join(" ");
    assert_eq!(line(true, 70_000), format!("scontrol update {terms}"));
    assert_eq!(line(false, 0), format!("scontrol update {terms} StartTime=1970-01-01T00:01:00"));
    assert_eq!(line(false, 59_000), format!("scontrol update {terms} StartTime=now"));
}

#[test]
fn accounting_queries_give_a_range_that_reaches_back_past_midnight() {
    let submitted_ms = 1_798_847_940_000;
    let line = commands::past_jobs(&strings::<Vec<_>>(&["7", "8"]), submitted_ms).join(" ");
    assert!(line.contains("--starttime=2026-12-31T23:59:00 --endtime=now --jobs=7,8"), "{line}");
    let found = replies::past_jobs(
        "7|CANCELLED by 1001|0:15|/w/a-1\n8|FAILED|3:0|/w/a-2\n9|OUT_OF_MEMORY|0:125|/w\n",
    );
    let ends = [End::Cancelled, End::Exited(3), End::OutOfMemory].map(State::Ended);
    assert_eq!(Vec::from_iter(found.iter().map(|job| job.state)), ends);
}

#[test]
fn the_queue_is_read() {
    let reply = "\
1|0|COMPLETED|0|N/A|1798895459|1798895461|365-00:00:00|16|n[1-4]|research|None|/tmp/a|b/x-1
3|0|PENDING|0|N/A|1798895487|N/A|20:00|4||research|BeginTime|/tmp
4|7|FAILED|768|N/A|1798895463|1798895487|1-02:00:00|16|n1|research|NonZeroExitCode|/tmp
5|7|FAILED|9|N/A|1798895463|1798895487|UNLIMITED|1|n1|research|JobLaunchFailure|/tmp
6|7|FAILED|36608|1798895490|1798895463|1798895487|1:00|1|n1|research|NonZeroExitCode|/tmp
";
    let jobs: Vec<Job> = replies::jobs(reply).unwrap().into_iter().map(|(job, _)| job).collect();
    let ends = [End::Exited(3), End::Signalled(9), End::Preempted].map(State::Ended);
    assert_eq!(Vec::from_iter(jobs[2..].iter().map(|job| job.state)), ends);
    assert_eq!((&*jobs[0].folder, jobs[0].hosts.len(), jobs[0].limit_ms), ("x-1", 4, None));
    assert_eq!((jobs[1].limit_ms, jobs[2].limit_ms), (Some(1_200_000), Some(93_600_000)));
    assert!(!replies::waits_for_nodes(&jobs[1]));
    assert!(matches!(replies::jobs("please wait\n"), Err(Failure::Unsure(_))), "nonsense is no empty queue");
}

#[test]
fn nodes_partitions_and_reservations_are_read() {
    let reply = "n1|1/3/0/4|4096|mixed|up|gpu:a100:4(S:0,1),gpu:2,shard:8|IB,big|none\nn2|0/0/4/4|4096|drained|up|(null)|(null)|bad | fan\n";
    let nodes = replies::nodes(reply).unwrap();
    assert_eq!((nodes[0].cores, nodes[0].cores_in_use, nodes[0].gpus, nodes[0].features.len()), (4, 1, 6, 2));
    assert_eq!([&nodes[0].out, &nodes[1].out], ["", "Slurm has it as drained: bad | fan"]);
    let closed =
        replies::nodes("n1|0/4/0/4|1|idle|down|(null)|(null)|none\nn2|0/0/4/4|1|down*|down|||dead\n")
            .unwrap();
    assert_eq!(closed[0].out, "Slurm has its partition as down");
    assert_eq!([nodes[1].is_down, closed[0].is_down, closed[1].is_down], [false, false, true]);

    let partitions = replies::partitions("research*|infinite|1|REQUEUE\noperations|2:00:00|2|OFF\n");
    let facts = partitions.iter().map(|it| (it.is_default, it.longest_minutes, it.is_preemptible));
    assert_eq!(Vec::from_iter(facts), [(true, None, true), (false, Some(120), false)]);

    let reply = "ReservationName=a StartTime=1798896059 EndTime=1798896074 Duration=00:00:15 Nodes=n[1-2] NodeCnt=2 \
                 Flags=FLEX,SPEC_NODES TRES=cpu=8 Users=root,nobody Groups=(null) State=INACTIVE\n";
    let found = replies::reservations(reply, &nodes);
    assert_eq!(
        (found[0].until_ms, &found[0].hosts, found[0].users.len()),
        (1_798_896_074_000, &strings(&["n1", "n2"]), 2)
    );
    assert_eq!(replies::reservations("No reservations in the system\n", &nodes), []);
}

#[test]
fn host_lists_are_spelled_out() {
    assert_eq!(
        replies::hosts("a[08-10,7],login,r[1-2]n[1-2]").join(" "),
        "a08 a09 a10 a7 login r1n1 r1n2 r2n1 r2n2"
    );
    assert_eq!(replies::hosts("(null)"), [""; 0]);
}

#[test]
fn a_failure_that_may_have_taken_effect_is_not_a_refusal() {
    let late = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation";
    assert!(matches!(replies::failure(late), Failure::Unsure(_)));
    assert!(matches!(
        replies::failure("Error creating the reservation: Invalid user id"),
        Failure::Forbidden(_)
    ));
    assert!(matches!(
        replies::failure("sbatch: error: invalid partition specified: nope"),
        Failure::Refused(_)
    ));
    assert_eq!(replies::submitted("You have 12 hours left\n4711;alps\n"), Ok("4711".into()));
    assert!(matches!(replies::submitted(""), Err(Failure::Unsure(_))));
}

#[test]
fn a_busy_controller_of_a_later_release_has_not_refused() {
    for words in [
        "Rate limit exceeded, please retry later",
        "MaxJobCount limit reached",
        "Message receive failure",
        "Unexpected missing socket error",
        "Authentication credential expired",
    ] {
        let failure = replies::failure(&format!("sbatch: error: Batch job submission failed: {words}"));
        assert!(matches!(failure, Failure::Unsure(_)), "{words}");
    }
}

#[test]
fn the_replies_of_later_releases_are_read() {
    let reply = "\
1|7|FAILED|3:0|N/A|1798895463|1798895487|1:00|1|n1|research|NonZeroExitCode|/tmp
2|7|PENDING|0:0|N/A|1798895463|N/A|1:00|8||research|No suitable topology unit found|/tmp
3|7|PENDING|0:0|N/A|1798895463|N/A|1:00|8||research|Required nodes lack available resources|/tmp
";
    let jobs: Vec<Job> = replies::jobs(reply).unwrap().into_iter().map(|(job, _)| job).collect();
    assert_eq!(jobs[0].state, State::Ended(End::Exited(3)));
    assert!(jobs[1..].iter().all(replies::waits_for_nodes));

    let reply = "ReservationName=a StartTime=60 EndTime=90 Duration=00:00:30 Nodes=n1 NodeCnt=1 Flags=FLEX TRES=cpu=4 \
                 AllowedPartitions=(null) QOS=(null) Users=nwp State=ACTIVE MaxStartDelay=00:01:00 Comment=not Nodes=n2\n";
    let found = replies::reservations(reply, &[]);
    assert_eq!((&found[0].hosts, &found[0].users), (&strings(&["n1"]), &strings(&["nwp"])));
}

#[test]
fn the_options_of_later_releases_neither_multiply_a_job_nor_take_it_away() {
    let directives = strings(&["#SBATCH --tres-per-task=cpu=4 --external --cluster other"]);
    let bid = Bid { nodes: 1, cores: 4, directives, ..Bid::default() };
    let line = commands::submit(&slurm(), &submission(bid, Access::default()));
    assert_eq!(line[4..8], ["--mincpus=4", "--account=nwp", "--tres-per-task=cpu=4", "--parsable"]);
}
