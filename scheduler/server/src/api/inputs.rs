//! Showing inputs, and taking their senders' word.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use isotach_engine::{Command, Cycle, InputState, Phase, Reach, Reply};
use isotach_proto::client::{Announced, Announcement, AnnouncementReply, InputList, InputsRequest};
use isotach_workflow::{Files, InputIx, Time};

use super::checks::{ensure_valid, parse, short_text};
use super::{Api, Error};
use crate::clock::wall_time;
use crate::views::inputs::{detail, histories, is_named};

const DEFAULT_LIMIT: u32 = 200;
const DEFAULT_HISTORY: u32 = 20;
const LONGEST_HISTORY: u32 = 1000;

/// Workflow, cycle and input.
type Name = (Arc<str>, Time, String);

impl Api {
    pub async fn inputs(&self, request: InputsRequest) -> Result<InputList, Error> {
        let InputsRequest { workflow, cycle, name, limit, history } = request;
        let time = cycle.as_deref().map(parse).transpose()?;
        let history = if history == 0 { DEFAULT_HISTORY } else { history.min(LONGEST_HISTORY) };
        self.with_cycles(workflow, time, move |store, workflows, mut cycles| {
            let name = name.as_deref();
            let open: Vec<_> = cycles.iter().filter(|it| it.is_open()).map(|it| &it.workflow.name).collect();
            cycles.retain(|it| it.is_open() || !open.contains(&&it.workflow.name));
            let mut chosen: Vec<(&Cycle, InputIx)> = Vec::new();
            for cycle in cycles {
                let named =
                    cycle.inputs().filter(|&(input, _)| is_named(&cycle.graph.input_name(input), name));
                chosen.extend(named.map(|(input, _)| (cycle, input)));
            }
            if let Some(name) = name.filter(|_| chosen.is_empty()) {
                return Err(Error::NotFound(format!("no input `{name}` is in the cycles chosen")));
            }
            chosen.sort_by_key(|&(cycle, input)| (concern(cycle, input), cycle.key));
            let kept = chosen.len().min(if limit == 0 { DEFAULT_LIMIT } else { limit } as usize);
            let mut list = InputList {
                inputs: chosen[..kept]
                    .iter()
                    .map(|&(cycle, input)| detail(cycle, input, wall_time(), name.is_some()))
                    .collect(),
                omitted: (chosen.len() - kept) as u32,
                histories: Vec::new(),
            };
            for workflow in workflows {
                list.histories.extend(histories(store, workflow, name, history)?);
            }
            Ok(list)
        })
        .await
    }

    pub async fn arrived(&self, request: Announcement) -> Result<AnnouncementReply, Error> {
        let correction = request.correction.map(|what| short_text("the correction", what)).transpose()?;
        let names = match (request.input, request.file) {
            (Some(input), None) => vec![name_of(&input)?],
            (None, Some(file)) => self.inputs_of_file(file.into()).await?,
            _ => return Err(Error::Invalid("name either an `input` or a `file`".into())),
        };
        let mut inputs = Vec::new();
        for (workflow, time, input) in names {
            let id = format!("{workflow}/{}/{input}", time.compact());
            let correction = correction.as_deref().map(str::to_owned);
            if let Reply::Touched(touches) =
                self.command(Command::Announce { workflow, time, input, correction }).await?
            {
                let tell = |it: isotach_engine::Touch| Announced {
                    id: id.clone(),
                    changed: it.reach == Reach::Chosen,
                    text: it.effect,
                };
                inputs.extend(touches.into_iter().map(tell));
            }
        }
        Ok(AnnouncementReply { inputs })
    }

    /// Those of open cycles. If none has the file, those of the first to come, or else of the last that ended.
    async fn inputs_of_file(&self, file: PathBuf) -> Result<Vec<Name>, Error> {
        ensure_valid(file.is_absolute(), "the file's path must be absolute")?;
        let snapshot = self.snapshot().await?;
        self.read(move |_| {
            let mut found: Vec<(&Cycle, InputIx)> = Vec::new();
            for cycle in &snapshot.cycles {
                found.extend(
                    cycle
                        .inputs()
                        .filter(|&(input, _)| is_file_of(cycle, input, &file))
                        .map(|it| (&**cycle, it.0)),
                );
            }
            // A file whose name has no date is every cycle's, and the word is not for those far off.
            let rank = |cycle: &Cycle| match cycle.phase {
                Phase::Open { .. } => (0, 0),
                Phase::Ahead => (1, cycle.key.time.millis()),
                _ => (2, -cycle.key.time.millis()),
            };
            let none = || {
                Error::NotFound(format!(
                    "no open or coming cycle has {} as an input's `file`",
                    file.display()
                ))
            };
            let best = found.iter().map(|(cycle, _)| rank(cycle)).min().ok_or_else(none)?;
            found.retain(|(cycle, _)| rank(cycle) == best);
            Ok(found
                .iter()
                .map(|(it, input)| (it.workflow.name.clone(), it.key.time, it.graph.input_name(*input)))
                .collect())
        })
        .await
    }
}

/// Lower is of more concern to an operator.
fn concern(cycle: &Cycle, input: InputIx) -> u8 {
    let is_odd = cycle.delivery(input).is_some_and(|it| it.shortfall.is_some() || !it.corrections.is_empty());
    match cycle.input(input) {
        InputState::CutOff { .. } => 0,
        InputState::Awaited { .. } if cycle.phase == Phase::Ahead => 4,
        InputState::Awaited { .. } => 2,
        InputState::Arrived { .. } => {
            if is_odd {
                1
            } else {
                3
            }
        }
    }
}

fn is_file_of(cycle: &Cycle, input: InputIx, file: &Path) -> bool {
    let (graph, time) = (&cycle.graph, cycle.key.time);
    let folder = |path: &Path| path.parent()?.canonicalize().ok();
    // The sender may reach the folder by another link.
    let is_same = |own: &Path| {
        own == file
            || own.file_name() == file.file_name() && folder(own).is_some_and(|it| Some(it) == folder(file))
    };
    graph.input_path(&cycle.workflow, input, time).is_some_and(|own| is_same(&own))
        && graph.input_sources(&cycle.workflow, input, time)[0].files == Files::One
}

fn name_of(text: &str) -> Result<Name, Error> {
    match text.splitn(3, '/').collect::<Vec<_>>()[..] {
        [workflow, cycle, input] => Ok((workflow.into(), parse(cycle)?, input.into())),
        _ => Err(Error::Invalid(format!(
            "`{text:.200}` is not workflow/cycle/input, like global/2027010106/obs"
        ))),
    }
}
