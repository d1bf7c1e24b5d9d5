//! How calls, sites and processes are named in text.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::analysis::{Call, CallId, Corrections, Profile, Role, SiteId};
use crate::present::terminal::{Cell, Tone, quoted, short_function};
use crate::system::files::file_name;
use crate::trace::{ProcessId, Trace};

/// `file:line`, or else the address of a named function in its module.
pub fn place(profile: &Profile, call: &Call) -> String {
    match (call.file, call.line, profile.trace.locations[call.location]) {
        (Some(file), Some(line), _) => format!("{}:{line}", near_path(file)),
        (_, _, location) if call.mangled.is_some() && call.module.is_some() => {
            profile.trace.label(location)
        }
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

/// `via function`: see [`via_call`]. For code without a name that calls no named dependency,
/// `under caller`: the nearest one that has a name.
pub fn via(profile: &Profile, id: SiteId) -> Option<String> {
    let (site, frames) = (&profile.sites().all[id], profile.frames(id));
    if profile.calls[site.call()].mangled.is_none() && !profile.calls_dependency(id) {
        let callers = profile.own_calls(site.main_stack).skip(site.calls.len()).take(32);
        let named = callers.map(|id| &profile.calls[id]).find(|call| call.mangled.is_some());
        if let Some(caller) = named {
            return Some(format!("under {}", short_function(&caller.function, 32)));
        }
    }
    via_frames(profile, &frames)
}

pub(super) fn via_frames(profile: &Profile, frames: &[CallId]) -> Option<String> {
    let (call, name) = (via_call(profile, frames)?, via_name(profile, frames)?);
    let scope = profile.calls[*frames.last()?].function.rsplit_once("::").map_or("", |it| it.0);
    let local = name.strip_prefix(scope).and_then(|rest| rest.strip_prefix("::"));
    let name = short_function(local.unwrap_or(name), 32);
    // A script's function has no scope to tell whose it is.
    let is_script = call.module.is_none() && call.file.is_some() && call.role == Role::Dependency;
    Some(if is_script { format!("via {name} of {}", call.package) } else { format!("via {name}") })
}

/// A dependency's function without a name goes by its package.
pub fn via_name<'p>(profile: &'p Profile, frames: &[CallId]) -> Option<&'p str> {
    let call = via_call(profile, frames)?;
    Some(if call.mangled.is_some() { &call.function } else { &call.package })
}

/// What the last of a site's frames has called: the outermost of the others that is more than an
/// allocator's wrapper.
fn via_call<'p>(profile: &'p Profile, frames: &[CallId]) -> Option<&'p Call<'p>> {
    let mut calls = frames.iter().rev().map(|&id| &profile.calls[id]);
    let caller = calls.next()?;
    let is_entry = |call: &Call| call.role == Role::Dependency && caller.role == Role::Own;
    let mut calls = calls.filter(|call| call.mangled.is_some() || is_entry(call));
    calls.clone().find(|call| !call.is_wrapper || is_entry(call)).or(calls.next())
}

/// Whose a site is, if it is not the application's and its place does not tell.
pub fn owner(profile: &Profile, call: &Call) -> Option<String> {
    let is_told =
        || [&*call.function, &place(profile, call)].iter().any(|it| it.starts_with(&*call.package));
    match call.role {
        Role::Runtime => Some("the runtime's own".into()),
        Role::Dependency if !is_told() => Some(format!("in {}", call.package)),
        _ => None,
    }
}

/// The options that another command needs to find the same sites, each after a space.
pub fn same_sites(profile: &Profile) -> String {
    let Corrections { own, skip } = &profile.corrections;
    let all = own.iter().map(|it| ("own", it)).chain(skip.iter().map(|it| ("skip", it)));
    all.map(|(flag, it)| format!(" --{flag} {}", quoted(&it.text))).collect()
}

/// A site as the argument of another command.
pub fn argument(profile: &Profile, site: SiteId) -> String {
    format!("{}{}", site.number(), same_sites(profile))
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
