//! Once ulpgate has grown large it starts its children another way, which must change nothing.
#![cfg(target_os = "linux")]

use std::os::unix::fs::PermissionsExt;

use super::Project;

/// Backend `a` prints 32 MB, which ulpgate holds, before `b` runs.
fn after_growing(b: &str) -> Project {
    let flood = "head -c 16000000 /dev/zero | tr '\\0' ' ' | tee /dev/stderr; echo 1";
    let a = format!("command = ['sh', '-c', '''{flood}''']\noutput = 'stdout'\ncapture = '(\\d)'");
    Project::with_backends(&a, &format!("{b}\noutput = 'stdout'\ncapture = '(\\d)'"))
}

fn script(text: &str) -> String {
    let is_started_anew = "grep -q keep-a-child /proc/$PPID/cmdline || exit 99";
    format!("command = ['sh', '-c', '''{is_started_anew}; {text}''']")
}

const IN_TURN: [&str; 2] = ["--jobs", "1"];

#[test]
fn a_child_has_its_surroundings_and_no_input() {
    let b = script("test $LC_ALL = C -a -f near && cat && echo $VALUE");
    let project = after_growing(&format!("{b}\nenv = {{ VALUE = '1' }}\ncwd = 'inner'"));
    project.write("inner/near", "").run(&IN_TURN).exits(0);
}

#[test]
fn every_bad_end_is_seen() {
    for (text, words) in [
        ("echo 1; exit 7", "status 7"),
        ("echo 1; kill -SEGV $$", "SIGSEGV"),
        ("echo 1; (sleep 0.2; exit 5) &", "status 5"),
        ("echo 1; sleep 100", "timed out"),
    ] {
        let project = after_growing(&format!("{}\ntimeout = 2", script(text)));
        project.run(&IN_TURN).exits(1).says(words);
    }
}

#[test]
fn a_program_that_cannot_start_is_named() {
    let project = after_growing("command = ['./broken']");
    project.write("broken", "#!/no/such/interpreter\n");
    let executable = std::fs::Permissions::from_mode(0o755);
    std::fs::set_permissions(project.path().join("broken"), executable).unwrap();
    project.run(&IN_TURN).exits(2).says("cannot start").says("No such file");
}
