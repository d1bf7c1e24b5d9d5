//! The "held by" of the summary, of `show` and of the page: who holds each site's blocks.

use std::cmp::Reverse;

use anyhow::Result;
use hashbrown::HashMap;

use super::{retainers, words};
use crate::analysis::heap::{Graphs, Holders};
use crate::analysis::{Moment, Selection, Site, SiteId};
use crate::output::text::keep_start;
use crate::output::units::{self, percent};
use crate::output::{Page, Tone};
use crate::trace::{Amount, Location, Pseudo};

/// The most ways of being held that are given for a site.
const LINES: usize = 3;

/// Empty if there is no graph.
#[derive(Default)]
pub struct HeldBy {
    /// The nearest graphs, and perhaps the largest ones.
    views: Vec<View>,
    damage: Option<String>,
    /// The site of the blocks that are older than the recording.
    older: Option<SiteId>,
}

struct View {
    found: Holders,
    /// Tells the graphs from the nearest ones.
    remark: &'static str,
    ways: HashMap<SiteId, Vec<(Way, Amount)>>,
}

#[derive(Clone, Copy)]
enum Way {
    Route { holder: usize, route: usize },
    Leaked,
    Unknown,
}

impl HeldBy {
    /// With a site, it knows of that one only.
    pub fn new(selection: &Selection, site: Option<SiteId>) -> Self {
        match views(selection, site) {
            Ok(views) => Self { views, damage: None, older: older_site(selection) },
            Err(error) => Self { damage: Some(format!("{error:#}")), ..Self::default() },
        }
    }

    /// The main ways in which a site's blocks are held, largest first.
    pub fn lines(&self, site: SiteId) -> Vec<String> {
        let total = |view: &View| view.total(site);
        let Some((mut view, later)) = self.views.split_first() else {
            return self.damage.iter().map(|damage| format!("unknown, as {damage}")).collect();
        };
        let mut all: Amount = total(view);
        // What a program frees on its way out is in no graph of its end.
        if let Some(peak) = later.first().filter(|peak| total(peak).bytes / 2 > all.bytes) {
            (view, all) = (peak, total(peak));
        }
        let ways = view.ways.get(&site).into_iter().flatten().take(LINES).enumerate();
        let ways =
            ways.filter(|(index, (_, amount))| *index == 0 || amount.bytes >= all.bytes / 20);
        let lines = ways.map(|(_, &(way, amount))| {
            let share = match amount == all {
                true => String::new(),
                false => format!("{}: ", percent(amount.bytes, all.bytes)),
            };
            format!("{share}{}{}", view.describe(way), view.remark)
        });
        lines.collect()
    }

    /// What the nearest graphs have of a site, if it is that of the blocks older than the recording.
    pub fn older(&self, site: SiteId) -> Option<Amount> {
        self.views.first().filter(|_| self.older == Some(site)).map(|view| view.total(site))
    }

    /// The lines of `show`.
    pub fn write(&self, page: &mut Page, site: SiteId) {
        for (index, line) in self.lines(site).iter().enumerate() {
            page.field(if index == 0 { "held by" } else { "" }, Tone::Faint, line);
        }
    }

    /// The lines of the summary: one for each site, one for older blocks and one for all leaks.
    pub fn summarize(&self, page: &mut Page, sites: &[SiteId]) {
        let lines =
            sites.iter().filter_map(|&site| Some((site, self.lines(site).into_iter().next()?)));
        if !self.views.is_empty() {
            page.gap();
        }
        for (index, (site, line)) in lines.take(LINES).enumerate() {
            let text = keep_start(&format!("#{}  {line}", site.number()), 200);
            page.field(if index == 0 { "HELD BY" } else { "" }, Tone::Strong, &text);
        }
        if let (Some(site), Some(view)) = (self.older, self.views.first())
            && let Some(line) = self.lines(site).first()
        {
            let (bytes, line) = (units::bytes(view.total(site).bytes), keep_start(line, 200));
            page.field(
                "OLDER",
                Tone::Strong,
                &format!("{bytes} from before the recording; {line}"),
            );
        }
        let leaked = self.views.first().map(|view| retainers::sum(&view.found.leaked));
        if let Some(leaked) = leaked.filter(|leaked| leaked.count > 0) {
            page.field("LEAKED", Tone::Bad, &retainers::leaked(leaked));
        }
    }
}

/// A forked child has such blocks too, but they are its parent's.
fn older_site(selection: &Selection) -> Option<SiteId> {
    let (profile, older) = (selection.profile, Location::Pseudo(Pseudo::AllocatedBeforeCollection));
    let is_older =
        |site: &Site| profile.trace.locations[profile.calls[site.call()].location] == older;
    let found = profile.sites().all.entries().find(|(_, site)| is_older(site));
    found.map(|(id, _)| id).filter(|_| selection.trace.start.attached)
}

fn views(selection: &Selection, site: Option<SiteId>) -> Result<Vec<View>> {
    let Ok(nearest) = selection.graphs() else { return Ok(Vec::new()) };
    let mut views = vec![View::new(&nearest, site, "")?];
    let largest = selection.graphs_at(&Moment::Peak)?;
    if selection.query.at == Moment::End && largest.live().bytes / 10 * 9 > nearest.live().bytes {
        views.push(View::new(&largest, site, " (near the peak)")?);
    }
    Ok(views)
}

impl View {
    fn new(graphs: &Graphs, site: Option<SiteId>, remark: &'static str) -> Result<Self> {
        let found = graphs.holders(site)?;
        let mut ways = HashMap::<_, Vec<_>>::new();
        let mut add = |way: Way, site: SiteId, amount: Amount| {
            ways.entry(site).or_default().push((way, amount));
        };
        for (holder, routes) in found.holders.iter().map(|it| &it.routes).enumerate() {
            for &route in routes {
                let way = Way::Route { holder, route };
                found.routes[route].sites.iter().for_each(|&(site, amount)| add(way, site, amount));
            }
        }
        found.leaked.iter().for_each(|(&site, &amount)| add(Way::Leaked, site, amount));
        found.unreached.iter().for_each(|(&site, &amount)| add(Way::Unknown, site, amount));
        ways.values_mut().for_each(|ways| ways.sort_by_key(|(_, amount)| Reverse(amount.bytes)));
        Ok(Self { found, remark, ways })
    }

    fn total(&self, site: SiteId) -> Amount {
        self.ways.get(&site).into_iter().flatten().map(|it| it.1).sum()
    }

    fn describe(&self, way: Way) -> String {
        match way {
            Way::Route { holder, route } => {
                let (holder, path) = (&self.found.holders[holder], words::path(&self.found, route));
                match holder.kind {
                    Some(_) => path,
                    None => format!("{path}, and by other roots too"),
                }
            }
            Way::Leaked => "nothing, it is leaked".into(),
            Way::Unknown => "something that the graph can't see".into(),
        }
    }
}
