//! Replaces a document's entities by their text, and remembers where each part of the result came from.
//!
//! The XML library's own expansion would refuse an included file with more than 255 references, and lose its lines.

use std::rc::Rc;

use isotach_workflow::Problem;
use isotach_workflow::source::read_text;
use rustc_hash::FxHashMap;

use crate::findings::{At, Findings};
use crate::folders::Folders;
use crate::suite::DEEPEST;

const LONGEST_MIB: usize = 128;

/// A document without its DOCTYPE.
#[derive(Default)]
pub(super) struct Flat {
    pub text: String,
    /// Where each stretch of `text` begins, whence it comes, and whether it was copied from there byte for byte.
    stretches: Vec<(usize, At, bool)>,
}

#[derive(Clone)]
enum Entity {
    Text(Rc<str>),
    File(String),
}

/// Text, and the place of its start. That of an entity's value is where the entity is used.
#[derive(Clone, Copy)]
struct Piece<'t> {
    text: &'t str,
    at: At,
    is_file: bool,
}

struct Expander<'e> {
    folders: &'e Folders,
    findings: &'e mut Findings,
    /// Parameter entities have a `%` before their names.
    entities: FxHashMap<String, Entity>,
    files: FxHashMap<String, (Rc<str>, usize)>,
    flat: Flat,
    /// Bytes and references so far.
    spent: usize,
}

impl Flat {
    pub fn new(text: &str, folders: &Folders, findings: &mut Findings) -> Result<Flat, Problem> {
        let mut expander = Expander {
            folders,
            findings,
            entities: FxHashMap::default(),
            files: FxHashMap::default(),
            flat: Flat::default(),
            spent: 0,
        };
        expander.content(Piece { text, at: At::default(), is_file: true }, 0, false)?;
        Ok(expander.flat)
    }

    pub fn origin(&self, byte: usize) -> At {
        match self.stretches[..self.stretches.partition_point(|(start, ..)| *start <= byte)].last() {
            Some(&(start, at, true)) => At { byte: at.byte + byte.min(self.text.len()) - start, ..at },
            Some(&(_, at, false)) => at,
            None => At::default(),
        }
    }
}

impl<'t> Piece<'t> {
    fn take(&mut self, len: usize) -> Piece<'t> {
        let taken = Piece { text: &self.text[..len], ..*self };
        self.text = &self.text[len..];
        self.at.byte += if self.is_file { len } else { 0 };
        taken
    }

    /// Up to and including `end`, or else all.
    fn take_through(&mut self, end: &str) -> Piece<'t> {
        self.take(self.text.find(end).map_or(self.text.len(), |at| at + end.len()))
    }

    fn skip_space(&mut self) {
        self.take(self.text.len() - self.text.trim_start().len());
    }

    /// The words and quoted strings up to one of `ends`, which stays.
    fn take_words(&mut self, ends: &[char]) -> Option<Vec<&'t str>> {
        let mut words = Vec::new();
        loop {
            self.skip_space();
            let len = match self.text.chars().next()? {
                end if ends.contains(&end) => return Some(words),
                quote @ ('"' | '\'') => self.text[1..].find(quote)? + 2,
                _ => self.text.find(|c: char| c.is_whitespace() || ends.contains(&c) || "\"'".contains(c))?,
            };
            words.push(self.take(len).text);
        }
    }
}

