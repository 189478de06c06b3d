//! The HTML page, as a browser shows it.

use std::process::Command;

use safetensors::tensor::{Dtype, TensorView};
use ulpgate_formats::tensor::{Element, write_npy_header};

use super::{Project, npy, printer};
use crate::common::{run, ulpgate};

pub const HOSTILE: &str = "</title><script>document.title='owned'</script><img src=x>::error::%0A";

pub fn hostile_project() -> Project {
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
fn in_browser(project: &Project, page: &str) -> String {
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args(["--disable-component-update", "--disable-sync", "--disable-quic", "--dump-dom"]);
    chromium.args(["--allow-file-access-from-files", "--virtual-time-budget=5000"]);
    #[cfg(unix)]
    // SAFETY: `geteuid` has no preconditions.
    chromium.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", project.path().join("profile").display()));
    run(chromium.arg(project.path().join(page))).exits(0).stdout.clone()
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_names_and_output_as_text() {
    let project = hostile_project();
    project.run(&["--html-out", "page.html"]).exits(1);
    let document = in_browser(&project, "page.html");
    assert!(document.contains("<title>ulpgate: FAILED") && document.contains("&lt;script&gt;"));
    let outside_attributes =
        regex::Regex::new("\"[^\"]*\"").unwrap().replace_all(&document, "").into_owned();
    let count = |tag| outside_attributes.matches(tag).count();
    assert_eq!((count("<script"), count("<img")), (1, 0), "only the page's own: {document}");
}

#[test]
#[ignore = "needs Chromium"]
fn on_a_phone_the_page_fits_and_its_commands_can_be_focused_and_copied() {
    let project = Project::printing("1 2", "1 3.000123456789");
    project.limits("[default]\natol = 1.25e-7\nrtol = 1.25e-9");
    let backend = |n| {
        format!(
            "[backend.long_name_of_a_device_{n}]\n{}",
            printer(&["print", "1 4", "ignore", "{backend}"])
        )
    };
    project.append("ulpgate.toml", &(0..4).map(backend).collect::<Vec<_>>().join("\n"));
    project.run(&["--html-out", "page.html"]).exits(1);
    project.write("phone.html", include_str!("phone.html"));
    let document = in_browser(&project, "phone.html");
    let reproduce = project.cells()[1]["reproduce"].as_str().unwrap().to_owned();
    let seen = document.split_once("<output>").unwrap().1.split_once("</output>").unwrap().0;
    let seen: serde_json::Value = serde_json::from_str(&seen.replace("&amp;", "&")).unwrap();
    let copied = seen["copied"].as_str().unwrap();
    assert!(copied.starts_with("cd ") && copied.ends_with(&reproduce), "{copied}");
    let expected = serde_json::json!({
        "overflows": false,
        "squeezed": [],
        "cut": [],
        "focused": ["BUTTON", "PRE"],
        "button": "Copied",
        "copied": copied,
    });
    assert_eq!(seen, expected);
}

/// The page of `compare`, with its exit status checked.
fn compared(project: &Project, arguments: &str, status: i32) -> String {
    let mut command = ulpgate(project.path());
    run(command.args(["compare", "--html-out", "page.html"]).args(arguments.split(' ')))
        .exits(status);
    project.read("page.html")
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let rest = text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}")).1;
    rest.split_once(end).map_or(rest, |(inner, _)| inner)
}

/// Each case prints its own file: `b`'s holds the given text, or is missing.
fn cases_printing(texts: &[Option<&str>]) -> Project {
    let project = Project::new();
    let (a, b) = (printer(&["print", "21"]), printer(&["cat", "{case}"]));
    let mut manifest = format!("version = 1\n[backend.a]\n{a}\n[backend.b]\n{b}\n");
    for (number, text) in texts.iter().enumerate() {
        manifest += &format!("[[case]]\nname = 'c{number}'\nfeatures = ['sum']\n");
        text.iter().for_each(|text| _ = project.write(&format!("c{number}"), text));
    }
    project.write("ulpgate.toml", manifest).limits("[default]\nabs = 1.0");
    project
}

#[test]
fn the_top_has_the_worst_failure_with_its_command_then_the_devices_and_the_matrix() {
    let project = cases_printing(&[Some("23"), Some("28"), Some("24")]);
    project.run(&["--html-out", "page.html"]).exits(1);
    let page = project.read("page.html");
    let worst = between(&page, "The worst failure", "</section>");
    let folder = project.path().file_name().unwrap().to_str().unwrap();
    assert!(worst.contains(">c1 ") && worst.contains("700% of the limit"), "{worst}");
    assert!(between(worst, ">cd ", "</pre>").contains(folder), "{worst}");
    assert!(worst.contains("b named no device on "), "{worst}");
    let parts = ["<h1", "The worst failure", "class=\"devices", "class=\"matrix", "<article"];
    assert!(parts.map(|part| page.find(part).unwrap()).is_sorted());
}

#[test]
fn no_verdict_hides_another_in_its_square() {
    let project = cases_printing(&[Some("21.25"), Some("24"), None, Some("29")]);
    project.append("ulpgate.toml", "[[known_failure]]\ncase = 'c3'\nreason = 'known'");
    project.run(&["--html-out", "page.html"]).exits(1);
    let page = project.read("page.html");
    let square = between(&page, "<th scope=\"row\">sum</th>", "</td>");
    for (mark, case) in [("FAIL 300%", "c1"), ("ERROR", "c2"), ("OK 25%", "c0"), ("SKIP", "c3")] {
        let link = square.split("<a ").find(|link| link.contains(mark)).expect(mark);
        let id = format!("id=\"{}\"", between(link, "href=\"#", "\""));
        assert!(between(&page, &id, "</h3>").contains(case), "{link}");
    }
}

#[test]
fn each_of_many_cards_has_its_figures() {
    let project = Project::new();
    for n in 0..60 {
        project
            .write(&format!("a/{n}.npy"), npy(&[1.0, 900.0]))
            .write(&format!("b/{n}.npy"), npy(&[1.5, 900.0]));
    }
    for (limit, status) in [("1", 0), ("0.1", 1)] {
        let page = compared(&project, &format!("a b --tolerance-abs {limit}"), status);
        let cards: Vec<_> = page.split("<article").skip(1).collect();
        assert_eq!(cards.len(), 60);
        for card in cards {
            assert!(card.contains("4.19e6 f32 ULP") && card.contains("<svg"), "{card}");
        }
    }
}

#[test]
fn under_a_relative_limit_the_plot_marks_the_frames_that_fail_by_their_numbers() {
    let project = Project::new();
    // The frame that is further off is within its limit.
    project
        .write("a.csv", "Frame,m\n100,1000\n105,1\n")
        .write("b.csv", "Frame,m\n100,1001\n105,1.1\n");
    let page = compared(&project, "a.csv b.csv --tolerance-rel 0.01", 1);
    let plot = between(&page, "Share of the limit used by frame", "</figure>");
    // A tenth and ten times the limit, on a scale from a hundredth to a hundred times.
    for shape in ["within\" d=\"M20.00 100v-25.0h", "over\" d=\"M70.00 100v-75.0h", "M0 50.0H100"] {
        assert!(plot.contains(shape), "{shape} in {plot}");
    }
    assert!(plot.contains("25.0%\">100<") && plot.contains("75.0%\">105<"), "{plot}");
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
fn a_map_is_red_only_where_values_fail() {
    let project = Project::new();
    for (name, first, last) in [("a.npy", 1000.0f32, 1.0), ("b.npy", 1001.0, 1.1)] {
        let mut bytes = Vec::new();
        write_npy_header(&mut bytes, Element::F32, &[2, 3]).unwrap();
        bytes
            .extend([first, 1.0, 1.0, 1.0, 1.0, last].iter().flat_map(|value| value.to_le_bytes()));
        project.write(name, bytes);
    }
    let class_of = |page: &str, place: &str| {
        let path = page.split("<path ").find(|path| path.contains(place)).expect(place);
        between(path, "class=\"", "\"").to_owned()
    };
    for (limit, status, last) in [("0.01", 1, "over"), ("0.5", 0, "within")] {
        let page = compared(&project, &format!("a.npy b.npy --tolerance-rel {limit}"), status);
        assert_eq!(["M0 0h1v1", "M2 1h1v1"].map(|at| class_of(&page, at)), ["within", last]);
        assert!(page.contains("Differing values by f32 ULP"));
    }
}

#[test]
fn every_failing_tensor_of_a_dump_is_listed() {
    let project = Project::new();
    for (file, value) in [("a.safetensors", 1f32), ("b.safetensors", 2.0)] {
        let bytes = value.to_le_bytes();
        let view = || TensorView::new(Dtype::F32, vec![1], &bytes).unwrap();
        let tensors = (0..70).map(|n| (format!("blk.{n}"), view()));
        project.write(file, safetensors::serialize(tensors, None).unwrap());
    }
    let page = compared(&project, "a.safetensors b.safetensors", 1);
    let table = between(&page, "<details open><summary>70 tensors: 70 past", "</table>");
    assert_eq!(table.matches(">8.39e6 f32<").count(), 70, "{table}");
}

#[test]
fn a_nan_hides_no_wrong_row_in_the_words_or_on_the_map() {
    let project = Project::new();
    for (name, nan, last) in [("a.npy", 1f32, 6f32), ("b.npy", f32::NAN, 9.0)] {
        let mut bytes = Vec::new();
        write_npy_header(&mut bytes, Element::F32, &[2, 3]).unwrap();
        bytes.extend([nan, 2.0, 3.0, 4.0, 5.0, last].iter().flat_map(|value| value.to_le_bytes()));
        project.write(name, bytes);
    }
    let page = compared(&project, "a.npy b.npy --tolerance-abs 0.1", 1);
    assert!(page.contains("besides that, 1 past the limit; the worst at element [1, 2]"), "{page}");
    assert_eq!(between(between(&page, "class=\"over\"", ">"), "d=\"", "\""), "M2 1h1v1h-1z");
    assert!(page.contains("class=\"unmatched\" d=\"M0.3 0.3h"), "{page}");
}

#[cfg(unix)]
#[test]
fn each_command_works_from_any_folder_and_keeps_its_own_output() {
    let backend = |name: &str| {
        let command = super::fake(&["copy", "{case}.{backend}", "{output}", "warn", "on Arc B580"]);
        format!("[backend.{name}]\ncommand = {command}\noutput = 'npy'\ndevice = 'on (.*)'\n")
    };
    let project = Project::new();
    let cases = "[[case]]\nname = 'x'\n[[case]]\nname = 'y'";
    project.write("ulpgate.toml", format!("version = 1\n{}{}{cases}", backend("a"), backend("b")));
    for (name, value) in [("x.a", 1.0), ("x.b", 2.0), ("y.a", 3.0), ("y.b", 4.0)] {
        project.write(name, npy(&[value, 9.0]));
    }
    project.run(&["--html-out", "page.html"]).exits(1);
    let (page, elsewhere) = (project.read("page.html"), tempfile::tempdir().unwrap());
    assert_eq!(page.matches("a ran on Arc B580; b ran on Arc B580").count(), 3);
    for command in page.split("<pre tabindex").skip(1) {
        let line = quick_xml::escape::unescape(between(command, ">", "</pre>")).unwrap();
        let ran = run(Command::new("sh").args(["-c", &line]).current_dir(elsewhere.path()));
        ran.exits(i32::from(command.contains("label=\"Reproduce it\">")));
    }
    let kept = walkdir::WalkDir::new(project.path().join("ulpgate-findings")).into_iter().flatten();
    let kept = kept.filter_map(|file| std::fs::read(file.path()).ok());
    assert_eq!(std::collections::HashSet::<_>::from_iter(kept).len(), 4);
}
