//! The real program against deliberately faulty engines: a test for each verdict rule.

mod bisect;
mod builds;
mod cache;
mod clips;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod diagnoses;
mod endings;
mod evidence;
// Wine takes too long to start its thousand processes.
#[cfg(unix)]
mod faults;
mod large;
mod ledger;
mod legs;
mod libvmaf;
mod limits;
mod manual;
mod page;
mod released;
mod reports;
mod requests;
mod sides;
mod spread;
mod terminal;
mod vmaf;

use std::fs;
use std::path::Path;

use common::{Ran, read_json, run, support_program, ulpgate};
use serde_json::Value;
use tempfile::TempDir;

/// A user's folder. Its name has a space and an accent, as users' folders do.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("café gate").tempdir().unwrap())
    }

    /// Backends `a` and `b` that print these numbers, on one case named `numbers`.
    fn printing(a: &str, b: &str) -> Self {
        Self::with_backends(&printer(&["print", a]), &printer(&["print", b]))
    }

    fn with_backends(a: &str, b: &str) -> Self {
        let project = Self::new();
        // Two backends must differ in something.
        let b = format!("{b}{}", if a == b { "\nenv = { SIDE = 'b' }" } else { "" });
        let manifest = format!("[backend.a]\n{a}\n[backend.b]\n{b}\n[[case]]\nname = 'numbers'\n");
        project.write("ulpgate.toml", format!("version = 1\n{manifest}"));
        project
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    fn append(&self, name: &str, more: &str) -> &Self {
        self.write(name, format!("{}\n{more}\n", self.read(name)))
    }

    fn limits(&self, tolerances: &str) -> &Self {
        self.write("tolerances.toml", format!("version = 1\n{tolerances}\n"))
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        run(ulpgate(self.path()).arg("run").args(arguments).args(["--json-out", "report.json"]))
    }

    fn cells(&self) -> Vec<Value> {
        read_json(&self.path().join("report.json"))["cells"].as_array().unwrap().clone()
    }

    fn statuses(&self) -> Vec<String> {
        self.cells().iter().map(|cell| cell["status"].as_str().unwrap().to_owned()).collect()
    }
}

/// The faulty engine with these steps, as a TOML array.
fn fake(steps: &[&str]) -> String {
    let program = support_program("fake-engine");
    serde_json::to_string(&[&[program.to_str().unwrap()], steps].concat()).unwrap()
}

/// A backend whose output is every word that it prints.
fn printer(steps: &[&str]) -> String {
    format!("command = {}\noutput = 'stdout'\ncapture = '(\\S+)'", fake(steps))
}

fn npy(values: &[f32]) -> Vec<u8> {
    use ulpgate_formats::tensor::{Element, write_npy_header};
    let mut bytes = Vec::new();
    write_npy_header(&mut bytes, Element::F32, &[values.len() as u64]).unwrap();
    bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    bytes
}
