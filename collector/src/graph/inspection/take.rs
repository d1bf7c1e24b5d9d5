//! Copies a live process or a core file, and builds its graph.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::gaps;
use super::groups::{self, Group};
use crate::allocators::read_ahead;
use crate::graph::builder::{Builder, BuiltGraph};
use crate::graph::copy::ProcessCopy;
use crate::graph::haste::LONGEST_PAUSE;
use crate::graph::inventory::Inventory;
use crate::graph::memory_copy::MemoryCopy;
use crate::graph::progress::Progress;
use crate::graph::scan::Draft;
use crate::graph::symbols::SymbolCache;
use crate::graph::workers::STALL_LIMIT;
use crate::process::core_file::CoreFile;
use crate::process::tracer::{Target, Tracer, wait_for_transfers};
use crate::process::{Modules, Process};
use crate::symbols::SymbolKind;
use crate::system::panics::contain;
use crate::trace::{BlindSpot, GraphReason, Module, OriginId, ProcessId, Time};

/// The linker puts the C library after the program's own code, and starts it with these.
const START_FUNCTIONS: [&str; 2] = ["__libc_start_call_main", "__libc_start_main"];

pub struct InspectedHeap {
    /// The origin of each node is the index of its group.
    pub graph: BuiltGraph,
    pub groups: Vec<Group>,
    pub modules: Vec<Module>,
}

impl InspectedHeap {
    /// The time of the graph. Its blocks count as born just before.
    pub const TIME: Time = Time(1);

    /// Nothing is loaded into the process, which is stopped only while it is copied.
    pub fn of_process(process: Process, progress: &Progress) -> Result<Self> {
        let (tracer, id) = (Tracer::start()?, process.live_id());
        _ = contain(|| read_ahead(id));
        let prepared = MemoryCopy::prepare(id, progress).ok();
        wait_for_transfers(process.pid)?;
        let began = Instant::now();
        let pause = tracer.stop(Target { pid: process.pid, resume_code: 0 })?;
        progress.limit_pause(LONGEST_PAUSE);
        let take = || contain(|| ProcessCopy::take(pause.threads.clone(), 0, prepared, progress))?;
        let copy = pause.hold_during(STALL_LIMIT, || progress.reports(), take);
        let copy = pause.confirm().and(copy)?;
        drop(pause);
        Self::build(copy, began.elapsed(), progress, |_| Vec::new())
    }

    pub fn of_core(core: &CoreFile, progress: &Progress) -> Result<Self> {
        let (threads, mappings) = (core.threads.clone(), core.mappings.clone());
        let copy = contain(|| {
            let modules = Modules::of(core, &mappings);
            ProcessCopy::of(core, threads, mappings, modules, 0, None, progress)
        })??;
        Self::build(copy, Duration::ZERO, progress, |draft| gaps::of_core(&core.missing, draft))
    }

    fn build(
        mut copy: ProcessCopy,
        pause: Duration,
        progress: &Progress,
        blind_spots: impl Fn(&Draft) -> Vec<BlindSpot>,
    ) -> Result<Self> {
        copy.modules.static_c_code = start_of_c_library(&copy.modules);
        let modules = copy.modules.iter().map(|it| it.identity.module(it.file.as_ref())).collect();
        let mut found = None;
        let mut extra = |draft: &mut Draft| {
            found = Some((blind_spots(draft), groups::assign(&mut draft.graph, progress)?));
            Ok(())
        };
        let mut graph =
            Builder::default().build_with(Ok((copy, pause)), inventory(), progress, &mut extra)?;
        let (spots, groups) = found.context("its blocks were not named")?;
        graph.graph.info.blind_spots.splice(..0, spots);
        Ok(Self { graph, groups, modules })
    }
}

/// That of a recording which has only just attached.
fn inventory() -> Inventory {
    Inventory {
        process: ProcessId(0),
        time: InspectedHeap::TIME,
        reason: GraphReason::End,
        nodes: Default::default(),
        reallocating: Default::default(),
        pooled: Default::default(),
        labels: Vec::new(),
        callers: Vec::new(),
        moves: None,
        older: Some(OriginId(0)),
        forked: false,
        is_attached: true,
        sample_bytes: None,
        lost_events: false,
        once_used: Vec::new(),
        saw_every_call: crossbeam_channel::bounded(0).1,
    }
}

/// In a statically linked program with symbols.
fn start_of_c_library(modules: &Modules) -> Option<u64> {
    let module = modules.iter().find(|it| it.is_static)?;
    let symbols =
        SymbolCache::default().of(module).ending_with(&[&START_FUNCTIONS[..], &["main"]].concat());
    let start = |names: &[&str]| {
        let named = symbols.iter().filter(|it| names.contains(&&*it.name) && it.suffix.is_empty());
        named.filter(|it| it.kind == SymbolKind::Function).map(|it| it.range.start).min()
    };
    let start = start(&START_FUNCTIONS).filter(|&it| start(&["main"]) < Some(it))?;
    Some(module.bias.wrapping_add(start))
}
