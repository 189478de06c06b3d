//! What an engine gave: named series of numbers, whatever file they came in.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::digest::{self, Hash, Hasher};
use crate::picture::{self, Checksums, Pictures, Stream};
use crate::scores::{AGGREGATE, Score, ScoreLog};
use crate::tensor::{self, Dump, Tensor, Values};

/// How many elements of a tensor are in memory at a time.
pub const PIECE: usize = 1 << 16;

/// A metric over the frames of a clip.
#[derive(Clone, Debug, Default)]
pub struct Scores {
    /// Frame numbers, rising. Empty for a score of the whole clip.
    pub frames: Arc<[u64]>,
    /// One for each of `frames`.
    pub values: Vec<Score>,
    /// Scores of the whole clip: `mean`, `min` and so on.
    pub pooled: IndexMap<String, Score>,
    /// The decimals that the values were printed to; `None` at full precision.
    pub decimals: Option<u32>,
    /// Whether it is a list that only shares the numbering of longer ones.
    pub is_ragged: bool,
}

#[derive(Clone, Debug)]
pub enum Series {
    Scores(Scores),
    Tensor(Tensor),
    Pictures(Pictures),
    Checksums(Stream),
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub series: IndexMap<String, Series>,
    /// The device that the engine reported.
    pub device: Option<String>,
    /// The version that the engine reported.
    pub version: Option<String>,
    /// Why nothing shows that it ran where it was asked to, and how to confirm that.
    pub doubt: Option<String>,
    /// The names of its file's notes on the run, such as timings and versions. They are no results.
    pub unjudged: Vec<String>,
    /// What pairing rules may call a tensor with no name, if not by the case's name.
    pub alias: Option<String>,
    /// Why the engine gave nothing for this feature, though it measured others.
    pub declined: Option<String>,
    pub arithmetic: Arithmetic,
    /// Keeps the files behind its tensors until the last output from their job is dropped.
    pub folder: Option<Arc<TempDir>>,
}

/// How exactly an engine was seen to compute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arithmetic {
    pub device: String,
    /// For each kind of node, the arithmetic's name and its error as a share of a typical value.
    pub parts: BTreeMap<String, (String, f64)>,
}

impl Output {
    pub fn of_log(log: ScoreLog) -> Self {
        let (frames, decimals): (Arc<[u64]>, _) = (log.frames.into(), log.decimals);
        let of_metric = |(name, values)| {
            (name, Scores { frames: frames.clone(), values, decimals, ..Scores::default() })
        };
        let mut all: IndexMap<String, Scores> = log.metrics.into_iter().map(of_metric).collect();
        let aggregates = log.aggregates.into_iter();
        let aggregates = aggregates.map(|(name, score)| (name, [(AGGREGATE.into(), score)].into()));
        for (name, pooled) in log.pooled.into_iter().chain(aggregates) {
            let scores =
                all.entry(name).or_insert_with(|| Scores { decimals, ..Scores::default() });
            scores.pooled.extend(pooled);
        }
        let series = all.into_iter().map(|(name, scores)| (name, Series::Scores(scores)));
        Self {
            series: series.collect(),
            device: log.device,
            version: log.version,
            unjudged: Vec::from_iter(log.unjudged),
            ..Self::default()
        }
    }

    pub fn of_tensors(tensors: impl IntoIterator<Item = Tensor>) -> Self {
        let series =
            tensors.into_iter().map(|tensor| (tensor.name.clone(), Series::Tensor(tensor)));
        Self { series: series.collect(), ..Self::default() }
    }

    pub fn of_dump(dump: Dump) -> Self {
        Self { unjudged: dump.unjudged, ..Self::of_tensors(dump.tensors) }
    }

    pub fn of_pictures(pictures: Pictures) -> Self {
        Self {
            series: [(picture::NAME.into(), Series::Pictures(pictures))].into(),
            ..Self::default()
        }
    }

    pub fn of_checksums(list: Checksums) -> Self {
        let series =
            list.streams.into_iter().map(|(name, stream)| (name, Series::Checksums(stream)));
        Self { series: series.collect(), ..Self::default() }
    }

    /// The series that `keep` names, with all that is known of their origin.
    pub fn subset(&self, keep: impl Fn(&str) -> bool) -> Self {
        let kept = self.series.iter().filter(|(name, _)| keep(name));
        Self {
            series: kept.map(|(name, series)| (name.clone(), series.clone())).collect(),
            device: self.device.clone(),
            version: self.version.clone(),
            doubt: self.doubt.clone(),
            unjudged: self.unjudged.clone(),
            alias: self.alias.clone(),
            declined: self.declined.clone(),
            arithmetic: self.arithmetic.clone(),
            folder: self.folder.clone(),
        }
    }

