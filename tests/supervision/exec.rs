use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::common::{Ran, run};
use crate::{Scratch, eventually, fake_child};

impl Scratch {
    fn exec(&self, flags: &str, steps: &str) -> Command {
        let mut command = self.ulpgate(&format!("exec {flags} --"));
        command.arg(fake_child()).args(steps.split_whitespace());
        command
    }
}

fn exec(flags: &str, steps: &str) -> Ran {
    run(&mut Scratch::new().exec(flags, steps))
}

/// Three generations that ignore a request to stop; the last has left the process group.
const STUBBORN_TREE: &str = "stubborn live a spawn { live b escape { live c sleep 60000 } \
                             sleep 60000 } sleep 60000";

#[test]
fn the_status_and_both_outputs_are_the_childs() {
    let ran = exec("", "say out warn err");
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (Some(0), "out\n", "err\n"));
    exec("", "sleep 100 exit 3").exits(3).says("exited with status 3");
}

#[test]
fn arguments_arrive_untouched_by_any_shell() {
    let word = r#"a "b" $HOME %PATH% é\ * --timeout\"#;
    let ran = run(Scratch::new().exec("", "say").arg(word));
    assert_eq!(ran.exits(0).stdout.trim_end(), word);
}

#[test]
fn input_and_output_stream_while_the_child_runs() {
    let scratch = Scratch::new();
    let mut command = scratch.exec("", "say ready cat");
    let mut ulpgate = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(ulpgate.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "ready");
    ulpgate.stdin.take().unwrap().write_all(b"typed\n").unwrap();
    assert_eq!(lines.next().unwrap().unwrap(), "typed");
    assert!(ulpgate.wait().unwrap().success());
}

#[test]
fn streamed_output_is_never_cut() {
    assert_eq!(exec("", "flood 20000000").exits(0).stdout.len(), 20_000_000);
}

#[test]
fn two_outputs_sent_to_one_log_keep_their_order() {
    let scratch = Scratch::new();
    let log = File::create(scratch.file("log")).unwrap();
    let mut command = scratch.exec("", &"say 1 warn 2 ".repeat(200));
    run(command.stdout(log.try_clone().unwrap()).stderr(log)).exits(0);
    assert_eq!(fs::read_to_string(scratch.file("log")).unwrap(), "1\n2\n".repeat(200));
}

#[test]
fn a_missing_program_is_127() {
    run(&mut Scratch::new().ulpgate("exec -- no-such-program")).exits(127).says("no-such-program");
}

#[test]
fn a_file_that_is_no_program_is_126() {
    let scratch = Scratch::new();
    fs::write(scratch.file("notes.txt"), "words").unwrap();
    run(scratch.ulpgate("exec --").arg(scratch.file("notes.txt"))).exits(126).says("notes.txt");
}

#[test]
fn a_time_limit_must_be_a_positive_number() {
    for limit in ["0", "-1", "nan", "1e99", "soon"] {
        exec(&format!("--timeout={limit}"), "say ran").exits(2).says("seconds").never_says("ran\n");
    }
}

#[cfg(unix)]
#[test]
fn a_signal_is_named_and_added_to_128() {
    exec("", "crash").exits(139).says("was killed by SIGSEGV");
    exec("", "abort").exits(134).says("was killed by SIGABRT");
}

#[cfg(windows)]
#[test]
fn all_32_bits_of_a_status_come_back_and_crashes_are_named() {
    for status in [1, 256, -1] {
        exec("", &format!("sleep 100 exit {status}")).exits(status);
    }
    exec("", "crash").exits(0xC000_0005_u32.cast_signed()).says("0xC0000005 (access violation)");
    exec("", "abort").exits(0xC000_0409_u32.cast_signed()).says("0xC0000409 (fast fail");
}

#[cfg(windows)]
#[test]
fn execv_cannot_hide_a_failure() {
    let steps = "execv sleep 300 exit 7";
    // Unsupervised, the failure is lost.
    run(Command::new(fake_child()).args(steps.split(' '))).exits(0);
    exec("", steps).exits(7);
}

#[test]
fn a_hand_over_cannot_hide_a_failure() {
    for how in ["spawn", "escape", "daemon"] {
        let steps = format!("{how} {{ sleep 500 exit 7 }}");
        exec("", &steps).exits(7).says("returned 0, but a process that it started exited");
    }
    exec("", "spawn { spawn { sleep 500 exit 7 } }").exits(7);
    exec("", "call { spawn { sleep 500 create done exit 7 } } await done sleep 300").exits(7);
}

#[test]
fn a_hand_over_that_succeeds_is_waited_for() {
    exec("", "spawn { sleep 300 say finished }").exits(0).says("finished");
}

