//! `ulpgate schema`.

use anyhow::Result;
use schemars::generate::SchemaSettings;

use super::Ending;
use crate::config::{Manifest, VERSION, tolerances};
use crate::files::console;

/// Print the JSON Schema of ulpgate.toml or tolerances.toml
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate schema manifest > ulpgate.schema.json")]
pub struct Args {
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum File {
    Manifest,
    Tolerances,
}

impl File {
    pub fn schema(self) -> String {
        // Draft 7 is the one that every TOML editor reads.
        let generator = SchemaSettings::draft07().into_generator();
        let mut schema = match self {
            Self::Manifest => generator.into_root_schema_for::<Manifest>().to_value(),
            Self::Tolerances => generator.into_root_schema_for::<tolerances::File>().to_value(),
        };
        schema["properties"]["version"]["const"] = VERSION.into();
        // The defaults have a case's keys, but no name.
        if let Some(case) = schema.pointer_mut("/properties/case/items") {
            *case = serde_json::json!({ "allOf": [case.take()], "required": ["name"] });
        }
        format!("{schema:#}\n")
    }
}

pub fn run(args: Args) -> Result<Ending> {
    console::print(args.file.schema());
    Ok(Ending::Done)
}
