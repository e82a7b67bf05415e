//! The scheduler's journal as a story: each happening in a line, and each new idea explained once.

use std::collections::BTreeMap;
use std::io;

use isotach_proto::client::Happening;
use isotach_workflow::{Time, counted};

use super::centre::Calendar;
use crate::output;

const INDENT: &str = "           ";

/// What the demo sets out to show.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sight {
    Reservation,
    Backfill,
    Eviction,
    LateData,
    DeadlineMet,
}

pub struct Story {
    calendar: Calendar,
    /// The line that showed each.
    seen: BTreeMap<Sight, String>,
    /// By subject, as in `job 2`.
    job_names: BTreeMap<String, String>,
    has_lent: bool,
    has_stalled: bool,
    cycles_ended: u32,
    deadlines_met: usize,
    deadlines_missed: usize,
    jobs_started: usize,
}

impl Sight {
    const ALL: [Sight; 5] =
        [Sight::Reservation, Sight::Backfill, Sight::Eviction, Sight::LateData, Sight::DeadlineMet];

    fn name(self) -> &'static str {
        match self {
            Sight::Reservation => "reservation",
            Sight::Backfill => "backfill",
            Sight::Eviction => "eviction",
            Sight::LateData => "late data",
            Sight::DeadlineMet => "deadline met",
        }
    }

    fn explanation(self) -> &'static str {
        match self {
            Sight::Reservation => {
                "Nobody booked these nodes. The scheduler knows the tasks, their run\n\
                 times and when the data usually comes, so it knows what the next cycle will need."
            }
            Sight::Backfill => {
                "This job cannot be interrupted, but its time limit ends before its node\n\
                 is needed. It runs in the gap, and the forecast is in no danger."
            }
            Sight::Eviction => {
                "The forecast wants its nodes back. The job gets a signal and a second to\n\
                 save its work. It will carry on from there when the cycle is over."
            }
            Sight::LateData => {
                "The observations are overdue. Duty staff would hear of it now, once, and\n\
                 long before the deadline. The nodes are kept at hand for when the data comes."
            }
            Sight::DeadlineMet => "The products are out on time, on nodes that research had filled.",
        }
    }
}

