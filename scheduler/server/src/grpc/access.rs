//! Users, tokens and the audit log over gRPC.

use isotach_proto::client::access_server::Access;
use isotach_proto::client::*;
use tonic::Request;

use super::clients::{Answer, answer, done};
use crate::api::Api;

#[tonic::async_trait]
impl Access for Api {
    async fn who_am_i(&self, _: Request<WhoAmIRequest>) -> Answer<User> {
        answer(Ok(self.who_am_i()))
    }

    async fn list_users(&self, _: Request<UsersRequest>) -> Answer<UserList> {
        answer(Ok(self.users()))
    }

    async fn set_role(&self, request: Request<User>) -> Answer<Done> {
        done(self.set_role(request.into_inner()).await)
    }

    async fn create_token(&self, request: Request<TokenRequest>) -> Answer<NewToken> {
        answer(self.create_token(request.into_inner()).await)
    }

    async fn list_tokens(&self, _: Request<TokensRequest>) -> Answer<TokenList> {
        answer(Ok(self.tokens()))
    }

    async fn revoke_token(&self, request: Request<RevokeRequest>) -> Answer<Done> {
        let RevokeRequest { id, reason } = request.into_inner();
        done(self.because(&reason).revoke_token(&id).await)
    }

    async fn read_audit(&self, request: Request<AuditRequest>) -> Answer<AuditList> {
        answer(self.audit_log(request.into_inner()).await)
    }
}
