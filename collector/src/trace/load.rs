//! Loads a trace record by record. Each record is checked first, and the first bad one ends the load.

use std::fs::File;
use std::io::Read;

use anyhow::{Result, bail, ensure};

use super::backing::Backing;
use super::file::Place;
use super::{
    Bucket, Chunk, Id, LIFETIME_LIMITS, Location, Names, PackedGraph, Reader, Record, SIZE_CLASSES,
    StackId, Stop, Time, Trace,
};

impl Trace {
    /// Loads all that the file holds now. `file` has the bytes that `reader` reads; unless it is
    /// a plain file, the whole trace is kept in memory.
    pub fn load(reader: &mut Reader<impl Read>, file: Option<File>) -> Result<Self> {
        let mut trace = match reader.next_record() {
            Ok(Record::Start(start)) => Self::new(start),
            Ok(_) => bail!("it is damaged: its first record is missing"),
            Err(Stop::EndOfFile) => bail!("it is cut off before its first record"),
            Err(Stop::Damaged { cause, .. }) => bail!("it is damaged at its start: {cause}"),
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
                Err(Stop::EndOfFile) => return,
                Ok(Err(error)) => (reader.offset(), error.to_string()),
                Err(Stop::Damaged { offset, cause }) => (offset, cause),
            };
            self.damage = Some(format!("{cause} near byte {offset}"));
        }
    }

    /// Adds a record that is not from the trace's file, and keeps it in memory.
    pub fn add(&mut self, record: Record) -> Result<()> {
        self.add_from(record, None)
    }

    fn add_from(&mut self, mut record: Record, place: Option<Place>) -> Result<()> {
        self.numbering.apply(&mut record);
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
                    defined(match location {
                        Location::Code { module, .. } => self.modules.has(module),
                        Location::Generated { process, .. } => self.processes.has(process),
                        Location::Pseudo(_) => true,
                    })?;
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
                    defined(self.processes.has(origin.process) && self.threads.has(origin.thread))?;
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
                defined(self.processes.has(end.process))?;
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
                self.graphs
                    .push(PackedGraph { info, parts: std::mem::take(&mut self.graph_parts) });
            }
            Record::Earlier(earlier) => self.earlier.push(earlier),
            Record::Notice(notice) => self.notices.push(notice),
            Record::Snapshot(snapshot) => self.snapshots.push(snapshot),
            Record::Resident(resident) => {
                let mut sites = resident.pinned.iter().chain(&resident.untouched);
                defined(self.processes.has(resident.process))?;
                defined(sites.all(|&(origin, _)| self.origins.has(origin)))?;
                self.resident.push(*resident);
            }
            Record::OwnPeaks(peaks) => {
                defined(self.processes.has(peaks.process))?;
                defined(peaks.origins.iter().all(|it| self.origins.has(it.origin)))?;
                self.own_peaks.push(peaks);
            }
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

    fn check_bucket(&self, bucket: &Bucket) -> Result<()> {
        let previous = self.buckets.last().map_or(Time(0), |bucket| bucket.span.end);
        let span = bucket.span;
        ensure!(previous <= span.start && span.start < span.end, "buckets are out of order");
        self.check_chunks(&bucket.deaths)?;
        for (tallies, classes) in
            [(&bucket.sizes, SIZE_CLASSES), (&bucket.lifetimes, LIFETIME_LIMITS.len())]
        {
            defined(tallies.iter().all(|tally| {
                self.origins.has(tally.origin) && usize::from(tally.class) < classes
            }))?;
        }
        let corrections = bucket.peaks.iter().flat_map(|peak| &peak.corrections);
        let mut origins = (bucket.births.iter().map(|births| births.origin))
            .chain(bucket.variances.iter().map(|variance| variance.origin))
            .chain(corrections.map(|share| share.origin));
        let mut processes = (bucket.resident.iter().chain(&bucket.lost).map(|&(id, _)| id))
            .chain(bucket.peaks.iter().filter_map(|peak| peak.process));
        defined(
            origins.all(|id| self.origins.has(id)) && processes.all(|id| self.processes.has(id)),
        )
    }

    fn check_chunks(&self, chunks: &[Chunk]) -> Result<()> {
        ensure!(chunks.iter().all(|chunk| chunk.born.start < chunk.born.end), "a span is empty");
        defined(
            chunks
                .iter()
                .all(|chunk| self.origins.has(chunk.origin) && self.types.has(chunk.type_id)),
        )
    }
}

fn defined(known: bool) -> Result<()> {
    ensure!(known, "a record uses an undefined id");
    Ok(())
}
