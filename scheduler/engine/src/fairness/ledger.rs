//! What each user and project has waiting, has running and has used.

use std::collections::BTreeMap;
use std::sync::Arc;

use isotach_workflow::{Amount, Request, Span, Time};
use rustc_hash::FxHashMap;

use super::quota::{Draw, Hold, Holder, Period, Quota};
use super::rules::Rules;
use super::usage::{BY_THE_DAY, Meter, UsageRecord, Used};
use super::weights::Weights;
use crate::{AttemptId, JobSpec};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AccountId(u32);

pub(crate) struct Ledger {
    pub rules: Arc<Rules>,
    pub weights: Weights,
    pub has_quotas: bool,
    pub(super) accounts: Vec<Account>,
    account_ids: FxHashMap<(Arc<str>, Option<Arc<str>>), AccountId>,
    pub(super) tallies: Vec<Tally>,
    holders: BTreeMap<Holder, usize>,
    stints: BTreeMap<AttemptId, Stint>,
    /// When the periods of quotas next need a look.
    pub next_midnight: Time,
}

/// One user's work in one project, or in none.
pub(super) struct Account {
    user: Arc<str>,
    project: Option<Arc<str>>,
    /// The tallies of the account itself, its user and its project.
    pub own: usize,
    of_user: usize,
    of_project: Option<usize>,
    /// The tally that has the share target: the project's if that is defined, and else the user's.
    pub group: usize,
    pub value: f64,
    pub urgency: f64,
    days: BTreeMap<Time, Used>,
    /// Node-seconds before those days, by the months of this year.
    months: BTreeMap<Time, f64>,
}

pub(super) struct Tally {
    pub holder: Holder,
    pub share: f64,
    quota: Quota,
    period: (Time, Time),
    /// Jobs that wait or run.
    pub live: u64,
    /// Node-hours are those of the period, with running jobs counted up to their time limits.
    pub drawn: Draw,
    pub meter: Meter,
}

/// A job's attempt, until it ends.
pub(crate) struct Stint {
    pub account: AccountId,
    pub nodes: f64,
    pub cores: f64,
    pub gpus: f64,
    pub since: Time,
    /// The end of its time limit.
    pub until: Time,
    /// Only for a job's first.
    pub waited: Option<Span>,
}

/// How a user or project stands now.
#[derive(Clone, Debug)]
pub struct Position {
    pub holder: Holder,
    pub waiting: u64,
    pub drawn: Draw,
    /// Faded by their age.
    pub recent_node_hours: f64,
}

/// A job that shares its nodes counts by its greatest part of the pool's largest.
pub(crate) fn node_count(request: Request, largest: Amount) -> f64 {
    let part = |asked: u32, of: u32| if of == 0 { 0.0 } else { f64::from(asked) / f64::from(of) };
    let Amount { cores, memory_mib, gpus, .. } = request.each;
    let of_each = match request.whole {
        true => 1.0,
        false => {
            part(cores, largest.cores).max(part(memory_mib, largest.memory_mib)).max(part(gpus, largest.gpus))
        }
    };
    f64::from(request.nodes) * of_each.min(1.0)
}

impl Default for Ledger {
    fn default() -> Ledger {
        Ledger {
            rules: Arc::default(),
            weights: Weights::default(),
            has_quotas: false,
            accounts: Vec::new(),
            account_ids: FxHashMap::default(),
            tallies: Vec::new(),
            holders: BTreeMap::new(),
            stints: BTreeMap::new(),
            next_midnight: Time::MIN,
        }
    }
}

impl Ledger {
    /// Whether it has any say in which job starts.
    pub fn steers(&self) -> bool {
        self.has_quotas || !self.weights.are_zero()
    }

    pub fn set_rules(&mut self, now: Time, rules: Arc<Rules>) {
        let half_life = self.half_life();
        self.tallies.iter_mut().for_each(|tally| tally.meter.change(now, half_life, now, 0.0));
        (self.weights, self.has_quotas) = (rules.weights(), rules.quotas().any(Quota::limits_starts));
        self.rules = rules;
        self.recount(now);
    }

    /// Brings terms and periods up to date, and counts each period's node-hours afresh.
    pub fn recount(&mut self, now: Time) {
        self.next_midnight = now.start_of_day() + Span::DAY;
        self.tallies.iter_mut().for_each(|tally| tally.start_afresh(now, &self.rules));
        for account in &mut self.accounts {
            account.follow(&self.rules);
            for index in account.tallies() {
                let tally = &mut self.tallies[index];
                tally.drawn.node_hours += account.node_s_since(tally.period.0) / 3600.0;
            }
        }
        for stint in self.stints.values() {
            for index in self.accounts[stint.account.index()].tallies() {
                self.tallies[index].book(stint.nodes, stint.since, stint.until);
            }
        }
    }

    /// Sums up the days that no running job can add to, and that no quota needs singly.
    pub fn condense(&mut self, now: Time) {
        let starts = self.stints.values().map(|stint| stint.since);
        let cut = starts.fold(now - BY_THE_DAY, Time::min).start_of_day();
        for account in &mut self.accounts {
            while let Some(oldest) = account.days.first_entry().filter(|oldest| *oldest.key() < cut) {
                let (day, used) = oldest.remove_entry();
                *account.months.entry(Period::Month.around(day).0).or_default() += used.node_s;
            }
            account.months = account.months.split_off(&Period::Year.around(now).0);
        }
    }

