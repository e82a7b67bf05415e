//! Alarms and the report over gRPC.

use isotach_proto::client::desk_server::Desk;
use isotach_proto::client::*;
use tonic::Request;

use super::clients::{Answer, answer};
use crate::api::Api;

#[tonic::async_trait]
impl Desk for Api {
    async fn list_alarms(&self, request: Request<AlarmsRequest>) -> Answer<AlarmList> {
        answer(self.alarms(request.into_inner()).await)
    }

    async fn acknowledge_alarms(&self, request: Request<AlarmOrder>) -> Answer<AlarmList> {
        answer(self.acknowledge_alarms(request.into_inner()).await)
    }

    async fn escalate_alarms(&self, request: Request<AlarmOrder>) -> Answer<AlarmList> {
        answer(self.escalate_alarms(request.into_inner()).await)
    }

    async fn clear_alarms(&self, request: Request<AlarmOrder>) -> Answer<AlarmList> {
        answer(self.clear_alarms(request.into_inner()).await)
    }

    async fn silence_alarms(&self, request: Request<SilenceRequest>) -> Answer<AlarmList> {
        answer(self.silence_alarms(request.into_inner()).await)
    }

    async fn unsilence_alarms(&self, request: Request<SilenceRequest>) -> Answer<AlarmList> {
        answer(self.unsilence_alarms(request.into_inner()).await)
    }

    async fn get_report(&self, request: Request<ReportRequest>) -> Answer<Report> {
        answer(self.report(request.into_inner()).await)
    }
}
