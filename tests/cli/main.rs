//! Drives the real binary from outside.

mod agents;
mod alerts;
mod arrival;
mod check;
mod cluster;
mod crashes;
mod demo;
mod fencing;
mod import;
mod jobs;
mod operating;
mod plan;
mod readme;
mod receivers;
mod remote;
mod report;
mod run;
mod runbook;
mod secrets;
mod serve;
mod simulate;
mod suites;
mod support;
mod truth;
mod usage;
