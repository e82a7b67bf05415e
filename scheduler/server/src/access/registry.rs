//! The store's `access` table in memory, so that checking a caller reads no disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use isotach_workflow::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Caller, Role, Token, Via};
use crate::accounts;

/// Stands for the users who have no role of their own.
pub const EVERYONE_ELSE: &str = "*";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Role,
    Token,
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
}

impl Kind {
    pub const ALL: [Kind; 2] = [Kind::Role, Kind::Token];

    pub fn name(self) -> &'static str {
        ["role", "token"][self as usize]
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

    /// `caller` as things stand, or `None` if their credential is no longer good.
    pub fn look_again(&self, caller: &Caller, now: Time) -> Option<Caller> {
        match &caller.via {
            Via::Itself | Via::Certificate => Some(caller.clone()),
            Via::Socket { uid } => Some(self.local_user(caller.name.clone(), *uid)),
            Via::Token { id } => self.bearer(self.token(id)?.1, now),
        }
    }
}
