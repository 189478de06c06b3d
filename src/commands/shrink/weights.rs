//! Cuts a GGUF model: first to one tensor, then that tensor's rows and columns.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use indexmap::IndexMap;
use ulpgate_formats::gguf::operation::{Layer, Matvec, Operation};
use ulpgate_formats::gguf::{Model, NewTensor, StoredType, TensorInfo, Writer};

use super::array::stretches;
use super::search::{Axis, Cut};
use super::{Cutter, span};
use crate::case::{Feature, Input};
use crate::files::write_atomically;
use crate::report::Worst;

/// A tensor that an operation reads, with the axis of the first tensor that each of its own
/// follows. Axes are row-major; `None` stays whole.
type Operand = (TensorInfo, Vec<Option<usize>>);

/// Chooses among a model's tensors.
pub struct TensorChooser {
    model: Rc<Model>,
    /// For each tensor: itself, then those that its operation reads with it.
    choices: Vec<Vec<Operand>>,
}

impl TensorChooser {
    pub fn open(path: &Path, feature: &Feature) -> Result<Self> {
        let model = Model::open(path)?;
        // A command names no tensor, and may read any.
        let is_used = |tensor: &&TensorInfo| match feature.tensors.is_empty() {
            true => tensor.known_type().is_ok(),
            false => feature.tensors.contains(&tensor.name),
        };
        let operation = format!("{}={}", feature.family, feature.options).parse().ok();
        let operands = |tensor| operands(&model, tensor, operation.as_ref());
        let choices = model.tensors().filter(is_used).map(operands).collect::<Result<_>>()?;
        Ok(Self { model: Rc::new(model), choices })
    }
}

fn operands(model: &Model, tensor: &TensorInfo, of: Option<&Operation>) -> Result<Vec<Operand>> {
    let own: Vec<_> = (0..tensor.dimensions.len()).map(Some).collect();
    let mut operands = vec![(tensor.clone(), own.clone())];
    match of {
        Some(Operation::Experts(_)) => {
            let layer = Layer::of(model, tensor)?;
            operands.push((layer.up.clone(), own));
            operands.push((layer.down.clone(), vec![Some(0), Some(2), Some(1)]));
        }
        Some(Operation::Matvec(Matvec { input: Some(name), .. })) if *name != tensor.name => {
            let input = model.tensor(name)?;
            let mut follows = vec![None; input.dimensions.len().saturating_sub(1)];
            follows.extend(own.last());
            operands.push((input.clone(), follows));
        }
        _ => {}
    }
    Ok(operands)
}

impl Cutter for TensorChooser {
    fn axes(&self) -> Vec<Axis> {
        vec![Axis::of(self.choices.len())]
    }

    fn guess(&self, worst: &Worst) -> Option<Cut> {
        let names = [Some(&*worst.metric), worst.metric.rsplit_once('/').map(|(name, _)| name)];
        let index = self.choices.iter().position(|of| names.contains(&Some(&of[0].0.name)))?;
        Some(Vec::from_iter(std::iter::once(index..index + 1)))
    }

    fn write(&self, cut: &Cut, stem: &Path) -> Result<Input> {
        let chosen = self.choices[cut[0].clone()].iter().flatten();
        let distinct: IndexMap<_, _> = chosen.map(|(tensor, _)| (&tensor.name, tensor)).collect();
        let copy = |tensor: &TensorInfo| {
            let TensorInfo { name, dimensions, stored, .. } = tensor.clone();
            Ok(NewTensor { name, dimensions, stored, data: self.model.read(tensor)? })
        };
        save(&distinct.into_values().map(copy).collect::<Result<Vec<_>>>()?, stem)
    }

    fn describe(&self, cut: &Cut) -> String {
        format!("tensors {}", span(&cut[0], self.choices.len()))
    }

    fn finer(&self, cut: &Cut) -> Option<Box<dyn Cutter>> {
        let [operands] = &self.choices[cut[0].clone()] else { return None };
        Some(Box::new(TensorCutter { model: self.model.clone(), operands: operands.clone() }))
    }
}

struct TensorCutter {
    model: Rc<Model>,
    operands: Vec<Operand>,
}

impl TensorCutter {
    /// How many values make one step along an axis: rows hold whole blocks.
    fn step(&self, axis: usize) -> usize {
        let along = self.operands.iter().filter(|(_, follows)| follows.last() == Some(&Some(axis)));
        let block = |(tensor, _): &Operand| match tensor.stored {
            StoredType::Known(known) => known.block_values(),
            StoredType::Unknown(_) => 1,
        };
        along.map(block).max().unwrap_or(1)
    }

    fn in_values(&self, cut: &Cut, axis: usize) -> Range<usize> {
        cut[axis].start * self.step(axis)..cut[axis].end * self.step(axis)
    }

    fn piece(&self, (tensor, follows): &Operand, cut: &Cut) -> Result<NewTensor> {
        let kind = tensor.known_type()?;
        let shape: Vec<_> = tensor.shape().iter().map(|&length| length as usize).collect();
        let range = |(axis, &all): (&Option<_>, _)| axis.map_or(0..all, |a| self.in_values(cut, a));
        let kept: Vec<_> = follows.iter().zip(&shape).map(range).collect();
        let mut data = Vec::new();
        for stretch in stretches(&shape, &kept) {
            let filled = data.len();
            data.resize(filled + kind.bytes_of(stretch.len()), 0);
            self.model.read_at(tensor, kind.bytes_of(stretch.start) as u64, &mut data[filled..])?;
        }
        let dimensions = kept.iter().rev().map(|kept| kept.len() as u64).collect();
        Ok(NewTensor { name: tensor.name.clone(), dimensions, stored: tensor.stored, data })
    }
}

impl Cutter for TensorCutter {
    fn axes(&self) -> Vec<Axis> {
        let shape = self.operands[0].0.shape().into_iter().enumerate();
        shape.map(|(axis, length)| Axis::of(length as usize / self.step(axis))).collect()
    }

    fn write(&self, cut: &Cut, stem: &Path) -> Result<Input> {
        let pieces = self.operands.iter().map(|operand| self.piece(operand, cut));
        save(&pieces.collect::<Result<Vec<_>>>()?, stem)
    }

    fn describe(&self, cut: &Cut) -> String {
        let tensor = &self.operands[0].0;
        let kept: Vec<_> = (0..cut.len()).map(|axis| self.in_values(cut, axis)).collect();
        let names = ["batches", "matrices", "rows", "columns"];
        let names = names.iter().skip(names.len().saturating_sub(cut.len()));
        let spans = kept.iter().zip(tensor.shape()).map(|(kept, all)| span(kept, all as usize));
        let spans: Vec<_> = names.zip(spans).map(|(name, span)| format!("{name} {span}")).collect();
        let shape: Vec<_> = kept.iter().map(Range::len).collect();
        format!("{} {} {shape:?}: {}", tensor.name, tensor.stored, spans.join(", "))
    }
}

fn save(tensors: &[NewTensor], stem: &Path) -> Result<Input> {
    let path = std::path::absolute(stem.with_extension("gguf"))?;
    write_atomically(&path, |out| Writer::default().write(out, tensors))?;
    Ok(Input::Gguf { path, tensors: None })
}
