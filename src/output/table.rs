//! Plain columns. Rows are held as one text, so that a million of them cost little more than their letters.

use std::iter::repeat_n;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::one_line;

const GAP: usize = 2;

#[derive(Default)]
pub struct Table {
    /// A tab ends each cell and a newline each row. Cells hold neither.
    text: String,
    widths: Vec<usize>,
}

impl Table {
    pub fn add(&mut self, row: impl IntoIterator<Item = impl AsRef<str>>) {
        for (column, cell) in row.into_iter().enumerate() {
            let (cell, from) = (cell.as_ref(), self.text.len());
            match cell.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                true => self.text += cell,
                false => self.text += &one_line(cell),
            }
            self.widen(column, width(&self.text[from..]));
            self.text.push('\t');
        }
        self.text.push('\n');
    }

    pub fn append(&mut self, rows: Table) {
        self.text += &rows.text;
        rows.widths.into_iter().enumerate().for_each(|(column, width)| self.widen(column, width));
    }

    /// Each row begins with `lead`, which is to hold the newline. The columns in `numeric` are set to the right.
    pub fn write(&self, out: &mut String, lead: &str, numeric: Range<usize>) {
        for row in self.text.split_terminator('\n') {
            *out += lead;
            let (from, mut owed) = (out.len(), 0);
            for (column, cell) in row.split_terminator('\t').enumerate() {
                let spare = self.widths[column] - width(cell);
                let before = if numeric.contains(&column) { spare } else { 0 };
                out.extend(repeat_n(' ', owed + before));
                *out += cell;
                owed = spare - before + GAP;
            }
            out.truncate(from + out[from..].trim_end().len());
        }
    }

    fn widen(&mut self, column: usize, width: usize) {
        if column == self.widths.len() {
            self.widths.push(1);
        }
        self.widths[column] = self.widths[column].max(width);
    }
}

/// Plain columns, with those in `numeric` set to the right. `header` may be empty.
pub fn table(header: &[&str], numeric: Range<usize>, rows: Vec<Vec<String>>) -> String {
    let mut table = Table::default();
    if !header.is_empty() {
        table.add(header);
    }
    rows.into_iter().for_each(|row| table.add(row));
    let mut text = String::new();
    table.write(&mut text, "\n", numeric);
    text.strip_prefix('\n').unwrap_or_default().into()
}

fn width(cell: &str) -> usize {
    if cell.is_ascii() { cell.len() } else { cell.width() }
}
