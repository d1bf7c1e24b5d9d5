//! Which of a process's pages are resident. The process need not be stopped, nor ptrace allowed.

use std::ops::Range;

use super::live_source::LiveSource;
use super::maps::{Mapping, page_size};
use super::page_map::{self, BATCH, EXCLUSIVE, GUARD, PRESENT, PageMap, PageRuns, SWAPPED};
use super::procfs;

/// Reading the page map takes time by the size of a mapping, however empty. So a larger mapping is
/// skipped if its size is over `EMPTIEST` times what is resident.
const ALWAYS_READ: u64 = 4 << 30;
const EMPTIEST: u64 = 64;

/// A mapping, and what of it is resident.
#[derive(Default)]
pub struct Area {
    pub mapping: Mapping,
    pub resident: u64,
    /// It was made with `MAP_NORESERVE`.
    pub unreserved: bool,
    /// Its first page is closed with `MADV_GUARD_INSTALL`, as in a stack from glibc 2.42.
    pub starts_with_guard: bool,
    /// It is known to be one call's mapping or one variable, and not several that were merged.
    pub is_undivided: bool,
    shares_pages: bool,
    has_swap: bool,
    pss: u64,
    /// The resident pages. `None` if not read.
    runs: Option<PageRuns>,
}

/// In the order of their addresses. `None` if the process is gone or closed to us, or if `go_on`
/// says no.
pub fn areas(pid: u32, go_on: impl Fn() -> bool) -> Option<(Vec<Area>, LiveSource)> {
    let (tid, mut areas) = read_smaps(pid)?;
    let mut page_map = PageMap::open(tid);
    page_map.file.as_ref()?;
    for area in areas.iter_mut().filter(|area| area.is_worth_reading()) {
        area.read_runs(&mut page_map, &go_on)?;
    }
    Some((areas, LiveSource::open(tid)))
}

/// What a process adds to a sum over several.
pub struct Footprint {
    /// One of its threads that is alive.
    pub thread: u32,
    /// Its resident bytes, each page divided by the number of processes that have it.
    pub pss: u64,
    /// The mappings in which it may have inherited blocks.
    pub private: Vec<Range<u64>>,
}

impl Footprint {
    pub fn of(pid: u32) -> Option<Self> {
        let (thread, areas) = read_smaps(pid)?;
        let private = areas.iter().filter(|it| it.may_have_blocks() && !it.mapping.shared);
        let private = private.map(|it| it.mapping.range.clone()).collect();
        Some(Self { thread, pss: areas.iter().map(|it| it.pss).sum(), private })
    }
}

/// With the thread that showed them: a main thread that has exited shows no memory.
fn read_smaps(pid: u32) -> Option<(u32, Vec<Area>)> {
    let smaps = |tid| Some((tid, procfs::read(tid, "smaps").filter(|text| !text.is_empty())?));
    let (tid, text) = smaps(pid).or_else(|| procfs::thread_ids(pid).into_iter().find_map(smaps))?;
    Some((tid, parse(&text)))
}

fn parse(smaps: &str) -> Vec<Area> {
    let mut areas: Vec<Area> = Vec::new();
    for line in smaps.lines() {
        let (key, value) = line.split_once(' ').unwrap_or_default();
        let bytes = || value.trim_end_matches("kB").trim().parse::<u64>().unwrap_or(0) << 10;
        match (key, areas.last_mut()) {
            ("Rss:", Some(area)) => area.resident = bytes(),
            ("Shared_Clean:" | "Shared_Dirty:", Some(area)) => area.shares_pages |= bytes() > 0,
            ("Pss:", Some(area)) => area.pss = bytes(),
            ("Swap:", Some(area)) => area.has_swap = bytes() > 0,
            ("VmFlags:", Some(area)) => area.unreserved = value.split(' ').any(|it| it == "nr"),
            _ if key.ends_with(':') => {}
            _ => areas
                .extend(Mapping::parse(line).map(|mapping| Area { mapping, ..Area::default() })),
        }
    }
    areas
}

impl Area {
    pub fn size(&self) -> u64 {
        self.mapping.range.end - self.mapping.range.start
    }

    fn is_worth_reading(&self) -> bool {
        self.may_have_blocks() && self.resident < self.size()
    }

    fn may_have_blocks(&self) -> bool {
        (self.mapping.is_anonymous() || self.mapping.name == "[heap]")
            && self.resident > 0
            && self.size() <= ALWAYS_READ.max(self.resident * EMPTIEST)
    }

    fn read_runs(&mut self, page_map: &mut PageMap, go_on: &impl Fn() -> bool) -> Option<()> {
        let wanted = if self.shares_pages { PRESENT } else { PRESENT | EXCLUSIVE };
        let mut runs = PageRuns::default();
        for batch in page_map::pieces(self.mapping.range.clone(), BATCH * page_size()) {
            go_on().then_some(())?;
            let flags = page_map.flags(&batch)?;
            if batch.start == self.mapping.range.start {
                let guard = if self.has_swap { GUARD } else { GUARD | SWAPPED };
                self.starts_with_guard = flags[0] & guard != 0;
            }
            let is_wanted = |flags| flags & wanted == wanted;
            page_map::runs(batch.start, flags, is_wanted).for_each(|run| runs.push(run));
        }
        self.runs = Some(runs);
        Some(())
    }

    /// The first resident page from `address` on, if that is known.
    pub fn next_resident(&self, address: u64) -> Option<u64> {
        match &self.runs {
            None => (self.resident == self.size() && self.mapping.range.contains(&address))
                .then_some(address),
            Some(PageRuns(runs)) => {
                let (run, _) = runs.get(runs.partition_point(|it| it.0.end <= address))?;
                Some(run.start.max(address)).filter(|it| self.mapping.range.contains(it))
            }
        }
    }

    /// Cuts it in two at `address`, and returns the part below.
    pub fn take_below(&mut self, address: u64) -> Self {
        let range = self.mapping.range.start..address;
        let resident = self.resident_in(&range).min(self.resident);
        let runs = self.runs.as_mut().map(|PageRuns(runs)| {
            let below = runs[..runs.partition_point(|it| it.0.start < address)].to_vec();
            runs.drain(..below.partition_point(|it| it.0.end <= address));
            PageRuns(below)
        });
        let below =
            Self { mapping: Mapping { range, ..self.mapping.clone() }, resident, runs, ..*self };
        (self.mapping.range.start, self.starts_with_guard) = (address, false);
        self.resident -= resident;
        below
    }

    /// How many bytes of `range` are resident here. Without the page map, that is its even share.
    pub fn resident_in(&self, range: &Range<u64>) -> u64 {
        let own = &self.mapping.range;
        let (start, end) = (range.start.max(own.start), range.end.min(own.end));
        match &self.runs {
            _ if start >= end => 0,
            None if self.resident == self.size() => end - start,
            None => ((end - start) as f64 * self.resident as f64 / self.size() as f64) as u64,
            Some(runs) => runs.bytes_in(&(start..end)),
        }
    }
}
