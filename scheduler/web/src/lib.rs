//! Charts, and what the scheduler serves over HTTP.
