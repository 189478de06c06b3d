//! What a run prints.

use serde_json::json;

use super::{Project, fake, printer};
use crate::common::{Ran, run, ulpgate};

fn widest(ran: &Ran) -> usize {
    let table = ran.stdout.lines().filter(|line| line.contains(" | ") || line.contains("-+-"));
    table.map(|line| line.chars().count()).max().unwrap()
}

fn row(ran: &Ran, name: &str) -> Vec<String> {
    let rows = ran.stdout.lines().map(|line| line.split('|').map(|text| text.trim().to_owned()));
    let found = rows.map(Vec::from_iter).find(|row| row[0] == name && row.len() > 1);
    found.unwrap_or_else(|| panic!("no row {name} in {}", ran.stdout))
}

/// For each clip, a log of twelve frames in which `b` is off by so much from frame 2 on.
fn with_logs(clips: &[(&str, f64)]) -> Project {
    let project = Project::new();
    let mut manifest = String::from("version = 1\n");
    for side in ["a", "b"] {
        let command = fake(&["copy", &format!("{{case}}.{side}.json"), "{output}"]);
        manifest += &format!("[backend.{side}]\ncommand = {command}\noutput = 'json'\n");
    }
    for &(clip, error) in clips {
        manifest += &format!("[[case]]\nname = '{clip}'\nfeatures = ['vmaf']\n");
        for (side, error) in [("a", 0.0), ("b", error)] {
            let score = |frame| if frame < 2 { 80.0 } else { 80.0 + error };
            let frames = (0..12).map(|n| json!({"frameNum": n, "metrics": {"vmaf": score(n)}}));
            let pooled = json!({"vmaf": {"min": 80.0, "mean": 80.0 + error * 10.0 / 12.0}});
            let log = json!({"frames": Vec::from_iter(frames), "pooled_metrics": pooled});
            project.write(&format!("{clip}.{side}.json"), log.to_string());
        }
    }
    project.write(
        "ulpgate.toml",
        manifest.replace("{output}\"]", "{output}\", \"ignore\", \"{feature}\"]"),
    );
    project.limits("[default]\nabs = 0.25");
    project
}

// Wine takes minutes for the whole suite, which `ci/windows gate` runs there.
#[cfg(unix)]
#[test]
fn the_bundled_suite_fits_one_screen_even_with_a_skipped_backend() {
    let project = Project::new();
    let mut command = ulpgate(project.path());
    command.arg("run").env("PATH", "").env_remove("ULPGATE_ICPX");
    command.env("ULPGATE_CACHE_DIR", project.path()).env("ONEAPI_ROOT", project.path());
    let ran = run(&mut command);
    ran.exits(0).says("sycl");
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert!(
        lines.len() <= 50 && lines.iter().all(|it| it.chars().count() <= 100),
        "{}",
        ran.stdout
    );
    assert!(lines.last().unwrap().starts_with("PASSED"));
    for name in ["psnr", "float_ms_ssim", "matvec", "sampler"] {
        assert!(row(&ran, name).last().unwrap().starts_with("OK"));
    }
}

#[test]
fn the_worst_finding_leads_and_stands_for_its_like() {
    let project = with_logs(&[("calm", 0.0), ("slight", 0.375), ("gross", 3.0)]);
    let ran = project.run(&[]);
    ran.exits(1).says("10 of 12 frames and 1 of 2 pooled scores differ, all past the limit");
    ran.says("worst at frame 2: a 80.0, b 83.0").says("12x of the limit").says("also in slight");
    let titles = |ran: &Ran| -> Vec<String> {
        ran.stdout.lines().filter(|line| line.starts_with("FAIL ")).map(Into::into).collect()
    };
    assert_eq!(titles(&ran), ["FAIL gross / vmaf / a vs b"]);
    let all = ["FAIL gross / vmaf / a vs b", "FAIL slight / vmaf / a vs b"];
    assert_eq!(titles(&project.run(&["--full"])), all);
}

#[test]
fn each_clip_shows_how_its_pooled_score_moved() {
    let ran = with_logs(&[("calm", 0.0), ("gross", -3.0)]).run(&[]);
    assert_eq!(row(&ran, "gross"), ["gross", "12", "3", "vmaf", "80.000000", "-2.50", "FAIL"]);
    assert_eq!(row(&ran, "calm"), ["calm", "12", "0", "vmaf", "80.000000", "0", "OK"]);
    with_logs(&[("alone", 0.0)]).run(&[]).exits(0).never_says("pooled mean");
}

#[test]
fn tables_fit_the_terminal() {
    let project = with_logs(&[("calm", 0.0), (&"long-".repeat(20), 3.0)]);
    for columns in [60, 80, 200] {
        let ran = run(ulpgate(project.path()).arg("run").env("COLUMNS", columns.to_string()));
        assert!((columns - 30..=columns).contains(&widest(&ran)), "{columns}: {}", ran.stdout);
    }
    assert!(widest(&project.run(&[])) <= 100);
}

#[test]
fn many_errors_do_not_crowd_out_a_failure() {
    let project = Project::with_backends(&printer(&["print", "1"]), &printer(&["cat", "{case}"]));
    project.write("numbers", "2");
    for case in 0..100 {
        project.append("ulpgate.toml", &format!("[[case]]\nname = 'c{case}'"));
        project.write(&format!("c{case}"), "words");
    }
    let ran = project.run(&[]);
    ran.exits(1).says("FAIL numbers").says("more findings, none worse; --full shows all");
    assert!(ran.stdout.lines().count() < 150, "{}", ran.stdout);
    project.run(&["--full"]).says("ERROR c99").never_says("--full shows all");
}

#[cfg(unix)]
#[test]
fn a_printed_command_works_where_the_user_is() {
    let project = with_logs(&[("calm", 0.0), ("gross", 3.0)]);
    project.write("deep/er/empty", "");
    let here = project.path().join("deep/er");
    for words in [&["run"][..], &["compare", "../../gross.a.json", "../../gross.b.json"]] {
        let ran = run(ulpgate(&here).args(words));
        let line = ran.exits(1).stdout.lines().find_map(|it| it.strip_prefix("  > reproduce: "));
        let mut shell = std::process::Command::new("sh");
        run(shell.args(["-c", line.unwrap()]).current_dir(&here)).exits(1).says("0 ok, 1 failed");
    }
}
