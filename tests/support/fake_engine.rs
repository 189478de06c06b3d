//! An engine that goes wrong to order.
//!
//! As a command: `fake-engine [STEP..]`, where the steps are those of [`command`].
//! As a `vmaf`: it runs `$FAKE_REAL` and then spoils the result of the `sycl` backend as
//! `$FAKE_FAULT` says, having computed it on `cpu`. A copy named `faulty` spoils every result.

mod scorer;

use std::io::Write;
use std::process::{Command, exit};
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if let Ok(log) = env::var("FAKE_CALLS") {
        let mut log = fs::OpenOptions::new().create(true).append(true).open(log).unwrap();
        log.write_all(format!("{}\n", arguments.join(" ")).as_bytes()).unwrap();
    }
    match env::var("FAKE_REAL") {
        Ok(real) => vmaf(&real, arguments),
        Err(_) => command(arguments),
    }
}

fn command(arguments: Vec<String>) {
    let mut words = arguments.into_iter();
    while let Some(step) = words.next() {
        let mut next = || words.next().expect("a step lacks its argument");
        match &*step {
            "print" => println!("{}", next()),
            "warn" => eprintln!("{}", next()),
            "env" => println!("{}", env::var(next()).unwrap_or_default()),
            "copy" => _ = fs::copy(next(), next()).unwrap(),
            "cat" => print!("{}", fs::read_to_string(next()).unwrap()),
            // Prints the file `value`, which its argument names in some way.
            "show" if next().contains("value") => {
                print!("{}", fs::read_to_string("value").unwrap())
            }
            // Its argument is the file's name after one more character, and so names no file.
            "cat-unnamed" => print!("{}", fs::read_to_string(&next()[1..]).unwrap()),
            "count" => {
                let log = format!("{}.calls", next());
                fs::write(&log, fs::read_to_string(&log).unwrap_or_default() + "call\n").unwrap();
            }
            "write" => fs::write(next(), next()).unwrap(),
            "score" => scorer::run(std::array::from_fn(|_| next())),
            "ignore" => _ = next(),
            "exit" => exit(next().parse().unwrap()),
            "sleep-tenths" => {
                std::thread::sleep(Duration::from_millis(100) * next().parse().unwrap())
            }
            // Prints 1, but 2 on the call of the given number, which it counts in a file.
            "flaky" => {
                let (counter, odd_one) = (next(), next());
                let calls = fs::read(&counter).unwrap_or_default().len() + 1;
                fs::write(counter, vec![0; calls]).unwrap();
                println!("{}", if calls.to_string() == odd_one { 2 } else { 1 });
            }
            other => panic!("unknown step {other}"),
        }
    }
}

