//! `#PBS` lines, after PBS Professional's qsub(1B), with the forms of Torque that do not clash.

use isotach_workflow::{Span, Time};

use super::directives::Words;
use super::values::{self, number, positive};
use super::wishes::Wishes;

const WITHOUT_VALUE: &str = "fGhIVXz";
const WITH_VALUE: &str = "aAcCdejJklmMNopPqrRStuvwW";

pub fn read(mut words: Words, now: Time, wishes: &mut Wishes) -> Result<(), String> {
    while let Some(word) = words.next() {
        let letters = word.strip_prefix('-').filter(|letters| !letters.is_empty());
        let letters = letters.ok_or_else(|| values::not_an_option(&word))?;
        for (at, letter) in letters.char_indices() {
            let takes_value = WITH_VALUE.contains(letter);
            if !takes_value && !WITHOUT_VALUE.contains(letter) {
                return Err(format!("`{word:.60}` is not an option of qsub"));
            }
            let mut value = match &letters[at + 1..] {
                _ if !takes_value => String::new(),
                "" => words.next().ok_or_else(|| format!("`-{letter}` needs a value"))?,
                attached => attached.into(),
            };
            while value.ends_with(',') && words.peek().is_some_and(|next| !next.starts_with('-')) {
                value.extend(words.next());
            }
            let written = format!("-{letter} {value}");
            take(letter, &value, written.trim_end(), now, wishes).map_err(|why| {
                match why.starts_with('`') {
                    true => why,
                    false => format!("`{written:.100}`: {why}"),
                }
            })?;
            if takes_value {
                break;
            }
        }
    }
    Ok(())
}

fn take(letter: char, value: &str, written: &str, now: Time, wishes: &mut Wishes) -> Result<(), String> {
    match letter {
        'a' => wishes.begin = Some(begin(value, now).ok_or("write it as [[[[CC]YY]MM]DD]hhmm[.SS]")?),
        'A' | 'P' => wishes.account = Some((value.into(), wishes.place.clone())),
        'd' | 'w' => wishes.chdir = Some(value.into()),
        'e' => wishes.setting.error = pattern(value),
        'h' => wishes.hold = true,
        'j' if ["oe", "eo", "n"].contains(&value) => wishes.join = value.into(),
        'j' => return Err("write `oe`, `eo` or `n`".into()),
        'J' | 't' => wishes.array = Some(values::array(value)?),
        'l' => value.split(',').try_for_each(|item| resource(item.trim(), wishes))?,
        'm' if value == "n" => {}
        'm' | 'M' => wishes.ignore(written, "no mail is sent about jobs"),
        'N' => wishes.name = Some(value.into()),
        'o' => wishes.setting.output = pattern(value),
        'p' => wishes.ignore(written, "the site's policy decides when jobs start"),
        'q' => {
            wishes.partition = Some((value.split('@').next().unwrap_or(value).into(), wishes.place.clone()))
        }
        'r' if ["y", "n"].contains(&value) => wishes.set_rerunnable(value == "y"),
        'r' => return Err("write `y` or `n`".into()),
        'S' => wishes.setting.shell = value.split([',', '@']).next().unwrap_or(value).into(),
        'v' => wishes.exported.extend(values::variables(value)?),
        'V' => wishes.exports_all = Some(true),
        'W' => attributes(value, wishes)?,
        'k' | 'R' => wishes.ignore(written, "output is written straight to its files, and stays there"),
        'c' | 'f' | 'z' => wishes.ignore(written, "there is nothing like it here"),
        _ => return Err(values::unsupported(written)),
    }
    Ok(())
}

/// A comma parts attributes, and also the items of `depend`, which have no `=`.
fn attributes(text: &str, wishes: &mut Wishes) -> Result<(), String> {
    let items: Vec<&str> = text.split(',').collect();
    for attribute in items.chunk_by(|_, next| !next.contains('=')).map(|parts| parts.join(",")) {
        match attribute.split_once('=').unwrap_or((&attribute, "")) {
            ("depend", list) => wishes.depends = Some(list.parse()?),
            ("max_run_subjobs", most) => wishes.at_once = Some(positive(most)?),
            ("stagein" | "stageout", _) => return Err(values::unsupported(&format!("-W {attribute}"))),
            _ => wishes.ignore(&format!("-W {attribute}"), "there is nothing like it here"),
        }
    }
    Ok(())
}

