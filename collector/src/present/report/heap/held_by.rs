//! The "held by" of the summary, of `show` and of the page: who holds each site's blocks.

use anyhow::Result;

use super::{names, retainers};
use crate::analysis::heap::{Hold, HoldersBySite, Share, SiteHolders, Way};
use crate::analysis::{Selection, SiteId};
use crate::present::terminal::{Page, Tone, percent, units};
use crate::trace::Amount;

/// The most sites whose holders the summary names, and the room that it has for a path.
const SUMMARY_SITES: usize = 3;
const SUMMARY_PATH: usize = 200;
/// The most ways that it gives for the first site whose blocks are shared.
const SUMMARY_WAYS: usize = 3;

/// `Ok(None)` if there is no graph, and an error if one is damaged.
pub struct HeldBy(Result<Option<SiteHolders>>);

impl HeldBy {
    /// With a site, it knows of that one only.
    pub fn new(selection: &Selection, site: Option<SiteId>) -> Self {
        Self(selection.site_holders(site))
    }

    /// The main ways in which a site's blocks are held, largest first. Those of an earlier graph lead.
    pub fn lines(&self, site: SiteId) -> Vec<String> {
        match &self.0 {
            Ok(None) => Vec::new(),
            Ok(Some(all)) => all.of(site).flat_map(|it| lines(it, site, usize::MAX)).collect(),
            Err(damage) => vec![format!("unknown, as {damage:#}")],
        }
    }

    /// The first of those lines from each graph.
    pub fn firsts(&self, site: SiteId) -> Vec<String> {
        match &self.0 {
            Ok(Some(all)) => {
                all.of(site).filter_map(|it| lines(it, site, usize::MAX).next()).collect()
            }
            _ => self.lines(site),
        }
    }

    /// What the nearest graphs have of a site, if it is that of the blocks older than the recording.
    pub fn older(&self, site: SiteId) -> Option<Amount> {
        let all = self.0.as_ref().ok()?.as_ref()?;
        (all.older_site == Some(site)).then(|| all.nearest.total(site))
    }

    /// The lines of the summary: one for each site, then tasks, one for older blocks and one for all leaks.
    pub fn summarize(&self, page: &mut Page, sites: impl Iterator<Item = SiteId>) {
        if let Err(cause) = &self.0 {
            page.gap();
            page.field("HELD BY", Tone::Strong, &format!("unknown, as {cause:#}"));
        }
        let Ok(Some(all)) = &self.0 else { return };
        let mut most_ways = SUMMARY_WAYS;
        let firsts = |site: SiteId| {
            let lines = all.of(site).flat_map(|holders| {
                let first = holders.main_shares(site).next().map(|it| &it.way);
                let is_shared = first.is_some_and(Way::is_shared);
                let ways = if is_shared { std::mem::replace(&mut most_ways, 1) } else { 1 };
                lines(holders, site, SUMMARY_PATH).take(ways)
            });
            Vec::from_iter(lines.map(|line| format!("#{}  {line}", site.number())))
        };
        page.gap();
        let held = sites.map(firsts).filter(|it| !it.is_empty()).take(SUMMARY_SITES);
        page.fields("HELD BY", Tone::Strong, held.flatten());
        if let Some((graphs, tasks)) = all.tasks() {
            let when = if graphs.is_near_peak { " (near the peak)" } else { "" };
            let lines = tasks.iter().take(SUMMARY_SITES).map(|it| {
                format!("{} hold {}{when}", names::holder(it), units::bytes(it.retained.bytes))
            });
            page.fields("TASKS", Tone::Strong, lines);
        }
        if let Some(site) = all.older_site
            && let Some(line) = lines(&all.nearest, site, SUMMARY_PATH).next()
        {
            let bytes = units::bytes(all.nearest.total(site).bytes);
            let text = format!("{bytes} from before the recording; {line}");
            page.field("OLDER", Tone::Strong, &text);
        }
        let leaked = all.nearest.found.all_leaked();
        let text = match all.mean_leak {
            Some((processes, bytes)) => format!(
                "{} on average in each of {processes} processes; `heaptrace leaks` lists them",
                units::bytes(bytes)
            ),
            None => retainers::leaked(leaked),
        };
        if leaked.count > 0 {
            page.field("LEAKED", Tone::Bad, &text);
        }
        all.advice
            .iter()
            .filter(|_| !all.nearest.found.holders.is_empty())
            .for_each(|it| page.note(it));
    }
}

/// A path gets no more than `room`, so that what follows it is never cut off.
fn lines(holders: &HoldersBySite, site: SiteId, room: usize) -> impl Iterator<Item = String> {
    let (all, found) = (holders.total(site), &holders.found);
    holders.main_shares(site).map(move |Share { hold, way }| {
        let how = match *hold {
            Hold::Route => {
                let path = names::shortened(names::hops(found, way.route), room);
                match found.holders[found.routes[way.route].holder].kind {
                    _ if way.only_lists => format!("also listed by {path}"),
                    None if way.is_of_few_blocks() && !way.is_shared() => {
                        format!("{path}, and by other roots too")
                    }
                    _ => path,
                }
            }
            Hold::Leaked => "nothing, it is leaked".into(),
            Hold::Unknown => "something that the graph can't see".into(),
        };
        let share = percent(way.amount.bytes, all.bytes);
        let mut line = match way.processes.len() {
            0 | 1 if way.amount == all => how,
            0 | 1 => format!("{share}: {how}"),
            count => format!("{how}, {share} (in {} processes)", units::count(count as u64)),
        };
        if way.is_shared() && !way.only_lists {
            line += "; ";
            line += &retainers::if_dropped(found, way, |bytes| percent(bytes, all.bytes));
        }
        match holders.other_time(way) {
            Some(time) if holders.is_near_peak => {
                format!("{line} (near the peak, at {})", units::time(time.0))
            }
            Some(time) => format!("{line} (at {})", units::time(time.0)),
            None if holders.is_near_peak && *hold == Hold::Route => {
                format!("{line} (near the peak)")
            }
            None => line,
        }
    })
}
