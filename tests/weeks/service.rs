//! A simulated service. It drives the collector's real bookkeeping, with a clock that does not wait.
//!
//! It serves requests, keeps sessions for a minute, evicts from a cache at random, leaks a little,
//! has one burst that is its peak, and forks short-lived children. A seed fixes all of that.

use std::collections::VecDeque;

use heaptrace_collector::aging::{BucketCloser, CounterId, Heap, Schedule, Timeline};
use heaptrace_collector::trace::*;

/// The width of a bucket, once a recording is a minute old.
pub const TICK: Time = Time::from_millis(500);

const CALLERS: u32 = 8;
const CHILD_STACKS: usize = 10;
const SESSION_TICKS: u64 = 120;

/// The first stacks. All others are request handlers.
const FUNCTIONS: [&str; 4] = ["load_config", "leak", "burst", "cache_put"];

#[derive(Clone, Copy)]
pub struct Shape {
    pub ticks: u64,
    pub stacks: usize,
    pub requests_per_tick: usize,
    pub cache_entries: usize,
    pub ticks_per_child: u64,
    pub ticks_per_snapshot: u64,
}

struct Image {
    heap: Heap,
    counters: Vec<Option<CounterId>>,
    last_tick: u64,
}

pub struct Service {
    shape: Shape,
    timeline: Timeline,
    closer: BucketCloser,
    /// The main process, and then its children.
    images: Vec<Image>,
    records: Vec<Record>,
    processes: u32,
    origins: u32,
    random: u64,
    /// When each ends, and its address.
    sessions: VecDeque<(u64, u64)>,
    tick: u64,
}

/// Each kind of block has addresses of its own.
fn address(area: u64, slot: u64) -> u64 {
    (area << 36) + slot * 64
}

impl Service {
    pub fn new(shape: Shape) -> Self {
        let mut service = Self {
            shape,
            timeline: Timeline::new(Schedule::new(None), None),
            closer: BucketCloser::default(),
            images: Vec::new(),
            records: definitions(shape.stacks as u32),
            processes: 0,
            origins: 0,
            random: 1,
            sessions: VecDeque::new(),
            tick: 0,
        };
        service.start_process(u64::MAX);
        service.allocate(0, 0, address(1, 0), 1 << 20);
        service
    }

    /// The records of the next half second, or `None` after the end.
    pub fn step(&mut self) -> Option<Vec<Record>> {
        let (tick, shape) = (self.tick, self.shape);
        if tick > shape.ticks {
            return None;
        }
        self.tick += 1;
        self.advance(Time(tick * TICK.0));
        if tick == shape.ticks {
            self.finish();
            return Some(std::mem::take(&mut self.records));
        }
        if tick % shape.ticks_per_snapshot == shape.ticks_per_snapshot - 1 {
            self.snapshot(tick / shape.ticks_per_snapshot + 1);
        }
        self.run_children();
        (0..shape.requests_per_tick).for_each(|_| self.request());
        while let Some((_, at)) = self.sessions.pop_front_if(|(end, _)| *end <= tick) {
            self.images[0].heap.free(&mut self.timeline, at);
        }
        for _ in 0..4 {
            let slot = self.below(shape.cache_entries as u64);
            let size = 100 + self.below(400);
            self.allocate(0, 3, address(2, slot), size);
        }
        if tick % 20 == 0 {
            self.allocate(0, 1, address(3, tick / 20), 4096);
        }
        match tick.wrapping_sub(shape.ticks * 2 / 5) {
            0 => self.allocate(0, 2, address(4, 0), 1 << 30),
            3 => self.images[0].heap.free(&mut self.timeline, address(4, 0)),
            _ => {}
        }
        self.timeline.open.resident = vec![(ProcessId(0), (1 << 28) + tick * 200)];
        Some(std::mem::take(&mut self.records))
    }

    /// A few handlers get most requests.
    fn request(&mut self) {
        let handlers = (self.shape.stacks - FUNCTIONS.len()) as u64;
        let among = self.below(handlers) + 1;
        let stack = FUNCTIONS.len() + self.below(among) as usize;
        let size = (32 << (stack % 6)) + self.below(32);
        if stack.is_multiple_of(10) {
            let at = self.sessions.back().map_or(0, |&(_, last)| last + 64) % (1 << 20);
            self.sessions.push_back((self.tick + SESSION_TICKS, address(5, 0) + at));
            self.allocate(0, stack, address(5, 0) + at, size);
        } else {
            self.allocate(0, stack, address(6, 0), size);
            self.advance(Time(self.timeline.now().0 + 20_000));
            self.images[0].heap.free(&mut self.timeline, address(6, 0));
        }
    }

    /// A child lives up to two seconds, and leaves one block behind.
    fn run_children(&mut self) {
        while let Some(index) = self.images.iter().position(|it| it.last_tick < self.tick) {
            let mut child = self.images.remove(index);
            (1..CHILD_STACKS as u64)
                .for_each(|slot| child.heap.free(&mut self.timeline, slot * 64));
            self.closer.end_process(&mut self.timeline, child.heap, Ending::Exited(0));
        }
        if self.tick.is_multiple_of(self.shape.ticks_per_child) {
            let last_tick = self.tick + self.below(4);
            self.start_process(last_tick);
            for slot in 0..CHILD_STACKS {
                let size = 1000 + self.below(9000);
                self.allocate(
                    self.images.len() - 1,
                    FUNCTIONS.len() + slot,
                    slot as u64 * 64,
                    size,
                );
            }
            self.images.iter_mut().for_each(|image| image.heap.flush(&mut self.timeline));
        }
    }

