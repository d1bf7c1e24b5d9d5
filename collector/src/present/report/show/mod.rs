//! One site in full: its figures, source, history, sizes, lifetimes and stacks.

mod charts;
mod source;
mod stacks;

use anyhow::{Result, bail};
use serde::Serialize;

use super::header::{self, figure, moment};
use super::heap::held_by::HeldBy;
use super::places::place;
use super::site_table::{self, Side};
use super::{json, warnings};
use crate::analysis::{Histograms, Metric, RankedSite, Selection, SiteId, Trend};
use crate::present::terminal::units::{self, percent};
use crate::present::terminal::{Page, Tone, text};
use crate::trace::{LIFETIME_LIMITS, OriginId};

pub struct Details<'s> {
    selection: &'s Selection<'s>,
    site: RankedSite,
    held_by: HeldBy,
}

#[derive(Serialize)]
struct Json<'a> {
    schema: u32,
    complete: bool,
    warnings: Vec<String>,
    sample_bytes: Option<u64>,
    site: json::Site<'a>,
    sizes: Vec<SizeClass>,
    lifetimes: Vec<LifetimeClass>,
    stacks: Vec<Stack<'a>>,
}

#[derive(Serialize)]
struct SizeClass {
    up_to_bytes: Option<u64>,
    count: u64,
}

#[derive(Serialize)]
struct LifetimeClass {
    below_ns: Option<u64>,
    count: u64,
}

#[derive(Serialize)]
struct Stack<'a> {
    frames: Vec<json::Frame<'a>>,
    #[serde(flatten)]
    numbers: json::Numbers,
}

impl<'s> Details<'s> {
    pub fn new(selection: &'s Selection<'s>, id: SiteId) -> Result<Self> {
        let held_by = HeldBy::new(selection, Some(id));
        let older = held_by.older(id).map(|live| RankedSite::without_history(id, live));
        let Some(site) = older.or_else(|| selection.sites().into_iter().find(|it| it.id == id))
        else {
            bail!("site {} has no blocks that pass the filters", id.number());
        };
        Ok(Self { selection, site, held_by })
    }

    fn has(&self, origin: OriginId) -> bool {
        self.selection.profile.sites().of_origin[origin] == self.site.id
    }

    fn histograms(&self) -> Histograms {
        self.selection.histograms(1, |origin| self.has(origin).then_some(0)).remove(0)
    }

    pub fn write(&self, page: &mut Page, stacks: usize, all_frames: bool) {
        let (selection, profile) = (self.selection, self.selection.profile);
        let call = profile.naming_call(self.site.id);
        let name = text::short_function(&call.function, 200);
        let title = format!("site #{}", self.site.id.number());
        page.field(&title, Tone::Strong, &format!("{name}  {}", place(profile, call)));
        header::conditions(page, selection);
        if self.held_by.older(self.site.id).is_some() {
            return self.write_older(page);
        }
        self.figures(page);
        header::ended_earlier(page, selection);
        self.held_by.write(page, self.site.id);
        warnings::write(page, selection.trace, &selection.coverage());
        let helpers = profile.sites().all[self.site.id].helpers().iter().rev();
        source::write(page, profile, call, helpers.map(|&id| &profile.calls[id]));
        charts::history(page, selection, self.site.figures.peak.bytes, |origin| self.has(origin));
        charts::histograms(page, selection, &self.histograms(), self.site.figures.live.count);
        stacks::write(page, selection, &self.stacks(all_frames), stacks, all_frames);
    }

    fn write_older(&self, page: &mut Page) {
        let live = self.site.figures.live;
        let (bytes, blocks) = (units::bytes(live.bytes), units::counted(live.count, "block"));
        page.field("live", Tone::Faint, &format!("{bytes} in {blocks} in the heap graph"));
        self.held_by.write(page, self.site.id);
        let note = "these blocks are older than the recording, so they have no stacks or history, \
                    and their sizes are the allocator's; `retainers` lists all their holders";
        page.field("note", Tone::Warning, note);
    }

