//! `isotach templates`: the site's applications, and their parameters.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{Parameter, Template, TemplatesRequest};

use crate::client::{Target, reply};
use crate::output;

/// List the applications that `submit --template` runs
///
/// It exits 1 if a template does not load, and says why.
#[derive(clap::Args)]
pub struct Args {
    /// Only this one
    name: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let request = TemplatesRequest { name: args.name };
    let list = args.target.with_client(async |client| reply(client.list_templates(request).await))?;
    list.errors.iter().for_each(output::warn);
    match list.templates[..] {
        _ if args.json => output::json(&list)?,
        [] => output::line("there are no templates: `isotach serve --templates DIR` offers some")?,
        _ => output::line(list.templates.iter().map(describe).collect::<Vec<_>>().join("\n\n"))?,
    }
    Ok(ExitCode::from(u8::from(!list.errors.is_empty())))
}

fn describe(template: &Template) -> String {
    let row = |parameter: &Parameter| {
        let default =
            parameter.default.as_ref().map_or_else(|| "required".into(), |it| format!("default: {it}"));
        vec![format!("  {}", parameter.name), parameter.wanted(), default, parameter.help.clone()]
    };
    let rows = output::table(&[], 0..0, template.parameters.iter().map(row).collect());
    format!("{}  {}\n{rows}", template.name, template.description).trim_end().into()
}
