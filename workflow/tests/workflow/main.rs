//! Loads workflow files through the public API.

mod conditions;
mod errors;
mod files;
mod limits;
mod scripts;
mod shapes;
mod support;
mod values;
