//! Finding an attempt's processes without a cgroup.
//!
//! A process can leave its session, empty its environment and close its files, but it keeps its resource
//! limits. Linux has ignored `RLIMIT_LOCKS` since 2.4.25, so each attempt gets a huge random value there.

use std::collections::HashMap;
use std::{fs, ptr};

use rustix::process::Pid;

/// Turns a random number into a mark: far above any limit that a person would set, and short of "unlimited".
pub fn mark_from(random: u64) -> u64 {
    random >> 2 | 1 << 62
}

/// Marks this process and all that it starts. Safe between `clone` and `exec`.
pub fn wear(mark: u64) {
    let limit = libc::rlimit64 { rlim_cur: mark, rlim_max: libc::RLIM64_INFINITY };
    // SAFETY: `limit` outlives the call, and the old limit is not asked for.
    unsafe { libc::prlimit64(0, libc::RLIMIT_LOCKS, &limit, ptr::null_mut()) };
}

fn mark_of(pid: i32) -> Option<u64> {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives the call, and no limit is set.
    let found = unsafe { libc::prlimit64(pid, libc::RLIMIT_LOCKS, ptr::null(), &mut limit) } == 0;
    (found && limit.rlim_cur >> 62 == 1).then_some(limit.rlim_cur)
}

struct Process {
    pid: i32,
    session: i32,
    mark: Option<u64>,
}

/// The host's living processes, by parent.
pub struct Census(HashMap<i32, Vec<Process>>);

impl Census {
    pub fn take() -> Self {
        let mut by_parent = HashMap::<_, Vec<_>>::new();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        for (parent, process) in
            entries.filter_map(|entry| describe(entry.file_name().to_str()?.parse().ok()?))
        {
            by_parent.entry(parent).or_default().push(process);
        }
        Self(by_parent)
    }

    /// Those with `mark`, our children in `session` that have lost theirs, and the descendants of both.
    pub fn members(&self, mark: u64, session: Option<Pid>) -> Vec<Pid> {
        let supervisor = std::process::id() as i32;
        let belongs = |parent: i32, process: &Process| match process.mark {
            Some(worn) => worn == mark,
            None => {
                parent == supervisor && session.is_some_and(|session| session.as_raw_pid() == process.session)
            }
        };
        let mut members = Vec::new();
        for (&parent, children) in &self.0 {
            members.extend(children.iter().filter(|child| belongs(parent, child)).map(|child| child.pid));
        }
        let mut next = 0;
        while let Some(&parent) = members.get(next) {
            let children = self.0.get(&parent).into_iter().flatten();
            members.extend(children.filter(|child| !belongs(parent, child)).map(|child| child.pid));
            next += 1;
        }
        members.into_iter().filter_map(Pid::from_raw).collect()
    }
}

/// A process and its parent, unless it is dead. The fields are those of proc_pid_stat(5).
fn describe(pid: i32) -> Option<(i32, Process)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let number = |index: usize| fields.get(index)?.parse::<i32>().ok();
    let (parent, session, threads) = (number(1)?, number(3)?, number(17)?);
    let dead = matches!(fields[0], "Z" | "X") && threads <= 1;
    (!dead).then(|| (parent, Process { pid, session, mark: mark_of(pid) }))
}
