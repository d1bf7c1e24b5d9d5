//! The sentences at the top of the page, in the words of the report.

use std::path::Path;

use serde::Serialize;

use crate::analysis::{Moment, Selection};
use crate::present::report::{header, warnings};
use crate::present::terminal::text::quoted;
use crate::present::terminal::units;

#[derive(Serialize)]
pub(super) struct Heading {
    program: String,
    command: String,
    outcome: String,
    coverage: String,
    complete: bool,
    warnings: Vec<String>,
    filters: String,
    trace: String,
}

impl Heading {
    pub fn new(selection: &Selection, trace_path: &Path) -> Self {
        let (trace, coverage) = (selection.trace, selection.coverage());
        let words: Vec<_> = trace.start.command.iter().map(|word| quoted(word)).collect();
        Self {
            program: trace.program_name().into(),
            command: words.join(" "),
            outcome: header::what_ran(trace),
            coverage: header::seen(trace, &coverage),
            complete: coverage.complete,
            warnings: (warnings::sentences(trace, &coverage).into_iter())
                .chain(header::left_out(selection))
                .collect(),
            filters: header::filters(selection).join(", "),
            trace: quoted(&trace_path.file_name().unwrap_or_default().to_string_lossy()),
        }
    }
}

/// The words for the chosen moment that follow "live". A page is read later, so it never says "now".
pub(super) fn moment_name(selection: &Selection) -> String {
    match selection.query.at {
        Moment::End if selection.trace.recording => format!("at {}", units::time(selection.time.0)),
        _ => header::moment(selection),
    }
}
