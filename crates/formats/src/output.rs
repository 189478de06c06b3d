//! What an engine gave: named series of numbers, whatever file they came in.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use tempfile::TempDir;

use crate::digest::{Hash, Hasher};
use crate::picture::{self, Checksums, Pictures, Stream};
use crate::scores::{Score, ScoreLog};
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
    /// The names of what else its file holds, such as text.
    pub unjudged: Vec<String>,
    /// What pairing rules may call a tensor with no name, if not by the case's name.
    pub alias: Option<String>,
    /// Keeps the files behind its tensors until the last output from their job is dropped.
    pub folder: Option<Arc<TempDir>>,
}

impl Output {
    pub fn of_log(log: ScoreLog) -> Self {
        let (frames, decimals): (Arc<[u64]>, _) = (log.frames.into(), log.decimals);
        let of_metric = |(name, values)| {
            (name, Scores { frames: frames.clone(), values, decimals, ..Scores::default() })
        };
        let mut all: IndexMap<String, Scores> = log.metrics.into_iter().map(of_metric).collect();
        let aggregates = log.aggregates.into_iter();
        let aggregates =
            aggregates.map(|(name, score)| (name, [("aggregate".into(), score)].into()));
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
            folder: self.folder.clone(),
        }
    }

    /// Equal for outputs with the same names, shapes and bits, in any order of series.
    pub fn digest(&self) -> Result<Hash> {
        let mut names: Vec<_> = self.series.keys().collect();
        names.sort();
        let mut hasher = Hasher::new();
        for name in names {
            hasher.update(format!("{name:?}").as_bytes());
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

    /// Equal for series with the same shape and bits.
    pub fn digest(&self) -> Result<Hash> {
        let mut hasher = Hasher::new();
        match self {
            Self::Scores(Scores { frames, values, pooled, .. }) => {
                hasher.update(format!("{frames:?}{values:?}{pooled:?}").as_bytes());
            }
            Self::Pictures(pictures) => return Self::Checksums(Stream::of(pictures)?).digest(),
            Self::Checksums(Stream { format, sums, .. }) => {
                hasher.update(format!("{format:?}{sums:?}").as_bytes());
            }
            // The judge reports it, while it goes on to the tensors beside it.
            Self::Tensor(tensor) if tensor.check().is_err() => {}
            Self::Tensor(tensor) => {
                hasher.update(format!("{:?}", tensor.shape).as_bytes());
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

/// Exact results for some tensors, by the names of the series that they belong to.
#[derive(Clone, Debug, Default)]
pub struct Exact {
    pub values: Output,
    /// Each element's bound is `scale` times the magnitude of its counterpart here.
    pub bounds: Output,
    pub scale: f64,
}

impl Exact {
    pub fn read(values: &Path, bounds: &Path, scale: f64) -> Result<Self> {
        let [values, bounds] =
            [values, bounds].map(|path| tensor::open(path).map(Output::of_tensors));
        Ok(Self { values: values?, bounds: bounds?, scale })
    }
}
