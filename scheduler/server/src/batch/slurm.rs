//! `#SBATCH` lines, after sbatch(1).

use isotach_engine::Eviction;
use isotach_workflow::source::choices;
use isotach_workflow::{Span, Time};

use super::directives::Words;
use super::values::{self, number, positive};
use super::wishes::Wishes;

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Nothing,
    Value,
    /// Only after `=`.
    Optional,
}

/// Options are written `long`, `long=` if they take a value and `long?` if they may, with `/` and any letter.
const HONOURED: &str = "account=/A array=/a begin=/b chdir=/D workdir= constraint=/C cpus-per-task=/c \
    dependency=/d error=/e exclusive? export= gpus=/G gpus-per-node= gpus-per-task= gres= hold/H input=/i \
    job-name=/J kill-on-invalid-dep= licenses=/L mem= mem-per-cpu= mincpus= no-requeue nodes=/N ntasks=/n \
    ntasks-per-node= tasks-per-node= open-mode= output=/o partition=/p requeue reservation= signal= time=/t";

/// The job does the same work without these.
const IGNORED: [(&str, &str); 7] = [
    ("qos=/q priority= nice? deadline= time-min=", "the site's policy decides when jobs start"),
    ("mail-type= mail-user=", "no mail is sent about jobs"),
    ("clusters=/M cluster= cluster-constraint=", "choose a pool with `--pool`"),
    (
        "exclude=/x prefer= contiguous switches= spread-job use-min-nodes network= tmp=",
        "the scheduler chooses the nodes",
    ),
    (
        "distribution=/m hint= cpu-freq= gpu-bind= gpu-freq= gres-flags= mem-bind= cores-per-socket= \
         sockets-per-node= threads-per-core= ntasks-per-core= ntasks-per-socket= extra-node-info=/B \
         core-spec=/S thread-spec= overcommit/O oversubscribe/s share",
        "tasks are not placed or bound within a node",
    ),
    ("wait/W parsable quiet/Q verbose/v", "it is an option of the sbatch command, not of the job"),
    (
        "comment= extra= wckey= mcs-label= profile= acctg-freq= power= no-kill?/k get-user-env? propagate? \
         wait-all-nodes= ignore-pbs delay-boot= reboot batch=",
        "there is nothing like it here",
    ),
];

/// Without these the job would run something else, somewhere else or with too little.
const REFUSED: &str = "nodelist=/w nodefile=/F uid= gid= wrap= container= bb= bbf= export-file= test-only \
    cpus-per-gpu= mem-per-gpu= ntasks-per-gpu= gpus-per-socket= tres-per-task=";

#[derive(Clone, Copy)]
struct Known {
    long: &'static str,
    letter: Option<char>,
    takes: Takes,
    /// The list that it is in.
    list: &'static str,
}

fn known() -> impl Iterator<Item = Known> + Clone {
    let lists = [HONOURED, REFUSED].into_iter().chain(IGNORED.map(|(list, _)| list));
    lists.flat_map(|list| {
        list.split_whitespace().map(move |option| {
            let (long, letter) = option.split_once('/').unwrap_or((option, ""));
            let takes = match long.as_bytes() {
                [.., b'='] => Takes::Value,
                [.., b'?'] => Takes::Optional,
                _ => Takes::Nothing,
            };
            Known { long: long.trim_end_matches(['=', '?']), letter: letter.chars().next(), takes, list }
        })
    })
}

pub fn read(mut words: Words, now: Time, wishes: &mut Wishes) -> Result<(), String> {
    while let Some(word) = words.next() {
        for (option, attached) in options_in(&word)? {
            let name = option.long;
            let value = match (option.takes, attached) {
                (Takes::Nothing, Some(_)) => return Err(format!("`--{name}` takes no value")),
                (Takes::Value, None) => words.next().ok_or_else(|| format!("`--{name}` needs a value"))?,
                (_, attached) => attached.unwrap_or_default().to_owned(),
            };
            let written = if value.is_empty() { format!("--{name}") } else { format!("--{name}={value}") };
            match IGNORED.iter().find(|(list, _)| *list == option.list) {
                Some((_, why)) => wishes.ignore(&written, why),
                None if option.list == REFUSED => return Err(values::unsupported(&written)),
                None => {
                    honour(name, &value, now, wishes).map_err(|why| format!("`{written:.100}`: {why}"))?
                }
            }
        }
    }
    Ok(())
}

