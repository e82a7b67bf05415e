//! The node agent and its supervisor.
