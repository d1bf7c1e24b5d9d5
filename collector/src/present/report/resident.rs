//! `report --resident`, as text and as JSON, and the summary's lines on the same.

use serde::Serialize;

use super::json::{Frame, object};
use super::places::{site_cells, via};
use crate::analysis::{Moment, ResidentSplit, Selection, SiteId, Together};
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted, short_function, units};
use crate::trace::Time;

const BAR: usize = 20;

type SiteBytes<'s> = &'s [(SiteId, u64)];

/// Each part's name and bytes.
pub fn parts(split: &ResidentSplit) -> impl Iterator<Item = (&'static str, u64)> {
    let free = match split.has_unknown_blocks {
        true => "free or unrecorded, in the allocator",
        false => "free, kept by the allocator",
    };
    let names =
        ["live heap", free, "mapped by the program", "files and globals", "stacks", "heaptrace"];
    names.into_iter().zip(split.parts.all())
}

/// The resident size, and when and of what it was measured.
pub fn headline(split: &ResidentSplit) -> String {
    let when = match (split.snapshot, split.before_end) {
        (Some(snapshot), _) => format!("at snapshot {}", snapshot.name),
        (None, Some(time)) if split.processes == 1 => format!("at {}", units::time(time.0)),
        (None, Some(_)) => "near the end".into(),
        (None, None) => "at end".into(),
    };
    let whose = match split.chosen_processes {
        1 => String::new(),
        all => format!(", in {}", some_of(split.processes, all)),
    };
    let total = units::bytes(split.parts.total());
    match &split.together {
        Some(together @ Together { highest_at: None, pss, .. }) if together.members.len() > 1 => {
            let pss = units::bytes(*pss);
            format!("{pss} {when}{whose}; the parts count shared pages in each, and make {total}")
        }
        _ => format!("{total} {when}{whose}"),
    }
}

fn some_of(some: usize, all: usize) -> String {
    let processes = counted(all as u64, "process");
    if some == all { processes } else { format!("{some} of {processes}") }
}

/// What the processes used when they were measured together.
fn usage(together: &Together) -> String {
    let when = together.highest_at.map(|time| format!(" at {}", units::time(time.0)));
    let whose = some_of(together.processes(), together.members.len());
    let (pss, when) = (units::bytes(together.pss), when.unwrap_or_default());
    format!("{pss} in {whose}{when}, with each shared page counted once")
}

/// For an end at which the processes had parted: the most that they were seen to use.
pub fn highest(split: &ResidentSplit) -> Option<String> {
    split.together.as_ref().filter(|it| it.highest_at.is_some()).map(usage)
}

/// Each list of sites, after its title and meaning.
pub fn lists<'s>(split: &'s ResidentSplit) -> [(&'static str, &'static str, SiteBytes<'s>); 3] {
    [
        (
            "COPIED",
            "inherited blocks on pages that a write has copied, in all forks",
            split.copied(),
        ),
        ("PINNING", "free memory that small live blocks keep resident", &split.pinned),
        ("UNTOUCHED", "live in large blocks, but not resident", &split.untouched),
    ]
}

pub fn caveats(selection: &Selection, split: &ResidentSplit) -> Vec<String> {
    let all = [
        (
            split.snapshot.is_some() && selection.query.at == Moment::End,
            "resident memory was not measured at the end, so the split is the latest snapshot's",
        ),
        (
            split.before_end.is_some(),
            "resident memory was not measured at the end of a process that had threads or was killed, so its split is the last one from while it ran",
        ),
        (
            split.has_unknown_blocks,
            "blocks that were not recorded count as free or as mapped, as inherited ones may, and pinning is unknown in their process",
        ),
        (
            split.together.as_ref().is_some_and(Together::has_forks),
            "copies are known only of the recorded blocks that a running parent still has",
        ),
        (
            selection.sample_bytes().is_some(),
            "the resident heap and the allocator's free memory are estimated from samples, and pinning is unknown",
        ),
        (
            selection.query.filter.divides_processes(),
            "the split of resident memory is of whole processes, whatever the filters",
        ),
    ];
    all.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect()
}

fn absence(selection: &Selection) -> &'static str {
    match selection.query.at {
        Moment::End => {
            "resident memory was not measured: that takes a process that has 16 MiB resident or has run for 0.1 s; `heaptrace snapshot PID` measures it at any time"
        }
        Moment::Snapshot(_) => {
            "resident memory was not measured at this snapshot: the process had ended, its /proc folder was closed to the collector, or it took its own snapshots faster than they could be measured"
        }
        Moment::Peak | Moment::Time(_) => {
            "resident memory is measured only at snapshots and at the end; give --at one of those"
        }
    }
}

