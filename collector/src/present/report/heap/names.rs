//! How holders, paths and blocks are named in text.

use crate::analysis::heap::{Class, Holder, Holders, Route};
use crate::analysis::{Profile, SiteId};
use crate::present::report::places::site_cells;
use crate::present::terminal::{Tone, counted, short_function, units};
use crate::trace::RootKind;

/// The room for one name inside a longer text.
const NAME: usize = 44;

/// `global g_entries`, `stack frame of main`, `g_index together with g_queue`
pub fn holder(holder: &Holder) -> String {
    let name = short_function(&holder.name, NAME + 16);
    match holder.kind {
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
pub fn hops(holders: &Holders, route: usize) -> Vec<String> {
    let routes: Vec<_> = holders.towards_root(route).collect();
    let cut = routes[routes.len() - 1].parent.map(|_| "…".into());
    cut.into_iter().chain(routes.into_iter().rev().flat_map(own_hops)).collect()
}

fn own_hops(route: &Route) -> Vec<String> {
    let mut hops: Vec<_> = route.root.iter().cloned().collect();
    hops.extend((!route.entry.is_empty()).then(|| route.entry.clone()));
    hops.last_mut().filter(|_| route.doubtful).into_iter().for_each(|it| *it += " (doubtful)");
    hops.extend(route.inner.iter().map(|inner| match inner.repeats {
        1 => inner.entry.clone(),
        repeats => format!("{} (x{})", inner.entry, units::exact(repeats.into())),
    }));
    hops.last_mut().filter(|_| route.nested).into_iter().for_each(|it| *it += " (nested)");
    hops.extend(route.cut.then(|| "…".into()));
    hops
}

/// `g_entries -> entry.next (x1,499) -> entry.payload`
pub fn path(holders: &Holders, route: usize) -> String {
    shortened(hops(holders, route))
}

pub fn shortened(hops: Vec<String>) -> String {
    hops.iter().map(|hop| short_function(hop, NAME + 16)).collect::<Vec<_>>().join(" -> ")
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
