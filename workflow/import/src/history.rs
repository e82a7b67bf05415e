//! Run times from an ecFlow log or a Rocoto database.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use isotach_workflow::source::Place;
use isotach_workflow::{Problem, Span, Time};
use rusqlite::{Connection, OpenFlags};
use rustc_hash::FxHashMap;

use crate::suite::Suite;
use crate::write::scalar;

/// Seconds that each successful run took, by the task's name in the source.
type Runs = FxHashMap<String, Vec<i64>>;

/// An overlay that gives each task its median run time.
pub(crate) fn learn(path: &Path, suite: &Suite) -> Result<String, Problem> {
    let refuse = |why: String| {
        Place::file(path).error(format!("cannot learn run times from {}: {why}", path.display()))
    };
    let mut runs = read(path).map_err(|error| refuse(error.to_string()))?;
    let timed =
        suite.tasks().filter_map(|task| Some((task, median(runs.get_mut(&suite.nodes[task].original)?))));
    let timed: Vec<(usize, i64)> = timed.collect();
    if timed.is_empty() {
        return Err(refuse("it has no successful run of any task of this suite".into()));
    }
    // Numbered siblings that take about as long get one time, so that they still fold into `each`.
    let kin = |task: usize| {
        (suite.nodes[task].parent, suite.nodes[task].name.replace(|c: char| c.is_ascii_digit(), ""))
    };
    let mut families: FxHashMap<_, Vec<i64>> = FxHashMap::default();
    timed.iter().for_each(|&(task, seconds)| families.entry(kin(task)).or_default().push(seconds));
    let usual: FxHashMap<_, i64> =
        families.into_iter().map(|(kin, mut all)| (kin, median(&mut all))).collect();

    let mut text = String::from("# Median run times, written by `isotach import --history`.\ntasks:\n");
    let mut told = rustc_hash::FxHashSet::default();
    for (task, own) in timed.into_iter().filter(|&(task, _)| told.insert(&suite.nodes[task].original)) {
        let seconds = Some(usual[&kin(task)]).filter(|usual| (usual - own).abs() * 10 <= own).unwrap_or(own);
        text += &format!(
            "  {}: {{runtime: {}}}\n",
            scalar(&suite.nodes[task].original),
            Span::from_secs(seconds)
        );
    }
    Ok(text)
}

fn median(values: &mut [i64]) -> i64 {
    *values.select_nth_unstable(values.len() / 2).1
}

fn read(path: &Path) -> Result<Runs, Box<dyn std::error::Error>> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(if file.fill_buf()?.starts_with(b"SQLite format 3") {
        rocoto_database(path)?
    } else {
        ecflow_log(file)?
    })
}

fn rocoto_database(path: &Path) -> rusqlite::Result<Runs> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut query = database.prepare(
        "SELECT taskname, duration FROM jobs WHERE state = 'SUCCEEDED' AND duration BETWEEN 1 AND 1e8",
    )?;
    let (mut rows, mut runs) = (query.query([])?, Runs::default());
    while let Some(row) = rows.next()? {
        runs.entry(row.get(0)?).or_default().push(row.get::<_, f64>(1)?.round() as i64);
    }
    Ok(runs)
}

fn ecflow_log(file: impl BufRead) -> std::io::Result<Runs> {
    let (mut runs, mut active) = (Runs::default(), FxHashMap::default());
    for line in file.split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let Some((time, state, task)) = change_of_state(&line) else { continue };
        match (state, active.remove(task)) {
            ("active:", _) => _ = active.insert(task.to_owned(), time),
            ("complete:", Some(since)) if since <= time => {
                runs.entry(task.to_owned()).or_default().push((time - since).millis() / 1000);
            }
            _ => {}
        }
    }
    Ok(runs)
}

/// `LOG:[02:41:07 2.1.2027]  active: /suite/task`
fn change_of_state(line: &str) -> Option<(Time, &str, &str)> {
    let (stamp, rest) = line.strip_prefix("LOG:[")?.split_once(']')?;
    let numbers: Vec<u16> =
        stamp.split([':', ' ', '.']).map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [hour, minute, second, day, month, year] = numbers[..] else { return None };
    let time = format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z").parse().ok()?;
    let mut words = rest.split_whitespace();
    Some((time, words.next()?, words.next()?))
}
