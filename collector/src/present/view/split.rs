//! The split of resident memory, as the page draws it.

use serde::Serialize;

use crate::analysis::{Selection, SiteId};
use crate::present::report::places::place;
use crate::present::report::resident::{caveats, headline, lists, parts};

const SITES: usize = 5;

#[derive(Serialize)]
pub(super) struct Split {
    headline: String,
    parts: Vec<(&'static str, u64)>,
    lists: Vec<(&'static str, Vec<(String, u64)>)>,
    caveats: Vec<String>,
}

impl Split {
    pub fn new(selection: &Selection) -> Option<Self> {
        let (split, profile) = (selection.resident_split()?, selection.profile);
        let named = |&(site, bytes): &(SiteId, u64)| {
            let call = profile.naming_call(site);
            (format!("#{} {} {}", site.number(), call.function, place(profile, call)), bytes)
        };
        let lists = lists(&split).into_iter().filter(|it| !it.2.is_empty());
        Some(Self {
            headline: headline(&split),
            parts: parts(&split).collect(),
            lists: lists.map(|it| (it.1, it.2.iter().take(SITES).map(named).collect())).collect(),
            caveats: caveats(selection, &split),
        })
    }
}
