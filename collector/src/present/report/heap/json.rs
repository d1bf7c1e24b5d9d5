//! The JSON of `leaks`, `retainers` and `report --by type`. `docs/reference/json.md` has the keys.

use anyhow::Result;
use serde::Serialize;

use super::{intro, names, types};
use crate::analysis::heap::{Class, ClassTotal, Graphs, LeakRole};
use crate::analysis::{Selection, SiteId, heap};
use crate::present::report::json::{Frame, SCHEMA};
use crate::present::report::warnings;
use crate::trace::{Amount, GraphReason};

/// The most paths of a holder, and the most sites of a path.
const LISTED: usize = 20;

#[derive(Serialize)]
struct About {
    schema: u32,
    warnings: Vec<String>,
    graphs: Vec<Graph>,
}

#[derive(Serialize)]
struct Graph {
    pid: u32,
    time_ms: u64,
    at_end: bool,
    live_count: u64,
    live_bytes: u64,
}

impl Graph {
    fn list(graphs: &Graphs) -> Vec<Self> {
        let list = graphs.chosen.iter().map(|graph| Self {
            pid: graphs.selection.trace.processes[graph.info.process].pid,
            time_ms: graph.info.time.millis(),
            at_end: graph.info.reason == GraphReason::End,
            live_count: graph.info.live.count,
            live_bytes: graph.info.live.bytes,
        });
        list.collect()
    }
}

impl About {
    fn new(graphs: &Graphs) -> Self {
        let mut warnings = intro::caveats(graphs);
        warnings.extend(warnings::sentences(graphs.selection.trace, &graphs.selection.coverage()));
        Self { schema: SCHEMA, warnings, graphs: Graph::list(graphs) }
    }
}

#[derive(Serialize)]
pub struct Leaks<'a> {
    #[serde(flatten)]
    about: About,
    conclusive: bool,
    leaked_count: u64,
    leaked_bytes: u64,
    unknown_bytes: u64,
    suppressed_bytes: u64,
    groups: Vec<LeakGroup<'a>>,
}

#[derive(Serialize)]
struct LeakGroup<'a> {
    site: u64,
    frames: Vec<Frame<'a>>,
    direct_count: u64,
    direct_bytes: u64,
    indirect_count: u64,
    indirect_bytes: u64,
    cycle: bool,
    cycle_types: Vec<&'a str>,
    parts: Vec<LeakPart<'a>>,
}

#[derive(Serialize)]
struct LeakPart<'a> {
    direct: bool,
    site: u64,
    r#type: Option<&'a str>,
    count: u64,
    bytes: u64,
}

impl<'a> Leaks<'a> {
    pub fn new(graphs: &'a Graphs, found: &heap::Leaks) -> Self {
        let profile = graphs.selection.profile;
        let part = |part: &heap::LeakPart| LeakPart {
            direct: part.role == LeakRole::Direct,
            site: part.site.number(),
            r#type: part.class.type_name(profile),
            count: part.amount.count,
            bytes: part.amount.bytes,
        };
        let groups = found.groups.iter().map(|group| LeakGroup {
            site: group.site.number(),
            frames: Frame::of_site(profile, group.site),
            direct_count: group.direct.count,
            direct_bytes: group.direct.bytes,
            indirect_count: group.indirect.count,
            indirect_bytes: group.indirect.bytes,
            cycle: group.cycle,
            cycle_types: group.cycle_types(profile),
            parts: group.parts.iter().map(part).collect(),
        });
        Self {
            about: About::new(graphs),
            conclusive: graphs.leak_gaps().is_empty(),
            leaked_count: found.total.count,
            leaked_bytes: found.total.bytes,
            unknown_bytes: found.unreached.bytes,
            suppressed_bytes: found.suppressed.bytes,
            groups: groups.collect(),
        }
    }
}

#[derive(Serialize)]
pub struct Retainers<'a> {
    #[serde(flatten)]
    about: About,
    site: Option<u64>,
    leaked_bytes: u64,
    unknown_bytes: u64,
    holders: Vec<Holder<'a>>,
}

#[derive(Serialize)]
struct Holder<'a> {
    name: &'a str,
    kind: &'static str,
    thread: Option<&'a str>,
    pid: u32,
    retained_count: u64,
    retained_bytes: u64,
    paths: Vec<Path<'a>>,
}

#[derive(Serialize)]
struct Path<'a> {
    path: String,
    r#type: Option<&'a str>,
    sites: Vec<u64>,
    live_count: u64,
    live_bytes: u64,
    retained_bytes: u64,
}

impl<'a> Retainers<'a> {
    pub fn new(graphs: &'a Graphs, site: Option<SiteId>, found: &'a heap::Holders) -> Self {
        let profile = graphs.selection.profile;
        let path = |&id: &usize| {
            let route = &found.routes[id];
            Path {
                path: names::hops(found, id).join(" -> "),
                r#type: route.class.type_name(profile),
                sites: route.sites.iter().take(LISTED).map(|(site, _)| site.number()).collect(),
                live_count: route.own.count,
                live_bytes: route.own.bytes,
                retained_bytes: route.retained_bytes,
            }
        };
        let holders = found.holders.iter().map(|holder| Holder {
            name: &holder.name,
            kind: holder.kind_name(),
            thread: holder.thread.as_deref(),
            pid: profile.trace.processes[holder.process].pid,
            retained_count: holder.retained.count,
            retained_bytes: holder.retained.bytes,
            paths: holder.routes.iter().take(LISTED).map(path).collect(),
        });
        Self {
            about: About::new(graphs),
            site: site.map(SiteId::number),
            leaked_bytes: found.all_leaked().bytes,
            unknown_bytes: found.all_unreached().bytes,
            holders: holders.collect(),
        }
    }
}

/// The keys that `--by type` adds to a report.
#[derive(Serialize)]
pub struct Types {
    graphs: Vec<Graph>,
    types: Vec<Type>,
}

impl Types {
    pub fn new(selection: &Selection, warnings: &mut Vec<String>) -> Result<Self> {
        let (graphs, types) = match selection.graphs() {
            Ok(graphs) => {
                warnings.extend(intro::caveats(&graphs));
                (Graph::list(&graphs), graphs.classes()?.into_iter().map(Type::from).collect())
            }
            Err(advice) => {
                warnings.push(types::unknown(&advice));
                let Amount { count: live_count, bytes: live_bytes } = selection.total.live;
                let name = "unknown".into();
                let all =
                    Type { name, site: None, live_count, live_bytes, retained_bytes: live_bytes };
                (Vec::new(), vec![all])
            }
        };
        Ok(Self { graphs, types })
    }
}

#[derive(Serialize)]
struct Type {
    name: String,
    site: Option<u64>,
    live_count: u64,
    live_bytes: u64,
    retained_bytes: u64,
}

impl From<ClassTotal> for Type {
    fn from(ClassTotal { name, class, live, retained_bytes }: ClassTotal) -> Self {
        let site = match class {
            Class::Type(_) => None,
            Class::Site(site) => Some(site.number()),
        };
        Self { name, site, live_count: live.count, live_bytes: live.bytes, retained_bytes }
    }
}
