//! The memory limit and the kills for memory, as text and as JSON.

use itertools::Itertools;
use serde::Serialize;

use super::json::object;
use super::places::processes;
use crate::analysis::{LimitFigures, Selection};
use crate::present::terminal::{Page, Tone, units};
use crate::trace::{OomKill, Trace};

pub const PARTS: [&str; 5] = ["anonymous", "page cache", "shared", "kernel", "heaptrace's own"];
/// So many kills are named.
const SHOWN: usize = 3;

/// The lines of a report's header.
pub fn write(page: &mut Page, selection: &Selection) {
    let kills = kills(selection);
    let figures = selection.memory_limit();
    let figures = figures.filter(|it| !kills.is_empty() || selection.is_limit_notable(it));
    let label = if selection.oom_killed().is_some() { "killed" } else { "killed?" };
    page.fields(label, Tone::Bad, kills);
    page.fields("limit", Tone::Faint, figures.map(|it| describe(&it)));
}

/// `200 MiB, 12s left at +9.0 MiB/s; 92.0 MiB in use at 8.00s: 80.0 MiB anonymous, ...`
pub fn describe(figures: &LimitFigures) -> String {
    let usage = &figures.usage;
    let outlook = figures.outlook.map(|it| {
        let rate = units::rate(it.bytes_per_second, usage.time.0);
        format!(", {} left at {rate}", units::time(it.time_left.0))
    });
    let part = |(name, bytes)| format!("{} {name}", units::bytes(bytes));
    format!(
        "{}{}; {} in use at {}: {}",
        units::bytes(figures.limit),
        outlook.unwrap_or_default(),
        units::bytes(usage.used()),
        units::time(usage.time.0),
        PARTS.into_iter().zip(usage.parts()).map(part).join(", ")
    )
}

/// A sentence for each kill, or one for not knowing.
pub fn kills(selection: &Selection) -> Vec<String> {
    let trace = selection.trace;
    if selection.oom_killed().is_none() {
        let last = trace.limit.uses.last().filter(|it| it.limit.is_some());
        return Vec::from_iter(last.map(|usage| {
            let near = if usage.is_near_limit() { " near the limit" } else { "" };
            let cause = match usage.kills_all {
                true => "; a kill for memory takes this whole cgroup, heaptrace too",
                false => "",
            };
            format!("the trace stops{near}, and does not tell how the program ended{cause}")
        }));
    }
    let mut kills = selection.oom_kills();
    let mut sentences = Vec::from_iter(kills.by_ref().take(SHOWN).map(|it| sentence(trace, it)));
    sentences.extend(Some(kills.count()).filter(|&it| it > 0).map(|it| format!("and {it} more")));
    sentences
}

fn sentence(trace: &Trace, kill: &OomKill) -> String {
    let cause = kill.limit.map_or("as the machine or an outer cgroup ran out".into(), |limit| {
        format!("at its cgroup's limit of {}", units::bytes(limit))
    });
    let whom = processes(trace.name_of(kill.pid), &[kill.pid]);
    format!("the kernel killed {whom} for memory after {}, {cause}", units::time(kill.time.0))
}

/// Keys of the report's top level.
pub fn json<'a>(selection: &'a Selection) -> impl Serialize + 'a {
    let kill = |kill: &OomKill| {
        object! { pid: kill.pid, time_ms: kill.time.millis(), limit_bytes: kill.limit }
    };
    let cgroup = |LimitFigures { usage, outlook, .. }| {
        object! {
            time_ms: usage.time.millis(),
            used_bytes: usage.used(),
            anonymous_bytes: usage.anonymous,
            page_cache_bytes: usage.cache,
            shared_bytes: usage.shared,
            kernel_bytes: usage.kernel,
            profiler_bytes: usage.own,
            room_bytes: usage.room,
            growth_bytes_per_second: outlook.map_or(0, |it| it.bytes_per_second.round() as u64),
            time_left_ms: outlook.map(|it| it.time_left.millis()),
        }
    };
    object! {
        oom_killed: selection.oom_killed(),
        oom_kills: Vec::from_iter(selection.oom_kills().map(kill)),
        memory_limit_bytes: selection.memory_limit_bytes(),
        cgroup: selection.memory_limit().map(cgroup),
    }
}
