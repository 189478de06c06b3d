//! The `stats_file` of FFmpeg's psnr and ssim filters: a line for each frame, as in
//! `n:1 mse_avg:6.00 mse_y:6.06 ...` and `n:1 Y:0.859001 ... All:0.812253 (7.264261)`.

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};

use super::ScoreLog;
use super::collector::Collector;

const HEADER: &str = "psnr_log_version:";

pub fn begins(start: &[u8]) -> bool {
    start.starts_with(b"n:") || start.starts_with(HEADER.as_bytes())
}

pub fn parse(input: impl BufRead) -> Result<ScoreLog> {
    let (mut found, mut first) = (Collector::default(), None);
    for (line, number) in input.lines().zip(1u64..) {
        let is_a_frame = |line: &&str| !line.is_empty() && !line.starts_with(HEADER);
        // A lone carriage return ends a line too.
        for line in line?.split('\r').map(str::trim).filter(is_a_frame) {
            let own = frame(line, &mut found).with_context(|| format!("line {number}"))?;
            let is_whole = *first.get_or_insert(own) == own;
            ensure!(is_whole, "line {number} has other scores than the first, or is cut short");
        }
    }
    let (filter, _) = first.context("it lists no frame")?;
    let (decimals, feature) = (Some(filter.decimals as u32), Some(filter.name));
    Ok(ScoreLog { is_per_frame_only: true, decimals, feature, ..found.finish()? })
}

#[derive(Clone, Copy, PartialEq)]
struct Filter {
    name: &'static str,
    decimals: usize,
}

/// Returns the filter that wrote the line, and the number of its scores.
fn frame(line: &str, found: &mut Collector) -> Result<(Filter, usize)> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let number = fields[0].strip_prefix("n:").and_then(|number| number.parse::<u64>().ok());
    // FFmpeg counts from 1 here, and every other log from 0.
    let number = number.and_then(|number| number.checked_sub(1));
    let number = number.context("it does not begin like n:1, as FFmpeg's psnr and ssim do")?;
    let filter = match fields.get(1).and_then(|field| field.split_once(':')) {
        Some(("mse_avg", _)) => Filter { name: "psnr", decimals: 2 },
        Some(("Y" | "R", _)) => Filter { name: "ssim", decimals: 6 },
        _ => bail!("it is cut short, or from neither FFmpeg's psnr nor its ssim"),
    };
    for field in &fields[1..] {
        let in_decibels = field.strip_prefix('(').and_then(|field| field.strip_suffix(')'));
        let (key, text) = (field.split_once(':').or(in_decibels.map(|text| ("db", text))))
            .with_context(|| format!("{field:.40?} is cut short, or not `name:score`"))?;
        let prefix = if filter.name == "ssim" { "ssim_" } else { "" };
        found.score(&format!("{prefix}{}", key.to_lowercase()), text)?;
        let is_whole = match text.split_once('.') {
            Some((_, decimals)) => decimals.len() == filter.decimals,
            None => key.starts_with("max_") || text.contains("inf") || text.contains("nan"),
        };
        ensure!(is_whole, "{field:.40?} is cut short, or not as FFmpeg prints it");
    }
    found.end_frame(&number.to_string())?;
    Ok((filter, fields.len()))
}
