//! Stops a run after every node, and judges that node on the inputs that it had.

use std::sync::Arc;

use anyhow::{Context, Result};
use ulpgate_formats::gguf::Model;

use super::capture::Capture;
use super::probe::{Next, Probe};
use super::session::Watcher;
use super::table::Table;
use super::verdict;
use crate::findings::Node;

#[derive(Default)]
pub struct EachNode {
    pub table: Table,
    /// The node that is being computed, and its device.
    running: Option<(Capture, Node, String)>,
}

impl EachNode {
    /// For a run that broke off.
    pub fn last_seen(&self) -> String {
        let Some((capture, node, device)) = &self.running else { return "between nodes".into() };
        let sources: Vec<_> = node.sources.iter().map(ToString::to_string).collect();
        format!("{device} was at {node}, {} of {}", capture.nodes.op().name, sources.join(" and "))
    }
}

impl Watcher for EachNode {
    fn next(&mut self, probe: &mut Probe, model: &Arc<Model>, next: &Next) -> Result<bool> {
        if next.is_idle || next.op.is_view() {
            return Ok(false);
        }
        let mut capture = Capture::default();
        capture.add(probe, model, next)?;
        let node = self.table.describe(&capture.nodes, next.place);
        self.running = Some((capture, node, next.device.clone()));
        Ok(true)
    }

    fn computed(&mut self, probe: &mut Probe) -> Result<()> {
        let (capture, _, device) = self.running.as_ref().context("no node was asked for")?;
        let result = capture.result(probe)?;
        let verdict = verdict::judge(probe, &capture.nodes, device, &result)?;
        if let Some((capture, node, device)) = self.running.take() {
            self.table.add(capture.nodes, node, &device, &verdict);
        }
        Ok(())
    }
}
