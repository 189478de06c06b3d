//! `build --dry-run`: the commands for either platform, on any host.

use std::process::Command;

use serde_json::Value;

use crate::common::{Ran, run};
use crate::{ICPX, awkward_folder, json, without_toolchain, write};

fn plan(args: &[&str]) -> Value {
    let folder = awkward_folder();
    let mut command = without_toolchain(folder.path());
    json(run(command.args(["build", "--dry-run", "--json"]).args(args)).exits(0))["plan"].take()
}

fn words(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect()
}

#[track_caller]
fn assert_has(step: &Value, wanted: &str) {
    let line = words(&step["args"]).join(" ");
    assert!(line.contains(wanted), "no {wanted:?} in {line}");
}

#[test]
fn the_msvc_plan_has_one_device_link_whose_object_reaches_link_exe() {
    let plan = plan(&["--target", "x86_64-pc-windows-msvc"]);
    let (compile, device_link) = (plan["compile"].as_array().unwrap(), &plan["device_link"]);
    for step in compile.iter().chain([device_link]) {
        assert_eq!(step["program"], "icx-cl");
        assert_has(step, "/fp:precise /Qfma- -foffload-fp32-prec-div -foffload-fp32-prec-sqrt");
        assert_has(step, "-fsycl-targets=spir64_gen,spir64");
    }
    assert_has(device_link, "-fsycl-link -fsycl-max-parallel-link-jobs=8 --offload-compress");
    assert_has(device_link, "-device dg2-g10,dg2-g11,mtl-h,lnl-m,bmg-g21,bmg-g31");
    let mut objects = crate::each(&plan["compile"], "output");
    assert_eq!(words(&device_link["inputs"]), objects);

    objects.push(device_link["output"].as_str().unwrap());
    assert_has(&plan["link"], &objects.join(" "));
    assert_has(&plan["link"], "/IGNORE:4078");
    assert!(plan["link"]["program"].as_str().unwrap().ends_with("link.exe"));
    assert!(!words(&plan["link"]["args"]).contains(&"-fsycl"));
    assert!(words(&plan["runtime_folders"])[0].ends_with("bin"));
}

#[test]
fn targets_and_flags_reach_both_the_compiler_and_the_device_link() {
    let targets = "nvptx64-nvidia-cuda,bmg-g21";
    let flags = ["--sycl-flag=--cuda-path=/c", "--sycl-flag=-static-intel"];
    let plan = plan(&[&["--target=linux", "--sycl-targets", targets][..], &flags].concat());
    for step in [&plan["compile"][0], &plan["device_link"]] {
        assert_has(step, "-fp-model=precise -ffp-contract=off -foffload-fp32-prec-div");
        assert_has(step, "-fsycl-targets=spir64_gen,spir64,nvptx64-nvidia-cuda");
        assert_has(step, "--cuda-path=/c");
    }
    assert_has(&plan["link"], "-static-intel");
    assert!(!words(&plan["link"]["args"]).contains(&"--cuda-path=/c"));
    assert_has(&plan["device_link"], "-device bmg-g21");
}

#[test]
fn the_manifest_sets_targets_that_a_flag_replaces_and_flags_that_a_flag_follows() {
    let folder = awkward_folder();
    let manifest = folder.path().join("ulpgate.toml");
    write(&manifest, "version = 1\n[bundled]\nsycl_targets = ['mtl-h']\nsycl_flags = ['-DA']");
    run(without_toolchain(folder.path()).args(["build", "--dry-run"])).exits(0).says("mtl-h");
    let named = ["--manifest", manifest.to_str().unwrap()];
    let plan = plan(&[&named[..], &["--sycl-targets=spir64_x86_64", "--sycl-flag=-DB"]].concat());
    assert_has(&plan["device_link"], "-fsycl-targets=spir64_x86_64 -fsycl-link -DA -DB");
}

#[test]
#[ignore = "needs DPC++"]
fn icx_cl_knows_every_spelling_of_the_msvc_plan() {
    let plan = plan(&["--target", "x86_64-pc-windows-msvc"]);
    let folder = awkward_folder();
    let jobs_of = |step: &Value, extra: &[&str]| -> Ran {
        words(&step["inputs"]).iter().for_each(|input| write(&folder.path().join(input), ""));
        let mut driver = Command::new(ICPX.with_file_name("icx-cl"));
        run(driver.current_dir(folder.path()).arg("-###").args(words(&step["args"])).args(extra))
    };
    let compile = &plan["compile"][0];
    jobs_of(compile, &[])
        .exits(0)
        .never_says("warning")
        .says(r#""-ffp-contract=off""#)
        .never_says(r#""-ffp-contract=on""#)
        .never_says(r#""-ffp-contract=fast"#)
        .says(r#""-fgpu-rdc""#)
        .says(r#""-std=c++20""#)
        .says(compile["output"].as_str().unwrap());
    jobs_of(&plan["device_link"], &["-Wno-aot-tool-not-found"])
        .exits(0)
        .never_says("warning:")
        .says(r#""-device" "dg2-g10,"#)
        .says(r#""--jobs=8""#)
        .says(r#""-offload-compress""#)
        .says("-foffload-fp32-prec-div -foffload-fp32-prec-sqrt")
        .says(r#""-o" "device_images.obj""#);
    jobs_of(compile, &["-fp-model=precise"]).exits(1).says("unknown argument");
}
