//! The parts of the page that repeat the words of the report. `page/data.js` describes each field.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::analysis::{Moment, Selection, SiteId};
use crate::present::report::places::{place, same_sites};
use crate::present::report::resident::{caveats, headline, highest, lists, parts};
use crate::present::report::{header, warnings};
use crate::present::terminal::text::quoted;
use crate::present::terminal::units;

/// The most sites in each list under the split of resident memory.
const SITES: usize = 5;

pub fn heading(selection: &Selection, trace_path: &Path) -> Value {
    let (trace, coverage) = (selection.trace, selection.coverage());
    let mut warnings = warnings::sentences(trace, &coverage);
    warnings.extend(header::left_out(selection));
    json!({
        "program": trace.program_name(),
        "command": trace.start.command.iter().map(|word| quoted(word)).join(" "),
        "outcome": header::what_ran(trace),
        "coverage": header::seen(trace, &coverage),
        "complete": coverage.complete,
        "warnings": warnings,
        "filters": header::filters(selection).join(", "),
        "options": same_sites(selection.profile),
        "trace": quoted(&trace_path.file_name().unwrap_or_default().to_string_lossy()),
    })
}

/// The words for the chosen moment that follow "live". A page is read later, so it never says "now".
pub fn moment_name(selection: &Selection) -> String {
    match selection.query.at {
        Moment::End if selection.trace.recording => format!("at {}", units::time(selection.time.0)),
        _ => header::moment(selection),
    }
}

pub fn resident_split(selection: &Selection) -> Option<Value> {
    let (split, profile) = (selection.resident_split()?, selection.profile);
    let named = |&(site, bytes): &(SiteId, u64)| {
        let call = profile.naming_call(site);
        (format!("#{} {} {}", site.number(), call.function, place(profile, call)), bytes)
    };
    let lists = lists(&split).into_iter().filter(|it| !it.2.is_empty());
    let lists = lists.map(|it| (it.1, it.2.iter().take(SITES).map(named).collect_vec()));
    Some(json!({
        "headline": std::iter::once(headline(&split)).chain(highest(&split)).join("; "),
        "parts": parts(&split).collect_vec(),
        "lists": lists.collect_vec(),
        "caveats": caveats(selection, &split),
    }))
}
