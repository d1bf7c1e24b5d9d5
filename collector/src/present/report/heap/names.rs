//! How holders, paths and blocks are named in text.

use crate::analysis::heap::{Class, FieldAuthor, Holder, Holders, Route};
use crate::analysis::{Profile, SiteId};
use crate::present::report::places::site_cells;
use crate::present::terminal::{Tone, counted, short_function, units, width};
use crate::trace::RootKind;

/// The room for one name inside a longer text.
const NAME: usize = 44;
const ARROW: &str = " -> ";
const DOUBTFUL: &str = " (doubtful)";

/// `global g_entries`, `stack frame of main`, `g_index together with g_queue`
pub fn holder(holder: &Holder) -> String {
    let name = short_function(&holder.name, NAME + 16);
    match holder.kind {
        Some(RootKind::Task) => counted(holder.tasks, &format!("{name} task")),
        // It is a description, such as "ended thread".
        Some(_) if name.contains(' ') && !name.contains(['(', '<', ':']) => name,
        Some(RootKind::Stack) => format!("stack frame of {name}"),
        Some(RootKind::Register) => format!("register of {name}"),
        Some(kind) => format!("{} {name}", kind.name()),
        None => {
            let mut names = holder.name.split(" + ").map(|name| short_function(name, NAME));
            let first = names.next().unwrap_or_default();
            format!("{first} together with {}", Vec::from_iter(names).join(" and "))
        }
    }
}

/// The pointers on the path to a route, like `g_entries`, `entry.next (x1,499)`, `entry.payload`.
/// Those inside a library's types are left out, as far as one of the program's own fields follows.
pub fn hops(holders: &Holders, route: usize) -> Vec<String> {
    hops_until(holders, route, u32::MAX)
}

/// The same for a path that takes no more than `repeats` of the route's inner pointers.
pub fn hops_until(holders: &Holders, route: usize, repeats: u32) -> Vec<String> {
    let routes: Vec<_> = holders.towards_root(route).collect();
    let root =
        routes[routes.len() - 1].parent.and_then(|_| holders.first_route(route).root.clone());
    let last_cut = routes[routes.len() - 1].parent;
    let gap = gap(last_cut.is_some_and(|it| holders.is_doubtful(it)));
    let cut = root.into_iter().flat_map(|root| [root, gap.clone()]);
    let most = |at: usize| at.checked_sub(1).map_or(repeats, |next| routes[next].lead);
    let hops =
        Vec::from_iter((0..routes.len()).rev().flat_map(|at| own_hops(routes[at], most(at))));
    let last_own = hops.iter().rposition(|it| it.1 == FieldAuthor::Program).unwrap_or(0);
    let shown = hops
        .into_iter()
        .enumerate()
        .filter(|(at, it)| *at >= last_own || it.1 != FieldAuthor::Library);
    cut.chain(shown.map(|(_, it)| it.0)).collect()
}

/// What stands for the hops that are left out.
fn gap(is_doubtful: bool) -> String {
    format!("…{}", if is_doubtful { DOUBTFUL } else { "" })
}

fn own_hops(route: &Route, most: u32) -> Vec<(String, FieldAuthor)> {
    let mut hops = Vec::from_iter(route.root.iter().map(|it| (it.clone(), FieldAuthor::Unknown)));
    hops.extend((!route.entry.is_empty()).then(|| (route.entry.clone(), route.author)));
    if let Some(hop) = hops.last_mut().filter(|_| route.doubtful) {
        *hop = (format!("{}{DOUBTFUL}", hop.0), FieldAuthor::Unknown);
    }
    hops.extend(route.inner.iter().filter(|_| most > 0).map(
        |inner| match inner.repeats.min(most) {
            0 | 1 => (inner.entry.clone(), inner.author),
            repeats => {
                (format!("{} (x{})", inner.entry, units::exact(repeats.into())), inner.author)
            }
        },
    ));
    hops.last_mut().filter(|_| route.nested).into_iter().for_each(|it| it.0 += " (nested)");
    hops.extend(route.cut.then(|| ("…".into(), FieldAuthor::Unknown)));
    hops
}

/// `g_entries -> entry.next (x1,499) -> entry.payload`
pub fn path(holders: &Holders, route: usize) -> String {
    shortened(hops(holders, route), usize::MAX)
}

/// Leaves out the hops after the root until it fits, as the end of a path says most.
pub fn shortened(hops: Vec<String>, room: usize) -> String {
    let short = |hop: &String| match hop.rsplit_once(DOUBTFUL) {
        Some((name, rest)) => format!("{}{DOUBTFUL}{rest}", short_function(name, NAME + 16)),
        None => short_function(hop, NAME + 16),
    };
    let mut hops = Vec::from_iter(hops.iter().map(short));
    while hops.len() > 3 && width(&hops.join(ARROW)) > room {
        let gap = gap(hops[1..3].iter().any(|it| it.contains(DOUBTFUL)));
        hops.splice(1..3, [gap]);
    }
    hops.join(ARROW)
}

/// `Edge.env`, the pointers that lead into a route.
pub fn entry(route: &Route) -> String {
    short_function(&route.entry, NAME + 16)
}

/// `1,500 Client`, or `1,500 blocks` if their type is unknown.
pub fn blocks(profile: &Profile, class: Class, count: u64) -> String {
    match class {
        Class::Type(id) => {
            format!("{} {}", units::count(count), short_function(&profile.trace.types[id], 32))
        }
        Class::Site(_) => counted(count, "block"),
    }
}

/// `#2 add_entry service.c:15`
pub fn site(profile: &Profile, site: SiteId) -> String {
    let [number, function, place] = site_cells(profile, site, Tone::Plain).map(|cell| cell.0);
    format!("{number} {} {place}", short_function(&function, NAME)).trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_too_long_loses_its_middle() {
        let hops = ["g_app", "App.server", "Server.state", "State.cache", "Entry.body"];
        let path = |room| shortened(hops.map(String::from).into(), room);
        assert_eq!(path(45), "g_app -> … -> State.cache -> Entry.body");
        assert_eq!(path(5), "g_app -> … -> Entry.body");
    }
}
