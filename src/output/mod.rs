//! Writing to the terminal.
//!
//! A reader may go early, as `head` does. `println!` would then panic, whereas what is written through here is
//! dropped, so that neither what a command does nor its exit code depends on the reader.

pub mod board;
pub mod sparklines;
mod table;
pub mod wording;

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use isotach_workflow::Problems;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde_json::Value;

pub use self::table::{Table, table};

/// Writes `text` and a newline to standard output, with control characters made harmless.
pub fn line(text: impl Display) -> io::Result<()> {
    forgive_closed_pipe(writeln!(io::stdout().lock(), "{}", printable(&text.to_string())))
}

/// Writes `bytes` to standard output as they are, and at once.
pub fn raw(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    forgive_closed_pipe(out.write_all(bytes).and_then(|()| out.flush()))
}

/// As [`line`], to standard error, where a failure to write leaves nobody to tell.
pub fn warn(text: impl Display) {
    let _ = writeln!(io::stderr().lock(), "{}", printable(&text.to_string()));
}

/// Writes one JSON document to standard output.
pub fn json(document: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, document).map_err(io::Error::from);
    forgive_closed_pipe(written.and_then(|()| writeln!(out)).and_then(|()| out.flush()))
}

/// Writes those fields of each row that `columns` names, with commas between.
pub fn csv(columns: &str, rows: &[impl Serialize]) -> anyhow::Result<()> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(columns.split(','))?;
    for row in rows {
        let row = serde_json::to_value(row)?;
        table.write_record(columns.split(',').map(|column| match &row[column] {
            Value::Null => String::new(),
            // A spreadsheet would take it for a formula.
            Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
            Value::String(text) => text.clone(),
            number => number.to_string(),
        }))?;
    }
    Ok(line(String::from_utf8(table.into_inner()?)?.trim_end())?)
}

/// Writes the document or else the text, as `--json` chooses.
pub fn answer<T: Display>(
    as_json: bool,
    document: &impl Serialize,
    text: impl FnOnce() -> T,
) -> io::Result<()> {
    if as_json { json(document) } else { line(text()) }
}

/// Writes what is wrong with a file to standard error.
pub fn problems(problems: &Problems) {
    if !problems.is_empty() {
        let text = if wants_colour(&io::stderr()) { problems.coloured() } else { problems.to_string() };
        let _ = writeln!(io::stderr(), "{text}\n");
    }
}

/// Whether nobody can read standard output any more. A command that follows something asks this, to know when to end.
pub fn has_reader_gone() -> bool {
    // With no event asked for, only an error or a hang-up is reported.
    poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], Some(&Timespec::default())) == Ok(1)
}

/// Whether standard output can be redrawn.
pub fn is_live_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Whether `stream` should get colour.
pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// `text` with every control character but newline and tab written as an escape, so that a name
/// cannot steer the terminal.
pub fn printable(text: &str) -> String {
    escape(text, |c| c.is_control() && !matches!(c, '\n' | '\t'))
}

/// As [`printable`], for a name, in which a newline could pass for a line of ours.
pub fn one_line(text: &str) -> String {
    escape(text, char::is_control)
}

fn escape(text: &str, is_harmful: impl Fn(char) -> bool) -> String {
    let (mut safe, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((at, harmful)) = rest.char_indices().find(|&(_, c)| is_harmful(c)) {
        safe += &rest[..at];
        safe.extend(harmful.escape_default());
        rest = &rest[at + harmful.len_utf8()..];
    }
    safe + rest
}

fn forgive_closed_pipe(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
