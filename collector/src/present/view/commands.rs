//! The options with which a command gives the figures that the page shows. Each follows a space.

use itertools::Itertools;
use serde_json::{Value, json};

use super::subject::Subject;
use crate::analysis::{Columns, Moment, Selection};
use crate::present::report::places::same_sites;
use crate::present::terminal::quoted;
use crate::trace::{Time, Trace};

/// `page/data.js` describes each field.
pub(super) fn describe(subject: Subject, columns: &Columns) -> Value {
    let Subject { selection, trace_path, .. } = subject;
    let (filter, born) = (&selection.query.filter, selection.born());
    let bound = |(index, &edge): (usize, &Time)| {
        let is_open = (index == 0 && filter.born_after.is_none())
            || (index == columns.count() && filter.born_before.is_none());
        (!is_open).then(|| instant(selection.trace, edge.clamp(born.start, born.end)))
    };
    let pids = filter.pids.iter().map(|pid| format!(" --pid {pid}")).join("");
    json!({
        "trace": quoted(&trace_path.to_string_lossy()),
        "at": at(selection),
        "filters": pids + &stack_filters(subject),
        "bounds": columns.edges.iter().enumerate().map(bound).collect_vec(),
    })
}

/// All but `--pid`.
pub(super) fn options_for_any_process(subject: Subject) -> String {
    let (selection, filter) = (subject.selection, &subject.selection.query.filter);
    let bounds = [("born-after", &filter.born_after), ("born-before", &filter.born_before)];
    let bounds = bounds.iter().filter_map(|(name, it)| Some(option(name, &moment(it.as_ref()?))));
    at(selection) + &stack_filters(subject) + &bounds.collect::<String>()
}

/// The chosen moment.
pub(super) fn at(selection: &Selection) -> String {
    match &selection.query.at {
        Moment::End => String::new(),
        other => option("at", &moment(other)),
    }
}

fn stack_filters(Subject { selection, suppressions, .. }: Subject) -> String {
    let filter = &selection.query.filter;
    let threads = filter.threads.iter().map(|name| option("thread", name));
    let pattern = filter.pattern.iter().map(|it| option("match", it.as_str()));
    let files = suppressions.iter().map(|it| option("suppressions", &it.to_string_lossy()));
    threads.chain(pattern).chain(files).chain([same_sites(selection.profile)]).collect()
}

fn option(name: &str, value: &str) -> String {
    format!(" --{name}{}{}", if value.starts_with('-') { "=" } else { " " }, quoted(value))
}

pub(super) fn moment(moment: &Moment) -> String {
    match moment {
        Moment::End => "end".into(),
        Moment::Peak => "peak".into(),
        Moment::Time(time) => exact(*time),
        Moment::Snapshot(name) => name.clone(),
    }
}

/// The snapshot of that time if its name stands for it, and else the time.
fn instant(trace: &Trace, time: Time) -> String {
    let snapshot = trace.snapshots.iter().rfind(|it| it.time == time);
    let named = snapshot.filter(|&it| trace.snapshot(&it.name) == Some(it));
    named.filter(|it| !it.name.starts_with('-')).map_or_else(|| exact(time), |it| quoted(&it.name))
}

/// A rounded time could lie in another bucket.
fn exact(Time(nanos): Time) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1000, "us")];
    let (length, unit) =
        units.into_iter().find(|it| nanos.is_multiple_of(it.0)).unwrap_or((1, "ns"));
    format!("{}{unit}", nanos / length)
}
