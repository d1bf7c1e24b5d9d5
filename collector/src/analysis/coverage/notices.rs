//! The gaps that the collector has noted, each once, as far as they concern the chosen processes.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use crate::analysis::{Gap, Selection};
use crate::system::files::file_name;
use crate::trace::{AllocatorSign, Notice, ProcessId, Resident};

/// Unexplained growth is named from this size on, if it is also a quarter of the heap's peak.
const NOTABLE_GROWTH: u64 = 8 << 20;

impl Selection<'_> {
    pub(super) fn notice_gaps(&self) -> Vec<Gap> {
        let (mut gaps, mut seen) = (Vec::new(), HashSet::new());
        let mut untraced = HashMap::new();
        for notice in &self.trace.notices {
            match notice {
                Notice::Untraced { pid, .. } if !self.query.filter.has_pid(*pid) => {}
                Notice::Untraced { pid, program, reason } => {
                    let position = *untraced.entry((program, reason)).or_insert(gaps.len());
                    match gaps.get_mut(position) {
                        Some(Gap::Untraced { pids, .. }) => pids.push(*pid),
                        _ => gaps.extend(Gap::of_notice(notice)),
                    }
                }
                Notice::UntracedChildren(_) if !self.query.filter.pids.is_empty() => {}
                _ => gaps.extend(Gap::of_notice(notice).filter(|_| seen.insert(notice))),
            }
        }
        self.drop_harmless_allocators(&mut gaps);
        gaps.extend(self.unexplained_growth(&gaps));
        gaps
    }

    /// Drops the allocators of processes that are not chosen, and Rust's global allocators that
    /// pass their calls on to `malloc`.
    fn drop_harmless_allocators(&self, gaps: &mut Vec<Gap>) {
        if !gaps.iter().any(|gap| matches!(gap, Gap::Allocator { .. })) {
            return;
        }
        let mut executables = HashMap::<&str, bool>::new();
        for (id, process) in self.trace.processes.entries() {
            *executables.entry(&process.executable).or_default() |= self.has_process[id];
        }
        let is_rusts = |function: &str| {
            ["alloc::alloc::", "alloc::raw_vec::"].iter().any(|it| function.starts_with(it))
                || ["__rust_alloc", "__rust_realloc"].iter().any(|it| function.contains(it))
        };
        let calls = self.trace.locations.entries().flat_map(|(id, _)| self.profile.calls.at(id));
        let passing_on: HashSet<&str> = (calls.map(|&id| &self.profile.calls[id]))
            .filter(|call| is_rusts(&call.function))
            .filter_map(|call| Some(file_name(&self.trace.modules[call.module?].path)))
            .collect();
        gaps.retain(|gap| match gap {
            Gap::Allocator { module, sign } => {
                executables.get(module.as_str()) != Some(&false)
                    && !(*sign == AllocatorSign::RustGlobal
                        && passing_on.contains(file_name(module)))
            }
            _ => true,
        });
    }

    /// One gap for each program. An allocator among the `gaps` already explains growth, so the user
    /// need not accept both: an executable's allocator for its own processes, a library's for any.
    fn unexplained_growth(&self, gaps: &[Gap]) -> Vec<Gap> {
        let trace = self.trace;
        let mut highest = BTreeMap::<(u32, _), u64>::new();
        for notice in &trace.notices {
            if let Notice::UnexplainedGrowth { pid, start, bytes } = *notice {
                highest.insert((pid, start), bytes);
            }
        }
        if highest.is_empty() {
            return Vec::new();
        }
        let executables: HashSet<_> = trace.processes.iter().map(|it| &it.executable).collect();
        let allocators: HashSet<_> = (gaps.iter())
            .filter_map(|gap| match gap {
                Gap::Allocator { module, .. } => Some(module),
                _ => None,
            })
            .collect();
        let in_library = !allocators.is_subset(&executables);
        let images: HashMap<_, ProcessId> =
            trace.processes.entries().map(|(id, it)| ((it.pid, it.start), id)).collect();
        let splits: HashMap<_, _> = trace.resident.iter().map(|it| (it.process, it)).collect();
        let mut programs = BTreeMap::<&str, Vec<(u32, u64, bool)>>::new();
        for (image, bytes) in highest {
            let Some(&id) = images.get(&image).filter(|&&id| self.has_process[id]) else {
                continue;
            };
            let bytes = splits.get(&id).map_or(bytes, |split| self.less_explained(bytes, split));
            let peak = trace.buckets.peak(Some(id)).map_or(0, |at| at.peak.live.bytes);
            if bytes >= NOTABLE_GROWTH.max(peak / 4) {
                let has_cause = in_library || allocators.contains(&trace.processes[id].executable);
                let growth = (image.0, bytes, bytes > peak && !has_cause);
                programs.entry(trace.processes[id].name()).or_default().push(growth);
            }
        }
        let gaps = programs.into_iter().map(|(program, all)| Gap::Unexplained {
            program: program.into(),
            pids: all.iter().map(|&(pid, ..)| pid).collect(),
            bytes: all.iter().map(|&(_, bytes, _)| bytes).max().unwrap_or(0),
            outweighs_heap: all.iter().any(|&(.., outweighs)| outweighs),
        });
        gaps.collect()
    }

    /// The growth that is left once the allocator's free memory is taken off. Not so after an attach,
    /// where what looks free may be blocks that were never recorded.
    fn less_explained(&self, bytes: u64, Resident { parts, .. }: &Resident) -> u64 {
        let free = if self.trace.start.attached { 0 } else { parts.allocator_free };
        bytes.saturating_sub(free).max(bytes.min(parts.mapped))
    }
}