    fn stacks(&self, all_frames: bool) -> Vec<stacks::Stack> {
        stacks::ranked(self.selection, |origin| self.has(origin), all_frames)
    }

    fn figures(&self, page: &mut Page) {
        let (selection, RankedSite { figures, over_time, .. }) = (self.selection, &self.site);
        let sample = selection.sample_bytes();
        let bytes = |metric| figure(figures.estimate(metric, sample), units::bytes);
        let (tone, trend) = match over_time.trend {
            Trend::Growing => {
                let rate = site_table::detail(selection, &self.site, Side::Growth);
                let note = site_table::note(&self.site, Side::Growth);
                (Tone::Bad, [Some(format!("growing, {rate}")), note])
            }
            Trend::Steady => {
                let since = site_table::detail(selection, &self.site, Side::Steady);
                (Tone::Faint, [Some(format!("steady {since}")), None])
            }
            Trend::Transient => (Tone::Faint, [Some("transient".into()), None]),
        };
        page.field("trend", tone, &trend.into_iter().flatten().collect::<Vec<_>>().join("; "));
        let peak = figure(figures.peak_estimate(sample), units::bytes);
        let share = percent(figures.peak.bytes, selection.total.peak.bytes);
        page.field("peak", Tone::Faint, &format!("{peak}, {share} of the peak"));
        let blocks = header::blocks(figures.estimate(Metric::LiveCount, sample));
        let live = format!("{} in {blocks} {}", bytes(Metric::LiveBytes), moment(selection));
        page.field("live", Tone::Faint, &live);
        let count = figure(figures.estimate(Metric::Allocations, sample), units::count);
        let noun = if figures.allocated.count == 1 { "allocation" } else { "allocations" };
        let all = format!("{} in {count} {noun}", bytes(Metric::AllocatedBytes));
        page.field("in all", Tone::Faint, &all);

        let trace = selection.trace;
        let mut threads = selection.sum_by(|id| self.has(id).then(|| trace.origins[id].thread));
        threads.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.allocated.count));
        let mut names: Vec<_> = (threads.iter().take(5))
            .map(|(id, sum)| {
                let share = percent(sum.allocated.count, figures.allocated.count);
                format!("{} {share}", trace.threads[*id])
            })
            .collect();
        names.extend((threads.len() > 5).then(|| format!("{} more", threads.len() - 5)));
        if trace.threads.len() > 1 {
            page.field("threads", Tone::Faint, &names.join(", "));
        }
    }

    pub fn json(&self, stacks: usize) -> impl Serialize {
        let (selection, profile) = (self.selection, self.selection.profile);
        let coverage = selection.coverage();
        let Histograms { sizes, lifetimes } = self.histograms();
        let size = |(class, &count): (usize, &u64)| SizeClass {
            up_to_bytes: (class + 1 < sizes.len()).then(|| 1 << class),
            count,
        };
        let lifetime =
            |(limit, count)| LifetimeClass { below_ns: (limit < u64::MAX).then_some(limit), count };
        let stack = |stack: stacks::Stack| Stack {
            frames: (profile.calls.stack(stack.id))
                .map(|id| json::Frame::new(profile, &profile.calls[id]))
                .collect(),
            numbers: json::Numbers::new(&stack.figures, selection.sample_bytes()),
        };
        let lifetimes = LIFETIME_LIMITS.into_iter().zip(lifetimes).map(lifetime);
        Json {
            schema: json::SCHEMA,
            complete: coverage.complete,
            warnings: warnings::sentences(selection.trace, &coverage),
            sample_bytes: selection.sample_bytes(),
            site: json::Site::new(selection, &self.site),
            sizes: sizes.iter().enumerate().map(size).filter(|it| it.count > 0).collect(),
            lifetimes: lifetimes.filter(|it| it.count > 0).collect(),
            stacks: self.stacks(true).into_iter().take(stacks).map(stack).collect(),
        }
    }
}
