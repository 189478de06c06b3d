//! Runs tasks in order on as many cores as they need, and no more than there are.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex};

use anyhow::{Result, bail};

const POISONED: &str = "nothing panics while it holds the schedule";

#[derive(Clone, Debug)]
pub struct Task<'a> {
    /// Tasks of one group are judged together, and their outputs take up disk until then.
    pub group: usize,
    pub cores: usize,
    /// A device, and which of its places. Each takes one task at a time.
    pub lane: Option<(&'a str, usize)>,
}

struct State<'a> {
    waiting: VecDeque<usize>,
    /// How many tasks of each group are not finished.
    unfinished: BTreeMap<usize, usize>,
    free_cores: usize,
    busy_lanes: Vec<(&'a str, usize)>,
    error: Option<anyhow::Error>,
}

/// Calls `work` with each task's index. After the first error no further task starts.
pub fn run(
    tasks: &[Task<'_>],
    cores: usize,
    work: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    let mut unfinished = BTreeMap::new();
    tasks.iter().for_each(|task| *unfinished.entry(task.group).or_default() += 1);
    let lanes: HashSet<_> = tasks.iter().filter_map(|task| task.lane).collect();
    let waiting = (0..tasks.len()).collect();
    let state = Mutex::new(State {
        waiting,
        unfinished,
        free_cores: cores,
        busy_lanes: Vec::new(),
        error: None,
    });
    let changed = Condvar::new();
    let worker = || {
        let mut now = state.lock().expect(POISONED);
        while !now.waiting.is_empty() {
            let Some(index) = now.start_next(tasks, cores) else {
                now = changed.wait(now).expect(POISONED);
                continue;
            };
            drop(now);
            // Left to unwind, a panic would keep its cores and the other workers waiting for ever.
            let result = catch_unwind(AssertUnwindSafe(|| work(index)));
            now = state.lock().expect(POISONED);
            now.finish(&tasks[index], cores, result.unwrap_or_else(|_| bail!("ulpgate panicked")));
            changed.notify_all();
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..cores.saturating_add(lanes.len()).min(tasks.len()) {
            scope.spawn(worker);
        }
    });
    state.into_inner().expect(POISONED).error.map_or(Ok(()), Err)
}

impl<'a> State<'a> {
    fn start_next(&mut self, tasks: &[Task<'a>], cores: usize) -> Option<usize> {
        // The host runs ahead of a slow device only so far, which bounds the outputs on disk.
        let horizon = self.unfinished.keys().skip(1).nth(cores).copied().unwrap_or(usize::MAX);
        let mut available = self.free_cores;
        let near = self.waiting.iter().map(|&index| &tasks[index]);
        let place = near.take_while(|task| task.group < horizon).position(|task| {
            let lane_is_free = task.lane.is_none_or(|lane| !self.busy_lanes.contains(&lane));
            let fits = task.cores.min(cores) <= available;
            if lane_is_free && !fits {
                // Smaller tasks behind it must not keep taking the cores that it waits for.
                available = 0;
            }
            lane_is_free && fits
        })?;
        let index = self.waiting.remove(place)?;
        self.free_cores -= tasks[index].cores.min(cores);
        self.busy_lanes.extend(tasks[index].lane);
        Some(index)
    }

    fn finish(&mut self, task: &Task<'a>, cores: usize, result: Result<()>) {
        self.free_cores += task.cores.min(cores);
        self.busy_lanes.retain(|&lane| Some(lane) != task.lane);
        self.unfinished.entry(task.group).and_modify(|left| *left -= 1);
        if self.unfinished[&task.group] == 0 {
            self.unfinished.remove(&task.group);
        }
        if let Err(error) = result {
            self.error.get_or_insert(error);
            self.waiting.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn cores_and_lanes_are_never_oversubscribed() {
        let task = |n: usize| Task {
            group: n / 3,
            cores: n % 3,
            lane: n.is_multiple_of(3).then_some(("gpu", 0)),
        };
        let tasks: Vec<_> = (0..90).map(task).collect();
        let [cores, device, done] = [0; 3].map(AtomicUsize::new);
        let work = |index: usize| {
            let (own, on_device) = (tasks[index].cores, usize::from(tasks[index].lane.is_some()));
            assert!(cores.fetch_add(own, SeqCst) + own <= 2);
            assert!(device.fetch_add(on_device, SeqCst) + on_device <= 1);
            std::thread::sleep(std::time::Duration::from_millis(1));
            cores.fetch_sub(own, SeqCst);
            device.fetch_sub(on_device, SeqCst);
            done.fetch_add(1, SeqCst);
            Ok(())
        };
        run(&tasks, 2, work).unwrap();
        assert_eq!(done.into_inner(), 90);
    }

    #[test]
    fn the_host_works_while_the_device_does() {
        let tasks =
            [(1, None), (0, Some(("gpu", 0)))].map(|(cores, lane)| Task { group: 0, cores, lane });
        let (both, leaders) = (Barrier::new(2), AtomicUsize::new(0));
        let meet = |_| {
            leaders.fetch_add(both.wait().is_leader().into(), SeqCst);
            Ok(())
        };
        run(&tasks, 1, meet).unwrap();
        assert_eq!(leaders.into_inner(), 1);
    }

    #[test]
    fn an_error_stops_the_rest() {
        let tasks = vec![Task { group: 0, cores: 1, lane: None }; 3];
        let error = run(&tasks, 1, |index| bail!("task {index}")).unwrap_err();
        assert_eq!(error.to_string(), "task 0");
    }
}
