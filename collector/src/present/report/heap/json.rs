//! The JSON of `leaks`, `retainers` and `report --by type`. `docs/reference/json.md` has the keys.

use anyhow::Result;
use serde::Serialize;

use super::{intro, names};
use crate::analysis::heap::{Class, ClassTotal, Graphs, Holders, LeakPart, LeakRole, Leaks, Way};
use crate::analysis::{Selection, SiteId};
use crate::present::report::json::{Frame, SCHEMA, object};
use crate::present::report::places::via_name;
use crate::present::report::warnings;
use crate::trace::{Amount, GraphReason, PackedGraph, ProcessId};

/// The most paths of a holder, and the most sites of a path.
const LISTED: usize = 20;

fn list(graphs: &Graphs) -> Vec<impl Serialize + use<>> {
    let list = graphs.chosen.iter().map(|PackedGraph { info, .. }| {
        object! {
            pid: graphs.selection.trace.processes[info.process].pid,
            time_ms: info.time.millis(),
            at_end: info.reason == GraphReason::End,
            live_count: info.live.count,
            live_bytes: info.live.bytes,
        }
    });
    list.collect()
}

/// The keys that `leaks` and `retainers` begin with.
fn head(graphs: &Graphs) -> impl Serialize + use<> {
    let mut warnings = intro::caveats(graphs);
    warnings.extend(warnings::sentences(graphs.selection.trace, &graphs.selection.coverage()));
    object! { schema: SCHEMA, warnings: warnings, graphs: list(graphs) }
}

pub fn leaks(graphs: &Graphs, found: &Leaks) -> impl Serialize {
    let profile = graphs.selection.profile;
    let part = |part: &LeakPart| {
        object! {
            direct: part.role == LeakRole::Direct,
            site: part.site.number(),
            r#type: part.class.type_name(profile),
            count: part.amount.count,
            bytes: part.amount.bytes,
        }
    };
    let groups = found.groups.iter().map(|group| {
        object! {
            site: group.site.number(),
            frames: Frame::of_site(profile, group.site),
            via: via_name(profile, &profile.frames(group.site)),
            direct_count: group.direct.count,
            direct_bytes: group.direct.bytes,
            indirect_count: group.indirect.count,
            indirect_bytes: group.indirect.bytes,
            cycle: group.cycle,
            cycle_types: group.cycle_types(profile),
            parts: Vec::from_iter(group.parts.iter().map(part)),
        }
    });
    object! {
        #[serde(flatten)] head: head(graphs),
        conclusive: graphs.leak_gaps().is_empty(),
        leaked_count: found.total.count,
        leaked_bytes: found.total.bytes,
        unknown_bytes: found.unreached.bytes,
        suppressed_bytes: found.suppressed.bytes,
        groups: Vec::from_iter(groups),
    }
}

pub fn retainers(graphs: &Graphs, site: Option<SiteId>, found: &Holders) -> impl Serialize {
    let profile = graphs.selection.profile;
    let path = |&id: &usize| {
        let route = &found.routes[id];
        object! {
            path: names::hops(found, id).join(" -> "),
            r#type: route.class.type_name(profile),
            sites: Vec::from_iter(route.sites.iter().take(LISTED).map(|it| it.0.number())),
            live_count: route.own.count,
            live_bytes: route.own.bytes,
            retained_bytes: route.retained_bytes,
            doubtful: found.is_doubtful(id),
        }
    };
    let way = |(_, way): (SiteId, Way)| {
        object! {
            path: names::hops(found, way.route).join(" -> "),
            only_lists: way.only_lists,
            live_count: way.amount.count,
            live_bytes: way.amount.bytes,
            freed_bytes: way.alone.bytes,
        }
    };
    let pid = |&id: &ProcessId| profile.trace.processes[id].pid;
    let holders = found.largest().into_iter().map(|holder| {
        object! {
            name: &holder.name,
            kind: holder.kind_name(),
            thread: holder.threads.first(),
            threads: &holder.threads,
            tasks: holder.tasks,
            pid: pid(&holder.processes[0]),
            pids: Vec::from_iter(holder.processes.iter().map(pid)),
            retained_count: holder.retained.count,
            retained_bytes: holder.retained.bytes,
            paths: Vec::from_iter(holder.routes.iter().take(LISTED).map(path)),
        }
    });
    object! {
        #[serde(flatten)] head: head(graphs),
        site: site.map(SiteId::number),
        leaked_bytes: found.all_leaked().bytes,
        unknown_bytes: found.all_unreached().bytes,
        holders: Vec::from_iter(holders),
        owners: site.map(|_| Vec::from_iter(found.ranked_ways().into_iter().map(way))),
    }
}

/// The keys that `--by type` adds to a report.
pub fn types(selection: &Selection, warnings: &mut Vec<String>) -> Result<impl Serialize + use<>> {
    let row = |name: String, site: Option<u64>, live: Amount, retained: u64| {
        object! {
            name: name,
            site: site,
            live_count: live.count,
            live_bytes: live.bytes,
            retained_bytes: retained,
        }
    };
    let of_class = |ClassTotal { name, class, live, retained_bytes }| match class {
        Class::Type(_) => row(name, None, live, retained_bytes),
        Class::Site(site) => row(name, Some(site.number()), live, retained_bytes),
    };
    let (graphs, types) = match selection.graphs() {
        Ok(graphs) => {
            warnings.extend(intro::caveats(&graphs));
            (list(&graphs), graphs.classes()?.into_iter().map(of_class).collect())
        }
        Err(advice) => {
            warnings.push(intro::types_unknown(&advice));
            let live = selection.total.live;
            (Vec::new(), vec![row("unknown".into(), None, live, live.bytes)])
        }
    };
    Ok(object! { graphs: graphs, types: types })
}
