//! Charts as SVG, from plain data. Each stands alone as a file or inside a page, and follows the reader's
//! light or dark scheme.

mod axis;
mod frame;
mod gantt;
mod lanes;
mod node_use;

pub use frame::Tone;
pub use gantt::{Arrival, Bar, Gantt};
pub use node_use::{Layer, NodeUse};
