//! Telling an agent's latest Hello from one that it has overtaken.
//!
//! A Hello says that any attempt which it does not list is gone. That is false of one that was held up on a
//! stream that the agent gave up, if a later stream has since carried a launch.

use std::collections::HashMap;

use isotach_proto::agent::{Hello, Refused};

pub struct Passes {
    latest: u64,
    by_node: HashMap<String, u64>,
}

impl Passes {
    pub fn new(incarnation: u64) -> Passes {
        // Far from those of the incarnations before, whose passes agents still show.
        Passes { latest: incarnation.rotate_left(32), by_node: HashMap::new() }
    }

    /// The pass for the Welcome, if `hello` was written after the node's last Welcome.
    pub fn exchange(&mut self, hello: &Hello) -> Result<u64, Refused> {
        if let Some(&pass) = self.by_node.get(&hello.node).filter(|&&pass| pass != hello.pass) {
            return Err(Refused { reason: "the node has joined since".into(), pass, ..Refused::default() });
        }
        self.latest += 1;
        self.by_node.insert(hello.node.clone(), self.latest);
        Ok(self.latest)
    }
}
