//! A result or an input from the cache is what a run would give today.

use std::fs;

use super::{Project, fake, printer};
use crate::common::{Ran, run, ulpgate};

fn calls(project: &Project, backend: &str) -> usize {
    project.read(&format!("{backend}.calls")).lines().count()
}

/// Both backends print `value` and log their calls; only `a`'s `more` differs.
fn logged(more: &str) -> Project {
    let backend = |name| printer(&["count", name, "cat", "value"]);
    let project = Project::with_backends(
        &format!("{}\n{more}", backend("a")),
        &format!("{}\ndepends_on = []", backend("b")),
    );
    project.write("value", "1");
    project
}

fn cached_run(project: &Project, arguments: &[&str]) -> Ran {
    let mut command = ulpgate(project.path());
    run(command.arg("run").args(arguments).env("ULPGATE_CACHE_DIR", project.path().join("cache")))
}

#[test]
fn only_a_reference_whose_dependencies_are_known_is_cached() {
    let unknown = logged("");
    (0..2).for_each(|_| _ = cached_run(&unknown, &[]).exits(0).never_says("cached"));
    assert_eq!(calls(&unknown, "a"), 2);

    let project = logged("depends_on = ['lib*']");
    project.write("library", "old");
    cached_run(&project, &[]).exits(0).never_says("cached");
    cached_run(&project, &[]).exits(0).says("1 with a cached reference");
    assert_eq!((calls(&project, "a"), calls(&project, "b")), (1, 2));
    cached_run(&project, &["--no-cache"]).exits(0).never_says("cached");
    cached_run(&project, &["--repeat", "2"]).exits(0).never_says("cached");
    cached_run(project.write("library", "new"), &[]).exits(0).never_says("cached");
    cached_run(project.write("value", "2"), &[]).exits(0).never_says("cached");
}

#[test]
fn a_damaged_entry_is_computed_again() {
    let project = logged("depends_on = ['value']");
    cached_run(&project, &[]).exits(0);
    let entry =
        fs::read_dir(project.path().join("cache/results-v1")).unwrap().next().unwrap().unwrap();
    let mut bytes = fs::read(entry.path()).unwrap();
    bytes[40] ^= 1;
    for damaged in [&bytes[..], &bytes[..7]] {
        fs::write(entry.path(), damaged).unwrap();
        cached_run(&project, &[]).exits(0).never_says("cached");
        cached_run(&project, &[]).exits(0).says("cached");
    }
}

/// The reference prints `file`, which no word of its command names, and the other always 1.
fn reading_unnamed(file: &str, words: &[&str], keys: &str) -> Project {
    let hidden = format!("+{file}");
    let a = printer(&[&["cat-unnamed", &hidden], words].concat());
    let project =
        Project::with_backends(&format!("{a}\ndepends_on = []\n{keys}"), &printer(&["print", "1"]));
    project.write(file, "1");
    project
}