#[test]
fn a_failure_that_its_parent_saw_is_the_parents_business() {
    exec("", "call { exit 7 }").exits(0);
    exec("", "spawn { call { sleep 300 exit 7 } }").exits(0);
}

#[test]
fn the_childs_own_failure_comes_first() {
    exec("", "spawn { sleep 300 exit 7 } exit 3").exits(3);
}

#[cfg(unix)]
#[test]
fn a_helper_that_was_told_to_stop_has_not_failed() {
    exec("", "dismiss { sleep 60000 }").exits(0);
}

#[test]
fn work_that_was_handed_over_is_waited_for_past_the_linger() {
    let talking = "sleep 100 say working ".repeat(25);
    exec("--linger 1", &format!("spawn {{ {talking} exit 7 }}")).exits(7);
    // Wine does not count a job's processor time.
    #[cfg(unix)]
    exec("--linger 1", "daemon { spin 2500 exit 7 }").exits(7);
}

#[test]
fn a_daemon_neither_hangs_the_run_nor_outlives_it() {
    let scratch = Scratch::new();
    let ran = run(&mut scratch.exec("--linger 0.3", "daemon { live d sleep 60000 } await d"));
    ran.exits(0).says("left fake-child");
    eventually(|| scratch.has_ended("d"));
    exec("--timeout 3", "daemon { sleep 60000 }").exits(0).says("left fake-child");
    exec("--timeout 3", "spawn { sleep 60000 }").exits(124);
}

#[test]
fn an_idle_process_that_keeps_the_output_is_not_taken_for_a_success() {
    let scratch = Scratch::new();
    let steps = "spawn { live d sleep 60000 exit 7 } await d";
    run(&mut scratch.exec("--linger 0.3", steps)).exits(125).says("whose status is unknown");
    assert!(scratch.has_ended("d"));
    exec("--linger 0.3 --allow-daemons", steps).exits(0);
}

#[test]
fn a_time_out_is_124_and_leaves_nothing_running() {
    let scratch = Scratch::new();
    run(&mut scratch.exec("--timeout 3", STUBBORN_TREE)).exits(124).says("timed out after 3 s");
    assert!(["a", "b", "c"].iter().all(|name| scratch.has_ended(name)));
}

#[cfg(unix)]
#[test]
fn an_interrupt_leaves_nothing_running() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let scratch = Scratch::new();
        let ulpgate = scratch.exec("", STUBBORN_TREE).stderr(Stdio::null()).spawn().unwrap();
        scratch.await_file("c");
        assert_eq!(crate::interrupt(ulpgate, signal), Some(128 + signal));
        assert!(["a", "b", "c"].iter().all(|name| scratch.has_ended(name)));
    }
}

#[test]
fn killing_ulpgate_outright_leaves_nothing_running() {
    let scratch = Scratch::new();
    let mut ulpgate = scratch.exec("", STUBBORN_TREE).spawn().unwrap();
    scratch.await_file("c");
    assert!(!scratch.has_ended("c"));
    ulpgate.kill().unwrap();
    ulpgate.wait().unwrap();
    eventually(|| ["a", "b", "c"].iter().all(|name| scratch.has_ended(name)));
}

#[test]
fn a_lock_admits_one_at_a_time_whatever_its_name() {
    let scratch = Scratch::new();
    let flags = ["--lock ../gpu:0 --lock NUL", "--lock NUL --lock ../gpu:0 --lock NUL"];
    let start = |flags| scratch.exec(flags, "create busy sleep 150 remove busy").spawn().unwrap();
    for mut ulpgate in [flags, flags].concat().into_iter().map(start).collect::<Vec<_>>() {
        assert!(ulpgate.wait().unwrap().success());
    }
}

#[test]
fn a_lock_shows_its_holder_and_is_freed_when_the_holder_dies() {
    let scratch = Scratch::new();
    let mut holder = scratch.exec("--lock arc", "live held sleep 60000").spawn().unwrap();
    scratch.await_file("held");
    run(&mut scratch.exec("--lock ARC", "say free")).exits(0).never_says("waiting");

    let mut waiter =
        scratch.exec("--lock arc", "create ran").stderr(Stdio::piped()).spawn().unwrap();
    let mut notice = String::new();
    BufReader::new(waiter.stderr.as_mut().unwrap()).read_line(&mut notice).unwrap();
    assert!(notice.contains(&format!("\"arc\", held by process {}", holder.id())), "{notice}");
    assert!(notice.contains("live held") && !scratch.file("ran").exists(), "{notice}");

    holder.kill().unwrap();
    holder.wait().unwrap();
    assert!(waiter.wait().unwrap().success() && scratch.file("ran").exists());
}
