//! One site in full, or all that lies below a function: its figures, source, history, sizes, lifetimes and stacks.

mod charts;
mod source;
mod stacks;

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::Serialize;

use super::header::moment;
use super::heap::held_by::HeldBy;
use super::json::object;
use super::places::place;
use super::{header, json, site_table, warnings};
use crate::analysis::{
    Below, CallId, Figures, Histograms, Metric, RankedSite, Ranking, Selection, Subject, Trend,
};
use crate::present::report::numbers::{self, amount};
use crate::present::terminal::{Page, Tone, counted, percent, text};
use crate::trace::{LIFETIME_LIMITS, OriginId, ThreadId};

pub struct Details<'s> {
    selection: &'s Selection<'s>,
    /// With `below`, the leading site there.
    site: RankedSite,
    below: Option<Below>,
    held_by: HeldBy,
}

/// The most sites that are listed below a function, and the most whose holders are named.
const SITES: usize = 8;
const HELD_SITES: usize = 3;

impl<'s> Details<'s> {
    pub fn new(selection: &'s Selection<'s>, Subject { site: id, below }: Subject) -> Result<Self> {
        let held_by = HeldBy::new(selection, below.is_none().then_some(id));
        let older = held_by.older(id).map(|live| RankedSite::without_history(id, live));
        let Some(site) = older.or_else(|| selection.sites().into_iter().find(|it| it.id == id))
        else {
            bail!("site {} has no blocks that pass the filters", id.number());
        };
        Ok(Self { selection, site, below, held_by })
    }

    fn has(&self, origin: OriginId) -> bool {
        match &self.below {
            Some(below) => below.origins[origin],
            None => self.selection.profile.site_of(origin) == self.site.id,
        }
    }

    /// The figures of all that is shown.
    fn total(&self) -> &RankedSite {
        self.below.as_ref().map_or(&self.site, |below| &below.total)
    }

    fn histograms(&self) -> Histograms {
        self.selection.histograms(1, |origin| self.has(origin).then_some(0)).remove(0)
    }

    pub fn write(&self, page: &mut Page, stacks: usize, all_frames: bool) {
        let (selection, profile) = (self.selection, self.selection.profile);
        let (id, figures) = (self.site.id, &self.total().figures);
        let (title, call) = match &self.below {
            Some(below) => ("below".into(), &profile.calls[below.call]),
            None => (format!("site #{}", id.number()), profile.naming_call(id)),
        };
        let name = text::short_function(&call.function, 200);
        // A function has many lines, unless only one of them allocates.
        let is_one_line = self.below.as_ref().is_none_or(|below| {
            let calls = below.calls.entries().filter(|it| *it.1).map(|it| &profile.calls[it.0]);
            calls.map(|it| place(profile, it)).all_equal()
        });
        let heading = match &self.below {
            Some(below) if !is_one_line => format!("{}, in {}", below.name, call.package),
            _ => format!("{name}  {}", place(profile, call)),
        };
        page.field(&title, Tone::Strong, &heading);
        header::conditions(page, selection);
        if self.held_by.older(id).is_some() || selection.trace.inspection.is_some() {
            return self.write_older(page);
        }
        self.figures(page);
        page.fields("ended", Tone::Faint, header::left_out(selection));
        page.fields("held by", Tone::Faint, self.holders());
        warnings::write(page, selection.trace, &selection.coverage());
        match &self.below {
            Some(below) => self.write_sites(page, below),
            None => source::write(page, profile, id),
        }
        if self.below.is_some() && is_one_line {
            source::write_call(page, profile, call);
        }
        charts::history(page, selection, figures.peak.bytes, |origin| self.has(origin));
        charts::histograms(page, selection, &self.histograms(), figures.live.count);
        let merged = selection.merged_stacks_of(|origin| self.has(origin), all_frames);
        let is_asked = |call: CallId| match &self.below {
            Some(below) => below.calls[call],
            None => call == profile.sites().all[id].call(),
        };
        stacks::write(page, selection, &merged, &is_asked, stacks, all_frames);
    }

    fn holders(&self) -> Vec<String> {
        let Some(below) = &self.below else { return self.held_by.lines(self.site.id) };
        let firsts = |site: &RankedSite| {
            let lines = self.held_by.firsts(site.id).into_iter();
            Vec::from_iter(lines.map(|line| format!("#{}  {line}", site.id.number())))
        };
        let holding =
            below.sites.iter().filter(|it| it.figures.peak.bytes.max(it.figures.live.bytes) > 0);
        holding.map(firsts).filter(|it| !it.is_empty()).take(HELD_SITES).flatten().collect()
    }

