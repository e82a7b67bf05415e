//! The store's `access` table in memory, so that checking a caller reads no disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use isotach_workflow::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Authority, Caller, Invitee, Member, Role, Token, Via};
use crate::accounts;

/// Stands for the users who have no role of their own.
pub const EVERYONE_ELSE: &str = "*";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Role,
    Token,
    Invitation,
    Member,
    Authority,
    Secret,
}

/// Sets a record or, without one, removes it.
#[derive(Clone)]
pub struct Change {
    pub kind: Kind,
    pub name: String,
    pub record: Option<Value>,
}

#[derive(Default)]
pub struct Registry {
    pub roles: BTreeMap<String, Role>,
    /// By hash.
    pub tokens: BTreeMap<String, Token>,
    /// By hash.
    pub invitations: BTreeMap<String, Invitee>,
    pub members: BTreeMap<String, Member>,
    authorities: BTreeMap<String, Authority>,
    /// By [`Registry::secret_key`].
    pub secrets: BTreeMap<String, String>,
}

impl Kind {
    pub const ALL: [Kind; 6] =
        [Kind::Role, Kind::Token, Kind::Invitation, Kind::Member, Kind::Authority, Kind::Secret];

    pub fn name(self) -> &'static str {
        ["role", "token", "invitation", "member", "authority", "secret"][self as usize]
    }

    pub fn set(self, name: impl Into<String>, record: impl Serialize) -> Change {
        Change { kind: self, name: name.into(), record: Some(serde_json::json!(record)) }
    }

    pub fn remove(self, name: impl Into<String>) -> Change {
        Change { kind: self, name: name.into(), record: None }
    }
}

impl Registry {
    pub fn apply(&mut self, change: Change) -> Result<()> {
        fn put<T: DeserializeOwned>(map: &mut BTreeMap<String, T>, change: Change) -> Result<()> {
            let damaged = || format!("a stored {} is damaged", change.kind.name());
            match change.record {
                Some(record) => map.insert(change.name, T::deserialize(record).ok().with_context(damaged)?),
                None => map.remove(&change.name),
            };
            Ok(())
        }
        match change.kind {
            Kind::Role => put(&mut self.roles, change),
            Kind::Token => put(&mut self.tokens, change),
            Kind::Invitation => put(&mut self.invitations, change),
            Kind::Member => put(&mut self.members, change),
            Kind::Authority => put(&mut self.authorities, change),
            Kind::Secret => put(&mut self.secrets, change),
        }
    }

    /// Root and the state's owner could change the store anyway.
    pub fn is_always_administrator(user: &str) -> bool {
        user == "root" || user == &**accounts::own_name()
    }

    pub fn role_of(&self, user: &str) -> Role {
        if Registry::is_always_administrator(user) {
            return Role::Administrator;
        }
        self.roles.get(user).or(self.roles.get(EVERYONE_ELSE)).copied().unwrap_or(Role::Viewer)
    }

    pub fn bearer(&self, token: &Token, now: Time) -> Option<Caller> {
        let (role, via) = (token.role.min(self.role_of(&token.user)), Via::Token { id: token.id.clone() });
        (now < token.expires).then(|| Caller { name: token.user.clone(), role, via })
    }

    pub fn token(&self, id: &str) -> Option<(&String, &Token)> {
        self.tokens.iter().find(|(_, token)| *token.id == *id)
    }

    pub fn local_user(&self, name: Arc<str>, uid: u32) -> Caller {
        let role = if uid == 0 { Role::Administrator } else { self.role_of(&name) };
        Caller { name, role, via: Via::Socket { uid } }
    }

    pub fn invitee(&self, hash: &str, now: Time) -> Option<Caller> {
        let name = self.invitations.get(hash).filter(|it| now < it.expires)?.node.clone();
        Some(Caller { name, role: Role::None, via: Via::Invitation { hash: hash.into() } })
    }

    pub fn node(&self, name: &Arc<str>, joined: Time) -> Option<Caller> {
        let stands = self.members.get(&**name).is_none_or(|member| joined >= member.void_before);
        stands.then(|| Caller { name: name.clone(), role: Role::None, via: Via::Certificate { joined } })
    }

    pub fn authority(&self) -> Option<&Authority> {
        self.authorities.values().next()
    }

    pub fn secret_key(account: &str, name: &str) -> String {
        format!("{account}/{name}")
    }

    /// `caller` as things stand, or `None` if their credential is no longer good.
    pub fn look_again(&self, caller: &Caller, now: Time) -> Option<Caller> {
        match &caller.via {
            Via::Itself => Some(caller.clone()),
            Via::Certificate { joined } => self.node(&caller.name, *joined),
            Via::Invitation { hash } => self.invitee(hash, now),
            Via::Socket { uid } => Some(self.local_user(caller.name.clone(), *uid)),
            Via::Token { id } => self.bearer(self.token(id)?.1, now),
        }
    }
}
