//! The machine in words.

use super::{Card, Check, Compiler, Device, Machine};

impl Machine {
    /// Each title with its items.
    pub fn sections(&self) -> Vec<(String, Vec<String>)> {
        let runtimes = self.runtimes.iter().map(|(what, path)| match path {
            Some(path) => format!("{what:22} {}", path.display()),
            None => format!("{what:22} not found"),
        });
        let devices = match &self.devices {
            Some(devices) => devices.iter().map(device).collect(),
            None => vec!["unknown: the runtime could not be asked".into()],
        };
        vec![
            ("Compilers".into(), self.compilers.iter().map(compiler).collect()),
            ("Runtimes".into(), runtimes.collect()),
            ("SYCL devices".into(), devices),
            ("Intel cards".into(), self.cards.iter().map(card).collect()),
        ]
    }
}

fn compiler(compiler: &Compiler) -> String {
    let version = compiler.version.as_deref().unwrap_or("it does not answer --version");
    format!("{} (from {})\n    {version}", compiler.path.display(), compiler.found_by)
}

fn device(device: &Device) -> String {
    let check = |check: &Check| match check.differing {
        0 => format!("{} exact", check.operation),
        count => format!("{} WRONG in {count} of {}", check.operation, check.tried),
    };
    let checks: Vec<_> = device.arithmetic.iter().map(check).collect();
    format!(
        "{}: {} [{}:{}], driver {}\n    fp64 {}, sub-group sizes {:?}, {}\n    {}",
        device.index,
        device.name.trim(),
        device.interface(),
        device.kind,
        device.driver,
        if device.fp64 { "yes" } else { "no" },
        device.sub_group_sizes,
        gibibytes(device.memory_bytes),
        if checks.is_empty() { "arithmetic not checked".into() } else { checks.join(", ") },
    )
}

fn card(card: &Card) -> String {
    let memory = card.memory_bytes.map(|bytes| format!(", {}", gibibytes(bytes)));
    let driver = card.driver.as_deref().unwrap_or("none");
    format!("{} at {}, driver {driver}{}", card.name, card.place, memory.unwrap_or_default())
}

fn gibibytes(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}
