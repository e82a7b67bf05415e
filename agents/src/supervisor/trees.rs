//! The attempts' process trees: starting, signalling and reaping them, and seeing when they are empty.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::os::fd::BorrowedFd;
use std::time::Instant;

use isotach_proto::agent::{AttemptId, Launch, Variable};
use rustix::process::{Pid, WaitOptions, getpgid, waitpid};

use super::cgroups::{self, Cgroup, Cgroups, Limits};
use super::starters::{Birth, Start, Starters};
use crate::ledger::{Fact, Keys, Warning};
use crate::marks::Census;
use crate::mpi;
use crate::wire::{Running, Whereabouts};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// With the signal that came meanwhile.
    Starting(Option<i32>),
    Running,
    /// The script's own process is gone, and others may be left.
    Draining,
}

struct Tree {
    stage: Stage,
    /// The script's own process, whose id is also that of its session and its process group.
    leader: Option<Pid>,
    mark: u64,
    cgroup: Option<Cgroup>,
    /// By their place among those that the node offers.
    gpus: Vec<usize>,
    interrupted: bool,
    killed: bool,
    born: Instant,
}

pub struct Trees {
    trees: BTreeMap<AttemptId, Tree>,
    running: HashMap<Pid, AttemptId>,
    starters: Starters,
    cgroups: Option<Cgroups>,
    facts: Vec<(AttemptId, Fact)>,
}

impl Trees {
    pub fn new(starters: Starters, cgroups: Option<Cgroups>) -> Self {
        Self { trees: BTreeMap::new(), running: HashMap::new(), starters, cgroups, facts: Vec::new() }
    }