/// As getopt_long reads a word: a long option may be cut short, and letters may be run together.
fn options_in(word: &str) -> Result<Vec<(Known, Option<&str>)>, String> {
    if let Some(long) = word.strip_prefix("--") {
        let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
        let begun: Vec<Known> = known().filter(|it| it.long.starts_with(name)).collect();
        let option = begun.iter().find(|it| it.long == name || begun.len() == 1).ok_or_else(|| {
            let help = choices(name, known().map(|it| it.long)).map(|help| format!(": {help}"));
            format!("`--{name:.60}` is not an option of sbatch{}", help.unwrap_or_default())
        })?;
        return Ok(vec![(*option, value)]);
    }
    let letters = word.strip_prefix('-').filter(|letters| !letters.is_empty()).ok_or_else(|| match word {
        "hetjob" | "packjob" => values::unsupported(word),
        _ => values::not_an_option(word),
    })?;
    let mut options = Vec::new();
    for (at, letter) in letters.char_indices() {
        let option = known().find(|it| it.letter == Some(letter));
        let option = option.ok_or_else(|| format!("`-{letter}` is not an option of sbatch"))?;
        let rest = Some(&letters[at + 1..]).filter(|rest| option.takes != Takes::Nothing && !rest.is_empty());
        options.push((option, rest));
        if rest.is_some() {
            break;
        }
    }
    Ok(options)
}

fn honour(option: &str, value: &str, now: Time, wishes: &mut Wishes) -> Result<(), String> {
    let (size, setting) = (&mut wishes.size, &mut wishes.setting);
    match option {
        "account" => wishes.account = Some((value.into(), wishes.place.clone())),
        "array" => wishes.array = Some(values::array(value)?),
        "begin" => wishes.begin = Some(begin(value, now)?),
        "chdir" | "workdir" => wishes.chdir = Some(value.into()),
        "constraint" if value.contains(['|', '[', '*', '(']) => {
            return Err("only features that must all hold can be asked for, as in `a&b`".into());
        }
        "constraint" => {
            let names = value.split(['&', ',']).filter(|name| !name.is_empty());
            wishes.features = names.map(String::from).collect();
        }
        "cpus-per-task" => size.cores_per_task = Some(positive(value)?),
        "dependency" => wishes.depends = Some(value.parse()?),
        "error" => setting.error = value.into(),
        "exclusive" => size.exclusive = true,
        "export" => export(value, wishes)?,
        "gpus" => size.gpus_in_all = Some(gpus(value, &mut wishes.notes)?),
        "gpus-per-node" => size.gpus = Some(gpus(value, &mut wishes.notes)?),
        "gpus-per-task" => size.gpus_per_task = Some(gpus(value, &mut wishes.notes)?),
        "gres" => {
            for resource in value.split(',').filter(|resource| !resource.eq_ignore_ascii_case("none")) {
                let resource = resource.trim_start_matches("gres/");
                match resource.split_once(':').unwrap_or((resource, "1")) {
                    ("gpu", count) => size.gpus = Some(gpus(count, &mut wishes.notes)?),
                    _ => return Err("the only resource of a node that can be asked for is `gpu`".into()),
                }
            }
        }
        "hold" => wishes.hold = true,
        "input" => setting.input = value.into(),
        "job-name" => wishes.name = Some(value.into()),
        "kill-on-invalid-dep" if value.eq_ignore_ascii_case("yes") => {}
        "kill-on-invalid-dep" => {
            wishes.notes.push("a job whose dependency fails is cancelled all the same".into())
        }
        "licenses" => {
            for licence in value.split(',') {
                let (name, count) = licence.split_once([':', '*']).unwrap_or((licence, "1"));
                wishes.counts.insert(name.split('@').next().unwrap_or(name).into(), positive(count)?);
            }
        }
        "mem" => match memory_mib(value)? {
            0 => size.exclusive = true,
            mib => (size.memory_mib, size.memory_per_core) = (Some(mib), None),
        },
        "mem-per-cpu" => (size.memory_mib, size.memory_per_core) = (None, Some(memory_mib(value)?)),
        "mincpus" => size.least_cores = positive(value)?,
        "no-requeue" => wishes.set_rerunnable(false),
        "requeue" => wishes.set_rerunnable(true),
        // The least of a range is always a right answer.
        "nodes" => size.nodes = Some(positive(value.split('-').next().unwrap_or(value))?),
        "ntasks" => size.tasks = Some(positive(value)?),
        "ntasks-per-node" | "tasks-per-node" => size.tasks_per_node = Some(positive(value)?),
        "open-mode" => match value.as_bytes().first().map(u8::to_ascii_lowercase) {
            Some(mode @ (b'a' | b't')) => setting.append = mode == b'a',
            _ => return Err("write `append` or `truncate`".into()),
        },
        "output" => setting.output = value.into(),
        "partition" => wishes.partition = Some((value.into(), wishes.place.clone())),
        "reservation" => wishes.booking = Some(value.into()),
        "signal" => {
            let (flags, rest) = value.split_once(':').unwrap_or(("", value));
            let (signal, lead) = rest.split_once('@').unwrap_or((rest, "60"));
            let name =
                isotach_agents::signal_name(signal).filter(|_| flags.chars().all(|c| "BRbr".contains(c)));
            setting.warning_signal = name.ok_or("write it like B:USR1@60")?.into();
            (setting.warning_s, setting.warns_script) = (number(lead)?.into(), flags.contains(['B', 'b']));
        }
        "time" => wishes.time_limit = Some(time_limit(value)?),
        _ => unreachable!("`{option}` is listed as honoured"),
    }
    wishes.place_notes();
    Ok(())
}

