//! Reading the folder of workflows again, and going back to an earlier version.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use isotach_engine::Command;
use isotach_proto::client::{ReloadRequest, ReloadResult};
use isotach_workflow::{Problems, Workflow};

use super::checks::ensure_valid;
use super::{Api, Error};
use crate::catalog::{self, Catalog};
use crate::store::{Reader, Write};
use crate::views::{self, Edit};

/// What a reload would do.
struct Proposal {
    edits: Vec<Edit>,
    /// `None` if no file was read.
    problems: Option<Problems>,
    broken: bool,
}

impl Api {
    pub async fn reload_workflows(&self, request: ReloadRequest) -> Result<ReloadResult, Error> {
        if request.dry_run {
            self.changes_nothing();
        }
        // On a task of its own, so that a caller who hangs up cannot leave it half done.
        let api = self.because(&request.reason);
        tokio::spawn(async move { api.reload_alone(request).await }).await?
    }

    async fn reload_alone(&self, request: ReloadRequest) -> Result<ReloadResult, Error> {
        let _alone = self.shared.reloading.lock().await;
        let snapshot = self.snapshot().await?;
        let (catalog, names, rollback) =
            (self.shared.catalog().clone(), request.workflows.clone(), request.rollback);
        let (proposal, changes) = self
            .read(move |store| {
                let proposal =
                    if rollback { earlier(&catalog, &names, store) } else { from_files(&catalog, &names) }?;
                let changes = proposal.edits.iter().map(|edit| views::change(edit, &snapshot)).collect();
                Ok((proposal, changes))
            })
            .await?;
        let preview = digest(&proposal.edits);
        if request.as_previewed.as_ref().is_some_and(|seen| *seen != preview) {
            return Err(Error::Refused(
                "the files have changed since the preview, so nothing was reloaded".into(),
            ));
        }
        let applies = !request.dry_run && !proposal.broken;
        if applies {
            for edit in &proposal.edits {
                self.apply(edit, &request.reason).await?;
            }
        }
        if let Some(problems) = proposal.problems.as_ref().filter(|_| !request.dry_run) {
            let mut catalog = self.shared.catalog();
            catalog.file_errors = catalog::file_errors(problems);
            let was_read =
                |name: &str| request.workflows.is_empty() || request.workflows.iter().any(|it| it == name);
            catalog.kept.retain(|name, _| !(applies && was_read(name)));
        }
        if proposal.broken && !request.dry_run {
            self.audit("reload", Some(&Error::Invalid("the files have errors".into()))).await;
        }
        Ok(ReloadResult {
            applied: applies && !proposal.edits.is_empty(),
            broken: proposal.broken,
            problems: proposal
                .problems
                .filter(|it| !it.is_empty())
                .map(|it| it.to_string())
                .unwrap_or_default(),
            changes,
            preview,
        })
    }

    /// The store comes first: after a crash between the two, the next start ends up at the same version.
    async fn apply(&self, edit: &Edit, reason: &str) -> Result<(), Error> {
        let workflow = edit.workflow().clone();
        let (name, scheduled) = (workflow.name.clone(), !matches!(edit, Edit::Removed(_)));
        let (what, write) = match edit {
            Edit::RolledBack { .. } => ("roll back", Some(Write::Rollback(name.clone()))),
            Edit::Removed(_) => ("remove", None),
            _ => ("reload", Some(Write::WorkflowFile(workflow.clone()))),
        };
        self.save(write.into_iter().collect()).await?;
        let (command, deed) = (
            Command::Load { workflow: workflow.clone(), scheduled },
            self.deed(format!("{what} workflow {name}")),
        );
        self.tell_of(&deed.what, reason);
        self.send_as(command, None, deed).await?;

        let mut catalog = self.shared.catalog();
        match catalog.workflows.iter_mut().find(|other| other.name == name) {
            Some(old) => *old = workflow,
            None => catalog.workflows.push(workflow),
        }
        catalog.removed.retain(|other| *other != name);
        catalog.removed.extend((!scheduled).then(|| name.clone()));
        if matches!(edit, Edit::RolledBack { .. }) {
            catalog.kept.insert(name, catalog::ROLLED_BACK);
        }
        Ok(())
    }
}

/// With `names`, errors in other workflows' files do not stand in the way.
fn from_files(catalog: &Catalog, names: &[String]) -> Result<Proposal, Error> {
    let no_folder = || Error::Refused("this scheduler was not started with a folder of workflows".into());
    let found = crate::load_as_authors(catalog.folder.as_deref().ok_or_else(no_folder)?);
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|own| own == name);
    let loaded: Vec<Arc<Workflow>> = found.workflows.into_iter().map(Arc::new).collect();
    let (mut edits, mut broken) = (Vec::new(), names.is_empty() && found.problems.has_errors());
    for name in
        names.iter().filter(|name| catalog.find(name).is_none() && loaded.iter().all(|it| *it.name != **name))
    {
        broken = found.problems.has_errors().then_some(true).ok_or_else(|| catalog.unknown(name))?;
    }
    for new in loaded.iter().filter(|new| is_wanted(&new.name)) {
        crate::authors::account_of(new).map_err(Error::Refused)?;
        broken |=
            new.includes.iter().chain([&new.path]).any(|file| catalog::has_errors_in(&found.problems, file));
        match catalog.find(&new.name).filter(|old| !catalog.removed.contains(&old.name)) {
            Some(old) if old.texts == new.texts => {}
            Some(old) => edits.push(Edit::Changed { old: old.clone(), new: new.clone() }),
            None => edits.push(Edit::Added(new.clone())),
        }
    }
    let running =
        catalog.workflows.iter().filter(|old| is_wanted(&old.name) && !catalog.removed.contains(&old.name));
    for old in running.filter(|old| loaded.iter().all(|new| new.name != old.name)) {
        // While any file fails to load, that may be where it is.
        match found.problems.has_errors() {
            true => broken = true,
            false => edits.push(Edit::Removed(old.clone())),
        }
    }
    Ok(Proposal { edits, problems: Some(found.problems), broken })
}

fn earlier(catalog: &Catalog, names: &[String], store: Reader) -> Result<Proposal, Error> {
    ensure_valid(names.len() == 1, "name the one workflow to roll back")?;
    let name = &names[0];
    let old = catalog.find(name).ok_or_else(|| catalog.unknown(name))?.clone();
    if catalog.folder.is_none() || catalog.removed.contains(&old.name) {
        return Err(Error::Refused(format!("`{name}` is not running from a folder of workflows")));
    }
    let before = store.versions(name)?.into_iter().filter(|version| !version.undone).nth(1);
    let before = before.ok_or_else(|| Error::Refused(format!("no earlier version of `{name}` is kept")))?;
    let loaded = before
        .load()
        .map_err(|problems| Error::Refused(format!("the earlier version no longer loads:\n{problems}")))?;
    Ok(Proposal { edits: vec![Edit::RolledBack { old, new: loaded.into() }], problems: None, broken: false })
}

fn digest(edits: &[Edit]) -> String {
    let mut hasher = DefaultHasher::new();
    edits.iter().for_each(|edit| (edit.kind(), &edit.workflow().texts.files).hash(&mut hasher));
    hasher.finish().to_string()
}
