//! Reads workflow files into a checked model and each cycle's graph.
//!
//! `yaml` turns text into a tree that remembers places, `load` checks that tree and builds one
//! [`Graph`] for each shape of cycle, and `folder` checks the needs between workflows.

mod counts;
mod each;
mod features;
mod folder;
mod graph;
mod hours;
mod load;
mod needs;
mod pattern;
mod pools;
mod problem;
mod resources;
mod schedule;
mod shell;
mod spelling;
mod suggest;
mod texts;
mod time;
mod wait;
mod workflow;
mod yaml;

/// Text and YAML with places, for other readers whose errors should look like the loader's.
pub mod source {
    pub use crate::problem::{Place, Source};
    pub use crate::suggest::choices;
    pub use crate::yaml::{Document, Node, read_text};
}

pub use counts::{Counts, parse_count, resource_name};
pub use features::Features;
pub use folder::{Folder, check_neighbours, load_folder, load_folder_guarded, load_neighbours};
pub use graph::{Auth, Files, Http, InputFile, MOST_FILES, Means, Probe, Quota, Source, Subscription, Wis2};
pub use graph::{
    Fact, Fallback, Gate, GateIx, Graph, Input, InputIx, InputSignal, InputTemplate, InputTemplateIx, Limit,
    LimitIx, Meter, Outside, OutsideIx, Script, Selection, Signal, Step, Task, TaskIx, Template, TemplateIx,
    Terms,
};
pub use load::schema::json_schema;
pub use pools::{Backup, DEFAULT_POOL, Group, ImaginedPool, PoolTraits};
pub use problem::{Problem, Problems, Severity};
pub use resources::{Amount, Request};
pub use schedule::Schedule;
pub use shell::{RESTORE_PATH, is_login_shell, is_variable_name, quoted};
pub use spelling::{ValueError, counted, parse_memory_mib};
pub use texts::Texts;
pub use time::{Span, Time};
pub use wait::Wait;
pub use workflow::{Loaded, Missed, ShapeSize, Workflow, is_account_name, is_secret_name};
