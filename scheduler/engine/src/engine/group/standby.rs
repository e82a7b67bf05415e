//! How a workflow stands between its two pools: as data, in words, and as alarms.

use std::fmt;
use std::sync::Arc;

use isotach_workflow::{Span, Time};

use crate::alarms::{Kind, Severity, Trouble};
use crate::{Engine, Place, Presence, Stay, WorkflowId};

#[derive(Clone, Debug)]
pub struct Standby {
    pub workflow: Arc<str>,
    pub stay: Stay,
    /// Where it runs, and where a switch would take it.
    pub here: Place,
    pub there: Place,
    pub(super) shares_files: bool,
    pub(super) needs_files: bool,
    /// A cycle has ended since its restart files were last copied.
    pub(super) is_behind: bool,
    pub(super) can_copy: bool,
    pub(super) here_is_up: bool,
    pub(super) here_is_lost: bool,
    pub(super) there_is_up: bool,
    pub(super) on_loss: bool,
}

/// How a pool as a whole is heard from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contact {
    /// Some node is connected.
    Up,
    /// None is, but not all are known to be gone.
    Unheard,
    Lost,
}

impl Engine {
    /// Of the workflows that have a backup pool.
    pub fn standbys(&self) -> Vec<Standby> {
        (0..self.calendars.len() as u32).filter_map(|id| self.standby(WorkflowId(id))).collect()
    }

    /// A workflow that is away stays there, and can come back, whatever a reload does to its `backup`.
    pub(super) fn standby(&self, id: WorkflowId) -> Option<Standby> {
        let (calendar, group) = (&self.calendars[id.index()], &self.settings.group);
        let (workflow, backup) = (&calendar.workflow, calendar.workflow.backup.as_ref());
        let (here, there) = match calendar.stay.as_ref().and_then(|stay| stay.away.as_ref()) {
            Some(away) => (away.at.clone(), Place::own(away.primary.clone())),
            None => backup.map(|backup| {
                let there = Place { folder: backup.folder.clone(), ..Place::own(backup.pool.clone()) };
                (Place::own(backup.primary.clone()), there)
            })?,
        };
        let stay = calendar.stay.as_deref().cloned().unwrap_or_default();
        let shares_files = group.share_files(&here.pool, &there.pool) && here.folder == there.folder;
        let needs_files = !shares_files && workflow.restart_files(Time::EPOCH).next().is_some();
        let is_current =
            stay.copied.as_ref().is_some_and(|it| it.cycles_ended == stay.cycles_ended && it.to == there);
        let contact = self.contact_with(&here.pool);
        Some(Standby {
            workflow: workflow.name.clone(),
            shares_files,
            needs_files,
            is_behind: needs_files && !is_current,
            can_copy: group.pool(&there.pool).is_some_and(|pool| pool.copy.is_some()),
            here_is_up: contact == Contact::Up,
            here_is_lost: contact == Contact::Lost,
            there_is_up: self.contact_with(&there.pool) == Contact::Up,
            on_loss: backup.is_some_and(|backup| backup.on_loss),
            stay,
            here,
            there,
        })
    }

    fn contact_with(&self, pool: &str) -> Contact {
        let Some(id) = self.pool_id(Some(pool)) else { return Contact::Unheard };
        let state = &self.pools[id.index()];
        let presences = || self.agents_in(pool).map(|(_, node)| node.presence);
        let is_gone = |presence| matches!(presence, Presence::Lost { .. } | Presence::Fenced);
        if !state.occupancy.sizes().usable().is_empty() && !self.lacks_bridge(id) {
            Contact::Up
        } else if state.batch.as_ref().is_some_and(|batch| batch.is_down()) {
            Contact::Lost
        } else if presences().any(|it| it == Presence::Connected) {
            Contact::Up
        } else if presences().next().is_some() && presences().all(is_gone) {
            Contact::Lost
        } else {
            Contact::Unheard
        }
    }
}

