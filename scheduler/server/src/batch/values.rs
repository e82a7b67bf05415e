//! Values that Slurm, PBS and our own options write alike.

use std::str::FromStr;

use isotach_engine::{After, Indices, JobId};
use isotach_workflow::Span;

/// `12`, or `12_3` or `12[3]` for the element of array 12 with index 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobName {
    pub id: JobId,
    pub index: Option<u32>,
}

/// `afterok:12:13,singleton`, in which all must hold, or `afterok:12?afterany:13`, in which one must.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Depends {
    pub after: Vec<(After, JobName)>,
    pub any: bool,
}

impl FromStr for JobName {
    type Err = String;

    fn from_str(text: &str) -> Result<JobName, String> {
        // PBS adds its server's name.
        let own =
            text.split_once('.').filter(|it| it.1.starts_with(char::is_alphabetic)).map_or(text, |it| it.0);
        let (id, index) = own.trim_end_matches(']').split_once(['_', '[']).unwrap_or((own, ""));
        match (id.parse(), (!index.is_empty()).then(|| index.parse()).transpose()) {
            (Ok(id), Ok(index)) => Ok(JobName { id: JobId(id), index }),
            _ => Err(format!(
                "`{text:.60}` is not a job: write its number, or 12_3 for an element of array 12"
            )),
        }
    }
}

impl FromStr for Depends {
    type Err = String;

    fn from_str(text: &str) -> Result<Depends, String> {
        let mut depends = Depends { after: Vec::new(), any: text.contains('?') };
        if depends.any && text.contains(',') {
            return Err("dependencies are joined by `,` or by `?`, not by both".into());
        }
        for item in text.split([',', '?']).map(str::trim).filter(|item| !item.is_empty()) {
            let (kind, jobs) = item.split_once(':').unwrap_or((item, ""));
            let on = match &*kind.to_ascii_lowercase() {
                "after" => After::Start,
                "afterok" | "afterokarray" => After::Success,
                "afternotok" => After::Failure,
                "afterany" | "afteranyarray" => After::End,
                "aftercorr" => After::Partner,
                "singleton" if jobs.is_empty() => {
                    depends.after.push((After::Namesakes, JobName { id: JobId(0), index: None }));
                    continue;
                }
                _ => {
                    let job = item.parse().map_err(|_| {
                        format!("`{item:.60}` is not one of after, afterok, afternotok, afterany, aftercorr and singleton")
                    })?;
                    depends.after.push((After::End, job));
                    continue;
                }
            };
            for job in jobs.split(':') {
                depends.after.push((on, job.parse()?));
            }
        }
        Ok(depends)
    }
}

/// `1-100:2%5`: the indices, and how many may run at once.
pub fn array(text: &str) -> Result<(Indices, Option<u32>), String> {
    let (indices, at_once) =
        text.split_once('%').map_or((text, None), |(indices, most)| (indices, Some(most)));
    Ok((indices.trim_matches(['[', ']']).parse()?, at_once.map(positive).transpose()?))
}

/// `A=1,B,C='x,y'`. A name alone stands for the submitter's value.
pub fn variables(text: &str) -> Result<Vec<(String, Option<String>)>, String> {
    let mut quote = None;
    let items = text.split(|c| {
        if matches!(c, '"' | '\'') && quote.is_none_or(|open| open == c) {
            quote = quote.xor(Some(c));
        }
        c == ',' && quote.is_none()
    });
    let read = |item: &str| {
        let (name, value) = item.trim().split_once('=').map_or((item.trim(), None), |it| (it.0, Some(it.1)));
        let bare = |value: &str| {
            let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
            within('"').or(within('\'')).unwrap_or(value).to_owned()
        };
        match !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            true => Ok((name.to_owned(), value.map(bare))),
            false => Err(format!("`{name:.60}` is not the name of a variable")),
        }
    };
    items.map(read).collect()
}

pub fn number(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| match text.contains('$') {
        true => "variables are not expanded in directives".into(),
        false => format!("`{text:.60}` is not a whole number"),
    })
}

pub fn positive(text: &str) -> Result<u32, String> {
    Some(number(text)?).filter(|&count| count > 0).ok_or_else(|| "it must be at least 1".into())
}

/// Whole numbers of the `units`, which are in seconds. `None` if there are more numbers than units.
pub fn sum_of<'a>(numbers: impl Iterator<Item = &'a str>, units: &[i64]) -> Option<Span> {
    let parts =
        numbers.enumerate().map(|(nth, count)| Some(i64::from(count.parse::<u32>().ok()?) * units.get(nth)?));
    parts.sum::<Option<i64>>().filter(|&seconds| seconds < 1 << 32).map(Span::from_secs)
}

pub fn not_an_option(word: &str) -> String {
    format!("`{word:.60}` is not an option: quote a value that has spaces, and put `#` before a comment")
}

pub fn unsupported(written: &str) -> String {
    format!(
        "`{written:.100}` cannot be honoured, and the job might go wrong without it: \
         remove it, or submit with --ignore-directives"
    )
}
