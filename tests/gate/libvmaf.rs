//! What real builds of libvmaf do without a word, played by a stand-in.

use std::process::Command;

use serde_json::json;

use super::Project;
use super::vmaf::{diff, with_clips};
use crate::common::{ENGINE, run, support_program, ulpgate};

const FORK: &str = "--backend --precision --gpumask";
const NETFLIX: &str = "--cpumask --gpumask";

fn as_build(mut command: Command, project: &Project, usage: &str) -> Command {
    command.arg("--vmaf-binary").arg(support_program("fake-engine"));
    command.env("FAKE_REAL", ENGINE).env("FAKE_USAGE", usage);
    command.env("FAKE_CALLS", project.path().join("calls"));
    command
}

/// Clips of 64x64, and the model `m.json`.
fn with_a_model() -> (Project, impl Fn(&Project) -> Command) {
    let project = Project::new();
    let clip =
        |seed: usize| (0..2 * 6144).map(|at| (at * at / (7 + seed)) as u8).collect::<Vec<_>>();
    project.write("ref.yuv", clip(0)).write("dis.yuv", clip(1));
    project.write("m.json", include_str!("../released/1/cases/model.json"));
    let diff = |project: &Project| {
        let mut command = ulpgate(project.path());
        command.args(
            "diff --ref ref.yuv --dist dis.yuv --width 64 --height 64 --json-out report.json"
                .split(' '),
        );
        command
    };
    (project, diff)
}

#[test]
fn a_model_runs_on_the_device_and_in_a_process_of_its_own() {
    let (project, diff) = with_a_model();
    let mut command = as_build(diff(&project), &project, FORK);
    command.args("--backends cpu cuda --features adm --model m.json".split(' '));
    run(command.env("FAKE_FAULT", "unsaid")).exits(0).says("backend cuda is unconfirmed");
    let calls = project.read("calls");
    let on_device = |word| {
        let found =
            calls.lines().find(|call| call.contains("--backend cuda") && call.contains(word));
        found.unwrap_or_else(|| panic!("{calls}"))
    };
    assert!(on_device("--model").contains("--gpumask 0") && !on_device("--model").contains("adm"));
    assert!(on_device("adm_cuda").contains("--gpumask 1"));
}

#[test]
fn a_model_takes_settings_and_any_path() {
    let (project, diff) = with_a_model();
    let on_both = |models: &[&str]| {
        let mut command = as_build(diff(&project), &project, FORK);
        run(command.args(models.iter().flat_map(|model| ["--model", model])))
    };
    on_both(&["path=m.json:disable_clip:name=mine", "m.json"]).exits(0);
    let cells = project.cells();
    assert_eq!([&cells[0]["feature"], &cells[1]["feature"]], ["m:disable_clip:name=mine", "m"]);
    assert!(cells.iter().all(|cell| cell["per_metric_mismatches"]["vmaf"] == json!(0)));
    let awkward = if cfg!(windows) { "a=b/m.json" } else { "a:b=c/m:1.json" };
    project.write(awkward, project.read("m.json"));
    on_both(&[awkward]).exits(0);
    on_both(&[&format!("path={awkward}:enable_transform")]).exits(0).says(":enable_transform");
    on_both(&["path=absent.json:enable_transform"]).exits(2).says("absent.json");
}

#[test]
fn each_bootstrap_model_has_its_own_metrics() {
    let (project, diff) = with_a_model();
    project.write("b.json", include_str!("../engine/bootstrap-model.json"));
    run(diff(&project).args("--backends scalar,cpu --model m.json --model b.json".split(' ')))
        .exits(0);
    let has =
        |cell: usize| project.cells()[cell]["per_metric_mismatches"].get("vmaf_bagging").is_some();
    assert_eq!([has(0), has(1)], [false, true]);
}

#[test]
fn odd_chroma_is_kept_from_a_build_that_would_misread_it() {
    let project = with_clips();
    let psnr = |rounding: &str| {
        let mut command = as_build(diff(&project), &project, NETFLIX);
        run(command.args(["--features", "psnr"]).env("FAKE_CHROMA", rounding))
    };
    psnr("down").exits(1).says("would read 19x19").says("misaligned");
    psnr("up").exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn cpu_against_scalar_needs_a_build_with_vector_code() {
    let project = with_clips();
    let built_with = |symbols: &str, flags: &[&str]| {
        let source = format!(
            "#include <unistd.h>\n{symbols}\nint main(int n, char **words) {{ return execv({:?}, words); }}",
            support_program("fake-engine")
        );
        project.write("vmaf.c", source);
        run(Command::new("cc")
            .current_dir(project.path())
            .args(["vmaf.c", "-o", "vmaf"])
            .args(flags))
        .exits(0);
        let mut command = diff(&project);
        run(command.args(["--vmaf-binary", "vmaf", "--features", "psnr"]).env("FAKE_REAL", ENGINE))
    };
    built_with("int vmaf_fex_psnr;", &[]).exits(1).says("built without vector code");
    built_with("int vmaf_fex_psnr, psnr_avx2;", &[]).exits(0).never_says("unconfirmed");
    built_with("int vmaf_fex_psnr;", &["-s"]).exits(0);
    let stripped = "const char *name = \"VMAF_integer_feature_adm2_score\";";
    if cfg!(target_arch = "x86_64") {
        built_with(stripped, &["-s"]).exits(1).says("built without vector code");
        built_with(&format!("{stripped} void ask(void) {{ __asm__(\"xgetbv\"); }}"), &["-s"])
            .exits(0);
    }
}
