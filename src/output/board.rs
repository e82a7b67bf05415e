//! A text that is kept up to date: drawn in place on a terminal, and printed when it changes in a pipe.

use std::io;
use std::time::Duration;

use anyhow::Result;
use console::{Term, measure_text_width, style};

use crate::{Usage, output};

const REFRESH: Duration = Duration::from_secs(1);
const HOME: &str = "\x1b[H";
const CLEAR_REST_OF_LINE: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";

/// Runs until it is interrupted or unread. It leaves the terminal's modes alone, so there is nothing to restore.
/// The first line of a text is its heading, whose change alone is no news.
pub fn watch(mut look: impl FnMut() -> Result<String>) -> Result<()> {
    let mut text = look()?;
    let size = || Term::stdout().size_checked().filter(|_| output::is_live_terminal());
    if let Some((rows, _)) = size() {
        // What was on the screen scrolls away and is not lost.
        output::raw("\n".repeat(rows.into()).as_bytes())?;
    }
    let mut shown = None;
    while !output::has_reader_gone() {
        let body = text.split_once('\n').map(|(_, body)| body.to_owned());
        match size() {
            Some((rows, columns)) => draw(&text, rows.into(), columns.into())?,
            None if shown.as_ref() != Some(&body) => output::line(format_args!("{text}\n"))?,
            None => {}
        }
        shown = Some(body);
        std::thread::sleep(REFRESH);
        // What was last seen may be stale, so it is not left standing.
        text = match look() {
            Err(error) if !error.is::<Usage>() => format!("No status\nALARM: {error:#}"),
            text => text?,
        };
    }
    Ok(())
}

fn draw(text: &str, rows: usize, columns: usize) -> io::Result<()> {
    let (text, mut room) = (output::printable(text), rows.saturating_sub(3));
    // The terminal wraps a long line, which then takes more rows.
    let fits = |line: &&str| {
        room.checked_sub(measure_text_width(line) / columns.max(1) + 1).map(|left| room = left).is_some()
    };
    let shown: Vec<_> = text.lines().take_while(fits).collect();
    let foot = match text.lines().count() - shown.len() {
        0 => "Ctrl-C ends this.".into(),
        hidden => format!("{hidden} more lines do not fit: name a workflow. Ctrl-C ends this."),
    };
    let mut frame = String::from(HOME);
    for line in shown.into_iter().chain([&*foot]) {
        let plain = style(line);
        let painted = match line {
            _ if !output::wants_colour(&io::stdout()) => plain,
            _ if line.starts_with("ALARM") => plain.red().bold(),
            _ if line.starts_with("Alarm") => plain.yellow(),
            _ if line.starts_with(' ') => plain,
            _ => plain.bold(),
        };
        frame += &format!("{painted} {CLEAR_REST_OF_LINE}\n");
    }
    output::raw((frame + CLEAR_BELOW).as_bytes())
}
