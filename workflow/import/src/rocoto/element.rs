//! An XML element as one pass of the metatasks around it sees it, and the cycle strings in its text.

use std::rc::Rc;

use isotach_workflow::{Span, Time};

use super::entities::Flat;
use crate::findings::{At, Construct};
use crate::suite::{colon_time, literal};

const WORDS: &str = "workflow log cycledef metatask var task command account queue partition cores nodes nodesize walltime memory \
    jobname deadline join stdout stderr native envar dependency hangdependency rewind shared exclusive and or not nand nor xor some \
    taskdep metataskdep datadep timedep cycleexistdep taskvalid streq strneq true false sh rb";

/// A mistake in the source.
pub(super) type Flaw = (At, String);

#[derive(Clone)]
pub(super) struct Element<'x> {
    pub node: roxmltree::Node<'x, 'x>,
    pub flat: &'x Flat,
    /// Each `#name#` with its value, the innermost metatask's first.
    pub variables: Rc<[(String, String)]>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Piece {
    Text(String),
    /// The cycle, moved, in a strftime format.
    Time(Span, String),
}

impl<'x> Element<'x> {
    pub fn tag(&self) -> &'x str {
        self.node.tag_name().name()
    }

    pub fn construct(&self) -> Construct {
        let word = WORDS.split(' ').find(|word| *word == self.tag()).unwrap_or("other");
        Construct { at: self.flat.origin(self.node.range().start), word }
    }

    pub fn flaw(&self, message: impl Into<String>) -> Flaw {
        (self.construct().at, message.into())
    }

    pub fn children(&self) -> impl Iterator<Item = Element<'x>> + '_ {
        self.node.children().filter(|node| node.is_element()).map(|node| Element { node, ..self.clone() })
    }

    pub fn child(&self, tag: &str) -> Result<Element<'x>, Flaw> {
        self.children()
            .find(|child| child.tag() == tag)
            .ok_or_else(|| self.flaw(format!("this <{}> has no <{tag}>", self.tag())))
    }

    pub fn attribute(&self, name: &str) -> Option<String> {
        self.node.attribute(name).map(|value| self.filled(value.trim()))
    }

    pub fn required(&self, name: &str) -> Result<String, Flaw> {
        self.attribute(name).ok_or_else(|| self.flaw(format!("this <{}> has no `{name}`", self.tag())))
    }

    pub fn count(&self, name: &str) -> Result<Option<u64>, Flaw> {
        self.attribute(name).map(|text| self.number(&text)).transpose()
    }

    pub fn number(&self, text: &str) -> Result<u64, Flaw> {
        let number =
            text.trim().parse::<u64>().map_err(|_| self.flaw(format!("`{text}` is not a whole number")))?;
        Ok(number.min(1_000_000))
    }

    pub fn span(&self, name: &str) -> Result<Option<Span>, Flaw> {
        self.attribute(name).filter(|text| !text.is_empty()).map(|text| self.duration(&text)).transpose()
    }

    pub fn duration(&self, text: &str) -> Result<Span, Flaw> {
        let length = colon_time(text.trim().trim_start_matches('-'), &[1, 60, 3600, 86_400]);
        let length =
            length.ok_or_else(|| self.flaw(format!("`{text}` is not a length of time like 01:30:00")))?;
        Ok(if text.trim().starts_with('-') { -length } else { length })
    }

    /// Without regard to cycle strings.
    pub fn text(&self) -> String {
        let texts = self.node.descendants().filter(|node| node.is_text()).filter_map(|node| node.text());
        self.filled(texts.collect::<String>().trim())
    }

    /// Its text and cycle strings, without the space around them.
    pub fn pieces(&self) -> Result<Vec<Piece>, Flaw> {
        let mut pieces = Vec::new();
        for node in self.node.children() {
            let child = Element { node, ..self.clone() };
            if node.is_text() {
                add_text(&mut pieces, &self.filled(node.text().unwrap_or_default()));
            } else if node.has_tag_name("cyclestr") {
                child.add_cycle_string(&mut pieces)?;
            } else if node.is_element() {
                return Err(child.flaw(format!("<{}> cannot stand inside <{}>", child.tag(), self.tag())));
            }
        }
        if let Some(Piece::Text(first)) = pieces.first_mut() {
            *first = first.trim_start().to_owned();
        }
        if let Some(Piece::Text(last)) = pieces.last_mut() {
            last.truncate(last.trim_end().len());
        }
        pieces.retain(|piece| *piece != Piece::Text(String::new()));
        Ok(pieces)
    }

    fn add_cycle_string(&self, pieces: &mut Vec<Piece>) -> Result<(), Flaw> {
        let offset = self.span("offset")?.unwrap_or_default();
        let text = self.filled(
            &self
                .node
                .children()
                .filter(|node| node.is_text())
                .filter_map(|node| node.text())
                .collect::<String>(),
        );
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once('@') {
            add_text(pieces, before);
            let flag = after.get(..if after.starts_with('^') { 2 } else { 1 }).unwrap_or_default();
            rest = &after[flag.len()..];
            let format = match flag {
                "x" => "%m/%d/%y".to_owned(),
                "X" => "%H:%M:%S".to_owned(),
                "c" => "%a %b %e %H:%M:%S %Y".to_owned(),
                _ => format!("%{flag}"),
            };
            let is_known =
                flag.ends_with(|c: char| c.is_ascii_alphabetic()) && Time::EPOCH.format(&format).is_some();
            match pieces.last_mut() {
                _ if flag == "@" => add_text(pieces, "@"),
                _ if flag == "Z" => add_text(pieces, "UTC"),
                _ if !is_known => add_text(pieces, &format!("@{flag}")),
                Some(Piece::Time(same, earlier)) if *same == offset => *earlier += &format,
                _ => pieces.push(Piece::Time(offset, format)),
            }
        }
        add_text(pieces, rest);
        Ok(())
    }

    fn filled(&self, text: &str) -> String {
        let fill = |text: String, (name, value): &(String, String)| {
            if text.len() < 1 << 20 && text.contains(name) { text.replace(name, value) } else { text }
        };
        if text.contains('#') { self.variables.iter().fold(text.to_owned(), fill) } else { text.to_owned() }
    }
}

fn add_text(pieces: &mut Vec<Piece>, text: &str) {
    match pieces.last_mut() {
        _ if text.is_empty() => {}
        Some(Piece::Text(last)) => *last += text,
        _ => pieces.push(Piece::Text(text.to_owned())),
    }
}

/// As a value with placeholders.
pub(super) fn pattern(pieces: &[Piece]) -> String {
    let spell = |piece: &Piece| match piece {
        Piece::Text(text) => literal(text),
        Piece::Time(Span::ZERO, format) => format!("{{cycle:{format}}}"),
        Piece::Time(offset, format) => {
            format!("{{cycle{}{offset}:{format}}}", if *offset > Span::ZERO { "+" } else { "" })
        }
    };
    pieces.iter().map(spell).collect()
}

/// As it reads in one cycle.
pub(super) fn text_at(pieces: &[Piece], cycle: Time) -> String {
    let spell = |piece: &Piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Time(offset, format) => (cycle + *offset).format(format).unwrap_or_default(),
    };
    pieces.iter().map(spell).collect()
}

/// Reads `YYYYMMDDHHMM`, with or without seconds.
pub(super) fn instant(text: &str) -> Option<Time> {
    let is_whole = text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    format!("{text:0<14}").parse().ok().filter(|_| is_whole)
}
