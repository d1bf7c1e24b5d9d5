//! Applies all events but plain allocations and frees: `realloc`, new threads and modules, the calls
//! of `heaptrace.h`, and mappings.

use heaptrace_shared::event::{Event, Kind, ModuleEvent};
use heaptrace_shared::ring::Corrupt;
use itertools::Itertools;

use super::state::RecordingState;
use super::tracker::{MAX_SIZE, ThreadRing, Tracker};
use crate::aging::Block;
use crate::process::modules::MappedModule;
use crate::trace::{Notice, Record, Time};

fn text(event: &Event<'_>) -> String {
    let bytes: Vec<u8> = event.payload_bytes().take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Where the program's block may start in one of so many bytes: at a multiple of an alignment,
/// or a small offset before one.
fn aligned_starts(address: u64, size: u64) -> impl Iterator<Item = u64> {
    const LARGEST_OFFSET: u64 = 256;
    let end = address.saturating_add(size);
    let multiples = move |from: u64| {
        let all = (3..48).filter_map(move |bits| from.checked_next_multiple_of(1 << bits)).dedup();
        all.take_while(move |&it| it < end.saturating_add(LARGEST_OFFSET))
    };
    let aligned = multiples(address).chain(multiples(address.saturating_add(LARGEST_OFFSET)));
    let offsets = aligned.clone().flat_map(|it| (it.saturating_sub(LARGEST_OFFSET)..it).step_by(8));
    aligned.chain(offsets).filter(move |it| (address..end).contains(it))
}

#[inline(never)]
pub fn apply(
    tracker: &mut Tracker,
    event: &Event<'_>,
    ring: &mut ThreadRing,
    state: &mut RecordingState,
) -> Result<(), Corrupt> {
    let (address, timeline) = (event.head.address, &mut state.timeline);
    match event.head.kind {
        Kind::ReallocBegin => {
            tracker.finish_realloc(ring, timeline);
            tracker.heap.flush(timeline);
            ring.reallocating = tracker.heap.blocks.remove(address).map(|block| (address, block));
            ring.realloc_of = address;
        }
        Kind::Reallocate => {
            if let Some(moves) = &mut tracker.moves {
                let born = ring.reallocating.map_or(Time(0), |(_, block)| block.born);
                moves.note((ring.realloc_of, born), (address, timeline.now()));
            }
            ring.replacing.take().into_iter().for_each(|old| tracker.heap.free(timeline, old));
            tracker.finish_realloc(ring, timeline);
            tracker.allocate(event, ring, state)?;
        }
        Kind::ReallocFreed => tracker.finish_realloc(ring, timeline),
        Kind::ReallocFailed => tracker.cancel_realloc(ring, timeline),
        Kind::FreeWithin => {
            tracker.heap.flush(timeline);
            let mut starts = aligned_starts(address, event.head.value);
            if let Some(start) = starts.find(|&it| tracker.heap.blocks.get(it).is_some()) {
                tracker.heap.free(timeline, start);
            }
        }
        Kind::WrongStack => tracker.wrong_stacks += 1,
        Kind::Thread => ring.thread = Some(state.interner.thread(text(event))),
        Kind::Module => {
            let place = ModuleEvent::from_head(event.head);
            let payload = Vec::from_iter(event.payload_bytes());
            let mapped = MappedModule::announced(tracker.pid, place, &payload).ok_or(Corrupt)?;
            tracker.stacks.add_module(place, state.interner.module(mapped));
        }
        _ => apply_reported(tracker, event, ring, state)?,
    }
    Ok(())
}

/// The calls of `heaptrace.h`, and mappings.
#[inline(never)]
fn apply_reported(
    tracker: &mut Tracker,
    event: &Event<'_>,
    ring: &mut ThreadRing,
    state: &mut RecordingState,
) -> Result<(), Corrupt> {
    let (address, value) = (event.head.address, event.head.value);
    let range = address..address.saturating_add(value);
    tracker.heap.flush(&mut state.timeline);
    match event.head.kind {
        Kind::PoolAllocate => {
            let counter = tracker.counter(event, ring, state)?;
            if value < tracker.size_limit {
                tracker.labels.of.remove(&(address, true));
                let block = Block { size: value, counter, born: state.timeline.now() };
                tracker.heap.allocate_pooled(&mut state.timeline, address, block);
            }
        }
        Kind::PoolFree => {
            while let Some((&address, &block)) = tracker.heap.pooled.range(range.clone()).next() {
                tracker.heap.pooled.remove(&address);
                tracker.labels.of.remove(&(address, true));
                tracker.heap.count_death(&mut state.timeline, block);
            }
        }
        Kind::PoolMove => {
            let Some(block) = tracker.heap.pooled.remove(&address) else { return Ok(()) };
            tracker.heap.place_pooled(&mut state.timeline, value, block);
            match tracker.labels.of.remove(&(address, true)) {
                Some(label) => tracker.labels.of.insert((value, true), label),
                None => tracker.labels.of.remove(&(value, true)),
            };
            if let Some(moves) = &mut tracker.moves {
                moves.note((address, block.born), (value, block.born));
            }
        }
        Kind::Type => {
            let name = tracker.labels.names.get_or_insert(text(event).into()).clone();
            if let Some(label) = tracker.labels.entry(&mut tracker.heap, address) {
                label.type_name = Some(name).filter(|name| !name.is_empty());
            }
        }
        Kind::Weak => {
            let label = tracker.labels.entry(&mut tracker.heap, address);
            if let (Some(label), Ok(offset)) = (label, u32::try_from(value)) {
                label.weak.insert(offset);
            }
        }
        Kind::Snapshot => {
            let time = state.timeline.split();
            state.timeline.advance(time);
            let name = Some(text(event)).filter(|name| !name.is_empty());
            let snapshot = state.interner.snapshot(name, time);
            state.interner.after_bucket.push(Record::Snapshot(snapshot));
            tracker.awaited.extend((value != 0).then_some(time));
        }
        Kind::Pause => {
            tracker.size_limit = if value == 0 { MAX_SIZE } else { 0 };
            if value != 0 && !std::mem::replace(&mut state.interner.has_paused, true) {
                let text = "the program paused the recording itself, so the numbers leave out \
                                what it allocated meanwhile";
                state.notify(Notice::Warning(text.into()));
            }
        }
        Kind::Map | Kind::Remap => {
            let counter = tracker.mapping_counter(event, ring, &mut state.interner)?;
            // Otherwise it maps a file, or is older than the recording.
            let is_known = event.head.kind == Kind::Map || !ring.unmapping.is_empty();
            let counter = counter.filter(|_| is_known && value < tracker.size_limit);
            if event.head.kind == Kind::Remap {
                ring.remapped = Some((range, counter));
            } else {
                tracker.heap.map(&mut state.timeline, range, counter);
            }
        }
        Kind::UnmapBegin => ring.unmapping.extend(tracker.heap.mappings.take(range)),
        Kind::Unmapped | Kind::UnmapFailed => {
            let pieces = std::mem::take(&mut ring.unmapping);
            if event.head.kind == Kind::Unmapped {
                tracker.heap.unmap(&mut state.timeline, pieces);
            } else {
                tracker.heap.keep_mapped(&mut state.timeline, pieces);
            }
            // Only now, or the peak would hold the old mapping and the new.
            if let Some((range, counter)) = ring.remapped.take() {
                tracker.heap.map(&mut state.timeline, range, counter);
            }
        }
        _ => return Err(Corrupt),
    }
    Ok(())
}
