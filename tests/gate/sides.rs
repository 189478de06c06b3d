//! The two sides are two, and what was asked reaches them.

use super::vmaf::{diff, with_clips};
use super::{Project, fake, printer};
use crate::common::{ENGINE, Ran, run, support_program};

/// A backend whose command does not hold its name.
fn reader(steps: &[&str], keys: &str) -> String {
    format!("command = {}\noutput = 'stdout'\ncapture = '(\\S+)'\n{keys}", fake(steps))
}

#[cfg(target_os = "linux")]
pub fn cc(project: &Project, words: &str) {
    run(std::process::Command::new("cc").current_dir(project.path()).args(words.split(' ')))
        .exits(0);
}

#[test]
fn two_backends_must_differ_in_something_that_reaches_the_engine() {
    let against = |steps: &[&str], keys| {
        let project = Project::with_backends(&reader(&["cat", "value"], ""), &reader(steps, keys));
        project.write("value", "1").write("inner/value", "1").run(&[])
    };
    let idle = "timeout = 9\noptional = true\nthreads = 2\nlock = 'x'\ndevice = false\ncwd = '.'";
    against(&["cat", "value"], idle).exits(2).says("`a` and `b` are one");
    against(&["cat", "inner/../value"], "").exits(2).says("are one");
    against(&["cat", "inner/value"], "").exits(0);
    against(&["cat", "value"], "cwd = 'inner'").exits(0);
    against(&["cat", "value"], "env = { SIMD = '1' }").exits(0);
    let named = reader(&["ignore", "{backend}", "print", "1"], "");
    Project::with_backends(&named, &named).run(&[]).exits(0);
}

#[cfg(unix)]
#[test]
fn a_link_is_the_program_that_it_leads_to_and_a_copy_is_another() {
    use std::os::unix::fs::symlink;
    let with = |programs: [&str; 2]| {
        let [a, b] = programs.map(|program| {
            format!("command = ['{program}', 'print', '1']\noutput = 'stdout'\ncapture = '(\\S+)'")
        });
        let project = Project::with_backends(&a, &b);
        let at = |name: &str| project.path().join(name);
        for copy in ["./engine", "./copy"] {
            std::fs::copy(support_program("fake-engine"), at(copy)).unwrap();
        }
        std::fs::hard_link(at("engine"), at("hard")).unwrap();
        for link in ["soft", "old/bin/python", "new/bin/python"] {
            project.write(&link.replace("bin/python", "pyvenv.cfg").replace("soft", "other"), "");
            std::fs::create_dir_all(at(link).parent().unwrap()).unwrap();
            symlink(at("engine"), at(link)).unwrap();
        }
        project.run(&[])
    };
    with(["./engine", "./soft"]).exits(2).says("are one");
    with(["./engine", "./hard"]).exits(2).says("are one");
    with(["./engine", "./copy"]).exits(0);
    with(["old/bin/python", "new/bin/python"]).exits(0);
}

