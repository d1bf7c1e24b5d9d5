//! The lines that open a report: what ran, how much of it was seen, and the totals.

use super::numbers::mark;
use super::places::processes;
use super::{limit, numbers, warnings};
use crate::analysis::{Coverage, Figures, Metric, Moment, Selection, outlived_at};
use crate::present::terminal::{Page, Tone, counted, keep_start, units, width};
use crate::trace::{Ending, Inspection, Pseudo, Time, Trace};

const CHART: usize = 16;

/// Writes the header, with the warnings.
pub fn write(page: &mut Page, selection: &Selection) {
    let coverage = selection.coverage();
    page.paragraph(&format!("heaptrace: {}", what_ran(selection.trace)), Tone::Strong);
    if selection.trace.inspection.is_some() {
        conditions(page, selection);
        page.field("heap", Tone::Faint, &numbers::amount(selection.total.live));
        page.fields("besides", Tone::Faint, outside_blocks(selection));
        return warnings::write(page, selection.trace, &coverage);
    }
    page.field("coverage", Tone::Faint, &seen(selection.trace, &coverage));
    conditions(page, selection);
    let mut heap = totals(selection);
    let room = page.screen.width.saturating_sub(Page::MARGIN + width(&heap) + 2);
    let curve = selection.curve(room.min(CHART), selection.total.peak.bytes, |_| true);
    if curve.len() >= 4 {
        heap = format!("{heap}  {}", units::sparkline(&curve));
    }
    page.field("heap", Tone::Faint, &heap);
    page.fields("mapped", Tone::Faint, mapped(selection));
    limit::write(page, selection);
    page.fields("ended", Tone::Faint, left_out(selection));
    page.fields("earlier", Tone::Faint, earlier(selection));
    warnings::write(page, selection.trace, &coverage);
}

/// The processes that the live figures leave out, as a sentence without its full stop.
pub fn left_out(selection: &Selection) -> Option<String> {
    let ended = selection.ended_earlier?;
    let (count, bytes) = (counted(ended.processes, "process"), units::bytes(ended.largest));
    let left = match ended.processes {
        1 => format!("{}{bytes}", mark(selection)),
        _ => format!("up to {}{bytes} each", mark(selection)),
    };
    Some(format!("{count} ended earlier with {left}; see `report --by process`"))
}

/// Opens a page that has no totals.
pub fn title(page: &mut Page, selection: &Selection) {
    page.paragraph(&format!("heaptrace: {}", what_ran(selection.trace)), Tone::Strong);
    conditions(page, selection);
}

/// The size of the memory from before an attach.
pub fn earlier(selection: &Selection) -> Option<String> {
    let (bytes, measured) = selection.earlier()?;
    let about = if measured { "" } else { "about " };
    let name = Pseudo::AllocatedBeforeCollection.name();
    Some(format!("{about}{} {name}, in no other figure", units::bytes(bytes)))
}

/// Says whether the figures are estimates, and of which blocks.
pub fn conditions(page: &mut Page, selection: &Selection) {
    if let Some(bytes) = selection.sample_bytes() {
        let text = format!(
            "one allocation per {}; ~ marks estimates, ± their 95% interval",
            units::bytes(bytes)
        );
        page.field("sampled", Tone::Warning, &text);
    }
    let filters = filters(selection);
    if !filters.is_empty() {
        page.field("only", Tone::Warning, &filters.join(", "));
    }
    page.fields("suppressed", Tone::Warning, suppressed(selection));
}

/// What an inspected process has beside its heap, if that is much.
pub fn outside_blocks(selection: &Selection) -> Option<String> {
    let bytes = units::bytes(selection.outside_blocks()?);
    Some(format!(
        "{bytes} of anonymous memory is in no block: free, stacks, or mapped by the program"
    ))
}

/// The share of the totals that is in mappings.
pub fn mapped(selection: &Selection) -> Option<String> {
    let mappings = selection.mappings()?;
    let [peak, live] = [mappings.peak, mappings.live].map(|it| units::bytes(it.bytes));
    let (at, count) = (moment(selection), counted(mappings.allocated.count, "mapping"));
    Some(format!("of that, {peak} of the peak, {live} live {at}, {count}"))
}

/// What suppressions have taken out of the totals.
pub fn suppressed(selection: &Selection) -> Option<String> {
    let Figures { allocated, peak, live, .. } = selection.suppressed()?;
    let [peak, live] = [peak, live].map(|it| units::bytes(it.bytes));
    let (count, at) = (counted(allocated.count, "allocation"), moment(selection));
    Some(format!("{count}, {peak} of the peak, {live} live {at}"))
}

