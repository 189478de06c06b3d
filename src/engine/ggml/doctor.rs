//! What `doctor` says of a llama.cpp.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use ulpgate_ggml::Devices;

use crate::build::Request;
use crate::files::console::one_line;

/// The devices of each llama.cpp, by its folder.
#[derive(Serialize)]
pub struct Listing(IndexMap<String, Devices>);

pub fn examine(prefixes: impl IntoIterator<Item = PathBuf>, request: &Request) -> Result<Listing> {
    let list = |at: PathBuf| Ok((at.display().to_string(), super::devices(&at, request)?));
    IndexSet::<_>::from_iter(prefixes).into_iter().map(list).collect::<Result<_>>().map(Listing)
}

impl Listing {
    /// Each title with its items.
    pub fn sections(&self) -> Vec<(String, Vec<String>)> {
        let section = |(prefix, Devices { version, devices }): (&String, &Devices)| {
            let title = format!("Devices of the llama.cpp at {prefix} (ggml {version})");
            let devices = devices.iter().map(|it| format!("{}: {}", it.name, it.description));
            (one_line(&title), devices.map(|line| one_line(&line)).collect())
        };
        self.0.iter().map(section).collect()
    }
}
