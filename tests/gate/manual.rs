//! The commands of the README and the guides, and what they print. The guides for llama.cpp and for
//! Python are followed beside their other tests.

use std::path::Path;

use regex::Regex;

use crate::common::manual::Reader;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

#[cfg(unix)]
mod in_a_shell {
    use crate::Project;
    use crate::common::manual::Reader;
    use crate::common::{ENGINE, run, support_program};

    /// A checkout whose second commit of four breaks the vector `adm`, with an older build.
    const HISTORY: &str = r#"
        git init --quiet && git config user.name Reader && git config user.email reader@example.org
        mkdir -p old/tools libvmaf/build/tools && chmod +x vmaf && cp vmaf old/tools
        commit() { git add vmaf && git commit --quiet --allow-empty --message "$1" && git tag "$1"; }
        commit v3.0.0
        sed -i s/FAULT=/FAULT=vector-adm/ vmaf && commit faulty && commit later && commit f85a8536
        printf 'rule copy\n command = cp $in $out\nbuild tools/vmaf: copy ../../vmaf\n' \
            > libvmaf/build/build.ninja
        ninja -C libvmaf/build"#;

    #[test]
    #[ignore = "needs FFmpeg and Ninja"]
    fn the_pages_on_libvmaf_print_what_they_show() {
        let project = Project::new();
        let fake = support_program("fake-engine").display().to_string();
        let variables = format!("FAKE_FAULT= FAKE_USAGE=--cpumask FAKE_REAL='{ENGINE}'");
        project.write("vmaf", format!("#!/bin/sh\n{variables} exec '{fake}' \"$@\"\n"));
        // CI runs the README's commands for cargo as steps of their own.
        let fit = |command: &str| (!command.starts_with("cargo ")).then(|| command.into());
        let reader = Reader { folder: project.path(), has_a_stand_in: true, fit };
        run(&mut reader.shell(HISTORY)).exits(0);
        let pages = ["docs/libvmaf.md", "README.md", "docs/finding-a-fault.md"];
        assert_eq!(pages.map(|page| reader.follow(page)), [7, 1, 2]);
    }

    #[test]
    #[ignore = "needs FFmpeg and Python"]
    fn the_guide_for_an_own_engine_prints_what_it_shows() {
        assert_eq!(Reader::in_folder(Project::new().path()).follow("docs/own-engine.md"), 11);
    }

    #[test]
    #[ignore = "needs CMake"]
    fn the_guide_for_tests_in_c_prints_what_it_shows() {
        assert_eq!(Reader::in_folder(Project::new().path()).follow("docs/tests.md"), 2);
    }
}

#[test]
fn output_that_a_page_does_not_show_is_noticed() {
    let check = |printed| {
        Reader::in_folder(Path::new(".")).check(printed, "...\na | 1 ...\nok, in 0.1 s\n");
    };
    check("x\ny\na   | 1 more\nok, in 12.5 s\n");
    for other in ["a | 2 more\nok, in 0.1 s\n", "a | 1 more\nx\nok, in 0.1 s\n", "a | 1 more\n"] {
        assert!(std::panic::catch_unwind(|| check(other)).is_err(), "{other}");
    }
}

#[test]
fn every_link_has_its_page_and_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let folders =
        ["", "docs", "research"].map(|it| Path::new(CHECKOUT).join(it).read_dir().unwrap());
    let pages = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    for page in pages.filter(|path| path.extension().is_some_and(|it| it == "md")) {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |wanted: &str| {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            let is_sound = target.exists() && found.get(2).is_none_or(|it| has(it.as_str()));
            assert!(is_sound, "{}: {}", page.display(), &found[0]);
        }
    }
}
