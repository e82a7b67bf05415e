//! Reading the store: its connections, and the questions about cycles, attempts and jobs.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use isotach_engine::{
    AttemptId, AttemptRecord, Booking, CycleRecord, InputRecord, Job, JobId, Record, TaskRecord,
};
use isotach_proto::client::Program;
use isotach_workflow::Time;
use prost::Message;
use rusqlite::types::FromSql;
use rusqlite::{Connection, Params};
use serde::de::DeserializeOwned;

const IDLE_CONNECTIONS: usize = 4;

/// Connections for other threads than the writer's, which they never hold up.
pub struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
}

#[derive(Clone, Copy)]
pub struct Reader<'a>(pub(super) &'a Connection);

impl Readers {
    pub fn of(folder: &Path) -> Readers {
        Readers { path: super::database_in(folder), idle: Mutex::default() }
    }

    /// A first start makes the file before its tables.
    pub fn has_state(&self) -> Result<bool> {
        Ok(self.path.exists() && self.read(|store| super::format_of(store.0))? > 0)
    }

    /// Blocks. All that `read` sees is of one moment.
    pub fn read<T, E: From<anyhow::Error>>(&self, read: impl FnOnce(Reader) -> Result<T, E>) -> Result<T, E> {
        let cannot = || format!("cannot read the state in {}", self.path.display());
        let spare = self.idle.lock().unwrap().pop();
        let mut db = spare.map_or_else(|| super::connect(&self.path), Ok).with_context(cannot)?;
        let answer = read(Reader(&*db.transaction().with_context(cannot)?));
        let mut idle = self.idle.lock().unwrap();
        if idle.len() < IDLE_CONNECTIONS {
            idle.push(db);
        }
        answer
    }
}

fn of_cycle(table: &str) -> String {
    format!("SELECT record FROM {table} WHERE workflow = ? AND cycle = ?")
}

