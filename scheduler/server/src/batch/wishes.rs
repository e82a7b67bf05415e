//! All that a submission asks for. The template comes first, the script's directives lie over it, and the
//! submission's own options over both.

use std::collections::BTreeMap;
use std::path::Path;

use isotach_engine::{Eviction, Indices, Offer};
use isotach_proto::client::{JobOptions, JobSetting, Program, Submission};
use isotach_workflow::{Request, Span, Time};

use super::size::Size;
use super::template::Template;
use super::values::{self, Depends};
use super::{PBS, SLURM, directives, variables};

const MOST_WARNINGS: usize = 50;

#[derive(Default)]
pub struct Wishes {
    pub name: Option<String>,
    pub size: Size,
    /// Zero asks for the longest that is allowed.
    pub time_limit: Option<Span>,
    pub grace: Option<Span>,
    pub eviction: Option<Eviction>,
    pub runs_once: bool,
    /// These two have their places, as they may name what only another site has.
    pub partition: Option<(String, String)>,
    pub account: Option<(String, String)>,
    pub booking: Option<String>,
    pub features: Vec<String>,
    pub counts: BTreeMap<String, u32>,
    pub array: Option<(Indices, Option<u32>)>,
    pub at_once: Option<u32>,
    pub depends: Option<Depends>,
    pub begin: Option<Time>,
    pub hold: bool,
    pub chdir: Option<String>,
    pub setting: JobSetting,
    /// PBS's `-j`.
    pub join: String,
    pub exports_all: Option<bool>,
    pub exported: Vec<(String, Option<String>)>,
    /// A template's parameters.
    pub values: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    /// The file and line that is being read.
    pub place: String,
    /// Warnings that have yet to be given that place.
    pub notes: Vec<String>,
}

/// A submission that has been read, and lacks only what the site has to say.
pub struct Prepared {
    pub wishes: Wishes,
    pub program: Program,
}

/// Takes what it reads out of `submission`.
pub fn prepare(
    submission: &mut Submission,
    template: Option<Template>,
    now: Time,
) -> Result<Prepared, String> {
    let (mut program, mut wishes) = (submission.program.take().unwrap_or_default(), Wishes::default());
    let options = submission.options.take().unwrap_or_default();
    match template {
        Some(_) if program.script.is_some() || !program.argv.is_empty() => {
            return Err("a job runs a template, a script or a command, and only one of them".into());
        }
        Some(template) => template.apply(&submission.values, &mut program, &mut wishes)?,
        None if !submission.values.is_empty() => return Err("values are for a template".into()),
        None if program.script.is_none() && program.argv.is_empty() => {
            return Err("a job needs a script or a command".into());
        }
        None => {}
    }
    let source = [&submission.script_name, &submission.template].into_iter().find(|name| !name.is_empty());
    let source = source.map_or("script", |name| &name[..name.floor_char_boundary(200)]);
    if let Some(script) = &mut program.script {
        *script = super::as_unix_text(script);
        if !options.ignore_directives {
            directives::read(source, script, now, &mut wishes)?;
        }
    }
    let words = program.script.iter().map(|_| source).chain(program.argv.iter().map(String::as_str));
    if wishes.setting.command.is_empty() {
        wishes.setting.command = words.clone().collect::<Vec<_>>().join(" ");
    }
    let own_name = Path::new(words.clone().next().unwrap_or_default()).file_name().unwrap_or_default();
    let given = Some(std::mem::take(&mut submission.name)).filter(|name| !name.is_empty());
    wishes.name = given.or(wishes.name.take()).or_else(|| Some(own_name.to_string_lossy().into_owned()));

    wishes.settle_folder(options.chdir.as_ref(), &mut program)?;
    wishes.settle_environment(&mut program);
    wishes.override_with(options)?;
    Ok(Prepared { wishes, program })
}

impl Wishes {
    pub fn warn(&mut self, text: &str) {
        match self.warnings.len() {
            ..MOST_WARNINGS => self.warnings.push(format!("{}: {text}", self.place)),
            MOST_WARNINGS => {
                self.warnings.push(format!("{}: there are more warnings from here on", self.place))
            }
            _ => {}
        }
    }

    pub fn ignore(&mut self, written: &str, why: &str) {
        self.warn(&format!("`{written:.100}` is ignored: {why}"));
    }

    pub(super) fn place_notes(&mut self) {
        std::mem::take(&mut self.notes).iter().for_each(|note| self.warn(note));
    }

    /// Whether [`settle`](Self::settle) wants to know what the site has.
    pub fn needs_offer(&self) -> bool {
        self.partition.is_some() || self.size.tasks.is_some() || self.time_limit == Some(Span::ZERO)
    }

