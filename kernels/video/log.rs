//! Writes scores as libvmaf's JSON log.

use std::io::Write;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::json;

#[derive(Clone, Copy)]
pub enum Precision {
    Decimals(usize),
    /// Digits enough to read back the same bits.
    Max,
}

impl std::str::FromStr for Precision {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.parse()) {
            ("max" | "full", _) => Ok(Self::Max),
            ("legacy", _) => Ok(Self::Decimals(6)),
            (_, Ok(decimals @ 1..=17)) => Ok(Self::Decimals(decimals)),
            _ => Err("use max, or a number of decimals from 1 to 17"),
        }
    }
}

pub struct Log {
    pub frames: usize,
    pub metrics: IndexMap<String, Vec<f64>>,
    pub aggregates: IndexMap<String, f64>,
    pub extractors: Vec<&'static str>,
    pub backend: &'static str,
    pub device: String,
}

impl Log {
    pub fn write(&self, out: &mut dyn Write, precision: Precision) -> Result<()> {
        let object = |scores: &mut dyn Iterator<Item = (&str, f64)>| {
            let members =
                scores.map(|(key, score)| format!("{}: {}", json!(key), spell(score, precision)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        };
        let comma = |index: usize, count: usize| if index + 1 < count { "," } else { "" };
        let ran =
            self.extractors.iter().map(|name| json!({"extractor": name, "backend": self.backend}));

        writeln!(out, "{{\n  \"version\": \"ulpgate-engine {}\",", env!("CARGO_PKG_VERSION"))?;
        writeln!(out, "  \"device\": {},", json!(self.device))?;
        writeln!(out, "  \"feature_backends\": {},", ran.collect::<serde_json::Value>())?;
        writeln!(out, "  \"frames\": [")?;
        for frame in 0..self.frames {
            let metrics = object(&mut self.metrics.iter().map(|(key, all)| (&**key, all[frame])));
            let end = comma(frame, self.frames);
            writeln!(out, "    {{\"frameNum\": {frame}, \"metrics\": {metrics}}}{end}")?;
        }
        writeln!(out, "  ],\n  \"pooled_metrics\": {{")?;
        for (index, (key, scores)) in self.metrics.iter().enumerate() {
            let pooled = object(&mut pool(scores).into_iter());
            writeln!(out, "    {}: {pooled}{}", json!(key), comma(index, self.metrics.len()))?;
        }
        let aggregates = object(&mut self.aggregates.iter().map(|(key, &score)| (&**key, score)));
        writeln!(out, "  }},\n  \"aggregate_metrics\": {aggregates}\n}}")?;
        Ok(())
    }
}

fn spell(score: f64, precision: Precision) -> String {
    match precision {
        _ if !score.is_finite() => "null".into(),
        Precision::Decimals(decimals) => format!("{score:.decimals$}"),
        // With an exponent, no reader can take a round value for one cut to a few decimals.
        Precision::Max => format!("{score:.16e}"),
    }
}

fn pool(scores: &[f64]) -> [(&'static str, f64); 4] {
    let count = scores.len() as f64;
    let fold = |step: fn(f64, f64) -> f64, start| scores.iter().copied().fold(start, step);
    [
        ("min", fold(|least, score| if score < least { score } else { least }, scores[0])),
        ("max", fold(|most, score| if score > most { score } else { most }, scores[0])),
        ("mean", fold(|sum, score| sum + score, 0.0) / count),
        ("harmonic_mean", count / fold(|sum, score| sum + 1.0 / (score + 1.0), 0.0) - 1.0),
    ]
}
