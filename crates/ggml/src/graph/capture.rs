//! Copies nodes out of the running graph, before they are computed.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use ulpgate_formats::gguf::Model;

use super::fragment::{Data, Fragment, Op, Tensor};
use super::probe::{Live, Next, Probe};

#[derive(Default)]
pub struct Capture {
    pub nodes: Fragment,
    by_address: HashMap<i64, usize>,
    /// Of the tensor that owns the last node's memory.
    result_address: i64,
}

impl Capture {
    pub fn add(&mut self, probe: &mut Probe, model: &Arc<Model>, next: &Next) -> Result<()> {
        let mut input =
            |live: Option<&Live>| live.map(|at| self.input(probe, model, at)).transpose();
        let sources =
            next.sources.iter().map(|live| input(live.as_ref())).collect::<Result<_>>()?;
        let views = input(next.result.owner.as_deref())?;
        let op = Some(Op { sources, ..next.op.clone() });
        self.push(&next.result, Tensor { views, op, ..next.result.tensor.clone() });
        self.result_address = next.result.owner.as_deref().unwrap_or(&next.result).address;
        Ok(())
    }

    /// Once the nodes are computed.
    pub fn result(&self, probe: &mut Probe) -> Result<Data> {
        probe.read(self.result_address)
    }

    fn input(&mut self, probe: &mut Probe, model: &Arc<Model>, live: &Live) -> Result<usize> {
        if let Some(&known) = self.by_address.get(&live.address) {
            return Ok(known);
        }
        let mut tensor = live.tensor.clone();
        if let Some(owner) = &live.owner {
            tensor.views = Some(self.input(probe, model, owner)?);
        } else {
            tensor.data = in_file(model, &tensor).map_or_else(|| probe.read(live.address), Ok)?;
        }
        Ok(self.push(live, tensor))
    }

    fn push(&mut self, live: &Live, tensor: Tensor) -> usize {
        self.by_address.insert(live.address, self.nodes.tensors.len());
        self.nodes.tensors.push(tensor);
        self.nodes.tensors.len() - 1
    }
}

fn in_file(model: &Arc<Model>, tensor: &Tensor) -> Option<Data> {
    tensor.kind().filter(|_| !tensor.weights_in.is_empty())?;
    let info = model.tensor(&tensor.name).ok()?;
    let values = tensor.shape.iter().product::<usize>() as u64;
    let is_same = info.stored.id() == tensor.type_id && info.values() == values;
    is_same.then(|| Data::File(model.clone(), info.clone()))
}