    /// Readable when [`collect_births`](Self::collect_births) is due.
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.starters.bell()
    }

    pub fn take_facts(&mut self) -> Vec<(AttemptId, Fact)> {
        std::mem::take(&mut self.facts)
    }

    pub fn ids(&self) -> impl Iterator<Item = AttemptId> {
        self.trees.keys().copied()
    }

    pub fn locate(&self) -> Running {
        let locate = |(&id, tree): (&AttemptId, &Tree)| {
            let folders = tree.cgroup.iter().flat_map(Cgroup::folders);
            let cgroups = folders.map(|folder| folder.to_string_lossy().into_owned()).collect();
            Whereabouts { id, mark: tree.mark, cgroups, age_ms: tree.born.elapsed().as_millis() as u64 }
        };
        Running { attempts: self.trees.iter().map(locate).collect() }
    }

    pub fn is_draining(&self) -> bool {
        self.trees.values().any(|tree| tree.stage == Stage::Draining)
    }

    pub fn spawn(&mut self, mut launch: Box<Launch>, keys: Keys) {
        let gpus = self.allot_gpus(&mut launch);
        let limits = Limits { cores: launch.most_cores, memory_mib: launch.most_memory_mib };
        let cgroup = self.cgroups.as_mut().and_then(|cgroups| cgroups.take(limits));
        let tree = Tree { cgroup: cgroup.clone(), gpus, ..Tree::new(Stage::Starting(None), keys.mark) };
        self.trees.insert(launch.id.unwrap_or_default(), tree);
        self.starters.submit(Start { launch, keys, cgroup });
    }

    /// The scheduler has seen to it that enough are free. An agent that was itself given some offers those.
    fn allot_gpus(&self, launch: &mut Launch) -> Vec<usize> {
        let Some(count) = launch.gpus else { return Vec::new() };
        let is_free = |gpu: &usize| !self.trees.values().any(|tree| tree.gpus.contains(gpu));
        let gpus: Vec<usize> = (0..).filter(is_free).take(count as usize).collect();
        let own = std::env::var(mpi::GPUS).ok().filter(|own| !own.is_empty());
        let name = |&gpu: &usize| match &own {
            Some(own) => own.split(',').nth(gpu).map(str::to_owned),
            None => Some(gpu.to_string()),
        };
        let value = gpus.iter().filter_map(name).collect::<Vec<_>>().join(",");
        launch.env.push(Variable { name: mpi::GPUS.into(), value });
        gpus
    }

    /// Takes on what an earlier supervisor left, for [`sweep`](Self::sweep) to kill.
    pub fn inherit(&mut self, id: AttemptId, mark: u64) {
        self.trees.insert(id, Tree { killed: true, ..Tree::new(Stage::Draining, mark) });
    }

    pub fn signal(&mut self, id: AttemptId, signal: i32) {
        let Some(tree) = self.trees.get_mut(&id) else { return };
        if let Stage::Starting(pending) = &mut tree.stage {
            *pending = Some(signal);
            return;
        }
        let members = tree.members(&LazyCell::new(Census::take));
        tree.interrupted |= tree.stage == Stage::Running && exited_child(tree.leader, 0) == Child::Running;
        tree.killed |= signal == libc::SIGKILL;
        tree.signal(&members, signal);
        // A suspended process would otherwise sleep through its grace.
        tree.signal(&members, libc::SIGCONT);
    }

    pub fn warn(&self, id: AttemptId, warning: Warning) {
        let Some(tree) = self.trees.get(&id).filter(|tree| tree.stage == Stage::Running) else { return };
        let members = tree.members(&LazyCell::new(Census::take));
        let is_meant = |&pid: &Pid| match warning.to_script {
            true => Some(pid) == tree.leader,
            false => Some(pid) != tree.leader && !mpi::is_launcher(pid),
        };
        for pid in members.into_iter().filter(is_meant) {
            // SAFETY: takes no pointers.
            unsafe { libc::kill(pid.as_raw_pid(), warning.signal) };
        }
    }

    pub fn collect_births(&mut self) {
        for Birth { id, at_ms, process, .. } in self.starters.births() {
            let tree = self.trees.get_mut(&id).expect("a starting tree is kept");
            match process {
                Ok(process) => {
                    let before = std::mem::replace(&mut tree.stage, Stage::Running);
                    tree.leader = Some(process.pid);
                    let unused = tree.cgroup.take_if(|_| !process.in_cgroup);
                    self.give_back(unused, false);
                    self.running.insert(process.pid, id);
                    self.facts.push((id, Fact::Started { at_ms }));
                    if let Stage::Starting(Some(signal)) = before {
                        self.signal(id, signal);
                    }
                }
                Err(error) => {
                    self.remove(id);
                    self.facts.push((id, Fact::NotStarted { reason: format!("{error:#}") }));
                }
            }
        }
    }

    /// Collects the children that have ended.
    pub fn reap(&mut self) {
        let mut orphans_ended = false;
        while let Child::Exited(pid) = exited_child(None, 0) {
            let id = self.running.remove(&pid);
            if id.is_none() && exited_child(Some(pid), libc::__WNOTHREAD) == Child::None {
                // A starter's child, whose birth is about to be announced. We are called again then.
                break;
            }
            let Ok(Some((_, status))) = waitpid(Some(pid), WaitOptions::NOHANG) else { break };
            match id {
                Some(id) => self.leader_ended(id, status.exit_status(), status.terminating_signal()),
                None => orphans_ended = true,
            }
        }
        if orphans_ended {
            self.sweep();
        }
    }

    fn leader_ended(&mut self, id: AttemptId, exit_code: Option<i32>, signal: Option<i32>) {
        let tree = self.trees.get_mut(&id).expect("a running tree is kept");
        tree.stage = Stage::Draining;
        // Whatever outlives a leader descends from an orphan, and usually there is none to look into.
        let cleared = exited_child(None, libc::__WNOTHREAD) == Child::None || tree.is_empty();
        if exit_code != Some(0) && tree.cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory) {
            self.facts.push((id, Fact::OutOfMemory));
        }
        self.facts.push((id, Fact::Exited { exit_code, signal, interrupted: tree.interrupted, cleared }));
        if cleared {
            self.remove(id);
        }
    }

    /// Looks at the draining trees: notes the empty ones, and kills what a kill has missed.
    pub fn sweep(&mut self) {
        let census = LazyCell::new(Census::take as fn() -> Census);
        let mut emptied = Vec::new();
        for (&id, tree) in self.trees.iter().filter(|(_, tree)| tree.stage == Stage::Draining) {
            let members = tree.members(&census);
            if members.is_empty() && tree.is_empty() {
                emptied.push(id);
            } else if tree.killed {
                tree.signal(&members, libc::SIGKILL);
            }
        }
        for id in emptied {
            self.remove(id);
            self.facts.push((id, Fact::Cleared));
        }
    }

    fn remove(&mut self, id: AttemptId) {
        if let Some(tree) = self.trees.remove(&id) {
            std::fs::remove_dir_all(mpi::scratch_folder(tree.mark)).ok();
            self.give_back(tree.cgroup, tree.killed);
        }
    }

    fn give_back(&mut self, cgroup: Option<Cgroup>, killed: bool) {
        if let (Some(cgroups), Some(cgroup)) = (&mut self.cgroups, cgroup) {
            cgroups.give_back(cgroup, killed);
        }
    }
}

