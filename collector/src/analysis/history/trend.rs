//! Classes a history as growing, steady or transient.
//!
//! Growth is judged on the *floor*: at each time, the least that is live from then on. Memory that
//! comes and goes does not raise it. The clean-up at a program's end is left out, so a cache that
//! grew all run and was freed at exit is growing. So is the time for which a heap graph has stopped it.

use std::ops::Range;

use crate::analysis::replay::{length, mean_size};
use crate::trace::{Amount, Span, Time};

/// The columns of a history that is classed.
pub const COLUMNS: usize = 32;
/// Clean-up may begin in this column or later.
const CLEAN_UP: usize = COLUMNS * 7 / 10;
/// A level that lasts for this many columns is there to stay.
const SETTLED: usize = 4;
/// A shorter life is all start-up.
pub const MIN_LIFE: Time = Time::from_millis(50);
const MIN_STEPS: usize = 3;
const MIN_RISE: u64 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Trend {
    Growing,
    #[default]
    Steady,
    Transient,
}

impl Trend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Growing => "growing",
            Self::Steady => "steady",
            Self::Transient => "transient",
        }
    }
}

/// What a history shows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrendSummary {
    pub trend: Trend,
    /// 0 unless it is growing.
    pub bytes_per_second: f64,
    /// What it held before any clean-up at the end.
    pub held: u64,
    /// The most that any column shows.
    pub highest: u64,
    /// From when it held nine tenths of `held`.
    pub since: Time,
    /// Nearly all of `held` was freed by the end.
    pub cleaned_up: bool,
}

/// `allocated` is for the whole of `span`. `activity` gives the program's allocations in a time.
/// `was_running` if the program had its start-up before the span. `may_be_stopped` if a time is so
/// near to a heap graph that its pause may have covered it.
pub fn summarize(
    history: &[u64],
    span: Span,
    allocated: Amount,
    was_running: bool,
    activity: impl Fn(Range<Time>) -> f64,
    may_be_stopped: impl Fn(Range<Time>) -> bool,
) -> TrendSummary {
    let width = length(span) / COLUMNS as u64;
    let time = |column: usize| Time(span.start.0.saturating_add(width * column as u64));
    let top = (CLEAN_UP..COLUMNS).max_by_key(|&column| history[column]).unwrap_or(CLEAN_UP);
    let held = history[top];
    let mut floor = [held; COLUMNS];
    for column in (0..top).rev() {
        floor[column] = floor[column + 1].min(history[column]);
    }
    let rate = |columns: Range<usize>| {
        activity(time(columns.start)..time(columns.end)) / columns.len().max(1) as f64
    };
    let clock =
        running_time(|at| may_be_stopped(time(at)..time(at + 1)) && rate(at..at + 1) == 0.0);
    let rise = rise_to_the_end(&history[..=top], &floor[..=top], &clock)
        // A spike in the last column is one large step, which hides the small ones.
        .or_else(|| rise_to_the_end(&history[..top], &floor[..top], &clock))
        .or_else(|| rise_under_load(&history[..=top], &floor[..=top], was_running, rate))
        .filter(|_| length(span) >= MIN_LIFE.0);
    let mean = history.iter().map(|&bytes| bytes as f64).sum::<f64>() / COLUMNS as f64;

    // What is held only for a moment is transient, even if that moment is near the end.
    let lasts = history[COLUMNS - 1] >= held / 2
        || history.iter().filter(|&&bytes| bytes >= held / 2).count() >= SETTLED;
    let stays =
        (lasts && held >= allocated.bytes.div_ceil(2)) || mean * 4.0 >= allocated.bytes as f64;
    let highest = history.iter().copied().max().unwrap_or(0);
    let is_many_blocks = |bytes: u64| bytes / 16 >= mean_size(allocated).max(1);
    let middle = floor[COLUMNS / 2];
    let pooled = (is_many_blocks(middle) && middle as f64 * 3.0 >= mean && middle >= highest / 4)
        || middle as f64 * 4.0 >= allocated.bytes as f64;
    // It came in the second half of the run and never left.
    let last = history[COLUMNS - SETTLED..].iter().copied().min().unwrap_or(0);
    let settled = is_many_blocks(last) && last >= highest - highest / 10;
    TrendSummary {
        trend: match rise {
            Some(_) => Trend::Growing,
            None if mean > 0.0 && (stays || pooled || settled) => Trend::Steady,
            None => Trend::Transient,
        },
        bytes_per_second: rise.map_or(0.0, |(first, last)| {
            let seconds = (last - first) as f64 * width as f64 / 1e9;
            (floor[last] - floor[first]) as f64 / seconds
        }),
        held,
        highest,
        since: time(floor.iter().position(|&bytes| bytes >= held - held / 10).unwrap_or(top)),
        cleaned_up: held > 0 && history[COLUMNS - 1] <= held / 10,
    }
}

