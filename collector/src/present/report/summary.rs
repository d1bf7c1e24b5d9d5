//! The one screen that `run` prints at its end.

use std::path::Path;

use super::heap::held_by::HeldBy;
use super::{header, places, site_table};
use crate::analysis::{Corrections, Highlights, Profile, Ranking, Selection};
use crate::present::terminal::{Cell, Page, Tone, counted};
use crate::trace::Trace;

/// The text is laid out for standard error. `wants_graphs` if the recording had `--graph`.
pub fn summary(
    trace: &Trace,
    path: &Path,
    corrections: &Corrections,
    wants_graphs: bool,
) -> String {
    let profile = Profile::corrected(trace, corrections);
    std::thread::scope(|scope| {
        // Sites are found while the header is made. Without a thread, they are found on first use.
        _ = std::thread::Builder::new().spawn_scoped(scope, || profile.sites());
        text(&profile.everything().of_last_processes(), path, wants_graphs)
    })
}

fn text(selection: &Selection, path: &Path, wants_graphs: bool) -> String {
    let mut page = Page::stderr();
    header::write(&mut page, selection);
    let sites = selection.sites();
    page.gap();

    let Highlights { lists, more_growing, main } = selection.highlights(&sites);
    let mut table = site_table::new();
    for (position, (ranking, sites)) in lists.iter().enumerate() {
        let (label, tone) = match ranking {
            Ranking::Growth => ("GROWING", if position == 0 { Tone::Bad } else { Tone::Strong }),
            Ranking::Steady => ("STEADY", Tone::Strong),
            Ranking::Peak => ("AT PEAK", Tone::Strong),
            _ => ("BUSIEST", Tone::Strong),
        };
        for (index, site) in sites.iter().enumerate() {
            let label = Cell(format!("{:8}", if index == 0 { label } else { "" }), tone);
            table.row(site_table::row(selection, site, *ranking, label));
        }
        if *ranking == Ranking::Growth && !sites.is_empty() && more_growing > 0 {
            let more = counted(more_growing as u64, "smaller site");
            table.remark(&format!("{:10}and {more}; see `heaptrace report`", ""));
        }
    }
    table.write(&mut page);
    let holding = lists.iter().filter(|it| it.0 != Ranking::Busy).flat_map(|it| &it.1);
    HeldBy::new(selection, None).summarize(&mut page, holding.map(|site| site.id));
    if !sites.is_empty() || selection.earlier().is_some() {
        missing_half(&mut page, selection, wants_graphs);
    }
    super::resident::summarize(&mut page, selection);
    match main {
        Some(site) => page.suggest("show", path, places::argument(selection.profile, site.id)),
        None => page.suggest("report", path, ""),
    }
    page.finish()
}

/// The whole answer is a line and a holder. This names the command that gives what is lacking.
fn missing_half(page: &mut Page, selection: &Selection, wants_graphs: bool) {
    let trace = selection.trace;
    let command = match (wants_graphs, trace.start.attached) {
        _ if !trace.graphs.is_empty() => {
            let text =
                "the older blocks have none; `heaptrace run` records a program from its start";
            return page.fields("lines", Tone::Faint, selection.earlier().map(|_| text.into()));
        }
        (true, _) => "`heaptrace snapshot PID --graph`, while the program runs,".into(),
        (false, true) => format!("`heaptrace attach {} --graph`", trace.start.pid),
        (false, false) => "`heaptrace run --graph`".into(),
    };
    let older = if selection.earlier().is_some() { ", the older blocks too" } else { "" };
    page.field("holders", Tone::Faint, &format!("{command} finds who holds the memory{older}"));
}