#[test]
fn a_build_must_spare_the_code_of_the_other_side() {
    let built = |from, to| {
        reader(&["cat", to, "ignore", from], &format!("build = {}", fake(&["copy", from, to])))
    };
    let with = |a: String, b: String| {
        Project::with_backends(&a, &b).write("one", "1").write("two", "1.0").run(&[])
    };
    with(built("one", "a.py"), built("two", "b.py")).exits(0);
    with(built("one", "a.py"), built("two", "a.py")).exits(2).says("overwrote");
    with(built("one", "a.py"), built("./one", "a.py") + "\nenv = { SIMD = '1' }").exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn two_launchers_must_not_load_one_libvmaf() {
    use std::os::unix::fs::PermissionsExt;
    let project = with_clips();
    let real = support_program("fake-engine");
    project.write(
        "lib.c",
        format!("#include <unistd.h>\nint go(char **w) {{ return execv({real:?}, w); }}"),
    );
    project.write("main.c", "int go(char **);\nint main(int n, char **w) { return go(w); }");
    let launcher = |folder: &str, library: &str| {
        let (name, root) = (format!("{folder}/vmaf"), project.path().display());
        project.write(
            &name,
            format!(
                "#!/bin/sh\nLD_LIBRARY_PATH='{root}/{library}' exec '{root}/{folder}/tool' \"$@\""
            ),
        );
        std::fs::set_permissions(project.path().join(name), PermissionsExt::from_mode(0o755))
            .unwrap();
    };
    for folder in ["old", "new"] {
        launcher(folder, folder);
        cc(&project, &format!("-shared -fPIC lib.c -o {folder}/libvmaf.so"));
        cc(&project, &format!("main.c -L{folder} -lvmaf -o {folder}/tool"));
    }
    let with = |more: &str| {
        let words = format!("--vmaf-binary old/vmaf --vmaf-binary new/vmaf --features psnr{more}");
        run(diff(&project).args(words.split(' ')).env("FAKE_REAL", ENGINE))
    };
    with("").exits(0);
    launcher("new", "old");
    with("").exits(2).says("are one build").says("old/libvmaf.so");
    with(" --backends scalar@old,cpu@new").exits(0);
}

fn with_words(a: &[&str], b: &[&str], case: &str) -> Ran {
    let [a, b] = [a, b].map(|words| {
        printer(
            &[Vec::from_iter(words.iter().flat_map(|word| ["ignore", word])), vec!["print", "1"]]
                .concat(),
        )
    });
    let project = Project::with_backends(&a, &format!("{b}\nenv = {{ B = '1' }}"));
    project.write("x.yuv", [0; 6]).write("y.yuv", [1; 6]).append("ulpgate.toml", case).run(&[])
}

#[test]
fn all_of_a_case_must_reach_a_command_that_runs() {
    let pair = "reference = 'x.yuv'\ndistorted = 'y.yuv'\nwidth = 2\nheight = 2\npixfmt = 420\nbitdepth = 8";
    let clips = "{reference} {distorted}";
    let spare = format!("[backend.c]\n{}\nplatforms = []", printer(&["ignore", "{n}"]));
    for (case, sound, unsound, words) in [
        ("input = 'x.yuv'", "{input}", "y.yuv", "{input}"),
        ("input = 'x.yuv'", "-i=./x.yuv", "", "{input}"),
        ("input = 'x*.yuv'", "{case}", "", "{input}"),
        (pair, clips, "{reference} {reference}", "{distorted}"),
        (&format!("matrix = {{ n = [1] }}\n{spare}"), "{n}", "", "{n}"),
        ("features = ['blur=sigma=2']", "{feature}", "blur", "blur=sigma=2"),
        ("features = ['blur=sigma=2']", "blur=sigma=2", "blur=sigma=3", "{feature}"),
        ("features = ['blur', 'flip']", "{feature}", "blur,flip", "`blur`"),
    ] {
        with_words(&[], &[sound], case).never_says("no command that runs");
        with_words(&[sound], &[sound], case).exits(0);
        with_words(&[unsound], &[unsound], case).exits(2).says(words);
    }
}

#[test]
fn a_command_must_give_a_score_of_the_extractor_that_is_named() {
    let with = |asked: &str, metric: &str| {
        let backend =
            reader(&["ignore", "{backend}{reference}{distorted}{feature}", "print", "1"], "");
        let backend = backend.replace("(\\S+)", &format!("(?<{metric}>\\S+)"));
        let project = Project::with_backends(&backend, &backend);
        let pair = "reference = 'x.yuv'\ndistorted = 'y.yuv'\nwidth = 2\nheight = 2\npixfmt = 420\nbitdepth = 8";
        project.write("x.yuv", [0; 6]).write("y.yuv", [1; 6]).write("m.json", "{}");
        project.append("ulpgate.toml", pair).append("ulpgate.toml", asked).run(&[])
    };
    for metric in ["integer_vif_scale0", "vif_0", "score"] {
        with("features = ['vif']", metric).exits(0);
    }
    with("features = ['vif']", "psnr_y").exits(1).says("no score of vif");
    with("features = ['psnr_hvs']", "psnr_y").exits(1).says("no score of psnr_hvs");
    with("models = ['m.json']", "vmaf").exits(0);
    with("models = ['m.json']", "psnr_y").exits(1).says("no score of m");
}

#[test]
fn an_option_that_a_vmaf_ignores_is_an_error() {
    let project = with_clips();
    let with = |feature| {
        let mut command = diff(&project);
        command
            .arg("--vmaf-binary")
            .arg(support_program("fake-engine"))
            .args(["--features", feature]);
        run(command.env("FAKE_REAL", ENGINE).env("FAKE_IGNORES", "enable_mes"))
    };
    with("psnr=enable_mse=true").exits(0);
    with("psnr=enable_mse=false").exits(0);
    with("psnr=enable_mse=true:enable_mes=true").exits(1).says("the option `enable_mes` of psnr");
}

#[test]
fn a_flag_that_no_backend_heeds_is_refused() {
    let project = Project::printing("1", "1.0");
    project.run(&[]).exits(0);
    for flag in ["--cpumask=56", "--sycl-device=1", "--engines=x", "--provision", "--icpx=x"] {
        project.run(&[flag]).exits(2).says("no chosen backend would be told");
    }
    let project = with_clips();
    let with = |more: &str| {
        run(diff(&project).args("--features psnr --backends scalar,cpu".split(' ')).arg(more))
    };
    with("--cpumask=56").exits(0);
    with("--cuda-device=1").exits(2).says("--cuda-device");
}

#[test]
fn a_key_of_another_kind_of_engine_is_refused() {
    let with = |keys: &str| Project::with_backends(&printer(&["print", "1"]), keys).run(&[]);
    with("bundled = 'cpu'\nmode = 'cpu'").exits(2).says("`mode` goes with `vmaf` or `ggml`");
    with("vmaf = 'x'\nggml = 'y'").exits(2).says("exactly one of");
    with("vmaf = 'x'\nmode = 3").exits(2).says("line 8").says("expected a string");
    with("bundled = 'cpu'\ndevice = true").exits(2).says("or false");
}

#[cfg(unix)]
#[test]
fn a_revision_must_not_run_todays_code() {
    let project = Project::new();
    let git = |words: &str| {
        let mut git = std::process::Command::new("git");
        git.current_dir(project.path())
            .args("-c user.name=t -c user.email=t@example.invalid".split(' '));
        run(git.args(words.split(' '))).exits(0);
    };
    let at = |name: &str| project.path().join(name).display().to_string();
    project.write("engine.sh", "cat \"$1\"").write("weights", "1").write(".gitignore", "weights");
    project.write("launcher.sh", format!("exec sh '{}' \"$@\"", at("engine.sh")));
    git("init -q");
    let with = |script: &str| {
        let words = serde_json::to_string(&["sh", script, &at("weights"), "{backend}"]).unwrap();
        let keys = format!("command = {words}\noutput = 'stdout'\ncapture = '(\\S+)'");
        project.write(
            "ulpgate.toml",
            format!("version = 1\n[backend.a]\n{keys}\n[backend.b]\n{keys}\n[[case]]\nname = 'n'"),
        );
        git("add .");
        git("commit -q --no-gpg-sign -m change");
        project.run(&["--against", "HEAD"])
    };
    with("engine.sh").exits(0);
    with(&at("engine.sh")).exits(2).says("still runs");
    with("launcher.sh").exits(2).says("still runs");
}
