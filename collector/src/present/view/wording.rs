//! The parts of the page that repeat the words of the report. `page/data.js` describes each field.

use itertools::Itertools;
use serde_json::{Value, json};

use super::names::Names;
use crate::analysis::{Columns, Moment, Selection};
use crate::present::report::resident::{caveats, headline, highest, lists, parts};
use crate::present::report::{header, limit, warnings};
use crate::present::terminal::text::quoted;
use crate::present::terminal::units;

/// The most sites in each list under the split of resident memory.
const SITES: usize = 100;

pub fn heading(selection: &Selection) -> Value {
    let (trace, coverage) = (selection.trace, selection.coverage());
    let mut warnings = limit::kills(selection);
    let has_kills = !warnings.is_empty();
    let figures = selection.memory_limit().filter(|it| has_kills || selection.is_limit_notable(it));
    warnings.extend(figures.map(|it| format!("Memory limit: {}", limit::describe(&it))));
    warnings.extend(warnings::sentences(trace, &coverage));
    warnings.extend(header::outside_blocks(selection));
    let labelled = |label: &str, text: Option<String>| text.map(|it| format!("{label}: {it}"));
    warnings.extend(labelled("Not in the live figures", header::left_out(selection)));
    warnings.extend(labelled("From before the recording", header::earlier(selection)));
    warnings.extend(labelled("Mappings are in the totals", header::mapped(selection)));
    warnings.extend(labelled("Suppressed", header::suppressed(selection)));
    let filter = &selection.query.filter;
    json!({
        "program": trace.program_name(),
        "command": trace.start.command.iter().map(|word| quoted(word)).join(" "),
        "outcome": header::what_ran(trace),
        "coverage": header::seen(trace, &coverage),
        "isGrave": has_kills || !coverage.complete,
        "warnings": warnings,
        "filters": header::filters(selection).join(", "),
        "isShare": filter.divides_processes() || filter.pids.len() > 1,
        "endedEarlier": selection.ended_earlier.map(|it| it.processes),
    })
}

/// The words for the chosen moment that follow "live". A page is read later, so it never says "now".
pub fn moment_name(selection: &Selection) -> String {
    match selection.query.at {
        Moment::End if selection.trace.recording => format!("at {}", units::time(selection.time.0)),
        _ => header::moment(selection),
    }
}

/// `None` if there never was a limit.
pub fn cgroup(selection: &Selection, columns: &Columns) -> Option<Value> {
    let curve = selection.limit_curve(columns);
    curve.iter().any(Option::is_some).then(|| {
        let readings = curve.iter().map(|it| {
            it.map(|it| json!({ "limit": it.limit, "used": it.used(), "parts": it.parts() }))
        });
        json!({ "partNames": limit::PARTS, "readings": readings.collect_vec() })
    })
}

pub fn resident_split(selection: &Selection, names: &mut Names) -> Option<Value> {
    let split = selection.resident_split()?;
    let lists = lists(&split).into_iter().filter(|it| !it.2.is_empty());
    let lists = lists.map(|(_, meaning, all)| {
        let sites = all.iter().take(SITES).map(|it| (names.site(it.0), it.1)).collect_vec();
        json!({ "meaning": meaning, "sites": sites, "more": all.len().saturating_sub(SITES) })
    });
    Some(json!({
        "headline": std::iter::once(headline(&split)).chain(highest(&split)).join("; "),
        "parts": parts(&split).collect_vec(),
        "lists": lists.collect_vec(),
        "caveats": caveats(selection, &split),
    }))
}
