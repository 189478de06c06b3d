//! From the facts about a machine to its problems and their fixes.

use anyhow::Error;
use serde::Serialize;

use super::{Device, Machine, system};

#[derive(Debug, Serialize)]
pub struct Advice {
    /// A fixed name, for scripts.
    pub kind: &'static str,
    pub what: String,
    pub fix: String,
}

impl Advice {
    pub(super) fn new(kind: &'static str, what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { kind, what: what.into(), fix: fix.into() }
    }
}

pub fn no_library(why: &str) -> Advice {
    Advice::new("no-sycl", "There is no SYCL library with which to look for devices.", why)
}

pub fn failed_build(error: &Error) -> Advice {
    let what = format!("The device check could not be built: {error:#}");
    Advice::new("build-failed", what, "The kernels need Intel DPC++; 2025.3 is the tested version.")
}

pub fn unusable_runtime(error: &Error) -> Advice {
    let fix = format!(
        "Install the SYCL runtime of the compiler that built the library, and put its folders \
         on {}.",
        system::LIBRARY_PATH
    );
    Advice::new("no-runtime", format!("The SYCL runtime does not answer: {error:#}"), fix)
}

pub fn unusable_device(device: &Device, error: &Error) -> Advice {
    let fix = if device.kind == "cpu" {
        "Reinstall the CPU runtime. On Linux it cannot start from a path that has a space."
    } else {
        "Update its driver, and build for its target with --sycl-targets if it is not Intel's."
    };
    Advice::new("device-failed", format!("{} cannot run a kernel: {error:#}", device.name), fix)
}

/// Adds what follows from the devices and cards together.
pub fn conclude(machine: &mut Machine, has_ocloc: bool) {
    // Windows builds are for Intel GPUs by default, also on a machine that has none.
    let is_for_intel = cfg!(windows) && !machine.compilers.is_empty();
    let mut gpus = machine.devices.iter().flatten().filter(|device| device.kind == "gpu");
    if !has_ocloc && (is_for_intel || gpus.any(|gpu| gpu.vendor.contains("Intel"))) {
        machine.notes.push(Advice::new(
            "no-ocloc",
            "ocloc is not on the PATH, so kernels cannot be compiled ahead of time for Intel GPUs.",
            "Install a recent one from Intel, or build with `--sycl-targets spir64`.",
        ));
    }
    let Some(devices) = &machine.devices else { return };
    let filters: String = (machine.device_filters.iter())
        .map(|(name, value)| format!("{name}={value} is set and may hide devices. "))
        .collect();
    let (problems, notes) = (&mut machine.problems, &mut machine.notes);
    if devices.is_empty() {
        problems.push(Advice::new(
            "no-device",
            "The SYCL runtime lists no device.",
            format!(
                "{filters}Install a GPU's driver, or for the CPU conda-forge's intel-opencl-rt."
            ),
        ));
    }

    // Each card is listed once for each interface that reaches it.
    let intel_gpus = |interface| {
        let intel = devices.iter().filter(|d| d.kind == "gpu" && d.vendor.contains("Intel"));
        intel.filter(|device| device.interface() == interface).count()
    };
    let (level_zero, opencl) = (intel_gpus("level_zero"), intel_gpus("opencl"));
    let seen = level_zero.max(opencl);
    if machine.cards.len() > seen {
        let cards: Vec<_> = machine.cards.iter().map(|card| card.name.as_str()).collect();
        problems.push(Advice::new(
            "card-not-seen",
            format!(
                "The runtime sees {seen} of the system's {} Intel cards ({}).",
                cards.len(),
                cards.join(", ")
            ),
            format!("{filters}{}", system::INSTALL_DRIVER),
        ));
    }
    if opencl > level_zero {
        problems.push(Advice::new(
            "no-level-zero",
            "An Intel GPU is listed only under OpenCL, so Level Zero does not reach it.",
            format!(
                "{filters}{} UR_L0_DEBUG=1 shows why the loader fails. Then select the card with \
                 ONEAPI_DEVICE_SELECTOR=level_zero:0.",
                system::INSTALL_DRIVER
            ),
        ));
    }
    problems.extend(devices.iter().filter_map(inexact));

    notes.extend(devices.iter().flat_map(limits));
    if devices.len() > 1 {
        notes.push(Advice::new(
            "several-devices",
            "A default-constructed sycl::queue opens the default device, not the selected one.",
            "Make every queue from the selected device, or leave one device visible with \
             ONEAPI_DEVICE_SELECTOR.",
        ));
    }
}

