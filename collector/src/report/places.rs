//! How calls and sites are named in text.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::analysis::{Call, CallId, Profile, Role, SiteId, file_name};
use crate::output::text::short_function;

/// `file:line`, or else the address of a named function in its module.
pub fn place(profile: &Profile, call: &Call) -> String {
    match (call.file, call.line, profile.trace.locations[call.location]) {
        (Some(file), Some(line), _) => format!("{}:{line}", near_path(file)),
        (_, _, location) if call.mangled.is_some() => profile.trace.label(location),
        _ => String::new(),
    }
}

/// The path from the current folder if the file is under it; else its name, with its last folder
/// if the name alone says little.
fn near_path(file: &str) -> &str {
    static HERE: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| env::current_dir().ok().filter(|folder| folder.parent().is_some()));
    let below = HERE.as_ref().and_then(|here| Path::new(file).strip_prefix(here).ok()?.to_str());
    let folders = match file_name(file) {
        "mod.rs" => 1,
        "lib.rs" => 2,
        _ => 0,
    };
    let tail = file.rmatch_indices('/').nth(folders).map_or(file, |(at, _)| &file[at + 1..]);
    below.unwrap_or(tail)
}

/// The call that names a site.
pub fn naming_call<'p>(profile: &'p Profile, site: SiteId) -> &'p Call<'p> {
    &profile.calls[profile.sites().all[site].call()]
}

/// `via helper`: the outermost of a site's helpers that is more than an allocator's wrapper.
pub fn via(profile: &Profile, site: SiteId) -> Option<String> {
    let site = &profile.sites().all[site];
    via_helpers(profile, site.call(), site.helpers())
}

pub(super) fn via_helpers(profile: &Profile, call: CallId, helpers: &[CallId]) -> Option<String> {
    let mut helpers = helpers.iter().rev().map(|&id| &profile.calls[id]);
    let helper = &helpers.clone().find(|call| call.role == Role::Own).or(helpers.next())?.function;
    let scope = profile.calls[call].function.rsplit_once("::").map_or("", |it| it.0);
    let local = helper.strip_prefix(scope).and_then(|rest| rest.strip_prefix("::"));
    Some(format!("via {}", short_function(local.unwrap_or(helper), 32)))
}
