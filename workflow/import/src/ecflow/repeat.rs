//! Repeats. One over days gives the workflow its cycles; any other becomes an `each` whose passes run in turn.

use isotach_workflow::{Span, Time};

use super::defs::Attribute;

pub(super) const MOST_PASSES: usize = 10_000;

#[derive(Clone)]
pub(super) struct Repeat {
    pub variable: String,
    pub form: Form,
}

#[derive(Clone)]
pub(super) enum Form {
    Cycles {
        first: Option<Time>,
        last: Option<Time>,
        step: Span,
        format: &'static str,
    },
    /// Each pass's value in scripts, and in expressions.
    Passes(Vec<(String, i64)>),
    /// There are more than [`MOST_PASSES`].
    TooLong,
}

impl Repeat {
    pub fn parse(attribute: &Attribute) -> Result<Repeat, String> {
        let words = attribute.words();
        let number = |text: &str| {
            text.parse::<i32>().map(i64::from).map_err(|_| format!("`{text}` is not a whole number"))
        };
        let step = |rest: &[&str]| match rest.first().map_or(Ok(1), |step| number(step))? {
            0 => Err("a repeat's step cannot be 0".to_owned()),
            step => Ok(step),
        };
        let listed = |values: &[&str], are_numbers: bool| {
            let pass = |(value, index): (&&str, i64)| {
                (value.to_string(), number(value).ok().filter(|_| are_numbers).unwrap_or(index))
            };
            Form::Passes(values.iter().zip(0..).map(pass).collect())
        };
        let (variable, form) = match &words[..] {
            ["day", rest @ ..] => (
                "",
                Form::Cycles {
                    first: None,
                    last: None,
                    step: Span::DAY * step(rest)?.abs().min(36_500),
                    format: "",
                },
            ),
            ["date", _, first, last, rest @ ..]
                if first != last && (date(last)? < date(first)?) != (step(rest)? < 0) =>
            {
                return Err(format!("this step leads away from {last}"));
            }
            ["date", name, first, last, rest @ ..] => (
                *name,
                dates(date(first)?, date(last)?, Span::DAY * step(rest)?.clamp(-36_500, 36_500), "%Y%m%d"),
            ),
            ["datetime", name, first, last, rest @ ..] => {
                let step = rest
                    .first()
                    .unwrap_or(&"24:00:00")
                    .parse::<Span>()
                    .ok()
                    .filter(|step| *step != Span::ZERO);
                (
                    *name,
                    dates(
                        date(first)?,
                        date(last)?,
                        step.ok_or("write the step like 06:00:00")?,
                        "%Y%m%dT%H%M%S",
                    ),
                )
            }
            ["integer", name, first, last, rest @ ..] => (
                *name,
                passes(number(first)?, number(last)?, step(rest)?, |value| (value.to_string(), value)),
            ),
            ["string", name, values @ ..] if !values.is_empty() => (*name, listed(values, false)),
            ["enumerated" | "datelist" | "datetimelist", name, values @ ..] if !values.is_empty() => {
                (*name, listed(values, true))
            }
            _ => {
                return Err(
                    "expected a repeat like `repeat date YMD 20270101 20271231` or `repeat string AREA a b`"
                        .into(),
                );
            }
        };
        Ok(Repeat { variable: variable.to_owned(), form })
    }

    /// For dates that cannot be the workflow's cycles.
    pub fn into_passes(self) -> Repeat {
        let form = match self.form {
            Form::Cycles { first: Some(first), last: Some(last), step, format } => {
                date_passes(first, last, step, format)
            }
            Form::Cycles { .. } => Form::TooLong,
            form => form,
        };
        Repeat { form, ..self }
    }

    /// The first value and the stride, if the values are numbers that rise evenly.
    pub fn as_range(passes: &[(String, i64)]) -> Option<(i64, i64)> {
        let [(_, first), (_, second), ..] = passes else { return None };
        let fits = |((text, _), index): (&(String, i64), i64)| {
            *text == (first + index * (second - first)).to_string()
        };
        (0 <= *first && first < second && passes.iter().zip(0..).all(fits))
            .then_some((*first, second - first))
    }
}

pub(super) fn date(text: &str) -> Result<Time, String> {
    let digits = text.replace('T', "");
    format!("{digits:0<14}")
        .parse()
        .ok()
        .filter(|_| digits.len() >= 8)
        .ok_or_else(|| format!("`{text}` is not a date like 20270101"))
}

fn dates(first: Time, last: Time, step: Span, format: &'static str) -> Form {
    match step > Span::ZERO && first + step <= last {
        true => Form::Cycles { first: Some(first), last: Some(last), step, format },
        false => date_passes(first, last, step, format),
    }
}

fn date_passes(first: Time, last: Time, step: Span, format: &str) -> Form {
    passes(first.millis(), last.millis(), step.millis(), |millis| {
        let text = Time::from_millis(millis).format(format).unwrap_or_default();
        let number = text.parse().unwrap_or(millis / 1000);
        (text, number)
    })
}

fn passes(first: i64, last: i64, step: i64, pass: impl Fn(i64) -> (String, i64)) -> Form {
    match ((last - first) / step).max(0) {
        more if more >= MOST_PASSES as i64 => Form::TooLong,
        more => Form::Passes((0..=more).map(|index| pass(first + index * step)).collect()),
    }
}
