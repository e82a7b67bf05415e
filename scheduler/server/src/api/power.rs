//! Switching nodes on and off, and fencing one that is known to be off.

use std::sync::Arc;
use std::time::Duration;

use isotach_engine::{Command, Presence, Refusal};
use isotach_proto::client::{Power, PowerOrder};
use isotach_workflow::counted;
use tokio::time::{Instant, sleep};

use super::{Api, Error};
use crate::clock::wall_time;
use crate::power::{State, Switch};

const LOOK_PAUSE: Duration = Duration::from_millis(200);
/// Power supplies need a moment between off and on.
const OFF_TIME: Duration = Duration::from_secs(1);

impl Api {
    pub async fn power(&self, node: String) -> Result<Power, Error> {
        let state = self.switch_of(&node).await?.state().await.map_err(Error::Unavailable)?;
        Ok(Power { node, state: state.name().into(), fenced: false })
    }

    pub async fn set_power(&self, PowerOrder { node, action, force }: PowerOrder) -> Result<Power, Error> {
        let steps: &[State] = match &*action {
            "on" => &[State::On],
            "off" => &[State::Off],
            "cycle" => &[State::Off, State::On],
            _ => return Err(Error::Invalid(format!("`{action:.20}` is not one of on, off and cycle"))),
        };
        let api = self.clone();
        // A task of its own, so that a caller who goes away cannot leave a node half cycled.
        let order = tokio::spawn(async move {
            let result = api.carry_out(&node, steps, force).await;
            api.audit(format!("power {action} node {node}"), result.as_ref().err()).await;
            let state = steps[steps.len() - 1].name().into();
            result.map(|fenced| Power { node, state, fenced })
        });
        order.await?
    }

    /// Returns whether it has fenced the node.
    async fn carry_out(&self, node: &str, steps: &[State], force: bool) -> Result<bool, Error> {
        let switch = self.switch_of(node).await?;
        let busy = || Error::Refused(format!("the power of node {node} is being switched already"));
        let _claim = self.shared.power.claim(node).ok_or_else(busy)?;
        let mut fenced = false;
        if steps.contains(&State::Off) {
            if let (Some((Presence::Connected, attempts @ 1..)), false) =
                (self.standing_of(node).await?, force)
            {
                let attempts = counted(attempts, "attempt");
                return Err(Error::Refused(format!(
                    "node {node} runs {attempts}: drain it and wait, or use --force to lose that work"
                )));
            }
            switch.turn(State::Off).await.map_err(Error::Unavailable)?;
            fenced = self.fence_if_off(node, &switch).await?;
        }
        if steps.contains(&State::On) {
            sleep(if steps.len() > 1 { OFF_TIME } else { Duration::ZERO }).await;
            switch.turn(State::On).await.map_err(Error::Unavailable)?;
        }
        Ok(fenced)
    }

    /// Only an "off" that was given while the node was silent proves that it runs nothing: before that, it
    /// could still have come back and been given work.
    async fn fence_if_off(&self, node: &str, switch: &Switch) -> Result<bool, Error> {
        let given_up = Instant::now() + self.shared.power.silence_patience;
        loop {
            match self.standing_of(node).await? {
                None | Some((Presence::Fenced, _)) => return Ok(false),
                Some((Presence::Connected, _)) if Instant::now() < given_up => sleep(LOOK_PAUSE).await,
                Some(_) => break,
            }
        }
        let asked = wall_time();
        if switch.state().await.map_err(Error::Unavailable)? != State::Off {
            return Err(Error::Refused(format!("node {node} has come on again, and is not fenced")));
        }
        self.command(Command::PoweredOff { node: node.into(), asked }).await.map(|_| true)
    }

    /// A pattern applies only to nodes that have joined, or it would let a caller send the password anywhere.
    async fn switch_of(&self, node: &str) -> Result<Switch, Error> {
        let is_known = self.standing_of(node).await?.is_some();
        match self.shared.power.switch_of(node, is_known) {
            Some(switch) => switch.map_err(Error::Invalid),
            None if is_known => Err(Error::Refused(format!(
                "node {node} has no power control: name it under `power` in the file of `serve --site`"
            ))),
            None => Err(Refusal::UnknownNode(node.into()).into()),
        }
    }

    /// Its presence, and how many attempts it holds.
    async fn standing_of(&self, node: &str) -> Result<Option<(Presence, usize)>, Error> {
        let node = Arc::<str>::from(node);
        self.inspect(move |engine, _| {
            let id = engine.node_id(&node)?;
            Some((engine.node(id).presence, engine.attempts().filter(|it| it.nodes.contains(id)).count()))
        })
        .await
    }
}
