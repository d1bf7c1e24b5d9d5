//! Sizes and times as people type them.

use std::ops::RangeBounds;
use std::time::Duration;

use anyhow::Result;

/// Reads `4096`, `512K`, `512kb` or `1.5 GiB`. Units are powers of 1024.
pub fn size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    if number.contains(',') {
        return Err("a comma is ambiguous in a size; write it like 1500K or 1.5M".into());
    }
    let power = match unit {
        "" | "b" | "byte" | "bytes" => 0,
        "k" | "kb" | "ki" | "kib" => 1,
        "m" | "mb" | "mi" | "mib" => 2,
        "g" | "gb" | "gi" | "gib" => 3,
        "t" | "tb" | "ti" | "tib" => 4,
        _ => return Err("expected a size such as 4096, 512K or 1.5 GiB".into()),
    };
    match number.trim().replace('_', "").parse::<f64>().map(|number| number * 1024f64.powi(power)) {
        Ok(bytes) if (0.0..2f64.powi(63)).contains(&bytes) => Ok(bytes.round() as u64),
        _ => Err("expected a size such as 4096, 512K or 1.5 GiB".into()),
    }
}

/// Reads a whole number, with or without spaces around it.
pub fn whole<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| "expected a whole number".into())
}

/// Reads `90s`, `1.5s`, `5 min` or `1h30m`. `M` is minutes too: nobody means months here.
pub fn time(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|_| "expected a time with its unit, such as 250ms, 90s or 1h30m".into())
}

/// Passes a value that is in `range`, which `words` describe.
pub fn within<T: PartialOrd>(
    value: T,
    range: impl RangeBounds<T>,
    words: &str,
) -> Result<T, String> {
    if range.contains(&value) { Ok(value) } else { Err(format!("it must be {words}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_typed() {
        for text in ["524288", "512K", "512kb", " 512 KiB ", "0.5M", "524_288 bytes"] {
            assert_eq!(size(text), Ok(512 << 10), "{text}");
        }
        assert_eq!(size("1.5 GiB"), Ok(3 << 29));
        for text in ["", "K", "-1", "1,5M", "12 parsecs", "inf", "99999999T"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_read_as_typed() {
        for text in ["5400s", "90m", "90M", "1h30m", "1h 30min", "1.5h"] {
            assert_eq!(time(text), Ok(Duration::from_secs(5400)), "{text}");
        }
        for text in ["", "90", "-1s", "soon"] {
            assert!(time(text).is_err(), "{text}");
        }
    }
}