impl Expander<'_> {
    fn content(&mut self, mut rest: Piece, depth: usize, in_attribute: bool) -> Result<(), Problem> {
        let mut in_tag = false;
        while let Some(next) = rest.text.find(['<', '>', '&']) {
            self.emit(rest.take(next), in_attribute)?;
            let starts = |with| rest.text.starts_with(with);
            if starts("<!--") {
                self.emit(rest.take_through("-->"), false)?;
            } else if starts("<![CDATA[") {
                self.emit(rest.take_through("]]>"), false)?;
            } else if starts("<?") {
                rest.take_through("?>");
            } else if starts("<!DOCTYPE") {
                let at = rest.at;
                rest.take_words(&['[', '>'])
                    .ok_or_else(|| self.findings.error(at, "this DOCTYPE never ends"))?;
                if rest.take(1).text == "[" {
                    self.declarations(&mut rest, depth)?;
                    rest.take_through(">");
                }
            } else if let Some(name) = reference(rest.text) {
                let at = rest.take(name.len() + 2).at;
                let (text, from, is_file) = self.entity(name, at, depth)?;
                self.content(Piece { text: &text, at: from, is_file }, depth + 1, in_attribute || in_tag)?;
            } else {
                in_tag = starts("<") || in_tag && starts("&");
                self.emit(rest.take(1), false)?;
            }
        }
        self.emit(rest, in_attribute)
    }

    fn declarations(&mut self, rest: &mut Piece, depth: usize) -> Result<(), Problem> {
        loop {
            rest.skip_space();
            let at = rest.at;
            if rest.text.is_empty() || rest.text.starts_with(']') {
                return Ok(());
            } else if rest.text.starts_with("<!--") {
                rest.take_through("-->");
            } else if rest.text.starts_with('%') {
                let (text, at, is_file) =
                    self.entity(rest.take_through(";").text.trim_end_matches(';'), at, depth)?;
                self.declarations(&mut Piece { text: &text, at, is_file }, depth + 1)?;
            } else {
                let words = rest.take_words(&['>']);
                let declared = words.and_then(|words| self.declare(&words));
                declared.ok_or_else(|| {
                    self.findings.error(at, "expected a declaration like <!ENTITY NAME \"value\">")
                })?;
                rest.take(1);
            }
        }
    }

    /// Of two declarations of a name, the first counts.
    fn declare(&mut self, words: &[&str]) -> Option<()> {
        let unquoted =
            |word: &str| word.strip_prefix(['"', '\''])?.strip_suffix(['"', '\'']).map(str::to_owned);
        let (name, value) = match words {
            ["<!ENTITY", "%", name, value @ ..] => (format!("%{name}"), value),
            ["<!ENTITY", name, value @ ..] => (name.to_string(), value),
            [first, ..] if ["<!ELEMENT", "<!ATTLIST", "<!NOTATION", "<?xml"].contains(first) => {
                return Some(());
            }
            _ => return None,
        };
        let entity = match value {
            // XML resolves character references as it declares an entity, so these open markup too.
            [text] => {
                let opened = |text: String, reference: &str| text.replace(reference, "<");
                Entity::Text(["&#60;", "&#x3c;", "&#x3C;"].into_iter().fold(unquoted(text)?, opened).into())
            }
            ["SYSTEM", file] | ["PUBLIC", _, file] => Entity::File(unquoted(file)?),
            _ => return None,
        };
        self.entities.entry(name).or_insert(entity);
        Some(())
    }

    /// Its text, the place of that, and whether it is a file's.
    fn entity(&mut self, name: &str, at: At, depth: usize) -> Result<(Rc<str>, At, bool), Problem> {
        self.spend(64, at)?;
        let file = match self.entities.get(name) {
            _ if depth == DEEPEST => {
                return Err(self.findings.error(
                    at,
                    format!("the entity `{name}` holds itself, or nests more than {DEEPEST} deep"),
                ));
            }
            None => return Err(self.findings.error(at, format!("no entity `{name}` is declared"))),
            Some(Entity::Text(text)) => return Ok((text.clone(), at, false)),
            Some(Entity::File(file)) => file.clone(),
        };
        if !self.files.contains_key(&file) {
            let outside = || {
                format!(
                    "the entity `{name}` is the file {file}, which is not in the source's folder or one named with --scripts"
                )
            };
            let path = self.folders.admit(&file).ok_or_else(|| self.findings.error(at, outside()))?;
            let text = self.findings.add_source(&path, read_text(&path)?).text.as_str().into();
            self.files.insert(file.clone(), (text, self.findings.last_file()));
        }
        let (text, file) = self.files[&file].clone();
        self.spend(text.len(), at)?;
        Ok((text, At { file, byte: 0 }, true))
    }

    fn emit(&mut self, piece: Piece, in_attribute: bool) -> Result<(), Problem> {
        self.spend(piece.text.len(), piece.at)?;
        self.flat.stretches.push((self.flat.text.len(), piece.at, piece.is_file && !in_attribute));
        match in_attribute {
            true => self.flat.text += &piece.text.replace('"', "&quot;").replace('\'', "&apos;"),
            false => self.flat.text += piece.text,
        }
        Ok(())
    }

    fn spend(&mut self, bytes: usize, at: At) -> Result<(), Problem> {
        self.spent += bytes + 8;
        match self.spent > LONGEST_MIB << 20 {
            true => Err(self
                .findings
                .error(at, format!("with its entities, this passes the limit of {LONGEST_MIB} MiB"))),
            false => Ok(()),
        }
    }
}

/// The name in `&name;`, unless XML itself defines it.
fn reference(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('&')?;
    let (name, after) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && !"_-.:".contains(c))?);
    (after.starts_with(';') && !matches!(name, "" | "lt" | "gt" | "amp" | "quot" | "apos")).then_some(name)
}
