//! One stream to the scheduler, from Hello to its end.

use std::time::Duration;

use isotach_proto::agent::agents_client::AgentsClient;
use isotach_proto::agent::to_agent::Message;
use isotach_proto::agent::{FromAgent, Heartbeat, Hello, MAX_MESSAGE_BYTES, Refused, ToAgent, Welcome};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;
use tonic::{Code, Streaming};

use super::link::Link;
use super::readings::Readings;
use crate::clock::steady_ms;
use crate::gauges::Mounts;
use crate::wire::{Ask, Tell};
use crate::{ledger, logs};

/// Past this many unsent messages the stream is given up, since one Hello says the same in less.
const MOST_UNSENT: usize = 100_000;

/// Why a stream ended, or never began.
pub enum Break {
    Scheduler(String),
    Refused(Refused),
    Supervisor,
}

pub struct Stream {
    orders: Streaming<ToAgent>,
    reports: mpsc::Sender<FromAgent>,
    heartbeat: Duration,
    next_heartbeat: Instant,
    is_leased: bool,
    readings: Readings,
}

impl Stream {
    /// Says `hello`, and checks the answer.
    pub async fn open(channel: Channel, hello: Hello, mounts: Mounts) -> Result<(Self, Welcome), Break> {
        let (reports, unsent) = mpsc::channel(MOST_UNSENT);
        reports.try_send(hello.clone().into()).expect("a new channel has room");
        let mut client = AgentsClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut orders = client.attach(ReceiverStream::new(unsent)).await.map_err(broken)?.into_inner();
        let welcome = match next(&mut orders).await?.message {
            Some(Message::Welcome(welcome)) => welcome,
            _ => return Err(Break::Scheduler("it gave orders before its welcome".into())),
        };
        ledger::admit(&hello, &welcome)
            .map_err(|reason| Break::Refused(Refused { reason, ..Refused::default() }))?;
        let heartbeat = Duration::from_millis(welcome.heartbeat_ms);
        let (next_heartbeat, is_leased) = (Instant::now() + heartbeat, welcome.lease_ms > 0);
        // A bridge's own host says nothing of its partition.
        let measure_ms = if hello.survey.is_some() { 0 } else { welcome.measure_ms };
        let readings = Readings::new(Duration::from_millis(measure_ms), mounts, hello.mounts);
        Ok((Self { orders, reports, heartbeat, next_heartbeat, is_leased, readings }, welcome))
    }

    /// Carries messages both ways until the supervisor has drained or something breaks. Safe to cancel.
    pub async fn relay(&mut self, link: &mut Link) -> Result<(), Break> {
        let mut beat = std::pin::pin!(sleep_until(self.next_heartbeat));
        let mut turn = std::pin::pin!(sleep_until(self.readings.due));
        loop {
            tokio::select! {
                // Orders come first so that those which arrived together reach the supervisor in one write.
                biased;
                () = &mut beat, if !self.heartbeat.is_zero() => {
                    self.next_heartbeat = Instant::now() + self.heartbeat;
                    beat.as_mut().reset(self.next_heartbeat);
                    let sent_ms = if self.is_leased { steady_ms() } else { 0 };
                    self.report(Heartbeat { sent_ms }.into())?;
                }
                () = &mut turn, if !self.readings.every.is_zero() => {
                    if self.readings.take_turn(&self.reports) {
                        link.ask(Ask::Locate(()));
                    }
                    turn.as_mut().reset(self.readings.due);
                }
                order = next(&mut self.orders) => self.obey(order?, link),
                tell = link.receive() => match tell.map_err(|_| Break::Supervisor)? {
                    Tell::Progress(progress) => self.report(progress)?,
                    Tell::Running(running) => self.readings.read(running.attempts, &self.reports),
                    Tell::Drained(()) => return Ok(()),
                    _ => {}
                },
            }
        }
    }

    /// Ends our half, and waits for the scheduler to end its own, which shows that it has read everything.
    pub async fn close(self, link: &mut Link) {
        let Self { mut orders, reports, .. } = self;
        drop(reports);
        while let Ok(order) = next(&mut orders).await {
            link.ask(Ask::Order(order));
        }
    }

    fn obey(&mut self, order: ToAgent, link: &mut Link) {
        self.readings.may_be_busy |= matches!(order.message, Some(Message::Launch(_)));
        match order.message {
            Some(Message::ReadLog(request)) => {
                let (spool, reports) = (link.spool.clone(), self.reports.clone());
                tokio::task::spawn_blocking(move || {
                    reports.try_send(logs::read(&spool, request).into()).is_ok()
                });
            }
            Some(
                Message::Wants(_)
                | Message::Packet(_)
                | Message::Launch(_)
                | Message::Stop(_)
                | Message::Forget(_)
                | Message::Heartbeat(_),
            ) => link.ask(Ask::Order(order)),
            _ => {}
        }
    }

    fn report(&self, report: FromAgent) -> Result<(), Break> {
        self.reports.try_send(report).map_err(|_| Break::Scheduler("it has stopped listening".into()))
    }
}

async fn next(orders: &mut Streaming<ToAgent>) -> Result<ToAgent, Break> {
    match orders.message().await.map_err(broken)? {
        Some(ToAgent { message: Some(Message::Refused(refused)) }) => Err(Break::Refused(refused)),
        Some(order) => Ok(order),
        None => Err(Break::Scheduler("it closed the stream".into())),
    }
}

fn broken(status: tonic::Status) -> Break {
    let reason = status.message().into();
    match status.code() {
        // Not final, because a spare may know better than a scheduler that it has replaced.
        Code::Unauthenticated | Code::PermissionDenied => {
            Break::Refused(Refused { reason, ..Refused::default() })
        }
        _ => Break::Scheduler(reason),
    }
}
