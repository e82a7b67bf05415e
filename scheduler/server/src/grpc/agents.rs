//! Each agent's stream: it passes messages to the driver, and notices silence.

use std::pin::Pin;
use std::time::Duration;

use isotach_proto::agent::agents_server::{Agents, AgentsServer};
use isotach_proto::agent::{FromAgent, MAX_MESSAGE_BYTES, Refused, ToAgent, from_agent};
use tokio::sync::oneshot;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::{Request, Response, Status, Streaming};

use crate::access::{Caller, Via};
use crate::api::Api;
use crate::driver::{Inbox, LinkId, Message, Outbox};

const MISSED_HEARTBEATS: u32 = 3;

pub struct Service {
    inbox: Inbox,
    lapse: Duration,
}

pub fn service(inbox: Inbox, heartbeat: Duration) -> AgentsServer<Service> {
    AgentsServer::new(Service { inbox, lapse: heartbeat * MISSED_HEARTBEATS })
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
}

#[tonic::async_trait]
impl Agents for Service {
    type AttachStream = Pin<Box<dyn Stream<Item = Result<ToAgent, Status>> + Send>>;

    async fn attach(
        &self,
        request: Request<Streaming<FromAgent>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let (outbox, outgoing) = Outbox::new();
        let api = request.extensions().get::<Api>().cloned().ok_or_else(|| Status::internal("no caller"))?;
        tokio::spawn(attend(api, request.into_inner(), outbox, self.inbox.clone(), self.lapse));
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(outgoing).map(Ok))))
    }
}

async fn attend(
    api: Api,
    mut incoming: Streaming<FromAgent>,
    outbox: Outbox,
    inbox: Inbox,
    lapse: Duration,
) -> Option<()> {
    let first = tokio::time::timeout(lapse, incoming.message()).await.ok()?.ok()??;
    let from_agent::Message::Hello(hello) = first.message? else { return None };
    let Caller { name, via, .. } = api.caller();
    if matches!(via, Via::Certificate { .. }) && **name != hello.node {
        let reason = format!("its certificate is that of node {name}");
        outbox.send(Refused { reason, is_final: true, ..Refused::default() });
        return None;
    }
    let (accepted, verdict) = oneshot::channel();
    inbox.send(Message::Attach { hello, outbox, accepted }).ok()?;
    let link = verdict.await.ok()?;
    let why = tokio::select! {
        biased;
        () = api.withdrawn() => "its credential was revoked",
        why = relay(incoming, link, &inbox, lapse) => why,
    };
    inbox.send(Message::Detached(link, why)).ok()
}

/// Returns why the stream is over.
async fn relay(
    mut incoming: Streaming<FromAgent>,
    link: LinkId,
    inbox: &Inbox,
    lapse: Duration,
) -> &'static str {
    let mut silence = std::pin::pin!(tokio::time::sleep(lapse));
    loop {
        let message = tokio::select! {
            biased;
            message = incoming.message() => message,
            () = &mut silence => return "its heartbeats have stopped",
        };
        let Ok(Some(message)) = message else { return "its connection closed" };
        silence.as_mut().reset(tokio::time::Instant::now() + lapse);
        // Only the driver may renew a lease, since it is what counts a node as silent.
        let is_news =
            !matches!(message.message, Some(from_agent::Message::Heartbeat(beat)) if beat.sent_ms == 0);
        if is_news && inbox.send(Message::FromAgent(link, message)).is_err() {
            return "the scheduler is stopping";
        }
    }
}
