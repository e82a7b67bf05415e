//! Lays entries out as YAML: on one line where that is short, with notes as comments above them.

use std::collections::{BTreeMap, BTreeSet};

use super::HEADING;
use super::draft::{Entry, Field, Role};
use crate::findings::Findings;
use crate::suite::Kind;

const WIDTH: usize = 120;
const MOST_LINES_NAMED: usize = 6;

pub(super) fn file(workflow: &Entry, findings: &Findings) -> String {
    let source = findings.main_file().file_name().unwrap_or_default().to_string_lossy();
    let mut page = Page { text: String::new(), findings };
    page.comment(
        0,
        &format!("{}{source} by `isotach import`. Importing again replaces this file:", &HEADING[2..]),
    );
    page.comment(0, &format!("keep run times, deadlines and other changes in {}.", crate::OVERLAY));
    page.marks(0, workflow);
    page.line(0, &format!("name: {}", scalar(&workflow.name)));
    page.fields(0, &workflow.fields.iter().collect::<Vec<_>>());
    for (heading, wanted) in [("inputs:", true), ("tasks:", false)] {
        let mut entries =
            workflow.children.iter().filter(|child| (child.kind == Kind::Input) == wanted).peekable();
        if entries.peek().is_some() {
            page.line(0, &format!("\n{heading}"));
            entries.for_each(|entry| page.entry(2, entry, None));
        }
    }
    page.text
}

/// `text` as a YAML value that is also safe within brackets.
pub(crate) fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric() || "_./".contains(c))
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_./-+= >%".contains(c))
        && !text.ends_with(' ')
        && !text.eq_ignore_ascii_case("null");
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted += "\\n",
            _ if c.is_control()
                || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') =>
            {
                quoted += &format!("\\u{:04x}", u32::from(c));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

struct Page<'f> {
    text: String,
    findings: &'f Findings,
}

impl Page<'_> {
    fn entry(&mut self, indent: usize, entry: &Entry, inherited: Option<&Field>) {
        self.marks(indent, entry);
        let run = shared_run(entry);
        let own = entry
            .fields
            .iter()
            .filter(|field| field.role != Role::Script)
            .chain(run.filter(|&run| Some(run) != inherited));
        let mut fields: Vec<&Field> = own.collect();
        fields.sort_by_key(|field| {
            (field.key != "each", field.role != Role::Condition, field.role != Role::Script)
        });
        let name = scalar(&entry.name);
        if entry.children.is_empty() && fields.iter().all(|field| field.role != Role::NeedsByHour) {
            let (variables, keys): (Vec<&Field>, Vec<&Field>) =
                fields.iter().partition(|field| field.role == Role::Variable);
            let env = (!variables.is_empty()).then(|| format!("env: {}", flow(&variables)));
            let line = format!(
                "{name}: {{{}}}",
                keys.into_iter().map(pair).chain(env).collect::<Vec<_>>().join(", ")
            );
            if indent + line.len() <= WIDTH || fields.is_empty() {
                return self.line(indent, &line);
            }
        }
        self.line(indent, &format!("{name}:"));
        self.fields(indent + 2, &fields);
        if !entry.children.is_empty() {
            self.line(indent + 2, "tasks:");
            entry.children.iter().for_each(|child| self.entry(indent + 4, child, run.or(inherited)));
        }
    }

    fn fields(&mut self, indent: usize, fields: &[&Field]) {
        let of = |role| fields.iter().copied().filter(|field| field.role == role).collect::<Vec<_>>();
        for field in fields.iter().filter(|field| !matches!(field.role, Role::Variable | Role::NeedsByHour)) {
            let line = pair(field);
            match field.role {
                _ if indent + line.len() <= WIDTH => self.line(indent, &line),
                Role::Condition if field.text.contains('\n') => {
                    self.line(indent, &format!("{}:", field.key));
                    field.text.lines().for_each(|part| self.line(indent + 2, &format!("- {}", scalar(part))));
                }
                Role::Yaml if !field.text.contains('"') => self.wrapped(indent, &line),
                _ => self.line(indent, &line),
            }
        }
        let by_hour = of(Role::NeedsByHour);
        if !by_hour.is_empty() {
            self.line(indent, "by_hour:");
            by_hour.iter().for_each(|field| {
                self.line(indent + 2, &format!("\"{}\": {{needs: {}}}", field.key, value(field)))
            });
        }
        let variables = of(Role::Variable);
        match flow(&variables) {
            _ if variables.is_empty() => {}
            env if indent + env.len() + 5 <= WIDTH => self.line(indent, &format!("env: {env}")),
            _ => {
                self.line(indent, "env:");
                variables.into_iter().for_each(|variable| self.line(indent + 2, &pair(variable)));
            }
        }
    }

    /// Breaks a long list after its commas.
    fn wrapped(&mut self, indent: usize, text: &str) {
        let (mut line, mut margin) = (String::new(), indent);
        for piece in text.split_inclusive(", ") {
            if !line.is_empty() && margin + line.len() + piece.len() > WIDTH {
                self.line(margin, std::mem::take(&mut line).trim_end());
                margin = indent + 2;
            }
            line += piece;
        }
        self.line(margin, &line);
    }

    fn marks(&mut self, indent: usize, entry: &Entry) {
        let mut lines: BTreeMap<_, BTreeSet<usize>> = BTreeMap::new();
        for note in entry.nodes.iter().flat_map(|&node| self.findings.marks(node)) {
            lines.entry((note.fate, &note.message, &note.file)).or_default().insert(note.line);
        }
        for ((fate, message, file), lines) in lines {
            let named: Vec<String> = lines.iter().take(MOST_LINES_NAMED).map(usize::to_string).collect();
            let more = if lines.len() > named.len() { ", ..." } else { "" };
            let file = std::path::Path::new(file).file_name().unwrap_or_default().display();
            self.comment(indent, &format!("{file}:{}{more}: {}: {message}", named.join(", "), fate.words()));
        }
    }

    fn comment(&mut self, indent: usize, text: &str) {
        let is_unsafe = |c: char| c.is_control() || c > '\u{2027}';
        self.line(indent, &format!("# {}", text.replace(is_unsafe, " ")));
    }

    fn line(&mut self, indent: usize, text: &str) {
        self.text.extend(std::iter::repeat_n(' ', indent));
        self.text.extend([text, "\n"]);
    }
}

/// The entry's script, or that which all its tasks have alike.
fn shared_run(entry: &Entry) -> Option<&Field> {
    entry.fields.iter().find(|field| field.role == Role::Script).or_else(|| {
        let first = shared_run(entry.children.first()?)?;
        entry.children[1..].iter().all(|child| shared_run(child) == Some(first)).then_some(first)
    })
}

fn value(field: &Field) -> String {
    match field.role {
        Role::Yaml => field.text.clone(),
        Role::Condition | Role::NeedsByHour if field.text.contains('\n') => {
            format!("[{}]", field.text.lines().map(scalar).collect::<Vec<_>>().join(", "))
        }
        _ => scalar(&field.text),
    }
}

fn pair(field: &Field) -> String {
    format!("{}: {}", scalar(&field.key), value(field))
}

fn flow(fields: &[&Field]) -> String {
    format!("{{{}}}", fields.iter().copied().map(pair).collect::<Vec<_>>().join(", "))
}