fn vmaf(real: &str, arguments: Vec<String>) {
    if arguments.iter().any(|argument| argument == "--help") {
        let usage = env::var("FAKE_USAGE");
        return println!("{}", usage.as_deref().unwrap_or("--backend --precision --sycl_device"));
    }
    let is_faulty = env::current_exe().unwrap().file_stem().unwrap() == "faulty";
    let lacked = env::var("FAKE_LACKS").unwrap_or_default();
    if let Some(name) =
        arguments.iter().find(|it| is_faulty && lacked.split(' ').any(|name| name == *it))
    {
        eprintln!("problem loading feature extractor: {name}");
        exit(255);
    }
    let Some(output) = arguments.iter().skip_while(|word| *word != "--output").nth(1) else {
        exit(1)
    };
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let device = ["sycl", "cuda"].into_iter().find(|device| has(device));
    let on_device = device.is_some();
    let has_motion = has("motion_sycl=debug=false");
    let is_vector = !has("--cpumask");
    let applies = |fault: &String| on_device || is_faulty || is_vector && fault == "vector-adm";
    let fault = env::var("FAKE_FAULT").ok().filter(applies).unwrap_or_default();
    match &*fault {
        "crash-on-motion" | "two-crashes" if has_motion => std::process::abort(),
        "crash-on-wide-motion" if has_motion && !has("8") => std::process::abort(),
        "crash-together" if has_motion && has("psnr_sycl") => std::process::abort(),
        "two-crashes" if has("psnr_sycl") && has("float_psnr_sycl") => std::process::abort(),
        "falls-back-on-motion" if has_motion => eprintln!("using CPU"),
        "hang" => std::thread::sleep(Duration::from_secs(600)),
        "no-output" => return,
        "falls-back" => eprintln!("problem during vmaf_sycl_state_init, using CPU"),
        _ => {}
    }
    let on_cpu = |argument: &String| match &**argument {
        "sycl" | "cuda" => "cpu".into(),
        "max" if fault == "six-decimals" => "6".into(),
        "--sycl_device" => argument.clone(),
        _ => argument.replace("_sycl", "").replace("_cuda", ""),
    };
    let mut arguments: Vec<String> = arguments.iter().map(on_cpu).collect();
    // libvmaf passes over an option that it does not know.
    if let Ok(option) = env::var("FAKE_IGNORES") {
        let last = format!(":{option}=");
        arguments.iter_mut().for_each(|it| it.truncate(it.find(&last).unwrap_or(it.len())));
    }
    if let Some(at) = arguments.iter().position(|argument| argument == "--gpumask") {
        arguments.drain(at..at + 2);
    }
    // libvmaf splits a model's flag at every colon, and each piece at its `=`.
    for flag in arguments.iter().filter(|argument| argument.starts_with("path=")) {
        assert!(fs::exists(flag.split([':', '=']).nth(1).unwrap()).unwrap(), "{flag}");
    }
    if let Ok(other) = env::var("FAKE_DEVICE_SEES").as_deref().map(|path| (on_device, path))
        && let (true, path) = other
    {
        for flag in ["--reference", "--distorted"] {
            let at = arguments.iter().position(|argument| argument == flag).unwrap();
            arguments[at + 1] = format!("{path}{flag}");
        }
    }
    let status = Command::new(real).args(&arguments).status().unwrap();
    if !status.success() {
        exit(status.code().unwrap());
    }
    if fault == "six-decimals" {
        let text = fs::read_to_string(output).unwrap();
        return fs::write(output, text.replace("\"backend\":\"cpu\"", "\"backend\":\"sycl\""))
            .unwrap();
    }
    let mut log: Value = serde_json::from_slice(&fs::read(output).unwrap()).unwrap();
    if on_device && fault != "ran-on-cpu" {
        log["feature_backends"][0]["backend"] = json!(device);
        log["feature_backends"].as_array_mut().unwrap().truncate(1);
    }
    fault.split("-and-").for_each(|fault| spoil(fault, &mut log));
    if env::var("FAKE_CHROMA").is_ok_and(|rounding| rounding == "down") {
        log["frames"][1]["metrics"]["psnr_y"] = json!(7.5);
    }
    let text = serde_json::to_string_pretty(&log).unwrap();
    let text = match &*fault {
        "cut-short" => text[..text.len() / 2].to_owned(),
        "decimal-comma" => text.replace("76.667", "76,667"),
        "bare-nan" => text.replace("76.667", "-nan"),
        _ => text,
    };
    fs::write(output, text).unwrap();
    exit(if fault == "fails-late" { 7 } else { 0 });
}

fn spoil(fault: &str, log: &mut Value) {
    let nudge = |score: &mut Value, by: f64| *score = json!(score.as_f64().unwrap() + by);
    match fault {
        "drift" => nudge(&mut log["frames"][1]["metrics"]["psnr_cb"], 1e-4),
        "vector-adm" => {
            let nudge_adm = |scores: &mut Value| match scores.get_mut("integer_adm_scale3") {
                Some(Value::Object(pooled)) => pooled.values_mut().for_each(|it| nudge(it, 0.0005)),
                Some(score) => nudge(score, 8.17e-4),
                None => {}
            };
            log["frames"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|it| nudge_adm(&mut it["metrics"]));
            nudge_adm(&mut log["pooled_metrics"]);
        }
        "pooled" => nudge(&mut log["pooled_metrics"]["psnr_y"]["mean"], 1e-4),
        "null" => log["frames"][2]["metrics"]["psnr_y"] = Value::Null,
        "decimal-comma" | "bare-nan" => log["frames"][0]["metrics"]["psnr_y"] = json!(76.667),
        "ends-early" => _ = log["frames"].as_array_mut().unwrap().pop(),
        "renumbered" => log["frames"][0]["frameNum"] = json!(9),
        "reversed" => log["frames"].as_array_mut().unwrap().reverse(),
        "no-pooled" => log["pooled_metrics"] = json!({}),
        "gap" => _ = log["frames"][1]["metrics"].as_object_mut().unwrap().remove("psnr_cr"),
        "unsaid" => _ = log.as_object_mut().unwrap().remove("feature_backends"),
        "terms" => log["frames"][0]["metrics"]["integer_motion"] = json!(1),
        "extra" => log["frames"][0]["metrics"]["novel"] = json!(1),
        "renamed" => *log = log.to_string().replace("integer_motion2", "speed2").parse().unwrap(),
        "no-metric" => {
            log["pooled_metrics"].as_object_mut().unwrap().remove("psnr_cr");
            for frame in log["frames"].as_array_mut().unwrap() {
                frame["metrics"].as_object_mut().unwrap().remove("psnr_cr");
            }
        }
        _ => {}
    }
}