#[test]
fn the_key_holds_all_that_a_job_could_read() {
    for (file, word, keys) in [
        ("model/deep/weights", "--model=model", ""),
        ("weights", "", "env = { WEIGHTS = 'weights' }"),
        ("modules/kernel.py", "", "env = { PYTHONPATH = 'absent:modules' }"),
        ("lib/libkernel.so", "", "library_path = ['lib']"),
        ("weights", "@arguments", ""),
        ("m-00002-of-00002.gguf", "m-00001-of-00002.gguf", ""),
        ("shard.bin", "m.bin.index.json", ""),
    ] {
        let project = reading_unnamed(file, &["ignore", word], keys);
        project.write("arguments", "--weights\nweights\n").write("m-00001-of-00002.gguf", "");
        project.write("m.bin.index.json", r#"{"weight_map": {"w": "shard.bin"}}"#);
        cached_run(&project, &[]).exits(0);
        cached_run(project.write(file, "1"), &[]).exits(0).says("1 with a cached reference");
        cached_run(project.write(file, "2"), &[]).exits(1);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_key_holds_the_libraries_that_the_program_loads() {
    let a = "command = ['./engine']\noutput = 'stdout'\ncapture = '(\\S+)'\ndepends_on = []";
    let project = Project::with_backends(a, &printer(&["print", "1"]));
    let build = |value: &str| {
        project.write("kernel.c", format!("const char *result(void) {{ return \"{value}\"; }}"));
        super::sides::cc(&project, "-shared -fPIC kernel.c -o libkernel.so");
    };
    build("1");
    project.write(
        "main.c",
        "#include <stdio.h>\nconst char *result(void);\nint main(void) { puts(result()); }",
    );
    super::sides::cc(&project, "main.c -L. -lkernel -Wl,-rpath,$ORIGIN -o engine");
    cached_run(&project, &[]).exits(0);
    cached_run(&project, &[]).exits(0).says("cached");
    build("2");
    cached_run(&project, &[]).exits(1);
}

#[test]
fn an_edit_during_a_job_stores_nothing_even_if_the_job_undoes_it() {
    let steps = ["write", "value", "1", "cat", "value", "write", "value", "2"];
    let project =
        Project::with_backends(&(printer(&steps) + "\ndepends_on = []"), &printer(&["print", "1"]));
    project.write("value", "2");
    (0..2).for_each(|_| _ = cached_run(&project, &[]).exits(0).never_says("cached"));
}

#[test]
fn a_generated_clip_that_was_changed_in_the_cache_is_made_again() {
    let copy = |to| printer(&["copy", "{distorted}", to, "ignore", "{reference}", "print", "1"]);
    let project = Project::with_backends(&copy("seen"), &copy("seen too"));
    let recipe = "version = 1\nwidth = 8\nheight = 8\npixfmt = '420'\nbitdepth = 8\nframes = 2\ncontent = 'noise'\nseed = 1";
    project.write("a.clip.toml", recipe).append("ulpgate.toml", "fixture = 'a.clip.toml'");
    let seen = || {
        cached_run(&project, &[]).exits(0);
        fs::read(project.path().join("seen")).unwrap()
    };
    let whole = seen();
    for damaged in [&whole[..96], &[0; 192]] {
        let files = walkdir::WalkDir::new(project.path().join("cache")).into_iter().flatten();
        let clips: Vec<_> =
            files.filter(|it| it.path().extension() == Some("yuv".as_ref())).collect();
        assert_eq!(clips.len(), 2);
        clips.iter().for_each(|clip| fs::write(clip.path(), damaged).unwrap());
        assert_eq!(seen(), whole);
    }
}

#[test]
fn a_value_of_env_is_judged_but_never_shown_or_kept() {
    const TOKEN: &str = "made-up-token-0123";
    let backend = |last: &[&str]| {
        let steps = [&["env", "TOKEN", "env", "GAIN"], last].concat();
        let env = format!("env = {{ TOKEN = '{TOKEN}', GAIN = '0.123456789' }}");
        format!("command = {}\noutput = 'stdout'\ncapture = '^([0-9.]+)$'\n{env}", fake(&steps))
    };
    let with = |b: &str| {
        let project = Project::with_backends(&(backend(&[]) + "\ndepends_on = []"), b);
        let flags =
            ["--verbose", "--json-out", "r.json", "--html-out", "r.html", "--record", "kept"];
        cached_run(&project, &flags).never_says(TOKEN);
        let again = cached_run(&project, &flags[..3]);
        again.never_says(TOKEN);
        for file in walkdir::WalkDir::new(project.path()).into_iter().flatten() {
            let text =
                String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into_owned();
            assert_eq!(
                text.contains(TOKEN),
                file.file_name() == "ulpgate.toml",
                "{:?}",
                file.path()
            );
        }
        again
    };
    with(&printer(&["print", "0.123456789"])).exits(0).says("cached");
    with(&backend(&["exit", "3"])).exits(1).says("${TOKEN}");
    with(&backend(&["ignore", ""]).replace("[0-9.]+", ".+")).exits(1).says("${TOKEN}");
    with(&format!("{}\nbuild = {}", backend(&[]), fake(&["env", "TOKEN", "exit", "1"]))).exits(2);
    for mistake in
        ["env = { T = 'X' ", "env = 'T=X'", "evn = { T = 'X' }", "[backend.b.env]\nT = X"]
    {
        with(&mistake.replace('X', TOKEN)).exits(2).says("line");
    }
}

#[test]
fn a_new_recording_keeps_the_users_files() {
    let project = Project::printing("1", "1.0");
    project.run(&["--record", "kept"]).exits(0);
    let notes = ["kept/b/notes.txt", "kept/b/numbers/notes.json", "kept/a/old/numbers.json"];
    notes.iter().for_each(|name| _ = project.write(name, name));
    project.run(&["--record", "kept"]).exits(0);
    assert_eq!(notes.map(|name| project.read(name)), notes);
    project
        .write("kept/b/more/more.json", "mine")
        .append("ulpgate.toml", "[[case]]\nname = 'more'");
    project.run(&["--record", "kept"]).exits(2).says("is in the way");
    assert_eq!(project.read("kept/b/more/more.json"), "mine");
}
