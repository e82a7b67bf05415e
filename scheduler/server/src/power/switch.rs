//! One node's power, through `ipmitool` or the site's own command. A password travels only in the environment.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use super::{Control, NODE_MARK};
use crate::process_group::ProcessGroup;

/// For one run of the program, and for the state to follow an order.
const PATIENCE: Duration = Duration::from_secs(60);
const LOOK_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    On,
    Off,
}

pub struct Switch {
    node: String,
    control: Control,
}

impl State {
    pub fn name(self) -> &'static str {
        ["on", "off"][self as usize]
    }
}

impl Switch {
    /// An agent chooses its own name, which must not pass for an option or for more than a name.
    pub fn new(node: &str, control: Control) -> Result<Switch, String> {
        let is_plain = node.starts_with(char::is_alphanumeric)
            && node.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        let refusal = || format!("`{node}` is not a name that a power control can be given");
        is_plain.then(|| Switch { node: node.into(), control }).ok_or_else(refusal)
    }

    /// The last word that is printed tells it, as in ipmitool's "Chassis Power is on".
    pub async fn state(&self) -> Result<State, String> {
        let printed = self.run("status").await?;
        let word = printed.split_whitespace().last().unwrap_or_default();
        let state = [State::On, State::Off].into_iter().find(|state| word.eq_ignore_ascii_case(state.name()));
        state
            .ok_or_else(|| self.failure(&format!("its status must end in `on` or `off`, and is `{printed}`")))
    }

    /// Returns once the state is confirmed. Some controls refuse an order that would change nothing.
    pub async fn turn(&self, wanted: State) -> Result<(), String> {
        if self.state().await? == wanted {
            return Ok(());
        }
        self.run(wanted.name()).await?;
        let given_up = Instant::now() + PATIENCE;
        while self.state().await? != wanted {
            if Instant::now() > given_up {
                let (wanted, seconds) = (wanted.name(), PATIENCE.as_secs());
                return Err(
                    self.failure(&format!("it took the order, but is not {wanted} after {seconds} s"))
                );
            }
            sleep(LOOK_PAUSE).await;
        }
        Ok(())
    }

    /// Returns the last line that it printed.
    async fn run(&self, action: &str) -> Result<String, String> {
        let mut command = self.command(action);
        let program = command.as_std().get_program().to_string_lossy().into_owned();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let child =
            command.spawn().map_err(|error| self.failure(&format!("cannot start {program}: {error}")))?;
        let group = ProcessGroup::of(&child);
        let Ok(output) = timeout(PATIENCE, child.wait_with_output()).await else {
            group.kill();
            return Err(self.failure(&format!("{program} was killed after {} s", PATIENCE.as_secs())));
        };
        let output = output.map_err(|error| self.failure(&error.to_string()))?;
        let last_line =
            |bytes| String::from_utf8_lossy(bytes).trim().lines().last().unwrap_or_default().to_owned();
        match output.status.success() {
            true => Ok(last_line(&output.stdout)),
            false => Err(self.failure(format!("{} {}", output.status, last_line(&output.stderr)).trim())),
        }
    }

    fn command(&self, action: &str) -> Command {
        match &self.control {
            Control::Ipmi { host, port, user, password, interface, cipher_suite } => {
                let mut command = Command::new("ipmitool");
                command.args(["-I", interface, "-H", &host.replace(NODE_MARK, &self.node), "-U", user]);
                command.args(port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
                command.args(cipher_suite.iter().flat_map(|suite| ["-C".into(), suite.to_string()]));
                command.args(["-E", "chassis", "power", action]).env("IPMITOOL_PASSWORD", password);
                command
            }
            Control::Command { argv, folder, password } => {
                let mut command = Command::new(&argv[0]);
                command.args(&argv[1..]).current_dir(folder);
                command.env("ISOTACH_NODE", &self.node).env("ISOTACH_POWER", action);
                command.envs(password.iter().map(|password| ("ISOTACH_POWER_PASSWORD", password)));
                command
            }
        }
    }

    /// What a program has printed goes to the caller and the audit log, and may hold the password.
    fn failure(&self, why: &str) -> String {
        let why = match &self.control {
            Control::Ipmi { password, .. } | Control::Command { password: Some(password), .. } => {
                why.replace(password, "***")
            }
            Control::Command { .. } => why.into(),
        };
        format!("the power control of node {} failed: {why:.500}", self.node)
    }
}
