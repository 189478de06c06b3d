//! The commands of the README and the tutorials. Those for llama.cpp run with its other tests.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use regex::Regex;
use ulpgate_formats::tensor::{Element, Tensor, write_npy_header, write_safetensors};

use super::{Project, fake};
use crate::common::manual::follow;
use crate::common::{ENGINE, Ran, run};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// Two clips, and two builds that take libvmaf's flags.
fn workbench() -> Project {
    let project = Project::new();
    for words in [
        "-f lavfi -i testsrc2=size=322x226:rate=2:duration=1 -pix_fmt yuv420p -c:v ffv1 ref.mkv",
        "-i ref.mkv -c:v mpeg4 dis.mp4",
    ] {
        run(Command::new("ffmpeg").args(words.split(' ')).current_dir(project.path())).exits(0);
    }
    for tools in ["old/tools", "build/tools"].map(|it| project.path().join(it)) {
        std::fs::create_dir_all(&tools).unwrap();
        std::fs::copy(ENGINE, tools.join("vmaf")).unwrap();
    }
    project.write("build/build.ninja", "build tools/vmaf: phony\n");
    project
}

/// Values from -4 to 4, each moved by up to `error`.
fn values(error: f32) -> Vec<u8> {
    let value = |n: usize| (n * n % 97) as f32 / 12.0 - 4.0 + error * (n % 7) as f32 / 7.0;
    (0..32 * 64).flat_map(|n| value(n).to_le_bytes()).collect()
}

fn tensor(name: &str, error: f32) -> Tensor {
    Tensor::in_memory(name, vec![32, 64], Element::F32, Arc::new(values(error)))
}

fn statuses(results: &[(Ran, Vec<String>)]) -> Vec<i32> {
    results.iter().map(|(ran, _)| ran.code.unwrap()).collect()
}

#[test]
#[ignore = "needs FFmpeg"]
fn the_readme() {
    let project = workbench();
    for (name, error) in [("cpu.npy", 0.0), ("gpu.npy", 1e-6)] {
        let mut file = Vec::new();
        write_npy_header(&mut file, Element::F32, &[32, 64]).unwrap();
        file.extend(values(error));
        project.write(name, file);
    }
    let results = follow("README.md", project.path(), |words| {
        words.extend((words[1] == "sweep").then(|| "--cases=6".into()));
        !words.contains(&"--ggml".into())
    });
    assert_eq!(statuses(&results), [0; 6]);
}

#[test]
#[ignore = "needs FFmpeg and Ninja"]
fn the_libvmaf_tutorial() {
    let project = workbench();
    assert_eq!(statuses(&follow("docs/libvmaf.md", project.path(), |_| true)), [0; 5]);
}

#[test]
#[ignore = "needs FFmpeg"]
fn the_pictures_tutorial() {
    let project = workbench();
    let results = follow("docs/pictures.md", project.path(), |words| {
        let examples = words.iter_mut().filter(|word| word.starts_with("examples/"));
        examples.for_each(|word| *word = format!("{CHECKOUT}/{word}"));
        true
    });
    // What the sweep finds depends on the FFmpeg and the processor.
    assert_eq!(statuses(&results)[..2], [0, 0]);
    results[2].0.says("tried 60 inputs");
}

#[test]
fn the_tensors_tutorial() {
    let (project, mut manifest) = (Project::new(), String::from("version = 1\n"));
    for (side, error) in [("fp32", 0.0), ("bf16", 0.02)] {
        for (file, names) in [("logits", &["logits"][..]), ("dump", &["layers.0", "layers.1"])] {
            let mut bytes = Vec::new();
            let tensors: Vec<_> = names.iter().map(|name| tensor(name, error)).collect();
            write_safetensors(&mut bytes, &tensors).unwrap();
            project.write(&format!("{file}-{side}.safetensors"), bytes);
        }
        let command = fake(&["copy", &format!("logits-{side}.safetensors"), "{output}"]);
        manifest += &format!("[backend.{side}]\ncommand = {command}\noutput = 'safetensors'\n");
    }
    manifest.extend((0..4).map(|n| format!("[[case]]\nname = 'p{n}'\nfeatures = ['model']\n")));
    project.write("ulpgate.toml", manifest);
    assert_eq!(statuses(&follow("docs/tensors.md", project.path(), |_| true)), [0; 5]);
    assert!(project.read("tolerances.toml").contains("\nkl = "));
}

#[test]
#[ignore = "needs Python"]
fn the_tutorial_for_an_own_engine_prints_what_it_shows() {
    let project = Project::new();
    let results = follow("docs/own-engine.md", project.path(), |_| true);
    assert_eq!(statuses(&results), [0, 0, 1, 0, 0]);
    // The page may leave lines out, as `...`, and no two runs take the same time.
    let time = Regex::new(r", in [0-9.]+ s").unwrap();
    for (ran, shown) in &results {
        if !shown.is_empty() {
            let shown = time.replace_all(&shown.join("\n"), ", in [..] s").into_owned();
            snapbox::assert_data_eq!(&ran.stdout, shown + "\n");
        }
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
