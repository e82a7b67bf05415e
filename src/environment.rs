//! The environment that a command passes on to the work that it starts.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::output;

/// This process's own, but for those that are not text.
pub fn variables() -> BTreeMap<String, String> {
    let as_text = |(name, value): (OsString, OsString)| {
        let name = match (name.into_string(), value.into_string()) {
            (Ok(name), Ok(value)) => return Some((name, value)),
            (name, _) => name.unwrap_or_else(|name| name.display().to_string()),
        };
        output::warn(format_args!("warning: ${name} is not UTF-8, and is not passed on"));
        None
    };
    std::env::vars_os().filter_map(as_text).collect()
}