/// For each column, which one it would be had the program never been stopped.
fn running_time(is_stopped: impl Fn(usize) -> bool) -> [usize; COLUMNS] {
    let mut ran = 0;
    let counts: [usize; COLUMNS] = std::array::from_fn(|column| {
        ran += usize::from(!is_stopped(column));
        ran
    });
    counts.map(|count| count * COLUMNS / ran.max(1))
}

/// The first and last column of a rise that was still going on at the end.
fn rise_to_the_end(history: &[u64], floor: &[u64], clock: &[usize]) -> Option<(usize, usize)> {
    let top = floor.len() - 1;
    // What is built at start-up is no measure for the growth after it.
    let steps = steps(history, floor, top / 4)?;
    let (first, last) = (steps[0], steps[steps.len() - 1]);
    // A table that doubles waits twice as long for each step as for the one before.
    let between = |from: usize, to: usize| clock[to] - clock[from];
    let last_wait = between(steps[steps.len() - 2], last);
    let longest_wait = steps.windows(2).map(|pair| between(pair[0], pair[1])).max()?;
    let patience = (COLUMNS / 6).max(2 * last_wait + 1);
    let span = between(first, last);
    // Start-up, a long plateau and a last burst are not one rise.
    let one_rise = longest_wait * 3 <= span * 2 || longest_wait <= COLUMNS / 4;
    (span >= COLUMNS / 5 && between(last, top) <= patience && one_rise).then(|| {
        let settled = steps.iter().copied().find(|&step| step >= top / 4);
        (settled.filter(|&step| last - step >= COLUMNS / 4).unwrap_or(first), last)
    })
}

/// The same for a service that waited for work, rose for as long as it had some, and waited again.
fn rise_under_load(
    history: &[u64],
    floor: &[u64],
    was_running: bool,
    rate: impl Fn(Range<usize>) -> f64,
) -> Option<(usize, usize)> {
    let steps = steps(history, floor, 0)?;
    let (first, last) = (steps[0], steps[steps.len() - 1]);
    let idle = rate(first..last + 1) / 50.0;
    // Without a wait before it, the rise may be the start-up.
    let waited = was_running || (1..first).any(|column| rate(column..column + 1) < idle);
    (waited && rate((last + 2).min(COLUMNS)..COLUMNS) < idle).then_some((first, last))
}

