//! Baselines, `run --against`, `init`, the schemas and completions.
//!
//! The engine here is git: it prints numbers from a file, and packs the
//! committed npy files into an npz.

#[path = "../common/mod.rs"]
mod common;
mod pull_request;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::{Ran, read_json, run, ulpgate};
use tempfile::TempDir;

const CASES: &str = "[[case]]\nname = 'one'\ninput = 'one.txt'\n[[case]]\nname = 'two'\n";

/// A project in a subfolder of a repository.
struct Project {
    repository: TempDir,
}

impl Project {
    /// Backends `a` and `b` both give 1.5 for the cases `one` and `two`.
    fn new() -> Self {
        let project = Self { repository: TempDir::new().unwrap() };
        project.write("ulpgate.toml", manifest(&["a", "b"], CASES));
        project.write("one.txt", "an input");
        project.write("../.gitignore", "one.txt\nreport.json\n");
        project.gives(["1.5", "1.5"]);
        project.git(&["init", "--quiet", ".."]);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.repository.path().join("gate").join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn gives(&self, [a, b]: [&str; 2]) {
        self.write("engine", format!("[a]\nx = {a}\n[b]\nx = {b}\n"));
    }

    fn git(&self, arguments: &[&str]) -> Ran {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
        let ran =
            run(Command::new("git").current_dir(self.path("")).args(identity).args(arguments));
        ran.exits(0);
        ran
    }

    fn commit(&self) {
        self.git(&["add", "--all", ".."]);
        self.git(&["commit", "--quiet", "--no-gpg-sign", "--message", "a change"]);
    }

    /// Makes the engine give a tensor, and commits it.
    fn gives_tensor(&self, values: [f32; 3]) {
        let header =
            format!("{:117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }");
        let data = values.map(f32::to_le_bytes).concat();
        self.write(
            "tensors/t.npy",
            [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &data].concat(),
        );
        let pack = "output = 'npz'\ncwd = '..'\n\
                    command = ['git', '-c', 'gate.side={backend}.{case}', 'archive', '--format=zip', '-o', '{output}', \
                    'HEAD:gate/tensors']\n";
        self.write(
            "ulpgate.toml",
            format!("version = 1\n[backend.a]\n{pack}[backend.b]\n{pack}{CASES}"),
        );
        self.commit();
    }

    fn run(&self, arguments: &str) -> Ran {
        run(ulpgate(&self.path("")).args(arguments.split(' ')))
    }

    fn baselines(&self) -> BTreeMap<PathBuf, String> {
        let files = walkdir::WalkDir::new(self.path("baselines")).into_iter().flatten();
        let text = |path: PathBuf| Some((path.clone(), fs::read_to_string(path).ok()?));
        files.filter_map(|entry| text(entry.into_path())).collect()
    }

    #[track_caller]
    fn has_no_other_worktree(&self) {
        assert_eq!(self.git(&["worktree", "list"]).stdout.lines().count(), 1);
    }
}

fn manifest(backends: &[&str], rest: &str) -> String {
    let backend = |name: &&str| {
        format!(
            "[backend.{name}]\ncommand = ['git', '-c', 'gate.case={{case}}', 'config', '--file', 'engine', '{name}.x']\n\
             output = 'stdout'\ncapture = '(?<x>\\S+)'\n"
        )
    };
    format!("version = 1\n{}{rest}", backends.iter().map(backend).collect::<String>())
}

fn blessed() -> Project {
    let project = Project::new();
    project.run("bless").exits(0).says("2 new");
    project
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn backends_that_move_together_fail_until_blessed() {
    let project = blessed();
    let before = project.baselines();
    project.run("run").exits(0).says("baseline vs a").says("4 ok");
    project.run("bless").exits(0).says("2 unchanged");
    project.gives(["1.75", "1.75"]);
    project.run("run").exits(1).says("baseline 1.5, a 1.75").says("2 ok, 2 failed");
    project.run("run --tolerance-abs 0.25").exits(0);
    project.run("run --no-baselines").exits(0).says("WARNING: no baselines");
    run(ulpgate(&project.path("")).arg("bless").env("CI", "true")).exits(2).says("under CI");
    assert_eq!(project.baselines(), before);
    project.run("bless").exits(0).says("2 moved").says("baseline 1.5, a 1.75");
    project.run("run").exits(0);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn a_stale_missing_or_damaged_baseline_is_an_error() {
    let project = blessed();
    project.write("one.txt", "another input");
    project.run("run").exits(1).says("stale").says("3 ok");
    project.run("bless").exits(0).says("the input has changed");
    let good = fs::read_to_string(project.path("baselines/one/one.json")).unwrap();
    let results = good.find("\"results\"").unwrap();
    let damaged = [
        (good[..results].to_owned(), "damaged"),
        (good.replace("\"version\": 1", "\"version\": 2"), "it is version 2"),
        (good.replace("\"one\"", "\"two\""), "belongs to two"),
        (format!("{}\"results\": {{}}}}", &good[..results]), "nothing was compared"),
    ];
    for (text, cause) in damaged {
        project.write("baselines/one/one.json", text);
        project.run("run").exits(1).says(cause);
    }
    project.write("baselines/one/one.json", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    project.run("run").exits(0);
    fs::remove_dir_all(project.path("baselines/one")).unwrap();
    project.run("run").exits(1).says("its baseline is missing");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn only_a_whole_bless_removes_baselines() {
    let project = blessed();
    project.gives(["2.5", "2.5"]);
    project.run("bless one").exits(0).says("1 moved");
    project.run("run").exits(1).says("FAIL two / two / baseline vs a").says("3 ok");
    project.run("bless none").exits(1).says("matches nothing");
    project.write("ulpgate.toml", manifest(&["a", "b"], &format!("{CASES}extended = true")));
    project.run("bless").exits(0).says("0 removed");
    project.write("ulpgate.toml", manifest(&["a", "b"], &CASES.replace("two", "three")));
    project.write("baselines/two/notes.json", "{}");
    project.run("bless three").exits(0).says("0 removed");
    project.run("run").exits(1).says("no longer has the cases of 1 baseline, such as `two`");
    project.run("run three").exits(0);
    project.run("bless").exits(0).says("removed two / two");
    assert!(project.path("baselines/two/notes.json").exists());
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn an_unsound_result_is_never_blessed() {
    let project = blessed();
    let before = project.baselines();
    for value in ["nan", "text"] {
        project.gives([value, "1.5"]);
        project.run("bless").exits(1).says("2 refused");
    }
    // Git's trace begins with the time in microseconds.
    let clock = "version = 1\n[backend.a]\ncommand = ['git', '-c', 'gate.case={case}', 'version']\n\
                 env = { GIT_TRACE = '1' }\n\
                 output = 'stderr'\ncapture = '^\\d+:\\d+:(?<x>\\S+)'\n";
    project.write("ulpgate.toml", format!("{clock}{CASES}"));
    project.run("bless").exits(1).says("nondeterministic");
    assert_eq!(project.baselines(), before);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn a_lone_backend_is_gated_by_its_baselines_and_bless_builds_no_other() {
    let project = Project::new();
    let absent = "[backend.gpu]\ncommand = ['./absent', '{output}']\noutput = 'npy'\n";
    project.write("ulpgate.toml", manifest(&["a"], &format!("{absent}{CASES}")));
    project.run("run --backends a").exits(1).says("nothing was compared");
    project.run("bless").exits(0);
    project.run("run --backends a").exits(0).says("2 ok");
    project.write("engine", "");
    project.run("run --backends a").exits(1).says("2 errors");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn another_reference_is_held_to_its_own_limit() {
    let project = blessed();
    project.write("tolerances.toml", "version = 1\n[[override]]\nbackend = 'b'\nabs = 0.25");
    project.gives(["1.5", "1.75"]);
    project.run("run --backends b,a").exits(0).says("baseline vs a");
    project
        .run("run --backends b")
        .exits(0)
        .says("baseline vs b")
        .says("from a, which did not run");
    project.gives(["1.75", "1.75"]);
    project.run("run --backends b,a").exits(1).says("FAIL one / one / baseline vs a");
    project.gives(["1.5", "2.5"]);
    project.run("run --backends b").exits(1).says("2 failed");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn tensors_are_kept_by_digest_and_judged_by_value_against_a_revision() {
    let project = Project::new();
    project.gives_tensor([30.0, 1.0, 2.0]);
    project.run("bless").exits(0);
    let stored = &read_json(&project.path("baselines/one/one.json"))["results"]["tensors"]["t"];
    assert_eq!(["min", "mean", "max"].map(|key| stored[key].as_f64().unwrap()), [1.0, 11.0, 30.0]);
    project.run("run").exits(0).says("4 ok");
    // The summary is the same, so only the digest can tell.
    project.gives_tensor([30.0, 2.0, 1.0]);
    project.run("run --tolerance-abs 1").exits(1).says("t has other bits");
    project.run("run --backends b").exits(1).says("2 failed");
    project.run("run --backends b --tolerance-abs 1").exits(1).says("a digest cannot show");
    project
        .run("run --no-baselines --against HEAD~1")
        .exits(1)
        .says("element 1: a@HEAD~1 1.0, a 2.0");
    project.run("run --no-baselines --against HEAD~1 --tolerance-abs 1").exits(0);
    project.gives_tensor([1.0, f32::NAN, 2.0]);
    project.run("bless").exits(1).says("holds 1 NaN");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn any_case_name_gets_a_safe_file_of_its_own() {
    let project = Project::new();
    let long = "x".repeat(300);
    let names = ["a", "A", "a.", "a_", "a:", "../a", "con", "COM1", "é", "è", &long, &long[1..]];
    let cases = names.map(|name| format!("[[case]]\nname = '{name}'\n")).concat();
    project.write("ulpgate.toml", manifest(&["a"], &cases));
    project.run("bless").exits(0);
    let folders = fs::read_dir(project.path("baselines")).unwrap();
    let folders: HashSet<_> =
        folders.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(folders.len(), names.len());
    let safe = regex::Regex::new("^[a-z0-9_+-]{1,60}$").unwrap();
    assert!(folders.iter().all(|name| safe.is_match(name) && name != "con" && name != "com1"));
    project.run("run").exits(0).says("12 ok");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn against_tells_new_failures_from_old_and_mended_ones() {
    let project = Project::new();
    project.commit();
    project.run("run --against HEAD").exits(0).says("a@HEAD vs a").says("4 ok");
    project.gives(["2.5", "2.5"]);
    project.run("run --against HEAD").exits(1).says("a@HEAD 1.5, a 2.5").never_says("new failure");
    project.gives(["1.5", "2.5"]);
    project.run("run --against HEAD").exits(1).says("2 new, 0 already there, 0 mended");
    project.commit();
    project.run("run --against HEAD").exits(1).says("0 new, 2 already there, 0 mended");
    project.gives(["1.5", "1.5"]);
    project.run("run --against HEAD").exits(0).says("0 new, 0 already there, 2 mended");
    project.has_no_other_worktree();
    assert_eq!(project.git(&["status", "--short"]).stdout, " M engine\n");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn against_leaves_nothing_behind_when_it_fails() {
    let project = Project::new();
    project.run("run --against HEAD").exits(2).says("no commit `HEAD`");
    let broken = manifest(&["b", "a"], &format!("build = ['git', 'no-such-command']\n{CASES}"));
    project.write("ulpgate.toml", broken);
    project.commit();
    project.write("ulpgate.toml", manifest(&["a", "b"], CASES));
    let scratch = TempDir::new().unwrap();
    let mut command = ulpgate(&project.path(""));
    command.envs(["TMPDIR", "TMP"].map(|name| (name, scratch.path())));
    run(command.args(["run", "--against", "HEAD"])).exits(2).says("cannot build HEAD");
    project.has_no_other_worktree();
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn against_a_revision_with_no_manifest_or_no_result() {
    let project = Project::new();
    fs::remove_file(project.path("ulpgate.toml")).unwrap();
    project.commit();
    project.write("engine", "");
    project.commit();
    project.write("ulpgate.toml", manifest(&["a", "b"], CASES));
    project.gives(["1.5", "1.5"]);
    project.run("run --against HEAD~1").exits(0).says("4 ok");
    project.run("run --against HEAD").exits(1).says("ERROR one / one / a@HEAD vs a");
}

#[test]
fn init_runs_as_written_and_never_overwrites() {
    let scratch = TempDir::new().unwrap();
    let folder = scratch.path().join("new project");
    run(ulpgate(scratch.path()).arg("init").arg(&folder)).exits(0);
    run(ulpgate(&folder).arg("run")).exits(0).says("2 ok");
    run(ulpgate(&folder).arg("bless")).exits(0);
    run(ulpgate(&folder).arg("run")).exits(0).says("4 ok");
    let setting = regex::Regex::new(r"(?m)^# (\[|\w+ = )").unwrap();
    for file in ["ulpgate.toml", "tolerances.toml"] {
        let text = fs::read_to_string(folder.join(file)).unwrap();
        let schema = text.lines().next().unwrap().strip_prefix("#:schema ").unwrap();
        assert_eq!(read_json(&folder.join(schema))["title"], file);
        // The commented patterns must be good too.
        fs::write(folder.join(file), &*setting.replace_all(&text, "$1")).unwrap();
    }
    run(ulpgate(&folder).args(["run", "--backends", "scalar,vector"])).says("no file matches");
    fs::remove_file(folder.join("ulpgate.toml")).unwrap();
    fs::write(folder.join("tolerances.toml"), "mine").unwrap();
    run(ulpgate(&folder).arg("init")).exits(2).says("never overwrites");
    assert_eq!(fs::read_to_string(folder.join("tolerances.toml")).unwrap(), "mine");
    assert!(!folder.join("ulpgate.toml").exists());
}

#[test]
fn the_published_schemas_are_current() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
    for (kind, name) in [("manifest", "ulpgate"), ("tolerances", "tolerances")] {
        let file = format!("schemas/{name}.schema.json");
        let is_current = run(ulpgate(checkout).args(["schema", kind])).stdout
            == fs::read_to_string(checkout.join(&file)).unwrap();
        assert!(is_current, "run `ulpgate schema {kind} > {file}`");
    }
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        run(ulpgate(Path::new(".")).args(["completions", shell]))
            .exits(0)
            .says("bless")
            .says("no-baselines");
    }
}
