//! What a log holds outside the places where libvmaf 2 and later put scores. Anything there
//! may be a result, so it is judged unless its name says otherwise.

use anyhow::{Result, ensure};

use super::collector::{Collector, is_meant_as_number};
use crate::notes;

/// A name repeats those of all that it is nested in, so without a limit memory could grow with
/// the square of the log's size.
const LONGEST_NAME: usize = 512;

/// What libvmaf itself writes about a run.
const ABOUT_THE_RUN: [&str; 6] =
    ["fps", "ExecFps", "execFps", "timeTaken", "numOfFrames", "poolMethod"];

impl Collector {
    /// A value of the frame being read, beside its metrics or in their stead.
    pub fn stray_in_frame(&mut self, name: &str, text: &str) -> Result<()> {
        if self.leaves_out(name)? { Ok(()) } else { self.score(of_run_vmaf(name), text) }
    }

    /// A value of the whole clip.
    pub fn stray(&mut self, name: &str, text: &str) -> Result<()> {
        if ABOUT_THE_RUN.contains(&name) || self.leaves_out(name)? {
            return Ok(());
        }
        if !is_meant_as_number(text) {
            // libvmaf 1 lists the names of its metrics.
            let is_listed = name.strip_prefix("metrics.").is_some_and(is_meant_as_number);
            return match text {
                _ if is_listed || notes::is_note(name, text) => Ok(()),
                // Bare, it would read back from a recording as a score that is not finite.
                _ if text.eq_ignore_ascii_case("null") => self.aggregate_text(name, "(null)"),
                _ => self.aggregate_text(name, text),
            };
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
        let is_timing = notes::is_timing(name);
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
