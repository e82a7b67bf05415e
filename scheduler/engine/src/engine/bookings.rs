//! Making and removing bookings, and choosing their nodes.

use std::sync::Arc;

use isotach_workflow::{Span, Time};

use super::Engine;
use crate::pool::Standing;
use crate::{
    Attempt, AttemptId, Booked, Booking, Eviction, JobEnd, JobId, JobState, NodeSet, PoolId, Record, Refusal,
};

impl Engine {
    /// Replaces any booking of the same name.
    pub(super) fn book(&mut self, booking: Booking) -> Result<(), Refusal> {
        if let Some(fault) = booking.fault() {
            return Err(Refusal::Invalid(fault));
        }
        if booking.occurrence(self.now).is_none() {
            return Err(Refusal::Impossible("the booking lies wholly in the past".into()));
        }
        let pool = self
            .pool_id(booking.pool.as_deref())
            .ok_or_else(|| Refusal::UnknownPool(booking.pool.clone().unwrap_or_default()))?;
        self.leave_to_batch_system(pool, "reserve them")?;
        if let Booked::Named(names) = &booking.nodes {
            for name in names {
                if self.node(self.named_node(name)?).pool != pool {
                    return Err(Refusal::Impossible(format!(
                        "node `{name}` is in another pool: name that pool"
                    )));
                }
            }
        }
        self.check_clashes(&booking, pool)?;
        self.save(|_| Record::Booking { name: booking.name.clone(), booking: Some(booking.clone()) });
        self.remove_booking(&booking.name);
        self.insert_booking(booking);
        Ok(())
    }

    /// Jobs that wait for the booking could never start, so they are cancelled. Those that run in it become
    /// ordinary jobs, or one that had to start again would wait for ever.
    pub(super) fn unbook(&mut self, name: Arc<str>) -> Result<(), Refusal> {
        let pool = self.remove_booking(&name).ok_or_else(|| Refusal::UnknownBooking(name.clone()))?;
        let own = self.jobs.values().filter(|job| job.spec.booking.as_ref() == Some(&name));
        for id in own.map(|job| job.id).collect::<Vec<JobId>>() {
            match self.jobs[&id].state {
                JobState::Running { attempt, .. } => self.run_on_unbooked(id, attempt, pool),
                _ if self.jobs[&id].array().is_some() => self.cancel_undrawn(id),
                _ => self.end_unstarted(id, JobEnd::Cancelled),
            }
        }
        self.save(|_| Record::Booking { name, booking: None });
        Ok(())
    }

    fn run_on_unbooked(&mut self, id: JobId, attempt: AttemptId, pool: PoolId) {
        Arc::make_mut(&mut self.job_mut(id).spec).booking = None;
        self.save_job(id);
        let key = self.attempts.get(&attempt).map(Attempt::tenant_key);
        let tenant = key.and_then(|key| self.pools[pool.index()].tenants.get_mut(&key));
        if let Some(tenant) = tenant.filter(|tenant| tenant.standing == Standing::Booked) {
            tenant.standing = Standing::Secure;
        }
    }

    pub(super) fn insert_booking(&mut self, booking: Booking) {
        let pool = self.pool_or_new(booking.pool.as_ref());
        Arc::make_mut(&mut self.bookings).push(booking);
        self.booked.push((pool, NodeSet::default()));
        self.bind_bookings();
        self.pools[pool.index()].stirred = true;
        self.planning.invalidate();
    }

    /// The nodes that bookings take from work that would run from now for `length`.
    pub(crate) fn booked_within(&self, pool: PoolId, length: Span) -> NodeSet {
        let mut nodes = NodeSet::default();
        for (booking, (_, booked)) in
            self.bookings.iter().zip(&self.booked).filter(|(_, (own, _))| *own == pool)
        {
            if booking
                .occurrence(self.now)
                .is_some_and(|(start, _)| start <= self.now || start < self.now + length)
            {
                nodes.add(booked);
            }
        }
        nodes
    }

    /// A count keeps the nodes that it has while they are up, and replaces the others.
    pub(super) fn bind_bookings(&mut self) {
        for (index, booking) in self.bookings.clone().iter().enumerate() {
            let pool = &self.pools[self.booked[index].0.index()];
            let sizes = pool.occupancy.sizes();
            self.booked[index].1 = match &booking.nodes {
                Booked::All => sizes.nodes_suiting(Default::default()),
                Booked::Named(names) => names.iter().filter_map(|name| self.node_id(name)).collect(),
                Booked::Count(count) => {
                    let mut nodes = self.booked[index].1.intersection(sizes.usable());
                    if nodes.len() < *count {
                        let free = self.unbooked_during(index).without(&nodes);
                        let start = booking.occurrence(self.now).map_or(Time::NEVER, |(start, _)| start);
                        let mut clear = free.clone();
                        for (_, tenant) in pool.tenants.iter().filter(|((end, _), _)| *end > start) {
                            if tenant.eviction == Eviction::None && tenant.standing != Standing::Booked {
                                clear.subtract(&tenant.nodes);
                            }
                        }
                        for choice in [clear, free] {
                            nodes.add(&choice.without(&nodes).highest(count - nodes.len()));
                        }
                    }
                    nodes
                }
            };
        }
    }

    /// The usable nodes that no booking overlapping this one has.
    fn unbooked_during(&self, index: usize) -> NodeSet {
        let pool = self.booked[index].0;
        let mut free = self.pools[pool.index()].occupancy.sizes().usable().clone();
        for (other, (booking, (own, nodes))) in self.bookings.iter().zip(&self.booked).enumerate() {
            if other != index
                && *own == pool
                && booking.first_overlap(&self.bookings[index], self.now).is_some()
            {
                free.subtract(nodes);
            }
        }
        free
    }

    /// Maintenance windows may overlap one another. A count must find its nodes beside all that it meets.
    fn check_clashes(&self, booking: &Booking, pool: PoolId) -> Result<(), Refusal> {
        let known = self.pools[pool.index()].occupancy.sizes().count();
        let size = |booking: &Booking| match &booking.nodes {
            Booked::All => known,
            Booked::Named(names) => names.len() as u32,
            Booked::Count(count) => *count,
        };
        let is_count = |booking: &Booking| matches!(booking.nodes, Booked::Count(_));
        if is_count(booking) && size(booking) > known {
            return Err(Refusal::Impossible(format!("the pool has only {known} node(s)")));
        }
        let in_pool = self
            .bookings
            .iter()
            .zip(&self.booked)
            .filter(|(other, (own, _))| *own == pool && other.name != booking.name);
        let others: Vec<&Booking> = in_pool.map(|(other, _)| other).collect();
        for other in others.iter().filter(|other| is_count(other) || is_count(booking)) {
            let Some(at) = booking.first_overlap(other, self.now) else { continue };
            let holding =
                others.iter().filter(|third| third.occurrence(at).is_some_and(|(start, _)| start <= at));
            if size(booking) + holding.map(|third| size(third)).sum::<u32>() > known {
                return Err(Refusal::BookingClash { other: other.name.clone(), at });
            }
        }
        Ok(())
    }

    fn remove_booking(&mut self, name: &str) -> Option<PoolId> {
        let index = self.bookings.iter().position(|own| *own.name == *name)?;
        Arc::make_mut(&mut self.bookings).remove(index);
        let (pool, _) = self.booked.remove(index);
        self.pools[pool.index()].stirred = true;
        self.planning.want_now();
        Some(pool)
    }
}
