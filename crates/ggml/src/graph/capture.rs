//! Copies a stretch of the running graph: its inputs, and what each node leaves.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use ulpgate_formats::gguf::Model;

use super::fragment::{Data, Fragment, Memory, Op, Tensor};
use super::probe::{Live, Next, Probe};

#[derive(Default)]
pub struct Capture {
    pub nodes: Fragment,
    pub memory: Memory,
    /// Of all that was read.
    pub bytes: usize,
    by_address: HashMap<i64, usize>,
    /// Of the tensor that owns the last node's memory.
    result_address: i64,
}

impl Capture {
    /// Whether the node would write over what an earlier one left, which would then be lost.
    pub fn is_overwritten_by(&self, next: &Next) -> bool {
        let home = self.by_address.get(&next.result.home().address);
        !next.op.is_view() && home.is_some_and(|home| self.memory.contains_key(home))
    }

    /// Before the node is computed.
    pub fn add(&mut self, probe: &mut Probe, model: &Arc<Model>, next: &Next) -> Result<()> {
        // A cast names itself as its destination.
        let is_itself = |live: &Live| live.address == next.result.address;
        for live in next.sources.iter().flatten().filter(|live| !is_itself(live)) {
            self.input(probe, model, live)?;
        }
        let owner = next.result.owner.as_deref();
        let views = owner.map(|owner| self.input(probe, model, owner)).transpose()?;
        self.by_address.insert(next.result.address, self.nodes.tensors.len());
        let place = |live: &Option<Live>| Some(self.by_address[&live.as_ref()?.address]);
        let op = Some(Op { sources: next.sources.iter().map(place).collect(), ..next.op.clone() });
        self.nodes.tensors.push(Tensor { views, op, ..next.result.tensor.clone() });
        self.result_address = next.result.home().address;
        Ok(())
    }

    /// Once it is computed.
    pub fn take_result(&mut self, probe: &mut Probe) -> Result<()> {
        let result = self.read(probe, self.result_address)?;
        self.memory.insert(self.nodes.result_home(), result);
        Ok(())
    }

    fn read(&mut self, probe: &mut Probe, address: i64) -> Result<Data> {
        probe.read(address).inspect(|data| self.bytes += data.size())
    }

    fn input(&mut self, probe: &mut Probe, model: &Arc<Model>, live: &Live) -> Result<usize> {
        if let Some(&known) = self.by_address.get(&live.address) {
            return Ok(known);
        }
        let mut tensor = live.tensor.clone();
        if let Some(owner) = &live.owner {
            tensor.views = Some(self.input(probe, model, owner)?);
        } else if let Some(data) = in_file(model, &tensor) {
            (tensor.data, tensor.in_model) = (data, Some(live.address));
        } else {
            tensor.data = self.read(probe, live.address)?;
        }
        self.by_address.insert(live.address, self.nodes.tensors.len());
        self.nodes.tensors.push(tensor);
        Ok(self.nodes.tensors.len() - 1)
    }
}

fn in_file(model: &Arc<Model>, tensor: &Tensor) -> Option<Data> {
    tensor.kind().filter(|_| !tensor.weights_in.is_empty())?;
    let info = model.tensor(&tensor.name).ok()?;
    let values = tensor.shape.iter().product::<usize>() as u64;
    let is_same = info.stored.id() == tensor.type_id && info.values() == values;
    is_same.then(|| Data::File(model.clone(), info.clone()))
}
