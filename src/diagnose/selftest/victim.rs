//! A copy of a candidate's series to plant faults in. Tensors stay on disk.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use half::{bf16, f16};

use crate::formats::output::{PIECE, Scores, Series};
use crate::formats::scores::Score;
use crate::formats::tensor::{Element, Tensor, Values, write_safetensors};

/// A place where both sides are finite. A metric's pooled scores count on from its frames.
#[derive(Clone, Copy)]
pub struct Point {
    pub index: u64,
    pub a: f64,
    pub b: f64,
}

/// Where faults go, and the reference's sums that whole-series limits are shares of.
#[derive(Default)]
pub struct Survey {
    /// The reference's value of the greatest magnitude.
    pub peak: Option<Point>,
    /// Its least and its greatest frame or element.
    pub extremes: Option<[Point; 2]>,
    pub magnitudes: f64,
    pub squares: f64,
}

impl Survey {
    /// Of two series that the judge has passed, so of one kind and shape.
    pub fn of(pair: [&Series; 2]) -> Result<Self> {
        let mut survey = Self::default();
        if let [Series::Scores(a), Series::Scores(b)] = pair {
            let frames = a.values.len();
            let per_frame = a.values.iter().zip(&b.values).enumerate();
            let pooled = b.pooled.iter().enumerate();
            let pooled =
                pooled.filter_map(|(n, (key, b))| Some((frames + n, (a.pooled.get(key)?, b))));
            for (index, scores) in per_frame.chain(pooled) {
                if let (&Score::Number(a), &Score::Number(b)) = scores {
                    survey.add(Point { index: index as u64, a, b }, index < frames);
                }
            }
        } else if let [Series::Tensor(a), Series::Tensor(b)] = pair {
            let (mut from_a, mut from_b) = (a.reader()?, b.reader()?);
            for first in (0..a.len()).step_by(PIECE) {
                let (a, b) = (from_a.next(PIECE)?, from_b.next(PIECE)?);
                for at in 0..a.len() {
                    let point = Point { index: first + at as u64, a: nth(a, at), b: nth(b, at) };
                    survey.add(point, true);
                }
            }
        }
        Ok(survey)
    }

    fn add(&mut self, point: Point, may_swap: bool) {
        if !point.a.is_finite() {
            return;
        }
        self.magnitudes += point.a.abs();
        self.squares += point.a * point.a;
        if self.peak.is_none_or(|peak| point.a.abs() > peak.a.abs()) {
            self.peak = Some(point);
        }
        if may_swap {
            let [low, high] = self.extremes.get_or_insert([point; 2]);
            if point.a < low.a {
                *low = point;
            } else if point.a > high.a {
                *high = point;
            }
        }
    }
}

fn nth(values: Values<'_>, at: usize) -> f64 {
    match values {
        Values::F32(values) => values[at].into(),
        Values::F64(values) => values[at],
        Values::Int(values) => values[at] as f64,
    }
}

pub fn value_at(tensor: &Tensor, index: u64) -> Result<f64> {
    let mut reader = tensor.reader()?;
    for _ in 0..index / PIECE as u64 {
        reader.next(PIECE)?;
    }
    let (piece, at) = (reader.next(PIECE)?, (index % PIECE as u64) as usize);
    let found = (at < piece.len()).then(|| nth(piece, at));
    found.with_context(|| format!("{} has no element {index}", tensor.name))
}

pub enum Victim<'a> {
    Scores(&'a Scores),
    Tensor(Stored<'a>),
}

pub struct Stored<'a> {
    original: &'a Tensor,
    path: PathBuf,
    file: File,
    /// Where the values start.
    offset: u64,
}

impl<'a> Victim<'a> {
    pub fn copy(series: &'a Series, scratch: &Path) -> Result<Self> {
        let original = match series {
            Series::Scores(scores) => return Ok(Self::Scores(scores)),
            Series::Tensor(tensor) => tensor,
        };
        let path = scratch.join("victim.safetensors");
        let write = || -> Result<File> {
            let file =
                File::options().read(true).write(true).create(true).truncate(true).open(&path);
            let mut out = BufWriter::new(file?);
            write_safetensors(&mut out, std::slice::from_ref(original))?;
            Ok(out.into_inner()?)
        };
        let file = write().with_context(|| format!("cannot write {}", path.display()))?;
        let offset = file.metadata()?.len() - original.len() * original.element.size() as u64;
        Ok(Self::Tensor(Stored { original, path, file, offset }))
    }