    pub fn account_of(&mut self, now: Time, spec: &JobSpec) -> AccountId {
        self.account(now, &spec.user, spec.project.as_ref())
    }

    pub fn find(&self, spec: &JobSpec) -> Option<AccountId> {
        self.account_ids.get(&(spec.user.clone(), spec.project.clone())).copied()
    }

    pub(super) fn runs_nothing(&self, account: AccountId) -> bool {
        self.tallies[self.accounts[account.index()].own].drawn.jobs == 0.0
    }

    fn account(&mut self, now: Time, user: &Arc<str>, project: Option<&Arc<str>>) -> AccountId {
        let key = (user.clone(), project.cloned());
        if let Some(&id) = self.account_ids.get(&key) {
            return id;
        }
        let own = self.new_tally(now, Holder::User(user.clone()));
        let mut account = Account {
            own,
            of_user: self.tally(now, Holder::User(user.clone())),
            of_project: project.map(|name| self.tally(now, Holder::Project(name.clone()))),
            user: user.clone(),
            project: project.cloned(),
            group: own,
            value: 0.0,
            urgency: 0.0,
            days: BTreeMap::new(),
            months: BTreeMap::new(),
        };
        account.follow(&self.rules);
        self.accounts.push(account);
        *self.account_ids.entry(key).or_insert(AccountId(self.accounts.len() as u32 - 1))
    }

    fn tally(&mut self, now: Time, holder: Holder) -> usize {
        let index = self.holders.get(&holder).copied().unwrap_or_else(|| self.new_tally(now, holder.clone()));
        *self.holders.entry(holder).or_insert(index)
    }

    fn new_tally(&mut self, now: Time, holder: Holder) -> usize {
        let (quota, drawn) = (Quota::default(), Draw::default());
        let mut tally =
            Tally { holder, share: 1.0, quota, period: (now, now), live: 0, drawn, meter: Meter::UNUSED };
        tally.start_afresh(now, &self.rules);
        self.tallies.push(tally);
        self.tallies.len() - 1
    }

    /// Counts a job in, or with -1 out.
    pub fn enrol(&mut self, account: AccountId, jobs: i64) {
        for index in self.accounts[account.index()].tallies() {
            self.tallies[index].live = self.tallies[index].live.saturating_add_signed(jobs);
        }
    }

    pub fn restore(&mut self, now: Time, days: Vec<UsageRecord>) {
        let half_life = self.half_life();
        for UsageRecord { day, user, project, used } in days {
            let id = self.account(now, &user, project.as_ref());
            let account = &mut self.accounts[id.index()];
            account.days.insert(day, used);
            account.tallies().for_each(|index| self.tallies[index].meter.add_day(now, half_life, day, used));
        }
        self.recount(now);
    }

    pub fn open(&mut self, now: Time, attempt: AttemptId, stint: Stint) {
        if !self.stints.contains_key(&attempt) {
            self.count_running(now, &stint, 1.0);
            self.stints.insert(attempt, stint);
        }
    }

    /// Charges the attempt for `from` to `to`, in place of its time limit. Returns the days that changed.
    pub fn close(&mut self, now: Time, attempt: AttemptId, from: Time, to: Time) -> Vec<UsageRecord> {
        let Some(stint) = self.stints.remove(&attempt) else { return Vec::new() };
        let (from, half_life) = (from.max(stint.since).min(to), self.half_life());
        self.count_running(now, &stint, -1.0);
        let account = &mut self.accounts[stint.account.index()];
        for index in account.tallies() {
            let tally = &mut self.tallies[index];
            tally.book(stint.nodes, from, to);
            tally.meter.change(now, half_life, from, stint.nodes);
            tally.meter.change(now, half_life, to, -stint.nodes);
        }
        let charge = |(day, used)| {
            let total = account.days.entry(day).or_default();
            *total += used;
            let total = *total;
            account.record(day, total)
        };
        stint.by_day(from, to).map(charge).collect()
    }

    fn count_running(&mut self, now: Time, stint: &Stint, sign: f64) {
        let half_life = self.half_life();
        for index in self.accounts[stint.account.index()].tallies() {
            let (tally, nodes) = (&mut self.tallies[index], sign * stint.nodes);
            tally.drawn.jobs += sign;
            tally.drawn.nodes = if tally.drawn.jobs > 0.0 { tally.drawn.nodes + nodes } else { 0.0 };
            tally.book(nodes, stint.since, stint.until);
            tally.meter.change(now, half_life, stint.since, nodes);
        }
    }

    /// What running jobs have used so far, which no record holds yet.
    pub fn accruing(&self, now: Time) -> Vec<UsageRecord> {
        let mut days: BTreeMap<(AccountId, Time), Used> = BTreeMap::new();
        for stint in self.stints.values() {
            stint
                .by_day(stint.since, now)
                .for_each(|(day, used)| *days.entry((stint.account, day)).or_default() += used);
        }
        days.into_iter()
            .map(|((account, day), used)| self.accounts[account.index()].record(day, used))
            .collect()
    }

