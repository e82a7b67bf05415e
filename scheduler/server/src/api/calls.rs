//! The one way in: know the caller, check the table, and audit what changes.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use isotach_workflow::Span;
use tokio::sync::watch;

use super::{Api, Error};
use crate::access::rules::Rule;
use crate::access::{Badge, Caller, Change, Kind, Rates, Registry, Role, Token, Via};
use crate::accounts;
use crate::clock::wall_time;
use crate::driver::Message;
use crate::store::{Reader, Write};

const CALLS_A_SECOND: u32 = 100_000;
/// How soon an open stream notices that its token has expired.
const EXPIRY_CHECK: Duration = Duration::from_secs(30);

/// What all calls are checked against.
pub struct Door {
    registry: watch::Sender<Registry>,
    /// Rung by a change to one node's standing, under its name, and by any other under the empty name. Without
    /// that, each node that joined would wake the streams of all the others.
    bells: Mutex<HashMap<String, watch::Sender<()>>>,
    /// Held from reading the registry until the driver has taken in a change to it.
    pub editing: tokio::sync::Mutex<()>,
    /// Where other hosts connect, and how long their certificates last.
    pub cluster: OnceLock<(SocketAddr, Span)>,
    calls: Rates,
    /// Keeps a caller who may change nothing from filling the disk with refusals.
    pub(super) audited_failures: Rates,
}

/// On whose behalf an [`Api`] acts.
#[derive(Clone)]
pub struct Call {
    pub(super) caller: Caller,
    pub(super) rule: Option<&'static Rule>,
    pub(super) reason: Arc<str>,
    pub(super) audited: Arc<AtomicBool>,
}

impl Default for Door {
    fn default() -> Door {
        Door {
            registry: watch::Sender::default(),
            bells: Mutex::default(),
            editing: tokio::sync::Mutex::default(),
            cluster: OnceLock::new(),
            calls: Rates::new(Duration::from_secs(1) / CALLS_A_SECOND, CALLS_A_SECOND),
            audited_failures: Rates::new(Duration::from_secs(10), 100),
        }
    }
}

impl Door {
    pub fn load(&self, store: Reader) -> anyhow::Result<()> {
        for kind in Kind::ALL {
            store.access(kind)?.into_iter().try_for_each(|change| self.take_in(change))?;
        }
        Ok(())
    }

    pub fn secret(&self, account: &str, name: &str) -> Option<String> {
        self.registry.borrow().secrets.get(&Registry::secret_key(account, name)).cloned()
    }

    pub fn take_in(&self, change: Change) -> anyhow::Result<()> {
        let node = if change.kind == Kind::Member { change.name.clone() } else { String::new() };
        let mut result = Ok(());
        self.registry.send_modify(|registry| result = registry.apply(change));
        if let Some(bell) = self.bells.lock().unwrap().get(&node) {
            bell.send_replace(());
        }
        result
    }

    fn bell_for(&self, caller: &Caller) -> watch::Receiver<()> {
        let node = if matches!(caller.via, Via::Certificate { .. }) { &*caller.name } else { "" };
        self.bells.lock().unwrap().entry(node.into()).or_default().subscribe()
    }
}

impl Call {
    pub fn of_the_scheduler() -> Call {
        let name = accounts::own_name().clone();
        Call::new(Caller { name, role: Role::Administrator, via: Via::Itself }, None)
    }

    fn new(caller: Caller, rule: Option<&'static Rule>) -> Call {
        Call { caller, rule, reason: Arc::default(), audited: Arc::default() }
    }
}

impl Api {
    /// The bearer of `token`. This is cheap: do it for each request, so that revoking takes effect.
    pub fn sign_in(&self, token: &str) -> Result<Caller, Error> {
        let registry = self.registry();
        let caller = registry.tokens.get(&Token::hash(token)).and_then(|it| registry.bearer(it, wall_time()));
        caller.ok_or_else(|| Error::Unauthenticated("the token is unknown, revoked or expired".into()))
    }

    /// The bearer of an invitation's secret.
    pub(crate) fn invitee(&self, secret: &str) -> Result<Caller, Error> {
        let caller = self.registry().invitee(&Token::hash(secret), wall_time());
        caller.ok_or_else(|| Error::Unauthenticated("the invitation is used, replaced or expired".into()))
    }

