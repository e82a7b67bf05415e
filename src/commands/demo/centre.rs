//! The world around the demo's scheduler: its workflow, the observing network and the researchers.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use isotach_engine::Eviction;
use isotach_proto::client::{JobsRequest, Program, Resources, Submission};
use isotach_server::{Api, wall_time};
use isotach_workflow::{Span, Time, Workflow};
use tokio::time::sleep;

use crate::commands::check;
use crate::environment;

pub const EVERY: Span = Span::from_secs(35);
/// Time to read the introduction, and for research to fill the nodes.
const PRELUDE: Span = Span::from_secs(13);
/// When a cycle's observations are sent. The workflow expects them after 4 s.
const PUNCTUAL: Span = Span::from_millis(3500);
const LATE: Span = Span::from_secs(12);
const CYCLES_KEPT: u32 = 10;

const WORKFLOW: &str = include_str!("lorenz96.yaml");
const TEMPLATE: &str = include_str!("twins.yaml");
const MODEL: [(&str, &str); 2] = [
    ("l96", include_str!("../../../workflows/lorenz96/l96")),
    ("l96.awk", include_str!("../../../workflows/lorenz96/l96.awk")),
];

const QUICK_LOOK: &str = "sleep 3; echo 'The plot is ready.'";
/// It carries on from its checkpoint, and writes one when it is told to go.
const CLIMATE_RUN: &str = r#"
year=0
[[ -z ${ISOTACH_RESTART_COUNT:-} || ! -e checkpoint ]] || year=$(<checkpoint)
trap 'echo $year >checkpoint; echo "Saved at year $year."; exit 143' TERM
while ((year < 300)); do
    sleep 1 & wait $!
    echo "Year $((++year))"
done
"#;

pub struct Centre {
    folder: PathBuf,
    pub calendar: Calendar,
}

/// Cycles are numbered from 1.
#[derive(Clone, Copy)]
pub struct Calendar {
    first: Time,
}

impl Calendar {
    fn time(self, number: u32) -> Time {
        self.first + EVERY * (i64::from(number) - 1)
    }

    pub fn number(self, time: Time) -> i64 {
        (time - self.first).millis() / EVERY.millis() + 1
    }
}

impl Centre {
    pub fn set_up(folder: &Path) -> Result<(Centre, Workflow)> {
        let first = wall_time().whole_second() + PRELUDE;
        let workflow = WORKFLOW.replace("START", &first.to_string()).replace("EVERY", &EVERY.to_string());
        for (name, text) in MODEL.into_iter().chain([("lorenz96.yaml", &*workflow)]) {
            std::fs::write(folder.join(name), text)
                .with_context(|| format!("cannot write to {}", folder.display()))?;
        }
        let centre = Centre { folder: folder.into(), calendar: Calendar { first } };
        Ok((centre, check::load(&folder.join("lorenz96.yaml"))?))
    }

    /// Returns the folder of templates. Their jobs run in the demo's folder, and leave nothing elsewhere.
    pub fn offer_templates(&self) -> Result<PathBuf> {
        let (templates, results) = (self.folder.join("templates"), self.folder.join("twins"));
        let template =
            TEMPLATE.replace("workdir: FOLDER", &format!("workdir: {}", serde_json::to_string(&results)?));
        std::fs::create_dir(&results)
            .and_then(|()| std::fs::create_dir(&templates))
            .and_then(|()| std::fs::write(templates.join("twins.yaml"), template))
            .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        Ok(templates)
    }

    /// Returns only if something goes wrong.
    pub async fn work(&self, api: &Api) -> anyhow::Error {
        let Err(error) = tokio::select! {
            ended = self.send_observations() => ended,
            ended = self.submit_jobs(api) => ended,
        };
        error
    }

    /// Those of every second cycle are late.
    async fn send_observations(&self) -> Result<Infallible> {
        let mut number = 0;
        loop {
            number += 1;
            self.observe(number).await?;
            let due = self.calendar.time(number) + if number % 2 == 0 { LATE } else { PUNCTUAL };
            sleep((due - wall_time()).to_duration()).await;
            let folder = self.folder_of(number);
            std::fs::rename(folder.join("unsent.txt"), folder.join("observations.txt"))?;
            if number > CYCLES_KEPT {
                std::fs::remove_dir_all(self.folder_of(number - CYCLES_KEPT))?;
            }
        }
    }

    async fn observe(&self, number: u32) -> Result<()> {
        std::fs::create_dir_all(self.folder_of(number))?;
        let mut command = Command::new("bash");
        command
            .args(["-ec", "bash ../../l96 truth; bash ../../l96 observe unsent.txt"])
            .current_dir(self.folder_of(number))
            .env("ISOTACH_CYCLE", self.calendar.time(number).to_string())
            .env("ISOTACH_COLD_START", if number == 1 { "1" } else { "" })
            .env("L96_PREVIOUS", self.folder_of(number - 1))
            .stdin(Stdio::null())
            // It ends in a moment, and dying of Ctrl-C would look like a failure.
            .process_group(0);
        let output =
            tokio::task::spawn_blocking(move || command.output()).await?.context("cannot run bash")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "cannot make the observations: {}", complaint.trim());
        Ok(())
    }

    fn folder_of(&self, number: u32) -> PathBuf {
        let name = self.calendar.time(number).to_string().replace(['-', ':', 'Z'], "");
        self.folder.join("cycles").join(name)
    }

    /// Each researcher submits again a little after their last job has ended.
    async fn submit_jobs(&self, api: &Api) -> Result<Infallible> {
        super::wait_for_nodes(api).await?;
        let jobs = [
            self.job("climate-run", CLIMATE_RUN, 4, Span::MINUTE * 10, Eviction::Checkpoint),
            self.job("quick-look", QUICK_LOOK, 1, Span::from_secs(6), Eviction::None),
        ];
        loop {
            sleep(Duration::from_secs(4)).await;
            let present = api.jobs(JobsRequest::default()).await?.jobs;
            if let Some(job) = jobs.iter().find(|job| present.iter().all(|other| other.name != job.name)) {
                api.submit(job.clone()).await?;
            }
        }
    }

    fn job(&self, name: &str, script: &str, nodes: u32, limit: Span, eviction: Eviction) -> Submission {
        Submission {
            name: name.into(),
            program: Some(Program {
                script: Some(script.into()),
                env: environment::variables(),
                workdir: self.folder.to_string_lossy().into(),
                ..Program::default()
            }),
            resources: Some(Resources { nodes, whole: true, cores: 1, ..Resources::default() }),
            time_limit_s: Some(limit.as_secs_f64()),
            preemptible: Some(eviction.name().into()),
            grace_s: Some(1.0),
            ..Submission::default()
        }
    }
}
