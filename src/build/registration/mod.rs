//! Whether a library's SYCL kernels will be there when it runs, decided with no device.
//!
//! Objects compiled with `-fsycl` and linked by a plain linker register nothing, and the program
//! finds out only when it submits a kernel.

mod binary;
mod descriptor;
mod memory;
pub mod names;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, anyhow};
use binary::{Binary, Part};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Engines;

/// What is asked of a library, and what the user says about how it will be linked.
#[derive(Default)]
pub struct Demands {
    pub expected: Vec<String>,
    pub no_fp64: bool,
    pub whole_archive: bool,
    /// Symbols that the final link requires.
    pub anchors: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub library: String,
    pub kernels: Vec<Kernel>,
    /// How many kernels were looked for by name.
    pub expected: usize,
    /// The check fails if there is any.
    pub faults: Vec<Fault>,
    pub notes: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Kernel {
    pub name: String,
    pub id: String,
    pub targets: BTreeSet<String>,
    pub needs_fp64: bool,
    /// The extractors or operations of the bundled engine that declare it.
    pub used_by: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Fault {
    pub kind: &'static str,
    pub why: String,
    pub kernels: Vec<String>,
    pub cure: String,
}

/// Checks anybody's library by reading it.
pub fn check_library(path: &Path, demands: &Demands) -> Result<Findings> {
    let mut findings = Findings::read(path, demands)?;
    findings.demand(demands);
    Ok(findings)
}

/// Checks the bundled engine: what the runtime has registered against what each part declares.
pub fn check_bundled(engines: &Engines, demands: &Demands) -> Result<Findings> {
    #[derive(Deserialize)]
    struct Answer {
        declared: IndexMap<String, Vec<String>>,
        registered: BTreeSet<String>,
    }
    let sycl = engines.sycl.as_ref().map_err(|why| anyhow!("{why}"))?;
    let answer: Answer = engines.ask(&["kernels"])?;
    let mut findings = Findings::read(&sycl.library, demands)?;
    // The file tells of targets and fp64, but the runtime has the last word on what is there.
    findings.kernels.retain(|kernel| answer.registered.contains(&kernel.id));

    findings.expected = answer.declared.values().flatten().collect::<BTreeSet<_>>().len();
    let mut missing = Vec::new();
    for (user, declared) in &answer.declared {
        for name in declared {
            let named = findings.kernels.iter_mut().filter(|k| names::matches(name, &k.name));
            if named.map(|kernel| kernel.used_by.push(user.clone())).count() == 0 {
                missing.push(format!("{name} (declared by {user})"));
            }
        }
    }
    findings.fault_if_any(
        missing,
        "missing",
        "The SYCL runtime does not know these kernels.",
        "Submit each under the name that is declared, from a .cpp file below kernels/.",
    );
    let undeclared = findings.named(|kernel| kernel.used_by.is_empty());
    if !undeclared.is_empty() {
        let list = undeclared.join(", ");
        findings.notes.push(format!("nothing declares {list}, so its loss would go unnoticed"));
    }
    findings.demand(demands);
    Ok(findings)
}

impl Findings {
    /// The kernels that the file registers, and why it registers no more.
    fn read(path: &Path, demands: &Demands) -> Result<Self> {
        let binary = Binary::read(path)?;
        let mut findings = Self { library: path.display().to_string(), ..Self::default() };
        let mut kernels = BTreeMap::<&str, Kernel>::new();
        let mut device_linked = BTreeSet::new();
        for part in binary.parts.iter().filter(|part| !part.images.is_empty()) {
            device_linked.extend(part.images.iter().flat_map(|image| &image.kernel_ids));
            if binary.is_archive && !is_pulled(part, &binary, demands) {
                findings.faults.push(left_in_archive(part));
                continue;
            }
            for image in &part.images {
                for id in image.kernel_ids.iter().filter(|id| !names::is_internal(id)) {
                    let kernel = kernels.entry(id).or_default();
                    kernel.targets.insert(image.target.clone());
                    kernel.needs_fp64 |= image.needs_fp64;
                }
            }
        }
        let named =
            |(id, kernel): (&str, _)| Kernel { name: names::readable(id), id: id.into(), ..kernel };
        findings.kernels = kernels.into_iter().map(named).collect();
        findings.kernels.sort_by(|a, b| a.name.cmp(&b.name));

        let compiled = binary.parts.iter().flat_map(|part| &part.compiled_kernel_ids);
        let unlinked = readable_names(compiled.filter(|id| !device_linked.contains(id)));
        let has_device_code = binary.parts.iter().any(|part| part.has_device_code);
        if !unlinked.is_empty() || (has_device_code && device_linked.is_empty()) {
            findings.faults.push(no_device_link(&binary, unlinked));
        }
        if binary.unread_members > 0 {
            findings.notes.push(format!(
                "{} members hold no machine code and were not checked; for an import library, \
                 check the DLL, and with link-time optimisation, the linked result",
                binary.unread_members
            ));
        }
        Ok(findings)
    }

    fn demand(&mut self, demands: &Demands) {
        if self.kernels.is_empty() && self.faults.is_empty() {
            self.faults.push(Fault {
                kind: "no-kernels",
                why: "It registers no SYCL kernel and shows no sign of having been given any."
                    .into(),
                kernels: Vec::new(),
                cure: "Compile the sources that submit kernels with -fsycl, then do a device link \
                    and link its object in. If that object is in a static library, check that one."
                    .into(),
            });
        }
        self.expected += demands.expected.len();
        let exact: BTreeSet<_> = self.kernels.iter().flat_map(|k| [&k.name, &k.id]).collect();
        let is_there = |wanted: &String| {
            exact.contains(wanted) || self.kernels.iter().any(|k| names::matches(wanted, &k.name))
        };
        self.fault_if_any(
            demands.expected.iter().filter(|wanted| !is_there(wanted)).cloned().collect(),
            "missing",
            "These kernels are expected and not registered.",
            "Give the objects that hold them to the device link, or correct the names.",
        );
        self.fault_if_any(
            self.named(|kernel| demands.no_fp64 && kernel.needs_fp64),
            "fp64",
            "These kernels need fp64, so a device without it (Arc A-series) rejects them.",
            "Look for `double`, a literal with no `f`, or a maths function given an integer.",
        );
    }

    fn named(&self, chosen: impl Fn(&Kernel) -> bool) -> Vec<String> {
        self.kernels.iter().filter(|kernel| chosen(kernel)).map(|k| k.name.clone()).collect()
    }

    fn fault_if_any(&mut self, kernels: Vec<String>, kind: &'static str, why: &str, cure: &str) {
        if !kernels.is_empty() {
            self.faults.push(Fault { kind, why: why.into(), kernels, cure: cure.into() });
        }
    }
}

/// A linker takes a member from an archive only to get a symbol that it is looking for.
fn is_pulled(member: &Part, archive: &Binary, demands: &Demands) -> bool {
    let required = |symbol: &String| {
        let mut others = archive.parts.iter().filter(|other| !std::ptr::eq(*other, member));
        demands.anchors.contains(symbol) || others.any(|other| other.requires.contains(symbol))
    };
    // After `ld -r`, whoever calls the code that submits the kernels gets their registration too.
    let holds_the_host_code = !member.compiled_kernel_ids.is_empty() && !member.defines.is_empty();
    demands.whole_archive || holds_the_host_code || member.defines.iter().any(required)
}

fn left_in_archive(member: &Part) -> Fault {
    let (whole, require) = if member.for_windows {
        ("/WHOLEARCHIVE", "/include:")
    } else {
        ("-Wl,--whole-archive", "-Wl,-u,")
    };
    let (reason, cure) = match member.defines.first() {
        Some(anchor) => (
            format!("no other member refers to its symbol {anchor}"),
            format!(
                "Refer to {anchor} from the code that submits the kernels, or link with \
                 {require}{anchor} and say so here with --anchor {anchor}."
            ),
        ),
        None => (
            "it defines no external symbol".into(),
            format!(
                "Pass that object to the linker directly; or link with {whole} and say so here \
                 with --whole-archive; or add an anchor symbol to it and require that \
                 ({require}NAME)."
            ),
        ),
    };
    Fault {
        kind: "left-in-archive",
        why: format!(
            "{} would register these kernels, but nothing pulls it out of the archive: {reason}.",
            member.name
        ),
        kernels: readable_names(member.images.iter().flat_map(|image| &image.kernel_ids)),
        cure,
    }
}

fn no_device_link(binary: &Binary, kernels: Vec<String>) -> Fault {
    let command = if binary.parts.iter().any(|part| part.for_windows) {
        "icx-cl -fsycl -fsycl-link OBJECTS -o images.obj"
    } else {
        "icpx -fsycl -fsycl-link -fPIC OBJECTS -o images.o"
    };
    Fault {
        kind: "no-device-link",
        why: "Kernels were compiled with -fsycl, but no device link took them in. A plain linker \
            does not register them, and each submit throws \"No kernel named .. was found\"."
            .into(),
        kernels,
        cure: format!(
            "Run `{command}` over all SYCL objects and link its output too, or let the compiler \
             do the final link with -fsycl."
        ),
    }
}

fn readable_names<'a>(ids: impl Iterator<Item = &'a String>) -> Vec<String> {
    let names = ids.filter(|id| !names::is_internal(id)).map(|id| names::readable(id));
    names.collect::<BTreeSet<_>>().into_iter().collect()
}