impl Reader<'_> {
    /// The records that belong to no cycle and no job, and the live attempts.
    pub fn standing_records(self) -> Result<Vec<Record>> {
        let mut records = self.records("SELECT record FROM workflows", [], Record::Workflow)?;
        records.extend(self.records("SELECT record FROM nodes", [], Record::Node)?);
        records.extend(self.records("SELECT record FROM bookings", [], |booking: Booking| {
            Record::Booking { name: booking.name.clone(), booking: Some(booking) }
        })?);
        let learned = |(subject, samples)| Record::Learned { subject, samples };
        records.extend(self.records("SELECT record FROM learned", [], learned)?);
        records.extend(self.records("SELECT record FROM attempts WHERE live", [], Record::Attempt)?);
        Ok(records)
    }

    /// A cycle's own record and those of its tasks and inputs; none if it never opened.
    pub fn cycle_records(self, workflow: &str, cycle: Time) -> Result<Vec<Record>> {
        let key = (workflow, cycle.millis());
        let mut records = self.records(&of_cycle("cycles"), key, Record::Cycle)?;
        records.extend(self.records(&of_cycle("tasks"), key, Record::Task)?);
        records.extend(self.records(&of_cycle("inputs"), key, Record::Input)?);
        Ok(records)
    }

    pub fn inputs_of_cycle(self, workflow: &str, cycle: Time) -> Result<Vec<InputRecord>> {
        self.values(&of_cycle("inputs"), (workflow, cycle.millis()))
    }

    /// Changes with any of [`Reader::cycle_records`], and is far quicker.
    pub fn cycle_digest(self, workflow: &str, cycle: Time) -> Result<u64> {
        let mut digest = DefaultHasher::new();
        for table in ["cycles", "tasks", "inputs"] {
            let mut query = self.0.prepare_cached(&of_cycle(table))?;
            let mut rows = query.query((workflow, cycle.millis()))?;
            while let Some(row) = rows.next()? {
                digest.write(row.get_ref(0)?.as_bytes()?);
            }
        }
        Ok(digest.finish())
    }

    /// The cycles that have not ended, and all those after `after`.
    pub fn live_cycles(self, workflow: &str, after: Time) -> Result<Vec<Time>> {
        let sql = "SELECT cycle FROM cycles INDEXED BY live_cycles WHERE workflow = ?1 AND live
                   UNION SELECT cycle FROM cycles WHERE workflow = ?1 AND cycle > ?2";
        Ok(self.column(sql, (workflow, after.millis()))?.into_iter().map(Time::from_millis).collect())
    }

    /// Oldest first, from `since` and before `until`.
    pub fn cycles_between(self, workflow: &str, since: Time, until: Time) -> Result<Vec<Time>> {
        let sql = "SELECT cycle FROM cycles WHERE workflow = ? AND cycle >= ? AND cycle < ? ORDER BY cycle";
        let times = self.column(sql, (workflow, since.millis(), until.millis()))?;
        Ok(times.into_iter().map(Time::from_millis).collect())
    }

    /// Newest first.
    pub fn cycles_before(self, workflow: &str, before: Time, limit: u32) -> Result<Vec<CycleRecord>> {
        let sql = "SELECT record FROM cycles WHERE workflow = ? AND cycle < ? ORDER BY cycle DESC LIMIT ?";
        self.values(sql, (workflow, before.millis(), limit))
    }

    /// One task in the `limit` cycles up to `last`, oldest first.
    pub fn task_history(self, workflow: &str, task: &str, last: Time, limit: u32) -> Result<Vec<TaskRecord>> {
        let sql = "SELECT record FROM tasks WHERE workflow = ?1 AND name = ?2 AND cycle IN
                       (SELECT cycle FROM cycles WHERE workflow = ?1 AND cycle <= ?3 ORDER BY cycle DESC LIMIT ?4)
                   ORDER BY cycle";
        self.values(sql, (workflow, task, last.millis(), limit))
    }

    pub fn last_ended_cycle(self, workflow: &str) -> Result<Option<Time>> {
        let sql = "SELECT cycle FROM cycles WHERE workflow = ? AND NOT live ORDER BY cycle DESC LIMIT 1";
        Ok(self.column(sql, [workflow])?.pop().map(Time::from_millis))
    }

    /// Every workflow that was ever loaded, with the file that it last came from.
    pub fn workflow_files(self) -> Result<Vec<(String, PathBuf)>> {
        let mut query = self.0.prepare_cached("SELECT name, path FROM workflow_files")?;
        let rows = query.query_map([], |row| Ok((row.get(0)?, OsString::from_vec(row.get(1)?).into())))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn attempt(self, id: AttemptId) -> Result<Option<AttemptRecord>> {
        let sql = "SELECT record FROM attempts WHERE incarnation = ? AND serial = ?";
        Ok(self.values(sql, (id.incarnation as i64, id.serial as i64))?.pop())
    }

    pub fn stats(self, id: AttemptId) -> Result<Option<crate::measures::AttemptSeries>> {
        let sql = "SELECT record FROM stats WHERE incarnation = ? AND serial = ?";
        Ok(self.values(sql, (id.incarnation as i64, id.serial as i64))?.pop())
    }

    /// Oldest first.
    pub fn attempts_of_job(self, job: JobId) -> Result<Vec<AttemptRecord>> {
        self.values("SELECT record FROM attempts WHERE job = ? ORDER BY incarnation, serial", [job.0 as i64])
    }

    /// Oldest first.
    pub fn attempts_of_task(self, workflow: &str, cycle: Time, task: &str) -> Result<Vec<AttemptRecord>> {
        let sql = "SELECT record FROM attempts WHERE workflow = ? AND cycle = ? AND task = ? ORDER BY incarnation, serial";
        self.values(sql, (workflow, cycle.millis(), task))
    }

    /// The latest cycle in which the task has had an attempt.
    pub fn last_cycle_of_task(self, workflow: &str, task: &str) -> Result<Option<Time>> {
        let sql = "SELECT cycle FROM cycles c WHERE workflow = ?1 AND EXISTS
                       (SELECT 1 FROM attempts a WHERE a.workflow = ?1 AND a.cycle = c.cycle AND a.task = ?2)
                   ORDER BY cycle DESC LIMIT 1";
        Ok(self.column(sql, (workflow, task))?.pop().map(Time::from_millis))
    }

    pub fn job(self, id: JobId) -> Result<Option<Job>> {
        Ok(self.values("SELECT record FROM jobs WHERE id = ?", [id.0 as i64])?.pop())
    }

    /// By id, from `from` on.
    pub fn jobs(self, from: JobId, ended_too: bool, limit: u32) -> Result<Vec<Job>> {
        let sql = match ended_too {
            true => "SELECT record FROM jobs WHERE id >= ? ORDER BY id LIMIT ?",
            false => {
                "SELECT record FROM jobs INDEXED BY live_jobs WHERE live AND id >= ? ORDER BY id LIMIT ?"
            }
        };
        self.values(sql, (i64::try_from(from.0).unwrap_or(i64::MAX), limit))
    }

    pub fn running_jobs(self) -> Result<Vec<Job>> {
        self.values("SELECT record FROM jobs INDEXED BY running_jobs WHERE running", [])
    }

    /// How many jobs wait, and how many run.
    pub fn job_counts(self) -> Result<(u64, u64)> {
        let sql = "SELECT count(*), coalesce(sum(running), 0) FROM jobs INDEXED BY live_jobs WHERE live";
        let (live, running): (i64, i64) = self.0.prepare_cached(sql)?.query_row([], |row| row.try_into())?;
        Ok(((live - running) as u64, running as u64))
    }

    pub fn program(self, job: JobId) -> Result<Program> {
        let stored: Option<Vec<u8>> =
            self.column("SELECT program FROM programs WHERE job = ?", [job.0 as i64])?.pop();
        Ok(Program::decode(&*stored.context("the store does not hold what it runs")?)?)
    }

    fn column<T: FromSql>(self, sql: &str, key: impl Params) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(key, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub(super) fn values<T: DeserializeOwned>(self, sql: &str, key: impl Params) -> Result<Vec<T>> {
        self.records(sql, key, |value| value)
    }

    fn records<T: DeserializeOwned, R>(
        self,
        sql: &str,
        key: impl Params,
        wrap: impl Fn(T) -> R,
    ) -> Result<Vec<R>> {
        let mut query = self.0.prepare_cached(sql)?;
        let rows = query.query_and_then(key, |row| {
            let text = row.get_ref(0)?.as_str()?;
            Ok(wrap(
                serde_json::from_str(text).with_context(|| format!("a stored record is damaged: {text}"))?,
            ))
        })?;
        rows.collect()
    }
}
