//! What `plan` and `simulate` share, since both work on a machine that is only imagined.

use std::path::Path;
use std::sync::Arc;

use isotach_workflow::{Amount, Features, Graph, Workflow, parse_memory_mib};

use crate::{Usage, output};

pub const MOST_NODES: u32 = 1_000_000;
/// Its memory and GPUs are too many to hold anything back.
const USUAL_NODE: Amount = Amount { cores: 128, memory_mib: 1 << 27, gpus: 4096, ..Amount::NONE };

#[derive(clap::Args)]
pub struct NodeArgs {
    /// Cores of each node [default: 128, or the largest request]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    cores: Option<u32>,
    /// Memory of each node, as in 512G [default: ample]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory_mib)]
    memory: Option<u32>,
    /// GPUs of each node [default: ample]
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
}

impl NodeArgs {
    /// A node as given, and otherwise large enough for any task in `graphs`.
    pub fn for_graphs(&self, graphs: &[Arc<Graph>]) -> Amount {
        let enough = |part: fn(Amount) -> u32| {
            let templates = graphs.iter().flat_map(|graph| &graph.templates);
            templates.map(|template| part(template.request.each)).fold(part(USUAL_NODE), u32::max)
        };
        Amount {
            cores: self.cores.unwrap_or_else(|| enough(|each| each.cores)),
            memory_mib: self.memory.unwrap_or_else(|| enough(|each| each.memory_mib)),
            gpus: self.gpus.unwrap_or_else(|| enough(|each| each.gpus)),
            features: features_of(graphs),
        }
    }
}

/// Every feature that a task in `graphs` asks for.
fn features_of(graphs: &[Arc<Graph>]) -> Features {
    let templates = graphs.iter().flat_map(|graph| &graph.templates);
    templates.fold(Features::NONE, |all, template| all.and(template.request.each.features))
}

pub fn node_count() -> impl clap::builder::TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..=i64::from(MOST_NODES))
}

/// Unlike `check`, this neither shows warnings nor looks at the workflows beside the file.
pub fn load(path: &Path) -> anyhow::Result<Arc<Workflow>> {
    match Workflow::load(path) {
        Ok(loaded) => Ok(Arc::new(loaded.workflow)),
        Err(problems) => {
            output::problems(&problems);
            Err(Usage(format!("{} is not a valid workflow", path.display())).into())
        }
    }
}
