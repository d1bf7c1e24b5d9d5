//! What was not seen, in sentences that say what to do about it.

use itertools::Itertools;
use nix::sys::signal::Signal;

use super::numbers::amount;
use super::places::{process, processes};
use crate::analysis::heap::lacks_types;
use crate::analysis::{Coverage, Gap, Unexamined};
use crate::present::terminal::{Page, Tone, counted, units};
use crate::system::files::file_name;
use crate::trace::{AllocatorSign, DebugInfo, Ending, ModuleId, Pseudo, Rollup, Trace};

/// A page shows no more than this many, so that the answer stays on the first screen.
const SHOWN: usize = 6;

pub fn sentences(trace: &Trace, coverage: &Coverage) -> Vec<String> {
    coverage.gaps.iter().map(|gap| sentence(trace, gap)).collect()
}

pub fn write(page: &mut Page, trace: &Trace, coverage: &Coverage) {
    let mut gaps = coverage.gaps.iter().take(SHOWN).peekable();
    while let Some(gap) = gaps.next() {
        let text = match (gap, gaps.peek()) {
            (
                Gap::Names(DebugInfo::Exports, bare),
                Some(Gap::Names(DebugInfo::Functions, named)),
            ) => {
                gaps.next();
                no_debug_info(trace, &[&named[..], bare].concat(), " and some names")
            }
            _ => sentence(trace, gap),
        };
        page.field(label(gap), Tone::Warning, &text);
    }
    if coverage.gaps.len() > SHOWN {
        page.note(&format!("`report --json` lists {} more", coverage.gaps.len() - SHOWN));
    }
}

pub fn label(gap: &Gap) -> &'static str {
    if gap.kind().is_some() { "warning" } else { "note" }
}

pub fn sentence(trace: &Trace, gap: &Gap) -> String {
    let last = units::time(trace.last_time().0);
    let has_exited = matches!(trace.ending(), Some(Ending::Exited(_)));
    let allocations = |count: &u64| counted(*count, "allocation");
    match gap {
        Gap::Damaged(cause) => {
            format!("the trace is damaged ({cause}); only its first {last} could be read")
        }
        Gap::StillRecording => format!("the recording still runs; this is its first {last}"),
        Gap::CutOff => format!("the recording was cut off after {last}; the rest is missing"),
        Gap::OutOfMemory(end) if end.was_killed => format!(
            "the kernel killed heaptrace's collector for memory; the heap's figures end at {last}"
        ),
        Gap::OutOfMemory(_) => format!(
            "heaptrace stopped recording to stay within the cgroup's limit; the heap's figures \
             end at {last}"
        ),
        Gap::LostEvents(count) => format!(
            "lost {} while the collector was held up or in signal handlers; counts are too low and live figures \
             are unreliable",
            counted(*count, "event")
        ),
        Gap::Incomplete(text)
        | Gap::Warning(text)
        | Gap::UntracedChildren(text)
        | Gap::BlindGraph(text) => text.clone(),
        Gap::Allocator { module, sign } => allocator(file_name(module), sign),
        Gap::Untraced { program, reason, pids } => {
            format!("{} was not traced: {reason}", processes(program, pids))
        }
        Gap::NothingTraced => "no program was traced".into(),
        Gap::Unexplained { program, pids, bytes, .. } => format!(
            "the anonymous memory of {} grew by {}{} that the heap does not explain; it may {}map \
             memory itself, which --mmap records, or have its own allocator",
            processes(program, pids),
            if pids.len() > 1 { "up to " } else { "" },
            units::bytes(*bytes),
            if trace.start.attached { "fill blocks from before the attach, " } else { "" }
        ),
        Gap::Crashed { signal, pids, .. } if *pids == [trace.start.pid] && has_exited => format!(
            "the exit status is the one that a shell gives when its command has died of {}",
            signal_name(*signal)
        ),
        Gap::Crashed { program, signal, pids } => format!(
            "{} died of {}, so the figures are of only a part of its work",
            processes(program, pids),
            signal_name(*signal)
        ),
        Gap::NoGraphAtEnd(id, time) => format!(
            "{} has no graph at its end; the last is at {}",
            process(trace, *id),
            units::time(time.0)
        ),
        Gap::NoGraph(Unexamined { processes, largest, live }) => {
            let others = (*processes > 1)
                .then(|| format!(" or of {}", counted(processes - 1, "other process")));
            let (largest, others) = (process(trace, *largest), others.unwrap_or_default());
            format!("there is no graph of {largest}{others}, which leaves out {}", amount(*live))
        }
        Gap::Attached if trace.inspection.is_some() => {
            "blocks have no stacks or history, and sizes are as the allocator rounded them".into()
        }
        Gap::Attached => "recording began after the program did; older blocks have no stack".into(),
        Gap::RolledUp(rollup, merged) => rolled_up(rollup, *merged),
        Gap::PastTheEnd(end) => {
            format!("the trace ends at {}, so this shows its end", units::time(end.0))
        }
        Gap::Apportioned => "the trace knows only roughly when some blocks in this range were \
                             allocated, so some live figures are approximate"
            .into(),
        Gap::NoMatch => "no function, source file or module fits --match in any stack of the \
                         chosen threads"
            .into(),
        Gap::NoBirths => "the range of births holds no time of the recording".into(),
        Gap::Stacks(Pseudo::CutAtMaxDepth, count) => format!(
            "the stacks of {} were cut at {} frames; record with a higher --max-depth to see \
             their outer callers",
            allocations(count),
            trace.start.max_depth
        ),
        Gap::Stacks(Pseudo::CutUnreadable, count) => format!(
            "the stacks of {} were cut where their outer frames could not be read",
            allocations(count)
        ),
        Gap::Stacks(pseudo, count) => {
            format!("no stack could be read for {}; see {}", allocations(count), pseudo.name())
        }
        Gap::Guessed(count) => format!(
            "the stacks of {} pass through code without unwind tables and may lack callers; \
             build it with -fasynchronous-unwind-tables",
            allocations(count)
        ),
        Gap::Names(DebugInfo::FileMissing, ids) => format!(
            "no names for {}: the file was gone or rebuilt before it could be read; \
             `heaptrace symbolize` adds them from a copy",
            modules(trace, ids)
        ),
        Gap::Names(DebugInfo::Exports, ids) => no_debug_info(trace, ids, " and most names"),
        Gap::Names(_, ids) => no_debug_info(trace, ids, ""),
        Gap::NamesPending(ids) => {
            format!("the names for {} have not been written", modules(trace, ids))
        }
    }
}

