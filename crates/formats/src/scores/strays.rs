//! What a log holds outside the places where libvmaf 2 and later put scores. Any number there
//! may be a score, so it is judged unless its name says otherwise.

use anyhow::{Result, ensure};

use super::collector::{Collector, is_meant_as_number};

/// A name repeats those of all that it is nested in, so without a limit memory could grow with
/// the square of the log's size.
const LONGEST_NAME: usize = 512;

/// What libvmaf itself writes about a run.
const ABOUT_THE_RUN: [&str; 5] = ["fps", "ExecFps", "execFps", "timeTaken", "numOfFrames"];

/// Words in the names of numbers that differ between any two runs.
const OF_THE_MACHINE: [&str; 12] = [
    "fps",
    "time",
    "timing",
    "timings",
    "timestamp",
    "elapsed",
    "duration",
    "seconds",
    "latency",
    "throughput",
    "threads",
    "pid",
];

impl Collector {
    /// A value of the frame being read, beside its metrics or in their stead.
    pub fn stray_in_frame(&mut self, name: &str, text: &str) -> Result<()> {
        if self.leaves_out(name)? { Ok(()) } else { self.score(of_run_vmaf(name), text) }
    }

    /// A value of the whole clip.
    pub fn stray(&mut self, name: &str, text: &str) -> Result<()> {
        if ABOUT_THE_RUN.contains(&name) || !is_meant_as_number(text) || self.leaves_out(name)? {
            return Ok(());
        }
        match of_version_1(name) {
            Some(metric) => self.pooled_one_way(&metric, text),
            None => self.aggregate(name, text),
        }
    }

    /// A member of the `aggregate` that `run_vmaf` writes.
    pub fn aggregate_of_run_vmaf(&mut self, name: &str, text: &str) -> Result<()> {
        match name {
            "method" => self.pooling = Some(text.into()),
            _ => self.pooled_one_way(of_run_vmaf(name), text)?,
        }
        Ok(())
    }

    fn leaves_out(&mut self, name: &str) -> Result<bool> {
        ensure!(
            name.len() <= LONGEST_NAME,
            "the name {name:.40?} is past the limit of {LONGEST_NAME} bytes"
        );
        let is_listed = |word: &str| OF_THE_MACHINE.iter().any(|of| word.eq_ignore_ascii_case(of));
        let is_timing = name.split(|c: char| !c.is_alphanumeric()).any(is_listed);
        if is_timing {
            self.log.unjudged.insert(name.into());
        }
        Ok(is_timing)
    }
}

fn of_run_vmaf(name: &str) -> &str {
    if name == "VMAF_score" { "vmaf" } else { name }
}

/// libvmaf 1 pools `ms_ssim` as `MS-SSIM score` in JSON and as `aggregateMS_SSIM` in XML.
fn of_version_1(name: &str) -> Option<String> {
    let in_xml = name.strip_prefix("aggregate").filter(|rest| rest.starts_with(char::is_uppercase));
    Some(name.strip_suffix(" score").or(in_xml)?.to_lowercase().replace('-', "_"))
}
