//! The "held by" of the summary, of `show` and of the page: who holds each site's blocks.

use anyhow::Result;

use super::{names, retainers};
use crate::analysis::heap::{Hold, HoldersBySite, Share, SiteHolders};
use crate::analysis::{Selection, SiteId};
use crate::present::terminal::{Page, Tone, keep_start, percent, units};
use crate::trace::Amount;

/// The most sites whose holders the summary names, and the room that it has for a path.
const SUMMARY_SITES: usize = 3;
const SUMMARY_PATH: usize = 200;

/// `Ok(None)` if there is no graph, and an error if one is damaged.
pub struct HeldBy(Result<Option<SiteHolders>>);

impl HeldBy {
    /// With a site, it knows of that one only.
    pub fn new(selection: &Selection, site: Option<SiteId>) -> Self {
        Self(selection.site_holders(site))
    }

    /// The main ways in which a site's blocks are held, largest first. Those of an earlier graph follow.
    pub fn lines(&self, site: SiteId) -> Vec<String> {
        match &self.0 {
            Ok(None) => Vec::new(),
            Ok(Some(all)) => all.of(site).flat_map(|it| lines(it, site, usize::MAX)).collect(),
            Err(damage) => vec![format!("unknown, as {damage:#}")],
        }
    }

    /// What the nearest graphs have of a site, if it is that of the blocks older than the recording.
    pub fn older(&self, site: SiteId) -> Option<Amount> {
        let all = self.0.as_ref().ok()?.as_ref()?;
        (all.older_site == Some(site)).then(|| all.nearest.total(site))
    }

    /// The lines of the summary: one for each site, one for older blocks and one for all leaks.
    pub fn summarize(&self, page: &mut Page, sites: impl Iterator<Item = SiteId>) {
        let Ok(Some(all)) = &self.0 else { return };
        let firsts = |site: SiteId| {
            let lines = all.of(site).filter_map(|it| lines(it, site, SUMMARY_PATH).next());
            Vec::from_iter(lines.map(|line| format!("#{}  {line}", site.number())))
        };
        page.gap();
        let held = sites.map(firsts).filter(|it| !it.is_empty()).take(SUMMARY_SITES);
        page.fields("HELD BY", Tone::Strong, held.flatten());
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
    }
}

/// A path gets no more than `room`, so that what follows it is never cut off.
fn lines(holders: &HoldersBySite, site: SiteId, room: usize) -> impl Iterator<Item = String> {
    let (all, found) = (holders.total(site), &holders.found);
    holders.main_shares(site).map(move |Share { hold, amount, processes }| {
        let how = match *hold {
            Hold::Route { holder, route } => match found.holders[holder].kind {
                Some(_) => names::path(found, route),
                None => format!("{}, and by other roots too", names::path(found, route)),
            },
            Hold::Leaked => "nothing, it is leaked".into(),
            Hold::Unknown => "something that the graph can't see".into(),
        };
        let (how, share) = (keep_start(&how, room), percent(amount.bytes, all.bytes));
        let line = match processes.len() {
            0 | 1 if *amount == all => how,
            0 | 1 => format!("{share}: {how}"),
            count => format!("{how}, {share} (in {} processes)", units::count(count as u64)),
        };
        match processes.values().flatten().next() {
            _ if holders.is_near_peak && !processes.is_empty() => format!("{line} (near the peak)"),
            Some(time) => format!("{line} (at {})", units::time(time.0)),
            None => line,
        }
    })
}
