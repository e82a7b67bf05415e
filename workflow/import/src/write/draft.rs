//! The entries of a workflow file as text, before they are laid out.

use rustc_hash::FxHashSet;

use super::folds::{Fold, Folds};
use super::spell::Speller;
use super::unify::unify;
use crate::condition::Condition;
use crate::suite::{Kind, Suite};

pub(super) struct Entry {
    pub name: String,
    pub kind: Kind,
    pub fields: Vec<Field>,
    pub children: Vec<Entry>,
    /// The nodes whose notes are marked here.
    pub nodes: Vec<usize>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Field {
    pub role: Role,
    pub key: String,
    pub text: String,
}

/// Says how a field's text is quoted, and how a parameter can stand in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Yaml,
    Script,
    Path,
    Variable,
    /// With a line for each part that must hold.
    Condition,
    /// As `Condition`, for the hours in the key.
    NeedsByHour,
}

pub(super) struct Drafter<'s> {
    pub suite: &'s Suite,
    pub folds: &'s Folds,
    /// The nodes that turned out not to fit their fold.
    pub misfits: FxHashSet<usize>,
}

impl Drafter<'_> {
    pub fn entry(&mut self, index: usize) -> Entry {
        let (suite, node) = (self.suite, &self.suite.nodes[index]);
        let mut entry = Entry {
            name: node.name.clone(),
            kind: node.kind,
            fields: self.fields(index),
            children: Vec::new(),
            nodes: vec![index],
        };
        for &child in &node.children {
            match self.folds.of(child) {
                Some((fold, 0)) => entry.children.push(self.folded(fold)),
                Some(_) => {}
                None if suite.nodes[child].kind == Kind::Input || suite.has_tasks(child) => {
                    entry.children.push(self.entry(child))
                }
                None => entry.nodes.extend(suite.downwards(child)),
            }
        }
        entry
    }

    fn folded(&mut self, fold: &Fold) -> Entry {
        let members = fold.members.iter().map(|member| self.entry(member.node)).collect();
        let mut entry = unify(fold, members, &mut self.misfits);
        entry.name.clone_from(&fold.name);
        entry.fields.insert(0, Field { role: Role::Yaml, key: "each".into(), text: fold.each() });
        entry
    }

    fn fields(&self, index: usize) -> Vec<Field> {
        let (node, speller) = (&self.suite.nodes[index], Speller { suite: self.suite, folds: self.folds });
        let mut fields = Vec::new();
        let mut add = |role, key: &str, text: String| fields.push(Field { role, key: key.to_owned(), text });
        let spelt = |condition| speller.parts(index, condition).join("\n");
        if node.needs != Condition::True {
            add(Role::Condition, "needs", spelt(&node.needs));
        }
        if node.skip_if != Condition::False {
            add(Role::Condition, "skip_if", spelt(&node.skip_if));
        }
        node.file.iter().for_each(|file| add(Role::Path, "file", file.clone()));
        node.run.iter().for_each(|run| add(Role::Script, "run", run.clone()));
        node.keys.iter().for_each(|(key, yaml)| add(Role::Yaml, key, yaml.clone()));
        for (hours, needs) in &node.needs_by_hour {
            let hours: Vec<String> = hours.iter().map(|hour| format!("{hour:02}")).collect();
            add(Role::NeedsByHour, &hours.join(","), spelt(needs));
        }
        node.env.iter().for_each(|(name, value)| add(Role::Variable, name, value.clone()));
        fields
    }
}
