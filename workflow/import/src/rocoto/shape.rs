//! Mistakes that Rocoto's schema refuses, and that would otherwise loosen a task's needs unseen.

use super::element::{Element, Flaw};

/// `root`'s depth has been checked.
pub(super) fn check(root: &Element) -> Result<(), Flaw> {
    attributes(root)?;
    parts(root)?;
    root.children().try_for_each(|child| check(&child))
}

fn attributes(element: &Element) -> Result<(), Flaw> {
    let known: &[&str] = match element.tag() {
        "task" => &["name", "cycledefs", "maxtries", "throttle", "final"],
        "metatask" => &["name", "mode", "throttle"],
        "taskdep" => &["task", "cycle_offset", "state"],
        "metataskdep" => &["metatask", "cycle_offset", "state", "threshold"],
        "datadep" => &["age", "minsize"],
        "cycleexistdep" => &["cycle_offset"],
        "cyclestr" => &["offset"],
        _ => return Ok(()),
    };
    match element.node.attributes().map(|attribute| attribute.name()).find(|name| !known.contains(name)) {
        Some(name) => {
            Err(element.flaw(format!("<{}> has no `{name}`: it takes {}", element.tag(), known.join(", "))))
        }
        None => Ok(()),
    }
}

fn parts(element: &Element) -> Result<(), Flaw> {
    match (element.tag(), element.children().count()) {
        ("task", _) => match element.children().filter(|child| child.tag() == "dependency").nth(1) {
            Some(second) => Err(second.flaw("a task has one <dependency>: join them with <and>")),
            None => Ok(()),
        },
        ("not", 0 | 2..) => Err(element.flaw("<not> takes exactly one dependency")),
        (tag @ ("and" | "or" | "nand" | "nor" | "xor" | "some"), 0) => {
            Err(element.flaw(format!("this <{tag}> holds no dependency")))
        }
        ("dependency", 0) if !element.text().is_empty() => {
            Err(element.flaw("a <dependency> holds an element such as <taskdep>, not text"))
        }
        _ => Ok(()),
    }
}