    /// Equal for outputs with the same names, shapes and bits, in any order of series.
    pub fn digest(&self) -> Result<Hash> {
        let mut names: Vec<_> = self.series.keys().collect();
        names.sort();
        let mut hasher = Hasher::new();
        for name in names {
            add_text(&mut hasher, name);
            hasher.update(self.series[name].digest()?.as_bytes());
        }
        Ok(hasher.finalize())
    }
}

impl Series {
    /// What it is, for a message.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Scores(_) => "scores",
            Self::Tensor(_) => "a tensor",
            Self::Pictures(_) => "pictures",
            Self::Checksums(_) => "a list of checksums",
        }
    }

    /// Equal for series with the same shape and bits. Baselines store that of a tensor.
    pub fn digest(&self) -> Result<Hash> {
        let mut hasher = Hasher::new();
        match self {
            Self::Scores(Scores { frames, values, pooled, .. }) => {
                hasher.update(&frames.len().to_le_bytes()).update(bytemuck::cast_slice(frames));
                pooled.keys().for_each(|method| add_text(&mut hasher, method));
                for score in values.iter().chain(pooled.values()) {
                    match score {
                        Score::Number(value) if value.is_nan() => hasher.update(b"n"),
                        Score::Number(value) => hasher.update(b"=").update(&value.to_le_bytes()),
                        Score::Word(word) => {
                            hasher.update(b"w").update(digest::of_bytes(word.as_str()).as_bytes())
                        }
                        Score::Null => hasher.update(b"0"),
                        Score::Absent => hasher.update(b"-"),
                    };
                }
            }
            Self::Pictures(pictures) => return Self::Checksums(Stream::of(pictures)?).digest(),
            Self::Checksums(Stream { format, sums, .. }) => {
                add_text(&mut hasher, format);
                sums.iter().for_each(|sum| add_text(&mut hasher, sum));
            }
            // The judge reports it, while it goes on to the tensors beside it.
            Self::Tensor(tensor) if tensor.check().is_err() => {}
            Self::Tensor(tensor) => {
                let axes: Vec<_> = tensor.shape.iter().map(u64::to_string).collect();
                hasher.update(format!("[{}]", axes.join(", ")).as_bytes());
                let mut reader = tensor.reader()?;
                for _ in 0..tensor.len().div_ceil(PIECE as u64) {
                    hasher.update(match reader.next(PIECE)? {
                        Values::F32(values) => bytemuck::cast_slice(values),
                        Values::F64(values) => bytemuck::cast_slice(values),
                        Values::Int(values) => bytemuck::cast_slice(values),
                    });
                }
            }
        }
        Ok(hasher.finalize())
    }
}

fn add_text(hasher: &mut Hasher, text: &str) {
    hasher.update(&text.len().to_le_bytes()).update(text.as_bytes());
}

/// Exact results for some tensors, by the names of the series that they belong to.
#[derive(Clone, Debug, Default)]
pub struct Exact {
    pub values: Output,
    /// Each element's bound is `scale` times the magnitude of its counterpart here.
    pub bounds: Output,
    pub scale: f64,
    /// What each element sums, if its bound is that for any order.
    pub sum: Option<Sum>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sum {
    pub terms: u64,
    /// The relative error of one addition.
    pub roundoff: f64,
}

impl Exact {
    pub fn read(values: &Path, bounds: &Path, scale: f64, sum: Option<Sum>) -> Result<Self> {
        let [values, bounds] =
            [values, bounds].map(|path| tensor::open(path).map(Output::of_tensors));
        Ok(Self { values: values?, bounds: bounds?, scale, sum })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::Element;

    /// The values are from a baseline that release 0.1.0 wrote.
    #[test]
    fn what_baselines_and_recordings_store_stays_as_released() {
        let digest = |shape: &[u64], element, bytes: &[u8]| {
            let tensor = Tensor::in_memory("", shape.into(), element, Arc::new(bytes.to_vec()));
            Series::Tensor(tensor).digest().unwrap().to_string()
        };
        assert_eq!(
            digest(&[2, 3], Element::F32, bytemuck::cast_slice(&[0f32, 1., 2., 3., 4., 5.])),
            "64144adcd4517faec0f35e3c64e420fc1da5cbdca69c83c7d9d2c1bb3a66089f"
        );
        assert_eq!(
            digest(&[], Element::F64, &1.5f64.to_le_bytes()),
            "4b2ad966590efc845120f9ea6eb0aeb36a658b82dd4b5159593b0fe260f0a654"
        );
        assert_eq!(
            digest(&[2], Element::I64, bytemuck::cast_slice(&[-1, (1i64 << 62) + 1])),
            "1d952822207f10aace33c17d3ea412aa2eec8c30b00e3934d5db9f2d531a8a4d"
        );
        assert_eq!(
            Vec::from_iter(Element::all().map(|element| element.to_string())).join(" "),
            "f8_e4m3 f8_e5m2 f8_e4m3fnuz f8_e5m2fnuz f8_e8m0 f6_e2m3 f6_e3m2 f4_e2m1 \
             f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 bool"
        );
    }
}