/// The columns where the floor rises noticeably, if its rise after `from` stands out from noise.
fn steps(history: &[u64], floor: &[u64], from: usize) -> Option<Vec<usize>> {
    let rise = floor[floor.len() - 1] - floor[from];
    if rise < MIN_RISE {
        return None;
    }
    let least = (rise / (4 * COLUMNS as u64)).max(1);
    let steps: Vec<_> = (1..floor.len()).filter(|&at| floor[at] - floor[at - 1] >= least).collect();
    let noise = (from..floor.len()).map(|column| history[column] - floor[column]).max()?;
    let clear = rise / 2 >= noise || steps.len() >= COLUMNS * 3 / 8;
    (steps.len() >= MIN_STEPS && clear).then_some(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPAN: Span = Span { start: Time(0), end: Time::from_millis(32_000) };

    /// The trend of 1 KiB blocks, given their live number in each second and the number in all.
    fn of(live: impl Fn(u64) -> u64, count: u64) -> TrendSummary {
        let history: Vec<_> = (0..COLUMNS as u64).map(|second| live(second) << 10).collect();
        let busy = |times: Range<Time>| (times.end.0 - times.start.0) as f64;
        summarize(&history, SPAN, Amount { count, bytes: count << 10 }, false, busy, |_| false)
    }

    #[test]
    fn growth_is_seen_in_its_usual_shapes() {
        let leak = of(|second| 10 * second, 310);
        assert_eq!((leak.trend, leak.bytes_per_second), (Trend::Growing, 10240.0));
        let freed_at_exit = of(|second| if second < 29 { second } else { 0 }, 29);
        assert_eq!((freed_at_exit.trend, freed_at_exit.cleaned_up), (Trend::Growing, true));
        let on_a_large_base = of(|second| 100_000 * second.min(3) + second, 300_031);
        assert_eq!(on_a_large_base.bytes_per_second, 1024.0);
        assert_eq!(of(|second| (second + 1).next_power_of_two(), 63).trend, Trend::Growing);
        assert_eq!(of(|second| second.saturating_sub(20), 11).trend, Trend::Growing);
        assert_eq!(of(|second| second + second % 2 * 500, 9000).trend, Trend::Growing);
    }

    #[test]
    fn what_levels_off_is_steady() {
        assert_eq!(of(|_| 1, 1).trend, Trend::Steady);
        assert_eq!(of(|second| 100 * second.min(18), 100_000).trend, Trend::Steady);
        assert_eq!(of(|second| 1000 + second * 7919 % 13, 1_000_000).trend, Trend::Steady);
        assert_eq!(of(|second| u64::from(second > 15), 1).trend, Trend::Steady);
        assert_eq!(of(|second| 1000 * u64::from(second > 20), 100_000).trend, Trend::Steady);
    }

    #[test]
    fn what_comes_and_goes_is_transient() {
        assert_eq!(of(|_| 0, 1000).trend, Trend::Transient);
        assert_eq!(of(|_| 1, 1000).trend, Trend::Transient);
        assert_eq!(of(|second| second % 8 * 100, 2800).trend, Trend::Transient);
        assert_eq!(of(|second| 40 + second % 11 * 60, 2000).trend, Trend::Transient);
        assert_eq!(of(|second| u64::from(second == 9), 1).trend, Trend::Transient);
        assert_eq!(of(|second| u64::from(second == 25), 1).trend, Trend::Transient);
        let bursts = |second| if second == 29 { 8000 } else { 1000 + second % 3 * 1000 };
        assert_eq!(of(bursts, 100_000).trend, Trend::Transient);
    }

    #[test]
    fn a_rise_that_ends_with_the_load_is_growth() {
        let history: Vec<_> = (0..32u64).map(|second| (second.clamp(4, 12) - 4) << 20).collect();
        let load = |times: Range<Time>| {
            let clamp = |time: Time| time.millis().clamp(5000, 13_000);
            (clamp(times.end) - clamp(times.start)) as f64
        };
        let summary =
            summarize(&history, SPAN, Amount { count: 8, bytes: 8 << 20 }, false, load, |_| false);
        assert_eq!((summary.trend, summary.bytes_per_second), (Trend::Growing, 1048576.0));
    }

    #[test]
    fn the_pause_for_a_graph_is_no_plateau() {
        let history: Vec<_> = (0..32u64).map(|second| second.min(15) << 20).collect();
        let clamp = |time: Time| time.millis().min(16_000);
        let load = |times: Range<Time>| (clamp(times.end) - clamp(times.start)) as f64;
        let trend = |until| {
            let pause = |times: Range<Time>| times.end <= Time::from_millis(until);
            summarize(&history, SPAN, Amount { count: 15, bytes: 15 << 20 }, false, load, pause)
                .trend
        };
        assert_eq!([trend(31_000), trend(20_000)], [Trend::Growing, Trend::Steady]);
    }

    #[test]
    fn a_rise_from_the_first_moment_is_start_up_only_in_a_new_process() {
        let history: Vec<_> = (0..32u64).map(|second| second.min(8) << 20).collect();
        let clamp = |time: Time| time.millis().min(9000);
        let load = |times: Range<Time>| (clamp(times.end) - clamp(times.start)) as f64;
        let all = Amount { count: 8, bytes: 8 << 20 };
        assert_eq!(summarize(&history, SPAN, all, false, load, |_| false).trend, Trend::Steady);
        assert_eq!(summarize(&history, SPAN, all, true, load, |_| false).trend, Trend::Growing);
    }
}
