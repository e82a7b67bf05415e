//! Inputs over gRPC.

use isotach_proto::client::inputs_server::Inputs;
use isotach_proto::client::{Announcement, AnnouncementReply, InputList, InputsRequest};
use tonic::Request;

use super::clients::{Answer, answer};
use crate::api::Api;

#[tonic::async_trait]
impl Inputs for Api {
    async fn list_inputs(&self, request: Request<InputsRequest>) -> Answer<InputList> {
        answer(self.inputs(request.into_inner()).await)
    }

    async fn arrived(&self, request: Request<Announcement>) -> Answer<AnnouncementReply> {
        answer(self.arrived(request.into_inner()).await)
    }
}