fn inexact(device: &Device) -> Option<Advice> {
    let wrong: Vec<_> = (device.arithmetic.iter())
        .filter(|check| check.differing > 0)
        .map(|check| format!("{} in {} of {}", check.operation, check.differing, check.tried))
        .collect();
    (!wrong.is_empty()).then(|| {
        Advice::new(
            "inexact-arithmetic",
            format!("{} rounds differently from the host: {}.", device.name, wrong.join(", ")),
            "Twins will not be bit-identical. Take out any flag that overrides `-fp-model=precise \
             -ffp-contract=off -foffload-fp32-prec-div -foffload-fp32-prec-sqrt`, and any \
             SYCL_PROGRAM_COMPILE_OPTIONS; failing that, update the driver.",
        )
    })
}

fn limits(device: &Device) -> impl Iterator<Item = Advice> {
    let no_fp64 = (!device.fp64).then(|| {
        Advice::new(
            "no-fp64",
            format!(
                "{} has no fp64, and one fp64 instruction rejects a whole module.",
                device.name
            ),
            "`ulpgate kernels --no-fp64` finds such kernels, in any library with --library.",
        )
    });
    let no_eight = (device.kind == "gpu" && !device.sub_group_sizes.contains(&8)).then(|| {
        Advice::new(
            "sub-group-sizes",
            format!("{} has only the sub-group sizes {:?}.", device.name, device.sub_group_sizes),
            "A kernel that requires another size does not run; use one of these, or require none.",
        )
    });
    no_fp64.into_iter().chain(no_eight)
}

#[cfg(test)]
mod tests {
    use super::super::{Card, Check};
    use super::*;

    fn gpu(backend: &str) -> Device {
        Device {
            vendor: "Intel(R) Corporation".into(),
            backend: backend.into(),
            kind: "gpu".into(),
            fp64: true,
            sub_group_sizes: vec![8, 16, 32],
            ..Device::default()
        }
    }

    /// The kinds of the problems and of the notes.
    fn verdict(cards: usize, devices: Vec<Device>) -> [Vec<&'static str>; 2] {
        let cards = (0..cards).map(|_| Card::default()).collect();
        let mut machine = Machine { cards, devices: Some(devices), ..Machine::default() };
        conclude(&mut machine, true);
        [machine.problems, machine.notes].map(|list| list.iter().map(|item| item.kind).collect())
    }

    #[test]
    fn ocloc_is_missed_where_there_is_an_intel_gpu() {
        for has_ocloc in [false, true] {
            let mut machine = Machine { devices: Some(vec![gpu("opencl")]), ..Machine::default() };
            conclude(&mut machine, has_ocloc);
            assert_eq!(machine.notes.iter().any(|note| note.kind == "no-ocloc"), !has_ocloc);
        }
    }

    #[test]
    fn a_card_counts_as_seen_once_however_many_interfaces_reach_it() {
        let both = || vec![gpu("ext_oneapi_level_zero"), gpu("opencl")];
        assert_eq!(verdict(1, both()), [vec![], vec!["several-devices"]]);
        assert_eq!(verdict(2, both())[0], ["card-not-seen"]);
        assert_eq!(verdict(1, vec![gpu("opencl")])[0], ["no-level-zero"]);
        assert_eq!(verdict(1, Vec::new())[0], ["no-device", "card-not-seen"]);
        let cpu = Device { kind: "cpu".into(), ..gpu("opencl") };
        assert_eq!(verdict(1, vec![cpu])[0], ["card-not-seen"]);
    }

    #[test]
    fn one_wrong_result_is_a_problem_and_a_limit_is_a_note() {
        let device = Device {
            fp64: false,
            sub_group_sizes: vec![16, 32],
            arithmetic: vec![Check { operation: "division".into(), tried: 9, differing: 1 }],
            ..gpu("ext_oneapi_level_zero")
        };
        let expected = [vec!["inexact-arithmetic"], vec!["no-fp64", "sub-group-sizes"]];
        assert_eq!(verdict(1, vec![device]), expected);
    }
}