    pub fn positions(&self, now: Time) -> Vec<Position> {
        let position = |tally: &Tally| Position {
            holder: tally.holder.clone(),
            waiting: tally.waiting(),
            drawn: Draw { node_hours: tally.drawn.node_hours.max(0.0), ..tally.drawn },
            recent_node_hours: tally.meter.level(now, self.half_life()) / 3600.0,
        };
        self.holders.values().map(|&index| position(&self.tallies[index])).collect()
    }

    /// Why so many more jobs, each like `job`, are not taken.
    pub fn refuses(&self, account: AccountId, job: Draw, count: u64) -> Option<String> {
        self.with_quotas(account).find_map(|tally| {
            let most = tally.quota.waiting.filter(|&most| tally.waiting() + count > u64::from(most));
            let more = if count > 1 { format!("; this array has {count}") } else { String::new() };
            let is_full =
                most.map(|most| format!("may have {most} job(s) waiting, and has {}{more}", tally.waiting()));
            Some(format!("over a quota: {} {}", tally.holder, tally.quota.rules_out(job).or(is_full)?))
        })
    }

    pub fn allowance(&self, account: AccountId) -> Draw {
        let unlimited = Quota::default().left_after(Draw::default());
        self.with_quotas(account).fold(unlimited, |least, tally| least.least(tally.left()))
    }

    pub fn allows(&self, account: AccountId, job: Draw) -> bool {
        job.within(self.allowance(account))
    }

    pub fn hold(&self, account: AccountId, wanted: Draw) -> Option<Hold> {
        let Tally { holder, quota, drawn, period, .. } =
            self.with_quotas(account).find(|it| !wanted.within(it.left()))?;
        Some(Hold { holder: holder.clone(), quota: *quota, drawn: *drawn, wanted, period_ends: period.1 })
    }

    fn with_quotas(&self, account: AccountId) -> impl Iterator<Item = &Tally> {
        self.accounts[account.index()].tallies().skip(1).map(|index| &self.tallies[index])
    }

    pub(super) fn half_life(&self) -> Span {
        self.rules.priorities.half_life
    }
}

impl AccountId {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

impl Account {
    /// Its own comes first.
    fn tallies(&self) -> impl Iterator<Item = usize> + use<> {
        [self.own, self.of_user].into_iter().chain(self.of_project)
    }

    fn follow(&mut self, rules: &Rules) {
        let project = self.project.as_ref().and_then(|name| rules.projects.get(name));
        self.group = project.and(self.of_project).unwrap_or(self.of_user);
        (self.value, self.urgency) = project.map_or((0.0, 0.0), |it| (it.value, it.urgency));
    }

    /// `start` is that of a quota's period.
    fn node_s_since(&self, start: Time) -> f64 {
        let days = self.days.range(start..).map(|(_, used)| used.node_s);
        days.chain(self.months.range(start..).map(|(_, &node_s)| node_s)).fold(0.0, |sum, more| sum + more)
    }

    fn record(&self, day: Time, used: Used) -> UsageRecord {
        UsageRecord { day, user: self.user.clone(), project: self.project.clone(), used }
    }
}

impl Tally {
    fn start_afresh(&mut self, now: Time, rules: &Rules) {
        (self.share, self.quota) = match &self.holder {
            Holder::User(name) => {
                let user = rules.user(name);
                (user.share.unwrap_or(1.0), user.quota)
            }
            Holder::Project(name) => {
                rules.projects.get(name).map_or((1.0, Quota::default()), |it| (it.share, it.quota))
            }
        };
        self.period = self.quota.period.unwrap_or_default().around(now);
        self.drawn.node_hours = 0.0;
    }

    /// Counts what falls in this period or later.
    fn book(&mut self, nodes: f64, from: Time, to: Time) {
        self.drawn.node_hours += nodes * (to - from.max(self.period.0)).as_secs_f64().max(0.0) / 3600.0;
    }

    fn left(&self) -> Draw {
        self.quota.left_after(self.drawn)
    }

    fn waiting(&self) -> u64 {
        self.live.saturating_sub(self.drawn.jobs as u64)
    }
}

impl Stint {
    fn by_day(&self, from: Time, to: Time) -> impl Iterator<Item = (Time, Used)> {
        let days = std::iter::successors(Some(from.start_of_day()), move |&day| {
            Some(day + Span::DAY).filter(|&next| next < to)
        });
        days.map(move |day| {
            let [start, end] =
                [from.max(day), to.max(from).min(day + Span::DAY)].map(|at| (at - day).as_secs_f64());
            let (length, waited) = (end - start, self.waited.filter(|_| day <= from));
            let used = Used {
                jobs: waited.is_some().into(),
                wait_s: waited.map_or(0.0, Span::as_secs_f64),
                node_s: self.nodes * length,
                core_s: self.cores * length,
                gpu_s: self.gpus * length,
                moment: self.nodes * length * (start + end) / 2.0,
            };
            (day, used)
        })
    }
}
