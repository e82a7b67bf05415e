//! The syntax of triggers and complete rules. As in ecFlow, `and` binds before `or`, and sums go from left to right.

use std::cmp::Ordering;

use crate::suite::DEEPEST;

pub(super) enum Expression<'t> {
    All(Vec<Expression<'t>>),
    Any(Vec<Expression<'t>>),
    Not(Box<Expression<'t>>),
    Compare(Box<[Expression<'t>; 2]>, Relation),
    /// A first term, and each further one with its operator.
    Sum(Box<Expression<'t>>, Vec<(char, Expression<'t>)>),
    /// A path, a state or a number.
    Word(&'t str),
    /// `path:name`; without a path, the nearest one of that name.
    Attribute(&'t str, &'t str),
    /// `path<flag>late`
    Flag,
    /// `cal::date_to_julian(...)`
    Function,
}

/// Whether it holds when the left side is less than, equal to and greater than the right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Relation([bool; 3]);

impl Relation {
    pub const LESS: Relation = Relation([true, false, false]);
    pub const AT_MOST: Relation = Relation([true, true, false]);
    pub const EQUAL: Relation = Relation([false, true, false]);
    pub const UNEQUAL: Relation = Relation([true, false, true]);
    pub const AT_LEAST: Relation = Relation([false, true, true]);
    pub const GREATER: Relation = Relation([false, false, true]);

    pub fn holds(self, order: Ordering) -> bool {
        self.0[(order as i8 + 1) as usize]
    }

    pub fn negated(self) -> Relation {
        Relation(self.0.map(|holds| !holds))
    }

    pub fn mirrored(self) -> Relation {
        Relation([self.0[2], self.0[1], self.0[0]])
    }
}

const RELATIONS: [([&str; 2], Relation); 6] = [
    (["==", "eq"], Relation::EQUAL),
    (["!=", "ne"], Relation::UNEQUAL),
    (["<=", "le"], Relation::AT_MOST),
    ([">=", "ge"], Relation::AT_LEAST),
    (["<", "lt"], Relation::LESS),
    ([">", "gt"], Relation::GREATER),
];

type Parsed<'t> = Result<Expression<'t>, String>;

pub(super) fn parse(text: &str) -> Parsed<'_> {
    let mut parser = Parser { rest: text, depth: 0 };
    let expression = parser.any()?;
    if parser.rest.trim().is_empty() {
        Ok(expression)
    } else {
        Err(parser.expected("`and`, `or` or the end"))
    }
}

struct Parser<'t> {
    rest: &'t str,
    depth: usize,
}

impl<'t> Parser<'t> {
    fn any(&mut self) -> Parsed<'t> {
        self.joined(&["or", "OR", "||"], Parser::all, Expression::Any)
    }

    fn all(&mut self) -> Parsed<'t> {
        self.joined(&["and", "AND", "&&"], Parser::comparison, Expression::All)
    }

    fn joined(
        &mut self,
        joints: &[&str],
        part: fn(&mut Self) -> Parsed<'t>,
        join: fn(Vec<Expression<'t>>) -> Expression<'t>,
    ) -> Parsed<'t> {
        let mut parts = vec![part(self)?];
        while self.eat(joints) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn comparison(&mut self) -> Parsed<'t> {
        if self.eat(&["not", "NOT", "!", "~"]) {
            return Ok(Expression::Not(Box::new(self.deeper(Parser::comparison)?)));
        }
        let left = self.sum()?;
        match RELATIONS.iter().find(|(spellings, _)| self.eat(spellings)) {
            Some(&(_, relation)) => Ok(Expression::Compare(Box::new([left, self.sum()?]), relation)),
            None => Ok(left),
        }
    }

    fn sum(&mut self) -> Parsed<'t> {
        let (first, mut terms) = (self.operand()?, Vec::new());
        while let Some(operator) =
            ["+", "-", "*", "/", "%"].into_iter().find(|operator| self.eat(&[operator]))
        {
            terms.push((char::from(operator.as_bytes()[0]), self.operand()?));
        }
        Ok(if terms.is_empty() { first } else { Expression::Sum(Box::new(first), terms) })
    }

    fn operand(&mut self) -> Parsed<'t> {
        if self.eat(&["~", "!"]) {
            return Ok(Expression::Not(Box::new(self.deeper(Parser::operand)?)));
        }
        let is_function = self.eat(&["cal::date_to_julian", "cal::julian_to_date"]);
        if self.eat(&["("]) {
            let inner = self.deeper(Parser::any)?;
            let inner = if is_function { Expression::Function } else { inner };
            return if self.eat(&[")"]) { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        self.rest = self.rest.trim_start();
        let path = self.take("_./");
        let is_flag = self.eat(&["<flag>"]);
        if is_flag || self.eat(&[":"]) {
            return match self.take("_.") {
                "" => Err(self.expected("a name")),
                _ if is_flag => Ok(Expression::Flag),
                name => Ok(Expression::Attribute(path, name)),
            };
        }
        if path.is_empty() {
            Err(self.expected("a node, a state or a number"))
        } else {
            Ok(Expression::Word(path))
        }
    }

    fn deeper(&mut self, part: fn(&mut Self) -> Parsed<'t>) -> Parsed<'t> {
        if self.depth == 8 * DEEPEST {
            return Err(format!("this nests deeper than the limit of {}", self.depth));
        }
        self.depth += 1;
        let inner = part(self);
        self.depth -= 1;
        inner
    }

    fn take(&mut self, beside_letters: &str) -> &'t str {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !beside_letters.contains(c));
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        word
    }

    fn eat(&mut self, tokens: &[&str]) -> bool {
        let is_name_char = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let after = |token: &&str| {
            let rest = self.rest.trim_start().strip_prefix(*token)?;
            (!(token.ends_with(is_name_char) && rest.starts_with(is_name_char))).then_some(rest)
        };
        tokens.iter().find_map(after).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.split_whitespace().next() {
            Some(word) => format!("expected {what}, not `{word}`"),
            None => format!("expected {what} at the end"),
        }
    }
}
