//! Charts as SVG, from plain data, which follow the reader's light or dark scheme.
//!
//! [`Gantt`] and [`NodeUse`] stand alone as files. The others are for pages: they take the width that they
//! are given without scaling their text, and their style from the page.

mod axis;
mod columns;
mod flow;
mod frame;
mod gantt;
mod lanes;
mod layers;
mod node_use;
mod progress;
mod stack;
mod trend;

pub(crate) use columns::{Column, columns};
pub(crate) use flow::{Step, flow};
pub(crate) use frame::STYLE;
pub use frame::Tone;
pub use gantt::{Arrival, Bar, Gantt};
pub use layers::Layer;
pub use node_use::NodeUse;
pub(crate) use progress::progress;
pub(crate) use stack::Stack;
pub(crate) use trend::Trend;
