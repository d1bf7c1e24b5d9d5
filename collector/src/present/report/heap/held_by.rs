//! The "held by" of the summary, of `show` and of the page: who holds each site's blocks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use hashbrown::HashMap;

use super::{retainers, words};
use crate::analysis::heap::{Graphs, Holders};
use crate::analysis::{Moment, Selection, Site, SiteId};
use crate::present::terminal::text::keep_start;
use crate::present::terminal::units::{self, percent};
use crate::present::terminal::{Page, Tone};
use crate::trace::{Amount, GraphInfo, GraphReason, Location, ProcessId, Pseudo};

/// The most ways of being held that are given for a site.
const LINES: usize = 3;
/// Less than one part in so many of a site's bytes is not worth a line.
const NEGLIGIBLE: u64 = 20;
/// The room for a path in the summary.
const SUMMARY_PATH: usize = 200;

/// Empty if there is no graph.
#[derive(Default)]
pub struct HeldBy {
    /// The nearest graphs, and perhaps the largest ones.
    views: Vec<View>,
    damage: Option<String>,
    /// The site of the blocks that are older than the recording.
    older: Option<SiteId>,
    /// The bytes at the peak.
    peak: u64,
}

struct View {
    found: Holders,
    processes: u64,
    /// For each process whose graph is of another moment than was asked for: of which.
    remarks: HashMap<ProcessId, String>,
    ways: HashMap<SiteId, Vec<Share>>,
}

