//! Loads a trace record by record. Each record is checked first, and the first bad one ends the load.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;

use anyhow::{Result, bail, ensure};

use super::backing::Backing;
use super::file::Position;
use super::{
    Bucket, Chunk, ClassCount, Id, LIFETIME_LIMITS, Location, Names, PackedGraph, ReadStop, Reader,
    Record, SIZE_CLASSES, StackId, Time, Trace,
};

impl Trace {
    /// Loads all that the file holds now. `file` has the bytes that `reader` reads; unless it is
    /// a plain file, the whole trace is kept in memory.
    pub fn load(reader: &mut Reader<impl Read>, file: Option<File>) -> Result<Self> {
        let mut trace = match reader.next_record() {
            Ok(Record::Start(start)) => Self::new(start),
            Ok(_) => bail!("it is damaged: its first record is missing"),
            Err(ReadStop::EndOfFile) => bail!("it is cut off before its first record"),
            Err(ReadStop::Damaged { cause, .. }) => bail!("it is damaged at its start: {cause}"),
        };
        trace.backing = Backing::new(file);
        trace.catch_up(reader);
        Ok(trace)
    }

    /// Adds what has been written since the last call.
    pub fn catch_up(&mut self, reader: &mut Reader<impl Read>) {
        while self.damage.is_none() {
            let added = reader.next_record().map(|it| self.add_from(it, Some(reader.place())));
            let (offset, cause) = match added {
                Ok(Ok(())) => continue,
                Err(ReadStop::EndOfFile) => return,
                Ok(Err(error)) => (reader.offset(), error.to_string()),
                Err(ReadStop::Damaged { offset, cause }) => (offset, cause),
            };
            self.damage = Some(format!("{cause} near byte {offset}"));
        }
    }

    /// Adds a record that is not from the trace's file, and keeps it in memory.
    pub fn add(&mut self, record: Record) -> Result<()> {
        self.add_from(record, None)
    }

    fn add_from(&mut self, mut record: Record, place: Option<Position>) -> Result<()> {
        self.numbering.apply(&mut record);
        // A graph's process may have been merged away, which is no damage.
        if !matches!(record, Record::Graph(_)) {
            self.check_processes_and_origins(&mut record)?;
        }
        match record {
            Record::Start(_) => bail!("the first record is repeated"),
            Record::Process(process) => {
                self.processes.push(process);
                self.process_ends.push(None);
            }
            Record::ThreadName(name) => _ = self.threads.push(name),
            Record::Module(module) => {
                self.modules.push(module);
                self.debug_info.push(None);
            }
            Record::Locations(locations) => {
                for location in locations {
                    if let Location::Code { module, .. } = location {
                        defined(self.modules.has(module))?;
                    }
                    self.locations.push(location);
                    self.symbols.push(None);
                }
            }
            Record::Frames(frames) => {
                for frame in frames {
                    defined(self.frames.has(frame.parent) && self.locations.has(frame.location))?;
                    self.frames.push(frame);
                }
            }
            Record::Origins(origins) => {
                for origin in origins {
                    defined(self.threads.has(origin.thread))?;
                    defined(self.frames.has(origin.stack) && origin.stack != StackId::ROOT)?;
                    self.origins.push(origin);
                }
            }
            Record::Names(names) => self.add_names(names)?,
            Record::Bucket(bucket) => {
                self.check_bucket(&bucket)?;
                self.buckets.push(bucket, self.origins.len(), &mut self.backing, place);
            }
            Record::ProcessEnd(end) => {
                self.check_chunks(&end.live)?;
                let process = end.process;
                self.process_ends[process] = Some(end);
            }
            Record::Types(names) => names.into_iter().for_each(|name| _ = self.types.push(name)),
            Record::GraphPart(part) => {
                let bytes = part.size();
                self.graph_parts.push(self.backing.store(part, bytes, place));
            }
            Record::Graph(info) => {
                // A graph can arrive after a rollup has merged its process with others.
                let is_own =
                    self.processes.get(info.process.index()).is_some_and(|it| it.merged == 0);
                if let (false, Some(rollup)) = (is_own, &mut self.rollup) {
                    rollup.dropped_graphs = rollup.dropped_graphs.saturating_add(1);
                    self.graph_parts.clear();
                    return Ok(());
                }
                defined(is_own)?;
                let parts = std::mem::take(&mut self.graph_parts);
                self.graphs.push(PackedGraph { info, parts });
            }
            Record::Earlier(earlier) => self.earlier.push(earlier),
            Record::Inspection(inspection) => self.inspection = Some(inspection),
            Record::Notice(notice) => self.notices.push(notice),
            Record::Snapshot(snapshot) => self.snapshots.push(snapshot),
            Record::TreeResident(tree) => self.tree_resident.push(*tree),
            Record::Resident(resident) => self.resident.push(*resident),
            Record::OwnPeaks(peaks) => self.own_peaks.push(peaks),
            Record::Limit(event) => self.limit.add(event),
            Record::Highs(highs) => self.highs.push(highs),
            Record::Skip { .. } => {}
            Record::Rollup(rollup) => self.rollup = Some(rollup),
            Record::End(end) => self.end = Some(end),
        }
        Ok(())
    }

    fn add_names(&mut self, names: Names) -> Result<()> {
        for string in names.strings {
            self.strings.push(string);
        }
        for (location, symbols) in names.locations {
            let mut strings = symbols.iter().flat_map(|symbol| {
                [symbol.function, symbol.mangled].into_iter().chain(symbol.file)
            });
            defined(self.locations.has(location) && strings.all(|id| self.strings.has(id)))?;
            self.symbols[location] = Some(symbols);
        }
        for (module, debug_info) in names.modules {
            defined(self.modules.has(module))?;
            self.debug_info[module] = Some(debug_info);
        }
        Ok(())
    }

    fn check_processes_and_origins(&self, record: &mut Record) -> Result<()> {
        let known = Cell::new(true);
        let require = |is_known: bool| known.set(known.get() & is_known);
        record.renumber(|id| require(self.processes.has(*id)), |id| require(self.origins.has(*id)));
        defined(known.get())
    }

    fn check_bucket(&self, bucket: &Bucket) -> Result<()> {
        let previous = self.buckets.last().map_or(Time(0), |bucket| bucket.span.end);
        let span = bucket.span;
        ensure!(previous <= span.start && span.start < span.end, "buckets are out of order");
        self.check_chunks(&bucket.deaths)?;
        let below =
            |tallies: &[ClassCount], end| tallies.iter().all(|it| usize::from(it.class) < end);
        defined(below(&bucket.sizes, SIZE_CLASSES))?;
        defined(below(&bucket.lifetimes, LIFETIME_LIMITS.len()))
    }

    fn check_chunks(&self, chunks: &[Chunk]) -> Result<()> {
        ensure!(chunks.iter().all(|chunk| chunk.born.start < chunk.born.end), "a span is empty");
        defined(chunks.iter().all(|chunk| self.types.has(chunk.type_id)))
    }
}

fn defined(known: bool) -> Result<()> {
    ensure!(known, "a record uses an undefined id");
    Ok(())
}