    fn start_process(&mut self, last_tick: u64) {
        self.records.push(Record::Process(Process {
            pid: 100 + self.processes,
            parent_pid: 100,
            command: vec!["service".into()],
            executable: "/srv/service".into(),
            start: self.timeline.now(),
            forked: self.processes > 0,
            merged: 0,
        }));
        let heap = Heap::new(ProcessId(self.processes));
        self.images.push(Image { heap, counters: Vec::new(), last_tick });
        self.processes += 1;
    }

    fn allocate(&mut self, image: usize, stack: usize, address: u64, size: u64) {
        let Image { heap, counters, .. } = &mut self.images[image];
        counters.resize(counters.len().max(stack + 1), None);
        let counter = *counters[stack].get_or_insert_with(|| {
            let stack = StackId(CALLERS + 1 + stack as u32);
            let origin = Origin { process: heap.process, thread: ThreadId(0), stack };
            match self.records.last_mut() {
                Some(Record::Origins(origins)) => origins.push(origin),
                _ => self.records.push(Record::Origins(vec![origin])),
            }
            self.origins += 1;
            heap.counters.add(OriginId(self.origins - 1), origin.thread)
        });
        heap.allocate(&mut self.timeline, address, size, counter);
    }

    /// With a graph of the sessions alone.
    fn snapshot(&mut self, number: u64) {
        let time = self.timeline.split();
        self.advance(time);
        let (id, name) = (format!("s{number:012x}"), format!("snapshot-{number}"));
        let Image { heap, counters, .. } = &self.images[0];
        // Some of these origins are younger than children, so a rollup gives them other numbers.
        let origins = counters.iter().flatten().map(|&counter| heap.counters.origin(counter));
        let pinned: Vec<_> = origins.zip(1000..).collect();
        self.records.push(Record::Resident(Box::new(Resident {
            process: heap.process,
            snapshot: Some(time),
            has_unknown_blocks: false,
            parts: ResidentParts { heap: number << 20, ..ResidentParts::default() },
            untouched: pinned[pinned.len() - 3..].to_vec(),
            pinned,
        })));
        self.records.push(Record::Snapshot(Snapshot { id, name, time }));

        let mut blocks: Vec<_> = heap.blocks.iter().filter(|it| it.0 >= address(5, 0)).collect();
        blocks.sort_by_key(|&(address, _)| address);
        let (mut graph, mut live) = (Graph::default(), Amount::ZERO);
        for (address, block) in blocks {
            let (size, born, origin) =
                (block.size, block.born, heap.counters.origin(block.counter));
            graph.nodes.push(Node { address, size, born, origin, type_id: TypeId::UNKNOWN });
            graph.ids.push(address);
            live += Amount { count: 1, bytes: size };
        }
        let (process, reason, snapshot) = (heap.process, GraphReason::Requested, Some(time));
        let info = GraphInfo {
            process,
            time,
            reason,
            snapshot,
            live,
            pause_nanos: 0,
            blind_spots: vec![],
        };
        self.records.extend(PackedGraph::new(info, &graph).into_records());
    }

    fn finish(&mut self) {
        for image in self.images.drain(..) {
            self.closer.end_process(&mut self.timeline, image.heap, Ending::Exited(0));
        }
        let end = End { time: self.timeline.now(), ending: Ending::Exited(0) };
        self.records.extend(self.closer.close_bucket(&mut self.timeline, std::iter::empty()));
        self.records.push(Record::End(end));
    }

    fn advance(&mut self, time: Time) {
        if !self.timeline.advance(time) {
            let heaps = self.images.iter_mut().map(|image| &mut image.heap);
            self.records.extend(self.closer.close_bucket(&mut self.timeline, heaps));
        }
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) % limit
    }
}

/// A chain of callers, and under it one function for each stack.
fn definitions(stacks: u32) -> Vec<Record> {
    let ids = || 0..CALLERS + stacks;
    let name = |id: u32| match id.checked_sub(CALLERS) {
        None => format!("serve_{id}"),
        Some(stack) => {
            FUNCTIONS.get(stack as usize).map_or(format!("handle_{stack}"), |&it| it.into())
        }
    };
    let location =
        |id| Location::Code { module: ModuleId(0), address: u64::from(id) * 64, guessed: false };
    let frame = |id: u32| Frame { parent: StackId(id.min(CALLERS)), location: LocationId(id) };
    let symbol = |id| {
        let (function, file) = (StringId(id), Some(StringId(CALLERS + stacks)));
        (
            LocationId(id),
            vec![Symbol { function, mangled: function, file, line: id + 1, column: 0 }],
        )
    };
    vec![
        Record::Start(Start { pid: 100, command: vec!["service".into()], ..Start::default() }),
        Record::ThreadName("service".into()),
        Record::Module(Module { path: "/srv/service".into(), build_id: vec![1] }),
        Record::Locations(ids().map(location).collect()),
        Record::Frames(ids().map(frame).collect()),
        Record::Names(Names {
            strings: ids().map(name).chain(["service.c".into()]).collect(),
            locations: ids().map(symbol).collect(),
            modules: vec![(ModuleId(0), DebugInfo::Lines)],
        }),
    ]
}
