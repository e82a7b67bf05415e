//! Starting one process, as `vfork` does: the child borrows our memory until it has called `execve`.
//!
//! `std::process` cannot clone into a cgroup, and moving a process there afterwards costs several launches.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::{io, ptr};

use rustix::process::{Pid, WaitOptions};

use super::cgroups::Cgroup;
use crate::accounts::Identity;
use crate::marks;

/// The child makes only system calls, and handles no signal. Stack probes make all of this resident, in each starter.
const CHILD_STACK_BYTES: usize = 16 << 10;

pub struct Program {
    /// The places to look for it, in order.
    pub paths: Vec<CString>,
    pub argv: Vec<CString>,
    pub env: Vec<CString>,
    pub workdir: CString,
    /// Folders to make first, outermost first. The child makes them, so that it can make only what its user can.
    pub folders: Vec<CString>,
    /// `None` leaves it as we are.
    pub identity: Option<Identity>,
    pub umask: u32,
    pub redirections: Vec<Redirection>,
    /// In digits. Empty leaves it as ours.
    pub oom_score_adj: String,
}

/// A file that the child opens as its user, in its working folder.
pub struct Redirection {
    pub path: CString,
    pub flags: c_int,
    pub streams: &'static [RawFd],
    /// Made if the file cannot be without them, outermost first.
    pub folders: Vec<CString>,
}

pub struct Process {
    pub pid: Pid,
    pub in_cgroup: bool,
}

pub enum Failure {
    Clone(io::Error),
    Identity(io::Error),
    Folder(io::Error),
    Workdir(io::Error),
    /// With its place in `redirections`.
    Redirection(usize, io::Error),
    Exec(io::Error),
}

/// All that the child reads and writes. It must not allocate or lock, since our other threads run on.
struct Child<'a> {
    program: &'a Program,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    log: RawFd,
    mark: u64,
    /// A cgroup that the child is to join by itself.
    joining: Option<RawFd>,
    /// The `tasks` files of its cgroups in the old hierarchies. Moving a lone thread takes no global lock.
    beside: Vec<File>,
    in_cgroup: bool,
    failure: Option<Failure>,
}

/// Starts `program` in a session of its own, writing to `log`. Blocks this thread until it runs.
pub fn start(program: &Program, log: &File, mark: u64, cgroup: Option<&Cgroup>) -> Result<Process, Failure> {
    let pointers =
        |strings: &[CString]| strings.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
    let beside = cgroup.iter().flat_map(|cgroup| &cgroup.beside);
    let mut child = Child {
        program,
        argv: pointers(&program.argv),
        env: pointers(&program.env),
        log: log.as_raw_fd(),
        mark,
        joining: None,
        beside: beside.flat_map(|folder| File::options().write(true).open(folder.join("tasks"))).collect(),
        in_cgroup: false,
        failure: None,
    };
    let cgroup = cgroup.and_then(|cgroup| File::open(&cgroup.path).ok());
    let pid = match cgroup.as_ref().and_then(|cgroup| clone_into(cgroup, &mut child)) {
        Some(pid) => {
            child.in_cgroup = true;
            pid
        }
        None => {
            child.joining = cgroup.as_ref().map(File::as_raw_fd);
            clone(&mut child).map_err(Failure::Clone)?
        }
    };
    match child.failure {
        None => Ok(Process { pid, in_cgroup: child.in_cgroup }),
        Some(failure) => {
            rustix::process::waitpid(Some(pid), WaitOptions::empty()).ok();
            Err(failure)
        }
    }
}

fn clone(child: &mut Child) -> io::Result<Pid> {
    let mut stack = [MaybeUninit::<u128>::uninit(); CHILD_STACK_BYTES / size_of::<u128>()];
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread sleeps until the child has left `stack` and `child` by `execve` or `_exit`.
    let pid = unsafe {
        libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, ptr::from_mut(child).cast())
    };
    Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
}

