//! Drives the engine on a virtual clock.
