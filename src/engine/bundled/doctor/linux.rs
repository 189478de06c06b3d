//! What Linux knows of Intel cards, from sysfs.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Advice, Card, Machine};

pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

pub const INSTALL_DRIVER: &str = "Install Intel's compute runtime (libze-intel-gpu1 and \
    intel-opencl-icd) and the Level Zero loader (libze1), in versions newer than the card.";

pub const RUNTIMES: [(&str, &str); 6] = [
    ("SYCL runtime", "libsycl.so.[0-9]*"),
    ("OpenCL adapter", "libur_adapter_opencl.so.[0-9]*"),
    ("OpenCL loader", "libOpenCL.so.1"),
    ("Level Zero adapter", "libur_adapter_level_zero.so.[0-9]*"),
    ("Level Zero loader", "libze_loader.so.1"),
    ("Level Zero GPU driver", "libze_intel_gpu.so.1"),
];

pub fn library_folders() -> Vec<PathBuf> {
    let system = ["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
    let chosen = env::var_os(LIBRARY_PATH).unwrap_or_default();
    env::split_paths(&chosen).chain(system.map(PathBuf::from)).collect()
}

/// `ULPGATE_SYSTEM_ROOT` stands for `/`, as where a container has the host's `sys` and `dev`.
pub fn examine(machine: &mut Machine) {
    let root = env::var_os("ULPGATE_SYSTEM_ROOT").map_or_else(|| "/".into(), PathBuf::from);
    for device in intel_graphics(&root) {
        let driver = fs::read_link(device.join("driver")).ok().map(|link| last_part(&link));
        let id = attribute(&device, "device");
        let card = Card {
            name: format!("Intel 8086:{}", id.trim_start_matches("0x")),
            place: last_part(&device),
            driver,
            memory_bytes: None,
        };
        machine.problems.extend(unreachable(&card, &device, &root));
        if card.driver.as_deref() == Some("xe") {
            machine.notes.push(Advice::new(
                "xe-scratch",
                format!(
                    "{} is under xe, where large private arrays have given wrong values.",
                    card.name
                ),
                "Keep such arrays in local or device memory, so that no kernel needs scratch.",
            ));
        }
        machine.cards.push(card);
    }
}

/// The cards' folders. A card that no driver has taken is on the bus but not under `drm`.
fn intel_graphics(root: &Path) -> BTreeSet<PathBuf> {
    let is_display = |device: &PathBuf| attribute(device, "class").starts_with("0x03");
    let on_the_bus = entries(&root.join("sys/bus/pci/devices")).filter(is_display);
    let driven = entries(&root.join("sys/class/drm")).map(|node| node.join("device"));
    let intel = on_the_bus.chain(driven).filter(|device| attribute(device, "vendor") == "0x8086");
    intel.filter_map(|device| fs::canonicalize(device).ok()).collect()
}

/// Why this user cannot compute on the card, whatever runtime is installed.
fn unreachable(card: &Card, device: &Path, root: &Path) -> Option<Advice> {
    let name = format!("{} at {}", card.name, card.place);
    if !matches!(card.driver.as_deref(), Some("xe" | "i915")) {
        return Some(Advice::new(
            "no-kernel-driver",
            format!("Neither xe nor i915 drives {name}."),
            "Use a kernel and GPU firmware newer than the card; dmesg says why it was not taken.",
        ));
    }
    let mut nodes = entries(&device.join("drm")).map(|node| last_part(&node));
    let node = root.join("dev/dri").join(nodes.find(|node| node.starts_with("renderD"))?);
    let error = File::options().read(true).write(true).open(&node).err()?;
    let fix = match error.kind() {
        ErrorKind::NotFound => "In a container, pass the card in with `--device /dev/dri`.",
        _ => "Add this user to the group that owns it (usually `render`), and log in again.",
    };
    let what = format!("{} of {name} cannot be opened: {error}.", node.display());
    Some(Advice::new("no-render-node", what, fix))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn attribute(device: &Path, name: &str) -> String {
    fs::read_to_string(device.join(name)).unwrap_or_default().trim().into()
}

fn last_part(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
