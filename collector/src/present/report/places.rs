//! How calls, sites and processes are named in text.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::analysis::{Call, CallId, Profile, Role, SiteId};
use crate::present::terminal::{Cell, Tone, short_function};
use crate::system::files::file_name;
use crate::trace::{ProcessId, Trace};

/// `file:line`, or else the address of a named function in its module.
pub fn place(profile: &Profile, call: &Call) -> String {
    match (call.file, call.line, profile.trace.locations[call.location]) {
        (Some(file), Some(line), _) => format!("{}:{line}", near_path(file)),
        (_, _, location) if call.mangled.is_some() => profile.trace.label(location),
        _ => String::new(),
    }
}

/// A site's number, its function in `tone`, and its place.
pub fn site_cells(profile: &Profile, site: SiteId, tone: Tone) -> [Cell; 3] {
    let call = profile.naming_call(site);
    let number = Cell(format!("#{}", site.number()), Tone::Faint);
    [number, Cell(call.function.to_string(), tone), place(profile, call).into()]
}

/// The path from the current folder if the file is under it; else its name, with its last folder
/// if the name alone says little.
fn near_path(file: &str) -> &str {
    let folders = match file_name(file) {
        "mod.rs" => 1,
        "lib.rs" => 2,
        _ => 0,
    };
    let tail = file.rmatch_indices('/').nth(folders).map_or(file, |(at, _)| &file[at + 1..]);
    from_here(file).unwrap_or(tail)
}

/// The path from the current folder, if the file is under it.
pub fn from_here(file: &str) -> Option<&str> {
    static HERE: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| env::current_dir().ok().filter(|folder| folder.parent().is_some()));
    Path::new(file).strip_prefix(HERE.as_ref()?).ok()?.to_str()
}

/// `via helper`: the outermost of a site's helpers that is more than an allocator's wrapper.
/// For code without a name, `under caller`: the nearest one that has a name.
pub fn via(profile: &Profile, site: SiteId) -> Option<String> {
    let site = &profile.sites().all[site];
    if profile.calls[site.call()].mangled.is_none() {
        let callers = profile.own_calls(site.main_stack).skip(site.calls.len()).take(32);
        let named = callers.map(|id| &profile.calls[id]).find(|call| call.mangled.is_some());
        if let Some(caller) = named {
            return Some(format!("under {}", short_function(&caller.function, 32)));
        }
    }
    via_helpers(profile, site.call(), site.helpers())
}

pub(super) fn via_helpers(profile: &Profile, call: CallId, helpers: &[CallId]) -> Option<String> {
    let helpers = helpers.iter().rev().map(|&id| &profile.calls[id]);
    let mut helpers = helpers.filter(|call| call.mangled.is_some());
    let helper = &helpers.clone().find(|call| call.role == Role::Own).or(helpers.next())?.function;
    let scope = profile.calls[call].function.rsplit_once("::").map_or("", |it| it.0);
    let local = helper.strip_prefix(scope).and_then(|rest| rest.strip_prefix("::"));
    Some(format!("via {}", short_function(local.unwrap_or(helper), 32)))
}

/// `server (pid 12)` or `server (3 processes)`
pub fn processes(program: &str, pids: &[u32]) -> String {
    match pids {
        [pid] => format!("{program} (pid {pid})"),
        _ => format!("{program} ({} processes)", pids.len()),
    }
}

pub fn process(trace: &Trace, id: ProcessId) -> String {
    processes(trace.processes[id].name(), &[trace.processes[id].pid])
}
