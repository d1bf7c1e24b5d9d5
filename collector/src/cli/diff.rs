//! `heaptrace diff`

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;

use super::arguments::{self, Filters, SiteArgs, moment, values};
use super::output::{print_json, print_page};
use crate::analysis::compare::{Comparison, HolderChanges, NEW, OLD};
use crate::analysis::{Moment, Profile, Query};
use crate::present::report::{diff, heap, places};
use crate::present::terminal::Page;
use crate::system::files::is_same_file;
use crate::system::progress::Progress;

#[derive(Args)]
pub struct Diff {
    /// TRACE, or TRACE@MOMENT
    old: OsString,
    /// TRACE, or TRACE@MOMENT
    new: OsString,
    /// Rows in each list
    #[arg(long, value_name = "N", default_value = "5", value_parser = values::whole::<usize>)]
    top: usize,
    /// Print JSON, with every site that changed
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    sites: SiteArgs,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let query = self.filters.query()?;
        let sides = [split(&self.old), split(&self.new)];
        let paths = [sides[OLD].0, sides[NEW].0];
        let new_trace = arguments::open(paths[NEW])?;
        let is_one = is_same_file(paths[OLD], paths[NEW]);
        let old_trace = (!is_one).then(|| arguments::open(paths[OLD])).transpose()?;

        let progress = Progress::new("comparing");
        let new_profile = self.sites.profile(&new_trace);
        let old_profile =
            old_trace.as_ref().map(|it| Profile::corrected(it, &new_profile.corrections));
        let profiles = [old_profile.as_ref().unwrap_or(&new_profile), &new_profile];
        let select = |side: usize| {
            let query = query.with_pids_of(profiles[side].trace, Some(profiles[1 - side].trace));
            let at = sides[side].1.clone().unwrap_or(query.at);
            let selection = profiles[side].select(&Query { at, filter: query.filter });
            selection.with_context(|| format!("in {}", paths[side].display()))
        };
        let (old, new) = (select(OLD)?, select(NEW)?);
        let comparison = Comparison::new(&old, &new);
        let holders = HolderChanges::new([&old, &new])?;
        drop(progress);
        if self.json {
            return print_json(&new, old.checked(diff::json(&comparison, holders.as_ref()))?);
        }
        let mut page = Page::stdout();
        let names = [&*self.old.to_string_lossy(), &*self.new.to_string_lossy()];
        let first = diff::write(&mut page, &comparison, names, self.top);
        match &holders {
            Some(holders) => heap::diff::write(&mut page, holders, self.top),
            None => heap::diff::write_missing(&mut page, [&old, &new]),
        }
        if let Some(site) = first
            && let Some(id) = site.ids[site.side]
        {
            page.suggest("show", paths[site.side], places::argument(&new_profile, id));
        }
        print_page(&new, old.checked(page)?)
    }
}

/// Both a file's name and a snapshot's may hold an `@`, so the longest name that exists wins.
pub(super) fn split(side: &OsStr) -> (&Path, Option<Moment>) {
    let bytes = side.as_bytes();
    let path = |end: usize| Path::new(OsStr::from_bytes(&bytes[..end]));
    let mut ends = (0..=bytes.len()).rev().filter(|&at| bytes.get(at).is_none_or(|&it| it == b'@'));
    let end = ends.find(|&end| path(end).exists()).unwrap_or(bytes.len());
    (path(end), bytes.get(end + 1..).and_then(|text| moment(&String::from_utf8_lossy(text)).ok()))
}
