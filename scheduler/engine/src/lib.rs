//! Every scheduling decision, with no IO and no clock.
