//! `isotach tokens`: credentials for the pages, the REST API and other hosts.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{NewToken, RevokeRequest, Token, TokenRequest, TokensRequest};
use isotach_server::Role;
use isotach_workflow::Span;

use crate::client::{Target, reply};
use crate::output;

/// List, make and revoke tokens, which sign you in from a browser or another host
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token, and print it this once
    Create {
        /// Whose it is [default: yours]
        #[arg(long)]
        user: Option<String>,
        /// The most that it allows [default: the user's role]
        #[arg(long)]
        role: Option<Role>,
        /// How long it lasts
        #[arg(long, value_name = "DURATION", default_value = "90d")]
        lifetime: Span,
        /// What it is for
        #[arg(long, default_value = "", hide_default_value = true)]
        note: String,
    },
    /// End a token now, also where it is in use
    Revoke {
        /// As `isotach tokens` lists it
        id: String,
        /// For the audit log
        #[arg(long, short = 'm', value_name = "TEXT", default_value = "", hide_default_value = true)]
        reason: String,
    },
}

pub fn run(Args { action, json, target }: Args) -> Result<ExitCode> {
    target.with_access(async |client| {
        match action {
            Some(Action::Create { user, role, lifetime, note }) => {
                let (role, lifetime_s) = (role.map(|it| it.to_string()), Some(lifetime.as_secs_f64()));
                let request = TokenRequest { user, role, lifetime_s, note };
                let made = reply(client.create_token(request).await)?;
                let NewToken { id, token, user, role, expires } = &made;
                output::warn(format_args!("token {id} is {user} as {role} until {expires}"));
                output::answer(json, &made, || token)?;
            }
            Some(Action::Revoke { id, reason }) => {
                reply(client.revoke_token(RevokeRequest { id: id.clone(), reason }).await)?;
                output::answer(json, &serde_json::json!({ "revoked": id }), || {
                    format!("revoked token {id}")
                })?;
            }
            None => {
                let list = reply(client.list_tokens(TokensRequest {}).await)?;
                let row = |it: &Token| [&it.id, &it.user, &it.role, &it.expires, &it.note].map(String::clone);
                let rows = list.tokens.iter().map(|token| row(token).to_vec()).collect();
                let table = output::table(&["TOKEN", "USER", "ROLE", "EXPIRES", "NOTE"], 0..0, rows);
                output::answer(json, &list, || table)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}
