//! The HTML page, as a browser shows it, and GitHub's annotations.

use std::process::Command;

use ulpgate::internal::formats::tensor::{Element, write_npy_header};

use super::{Project, printer};
use crate::common::{run, ulpgate};

const HOSTILE: &str = "</title><script>document.title='owned'</script><img src=x>::error::%0A";

fn hostile_project() -> Project {
    let project = Project::with_backends(
        &printer(&["print", "1"]),
        &printer(&["warn", HOSTILE, "exit", "1"]),
    );
    project.write(
        "ulpgate.toml",
        project.read("ulpgate.toml").replace("'numbers'", &format!("{HOSTILE:?}")),
    );
    project
}

/// The document after Chromium has loaded it.
fn in_browser(project: &Project) -> String {
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args(["--disable-component-update", "--disable-sync", "--disable-quic", "--dump-dom"]);
    #[cfg(unix)]
    // SAFETY: `geteuid` has no preconditions.
    chromium.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", project.path().join("profile").display()));
    run(chromium.arg(project.path().join("page.html"))).exits(0).stdout.clone()
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_names_and_output_as_text() {
    let project = hostile_project();
    project.run(&["--html-out", "page.html"]).exits(1);
    let document = in_browser(&project);
    assert!(document.contains("<title>ulpgate: FAILED") && document.contains("&lt;script&gt;"));
    let outside_attributes =
        regex::Regex::new("\"[^\"]*\"").unwrap().replace_all(&document, "").into_owned();
    assert!(
        !outside_attributes.contains("<script") && !outside_attributes.contains("<img"),
        "{document}"
    );
    assert!(document.find("Failures") < document.find("class=\"matrix\""));
}

#[test]
fn a_long_clip_makes_a_small_page_that_shows_its_one_bad_frame() {
    let project = Project::new();
    let log = |bad: usize| {
        (0..100_000)
            .map(|n| format!("{n},{}\n", if n == bad { 2.5 } else { 1.5 }))
            .collect::<String>()
    };
    project
        .write("a.csv", format!("Frame,m\n{}", log(usize::MAX)))
        .write("b.csv", format!("Frame,m\n{}", log(50_000)));
    let compare = "compare a.csv b.csv --tolerance-abs 0.01 --html-out page.html".split(' ');
    run(ulpgate(project.path()).args(compare)).exits(1);
    let page = project.read("page.html");
    assert!(page.len() < 30_000 && !page.contains("http:") && !page.contains("https:"));
    assert!(
        page.contains("class=\"over\" d=\"M50.00 100v-") && page.contains("class=\"limit\""),
        "{page}"
    );
}

#[test]
fn a_tensor_gets_a_histogram_and_a_map() {
    let project = Project::new();
    for (name, last) in [("a.npy", 1.0f32), ("b.npy", 1.0f32.next_up())] {
        let mut bytes = Vec::new();
        write_npy_header(&mut bytes, Element::F32, &[2, 3]).unwrap();
        bytes.extend([1.0, 1.0, 1.0, 1.0, 1.0, last].iter().flat_map(|value| value.to_le_bytes()));
        project.write(name, bytes);
    }
    run(ulpgate(project.path()).args("compare a.npy b.npy --html-out page.html".split(' ')))
        .exits(1);
    let page = project.read("page.html");
    assert!(page.contains("class=\"histogram\"") && page.contains("d=\"M2 1h1v1h-1z\""), "{page}");
}

#[test]
fn on_github_failures_are_annotations_and_the_table_is_in_the_summary() {
    let project = hostile_project();
    project.write("summary.md", "an earlier step\n");
    let mut command = ulpgate(project.path());
    let ran = run(command
        .arg("run")
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", "summary.md"));
    let lines: Vec<_> = ran.exits(1).stdout.lines().collect();
    let token = lines[0].strip_prefix("::stop-commands::").unwrap();
    let obeyed: Vec<_> = lines.iter().skip_while(|line| **line != format!("::{token}::")).collect();
    assert_eq!(obeyed.len(), 2, "{obeyed:?}");
    assert!(
        obeyed[1].starts_with("::error title=ERROR ")
            && obeyed[1].contains("%3A%3Aerror%3A%3A%250A")
    );
    let summary = project.read("summary.md");
    assert!(summary.starts_with("an earlier step\n") && summary.contains("| ERROR |"));
}
