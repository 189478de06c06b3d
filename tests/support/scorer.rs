//! Two scores for each frame of a pair of clips, with the faults of `tests/faults.toml`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

/// The fault is named in the file `side` of the folder `faults`.
pub fn run([faults, side, reference, distorted, frames, output]: [String; 6]) {
    let fault = fs::read_to_string(Path::new(&faults).join(side)).unwrap();
    println!("on {}", if fault == "host" { "host" } else { "card" });
    match &*fault {
        "crash" => std::process::abort(),
        "exit" => std::process::exit(3),
        "hang" => std::thread::sleep(Duration::from_secs(600)),
        "silent" => return,
        _ => {}
    }
    let bytes = [reference, distorted].into_iter().flat_map(|clip| fs::read(clip).unwrap());
    let seed = bytes.take(4096).fold(1, |sum, byte| (sum * 31 + u32::from(byte)) % 97);
    let frames = frames.parse::<u32>().unwrap() - u32::from(fault == "short");
    let frame = |number: u32| {
        let score = |step: u32| match (f64::from(1 + (seed + number * step) % 97), &*fault) {
            (score, "negated") => json!(-score),
            (_, "zeros") => json!(0.0),
            (_, "nan") if number == 0 => json!("NaN"),
            (score, _) => json!(score),
        };
        let metrics = match &*fault {
            "lost" => json!({"sharp": score(29)}),
            "extra" => json!({"sharp": score(29), "bright": score(41), "grain": score(7)}),
            _ => json!({"sharp": score(29), "bright": score(41)}),
        };
        json!({"frameNum": number, "metrics": metrics})
    };
    let log = json!({"frames": Vec::from_iter((0..frames).map(frame))}).to_string();
    fs::write(output, &log[..if fault == "cut" { log.len() / 2 } else { log.len() }]).unwrap();
}
