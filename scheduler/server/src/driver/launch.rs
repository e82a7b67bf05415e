//! From the engine's launch to the agent's: the program, and the environment that it is promised.

use anyhow::{Context, Result};
use isotach_engine::{Event, Job, JobId, Launch, Members, NodeId, NodeSet, Outcome, Report, TaskRef, Work};
use isotach_proto::agent::{self, Variable};
use isotach_workflow::{RESTORE_PATH, Request, Time, Workflow, is_login_shell};

use super::{Driver, Message, Outbox};
use crate::batch::output;
use crate::batch::variables::Allotment;
use crate::journal::Entry;
use crate::parcel::Chore;
use crate::protocol;

/// Variables that say something by being set, and so must not be inherited from an enclosing attempt.
const NOT_INHERITED: [&str; 5] = [
    "ISOTACH_COLD_START",
    "ISOTACH_RESTART_COUNT",
    "ISOTACH_FALLBACK",
    "ISOTACH_MEMBERS",
    "ISOTACH_MISSING_MEMBERS",
];
/// Linux starts no program that has a variable of more than 128 KiB.
pub(super) const LONGEST_VARIABLE: usize = 127 << 10;

impl Driver {
    pub(super) fn launch(&mut self, now: Time, launch: Launch, outbox: &Outbox) {
        let first = launch.nodes.first().expect("a launch has a node");
        match self.message_for(&launch) {
            Ok(message) => outbox.send(message),
            Err(error) => {
                let outcome = Outcome::CouldNotStart(format!("{error:#}"));
                let report = Report::Ended { at: now, outcome, cleared: true };
                let _ = self.inbox.send(Message::Event(Event::Reported {
                    node: first,
                    attempt: launch.attempt,
                    report,
                }));
            }
        }
        let (node, nodes) = (self.engine.node(first).spec.name.clone(), launch.nodes.len());
        let entry = match launch.work {
            Work::Task { task, .. } => {
                Entry::TaskStarted { task, try_number: launch.try_number, node, nodes }
            }
            Work::Job { id, spec, admission, .. } => {
                Entry::JobStarted { job: id, spec, admission, node, nodes }
            }
            // The engine tells of the trip as a whole.
            Work::Copy { .. } | Work::Clear { .. } => return,
        };
        self.shared.journal.add(now, entry);
    }

    fn message_for(&self, launch: &Launch) -> Result<agent::Launch> {
        let cores = self.cores_each(&launch.nodes, launch.request);
        let mut message = match &launch.work {
            Work::Task { task, workflow, cold_start, missing_inputs, members } => {
                let mut message = self.task(task, workflow, *cold_start, missing_inputs)?;
                message.env.extend(member_variables(members));
                message
            }
            Work::Copy { cargo, trip } => self.copy(cargo, trip)?,
            Work::Clear { user, folders } => {
                super::copies::launch_of(&Chore::Clear(folders.clone()), user.to_string())?
            }
            Work::Job { id, restarts, spec, .. } => {
                agent::Launch { user: spec.user.to_string(), ..self.job(*id, *restarts, launch, cores)? }
            }
        };
        self.relocate(&launch.work, &mut message);
        let first = launch.nodes.first().expect("a launch has a node");
        let job = if let Work::Job { spec, .. } = &launch.work { Some(&**spec) } else { None };
        self.allot(&mut message, &launch.nodes, launch.request, first, job);
        message.bid = launch.bid.as_ref().map(|bid| Box::new(self.bid_of_launch(bid, &message.user)));
        message.env.push(variable("ISOTACH_TRY", launch.try_number));
        Ok(protocol::launch(launch, message))
    }

    fn cores_each(&self, nodes: &NodeSet, request: Request) -> u32 {
        match request.whole {
            true => nodes.iter().map(|node| self.engine.node(node).spec.capacity.cores).min().unwrap_or(1),
            false => request.each.cores,
        }
    }

    /// Says which nodes the attempt has, and how much of `node`.
    pub(super) fn allot(
        &self,
        message: &mut agent::Launch,
        nodes: &NodeSet,
        request: Request,
        node: NodeId,
        job: Option<&isotach_engine::JobSpec>,
    ) {
        let specs = || nodes.iter().map(|node| &self.engine.node(node).spec);
        let cores = self.cores_each(nodes, request);
        // A task that declares no resources is never slowed for it.
        let is_limited = job.is_some() || request != Request::default();
        message.most_cores = if is_limited && !request.whole { cores } else { 0 };
        message.most_memory_mib = request.each.memory_mib;
        // If the whole host runs out after all, the kernel takes what can start again first, and tasks last.
        if let Some(spec) = job {
            message.oom_score_adj = if spec.eviction == isotach_engine::Eviction::None { 900 } else { 1000 };
        }
        let own = &self.engine.node(node).spec;
        let gpus = if request.whole { own.capacity.gpus } else { request.each.gpus };
        (message.node, message.gpus) = (own.name.to_string(), (own.capacity.gpus > 0).then_some(gpus));
        message.env.extend([
            variable("ISOTACH_HOSTS", specs().map(|node| &*node.name).collect::<Vec<_>>().join(",")),
            variable("ISOTACH_NODES", nodes.len()),
            variable("ISOTACH_CORES", cores),
            variable("ISOTACH_POOL", &own.pool),
        ]);
    }

