//! The trace of an inspection: one heap graph, and one bucket that has all of its blocks.
//!
//! A group of blocks stands in for a stack. Its outer frame is named after the holder, and its inner
//! one after the type, or else after the size and the holder.

use std::fs::File;
use std::io;
use std::time::SystemTime;

use hashbrown::HashMap;

use crate::graph::{Group, InspectedHeap, Shape};
use crate::process::Process as Running;
use crate::process::core_file::CoreFile;
use crate::process::procfs;
use crate::trace::secrets::mask_command;
use crate::trace::{
    Amount, Births, Bucket, ClassCount, End, Ending, Frame, Id, Inspection, Location, LocationId,
    Names, Origin, OriginId, Peak, Process, ProcessId, Pseudo, Record, Span, StackId, Start,
    StringId, Symbol, ThreadId, Time, Writer,
};

const NO_HOLDER: &str = "no holder";
/// No thread is known to have allocated a block.
const THREAD: &str = "[unknown]";

/// What is inspected. Its command line is masked.
pub struct Subject {
    pub process: Process,
    inspection: Inspection,
    /// When its memory was as we see it.
    time: SystemTime,
}

impl Subject {
    pub fn live(running: Running) -> Self {
        let process = Process {
            pid: running.pid,
            parent_pid: procfs::parent(running.pid).unwrap_or(0),
            command: mask_command(&running.command()),
            executable: running.executable(),
            ..Process::default()
        };
        Self {
            process,
            inspection: Inspection::Live { anonymous_bytes: running.anonymous_bytes() },
            time: SystemTime::now(),
        }
    }

    /// `time` is that of its file.
    pub fn in_core(core: &CoreFile, time: SystemTime) -> Self {
        let process = Process {
            pid: core.pid,
            parent_pid: core.parent_pid,
            command: mask_command(&core.command),
            executable: core.executable.clone(),
            ..Process::default()
        };
        Self { process, inspection: Inspection::Core { signal: core.signal }, time }
    }

    pub fn write(self, heap: InspectedHeap, file: File) -> io::Result<()> {
        let InspectedHeap { graph, groups, modules } = heap;
        let since = self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let start = Start {
            version: env!("CARGO_PKG_VERSION").into(),
            unix_millis: since.as_millis() as u64,
            pid: self.process.pid,
            command: self.process.command.clone(),
            attached: true,
            sample_bytes: None,
            max_depth: 2,
        };
        let head = [
            Record::Start(start),
            Record::Inspection(self.inspection),
            Record::Process(self.process),
            Record::ThreadName(THREAD.into()),
        ];
        let (stacks, bucket) = (stacks(&groups, &graph.types), bucket(&groups));
        let end = End { time: InspectedHeap::TIME, ending: Ending::StillRunning };
        let records = (head.into_iter().chain(modules.into_iter().map(Record::Module)))
            .chain(stacks)
            .chain([Record::Bucket(bucket.into())])
            .chain(graph.into_records())
            .chain([Record::End(end)]);
        let mut writer = Writer::new(file)?;
        records.into_iter().try_for_each(|record| writer.write(&record))?;
        writer.flush()
    }
}

/// The records that define an origin for each group. `types` are the names of the ids from 1.
fn stacks(groups: &[Group], types: &[String]) -> [Record; 4] {
    let (mut names, mut locations) = (Names::default(), HashMap::new());
    let (mut frames, mut stacks) = (Vec::new(), HashMap::new());
    let mut frame = |parent: StackId, name: String| {
        let location = *locations.entry(name).or_insert_with_key(|name: &String| {
            let index = names.strings.len();
            let (id, text) = (LocationId::from_index(index), StringId::from_index(index));
            let symbol = Symbol { function: text, mangled: text, file: None, line: 0, column: 0 };
            names.strings.push(name.clone());
            names.locations.push((id, vec![symbol]));
            id
        });
        *stacks.entry(Frame { parent, location }).or_insert_with_key(|&frame| {
            frames.push(frame);
            StackId::from_index(frames.len())
        })
    };
    let origin = |Group { holder, shape, .. }: &Group| {
        let of = holder.as_ref().map_or(format!("with {NO_HOLDER}"), |it| format!("of {it}"));
        let name = match *shape {
            Shape::Type(id) => types[id.index() - 1].clone(),
            Shape::Size(size) => format!("{size} B blocks {of}"),
            Shape::SizeClass(class) => format!("{} blocks {of}", sizes_in(class)),
        };
        let holder = holder.as_deref().map_or(format!("[{NO_HOLDER}]"), str::to_owned);
        let outer = frame(StackId::ROOT, holder);
        Origin { process: ProcessId(0), thread: ThreadId(0), stack: frame(outer, name) }
    };
    let origins = groups.iter().map(origin).collect();
    [
        Record::Locations(vec![Location::Pseudo(Pseudo::Group); names.strings.len()]),
        Record::Frames(frames),
        Record::Origins(origins),
        Record::Names(names),
    ]
}

/// `4-8 KiB`, for a size class above 256 bytes.
fn sizes_in(class: usize) -> String {
    let (unit, low) = (["B", "KiB", "MiB", "GiB"][(class - 1) / 10], 1 << ((class - 1) % 10));
    format!("{low}-{} {unit}", 2 * low)
}

fn bucket(groups: &[Group]) -> Bucket {
    let origins = || (0..).map(OriginId).zip(groups);
    let births =
        origins().map(|(origin, it)| Births { origin, born: it.amount, died: Amount::ZERO });
    let sizes = origins().flat_map(|(origin, group)| {
        let counts = (0..).zip(group.sizes).filter(|it| it.1 > 0);
        counts.map(move |(class, count)| ClassCount { origin, class, count })
    });
    let live = groups.iter().map(|it| it.amount).sum();
    let peak = |process| Peak { process, time: Time(0), live, corrections: Vec::new() };
    Bucket {
        span: Span { start: Time(0), end: InspectedHeap::TIME },
        births: births.collect(),
        sizes: sizes.collect(),
        peaks: vec![peak(Some(ProcessId(0))), peak(None)],
        ..Bucket::default()
    }
}
