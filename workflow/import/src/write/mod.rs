//! From a suite to workflow files that a person would keep.
//!
//! `folds` guesses which numbered siblings are one entry with `each`. Entries are then drafted as if the guess were
//! right, `unify` checks that the members' drafts differ only by their number, and those that do not are
//! taken out of the guess. That changes how others name them, so it is repeated until nothing is taken out.

mod draft;
mod folds;
mod spell;
mod unify;
mod yaml;

use self::draft::Drafter;
use self::folds::Folds;
use self::spell::Speller;
pub(crate) use self::yaml::scalar;
use crate::findings::Findings;
use crate::suite::{Kind, Suite};

/// How every file that an import writes begins, by which a later import knows that it may replace it.
pub const HEADING: &str = "# Imported from ";
const MOST_ROUNDS: usize = 40;

pub(crate) struct Written {
    pub workflows: Vec<(String, String)>,
    pub names: Vec<[String; 3]>,
}

pub(crate) fn write(suite: &Suite, findings: &Findings, folds: bool) -> Written {
    let is_workflow = |&node: &usize| suite.nodes[node].kind == Kind::Workflow && suite.has_tasks(node);
    let workflows: Vec<usize> = (0..suite.nodes.len()).filter(is_workflow).collect();
    let mut folds = if folds { Folds::guess(suite) } else { Folds::default() };
    let mut round = 0;
    let entries = loop {
        let mut drafter = Drafter { suite, folds: &folds, misfits: folds.entangled(suite) };
        let entries: Vec<_> = workflows.iter().map(|&workflow| drafter.entry(workflow)).collect();
        let misfits = drafter.misfits;
        round += 1;
        match misfits.is_empty() {
            true => break entries,
            false if round < MOST_ROUNDS => folds.take_out(&misfits),
            false => folds = Folds::default(),
        }
    };
    let speller = Speller { suite, folds: &folds };
    let name = |task: usize| {
        [
            suite.nodes[task].original.clone(),
            suite.nodes[suite.workflow_of(task)].name.clone(),
            speller.id(task),
        ]
    };
    Written {
        workflows: entries
            .iter()
            .map(|entry| (format!("{}.yaml", entry.name), yaml::file(entry, findings)))
            .collect(),
        names: suite.tasks().map(name).collect(),
    }
}
