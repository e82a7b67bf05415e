//! The real agent and supervisor, against a scheduler that the tests play themselves.

mod crashes;
mod joining;
mod rig;
mod running;
mod stopping;