fn resource(item: &str, wishes: &mut Wishes) -> Result<(), String> {
    let (name, value) = item.split_once('=').unwrap_or((item, ""));
    let size = &mut wishes.size;
    match &*name.to_ascii_lowercase() {
        "walltime" => {
            let whole = value.split('.').next().unwrap_or(value);
            let limit = values::sum_of(whole.rsplit(':'), &[1, 60, 3600, 86_400]);
            wishes.time_limit = Some(limit.ok_or("write the walltime as [[hours:]minutes:]seconds")?);
        }
        "select" => select(value, wishes)?,
        "place" => {
            for word in value.split(':') {
                match word {
                    "scatter" | "vscatter" => wishes.size.tasks_per_node = Some(1),
                    "pack" => wishes.size.nodes = Some(1),
                    "excl" | "exclhost" => wishes.size.exclusive = true,
                    "free" | "shared" => {}
                    _ if word.starts_with("group=") => wishes.ignore(word, "the scheduler chooses the nodes"),
                    _ => {
                        return Err(format!(
                            "`{word:.60}` is not a placement, such as scatter, pack or excl"
                        ));
                    }
                }
            }
        }
        "nodes" => {
            let mut parts = value.split(':');
            size.nodes = Some(positive(parts.next().unwrap_or_default())?);
            for part in parts {
                match part.split_once('=') {
                    Some(("ppn", count)) => size.tasks_per_node = Some(positive(count)?),
                    Some(("gpus", count)) => size.gpus = Some(number(count)?),
                    Some(_) => return Err(values::unsupported(part)),
                    None => wishes.features.push(part.into()),
                }
            }
        }
        "ncpus" => size.cores_per_task = Some(positive(value)?),
        "procs" => size.tasks = Some(positive(value)?),
        "ngpus" => size.gpus_in_all = Some(number(value)?),
        "mem" => size.memory_in_all = Some(memory_mib(value)?),
        "pmem" => size.memory_per_core = Some(memory_mib(value)?),
        "host" | "vnode" => return Err(values::unsupported(item)),
        _ => wishes.ignore(&format!("-l {item}"), "there is no such resource here"),
    }
    Ok(())
}

/// A chunk is sized like a task of Slurm's, and holds `mpiprocs` processes.
fn select(text: &str, wishes: &mut Wishes) -> Result<(), String> {
    let (mut chunks, mut ranks) = (0u32, 0u32);
    let [mut cores, mut memory, mut gpus, mut procs, mut threads] = [None; 5];
    for kind in text.split('+') {
        let mut parts = kind.split(':').peekable();
        let count = parts.next_if(|first| !first.contains('=')).map_or(Ok(1), positive)?;
        let mut own_procs = 1;
        for part in parts {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            match &*name.to_ascii_lowercase() {
                "ncpus" => cores = cores.max(Some(positive(value)?)),
                "mem" => memory = memory.max(Some(memory_mib(value)?)),
                "ngpus" => gpus = gpus.max(Some(number(value)?)),
                "mpiprocs" => own_procs = positive(value)?,
                "ompthreads" => threads = threads.or(Some(positive(value)?)),
                "host" | "vnode" => return Err(values::unsupported(part)),
                _ => wishes.ignore(part, "there is no such resource here"),
            }
        }
        procs = procs.max(Some(own_procs));
        (chunks, ranks) =
            (chunks.saturating_add(count), ranks.saturating_add(count.saturating_mul(own_procs)));
    }
    if text.contains('+') {
        wishes.warn("a job's nodes are alike, so each chunk gets the most that any asks for");
    }
    let size = &mut wishes.size;
    (size.tasks, size.cores_per_task, size.memory_per_task, size.gpus_per_task) =
        (Some(chunks), cores, memory, gpus);
    size.chunks = Some(super::size::Chunks { ranks, ranks_each: procs.unwrap_or(1), threads });
    Ok(())
}

/// Bytes, unless it has a unit. A word is eight of them.
fn memory_mib(text: &str) -> Result<u32, String> {
    let lower = text.to_ascii_lowercase();
    let (amount, word) =
        lower.strip_suffix('w').map_or((lower.trim_end_matches('b'), 1), |amount| (amount, 8));
    let mib = match amount.parse::<u64>() {
        Ok(bytes) => u32::try_from(bytes.div_ceil(1 << 20)).ok(),
        Err(_) => isotach_workflow::parse_memory_mib(amount).ok(),
    };
    mib.and_then(|mib| mib.checked_mul(word))
        .ok_or_else(|| format!("`{text:.60}` is not a size, such as 4gb"))
}

/// `[host:]path`, as a pattern of Slurm's.
fn pattern(text: &str) -> String {
    let path = text.split_once(':').filter(|(host, _)| !host.contains('/')).map_or(text, |(_, path)| path);
    path.replace('%', "%%").replace("^array_index^", "%a")
}

/// In UTC. What is left off the front is as it is now, or next if that has passed.
fn begin(text: &str, now: Time) -> Option<Time> {
    let (digits, seconds) = text.split_once('.').unwrap_or((text, "00"));
    let missing = 12usize.checked_sub(digits.len()).filter(|missing| [0, 2, 4, 6, 8].contains(missing))?;
    let seen_from = |day: i64| {
        let front = (now + Span::DAY * day).format("%Y%m%d")?;
        format!("{}{digits}{seconds}", &front[..missing]).parse::<Time>().ok()
    };
    match missing {
        0 | 2 => seen_from(0),
        _ => (0..=366).filter_map(seen_from).find(|&time| time > now),
    }
}