impl Story {
    pub fn new(calendar: Calendar) -> Story {
        Story {
            calendar,
            seen: BTreeMap::new(),
            job_names: BTreeMap::new(),
            has_lent: false,
            has_stalled: false,
            cycles_ended: 0,
            deadlines_met: 0,
            deadlines_missed: 0,
            jobs_started: 0,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.seen.len() == Sight::ALL.len()
    }

    pub fn has_stalled(&self) -> bool {
        self.has_stalled
    }

    pub fn cycles_ended(&self) -> u32 {
        self.cycles_ended
    }

    pub fn hear(&mut self, happenings: &[Happening]) -> io::Result<()> {
        let reservation = happenings.iter().rfind(|happening| happening.kind == "reservation_made");
        // The deadlines on the way to the products are for the portal.
        let is_interim =
            |it: &&Happening| it.kind.starts_with("deadline_") && !it.subject.ends_with("/products");
        for happening in happenings.iter().filter(|it| !is_interim(it)) {
            self.count(happening);
            let is_superseded = happening.kind == "reservation_made" && Some(happening) != reservation;
            if is_superseded || !is_worth_telling(happening) {
                continue;
            }
            let sight = match &*happening.kind {
                "reservation_made" => Some(Sight::Reservation),
                "job_backfilled" => Some(Sight::Backfill),
                "job_evicting" if happening.text.contains("lorenz96/") => Some(Sight::Eviction),
                "alarm_raised" if happening.text.contains("/data has not come") => Some(Sight::LateData),
                "deadline_met" => Some(Sight::DeadlineMet),
                _ => None,
            };
            self.tell(&happening.time, &self.sentence(happening), sight)?;
            if happening.kind == "job_lent" && !std::mem::replace(&mut self.has_lent, true) {
                explain(
                    "A LOAN. This job is too long for any gap, but it can checkpoint, so it may use\n\
                         reserved nodes until the moment that they are needed.",
                )?;
            }
        }
        Ok(())
    }

    pub fn summary(&self) -> String {
        let rows = Sight::ALL.map(|sight| {
            let line = self.seen.get(&sight).map_or("not seen", String::as_str);
            vec![format!("    {}", sight.name()), line.into()]
        });
        format!(
            "\nWhat you saw:\n\n{}\n\n{} of {} met, with {} started on the same nodes.",
            output::table(&[], 0..0, rows.into()),
            self.deadlines_met,
            counted(self.deadlines_met + self.deadlines_missed, "deadline"),
            counted(self.jobs_started, "research job"),
        )
    }

    fn count(&mut self, happening: &Happening) {
        match &*happening.kind {
            "cycle_ended" => self.cycles_ended += 1,
            "cycle_stalled" => self.has_stalled = true,
            "deadline_met" => self.deadlines_met += 1,
            "deadline_missed" => self.deadlines_missed += 1,
            "job_ended" => drop(self.job_names.remove(&happening.subject)),
            "job_started" | "job_backfilled" | "job_lent" => {
                let name = happening.text.split(' ').next().unwrap_or_default();
                let is_new = self.job_names.insert(happening.subject.clone(), name.into()).is_none();
                self.jobs_started += usize::from(is_new);
            }
            _ => {}
        }
    }

    fn sentence(&self, Happening { subject, text, .. }: &Happening) -> String {
        match self.job_names.get(subject) {
            Some(name) if !text.starts_with(name) => format!("{subject} {name} {text}"),
            _ if subject.starts_with("pool ") => format!("the scheduler {text}"),
            _ if subject.starts_with("alarm ") => {
                format!("{subject} {}", text.split([';', '(', '.']).next().unwrap_or_default().trim_end())
            }
            _ => format!("{subject} {text}"),
        }
    }

    fn tell(&mut self, time: &str, text: &str, sight: Option<Sight>) -> io::Result<()> {
        let words: Vec<_> = text.split(' ').map(|word| self.plain(word)).collect();
        let line = format!("{}  {}", self.plain(time), words.join(" "));
        output::line(&line)?;
        let Some(sight) = sight else { return Ok(()) };
        if !self.seen.contains_key(&sight) {
            explain(&format!("{}. {}", sight.name().to_uppercase(), sight.explanation()))?;
        }
        // The deadline worth recalling is the latest, which was met in spite of the late data.
        if sight == Sight::DeadlineMet || !self.seen.contains_key(&sight) {
            self.seen.insert(sight, line);
        }
        Ok(())
    }

    /// A time without its date, and a cycle by its number.
    fn plain(&self, word: &str) -> String {
        let mut parts = word.splitn(3, '/');
        match (parts.next(), parts.next().map(str::parse::<Time>), parts.next()) {
            (Some("lorenz96"), Some(Ok(time)), task) => {
                let task = task.map_or_else(String::new, |task| format!("'s {task}"));
                format!("cycle {}{task}", self.calendar.number(time))
            }
            _ => match crate::output::wording::to_second(word).split_once('T') {
                Some((_, clock)) if word.parse::<Time>().is_ok() => clock.into(),
                _ => word.into(),
            },
        }
    }
}

fn is_worth_telling(Happening { kind, level, subject, .. }: &Happening) -> bool {
    match &**kind {
        "task_started" => subject.ends_with("/analysis") || subject.ends_with("/forecast"),
        "node_joined" | "task_succeeded" | "job_ended" | "reservation_moved" => level != "info",
        _ => true,
    }
}

fn explain(text: &str) -> io::Result<()> {
    let lines: String = text.lines().map(|line| format!("{INDENT}| {line}\n")).collect();
    output::line(format_args!("\n{lines}"))
}
