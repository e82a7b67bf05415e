//! The scheduler's orders, and what each berth makes of them and of its pilot's reports.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::fchown;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use isotach_proto::agent::{
    AttemptId, Bid, Cause, Ended, Forget, FromAgent, Held, Label, Launch, Outcome, Stop, Wants, from_agent,
};

use super::Bridge;
use super::berth::{Berth, Verdict};
use super::folder::{self, Card, Folder, News, Order};
use crate::Account;
use crate::clock::wall_ms;
use crate::ledger::{self, Change, Entry, LONGEST_LABEL, MOST_LABELS, Record};
use crate::spool::Spool;
use crate::wire::Tell;

/// How long after its grace a pilot may take to stop, before its job is cancelled.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

impl Bridge {
    /// Takes over the berths that an earlier bridge left. Their cards may know more than the journal.
    pub(super) fn recover(&mut self) -> io::Result<()> {
        Spool::make_passage(&self.spool.berths())?;
        for entry in fs::read_dir(self.spool.berths())? {
            let folder = Folder(entry?.path());
            let name = folder.0.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let mut card = match folder.card() {
                Ok(card) => card,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    fs::remove_dir_all(&folder.0).ok();
                    continue;
                }
                Err(error) => return Err(io::Error::other(format!("{}: {error}", folder.0.display()))),
            };
            if let Some(launch) = card.launch.as_ref().filter(|_| !card.is_retired) {
                let id = launch.id.unwrap_or_default();
                if !self.book.knows(id) {
                    self.accept(id, launch.ticket.clone());
                }
                card.is_retired = !self.is_running(id);
            }
            let uid = self.uid_of(&card.bid.user).unwrap_or(self.account.uid);
            self.berths.insert(name, Berth::new(folder, card, uid));
        }
        let housed: HashSet<AttemptId> = self.berths.values().filter_map(Berth::attempt).collect();
        for id in self.book.ids().filter(|id| !housed.contains(id)).collect::<Vec<_>>() {
            self.end(id, wall_ms(), Verdict::Vanished.outcome());
        }
        Ok(())
    }

    pub(super) fn want(&mut self, mut wants: Wants) {
        wants.bids.iter_mut().for_each(|bid| self.name_user(bid));
        let keys: HashSet<&str> = wants.bids.iter().map(|bid| &*bid.key).collect();
        let mut held = HashSet::new();
        for berth in self.berths.values_mut().filter(|berth| berth.is_bid()) {
            if !keys.contains(&*berth.card.bid.key) || !held.insert(berth.card.bid.key.clone()) {
                retire(berth);
            }
        }
        for bid in wants.bids.iter().filter(|bid| !held.contains(&bid.key)) {
            self.open_berth(bid.clone());
        }
        wants.users.push(self.account.name.clone());
        self.reservations.want(wants.windows, wants.users.into_iter().collect());
    }

    pub(super) fn launch(&mut self, mut launch: Launch) {
        let Some(id) = launch.id.filter(|&id| !self.book.knows(id) && !self.is_closing) else { return };
        let mut bid = launch.bid.as_deref().cloned().unwrap_or_default();
        self.name_user(&mut bid);
        let ticket = launch.ticket.clone();
        if self.book.is_too_old(id) {
            self.accept(id, ticket);
            let why = "its id is too old for the bridge to tell whether it has run before";
            return self.end(id, wall_ms(), Verdict::Refused(why.into()).outcome());
        }
        let is_its = |berth: &Berth| {
            berth.is_bid() && (&berth.card.bid.key, &berth.card.bid.user) == (&bid.key, &bid.user)
        };
        let name = self.berths.iter().find(|(_, berth)| is_its(berth)).map(|(name, _)| name.clone());
        let name = name.unwrap_or_else(|| self.open_berth(bid));
        let berth = self.berths.get_mut(&name).expect("it was just found or made");
        let saved = save_script(&self.spool, &mut launch, berth.uid);
        berth.card.launch = Some(launch);
        let saved = saved.and_then(|()| berth.folder.save(&berth.card));
        let failure = saved.err().filter(|_| berth.verdict.is_none()).inspect(|_| retire(berth));
        self.accept(id, ticket);
        if let Some(error) = failure {
            let why = format!("cannot write in {}: {error}", self.spool.folder().display());
            self.end(id, wall_ms(), Verdict::Refused(why).outcome());
        }
    }

    pub(super) fn stop(&mut self, stop: Stop) {
        let Some(id) = stop.id else { return };
        if let Some(berth) = self.berths.values_mut().find(|berth| berth.attempt() == Some(id)) {
            let due =
                Instant::now() + Duration::from_millis(stop.grace_ms.min(u32::MAX.into())) + STOP_PATIENCE;
            if berth.stop.as_ref().is_none_or(|&(_, earlier, _)| due < earlier) {
                berth.stop = Some((stop, due, false));
            }
        } else if !self.book.knows(id) {
            self.accept(id, Vec::new());
            self.end(id, wall_ms(), stopped());
        }
    }

    pub(super) fn forget(&mut self, mut ids: Vec<AttemptId>) {
        ids.retain(|&id| self.book.attempt(id).is_some_and(|held| held.ended.is_some()));
        self.save(Change::Forgot(Forget { ids }));
    }

    /// Takes one berth as far as it can go without a command.
    pub(super) fn tend(&mut self, name: &str, with_reports: bool) {
        let Some(mut berth) = self.berths.remove(name) else { return };
        // A verdict must not overtake what the pilot wrote before it.
        if berth.card.is_submitted && !berth.card.is_retired && (with_reports || berth.verdict.is_some()) {
            self.hear(&mut berth);
        }
        if with_reports {
            berth.review_errand();
        }
        if !berth.card.is_retired && berth.is_void() {
            self.replace(&mut berth);
        }
        if let Some(id) = berth.attempt() {
            self.see_through(id, &mut berth);
        }
        if berth.card.is_retired && !berth.may_have_job() {
            fs::remove_dir_all(&berth.folder.0).ok();
        } else {
            self.berths.insert(name.into(), berth);
        }
    }

    fn hear(&mut self, berth: &mut Berth) {
        for news in berth.folder.read_reports(&mut berth.offset).unwrap_or_default() {
            berth.heard = Instant::now();
            match news {
                News::Arrived(arrival) => {
                    let is_its_job =
                        *berth.card.job.get_or_insert_with(|| arrival.job.clone()) == arrival.job;
                    if is_its_job && berth.arrival.is_none() {
                        (berth.arrival, berth.doubt, self.stirred) = (Some(arrival), None, Instant::now());
                    }
                }
                News::Left(pilot) => {
                    berth.has_left |= berth.arrival.as_ref().is_some_and(|it| it.pilot == pilot)
                }
                News::Progress(FromAgent { message: Some(from_agent::Message::Ended(ended)) }) => {
                    berth.ending.get_or_insert(ended);
                }
                News::Progress(progress) => {
                    let held = berth.attempt().and_then(|id| self.book.attempt(id));
                    if held.is_some_and(|held| is_news(held, &progress)) {
                        self.report(progress);
                    }
                }
                News::Alive(()) => {}
            }
        }
    }

    /// Nodes that waited in vain are not asked for again until the scheduler repeats its bid.
    fn replace(&mut self, berth: &mut Berth) {
        if berth.card.launch.is_some() || !berth.has_left {
            let name = self.open_berth(berth.card.bid.clone());
            retire(berth);
            let heir = self.berths.get_mut(&name).expect("it was just made");
            (heir.card.launch, heir.stop) = (berth.card.launch.clone(), berth.stop.take());
            heir.stop.iter_mut().for_each(|(.., is_told)| *is_told = false);
            heir.folder.save(&heir.card).ok();
        } else {
            retire(berth);
        }
    }

    fn see_through(&mut self, id: AttemptId, berth: &mut Berth) {
        let outcome = if berth.is_ordered {
            if let (Some((stop, _, is_told @ false)), Some(arrival)) = (&mut berth.stop, &berth.arrival) {
                let order = Order { pilot: arrival.pilot, launch: None, stop: Some(stop.clone()) };
                *is_told = berth.folder.order(&order).is_ok();
            }
            berth.outcome()
        } else if berth.stop.is_some() {
            Some(stopped())
        } else if let Some(verdict) = &berth.verdict {
            self.keep_output(id, berth).ok();
            Some(self.never_ran(verdict, berth))
        } else {
            let failure = self.order_launch(id, berth).err();
            failure.map(|error| Verdict::Refused(format!("{error:#}")).outcome())
        };
        if let Some(outcome) = outcome {
            self.end(id, berth.ending.as_ref().map_or_else(wall_ms, |ended| ended.at_ms), outcome);
            // Or a crash could leave an attempt with neither a berth nor an outcome.
            if self.write_journal() {
                retire(berth);
            }
        }
    }

    fn order_launch(&mut self, id: AttemptId, berth: &mut Berth) -> Result<()> {
        let Some(arrival) = &berth.arrival else { return Ok(()) };
        let cannot = || format!("cannot write in {}", berth.folder.0.display());
        self.keep_output(id, berth).with_context(cannot)?;
        let order = Order { pilot: arrival.pilot, launch: berth.card.launch.clone(), stop: None };
        berth.folder.order(&order).with_context(cannot)?;
        (berth.is_ordered, self.stirred) = (true, Instant::now());
        let (name, text) =
            (self.system.name().to_lowercase(), format!("job {} on {}", arrival.job, arrival.host));
        self.report(Label { id: Some(id), name, text });
        Ok(())
    }

    /// What the batch system writes there, such as why it killed the job, then stands in the attempt's log.
    fn keep_output(&self, id: AttemptId, berth: &Berth) -> io::Result<()> {
        Spool::make_passage(&self.spool.logs())?;
        fs::rename(berth.folder.output(), self.spool.log(id))
            .or_else(|error| if self.spool.log(id).exists() { Ok(()) } else { Err(error) })
    }

    fn never_ran(&self, verdict: &Verdict, berth: &Berth) -> Outcome {
        let (outcome, job) = (verdict.outcome(), berth.card.job.as_deref().unwrap_or_default());
        if !matches!(outcome.cause(), Cause::Exited | Cause::Signalled) || berth.arrival.is_some() {
            return outcome;
        }
        let (system, spool) = (self.system.name(), self.spool.folder().display());
        let why = format!(
            "{system} job {job} ended without a word; compute nodes must be able to run {} and to write in {spool}",
            self.program.display()
        );
        Verdict::Refused(why).outcome()
    }

    /// Returns its name. One that cannot be made is born refused, so that its work hears why.
    fn open_berth(&mut self, bid: Bid) -> String {
        self.serial += 1;
        let name = format!("{}{:012x}", self.prefix, self.serial);
        let path = self.spool.berths().join(&name);
        let card = Card { bid, since_ms: wall_ms(), ..Card::default() };
        let uid = self.uid_of(&card.bid.user);
        let mut berth = Berth::new(Folder(path.clone()), card, *uid.as_ref().unwrap_or(&0));
        let made = uid.and_then(|uid| {
            let owner = Some(uid).filter(|&uid| uid != self.account.uid);
            Folder::create(path.clone(), owner).with_context(|| format!("cannot create {}", path.display()))
        });
        berth.verdict = made.err().map(|error| Verdict::Refused(format!("{error:#}")));
        self.berths.insert(name.clone(), berth);
        name
    }

    fn name_user(&self, bid: &mut Bid) {
        if bid.user.is_empty() {
            bid.user.clone_from(&self.account.name);
        }
    }

    fn uid_of(&self, user: &str) -> Result<u32> {
        let Account { name, uid, .. } = &self.account;
        if user == name {
            return Ok(*uid);
        }
        anyhow::ensure!(*uid == 0, "this bridge submits work as {name}, not as {user}");
        Ok(Account::named(user)?.0.uid)
    }

    fn is_running(&self, id: AttemptId) -> bool {
        self.book.attempt(id).is_some_and(|held| held.ended.is_none())
    }

    fn accept(&mut self, id: AttemptId, ticket: Vec<u8>) {
        self.save(Change::Accepted(Entry {
            held: Held { id: Some(id), ticket, ..Held::default() },
            mark: 0,
        }));
    }

    /// A final state is final.
    fn end(&mut self, id: AttemptId, at_ms: i64, outcome: Outcome) {
        if self.is_running(id) {
            self.report(Ended { id: Some(id), at_ms, outcome: Some(outcome), cleared: true });
        }
    }

    fn report(&mut self, progress: impl Into<FromAgent>) {
        let progress = progress.into();
        self.save(Change::Progressed(progress.clone()));
        self.tell(Tell::Progress(progress));
    }

    pub(super) fn save(&mut self, change: Change) {
        let record = Record { change: Some(change) };
        self.book.apply(&record);
        self.journal.append(&record);
        self.is_unwritten = true;
    }
}

