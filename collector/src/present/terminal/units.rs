//! Numbers as people read them, with about three digits.

use std::time::{Duration, SystemTime};

use crate::trace::{LIFETIME_LIMITS, SIZE_CLASSES};

pub const LIFETIME_LABELS: [&str; LIFETIME_LIMITS.len()] = [
    "< 0.1 ms", "< 1 ms", "< 10 ms", "< 0.1 s", "< 1 s", "< 10 s", "< 1 min", "< 10 min", "< 1 h",
    "< 1 day", "longer",
];

/// A label for each size class.
pub fn size_labels() -> impl Iterator<Item = String> {
    let bounded = (0..SIZE_CLASSES - 1).map(|class| bytes(1 << class).replace(".0", ""));
    bounded.map(|limit| format!("≤ {limit}")).chain(["larger".into()])
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"])
}

/// Exact up to five digits.
pub fn count(count: u64) -> String {
    if count < 100_000 { exact(count) } else { scaled(count, 1000.0, &["", "k", "M", "G", "T"]) }
}

/// With commas between the thousands.
pub fn exact(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// `1 block`, `2 blocks`, `2 processes`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

fn scaled(number: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (number as f64, 0);
    while value >= 999.5 && number as f64 >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = usize::from(unit > 0 && value < 99.95);
    format!("{value:.decimals$}{}", units[unit])
}

/// In a form that `--at` accepts.
pub fn time(nanos: u64) -> String {
    let duration = Duration::from_nanos(nanos);
    match duration.as_secs() {
        0 if (1..1_000_000).contains(&nanos) => format!("{}us", duration.as_micros()),
        0 => format!("{}ms", duration.as_millis()),
        1..10 => format!("{:.2}s", duration.as_secs_f64()),
        10..60 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// As RFC 3339 has it, which ends with the year 9999.
pub fn date(unix_millis: u64) -> String {
    let since_1970 = Duration::from_millis(unix_millis).min(Duration::from_secs(253_402_300_799));
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since_1970).to_string()
}

/// Growth for each second, minute or hour, whichever suits a run of this length.
pub fn rate(bytes_per_second: f64, run_nanos: u64) -> String {
    let (seconds, unit) = match run_nanos / 1_000_000_000 {
        0..120 => (1.0, "s"),
        120..14_400 => (60.0, "min"),
        _ => (3600.0, "h"),
    };
    format!("+{}/{unit}", bytes((bytes_per_second * seconds).round() as u64))
}

/// Says 0% and 100% only where they are exact.
pub fn percent(part: u64, whole: u64) -> String {
    match part as f64 * 100.0 / whole.max(1) as f64 {
        _ if part == 0 => "0%".into(),
        _ if part >= whole => "100%".into(),
        ..1.0 => "<1%".into(),
        share => format!("{:.0}%", share.min(99.0)),
    }
}

/// A bar that is `width` long for the whole.
pub fn bar(part: u64, whole: u64, width: usize) -> String {
    "█".repeat((part as f64 / whole.max(1) as f64 * width as f64).round() as usize)
}

/// A chart one line high, from zero to the highest value.
pub fn sparkline(values: &[u64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = values.iter().copied().max().unwrap_or(0).max(1) as f64;
    values.iter().map(|&value| BARS[(value as f64 / top * 7.0).round() as usize]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_misleads() {
        let sizes = [0, 1023, 1024, 10_244_096, (1 << 20) - 1, u64::MAX].map(bytes);
        assert_eq!(sizes, ["0 B", "1023 B", "1.0 KiB", "9.8 MiB", "1.0 MiB", "16.0 EiB"]);
        assert_eq!([99_999, 999_999, 31_200_000].map(count), ["99,999", "1.0M", "31.2M"]);
        assert_eq!([0, 1, 999, 1000].map(|it| percent(it, 1000)), ["0%", "<1%", "99%", "100%"]);
    }
}
