//! The client API over gRPC. Each call is one call of [`Api`].

use isotach_engine::{Command, JobId};
use isotach_proto::client::scheduler_server::{Scheduler, SchedulerServer};
use isotach_proto::client::*;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::server::UdsConnectInfo;
use tonic::{Request, Response, Status};

use crate::accounts;
use crate::api::{Api, Error};

/// A script of the largest size, and an environment beside it.
const MAX_REQUEST_BYTES: usize = 2 * MAX_SCRIPT_BYTES;

type Answer<T> = Result<Response<T>, Status>;

/// It can be served on a socket, or called in this process through a generated client.
pub fn client_service(api: Api) -> SchedulerServer<Api> {
    SchedulerServer::new(api).max_decoding_message_size(MAX_REQUEST_BYTES)
}

#[tonic::async_trait]
impl Scheduler for Api {
    type FollowStream = ReceiverStream<Result<Happening, Status>>;

    async fn get_status(&self, request: Request<StatusRequest>) -> Answer<Overview> {
        answer(self.status(request.into_inner()).await)
    }

    async fn follow(&self, request: Request<FollowRequest>) -> Answer<Self::FollowStream> {
        let mut follower = self.follower(request.into_inner().from);
        let (sender, receiver) = mpsc::channel(64);
        tokio::spawn(async move {
            loop {
                let happenings = tokio::select! {
                    happenings = follower.next() => happenings,
                    () = sender.closed() => return,
                };
                for happening in happenings {
                    let _ = sender.send(Ok(happening)).await;
                }
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn submit(&self, request: Request<Submission>) -> Answer<Submitted> {
        let peer = request.extensions().get::<UdsConnectInfo>().and_then(|info| info.peer_cred);
        let uid = peer.map_or_else(|| rustix::process::geteuid().as_raw(), |peer| peer.uid());
        let job = self.submit_job(accounts::name_of(uid).await, request.into_inner()).await;
        answer(job.map(|job| Submitted { id: job.0 }))
    }

    async fn cancel(&self, request: Request<CancelRequest>) -> Answer<Done> {
        done(self.command(Command::Cancel(JobId(request.into_inner().id))).await)
    }

    async fn list_jobs(&self, request: Request<JobsRequest>) -> Answer<JobList> {
        answer(self.jobs(request.into_inner()).await)
    }

    async fn find_attempts(&self, request: Request<AttemptsRequest>) -> Answer<AttemptList> {
        answer(self.attempts(request.into_inner().of).await)
    }

    async fn read_log(&self, request: Request<LogRequest>) -> Answer<LogPiece> {
        answer(self.log(request.into_inner()).await)
    }

    async fn list_nodes(&self, _: Request<NodesRequest>) -> Answer<NodeList> {
        answer(self.nodes().await)
    }

    async fn drain(&self, request: Request<NodeRequest>) -> Answer<Done> {
        let NodeRequest { node, reason } = request.into_inner();
        done(self.drain_node(node, reason).await)
    }

    async fn resume(&self, request: Request<NodeRequest>) -> Answer<Done> {
        done(self.command(Command::Resume { node: request.into_inner().node.into() }).await)
    }

    async fn fence(&self, request: Request<NodeRequest>) -> Answer<Done> {
        done(self.command(Command::Fence { node: request.into_inner().node.into() }).await)
    }

    async fn book(&self, request: Request<Booking>) -> Answer<Done> {
        done(self.add_booking(request.into_inner()).await)
    }

    async fn unbook(&self, request: Request<UnbookRequest>) -> Answer<Done> {
        done(self.command(Command::Unbook { name: request.into_inner().name.into() }).await)
    }

    async fn list_bookings(&self, _: Request<BookingsRequest>) -> Answer<BookingList> {
        answer(self.bookings().await)
    }
}

fn answer<T>(result: Result<T, Error>) -> Answer<T> {
    result.map(Response::new).map_err(|error| match error {
        Error::Invalid(text) => Status::invalid_argument(text),
        Error::NotFound(text) => Status::not_found(text),
        Error::Refused(text) => Status::failed_precondition(text),
        Error::Unavailable(text) => Status::unavailable(text),
        Error::Internal(error) => Status::internal(format!("{error:#}")),
    })
}

fn done<T>(result: Result<T, Error>) -> Answer<Done> {
    answer(result.map(|_| Done {}))
}
