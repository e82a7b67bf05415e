//! The client API over gRPC. Each call is one call of an [`Api`] that acts for the caller.

use isotach_engine::{Command, JobId};
use isotach_proto::client::scheduler_server::Scheduler;
use isotach_proto::client::*;
use tokio::sync::mpsc;
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::{Request, Response, Status};

use crate::api::{Api, Error};

pub type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Scheduler for Api {
    type FollowStream = ReceiverStream<Result<Happening, Status>>;
    type StreamStatusStream = UnboundedReceiverStream<Result<StatusPart, Status>>;

    async fn get_status(&self, request: Request<StatusRequest>) -> Answer<Overview> {
        answer(self.status(request.into_inner()).await)
    }

    async fn stream_status(&self, request: Request<StatusRequest>) -> Answer<Self::StreamStatusStream> {
        // Unbounded, so that a slow client cannot hold on to a reader of the store.
        let (sender, receiver) = mpsc::unbounded_channel();
        let (api, parts) = (self.clone(), sender.clone());
        tokio::spawn(async move {
            let overview =
                api.status_in_parts(request.into_inner(), move |part| _ = parts.send(Ok(part))).await;
            let last = overview.map(|overview| StatusPart { overview: Some(overview), ..Default::default() });
            _ = sender.send(last.map_err(Status::from));
        });
        Ok(Response::new(UnboundedReceiverStream::new(receiver)))
    }

    async fn why(&self, request: Request<WhyRequest>) -> Answer<Explanations> {
        answer(Api::why(self, request.into_inner().of).await)
    }

    async fn what_if(&self, request: Request<WhatIfRequest>) -> Answer<Comparison> {
        answer(Api::what_if(self, request.into_inner()).await)
    }

    async fn follow(&self, request: Request<FollowRequest>) -> Answer<Self::FollowStream> {
        let mut follower = self.follower(request.into_inner().from);
        let (sender, receiver) = mpsc::channel(64);
        let api = self.clone();
        tokio::spawn(async move {
            loop {
                let happenings = tokio::select! {
                    happenings = follower.next() => happenings,
                    () = sender.closed() => return,
                    () = api.withdrawn() => return drop(sender.send(Err(Status::permission_denied("your access was withdrawn"))).await),
                };
                for happening in happenings {
                    let _ = sender.send(Ok(happening)).await;
                }
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn operate(&self, request: Request<OrderRequest>) -> Answer<OrderResult> {
        answer(self.order(request.into_inner()).await)
    }

    async fn reload(&self, request: Request<ReloadRequest>) -> Answer<ReloadResult> {
        answer(self.reload_workflows(request.into_inner()).await)
    }

    async fn submit(&self, request: Request<Submission>) -> Answer<Submitted> {
        answer(Api::submit(self, request.into_inner()).await)
    }

    async fn change_job(&self, request: Request<JobChange>) -> Answer<Done> {
        done(Api::change_job(self, request.into_inner()).await)
    }

    async fn list_gaps(&self, _: Request<GapsRequest>) -> Answer<GapList> {
        answer(self.gaps().await)
    }

    async fn list_templates(&self, request: Request<TemplatesRequest>) -> Answer<TemplateList> {
        answer(match request.into_inner().name {
            Some(name) => self.template(name).await,
            None => self.templates().await,
        })
    }

    async fn list_job_files(&self, request: Request<JobFilesRequest>) -> Answer<JobFileList> {
        answer(self.job_files(JobId(request.into_inner().id)).await)
    }

    async fn read_job_file(&self, request: Request<JobFileRequest>) -> Answer<LogPiece> {
        answer(self.job_file(request.into_inner()).await)
    }

    async fn switch_pool(
        &self,
        request: Request<isotach_proto::client::SwitchRequest>,
    ) -> Answer<isotach_proto::client::SwitchResult> {
        answer(self.switch(request.into_inner()).await)
    }

    async fn cancel(&self, request: Request<CancelRequest>) -> Answer<Done> {
        done(self.cancel_job(JobId(request.into_inner().id)).await)
    }

    async fn list_jobs(&self, request: Request<JobsRequest>) -> Answer<JobList> {
        answer(self.jobs(request.into_inner()).await)
    }

    async fn get_job(&self, request: Request<JobRequest>) -> Answer<Job> {
        answer(self.job(JobId(request.into_inner().id)).await)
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
        let NodeRequest { node, reason } = request.into_inner();
        done(self.because(&reason).resume_node(node).await)
    }

    async fn fence(&self, request: Request<NodeRequest>) -> Answer<Done> {
        let NodeRequest { node, reason } = request.into_inner();
        done(self.because(&reason).fence_node(node).await)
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

pub fn answer<T>(result: Result<T, Error>) -> Answer<T> {
    result.map(Response::new).map_err(Status::from)
}

pub fn done<T>(result: Result<T, Error>) -> Answer<Done> {
    answer(result.map(|_| Done {}))
}