/// `names` says which are missing besides the lines.
fn no_debug_info(trace: &Trace, ids: &[ModuleId], names: &str) -> String {
    let types = match names {
        _ if !ids.iter().any(|&id| lacks_types(trace, id)) => "",
        "" => " and types",
        _ => ", types",
    };
    format!(
        "no debug info for {}, so lines{types}{names} are missing; build with -g (Rust: debug = true, \
         strip = false), or install the debug symbols package and run `heaptrace symbolize`",
        modules(trace, ids)
    )
}

pub fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |it| it.to_string())
}

fn allocator(module: &str, sign: &AllocatorSign) -> String {
    let fault = match sign {
        AllocatorSign::LinkedIn(name) => {
            format!("has {name} linked in, so the numbers miss all that it allocates")
        }
        AllocatorSign::Unhooked { allocator, cause } => {
            return format!(
                "{module} has {allocator} linked in, but {cause}; so the numbers may miss blocks \
                 (docs/guides/custom-allocators.md)"
            );
        }
        AllocatorSign::Calls { allocator, function } => format!(
            "calls {allocator}'s {function}, so the numbers miss what it allocates or frees that way"
        ),
        AllocatorSign::OwnMalloc => "has a malloc that comes before heaptrace's, linked in or \
                                     preloaded first, so the numbers miss all that it does not \
                                     pass on"
            .into(),
        AllocatorSign::RustGlobal => "may have its own #[global_allocator], as none of its \
                                      allocations was seen to reach malloc, so the numbers may \
                                      miss them all"
            .into(),
    };
    format!(
        "{module} {fault}; report its blocks with heaptrace.h, or in Rust with heaptrace_api::Traced \
         (docs/guides/custom-allocators.md)"
    )
}

fn rolled_up(rollup: &Rollup, merged: u64) -> String {
    let (until, widest) = (units::time(rollup.until.0), units::time(rollup.widest.0));
    let dropped = |count, noun| (count, format!("{} dropped", counted(count, noun)));
    let losses = [
        (rollup.widest.0, format!("history before {until} has steps of up to {widest}")),
        (merged, format!("{} summed by program", counted(merged, "short-lived process"))),
        dropped(rollup.dropped_graphs, "heap graph"),
        dropped(rollup.dropped_notices, "warning"),
    ];
    let losses = losses.into_iter().filter(|it| it.0 > 0).map(|it| it.1).join(", ");
    let purpose = (rollup.max_size)
        .map_or("to open quickly".into(), |size| format!("for --max-size {}", units::bytes(size)));
    format!("old detail was dropped {purpose}: {losses}; totals, peaks and snapshots are unchanged")
}

fn modules(trace: &Trace, ids: &[ModuleId]) -> String {
    let names = ids.iter().take(3).map(|&id| file_name(&trace.modules[id].path)).join(", ");
    if ids.len() > 3 { format!("{names} and {} more", ids.len() - 3) } else { names }
}