    fn task(
        &self,
        task: &TaskRef,
        workflow: &Workflow,
        cold_start: bool,
        missing_inputs: &[String],
    ) -> Result<agent::Launch> {
        let account = crate::authors::account_of(workflow).map_err(anyhow::Error::msg)?;
        let script = task.graph.script(workflow, task.key.task, task.key.cycle.time, cold_start);
        let template = task.graph.template(task.key.task);
        let mut env = self.task_env.clone().unwrap_or_default();
        env.extend(script.env.into_iter().map(|(name, value)| Variable { name, value }));
        let cycle = self.engine.cycle(task.key.cycle);
        let delivered = cycle.map(|cycle| super::deliveries::variables(cycle, task)).unwrap_or_default();
        env.extend(delivered.into_iter().map(|(name, value)| Variable { name, value }));
        env.push(variable("ISOTACH_MISSING_INPUTS", missing_inputs.join(" ")));
        for name in &workflow.secrets {
            env.push(variable(name, self.shared.secret(account, name).map_err(anyhow::Error::msg)?));
        }
        Ok(agent::Launch {
            user: account.to_string(),
            argv: script.argv,
            env,
            replace_env: self.task_env.is_some(),
            workdir: script.workdir.to_string_lossy().into_owned(),
            ..reporting(template)
        })
    }

    /// `cores` are those on each node.
    fn job(&self, id: JobId, restarts: u32, launch: &Launch, cores: u32) -> Result<agent::Launch> {
        let (job, store) = (self.engine.job(id).context("the job has ended")?, self.saving.reader());
        let (program, setting) = (store.program(job.submission())?, store.setting(job.submission())?);
        let hosts: Vec<&str> = launch.nodes.iter().map(|node| &*self.engine.node(node).spec.name).collect();
        let indices = self.engine.job(job.submission()).and_then(Job::array).map(|array| &array.indices);
        let allotment = Allotment { job, setting: &setting, indices, hosts: &hosts, cores, restarts };
        let mut env: Vec<_> = variables(program.env).collect();
        env.push(variable("ISOTACH_JOB_ID", id));
        env.extend((restarts > 0).then(|| variable("ISOTACH_RESTART_COUNT", restarts)));
        let of_batch = allotment.variables().into_iter().filter(|(_, value)| value.len() <= LONGEST_VARIABLE);
        env.extend(of_batch.map(|(name, value)| Variable { name: name.into(), value }));
        let [output, error, input] = [&setting.output, &setting.error, &setting.input]
            .map(|pattern| output::path(pattern, job, hosts[0]));
        let batch = agent::Batch {
            output,
            error,
            input,
            append: setting.append || restarts > 0,
            node_file: allotment.node_file(),
            warning_signal: setting.warning_signal.clone(),
            warning_ms: (setting.warning_s * 1000.0) as u64,
            warns_script: setting.warns_script,
        };
        let (argv, script) = match program.script {
            Some(mut text) => {
                let argv = interpreter(&text, &setting.shell);
                if is_login_shell(&argv) {
                    restore_path(&mut text);
                }
                (argv, Some(Box::new(agent::Script { text, arguments: program.argv })))
            }
            None => (program.argv, None),
        };
        Ok(agent::Launch {
            argv,
            script,
            env,
            replace_env: !setting.basic_environment,
            workdir: program.workdir,
            batch: (batch != agent::Batch::default()).then(|| Box::new(batch)),
            ..Default::default()
        })
    }
}

/// What a task's processes may report.
pub(super) fn reporting(template: &isotach_workflow::Template) -> agent::Launch {
    agent::Launch {
        events: template.events.iter().map(|event| event.to_string()).collect(),
        meters: template.meters.iter().map(|meter| meter.name.to_string()).collect(),
        ..Default::default()
    }
}

/// Each `N of` has variables in its own name, and the first has the plain ones too.
fn member_variables(members: &[Members]) -> impl Iterator<Item = Variable> {
    let suffix =
        |of: &str| format!("_{}", of.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase());
    let named = members.iter().map(move |members| (suffix(&members.of), members));
    let all = members.first().map(|first| (String::new(), first)).into_iter().chain(named);
    all.flat_map(|(suffix, members)| {
        [
            variable(&format!("ISOTACH_MEMBERS{suffix}"), members.present.join(" ")),
            variable(&format!("ISOTACH_MISSING_MEMBERS{suffix}"), members.missing.join(" ")),
        ]
    })
    .filter(|variable| variable.value.len() <= LONGEST_VARIABLE)
}

/// As the kernel reads a `#!` line: a program, and at most one argument.
fn interpreter(script: &[u8], shell: &str) -> Vec<String> {
    let line = script.strip_prefix(b"#!").and_then(|rest| rest.split(|&byte| byte == b'\n').next());
    match String::from_utf8_lossy(line.unwrap_or_default()).trim() {
        "" if shell.trim().is_empty() => vec!["bash".into()],
        "" => shell.split_whitespace().map(String::from).collect(),
        line => line.splitn(2, [' ', '\t']).map(|word| word.trim().to_owned()).collect(),
    }
}

/// On the line of the first command, so that lines keep their numbers, and a script that submits itself again its
/// directives.
fn restore_path(script: &mut Vec<u8>) {
    let is_comment = |line: &&[u8]| line.trim_ascii_start().first().is_none_or(|&first| first == b'#');
    let at = script.split_inclusive(|&byte| byte == b'\n').take_while(is_comment).map(<[u8]>::len).sum();
    if at < script.len() && !script[at..].starts_with(RESTORE_PATH.as_bytes()) {
        script.splice(at..at, RESTORE_PATH.bytes());
    }
}

/// Someone's own environment, as an attempt inherits it.
pub fn variables(env: impl IntoIterator<Item = (String, String)>) -> impl Iterator<Item = Variable> {
    env.into_iter()
        .filter(|(name, _)| !NOT_INHERITED.contains(&&**name))
        .map(|(name, value)| Variable { name, value })
}

fn variable(name: &str, value: impl ToString) -> Variable {
    Variable { name: name.into(), value: value.to_string() }
}
