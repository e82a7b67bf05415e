//! Finding a script's directives, and splitting them into words.

use isotach_proto::client::JobSetting;
use isotach_workflow::Time;

use super::wishes::Wishes;
use super::{PBS, SLURM, pbs, slurm};

const MOST_DIRECTIVES: usize = 1000;
const LONGEST_DIRECTIVE: usize = 64 << 10;

/// The words of one directive.
pub type Words = std::iter::Peekable<std::vec::IntoIter<String>>;

/// Reads the directives that come before the first command. An error or warning starts with `name:line:`.
pub fn read(name: &str, script: &[u8], now: Time, wishes: &mut Wishes) -> Result<(), String> {
    let text = String::from_utf8_lossy(script);
    let has_slurm = head(&text).any(|line| line.starts_with("#SBATCH"));
    let (mut lines, mut first_command, mut count) = (text.lines().zip(1..), None, 0);
    while let Some((line, number)) = lines.next() {
        let trimmed = line.trim_start();
        let after = |prefix| trimmed.strip_prefix(prefix).filter(|rest| rest.starts_with(parts_words));
        let (dialect, rest) = match (after("#SBATCH"), after("#PBS")) {
            (Some(rest), _) => (SLURM, rest),
            (_, Some(rest)) => (PBS, rest),
            _ => {
                if first_command.is_none() && is_mistaken(trimmed) {
                    wishes.place = format!("{name}:{number}");
                    wishes.ignore(trimmed.trim_end(), "only #SBATCH and #PBS lines are read");
                }
                first_command = first_command.or(is_command(line).then_some(number));
                continue;
            }
        };
        wishes.place = format!("{name}:{number}");
        let obstacle = match first_command {
            Some(first) => Some(format!("it comes after the first command, on line {first}")),
            None if dialect == SLURM && trimmed != line => Some("#SBATCH must begin its line".into()),
            None if dialect == PBS && has_slurm => Some("the script has #SBATCH lines too".into()),
            None => None,
        };
        if let Some(why) = obstacle {
            wishes.ignore(trimmed.trim_end(), &why);
            continue;
        }
        let mut directive = rest.to_owned();
        while dialect == PBS && directive.ends_with('\\') {
            directive.pop();
            directive += lines.next().map_or("", |(line, _)| line.trim_start());
        }
        count += 1;
        wishes.setting.dialect = dialect.into();
        let read = if dialect == SLURM { slurm::read } else { pbs::read };
        let done = match count > MOST_DIRECTIVES || directive.len() > LONGEST_DIRECTIVE {
            true => Err(format!("a script has at most {MOST_DIRECTIVES} directives, of 64 KiB each")),
            false => {
                split(&directive, dialect).and_then(|words| read(words.into_iter().peekable(), now, wishes))
            }
        };
        done.map_err(|why| format!("{}: {why}", wishes.place))?;
    }
    Ok(())
}

/// The whole `#SBATCH` lines that [`read`] took for directives, for a bridge to pass on.
pub fn sbatch_lines(script: &[u8], setting: &JobSetting) -> Vec<String> {
    // It has no dialect if it was submitted with `--ignore-directives`.
    if setting.dialect != SLURM {
        return Vec::new();
    }
    let is_directive =
        |line: &&str| line.strip_prefix("#SBATCH").is_some_and(|rest| rest.starts_with(parts_words));
    head(&String::from_utf8_lossy(script)).filter(is_directive).map(|line| line.trim_end().into()).collect()
}

/// The lines before the first command.
fn head(script: &str) -> impl Iterator<Item = &str> {
    script.lines().take_while(|line| !is_command(line))
}

fn is_command(line: &str) -> bool {
    !matches!(line.trim().as_bytes(), [] | [b'#', ..] | [b':'])
}

/// Both systems take `#SBATCH--time=5` for a directive.
fn parts_words(c: char) -> bool {
    c.is_whitespace() || c == '-'
}

/// Whether a comment was meant as a directive: another system's, or one of ours in the wrong case.
fn is_mistaken(line: &str) -> bool {
    let Some((word, rest)) = line.find(parts_words).map(|at| line.split_at(at)) else { return false };
    let is_known =
        ["#SBATCH", "#PBS", "#BSUB", "#MSUB", "#COBALT", "#PJM", "#$"].contains(&&*word.to_ascii_uppercase());
    is_known && rest.trim_start().starts_with('-')
}

/// Quotes and backslashes work as in a shell, but nothing is expanded. For Slurm even a `#` within a word
/// starts a comment.
fn split(line: &str, dialect: &str) -> Result<Vec<String>, String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\\', _) => word.get_or_insert_default().extend(chars.next()),
            (_, Some(open)) if c == open => quote = None,
            ('"' | '\'', None) => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            ('#', None) if dialect == SLURM || word.is_none() => break,
            (_, None) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.map_or(Ok(words), |open| Err(format!("a {open} is never closed")))
}
