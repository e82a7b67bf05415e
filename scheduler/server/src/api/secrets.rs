//! Secrets go in by name, and come out only in the environment of an account's tasks.

use std::sync::Arc;

use isotach_proto::client::{Secret, SecretList};
use isotach_workflow::Workflow;

use super::checks::ensure_valid;
use super::users::check_user;
use super::{Api, Error, Shared};
use crate::access::{Kind, Registry};
use crate::accounts;

const LARGEST_SECRET: usize = 64 << 10;
/// Anything shorter would also blot out innocent text.
const SHORTEST_MASKED: usize = 6;

impl Shared {
    /// For a task or an input. Under `run`, the caller's own variable comes first.
    pub fn secret(&self, account: &str, name: &str) -> Result<String, String> {
        let given =
            self.task_env.iter().flatten().find(|(own, _)| own == name).map(|(_, value)| value.clone());
        given.or_else(|| self.door.secret(account, name)).ok_or_else(|| match self.task_env {
            Some(_) => format!("the secret {name} is not set: export it before `isotach run`"),
            None => format!("the secret {name} is not set: `{}`", command_to_set(account, name)),
        })
    }
}

impl Api {
    pub async fn set_secret(&self, Secret { name, account, value }: Secret) -> Result<(), Error> {
        let account = account.unwrap_or_else(|| accounts::own_name().to_string());
        check_user(&account)?;
        ensure_valid(
            isotach_workflow::is_secret_name(&name),
            "a secret is named as a variable is: letters, digits and `_`, with no digit first",
        )?;
        let key = Registry::secret_key(&account, &name);
        let Some(value) = value else {
            let removal = |registry: &Registry| match registry.secrets.contains_key(&key) {
                true => Ok(vec![Kind::Secret.remove(&key)]),
                false => Err(Error::NotFound(format!("{account} has no secret {name}"))),
            };
            return self.edit(format!("remove secret {name} of {account}"), removal).await;
        };
        ensure_valid(
            (1..=LARGEST_SECRET).contains(&value.chars().count()) && !value.contains('\0'),
            "a secret is 1 to 65,536 characters of text",
        )?;
        self.edit(format!("set secret {name} of {account}"), |_| Ok(vec![Kind::Secret.set(key, value)])).await
    }

    pub fn secrets(&self) -> SecretList {
        let view = |key: &String| {
            let (account, name) = key.split_once('/')?;
            Some(Secret { name: name.into(), account: Some(account.into()), value: None })
        };
        SecretList { secrets: self.registry().secrets.keys().filter_map(view).collect() }
    }

    /// So that someone hears of them before a cycle needs them. `run` may have its own.
    pub(super) fn missing_secrets(&self, workflows: &[Arc<Workflow>]) -> Vec<String> {
        let mut alarms = Vec::new();
        for workflow in workflows.iter().filter(|_| self.shared.jobs.is_some()) {
            let Some(account) = workflow.runs_as.get() else { continue };
            for name in
                workflow.secrets.iter().filter(|name| self.shared.door.secret(account, name).is_none())
            {
                let command = command_to_set(account, name);
                alarms.push(format!("{} needs a secret that is not set: `{command}`", workflow.name));
            }
        }
        alarms
    }

    /// How many bytes at the end of `log` could be the start of a secret.
    pub(super) fn unfinished_secret(&self, log: &[u8]) -> usize {
        let begun =
            |secret: &String| (1..secret.len()).rfind(|&length| log.ends_with(&secret.as_bytes()[..length]));
        let registry = self.registry();
        let masked = registry.secrets.values().filter(|secret| secret.len() >= SHORTEST_MASKED);
        masked.filter_map(begun).max().unwrap_or(0)
    }

    /// Blots out secrets that a task has printed, as `set -x` does. Offsets stay as they are.
    pub(super) fn mask_secrets(&self, log: &mut [u8]) {
        let secrets: Vec<String> = self.registry().secrets.values().cloned().collect();
        for secret in secrets.iter().filter(|secret| secret.len() >= SHORTEST_MASKED) {
            let places: Vec<_> = memchr::memmem::find_iter(log, secret).collect();
            places.into_iter().for_each(|place| log[place..][..secret.len()].fill(b'*'));
        }
    }
}

fn command_to_set(account: &str, name: &str) -> String {
    format!("isotach secrets set {name} --account {account}")
}
