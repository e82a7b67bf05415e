//! Where each call is found.

use std::pin::Pin;

use axum::http::Method;
use isotach_proto::client::access_server::Access;
use isotach_proto::client::desk_server::Desk;
use isotach_proto::client::fairness_server::Fairness;
use isotach_proto::client::inputs_server::Inputs;
use isotach_proto::client::machines_server::Machines;
use isotach_proto::client::scheduler_server::Scheduler;
use isotach_proto::client::views_server::Views;
use isotach_server::Api;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tonic::{Request, Response, Status};

use super::messages::{RPCS, Rpc};
use crate::aside::aside_if_large;
use crate::failure::Failure;

type Answering = Pin<Box<dyn Future<Output = Result<Vec<u8>, Failure>> + Send>>;

pub struct Endpoint {
    pub method: Method,
    /// A `{name}` stands for that field of the request.
    pub path: &'static str,
    pub call: &'static str,
    pub run: fn(Api, Value) -> Answering,
}

macro_rules! endpoints {
    ($($method:ident $path:literal => $service:ident::$call:ident,)*) => {
        &[$(Endpoint {
            method: Method::$method,
            path: $path,
            call: stringify!($call),
            run: |api, fields| Box::pin(async move { encode($service::$call(&api, decode(fields)?).await).await }),
        }),*]
    };
}

pub static ENDPOINTS: &[Endpoint] = endpoints![
    GET "/status" => Scheduler::get_status,
    GET "/deadlines" => Views::get_deadlines,
    GET "/cycles" => Views::list_cycles,
    GET "/cycles/{workflow}/{cycle}" => Views::get_cycle_chart,
    GET "/cycles/{workflow}/{cycle}/task" => Views::get_task,
    GET "/capacity" => Views::get_capacity,
    GET "/utilization" => Views::get_utilization,
    GET "/search/jobs" => Views::search_jobs,
    GET "/search/nodes" => Views::search_nodes,
    GET "/why" => Scheduler::why,
    POST "/what-if" => Scheduler::what_if,
    POST "/orders" => Scheduler::operate,
    POST "/workflows/{workflow}/switch" => Scheduler::switch_pool,
    POST "/reload" => Scheduler::reload,
    GET "/inputs" => Inputs::list_inputs,
    POST "/arrived" => Inputs::arrived,
    GET "/attempts" => Scheduler::find_attempts,
    GET "/attempts/{attempt}/log" => Scheduler::read_log,

    GET "/jobs" => Scheduler::list_jobs,
    POST "/jobs" => Scheduler::submit,
    GET "/jobs/{id}" => Scheduler::get_job,
    POST "/jobs/{id}/cancel" => Scheduler::cancel,
    POST "/jobs/{id}/change" => Scheduler::change_job,
    GET "/jobs/{id}/files" => Scheduler::list_job_files,
    GET "/jobs/{id}/file" => Scheduler::read_job_file,
    GET "/gaps" => Scheduler::list_gaps,
    GET "/templates" => Scheduler::list_templates,

    GET "/fairness" => Fairness::get_fairness,
    POST "/fairness" => Fairness::load_fairness,
    POST "/projects/{name}" => Fairness::set_project,
    POST "/quotas/{name}" => Fairness::set_user_terms,
    POST "/priorities" => Fairness::set_priorities,
    POST "/jobs/{id}/urgency" => Fairness::set_urgency,
    GET "/usage" => Fairness::get_usage,

    GET "/nodes" => Scheduler::list_nodes,
    GET "/nodes/{node}" => Views::get_node,
    POST "/nodes/{node}/drain" => Scheduler::drain,
    POST "/nodes/{node}/resume" => Scheduler::resume,
    POST "/nodes/{node}/fence" => Scheduler::fence,
    GET "/nodes/{node}/history" => Machines::get_node_history,
    GET "/nodes/{node}/power" => Machines::get_power,
    POST "/nodes/{node}/power" => Machines::set_power,
    GET "/stats" => Machines::get_stats,
    GET "/bookings" => Scheduler::list_bookings,
    POST "/bookings" => Scheduler::book,
    DELETE "/bookings/{name}" => Scheduler::unbook,

    GET "/alarms" => Desk::list_alarms,
    POST "/alarms/acknowledge" => Desk::acknowledge_alarms,
    POST "/alarms/escalate" => Desk::escalate_alarms,
    POST "/alarms/clear" => Desk::clear_alarms,
    POST "/alarms/silence" => Desk::silence_alarms,
    POST "/alarms/unsilence" => Desk::unsilence_alarms,
    GET "/report" => Desk::get_report,

    GET "/me" => Access::who_am_i,
    GET "/users" => Access::list_users,
    PUT "/users/{name}" => Access::set_role,
    GET "/tokens" => Access::list_tokens,
    POST "/tokens" => Access::create_token,
    DELETE "/tokens/{id}" => Access::revoke_token,
    POST "/sign-in-links" => Access::create_sign_in_link,
    GET "/audit" => Access::read_audit,
    GET "/secrets" => Access::list_secrets,
    PUT "/secrets/{name}" => Access::set_secret,
    GET "/authority" => Access::get_authority,
    GET "/members" => Access::list_members,
    POST "/members/{node}/invite" => Access::invite,
    POST "/members/{node}/revoke" => Access::revoke_node,
];

impl Endpoint {
    pub fn rpc(&self) -> &'static Rpc {
        &RPCS[&self.call.replace('_', "")]
    }

    pub fn has_body(&self) -> bool {
        matches!(self.method, Method::POST | Method::PUT | Method::PATCH)
    }

    pub fn has_in_path(&self, field: &str) -> bool {
        self.path.contains(&format!("{{{field}}}"))
    }
}

fn decode<T: DeserializeOwned>(fields: Value) -> Result<Request<T>, Failure> {
    let decoded = serde_path_to_error::deserialize(fields).map(Request::new);
    decoded.map_err(|error| {
        Failure::malformed(format!("`{}`: {:.200}", error.path(), error.inner().to_string()))
    })
}

async fn encode<T: Serialize + prost::Message + 'static>(
    answer: Result<Response<T>, Status>,
) -> Result<Vec<u8>, Failure> {
    let message = answer?.into_inner();
    Ok(aside_if_large(message.encoded_len(), move || {
        serde_json::to_vec(&message).expect("every message is JSON")
    })
    .await)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The streams, and what only agents call.
    const ELSEWHERE: [&str; 4] = ["Follow", "StreamStatus", "Join", "Renew"];

    #[test]
    fn every_call_has_an_endpoint() {
        let served: Vec<&str> =
            ENDPOINTS.iter().map(|endpoint| endpoint.rpc().name).chain(ELSEWHERE).collect();
        let missing: Vec<&str> =
            RPCS.values().map(|rpc| rpc.name).filter(|name| !served.contains(name)).collect();
        assert_eq!(missing, [""; 0]);
    }
}