impl Wishes {
    /// A job that may be run again from its start may also be evicted.
    pub(super) fn set_rerunnable(&mut self, may: bool) {
        self.eviction = Some(if may { Eviction::Requeue } else { Eviction::None });
        self.runs_once = !may;
    }
}

/// `2`, `a100:2` or `a100`.
fn gpus(text: &str, notes: &mut Vec<String>) -> Result<u32, String> {
    let (model, count) = match text.split_once(':') {
        None if text.starts_with(|c: char| c.is_ascii_alphabetic()) => (text, "1"),
        both => both.unwrap_or(("", text)),
    };
    if !model.is_empty() {
        notes
            .push(format!("the model of GPU is ignored: if nodes have `{model}` as a feature, ask for that"));
    }
    number(count)
}

fn export(value: &str, wishes: &mut Wishes) -> Result<(), String> {
    let mut list = values::variables(value)?;
    let mut names =
        |word: &str| list.extract_if(.., |it| it.1.is_none() && it.0.eq_ignore_ascii_case(word)).count();
    names("NONE");
    names("NIL");
    wishes.exports_all = Some(names("ALL") > 0);
    wishes.exported = list;
    Ok(())
}

/// Megabytes, unless it has a unit.
fn memory_mib(text: &str) -> Result<u32, String> {
    text.parse().or_else(|_| isotach_workflow::parse_memory_mib(text)).map_err(|error| error.to_string())
}

/// `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`. Zero means no limit.
fn time_limit(text: &str) -> Result<Span, String> {
    if ["unlimited", "infinite", "-1"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(Span::ZERO);
    }
    let units: &[i64] = match (text.contains('-'), text.matches(':').count()) {
        (true, _) => &[86_400, 3600, 60, 1],
        (false, 0 | 1) => &[60, 1],
        (false, _) => &[3600, 60, 1],
    };
    values::sum_of(text.replacen('-', ":", 1).split(':'), units)
        .ok_or_else(|| "write minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S".into())
}

/// In UTC. A time of day that has passed is tomorrow's.
fn begin(text: &str, now: Time) -> Result<Time, String> {
    const UNITS: [(&str, i64); 5] =
        [("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", 86_400), ("weeks", 604_800)];
    const HOURS: [(&str, i64); 5] =
        [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
    let word = text.to_ascii_lowercase();
    let today = now.start_of_day();
    let delayed = || {
        let delay = word.strip_prefix("now+")?;
        let (count, unit) = delay.split_at(delay.find(char::is_alphabetic).unwrap_or(delay.len()));
        let &(_, seconds) = UNITS.iter().find(|(name, _)| name.starts_with(unit))?;
        Some(now + values::sum_of([count].into_iter(), &[seconds])?)
    };
    let of_day = || {
        let named = HOURS.iter().find(|(name, _)| *name == word).map(|&(_, hour)| Span::HOUR * hour);
        let clock = word.trim_end_matches(['a', 'p', 'm', ' ']);
        let read = values::sum_of(clock.split(':'), &[3600, 60, 1])
            .filter(|it| clock.contains(':') && *it < Span::DAY);
        let noon = Span::HOUR * 12;
        let time = match named.or(read)? {
            time if word.ends_with("pm") && time < noon => time + noon,
            time if word.ends_with("am") && time >= noon => time - noon,
            time => time,
        };
        Some(if today + time > now { today + time } else { today + time + Span::DAY })
    };
    match &*word {
        "now" | "today" => Ok(now),
        "tomorrow" => Ok(today + Span::DAY),
        _ => delayed()
            .or_else(of_day)
            .or_else(|| text.parse().ok())
            .ok_or_else(|| "write it like now+2hours, 16:00, tomorrow or 2027-01-20T12:34:00".into()),
    }
}