    fn write_sites(&self, page: &mut Page, below: &Below) {
        let mut table = site_table::new();
        table.heading("SITES", Tone::Strong, "the part of each that lies below it");
        for site in below.sites.iter().take(SITES) {
            let ranking = match site.over_time.trend {
                Trend::Growing => Ranking::Growth,
                _ if site.figures.peak.bytes > 0 => Ranking::Peak,
                _ => Ranking::Busy,
            };
            table.row(site_table::row(self.selection, site, ranking, " ".into()));
        }
        if below.sites.len() > SITES {
            let more = counted((below.sites.len() - SITES) as u64, "more site");
            table.remark(&format!("   and {more}; --json lists all"));
        }
        table.write(page);
    }

    fn write_older(&self, page: &mut Page) {
        let live = amount(self.site.figures.live);
        page.field("live", Tone::Faint, &format!("{live} in the heap graph"));
        page.fields("held by", Tone::Faint, self.held_by.lines(self.site.id));
        let trace = self.selection.trace;
        if trace.inspection.is_some() {
            return warnings::write(page, trace, &self.selection.coverage());
        }
        let note = "these blocks are older than the recording, so they have no stacks or history, \
                    and their sizes are the allocator's; `retainers` lists all their holders";
        page.note(note);
    }

    fn figures(&self, page: &mut Page) {
        let (selection, RankedSite { figures, over_time, .. }) = (self.selection, self.total());
        let detail = |ranking| site_table::detail(selection, self.total(), ranking);
        let (tone, mut trend) = match over_time.trend {
            Trend::Growing => (Tone::Bad, format!("growing, {}", detail(Ranking::Growth))),
            Trend::Steady => (Tone::Faint, format!("steady {}", detail(Ranking::Steady))),
            Trend::Transient => (Tone::Faint, "transient".into()),
        };
        let note = site_table::note(self.total(), Ranking::Growth).filter(|_| tone == Tone::Bad);
        trend.extend(note.map(|note| format!("; {note}")));
        page.field("trend", tone, &trend);
        let peak = numbers::of(selection, figures, Metric::PeakBytes);
        let share = percent(figures.peak.bytes, selection.total.peak.bytes);
        page.field("peak", Tone::Faint, &format!("{peak}, {share} of the peak"));
        let live = numbers::live(selection, figures);
        page.field("live", Tone::Faint, &format!("{live} {}", moment(selection)));
        let bytes = numbers::of(selection, figures, Metric::AllocatedBytes);
        let count = numbers::allocations(selection, figures);
        page.field("in all", Tone::Faint, &format!("{bytes} in {count}"));

        let (trace, threads) = (selection.trace, selection.threads_of(|origin| self.has(origin)));
        let share = |sum: &Figures| percent(sum.allocated.count, figures.allocated.count);
        let name = |(id, sum): &(ThreadId, _)| format!("{} {}", trace.threads[*id], share(sum));
        let mut names = Vec::from_iter(threads.iter().take(5).map(name));
        names.extend((threads.len() > 5).then(|| format!("{} more", threads.len() - 5)));
        if trace.threads.len() > 1 {
            page.field("threads", Tone::Faint, &names.join(", "));
        }
    }

    pub fn json(&self, stacks: usize) -> impl Serialize {
        let (selection, profile) = (self.selection, self.selection.profile);
        let coverage = selection.coverage();
        let Histograms { sizes, lifetimes } = self.histograms();
        let size = |(class, count): (usize, u64)| {
            object! { up_to_bytes: (class + 1 < sizes.len()).then(|| 1u64 << class), count: count }
        };
        let lifetime = |(limit, count): (u64, u64)| {
            object! { below_ns: (limit < u64::MAX).then_some(limit), count: count }
        };
        let stack = |(id, figures)| {
            object! {
                frames: json::Frame::list(profile, profile.calls.stack(id)),
                #[serde(flatten)] numbers: json::Numbers::new(&figures, selection.sample_bytes()),
            }
        };
        let below = |below: &Below| {
            let (total, sample) = (&below.total, selection.sample_bytes());
            object! {
                trend: total.over_time.trend,
                growth_bytes_per_second: total.over_time.bytes_per_second.round() as u64,
                #[serde(flatten)] numbers: json::Numbers::new(&total.figures, sample),
                sites: Vec::from_iter(below.sites.iter().map(|it| json::Site::new(selection, it))),
            }
        };
        let lifetimes = LIFETIME_LIMITS.into_iter().zip(lifetimes).filter(|it| it.1 > 0);
        let stacks = selection.merged_stacks_of(|it| self.has(it), true).into_iter().take(stacks);
        object! {
            schema: json::SCHEMA,
            complete: coverage.complete,
            warnings: warnings::sentences(selection.trace, &coverage),
            sample_bytes: selection.sample_bytes(),
            site: json::Site::new(selection, &self.site),
            below: self.below.as_ref().map(below),
            sizes: Vec::from_iter(sizes.into_iter().enumerate().filter(|it| it.1 > 0).map(size)),
            lifetimes: Vec::from_iter(lifetimes.map(lifetime)),
            stacks: Vec::from_iter(stacks.map(stack)),
        }
    }
}
