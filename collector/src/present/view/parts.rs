//! Which parts the file has, and how much detail each gets, so that the file's size and the time
//! to write it are bounded. The page says what is left out.

use std::cmp::Reverse;
use std::num::NonZero;
use std::thread;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::data::Data;
use super::embed::Packed;
use super::subject::{Detail, Subject};
use super::{graphs, processes};
use crate::analysis::{ProcessTree, Selection};
use crate::process::cgroup::free_bytes;
use crate::system::spill;

/// The most bytes of one part, and of those of all processes together.
const PART_BYTES: usize = 8 << 20;
const PROCESSES_BYTES: usize = 16 << 20;
/// Each process takes some passes over the whole trace. This many rows, in all, take a few seconds.
const PROCESSES_ROWS: usize = 60_000_000;
/// So many processes get as much detail as the whole.
const FEW_PROCESSES: usize = 4;
const LISTED_PROCESSES: usize = 5000;

/// Each part with its name, which `page/parts.js` explains.
pub(super) fn pack(subject: Subject, baseline: Option<Subject>) -> Result<Vec<(String, Packed)>> {
    let mut parts = vec![("all".into(), fitted(subject, baseline, Detail::FULL)?)];
    if let Some(baseline) = baseline {
        parts.push(("baseline".into(), fitted(baseline, None, Detail::FULL)?));
    }
    let selection = subject.selection;
    let tree = selection.process_tree(LISTED_PROCESSES);
    if tree.nodes.len() > 1 {
        parts.extend(of_processes(subject, &tree)?);
    }
    let index = json!({ "processes": processes::table(subject, &tree) });
    parts.push(("index".into(), Packed::new(&index)?));
    Ok(parts)
}

/// With less detail each time, until it is small enough.
fn fitted(subject: Subject, baseline: Option<Subject>, detail: Detail) -> Result<Packed> {
    let mut divisor = 1;
    loop {
        let packed = Packed::new(&Data::new(subject, baseline, detail.divided(divisor))?)?;
        if packed.size() <= PART_BYTES || divisor > detail.stacks / 20 {
            return Ok(packed);
        }
        divisor *= 2 * packed.size().div_ceil(PART_BYTES);
    }
}

/// The highest peaks first, for as long as there is room. Their graphs have to be searched again.
fn of_processes(subject: Subject, tree: &ProcessTree) -> Result<Vec<(String, Packed)>> {
    let Selection { trace, profile, query, .. } = subject.selection;
    let nodes = tree.nodes.iter().sorted_by_key(|it| Reverse(it.peak.value));
    let images = nodes.map(|it| &trace.processes[it.last_image()]).filter(|it| it.merged == 0);
    let most = PROCESSES_ROWS / trace.rows().max(1);
    let (blocks, mut room) =
        (subject.selection.graph_blocks_by_pid(graphs::MOMENTS), graphs::BLOCKS);
    let has_room = |pid: &u32| {
        let left = room.checked_sub(blocks.get(pid).copied().unwrap_or(0));
        room = left.unwrap_or(room);
        left.is_some()
    };
    let pids = images.map(|it| it.pid).unique().filter(has_room).take(most).collect_vec();
    let detail = Detail::FULL.divided((pids.len() / FEW_PROCESSES).clamp(1, 10));
    let part = |&pid: &u32| {
        let mut query = query.clone();
        query.filter.pids = vec![pid];
        // A range of births that ends at the peak can be void for one process.
        let selection = &profile.select(&query).ok()?;
        Some(fitted(Subject { selection, ..subject }, None, detail).map(|it| (pid.to_string(), it)))
    };
    // Each thread may hold a graph.
    let cores = thread::available_parallelism().map_or(1, NonZero::get).min(4);
    let (mut parts, mut size) = (Vec::new(), 0);
    for batch in pids.chunks(4 * cores) {
        let done = thread::scope(|scope| {
            let shares = batch.chunks(batch.len().div_ceil(cores));
            let work = |share: &[u32]| {
                let _scope = spill::enter(free_bytes);
                share.iter().filter_map(part).collect_vec()
            };
            let spawn =
                |share| (share, thread::Builder::new().spawn_scoped(scope, move || work(share)));
            let joined = shares.map(spawn).collect_vec().into_iter().flat_map(|it| match it {
                (_, Ok(thread)) => thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it)),
                (share, Err(_)) => work(share),
            });
            joined.collect_vec()
        });
        for part in done {
            let (name, packed) = part?;
            size += packed.size();
            if size > PROCESSES_BYTES {
                return Ok(parts);
            }
            parts.push((name, packed));
        }
    }
    Ok(parts)
}