/// A site's blocks that are held in one way, in any number of processes.
struct Share {
    /// As in the process where it holds most.
    way: Way,
    amount: Amount,
    processes: BTreeSet<ProcessId>,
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
            Ok(views) => Self {
                views,
                damage: None,
                older: older_site(selection),
                peak: selection.total.peak.bytes,
            },
            Err(error) => Self { damage: Some(format!("{error:#}")), ..Self::default() },
        }
    }

    /// The main ways in which a site's blocks are held, largest first. Those of an earlier graph follow.
    pub fn lines(&self, site: SiteId) -> Vec<String> {
        if self.views.is_empty() {
            return self.damage.iter().map(|damage| format!("unknown, as {damage}")).collect();
        }
        self.views_of(site).flat_map(|view| view.lines(site, usize::MAX)).collect()
    }

    /// What a program frees on its way out is in no graph of its end.
    fn views_of(&self, site: SiteId) -> impl Iterator<Item = &View> {
        let left = self.views.first().map_or(0, |view| view.total(site).bytes);
        let peak = self.views.get(1).filter(|peak| peak.total(site).bytes / NEGLIGIBLE > left);
        self.views.first().into_iter().chain(peak)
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
        let firsts = |&site: &SiteId| {
            let lines = self
                .views_of(site)
                .filter_map(|view| view.lines(site, SUMMARY_PATH).into_iter().next());
            Vec::from_iter(lines.map(|line| format!("#{}  {line}", site.number())))
        };
        let lines = sites.iter().map(firsts).filter(|it| !it.is_empty()).take(LINES).flatten();
        if !self.views.is_empty() {
            page.gap();
        }
        for (index, line) in lines.enumerate() {
            page.field(if index == 0 { "HELD BY" } else { "" }, Tone::Strong, &line);
        }
        if let (Some(site), Some(view)) = (self.older, self.views.first())
            && let Some(line) = view.lines(site, SUMMARY_PATH).first()
        {
            let bytes = units::bytes(view.total(site).bytes);
            page.field(
                "OLDER",
                Tone::Strong,
                &format!("{bytes} from before the recording; {line}"),
            );
        }
        let Some(view) = self.views.first() else { return };
        let leaked = retainers::sum(&view.found.leaked);
        // Processes that ran one after the other never had the sum at once.
        let text = match leaked.bytes > self.peak && view.processes > 1 && self.older.is_none() {
            true => format!(
                "{} on average in each of {} processes; `heaptrace leaks` lists them",
                units::bytes(leaked.bytes / view.processes),
                view.processes
            ),
            false => retainers::leaked(leaked),
        };
        if leaked.count > 0 {
            page.field("LEAKED", Tone::Bad, &text);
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
    let at = &selection.query.at;
    let remark = |info: &GraphInfo| {
        let is_exact = match at {
            Moment::End => info.reason == GraphReason::End,
            Moment::Snapshot(_) => info.snapshot == Some(selection.time),
            Moment::Peak | Moment::Time(_) => info.time == selection.time,
        };
        (!is_exact).then(|| format!("at {}", units::time(info.time.0)))
    };
    let mut views = vec![View::new(&nearest, site, remark)?];
    let largest = selection.graphs_at(&Moment::Peak)?;
    if *at == Moment::End && largest.live().bytes / 10 * 9 > nearest.live().bytes {
        views.push(View::new(&largest, site, |_| Some("near the peak".into()))?);
    }
    Ok(views)
}

impl View {
    fn new(
        graphs: &Graphs,
        site: Option<SiteId>,
        remark: impl Fn(&GraphInfo) -> Option<String>,
    ) -> Result<Self> {
        let found = graphs.holders(site)?;
        let mut routes = Vec::from_iter(
            found
                .holders
                .iter()
                .enumerate()
                .flat_map(|(holder, it)| it.routes.iter().map(move |&route| (holder, route))),
        );
        routes.sort_by_key(|&(_, route)| Reverse(found.routes[route].own.bytes));
        // Workers of one program have the same paths, but for their lengths.
        let (mut ways, mut places) = (HashMap::<_, Vec<Share>>::new(), HashMap::new());
        for (holder, route) in routes {
            let path = found.shape(route);
            for &(site, amount) in &found.routes[route].sites {
                let shares = ways.entry(site).or_default();
                let key = (site, path.clone(), found.holders[holder].kind);
                let place = *places.entry(key).or_insert_with(|| {
                    shares.push(Share::new(Way::Route { holder, route }, Amount::ZERO));
                    shares.len() - 1
                });
                shares[place].amount += amount;
                shares[place].processes.insert(found.holders[holder].process);
            }
        }
        drop(places);
        for (way, sums) in [(Way::Leaked, &found.leaked), (Way::Unknown, &found.unreached)] {
            for (&site, &amount) in sums {
                ways.entry(site).or_default().push(Share::new(way, amount));
            }
        }
        ways.values_mut().for_each(|shares| shares.sort_by_key(|it| Reverse(it.amount.bytes)));
        let infos = graphs.chosen.iter().map(|graph| &graph.info);
        let remarks = infos.filter_map(|info| Some((info.process, remark(info)?))).collect();
        Ok(Self { found, processes: graphs.chosen.len() as u64, remarks, ways })
    }

    fn total(&self, site: SiteId) -> Amount {
        self.ways.get(&site).into_iter().flatten().map(|it| it.amount).sum()
    }

    /// A path gets no more than `room`, so that what follows it is never cut off.
    fn lines(&self, site: SiteId, room: usize) -> Vec<String> {
        let all = self.total(site);
        let shares = self.ways.get(&site).into_iter().flatten().take(LINES).enumerate();
        let shares =
            shares.filter(|(index, it)| *index == 0 || it.amount.bytes >= all.bytes / NEGLIGIBLE);
        let lines = shares.map(|(_, Share { way, amount, processes })| {
            let (way, share) =
                (keep_start(&self.describe(*way), room), percent(amount.bytes, all.bytes));
            let line = match processes.len() {
                0 | 1 if *amount == all => way,
                0 | 1 => format!("{share}: {way}"),
                count => format!("{way}, {share} (in {} processes)", units::count(count as u64)),
            };
            match processes.iter().find_map(|process| self.remarks.get(process)) {
                Some(remark) => format!("{line} ({remark})"),
                None => line,
            }
        });
        lines.collect()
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

impl Share {
    fn new(way: Way, amount: Amount) -> Self {
        Self { way, amount, processes: BTreeSet::new() }
    }
}