impl Stay {
    /// Whether this cycle's tasks wait for a switch.
    pub(crate) fn holds(&self, cycle: Time) -> bool {
        self.switch.is_some_and(|switch| Some(cycle) > switch.after)
    }
}

impl Standby {
    /// Going back is always an operator's decision, so a pool that comes and goes moves nothing twice.
    pub(super) fn switches_for_loss(&self) -> bool {
        self.here_is_lost && self.there_is_up && self.on_loss && !self.is_behind && self.stay.away.is_none()
    }

    /// Whether there is more to say than that its backup is ready.
    pub fn is_notable(&self) -> bool {
        self.stay.switch.is_some() || self.trouble().is_some()
    }

    pub(super) fn state_of_files(&self) -> String {
        let (there, copied) = (&self.there.pool, self.stay.copied.as_ref().filter(|it| it.to == self.there));
        match (copied, &self.stay.ferry.setback) {
            _ if self.shares_files => format!("{there} sees the same files"),
            _ if !self.needs_files => "it declares no restart files".into(),
            _ if !self.is_behind => format!("{there} has its latest restart files"),
            _ if !self.can_copy => {
                format!("its restart files are not on {there}, which has no `copy` in the pools file")
            }
            (_, Some(setback)) => format!("its latest restart files {setback}"),
            _ if self.stay.ferry.trip.is_some() => {
                format!("its latest restart files are on their way to {there}")
            }
            (Some(copied), _) => {
                format!("{there} has its restart files only as of {}", copied.at.nearest_second())
            }
            (None, _) => format!("its restart files are not on {there} yet"),
        }
    }

    pub fn trouble(&self) -> Option<Trouble> {
        let (name, here, there) = (&self.workflow, &self.here.pool, &self.there.pool);
        let back = if self.stay.away.is_some() { " --back" } else { "" };
        let is_stuck = !self.can_copy || self.stay.ferry.setback.is_some() || !self.there_is_up;
        let (key, severity, remedy) = if self.here_is_lost && !self.switches_for_loss() {
            let remedy = format!(
                "Bring {here} back, or see what `isotach switch {name}{back} --now --dry-run` would do."
            );
            ("stranded", Severity::Critical, remedy)
        } else if self.stay.away.is_some() {
            (
                "away",
                Severity::Warning,
                format!("When {there} is fit for it: `isotach switch {name} --back`."),
            )
        } else if self.is_behind && is_stuck {
            (
                "behind",
                Severity::Warning,
                format!("Until they are there, the loss of {here} does not switch it to {there}."),
            )
        } else {
            return None;
        };
        let trouble = Trouble::new(format!("backup:{name}/{key}"), Kind::Backup, severity, self.to_string());
        // Nodes take a moment to find a scheduler that has just started.
        let confirm = Span::from_secs(if key == "behind" { 10 } else { 0 });
        Some(Trouble { workflow: Some(name.clone()), remedy, confirm, ..trouble })
    }
}

impl fmt::Display for Standby {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, here, there) = (&self.workflow, &self.here.pool, &self.there.pool);
        match &self.stay.away {
            Some(away) => {
                let cause = if away.for_loss {
                    format!("{there} was lost")
                } else {
                    "an operator switched it".into()
                };
                write!(
                    f,
                    "{name} runs on its backup pool {here}, since {cause} at {}",
                    away.since.nearest_second()
                )?;
            }
            None => write!(f, "{name} runs on {here}, with {there} as its backup")?,
        }
        if self.here_is_lost {
            write!(f, "; every node of {here} is lost")?;
        }
        if !self.there_is_up {
            write!(f, "; no node of {there} is up")?;
        }
        match self.stay.switch.map(|switch| switch.after) {
            Some(Some(cycle)) => write!(f, "; it switches to {there} once {} has ended", cycle.compact())?,
            Some(None) => write!(f, "; it is switching to {there}")?,
            None => {}
        }
        write!(f, "; {}", self.state_of_files())
    }
}
