//! A copy of a candidate's series to plant faults in. Tensors stay on disk.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use half::{bf16, f16};
use ulpgate_formats::output::{PIECE, Scores, Series};
use ulpgate_formats::scores::Score;
use ulpgate_formats::tensor::{Element, Tensor, write_safetensors};
use ulpgate_judge::Masks;

use super::survey::Point;
use crate::gate::assess::{pieces, row_length};

pub fn value_at(tensor: &Tensor, index: u64) -> Result<f64> {
    let mut reader = tensor.reader()?;
    for _ in 0..index / PIECE as u64 {
        reader.next(PIECE)?;
    }
    let found = reader.next(PIECE)?.to_f64().get((index % PIECE as u64) as usize).copied();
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
            other => bail!("{} is no series of values", other.kind()),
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

/// A value of a tensor, with what a fault in whole rows needs to know of its place.
pub struct Spot {
    pub value: f64,
    pub row: u64,
    /// Whether it is the first of its row's greatest.
    pub is_top: bool,
}

/// A copy of a tensor in which `change` has replaced each measurement. Rows are the reference's.
pub fn rewritten(
    [reference, tensor]: [&Tensor; 2],
    masks: Masks,
    scratch: &Path,
    change: impl Fn(Spot) -> f64,
) -> Result<Series> {
    let (path, length) = (scratch.join("rewritten"), row_length(reference).max(1));
    let write = || -> Result<()> {
        let mut out = BufWriter::new(File::create(&path)?);
        // One reader runs a row ahead, so that no row is held.
        let (mut ahead, mut reader) = (tensor.reader()?, tensor.reader()?);
        for row in 0..tensor.len() / length {
            let mut top = Some(f64::NEG_INFINITY);
            for piece in pieces(length) {
                let values = ahead.next(piece)?.to_f64().into_iter();
                top = values.filter(|&value| masks.counts(1, value)).chain(top).reduce(f64::max);
            }
            for piece in pieces(length) {
                for value in reader.next(piece)?.to_f64() {
                    let is_top = top.take_if(|top| *top == value).is_some();
                    let spot = Spot { value, row, is_top };
                    let new = if masks.counts(1, value) { change(spot) } else { value };
                    encode(tensor.element, new, &mut out)?;
                }
            }
        }
        Ok(out.flush()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    let Tensor { name, shape, element, .. } = tensor;
    Ok(Series::Tensor(Tensor::stored_at(name, shape.clone(), *element, path, 0)))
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
            let mut bytes = Vec::new();
            encode(self.original.element, value, &mut bytes)?;
            before.push(self.replace(point.index, &bytes)?);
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

fn encode(element: Element, value: f64, out: &mut impl Write) -> std::io::Result<()> {
    match element {
        Element::Small(small) => out.write_all(&[small.nearest_byte(value)]),
        Element::F16 => out.write_all(&f16::from_f64(value).to_le_bytes()),
        Element::Bf16 => out.write_all(&bf16::from_f64(value).to_le_bytes()),
        Element::F32 => out.write_all(&(value as f32).to_le_bytes()),
        Element::F64 => out.write_all(&value.to_le_bytes()),
        integer => out.write_all(&(value as i128).to_le_bytes()[..integer.size()]),
    }
}