impl Tree {
    fn new(stage: Stage, mark: u64) -> Self {
        Self {
            stage,
            leader: None,
            mark,
            gpus: Vec::new(),
            cgroup: None,
            interrupted: false,
            killed: false,
            born: Instant::now(),
        }
    }

    fn members(&self, census: &LazyCell<Census>) -> Vec<Pid> {
        match &self.cgroup {
            Some(cgroup) => cgroups::members(&cgroup.path),
            None => census.members(self.mark, self.leader),
        }
    }

    /// Looks twice, since a process that forks and exits during a look can slip through it.
    fn is_empty(&self) -> bool {
        (0..2).all(|_| self.members(&LazyCell::new(Census::take)).is_empty())
    }

    /// The leader's group is signalled as one, which also reaches a child forked since `members` was listed.
    /// MPI's launchers are only ever killed, so that their ranks have the whole grace.
    fn signal(&self, members: &[Pid], signal: i32) {
        if let Some(cgroup) = self.cgroup.as_ref().filter(|_| signal == libc::SIGKILL) {
            cgroups::kill(&cgroup.path);
        }
        let (spared, members): (Vec<Pid>, Vec<Pid>) =
            members.iter().partition(|&&pid| signal != libc::SIGKILL && mpi::is_launcher(pid));
        let leader = self.leader.filter(|_| spared.is_empty());
        let (grouped, strays): (Vec<Pid>, Vec<Pid>) =
            members.iter().partition(|&&pid| leader.is_some() && getpgid(Some(pid)).ok() == leader);
        let group = leader.filter(|_| self.stage == Stage::Running || !grouped.is_empty());
        for target in group
            .map(|group| -group.as_raw_pid())
            .into_iter()
            .chain(strays.iter().map(|pid| pid.as_raw_pid()))
        {
            // SAFETY: takes no pointers.
            unsafe { libc::kill(target, signal) };
        }
    }
}

#[derive(PartialEq)]
enum Child {
    None,
    Running,
    Exited(Pid),
}

/// Looks, without reaping, at the child `pid` or at all children. `__WNOTHREAD` in `flags` narrows that to orphans.
fn exited_child(pid: Option<Pid>, flags: i32) -> Child {
    let (kind, id) = pid.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid.as_raw_pid() as libc::id_t));
    // SAFETY: `info` is plain data that outlives the call, and its pid stays zero unless a child has ended.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        match libc::waitid(kind, id, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | flags) {
            0 => Pid::from_raw(info.si_pid()).map_or(Child::Running, Child::Exited),
            _ => Child::None,
        }
    }
}
