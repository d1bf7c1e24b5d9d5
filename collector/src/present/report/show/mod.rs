//! One site in full: its figures, source, history, sizes, lifetimes and stacks.

mod charts;
mod source;
mod stacks;

use anyhow::{Result, bail};
use serde::Serialize;

use super::header::moment;
use super::heap::held_by::HeldBy;
use super::json::object;
use super::places::place;
use super::{header, json, site_table, warnings};
use crate::analysis::{Figures, Histograms, Metric, RankedSite, Ranking, Selection, SiteId, Trend};
use crate::present::report::numbers::{self, amount};
use crate::present::terminal::{Page, Tone, percent, text};
use crate::trace::{LIFETIME_LIMITS, OriginId, ThreadId};

pub struct Details<'s> {
    selection: &'s Selection<'s>,
    site: RankedSite,
    held_by: HeldBy,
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
        self.selection.profile.site_of(origin) == self.site.id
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
        page.fields("ended", Tone::Faint, header::left_out(selection));
        page.fields("held by", Tone::Faint, self.held_by.lines(self.site.id));
        warnings::write(page, selection.trace, &selection.coverage());
        source::write(page, profile, self.site.id);
        charts::history(page, selection, self.site.figures.peak.bytes, |origin| self.has(origin));
        charts::histograms(page, selection, &self.histograms(), self.site.figures.live.count);
        stacks::write(page, selection, self.site.id, stacks, all_frames);
    }

    fn write_older(&self, page: &mut Page) {
        let live = amount(self.site.figures.live);
        page.field("live", Tone::Faint, &format!("{live} in the heap graph"));
        page.fields("held by", Tone::Faint, self.held_by.lines(self.site.id));
        let note = "these blocks are older than the recording, so they have no stacks or history, \
                    and their sizes are the allocator's; `retainers` lists all their holders";
        page.note(note);
    }

    fn figures(&self, page: &mut Page) {
        let (selection, RankedSite { figures, over_time, .. }) = (self.selection, &self.site);
        let detail = |ranking| site_table::detail(selection, &self.site, ranking);
        let (tone, mut trend) = match over_time.trend {
            Trend::Growing => (Tone::Bad, format!("growing, {}", detail(Ranking::Growth))),
            Trend::Steady => (Tone::Faint, format!("steady {}", detail(Ranking::Steady))),
            Trend::Transient => (Tone::Faint, "transient".into()),
        };
        let note = site_table::note(&self.site, Ranking::Growth).filter(|_| tone == Tone::Bad);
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

        let (trace, threads) = (selection.trace, selection.threads_of(self.site.id));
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
        let lifetimes = LIFETIME_LIMITS.into_iter().zip(lifetimes).filter(|it| it.1 > 0);
        let stacks = selection.merged_stacks_of(self.site.id, true).into_iter().take(stacks);
        object! {
            schema: json::SCHEMA,
            complete: coverage.complete,
            warnings: warnings::sentences(selection.trace, &coverage),
            sample_bytes: selection.sample_bytes(),
            site: json::Site::new(selection, &self.site),
            sizes: Vec::from_iter(sizes.into_iter().enumerate().filter(|it| it.1 > 0).map(size)),
            lifetimes: Vec::from_iter(lifetimes.map(lifetime)),
            stacks: Vec::from_iter(stacks.map(stack)),
        }
    }
}