fn retire(berth: &mut Berth) {
    berth.card.is_retired = true;
    berth.folder.save(&berth.card).ok();
    // Slurm loses the signal to a job that is cancelled as it starts, which would then keep its nodes.
    if berth.card.is_submitted && !berth.is_ordered {
        berth.folder.order(&Order::FOR_NO_PILOT).ok();
    }
}

fn stopped() -> Outcome {
    ledger::outcome(Cause::Stopped, "")
}

/// A job can write anything in its reports, so it is believed only about its own attempt, and within limits.
fn is_news(held: &Held, progress: &FromAgent) -> bool {
    use from_agent::Message::{Event, Label, Meter, Started};
    const MOST_NAMES: usize = u16::MAX as usize;
    match &progress.message {
        Some(Started(it)) => it.id == held.id && held.started_ms.is_none(),
        Some(Event(it)) => {
            it.id == held.id && !held.events.contains(&it.name) && held.events.len() < MOST_NAMES
        }
        Some(Meter(it)) => {
            it.id == held.id
                && held.meters.get(&it.name) != Some(&it.value)
                && held.meters.len() <= MOST_NAMES
        }
        Some(Label(it)) => {
            let has_room = held.labels.len() < MOST_LABELS || held.labels.contains_key(&it.name);
            it.id == held.id && has_room && it.name.len().max(it.text.len()) <= LONGEST_LABEL
        }
        _ => false,
    }
}

fn save_script(spool: &Spool, launch: &mut Launch, owner: u32) -> io::Result<()> {
    let Some(script) = launch.script.take() else { return Ok(()) };
    Spool::make_passage(&spool.logs())?;
    let path = spool.script(launch.id.unwrap_or_default());
    let mut file = folder::private(&path)?;
    file.write_all(&script.text)?;
    fchown(file, Some(owner), None)?;
    launch.argv.push(path.to_string_lossy().into_owned());
    launch.argv.extend(script.arguments);
    Ok(())
}