pub fn what_ran(trace: &Trace) -> String {
    let (last, outlived) = (trace.ending_time().0, outlived_at(trace));
    let late = trace.limit.late_end.map(|(time, _)| time.0);
    let time = units::time(late.or(outlived).unwrap_or(last));
    let ending = match trace.ending() {
        _ if trace.limit.kills.iter().any(|kill| kill.pid == trace.start.pid) => {
            format!("was killed for memory after {time}")
        }
        _ if trace.inspection.is_some() => inspected(trace),
        Some(Ending::Exited(0)) => format!("exited after {time}"),
        Some(Ending::Exited(status)) => format!("exited with status {status} after {time}"),
        Some(Ending::Signalled(number)) => {
            format!("was killed by {} after {time}", warnings::signal_name(number))
        }
        Some(Ending::Exec | Ending::Unknown) => format!("ended after {time}"),
        Some(Ending::StillRunning) => format!("was recorded for {time} and ran on"),
        None if trace.recording => format!("has been recorded for {time} so far"),
        None => format!("was recorded for {time}"),
    };
    let name = keep_start(trace.program_name(), 40);
    let others = outlived.map(|_| format!("; the rest was recorded for {}", units::time(last)));
    format!("{} {ending}{}", processes(&name, &[trace.start.pid]), others.unwrap_or_default())
}

fn inspected(trace: &Trace) -> String {
    let pause = trace.graphs.first().map(|it| units::time(it.info.pause_nanos));
    match trace.inspection {
        Some(Inspection::Core { signal: Some(signal) }) => {
            format!("was inspected in the core that {} left", warnings::signal_name(signal))
        }
        Some(Inspection::Core { signal: None }) => "was inspected in a core file".into(),
        _ => {
            format!("was inspected{}", pause.map_or("".into(), |it| format!(" in a pause of {it}")))
        }
    }
}

pub fn seen(trace: &Trace, coverage: &Coverage) -> String {
    if trace.inspection.is_some() {
        return format!(
            "one moment of 1 process{}",
            if coverage.complete { "" } else { ", incomplete" }
        );
    }
    let start = if trace.start.attached { "since attaching" } else { "from the start" };
    let lost = match coverage.lost_events {
        0 if coverage.complete => "no events lost".into(),
        0 => "incomplete".into(),
        count => format!("{} lost", counted(count, "event")),
    };
    let all = counted(coverage.processes as u64, "process");
    let forks = match coverage.idle_forks {
        0 => String::new(),
        count => format!(" and {} without blocks", counted(count as u64, "fork")),
    };
    format!("{start}, {} of {all}{forks}, {lost}", coverage.traced_processes)
}

pub fn filters(selection: &Selection) -> Vec<String> {
    let (filter, born) = (&selection.query.filter, selection.born());
    let mut parts: Vec<_> = filter.pids.iter().map(|pid| format!("pid {pid}")).collect();
    parts.extend(filter.threads.iter().map(|name| format!("thread {name}")));
    parts.extend(filter.pattern.iter().map(|pattern| format!("stacks that match {pattern}")));
    let time = |time: Time| units::time(time.0);
    parts.extend(filter.born_after.iter().map(|_| format!("born after {}", time(born.start))));
    parts.extend(filter.born_before.iter().map(|_| format!("born before {}", time(born.end))));
    parts
}

fn totals(selection: &Selection) -> String {
    let (total, at) = (&selection.total, moment(selection));
    let peak = match selection.query.filter.divides_processes() {
        true => format!("{} of the peak", numbers::of(selection, total, Metric::PeakBytes)),
        false => format!("peak {}", numbers::of(selection, total, Metric::PeakBytes)),
    };
    let live = numbers::of(selection, total, Metric::LiveBytes);
    let until = if selection.query.at == Moment::End { "" } else { " by then" };
    format!("{peak}, live {at} {live}, {}{until}", numbers::allocations(selection, total))
}

/// The chosen moment, to follow "live".
pub fn moment(selection: &Selection) -> String {
    match &selection.query.at {
        Moment::End if selection.trace.recording => "now".into(),
        Moment::End => "at end".into(),
        Moment::Peak => "at the peak".into(),
        Moment::Time(time) => format!("at {}", units::time(time.0)),
        Moment::Snapshot(name) => format!("at snapshot {name}"),
    }
}
