//! Writes the named nodes of a run to a file that `compare` reads, a row for each token.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use ulpgate_formats::files::write_atomically;
use ulpgate_formats::tensor::{Element, Tensor, write_safetensors};

use super::layers::{is_made_up, layer_in};
use super::operand::Operand;
use super::probe::{Live, Next, Probe};
use super::session::{Session, Watcher};
use crate::Scenario;

pub fn write(session: &mut Session, way: &Scenario, path: &Path) -> Result<()> {
    let tokens = session.tokens(way)?.len();
    let last = way.positions.0.map_or(0, |[_, last]| last);
    ensure!(last < tokens, "there is no position {last} among {tokens} tokens, which count from 0");
    let mut dump = Dump { way, tokens, running: None, tensors: IndexMap::new() };
    session.run(way, Some(&mut dump))?;
    ensure!(!dump.tensors.is_empty(), "the model has no node in those layers");
    write_atomically(path, |out| {
        write_safetensors(out, &Vec::from_iter(dump.tensors.into_values()))
    })
}

struct Dump<'a> {
    way: &'a Scenario,
    tokens: usize,
    running: Option<Live>,
    tensors: IndexMap<String, Tensor>,
}

impl Watcher for Dump<'_> {
    fn next(&mut self, _probe: &mut Probe, next: Next) -> Result<()> {
        let name = &next.result.tensor.name;
        let is_chosen = match layer_in(name) {
            Some(layer) => self.way.layers.range().contains(&(layer as usize)),
            None => self.way.layers.0.is_none(),
        };
        // Attention has heads for its last axis, of which there may be as many as tokens.
        let is_chosen = is_chosen && (!name.starts_with("kq") || name.starts_with("kqv_out"));
        // ggml names what it derives from a tensor by a word in brackets.
        if is_chosen && !next.op.is_view() && !is_made_up(name) && !name.contains(' ') {
            self.running = Some(next.result);
        }
        Ok(())
    }

    fn computed(&mut self, probe: &mut Probe) -> Result<()> {
        let Some(live) = self.running.take() else { return Ok(()) };
        let (data, shape) = (probe.read(live.home().address)?, live.tensor.shape);
        // Only where the tokens are the last axis does a row hold all of one token.
        let axis = (1..4).rfind(|&axis| shape[axis] > 1).unwrap_or(1);
        let operand = Operand::new(&live.tensor, &data)
            .filter(|_| self.tokens == 1 || shape[axis] == self.tokens);
        let Some(dense) = operand.map(|operand| operand.dense()).transpose()? else {
            return Ok(());
        };
        let width = dense.values.len() / self.tokens;
        let rows = dense
            .values
            .chunks(width)
            .enumerate()
            .filter(|(at, _)| self.way.positions.range().contains(at));
        let bytes: Vec<u8> =
            rows.flat_map(|(_, row)| row).flat_map(|&it| (it as f32).to_le_bytes()).collect();
        let shape = vec![(bytes.len() / 4 / width) as u64, width as u64];
        // llama.cpp gives one name to several steps, such as a query before its rotation and after.
        let names = (1..).map(|count| match count {
            1 => live.tensor.name.clone(),
            _ => format!("{}.{count}", live.tensor.name),
        });
        let name = { names }.find(|name| !self.tensors.contains_key(name)).unwrap_or_default();
        self.tensors
            .insert(name.clone(), Tensor::in_memory(name, shape, Element::F32, Arc::new(bytes)));
        Ok(())
    }
}
