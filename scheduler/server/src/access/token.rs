//! Bearer tokens, of which the scheduler keeps only a hash.

use std::sync::Arc;

use isotach_workflow::Time;
use serde::{Deserialize, Serialize};

use super::Role;

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    /// A public name, for lists and the audit log.
    pub id: Arc<str>,
    pub user: Arc<str>,
    /// The most that it allows.
    pub role: Role,
    pub expires: Time,
    pub note: Arc<str>,
}

/// The node that an invitation is for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invitee {
    pub node: Arc<str>,
    pub expires: Time,
}

impl Token {
    /// Tells a user's token from an invitation's secret.
    pub const INVITATION: &str = "join_";

    /// 256 random bits as text.
    pub fn draw() -> String {
        let bits = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
        text(&bits.expect("Linux has random numbers").expose())
    }

    /// What a token is kept under. It is too random to need a salt, and the time that a look-up by
    /// hash takes tells nothing of it.
    pub fn hash(token: &str) -> String {
        text(ring::digest::digest(&ring::digest::SHA256, token.trim().as_bytes()).as_ref())
    }

    /// It never starts with `-`, which would look like an option.
    pub fn id_of(hash: &str) -> Arc<str> {
        hash.chars().filter(char::is_ascii_alphanumeric).take(10).collect::<String>().into()
    }
}

fn text(bytes: &[u8]) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, bytes)
}
