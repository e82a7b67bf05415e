//! Each attempt's CPU and memory: from its cgroups where they count these, and else process by process.
//!
//! Memory is what the kernel cannot simply drop, so the cache of files is left out. Summed over processes, a page
//! that several share counts several times, which errs on the safe side.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use isotach_proto::agent::{AttemptId, AttemptReading};
use rustix::process::Pid;

use super::{read, value_of};
use crate::marks::Census;
use crate::supervisor::cgroup_members;
use crate::wire::Whereabouts;

#[derive(Default)]
pub struct Attempts {
    /// When each was last read, and its CPU time by then.
    before: BTreeMap<AttemptId, (Instant, Duration)>,
}

impl Attempts {
    pub fn read(&mut self, running: &[Whereabouts]) -> Vec<AttemptReading> {
        let (before, census) = (std::mem::take(&mut self.before), LazyCell::new(Census::take));
        let measure = |it: &Whereabouts| {
            let members = LazyCell::new(|| match it.cgroups.first() {
                Some(cgroup) => cgroup_members(Path::new(cgroup)),
                None => census.members(it.mark, None),
            });
            let of_members = || members.iter().copied().map(cpu_of_process).sum::<Duration>();
            let (now, cpu) =
                (Instant::now(), it.cgroups.first().and_then(cpu_of_cgroup).unwrap_or_else(of_members));
            self.before.insert(it.id, (now, cpu));
            // A cgroup is used again, so at first its total may be partly another attempt's.
            let (spent, taken) = match before.get(&it.id) {
                Some(&(then, spent)) => (cpu.saturating_sub(spent), now - then),
                None => (of_members(), Duration::from_millis(it.age_ms)),
            };
            let bytes = it.cgroups.iter().find_map(memory_of_cgroup);
            let bytes = bytes.unwrap_or_else(|| members.iter().copied().map(memory_of_process).sum());
            AttemptReading {
                id: Some(it.id),
                cores: spent.div_duration_f32(taken.max(Duration::from_millis(100))),
                memory_mib: bytes.div_ceil(1 << 20) as u32,
            }
        };
        running.iter().map(measure).collect()
    }
}

fn cpu_of_cgroup(cgroup: impl AsRef<Path>) -> Option<Duration> {
    value_of(&read(cgroup.as_ref().join("cpu.stat")), "usage_usec").map(Duration::from_micros)
}

/// By the names of v2, or else of v1.
fn memory_of_cgroup(cgroup: impl AsRef<Path>) -> Option<u64> {
    let stat = read(cgroup.as_ref().join("memory.stat"));
    let sum = |own, shared| Some(value_of(&stat, own)? + value_of(&stat, shared)?);
    sum("anon", "shmem").or_else(|| sum("total_rss", "total_shmem"))
}

/// Its own time and that of the children that it has waited for: fields 14 to 17 of proc_pid_stat(5).
fn cpu_of_process(pid: Pid) -> Duration {
    let stat = read(format!("/proc/{}/stat", pid.as_raw_pid()));
    let fields = stat.rsplit_once(") ").unwrap_or_default().1.split(' ').skip(11).take(4);
    let ticks: u64 = fields.filter_map(|field| field.parse::<u64>().ok()).sum();
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

fn memory_of_process(pid: Pid) -> u64 {
    let status = read(format!("/proc/{}/status", pid.as_raw_pid()));
    ["RssAnon:", "RssShmem:"].into_iter().filter_map(|key| value_of(&status, key)).sum::<u64>() << 10
}
