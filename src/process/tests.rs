use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn a_program_that_cannot_start_is_named() {
    let error = |launch: Launch| format!("{:#}", launch.run().unwrap_err());
    assert!(error(Launch::new("no-such-program")).contains("cannot start no-such-program"));
    assert!(error(Launch::new("x").cwd("no-such-folder")).contains("folder no-such-folder"));
}

#[test]
fn a_lock_keeps_threads_apart() {
    let busy = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let _held = DeviceLock::acquire("ulpgate's own tests").unwrap();
                assert!(!busy.swap(true, Ordering::SeqCst));
                std::thread::sleep(Duration::from_millis(20));
                busy.store(false, Ordering::SeqCst);
            });
        }
    });
}

#[cfg(windows)]
#[test]
fn a_command_line_is_literal_to_powershell() {
    let launch = Launch::new(r"C:\a b\x.exe").args(["-o", "it's $x", "-a.b", ""]).env("A", "1");
    assert_eq!(launch.command_line(), r"${env:A} = '1'; & 'C:\a b\x.exe' -o 'it''s $x' '-a.b' ''");
}

#[cfg(unix)]
mod unix {
    use super::*;

    fn shell(script: &str) -> Launch {
        Launch::new("sh").args(["-c", script])
    }

    #[test]
    fn a_child_has_no_input_and_the_c_locale_unless_told() {
        let launch = shell("cat; echo $LC_ALL; echo oops >&2");
        let finished = launch.run().unwrap();
        assert_eq!((&*finished.stdout.text, &*finished.stderr.text), ("C\n", "oops\n"));
        assert_eq!(launch.env("LC_ALL", "POSIX").run().unwrap().stdout.text, "POSIX\n");
    }

    #[test]
    fn a_command_line_does_what_the_launch_does() {
        let folder = tempfile::Builder::new().prefix("it's a $folder").tempdir().unwrap();
        let mut launch = shell(r#"pwd -P; printf '<%s>' "$A" "$HOME" "$LD_LIBRARY_PATH" "$@""#)
            .args(["sh", "", "a b", "'\"`id`$(id)\n*", "~", "--x=1,2"])
            .env("A", "; exit 1")
            .cwd(folder.path());
        launch.env_unset.push("HOME".into());
        launch.library_path = vec!["/one two".into(), "/three".into()];
        let direct = launch.run().unwrap().stdout.text;
        assert!(direct.contains("$folder") && direct.contains("<; exit 1><></one two:/three"));
        assert_eq!(shell(&launch.command_line()).run().unwrap().stdout.text, direct);
    }

    #[test]
    fn any_word_is_quoted_on_one_printable_line() {
        use std::os::unix::ffi::OsStrExt;
        let words: [&[u8]; 8] = [
            b"a\nb\n\n",
            b"\n",
            b"-\t%s\\n'!",
            b"\xff\x01",
            b"=a",
            b"~",
            b"!",
            "\u{202e}".as_bytes(),
        ];
        let line =
            quote([&b"printf"[..], b"<%s>"].iter().chain(&words).map(|it| OsStr::from_bytes(it)));
        assert!(is_printable(&line), "{line}");
        let printed = Command::new("sh").args(["-c", &line]).output().unwrap().stdout;
        assert_eq!(printed, words.map(|word| [b"<", word, b">"].concat()).concat());
    }

    #[test]
    fn a_command_line_takes_a_secret_from_the_shell_or_fails() {
        secrets::register("wide", "TEST_ISA", "isa-wide");
        secrets::register("plain", "TEST_ISA", "isa-plain");
        let launch = shell("echo $TEST_ISA").env("TEST_ISA", "isa-wide");
        let finished = launch.run().unwrap().stdout;
        assert_eq!((&*finished.text, finished.verbatim()), ("${TEST_ISA}\n", "isa-wide\n"));
        let pasted = shell(&launch.command_line()).env("TEST_ISA", "isa-other");
        let unset = pasted.run().unwrap();
        assert!(
            !unset.exit.success() && unset.stderr.text.contains("env.TEST_ISA of backend wide")
        );
        assert_eq!(pasted.env("ULPGATE_WIDE_TEST_ISA", "x").run().unwrap().stdout.text, "x\n");
    }

    #[test]
    fn an_orphan_counts_against_its_own_launch_only() {
        std::thread::scope(|scope| {
            for status in 0..16 {
                scope.spawn(move || {
                    let finished = shell(&format!("(sleep 0.2; exit {status}) &")).run().unwrap();
                    assert_eq!(finished.exit.code(), Some(status));
                });
            }
        });
    }

    #[test]
    fn a_child_that_kills_its_whole_group_harms_nobody_else() {
        assert_eq!(shell("kill -KILL 0").run().unwrap().exit, Exit::Signal(libc::SIGKILL));
    }
}
