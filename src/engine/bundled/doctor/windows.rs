//! What Windows knows of Intel cards and of Level Zero, from the registry.

use std::env;
use std::path::{Path, PathBuf};

use winreg::{HKLM, RegKey};

use super::{Advice, Card, Machine};

pub const LIBRARY_PATH: &str = "PATH";

pub const INSTALL_DRIVER: &str =
    "Install Intel's current graphics driver, which holds Level Zero and OpenCL.";

pub const RUNTIMES: [(&str, &str); 5] = [
    ("SYCL runtime", "sycl[0-9]*.dll"),
    ("OpenCL adapter", "ur_adapter_opencl.dll"),
    ("OpenCL loader", "OpenCL.dll"),
    ("Level Zero adapter", "ur_adapter_level_zero.dll"),
    ("Level Zero loader", "ze_loader.dll"),
];

const DISPLAY_ADAPTERS: &str =
    r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}";
const LEVEL_ZERO: &str = r"SOFTWARE\Intel\oneAPI\LevelZero\1";
const LOADER_PATH: &str = "LevelZeroLoaderPath";

pub fn library_folders() -> Vec<PathBuf> {
    env::split_paths(&env::var_os(LIBRARY_PATH).unwrap_or_default()).collect()
}

pub fn examine(machine: &mut Machine) {
    machine.cards = intel_cards(HKLM);
    machine.problems.extend(misplaced_loader(HKLM));
    if !machine.compilers.is_empty() && which::which("cl.exe").is_err() {
        machine.problems.push(Advice::new(
            "no-msvc",
            "cl.exe is not on the PATH; the SYCL compiler needs its headers and its link.exe.",
            "Start from Visual Studio's x64 Native Tools prompt, or oneAPI's.",
        ));
    }
    let is_wsl = |bash: &PathBuf| bash.to_string_lossy().to_lowercase().contains(r"\system32\");
    if let Some(bash) = which::which("bash").ok().filter(is_wsl) {
        machine.notes.push(Advice::new(
            "wsl-bash",
            format!("`bash` is WSL's ({}), so a rule that calls it runs in Linux.", bash.display()),
            "ulpgate needs no shell. In your own rules, call programs directly.",
        ));
    }
}

fn intel_cards(hive: &RegKey) -> Vec<Card> {
    let Ok(adapters) = hive.open_subkey(DISPLAY_ADAPTERS) else { return Vec::new() };
    let card = |number: String| {
        let key = adapters.open_subkey(&number).ok()?;
        let id: String = key.get_value("MatchingDeviceId").ok()?;
        // Drivers store it as a number or as eight bytes.
        let memory = key.get_raw_value("HardwareInformation.qwMemorySize").ok();
        id.to_lowercase().contains("ven_8086").then(|| Card {
            name: key.get_value("DriverDesc").unwrap_or(id),
            place: number,
            driver: key.get_value("DriverVersion").ok(),
            memory_bytes: memory
                .and_then(|value| value.bytes.first_chunk().copied())
                .map(u64::from_le_bytes),
        })
    };
    adapters.enum_keys().flatten().filter_map(card).collect()
}

fn misplaced_loader(hive: &RegKey) -> Option<Advice> {
    let value: String = hive.open_subkey(LEVEL_ZERO).ok()?.get_value(LOADER_PATH).ok()?;
    let path = Path::new(&value);
    let folder = path.extension()?.eq_ignore_ascii_case("dll").then_some(path.parent()?)?;
    Some(Advice::new(
        "level-zero-loader-path",
        format!(
            "{LOADER_PATH} holds the DLL ({value}) where its folder belongs, so Level Zero cannot load."
        ),
        format!(
            r"As administrator, set {LOADER_PATH} in HKLM\{LEVEL_ZERO} to {}.",
            folder.display()
        ),
    ))
}

#[cfg(test)]
mod tests {
    use std::io::Result;

    use winreg::HKCU;

    use super::*;

    #[test]
    fn an_arc_and_a_misplaced_loader_are_read_from_the_registry() -> Result<()> {
        let scratch = format!(r"Software\ulpgate-test-{}", std::process::id());
        let hive = HKCU.create_subkey(&scratch)?.0;
        let other = hive.create_subkey(format!(r"{DISPLAY_ADAPTERS}\0000"))?.0;
        other.set_value("MatchingDeviceId", &r"pci\ven_10de&dev_2684")?;
        let arc = hive.create_subkey(format!(r"{DISPLAY_ADAPTERS}\0001"))?.0;
        arc.set_value("MatchingDeviceId", &r"PCI\VEN_8086&DEV_E20B")?;
        arc.set_value("DriverDesc", &"Intel(R) Arc(TM) B580 Graphics")?;
        arc.set_value("HardwareInformation.qwMemorySize", &(12u64 << 30))?;
        let cards = intel_cards(&hive);

        let level_zero = hive.create_subkey(LEVEL_ZERO)?.0;
        level_zero.set_value(LOADER_PATH, &r"C:\Windows\System32")?;
        let right = misplaced_loader(&hive);
        level_zero.set_value(LOADER_PATH, &r"C:\Windows\System32\ze_loader.dll")?;
        let wrong = misplaced_loader(&hive);
        HKCU.delete_subkey_all(&scratch)?;

        let expected = Card {
            name: "Intel(R) Arc(TM) B580 Graphics".into(),
            place: "0001".into(),
            driver: None,
            memory_bytes: Some(12 << 30),
        };
        assert_eq!(cards, [expected]);
        assert!(right.is_none());
        assert!(wrong.unwrap().fix.ends_with(r"to C:\Windows\System32."));
        Ok(())
    }
}