    /// The pool and what to ask of it. `pool` is the one that the submission itself names.
    pub fn settle(
        &mut self,
        mut pool: Option<String>,
        offer: &Offer,
    ) -> Result<(Option<String>, Request), String> {
        let find = |name: &str| offer.pools.iter().find(|(own, _)| **own == *name);
        if let Some((names, place)) = self.partition.take().filter(|_| pool.is_none()) {
            pool = names.split(',').find(|name| find(name).is_some()).map(String::from);
            if pool.is_none() {
                self.place = place;
                self.warn(&format!(
                    "there is no pool named `{names:.60}`, so the job goes to the default one"
                ));
            }
        }
        if self.time_limit == Some(Span::ZERO) {
            self.time_limit = Some(offer.max_job_time);
            self.warnings.push(format!(
                "every job has a time limit: this one gets the longest, {}",
                offer.max_job_time
            ));
        }
        let kinds = pool.as_deref().map_or(offer.pools.first(), find).map_or(&[][..], |(_, kinds)| kinds);
        let (request, layout) = self.size.settle(kinds)?;
        if layout.per_node > 1 << 16 {
            return Err("a node runs at most 65,536 tasks".into());
        }
        let setting = &mut self.setting;
        (setting.tasks, setting.tasks_per_node, setting.cores_per_task) =
            (layout.tasks, layout.per_node, layout.cores_each);
        setting.tasks_follow_nodes = layout.tasks > 0 && self.size.tasks.is_none();
        Ok((pool, request))
    }

    fn settle_folder(&mut self, chdir: Option<&String>, program: &mut Program) -> Result<(), String> {
        self.setting.submitted_from = program.workdir.clone();
        if let Some(folder) = chdir.or(self.chdir.as_ref()) {
            program.workdir = Path::new(&program.workdir).join(folder).to_string_lossy().into_owned();
        }
        self.setting.workdir = program.workdir.clone();
        match program.workdir.is_empty() || Path::new(&program.workdir).is_absolute() {
            true => Ok(()),
            false => Err("the working folder must be an absolute path".into()),
        }
    }

    /// Slurm passes on all of the submitter's environment unless told otherwise, and PBS none of it.
    fn settle_environment(&mut self, program: &mut Program) {
        let (own, is_pbs) = (&mut program.env, self.setting.dialect == PBS);
        let named = self
            .exported
            .drain(..)
            .filter_map(|(name, value)| Some((value.or_else(|| own.get(&name).cloned())?, name)));
        let mut added: Vec<_> = named.map(|(value, name)| (name, value)).collect();
        if is_pbs {
            added.extend(variables::pbs_origin(own));
        }
        self.setting.basic_environment = own.is_empty() || !self.exports_all.unwrap_or(!is_pbs);
        own.retain(|name, _| !self.setting.basic_environment && !variables::is_of_enclosing_job(name));
        own.extend(added.into_iter().chain(std::mem::take(&mut self.values)));
    }

    fn override_with(&mut self, options: JobOptions) -> Result<(), String> {
        let JobOptions { nodes, cores, tasks, tasks_per_node, cores_per_task, .. } = options;
        if [nodes, cores, tasks, tasks_per_node, cores_per_task].contains(&Some(0)) {
            return Err("a job needs at least one node, one task and one core".into());
        }
        let size = &mut self.size;
        if let Some(chunks) = size.chunks.take().filter(|_| tasks.or(tasks_per_node).is_none()) {
            let ranks = nodes.map_or(chunks.ranks, |nodes| nodes.saturating_mul(chunks.ranks_each));
            (size.chunks, size.tasks) = (Some(super::size::Chunks { ranks, ..chunks }), nodes.or(size.tasks));
        }
        size.nodes = nodes.or(size.nodes);
        size.cores = cores.or(size.cores);
        size.tasks = tasks.or(size.tasks);
        size.tasks_per_node = tasks_per_node.or(size.tasks_per_node);
        size.cores_per_task = cores_per_task.or(size.cores_per_task);
        size.memory_mib = options.memory_mib.or(size.memory_mib);
        size.gpus = options.gpus.or(size.gpus);
        size.exclusive = options.exclusive || size.exclusive && cores.is_none();
        self.hold |= options.hold;
        let listed = options.indices.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let array = Some(listed).filter(|listed| !listed.is_empty()).or(options.array);
        self.array = array.as_deref().map(values::array).transpose()?.or(self.array.take());
        self.at_once = self.array.as_ref().and_then(|(_, most)| most.or(self.at_once));
        self.depends = options.dependency.as_deref().map(str::parse).transpose()?.or(self.depends.take());
        let begin = options.begin.as_deref().map(str::parse::<Time>).transpose();
        self.begin = begin.map_err(|error| error.to_string())?.or(self.begin);

        self.name_default_files();
        let setting = &mut self.setting;
        options.output.into_iter().for_each(|output| setting.output = output);
        options.error.into_iter().for_each(|error| setting.error = error);
        if setting.error == setting.output {
            setting.error.clear();
        }
        Ok(())
    }

    fn name_default_files(&mut self) {
        let (setting, is_array) = (&mut self.setting, self.array.is_some());
        if setting.dialect == SLURM && setting.output.is_empty() {
            setting.output = if is_array { "slurm-%A_%a.out" } else { "slurm-%j.out" }.into();
        }
        if setting.dialect != PBS {
            return;
        }
        for (file, letter) in [(&mut setting.output, 'o'), (&mut setting.error, 'e')] {
            if file.is_empty() || file.ends_with('/') {
                *file += &format!("%x.{letter}{}", if is_array { "%A.%a" } else { "%j" });
            }
        }
        match &*self.join {
            "oe" => setting.error.clear(),
            "eo" => setting.output = std::mem::take(&mut setting.error),
            _ => {}
        }
    }
}