/// `None` before Linux 5.7, and in containers that forbid `clone3`, for which libc has no wrapper.
#[cfg(target_arch = "x86_64")]
fn clone_into(cgroup: &File, child: &mut Child) -> Option<Pid> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    // SAFETY: the structure holds only integers, and zero means "not asked for" in each.
    let mut arguments: libc::clone_args = unsafe { std::mem::zeroed() };
    arguments.flags = (libc::CLONE_VM | libc::CLONE_VFORK) as u64 | CLONE_INTO_CGROUP;
    arguments.exit_signal = libc::SIGCHLD as u64;
    arguments.cgroup = cgroup.as_raw_fd() as u64;
    let result: i64;
    // SAFETY: the child runs on our stack, below every live frame, and never returns from `enter`.
    // This thread sleeps until the child has left by `execve` or `_exit`.
    unsafe {
        std::arch::asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, rdx",
            "call {enter}",
            "2:",
            enter = sym enter,
            inlateout("rax") libc::SYS_clone3 => result,
            in("rdi") &raw const arguments,
            in("rsi") size_of::<libc::clone_args>(),
            in("rdx") ptr::from_mut(child),
            out("rcx") _,
            out("r11") _,
        );
    }
    Pid::from_raw(result.max(0) as i32)
}

#[cfg(not(target_arch = "x86_64"))]
fn clone_into(_: &File, _: &mut Child) -> Option<Pid> {
    None
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: both callers pass a `Child` that nothing else touches while they sleep.
    let child = unsafe { &mut *child.cast::<Child>() };
    child.failure = Some(child.exec());
    // SAFETY: ends the child without running the destructors of memory that is not its own.
    unsafe { libc::_exit(127) }
}

impl Child<'_> {
    /// Returns only if the program cannot be run.
    fn exec(&mut self) -> Failure {
        marks::wear(self.mark);
        // SAFETY: plain system calls, on descriptors and terminated strings that the sleeping parent keeps alive.
        unsafe {
            if let Some(cgroup) = self.joining {
                let members =
                    libc::openat(cgroup, c"cgroup.procs".as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
                self.in_cgroup = libc::write(members, c"0".as_ptr().cast(), 1) == 1;
            }
            for tasks in &self.beside {
                libc::write(tasks.as_raw_fd(), c"0".as_ptr().cast(), 1);
            }
            if let score @ [_, ..] = self.program.oom_score_adj.as_bytes() {
                let file = libc::open(c"/proc/self/oom_score_adj".as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
                libc::write(file, score.as_ptr().cast(), score.len());
            }
            libc::setsid();
            libc::umask(self.program.umask);
            libc::dup2(self.log, libc::STDOUT_FILENO);
            libc::dup2(self.log, libc::STDERR_FILENO);
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), ptr::null_mut());
            if let Some(Err(error)) = self.program.identity.as_ref().map(Identity::assume) {
                return Failure::Identity(error);
            }
            for folder in &self.program.folders {
                if libc::mkdir(folder.as_ptr(), 0o777) != 0 && *libc::__errno_location() != libc::EEXIST {
                    return Failure::Folder(io::Error::last_os_error());
                }
            }
            if libc::chdir(self.program.workdir.as_ptr()) != 0 {
                return Failure::Workdir(io::Error::last_os_error());
            }
            for (nth, redirection) in self.program.redirections.iter().enumerate() {
                let open =
                    || libc::open(redirection.path.as_ptr(), redirection.flags | libc::O_CLOEXEC, 0o666);
                let mut file = open();
                if file < 0 && *libc::__errno_location() == libc::ENOENT {
                    redirection.folders.iter().for_each(|folder| _ = libc::mkdir(folder.as_ptr(), 0o777));
                    file = open();
                }
                if file < 0 {
                    return Failure::Redirection(nth, io::Error::last_os_error());
                }
                libc::fcntl(file, libc::F_SETFL, redirection.flags & libc::O_APPEND);
                redirection.streams.iter().for_each(|&stream| _ = libc::dup2(file, stream));
            }
            let mut cause = io::Error::from_raw_os_error(libc::ENOENT);
            for path in &self.program.paths {
                libc::execve(path.as_ptr(), self.argv.as_ptr(), self.env.as_ptr());
                let error = io::Error::last_os_error();
                match error.raw_os_error() {
                    Some(libc::EACCES) if libc::access(path.as_ptr(), libc::F_OK) == 0 => cause = error,
                    // A folder on PATH that we may not enter does not hold the program either.
                    Some(libc::ENOENT | libc::ENOTDIR | libc::EACCES) => {}
                    _ => return Failure::Exec(error),
                }
            }
            Failure::Exec(cause)
        }
    }
}