    /// Shows `look` the series with new values at some points.
    pub fn with_values<T>(
        &self,
        changes: &[(Point, f64)],
        look: impl FnOnce(Series) -> T,
    ) -> Result<T> {
        match self {
            Self::Scores(scores) => {
                let mut changed = Scores::clone(scores);
                for &(point, value) in changes {
                    let mut all = changed.values.iter_mut().chain(changed.pooled.values_mut());
                    *all.nth(point.index as usize).context("no such score")? = Score::Number(value);
                }
                Ok(look(Series::Scores(changed)))
            }
            Self::Tensor(stored) => stored.with_values(changes, look),
        }
    }

    pub fn with_one_dropped(&self) -> Option<Series> {
        match self {
            Self::Scores(scores) if scores.frames.is_empty() => None,
            Self::Scores(scores) => {
                let (mut frames, mut values) = (scores.frames.to_vec(), scores.values.clone());
                let middle = frames.len() / 2;
                frames.remove(middle);
                values.remove(middle);
                Some(Series::Scores(Scores { frames: frames.into(), values, ..(*scores).clone() }))
            }
            Self::Tensor(stored) => Some(stored.shaped(vec![stored.original.len() - 1])),
        }
    }

    /// What an engine leaves that stops halfway. A tensor's copy is of no use afterwards.
    pub fn cut_in_half(&self) -> Result<Series> {
        match self {
            Self::Scores(Scores { frames, values, decimals, .. }) => Ok(Series::Scores(Scores {
                frames: frames[..frames.len() / 2].into(),
                values: values[..frames.len() / 2].into(),
                decimals: *decimals,
                ..Scores::default()
            })),
            Self::Tensor(stored) => {
                stored.file.set_len(stored.offset.midpoint(stored.file.metadata()?.len()))?;
                Ok(stored.shaped(stored.original.shape.clone()))
            }
        }
    }
}

impl Stored<'_> {
    fn shaped(&self, shape: Vec<u64>) -> Series {
        let Tensor { name, element, .. } = self.original;
        Series::Tensor(Tensor::stored_at(name, shape, *element, &self.path, self.offset))
    }

    fn with_values<T>(
        &self,
        changes: &[(Point, f64)],
        look: impl FnOnce(Series) -> T,
    ) -> Result<T> {
        let mut before = Vec::new();
        for &(point, value) in changes {
            before.push(self.replace(point.index, &encode(self.original.element, value))?);
        }
        let seen = look(self.shaped(self.original.shape.clone()));
        // A fault that stayed would get the next one caught.
        for ((point, _), bytes) in changes.iter().zip(before) {
            self.replace(point.index, &bytes)?;
        }
        Ok(seen)
    }

    /// Returns the bytes that were there.
    fn replace(&self, index: u64, bytes: &[u8]) -> Result<Vec<u8>> {
        let (mut file, mut before) = (&self.file, vec![0; bytes.len()]);
        let place = SeekFrom::Start(self.offset + index * bytes.len() as u64);
        file.seek(place)?;
        file.read_exact(&mut before)?;
        file.seek(place)?;
        file.write_all(bytes)?;
        Ok(before)
    }
}

fn encode(element: Element, value: f64) -> Vec<u8> {
    match element {
        Element::E4m3 | Element::E5m2 => Vec::from_iter(element.nearest_byte(value)),
        Element::F16 => f16::from_f64(value).to_le_bytes().into(),
        Element::Bf16 => bf16::from_f64(value).to_le_bytes().into(),
        Element::F32 => (value as f32).to_le_bytes().into(),
        Element::F64 => value.to_le_bytes().into(),
        integer => (value as i128).to_le_bytes()[..integer.size()].into(),
    }
}
