//! The lines around a call, if its file is on this machine.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::analysis::{Call, Profile, SiteId};
use crate::present::report::places::from_here;
use crate::present::terminal::{Page, Tone, keep_start, safe};

const FILE_LIMIT: u64 = 32 << 20;
const CONTEXT: u32 = 2;

/// Writes the call that names a site, then one line for each of its first helpers.
pub fn write(page: &mut Page, profile: &Profile, site: SiteId) {
    write_call(page, profile, profile.naming_call(site));
    let helpers = profile.sites().all[site].helpers().iter().rev().map(|&id| &profile.calls[id]);
    for helper in helpers.filter(|helper| !helper.is_wrapper).take(2) {
        excerpt(page, profile, helper, "VIA", 0);
    }
}

pub fn write_call(page: &mut Page, profile: &Profile, call: &Call) {
    excerpt(page, profile, call, "SOURCE", CONTEXT);
}

fn excerpt(page: &mut Page, profile: &Profile, call: &Call, title: &str, context: u32) {
    let (Some(file), Some(line)) = (call.file, call.line) else { return };
    let Some((path, modified, bytes)) = find(file) else {
        if context > 0 {
            page.gap();
            page.field(title, Tone::Strong, &format!("{file} is not on this machine"));
        }
        return;
    };
    let recorded = Duration::from_millis(profile.trace.start.unix_millis) + Duration::from_secs(1);
    let changed = modified.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|it| it > recorded);
    let caveat = if changed { " (changed since the recording)" } else { "" };
    if context > 0 {
        page.gap();
    }
    page.field(title, Tone::Strong, &format!("{}{caveat}", from_here(path).unwrap_or(path)));
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let wanted = line.saturating_sub(context)..=line.saturating_add(context);
    for (number, text) in (1..).zip(text.lines()).filter(|(number, _)| wanted.contains(number)) {
        let (mark, tone) = if number == line { ('>', Tone::Strong) } else { (' ', Tone::Faint) };
        let text = format!("{mark}{number:>7}  {}", safe(&text.replace('\t', "    ")));
        page.line(&keep_start(&text, page.screen.width.min(200)), tone);
    }
}

/// Tries the path as recorded, then ever shorter tails of it from the current folder.
fn find(file: &str) -> Option<(&str, SystemTime, Vec<u8>)> {
    let tails = file.match_indices('/').map(|(at, _)| &file[at + 1..]).take(64);
    [file].into_iter().chain(tails).find_map(|path| {
        // Files under /proc claim to be empty, and reading some of them never ends.
        let readable = |it: &fs::Metadata| it.is_file() && (1..=FILE_LIMIT).contains(&it.len());
        let metadata = Path::new(path).metadata().ok().filter(readable)?;
        Some((path, metadata.modified().ok()?, fs::read(path).ok()?))
    })
}
