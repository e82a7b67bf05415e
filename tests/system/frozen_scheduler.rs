//! A scheduler that stops answering, with its socket still open.

use rustix::process::Signal;

use crate::cluster::Cluster;

#[test]
fn commands_give_up_and_a_keyed_submission_can_be_sent_again() {
    let cluster = Cluster::of_nodes(1);
    let server = cluster.server.as_ref().unwrap();
    let submit = ["submit", "--idempotency-key", "once", "--hold", "--", "true"];
    server.signal(Signal::STOP);
    for command in [cluster.start(&["status"]), cluster.start(&submit)] {
        command.wait().expect_code(1).expect_stderr("stopped answering; the request may or may not");
    }
    server.signal(Signal::CONT);
    cluster.run(&submit).expect_stdout("job 1");
    cluster.run(&["release", "1"]).expect_code(0);
    cluster.wait_for_job("1", "done");
}