/// Returns the first site that it names.
pub fn write(page: &mut Page, selection: &Selection, rows: usize) -> Option<SiteId> {
    use Column::{Left, Name, Notes, Optional, Path, Right};
    page.gap();
    let Some(split) = selection.resident_split() else {
        page.field("note", Tone::Plain, absence(selection));
        return None;
    };
    let total = split.parts.total();
    let mut table = Table::new(&[Left, Right, Right, Left, Notes]);
    table.heading("RESIDENT", Tone::Strong, &headline(&split));
    for (name, bytes) in parts(&split) {
        let bar = units::bar(bytes, total, BAR);
        let (size, share) = (Cell(units::bytes(bytes), Tone::Strong), units::percent(bytes, total));
        table.row([" ".into(), size, share.into(), name.into(), Cell(bar, Tone::Faint)]);
    }
    table.write(page);
    if let Some(text) = highest(&split) {
        page.gap();
        page.field("together", Tone::Strong, &text);
    }
    let (profile, mut table) =
        (selection.profile, Table::new(&[Left, Right, Optional, Name, Path, Notes]));
    for (title, meaning, sites) in lists(&split).into_iter().filter(|it| !it.2.is_empty()) {
        table.heading(title, Tone::Strong, meaning);
        for &(site, bytes) in sites.iter().take(rows) {
            let [number, function, place] = site_cells(profile, site, Tone::Strong);
            let via = Cell(via(profile, site).unwrap_or_default(), Tone::Faint);
            let size = Cell(units::bytes(bytes), Tone::Strong);
            table.row([" ".into(), size, number, function, place, via]);
        }
        if sites.len() > rows {
            table.remark(&format!("   and {}", counted((sites.len() - rows) as u64, "more site")));
        }
    }
    page.gap();
    table.write(page);
    for caveat in caveats(selection, &split) {
        page.gap();
        page.field("note", Tone::Plain, &caveat);
    }
    lists(&split).into_iter().find_map(|it| Some(it.2.first()?.0))
}

/// Writes nothing unless the heap is a poor guide to the resident size.
pub fn summarize(page: &mut Page, selection: &Selection) {
    summarize_split(page, selection);
    let together = selection.together(None).filter(Together::is_surprising);
    let Some(together) = together.filter(|_| selection.query.at == Moment::End) else { return };
    let Some(&(site, bytes)) = together.copied.first() else { return };
    let name = short_function(&selection.profile.naming_call(site).function, 32);
    let (all, bytes) = (units::bytes(together.copied_bytes()), units::bytes(bytes));
    let copies = format!("writes have copied {all} of inherited blocks, {bytes} of it from {name}");
    page.gap();
    let text = format!("{}; {copies} (see report --resident)", usage(&together));
    page.field("forks", Tone::Strong, &text);
}

fn summarize_split(page: &mut Page, selection: &Selection) {
    let Some(split) = selection.resident_split().filter(ResidentSplit::is_surprising) else {
        return;
    };
    let large = parts(&split).enumerate().filter(|&(index, it)| index == 0 || split.is_large(it.1));
    let mut phrases: Vec<_> =
        large.map(|(_, (name, bytes))| format!("{} {name}", units::bytes(bytes))).collect();
    for (sites, verb) in [(&split.pinned, "pinned"), (&split.untouched, "left untouched")] {
        if let Some(&(site, bytes)) = split.main_site(sites) {
            let name = short_function(&selection.profile.naming_call(site).function, 32);
            phrases.push(format!("{} {verb} by {name}", units::bytes(bytes)));
        }
    }
    page.gap();
    let (headline, phrases) = (headline(&split), phrases.join("; "));
    page.field("resident", Tone::Strong, &format!("{headline}: {phrases} (see report --resident)"));
}

/// `None` if it was not measured.
pub fn json<'a>(
    selection: &'a Selection<'a>,
    warnings: &mut Vec<String>,
) -> Option<impl Serialize + use<'a>> {
    let Some(split) = selection.resident_split() else {
        warnings.push(absence(selection).into());
        return None;
    };
    warnings.extend(caveats(selection, &split));
    let site = |&(id, bytes): &(SiteId, u64)| {
        object! { id: id.number(), frames: Frame::of_site(selection.profile, id), bytes: bytes }
    };
    Some(object! {
        rss_bytes: split.parts.total(),
        pss_bytes: split.pss(),
        pss_at_ms: split.together.as_ref().and_then(|it| it.highest_at).map(Time::millis),
        heap_bytes: split.parts.heap,
        allocator_free_bytes: split.parts.allocator_free,
        mapped_bytes: split.parts.mapped,
        profiler_bytes: split.parts.profiler,
        other_bytes: split.other_bytes(),
        file_bytes: split.parts.files,
        stack_bytes: split.parts.stacks,
        snapshot: split.snapshot.map(|it| it.name.as_str()),
        measured_at_ms: split.before_end.map(Time::millis),
        processes: split.processes,
        copied: Vec::from_iter(split.copied().iter().map(site)),
        pinning: Vec::from_iter(split.pinned.iter().map(site)),
        untouched: Vec::from_iter(split.untouched.iter().map(site)),
    })
}
