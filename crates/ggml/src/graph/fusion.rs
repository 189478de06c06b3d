//! Finds nodes that are right one by one and wrong together.
//!
//! A backend can fuse only the nodes between two stops. So the model is run in windows, and the
//! last result of each is held against the same nodes replayed singly on the same inputs.

use std::sync::Arc;

use anyhow::Result;
use ulpgate_formats::gguf::Model;

use super::capture::Capture;
use super::fragment::Fragment;
use super::probe::{Next, Probe};
use super::session::{Session, Watcher};
use super::table::Table;
use super::verdict::{self, Verdict};

/// The most nodes in a window, views included. A router's fused group has about twelve.
const WIDEST: u64 = 20;

type Place = (u64, u64);

struct Group {
    start: Place,
    end: Place,
    nodes: Fragment,
    device: String,
    verdict: Verdict,
}

/// The first wrong group in graph order, at its shortest, as a table of one row or none.
pub fn narrow(session: &mut Session) -> Result<Table> {
    let mut found: Option<Group> = None;
    // Each node ends a window in one of these runs.
    for phase in 0..WIDEST {
        let before = found.as_ref().map_or((u64::MAX, 0), |group| group.end);
        let joins_next = |place: Place| place < before && place.1 % WIDEST != phase;
        let earlier = Windows::search(session, &joins_next)?.filter(|group| group.end < before);
        found = earlier.or(found);
    }
    let mut table = Table::default();
    let Some(mut group) = found else { return Ok(table) };
    for start in (group.start.1 + 1..group.end.1).rev() {
        let joined = (group.end.0, start)..group.end;
        if let Some(shorter) = Windows::search(session, &|place| joined.contains(&place))? {
            group = shorter;
            break;
        }
    }
    let node = table.describe(&group.nodes, group.end);
    table.add(group.nodes, node, &group.device, &group.verdict);
    Ok(table)
}

struct Windows<'a> {
    joins_next: &'a dyn Fn(Place) -> bool,
    open: Option<(Place, Capture)>,
    last: (Place, String),
    found: Option<Group>,
}

impl Windows<'_> {
    fn search(session: &mut Session, joins_next: &dyn Fn(Place) -> bool) -> Result<Option<Group>> {
        let mut windows = Windows { joins_next, open: None, last: Default::default(), found: None };
        session.run(Some(&mut windows))?;
        Ok(windows.found)
    }
}

impl Watcher for Windows<'_> {
    fn next(&mut self, probe: &mut Probe, model: &Arc<Model>, next: &Next) -> Result<bool> {
        if self.found.is_some() {
            return Ok(false);
        }
        let goes_on = (self.joins_next)(next.place) && !next.is_last_there;
        let may_open = goes_on && !next.op.is_view();
        if !next.is_idle && (may_open || self.open.is_some()) {
            let (_, capture) = self.open.get_or_insert_with(|| (next.place, Capture::default()));
            capture.add(probe, model, next)?;
            self.last = (next.place, next.device.clone());
        }
        Ok(!goes_on)
    }

    fn computed(&mut self, probe: &mut Probe) -> Result<()> {
        let Some((start, capture)) = self.open.take() else { return Ok(()) };
        // A window that ends in a view is judged in the run where it ends at the node before.
        if !capture.nodes.is_group() || capture.nodes.op().is_view() {
            return Ok(());
        }
        let (result, (end, device)) = (capture.result(probe)?, self.last.clone());
        let verdict = verdict::judge(probe, &capture.nodes, &device, &result)?;
        if verdict.fit.fails() {
            self.found = Some(Group { start, end, nodes: capture.nodes, device, verdict });
        }
        Ok(())
    }
}
