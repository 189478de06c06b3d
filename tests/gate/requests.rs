//! The command line: its help, the flags that each command takes, and the commands that it prints.

use crate::{Project, Ran, fake, run, ulpgate};

fn start(project: &Project, words: &str) -> Ran {
    run(ulpgate(project.path()).args(words.split(' ')))
}

#[test]
fn each_short_help_fits_one_screen_and_opens_with_an_example_that_parses() {
    let project = Project::new();
    let overview = start(&project, "-h").stdout;
    let listed = overview.lines().filter_map(|it| it.strip_prefix("  ")?.split(' ').next());
    let commands: Vec<_> = listed.filter(|name| *name != "help").collect();
    assert_eq!(commands.len(), 18);
    for command in commands.into_iter().map(|name| format!("{name} -h")).chain(["-h".into()]) {
        let help = start(&project, &command).exits(0).stdout.clone();
        let widest = help.lines().map(|line| line.chars().count()).max().unwrap();
        assert!(help.lines().count() <= 24 && widest <= 100, "{command}:\n{help}");
        let example = help.lines().next().unwrap().strip_prefix("Example: ulpgate ").unwrap();
        let (verb, rest) = example.split_once(' ').unwrap_or((example, ""));
        let flags = rest.split(' ').take_while(|word| !["--", ">"].contains(word));
        let whole = start(&project, &format!("{verb} --help"));
        flags.filter(|word| word.starts_with('-')).for_each(|flag| _ = whole.says(flag));
    }
}

#[test]
fn a_command_refuses_the_flags_that_it_does_not_read() {
    let project = Project::printing("1", "1");
    for words in [
        "bench --tolerance-abs 1",
        "bench --repeat 2",
        "bench --jobs 1",
        "bench --gguf model.gguf",
        "bless --atol 1",
        "bless --allow-missing y",
        "bless --no-cache",
        "calibrate --tolerance-ulp 2",
        "calibrate --hold-exact b",
        "selftest --no-cache",
        "selftest --write-variants out --case numbers",
        "shrink --no-cache",
        "sweep --no-cache",
        "test build --list --json-out list.json",
        "test build --list --timeout 1",
        "run --config ulpgate.toml",
    ] {
        let flag = words.split(' ').rfind(|word| word.starts_with("--")).unwrap();
        start(&project, words).exits(2).says("Usage:").says(flag);
    }
}

/// The command that a failure prints must fail in a shell, and pass once the engine is mended.
#[cfg(unix)]
#[track_caller]
fn reproduces(project: &Project, words: &[&str], mend: impl Fn()) {
    let ran = run(ulpgate(project.path()).args(words));
    let line = ran.exits(1).stdout.lines().find_map(|it| it.split_once("reproduce: ")).unwrap().1;
    let paste =
        || run(std::process::Command::new("sh").args(["-c", line]).current_dir(project.path()));
    paste().exits(1).says("past the limit");
    mend();
    paste().exits(0);
}

#[test]
#[cfg(unix)]
fn a_printed_command_works_whatever_the_names_hold() {
    for name in ["soft max", "a,b", "-x", "it's $HOME `x` \"y\"", "tab\tand\nline", "[0]*", "é;&"]
    {
        let (project, quoted) = (Project::new(), serde_json::to_string(name).unwrap());
        let other = if name.contains(char::is_control) { "b".into() } else { quoted.clone() };
        let backends = [crate::printer(&["print", "1"]), crate::printer(&["cat", "value"])];
        let manifest = format!(
            "version = 1\n[backend.a]\n{}\n[backend.{other}]\n{}\n[[case]]\nname = {quoted}\n",
            backends[0], backends[1]
        );
        let file = format!("./{name}.toml");
        project.write(&file, manifest).write("value", "2");
        let words = ["run", "--manifest", &file, "--timeout=99", "-j1", "--", "/"];
        reproduces(&project, &words, || _ = project.write("value", "1"));
    }
}

#[test]
#[cfg(unix)]
fn a_printed_comparison_works_whatever_the_paths_hold() {
    let project = Project::new();
    let log = |score| {
        format!("{{\"frames\": [{{\"frameNum\": 0, \"metrics\": {{\"my y\": {score}}}}}]}}")
    };
    project.write("-a b.json", log(1)).write("--features", log(2));
    let words = ["compare", "--atol=0.01", "--", "-a b.json", "--features"];
    reproduces(&project, &words, || _ = project.write("--features", log(1)));
}

#[test]
fn no_report_is_written_over_what_a_command_reads() {
    let backend = |tag| {
        let command = fake(&["ignore", tag, "ignore", "--weights=weights.txt", "cat", "{input}"]);
        format!(
            "command = {command}\noutput = 'stdout'\ncapture = '(\\S+)'\ndepends_on = ['data/*.bin']"
        )
    };
    let project = Project::with_backends(&backend("a"), &backend("b"));
    project.append(
        "ulpgate.toml",
        "input = 'in.txt'\n[[case]]\nname = 'big'\nextended = true\ninput = 'big/*.txt'",
    );
    let read = ["in.txt", "big/one.txt", "weights.txt", "data/kernel.bin"];
    read.iter().for_each(|name| _ = project.write(name, "1 2"));
    project.limits("");
    start(&project, "bless").exits(0);
    std::fs::hard_link(project.path().join("in.txt"), project.path().join("link.txt")).unwrap();
    let others = ["ulpgate.toml", "tolerances.toml", "baselines/numbers/numbers.json", "link.txt"];
    for name in read.into_iter().chain(others) {
        let before = project.read(name);
        for command in ["run --json-out", "shrink --md-out", "run --bogus --html-out"] {
            let ran = start(&project, &format!("{command} {name}"));
            assert!(ran.exits(2).stderr.contains("is both an input") || command.contains("bogus"));
            assert_eq!(project.read(name), before, "{command} {name}");
        }
    }
    project.write("notes.txt", "it is no input");
    start(&project, "run --json-out notes.txt").exits(0);
    assert!(project.read("notes.txt").contains("\"passed\": true"));
}

#[test]
fn a_report_flag_that_has_lost_its_value_costs_no_input() {
    let project = Project::printing("1", "1");
    start(&project, "run --partition 1/1 --json-out part.json").exits(0);
    project.write("a/scores.csv", "Frame,y\n0,1\n").write("b/scores.csv", "Frame,y\n0,1\n");
    for (words, name) in [
        ("merge --json-out part.json", "part.json"),
        ("merge --json-out part.json other.json", "part.json"),
        ("merge part.json --json-out part.json", "part.json"),
        ("compare --json-out a/scores.csv b/scores.csv", "a/scores.csv"),
        ("compare a b --md-out b/scores.csv", "b/scores.csv"),
        ("kernels --library a/scores.csv --save-list a/scores.csv", "a/scores.csv"),
        ("bench --manifest ulpgate.toml --json-out ulpgate.toml", "ulpgate.toml"),
    ] {
        let before = project.read(name);
        start(&project, words).exits(2);
        assert_eq!(project.read(name), before, "{words}");
    }
}
