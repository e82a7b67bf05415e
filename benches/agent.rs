//! What an agent adds to a trivial script: a scripted scheduler's launches, against starting bash directly.

#[allow(dead_code)]
#[path = "../tests/cli/agents/rig.rs"]
mod rig;

use std::ops::RangeFrom;
use std::process::Command;
use std::time::{Duration, Instant};

use isotach_proto::agent::Forget;
use rig::{BOTH_WAYS, Rig, Wire, exited};

const SCRIPTS: u32 = 1000;
const ROUNDS: usize = 5;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let cores = std::thread::available_parallelism().unwrap().get() as u32;
    println!("ms a script, best of {ROUNDS} rounds of {SCRIPTS}");
    for flags in BOTH_WAYS {
        let mut rig = Rig::new();
        let _agent = rig.start_agent(flags);
        let mut wire = rig.welcome().await;
        let mut serials = 1..;
        for width in [1, 2 * cores] {
            let (mut direct, mut agent) = (Duration::MAX, Duration::MAX);
            for _ in 0..ROUNDS {
                direct = direct.min(directly(width));
                agent = agent.min(through_agent(&rig, &mut wire, &mut serials, width).await);
            }
            let [direct, agent] = [direct, agent].map(|time| (time / SCRIPTS).as_secs_f64() * 1e3);
            println!("{width:>3} at once: direct {direct:.2}, agent {agent:.2} {}", flags.join(" "));
        }
    }
}

fn directly(width: u32) -> Duration {
    let began = Instant::now();
    std::thread::scope(|scope| {
        for lane in 0..width {
            scope.spawn(move || {
                for _ in (lane..SCRIPTS).step_by(width as usize) {
                    // Cargo's library path would slow every start, and the agent does not pass it on.
                    let mut bash = Command::new("bash");
                    assert!(
                        bash.args(["-ec", "true"]).env_remove("LD_LIBRARY_PATH").status().unwrap().success()
                    );
                }
            });
        }
    });
    began.elapsed()
}

async fn through_agent(rig: &Rig, wire: &mut Wire, serials: &mut RangeFrom<u64>, width: u32) -> Duration {
    let began = Instant::now();
    let mut ids = Vec::new();
    for step in 0..SCRIPTS + width {
        if step >= width {
            let ended = wire.ended().await;
            assert_eq!(ended.outcome, Some(exited(0)));
            ids.extend(ended.id);
        }
        if step < SCRIPTS {
            wire.send(rig.launch(serials.next().unwrap(), "true"));
        }
    }
    wire.send(Forget { ids });
    began.elapsed()
}