    /// The node whose certificate a connection has shown.
    pub(crate) fn node(&self, badge: &Badge) -> Result<Caller, Error> {
        let caller = self.registry().node(&badge.node, badge.joined).filter(|_| wall_time() < badge.expires);
        let text = "its certificate is revoked or expired: join it again with `isotach cluster invite`";
        caller.ok_or_else(|| Error::Unauthenticated(text.into()))
    }

    /// The user whom the kernel names as the other end of a socket.
    pub async fn local_user(&self, uid: u32) -> Caller {
        let name = accounts::name_of(uid).await;
        self.registry().local_user(name, uid)
    }

    /// Runs `work` with an `Api` that acts for `caller`, if the table lets them call `rpc`.
    pub async fn call<T, F: Future<Output = Result<T, Error>>>(
        &self,
        caller: Caller,
        rpc: &str,
        work: impl FnOnce(Api) -> F,
    ) -> Result<T, Error> {
        let rule = Rule::of(rpc).ok_or_else(|| Error::Denied(format!("no role may call `{rpc:.100}`")))?;
        if !self.shared.door.calls.take(&caller.name, Instant::now()) {
            return Err(Error::TooMany(format!("a user may make {CALLS_A_SECOND} calls a second")));
        }
        let call = Call { reason: self.call.reason.clone(), ..Call::new(caller, Some(rule)) };
        let api = Api { call, ..self.clone() };
        let result = if rule.allows(api.caller()) { work(api.clone()).await } else { Err(api.denial(rule)) };
        // A change that said nothing more of itself is still recorded.
        if rule.changes && !api.call.audited.load(Ordering::Relaxed) {
            api.audit(rule.rpc, result.as_ref().err()).await;
        }
        result
    }

    pub fn caller(&self) -> &Caller {
        &self.call.caller
    }

    /// Waits until the caller has lost the right to this call, which must then end. Safe to cancel.
    pub async fn withdrawn(&self) {
        let mut changes = self.shared.door.bell_for(self.caller());
        let look = || self.registry().look_again(self.caller(), wall_time());
        while look().is_some_and(|now| now.role >= self.caller().role) {
            let _ = tokio::time::timeout(EXPIRY_CHECK, changes.changed()).await;
        }
    }

    pub(super) fn as_itself(&self) -> Api {
        Api { call: Call::of_the_scheduler(), ..self.clone() }
    }

    pub(super) fn registry(&self) -> watch::Ref<'_, Registry> {
        self.shared.door.registry.borrow()
    }

    /// Writes all of `writes` or none, and returns once they are on disk.
    pub(super) async fn save(&self, writes: Vec<Write>) -> Result<(), Error> {
        self.ask(|answer| Message::Save { writes, answer }).await?.map(drop)
    }

    /// Saves the changes that `decide` makes, together with their audit entry.
    pub(super) async fn edit(
        &self,
        what: String,
        decide: impl FnOnce(&Registry) -> Result<Vec<Change>, Error>,
    ) -> Result<(), Error> {
        let editing = self.shared.door.editing.lock().await;
        let changes = decide(&self.registry())?;
        let deed = Write::Deed(wall_time(), self.deed(what), None);
        let saved = self.save(changes.into_iter().map(Write::Access).chain([deed]).collect());
        // The next edit need not wait for the disk, so a crowd of joining nodes shares its syncs.
        let taken_in = async {
            let _ = self.inspect(|_, _| ()).await;
            drop(editing);
        };
        tokio::join!(biased; saved, taken_in).0
    }

    fn denial(&self, rule: &Rule) -> Error {
        let (Caller { name, role, via }, Rule { rpc, least, .. }) = (self.caller(), rule);
        Error::Denied(match via {
            Via::Certificate { .. } | Via::Invitation { .. } => {
                format!("a node's {via} does not allow {rpc}")
            }
            Via::Token { .. } => format!("{rpc} needs the role {least}, and this token of {name} has {role}"),
            _ => format!(
                "{rpc} needs the role {least}, and {name} has {role}: \
                 an administrator can grant it with `isotach users set {name} {least}`"
            ),
        })
    }
}
