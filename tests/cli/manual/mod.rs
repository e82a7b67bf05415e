//! The manual says what is so. That its commands parse is tested beside the parser, in `src/commands/manual`.

mod guides;
mod page;
mod reader;
mod references;
mod runbook;

use std::path::Path;

use page::{Page, Part, ROOT};

use crate::support::Sandbox;

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links() {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let is_wanted = |part: &Part| matches!(part, Part::Heading(text) if anchor(text) == wanted);
            if !Path::new(ROOT).join(&target).exists()
                || !wanted.is_empty() && !Page::read(&target).parts.iter().any(is_wanted)
            {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = Page::read("README.md");
    for page in Page::all().iter().filter(|page| page.path.starts_with("docs")) {
        assert!(readme.links().any(|link| page.path == Path::new(link)), "{} is not", page.path.display());
    }
}

#[test]
fn every_workflow_passes_the_check_without_a_warning() {
    let (sandbox, mut count) = (Sandbox::new(), 0);
    for page in Page::all() {
        for block in page.blocks("yaml") {
            let has = |key: &str| block.lines().any(|line| line.starts_with(key));
            let is_overlay = has("workflows:");
            if is_overlay || !["tasks:", "inputs:", "restart_files:", "backup:"].into_iter().any(has) {
                continue;
            }
            // An excerpt gets what it leaves out.
            let rest = [("name:", "excerpt"), ("cycles:", "{every: 6h}"), ("tasks:", "{a: {run: x}}")];
            let rest = rest.iter().filter(|(key, _)| !has(key));
            let rest: String = rest.map(|(key, value)| format!("{key} {value}\n")).collect();
            sandbox.write("example.yaml", format!("{block}{rest}"));
            let found = sandbox.run(&["check", "example.yaml"]);
            assert!(found.code == Some(0) && found.stderr.is_empty(), "{:?}: {}", page.path, found.stderr);
            count += 1;
        }
    }
    assert!(count > 15, "only {count} workflows were found");
}
