//! `ulpgate doctor`.

use crate::common::run;
use crate::{awkward_folder, each, harness, json, without_toolchain};

#[test]
fn a_machine_with_no_compiler_is_told_how_to_get_one() {
    let folder = awkward_folder();
    run(without_toolchain(folder.path()).arg("doctor")).exits(1).says("--provision");
    let report = json(run(without_toolchain(folder.path()).args(["doctor", "--json"])).exits(1));
    assert_eq!(each(&report["machine"]["problems"], "kind")[0], "no-sycl");
    assert!(report["machine"]["devices"].is_null(), "unknown is not the same as none");
}

#[test]
#[cfg(unix)]
fn a_runtime_is_found_whatever_its_version() {
    let folder = awkward_folder();
    let libraries = folder.path().join("lib [2030]");
    for name in ["libsycl.so.11", "libsycl.so.11.0.0", "libsycl.so.11.0.0-gdb.py"] {
        crate::write(&libraries.join(name), "");
    }
    let mut doctor = without_toolchain(folder.path());
    let report =
        json(run(doctor.args(["doctor", "--json"]).env("LD_LIBRARY_PATH", &libraries)).exits(1));
    let expected = libraries.join("libsycl.so.11");
    assert_eq!(report["machine"]["runtimes"]["SYCL runtime"].as_str(), expected.to_str());
}

#[test]
#[cfg(unix)]
fn intel_cards_are_found_in_sysfs_with_what_keeps_them_out_of_reach() {
    use std::os::unix::fs::symlink;

    use crate::write;

    let root = awkward_folder();
    let at = |path: &str| root.path().join(path);
    for (slot, vendor, class, driver, node) in [
        ("0000:00:02.0", "0x8086", "0x030000", Some("i915"), "renderD128"),
        ("0000:00:14.0", "0x8086", "0x0c0330", Some("xhci_hcd"), "none"),
        ("0000:01:00.0", "0x10de", "0x030000", Some("nvidia"), "renderD129"),
        ("0000:03:00.0", "0x8086", "0x030000", Some("xe"), "renderD130"),
        ("0000:04:00.0", "0x8086", "0x038000", None, "none"),
    ] {
        let device = at("sys/bus/pci/devices").join(slot);
        for (name, value) in [("vendor", vendor), ("class", class), ("device", "0xe20b")] {
            write(&device.join(name), format!("{value}\n"));
        }
        write(&device.join("drm").join(node), "");
        if let Some(driver) = driver {
            symlink(format!("../../drivers/{driver}"), device.join("driver")).unwrap();
        }
    }
    write(&at("sys/class/drm/card0/dev"), "226:0");
    symlink(at("sys/bus/pci/devices/0000:00:02.0"), at("sys/class/drm/card0/device")).unwrap();
    write(&at("dev/dri/renderD128"), "");

    let mut command = without_toolchain(root.path());
    command.args(["doctor", "--json"]).env("ULPGATE_SYSTEM_ROOT", root.path());
    let machine = &json(run(&mut command).exits(1))["machine"];
    assert_eq!(each(&machine["cards"], "place"), ["0000:00:02.0", "0000:03:00.0", "0000:04:00.0"]);
    let problems = each(&machine["problems"], "kind");
    assert_eq!(problems, ["no-sycl", "no-render-node", "no-kernel-driver"]);
    assert_eq!(each(&machine["notes"], "kind"), ["xe-scratch"]);
}

#[test]
#[ignore = "needs DPC++ and a SYCL device"]
fn the_device_check_passes_with_our_flags_and_fails_with_fast_ones() {
    run(harness().arg("doctor")).exits(0).says("division exact").says("sub-group sizes");
    let fast = ["doctor", "--sycl-flag", "-ffast-math", "--sycl-flag", "-ffp-contract=fast"];
    run(harness().args(fast)).exits(1).says("multiply then add WRONG").says("inexact-arithmetic");
}

#[test]
#[ignore = "needs DPC++"]
fn a_variable_that_hides_every_device_is_named() {
    run(harness().arg("doctor").env("ONEAPI_DEVICE_SELECTOR", "opencl:fpga"))
        .exits(1)
        .says("lists no device")
        .says("ONEAPI_DEVICE_SELECTOR=opencl:fpga is set");
}
