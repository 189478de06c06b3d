//! The bundled engine: with no toolchain, with one, and carried to another machine.

use std::fs;

use crate::common::run;
use crate::{ICPX, awkward_folder, each, harness, json, without_toolchain, write};

#[test]
fn with_no_toolchain_nothing_looks_like_success() {
    let folder = awkward_folder();
    for command in ["build", "kernels"] {
        run(without_toolchain(folder.path()).arg(command)).exits(2).says("--provision");
    }
    run(without_toolchain(folder.path()).args(["build", "--no-sycl"])).exits(0).says("none");
    run(without_toolchain(folder.path()).args(["build", "--provision"]))
        .exits(2)
        .says("micromamba, mamba or conda");
}

#[test]
fn a_named_compiler_that_is_missing_is_not_replaced_by_another() {
    run(harness().args(["build", "--icpx", "no/such/icpx"])).exits(2).says("is no program");
    run(harness().arg("build").env("ULPGATE_ICPX", "no/such/icpx")).exits(2).says("is no program");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn an_installation_that_broke_off_is_not_taken_for_a_toolchain() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("cache/toolchain/dpcpp-2025.3.2");
    for (link, program) in [(prefix.join("bin/icpx"), "true"), ("bin/micromamba".into(), "false")] {
        let link = folder.path().join(link);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(which::which(program).unwrap(), link).unwrap();
    }
    run(without_toolchain(folder.path()).arg("build")).exits(2).says("no SYCL compiler");
    let again = run(without_toolchain(folder.path()).args(["build", "--provision"]));
    again.exits(2).says("3.4 GB").says("License").says("failed");
    assert!(!prefix.exists(), "what was left of the first attempt is cleared");

    let mut spaced = without_toolchain(folder.path());
    spaced.args(["build", "--provision"]).env("ULPGATE_CACHE_DIR", folder.path().join("a b"));
    run(&mut spaced).exits(2).says("has a space").never_says("Installing");
}

#[test]
fn a_folder_of_engines_is_checked_before_it_is_used() {
    let folder = awkward_folder();
    let ulpgate = |args: &[&str]| run(without_toolchain(folder.path()).args(args));
    let reuse = || ulpgate(&["build", "--no-sycl", "--engines", "out"]);
    reuse().exits(2).says("has no ulpgate-engines.json");
    let built = json(ulpgate(&["build", "--no-sycl", "--out", "out", "--json"]).exits(0));
    reuse().exits(0);
    ulpgate(&["kernels", "--engines", "out"]).exits(2).says("built with --no-sycl");

    let description = folder.path().join("out/ulpgate-engines.json");
    let text = fs::read_to_string(&description).unwrap();
    write(&description, text.replace("\"schema_version\": 1", "\"schema_version\": 2"));
    reuse().exits(2).says("schema_version 2");
    write(&description, text.replace(std::env::consts::ARCH, "riscv64"));
    reuse().exits(2).says("they are for riscv64");
    write(&description, &text[..text.len() / 2]);
    reuse().exits(2).says("is not valid");
    write(&description, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    reuse().exits(0);
    write(built["engine"].as_str().unwrap().as_ref(), "a download that broke off");
    reuse().exits(2).says("is not the file");
}

#[test]
#[ignore = "needs DPC++"]
fn every_declared_kernel_is_registered_and_needs_no_fp64_on_a_machine_with_no_device() {
    let empty = awkward_folder();
    let mut command = harness();
    command.args(["kernels", "--no-fp64", "--json"]).env("OCL_ICD_VENDORS", empty.path());
    let findings = &json(run(&mut command).exits(0))["findings"];
    assert!(each(&findings["kernels"], "name").contains(&"ulpgate::psnr_squared_error"));
    assert_eq!(findings["notes"], serde_json::json!([]), "every kernel is declared");
    run(harness().args(["kernels", "--expect", "psnr_absent"])).exits(1).says("psnr_absent");
}

#[test]
#[ignore = "needs DPC++"]
fn the_same_objects_without_the_device_link_register_nothing() {
    run(harness().args(["kernels", "--skip-device-link"]))
        .exits(1)
        .says("no-device-link")
        .says("psnr_squared_error (declared by psnr)")
        .says("FAIL: 0 registered");
}

#[test]
#[ignore = "needs DPC++"]
fn built_engines_run_where_there_is_a_runtime_and_no_compiler() {
    let folder = awkward_folder();
    let built = folder.path().join("built");
    run(harness().args(["build", "--out"]).arg(&built)).exits(0).says("SYCL runtime");
    fs::rename(built, folder.path().join("moved")).unwrap();
    let mut command = without_toolchain(folder.path());
    command.env("LD_LIBRARY_PATH", ICPX.parent().unwrap().join("../lib"));
    let machine = json(run(command.args(["doctor", "--engines", "moved", "--json"])).exits(0));
    assert_eq!(machine["machine"]["compilers"], serde_json::json!([]));
    assert_eq!(machine["machine"]["devices"][0]["arithmetic"][0]["differing"], 0);
}
