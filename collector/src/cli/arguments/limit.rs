//! The limits of `check`, as people type them.

use anyhow::Result;

use super::values;
use crate::analysis::gate::Limit;

pub fn of_bytes(text: &str) -> Result<Limit, String> {
    parse(text, values::size)
}

pub fn of_count(text: &str) -> Result<Limit, String> {
    parse(text, count)
}

fn parse(text: &str, amount: fn(&str) -> Result<u64, String>) -> Result<Limit, String> {
    let text = text.trim();
    let (sign, rest) = match (text.strip_prefix('+'), text.strip_prefix(['-', '−'])) {
        (Some(rest), _) => (1, rest),
        (_, Some(rest)) => (-1, rest),
        _ if text.ends_with('%') => {
            return Err("a percentage needs its sign: +5% is 5% above the baseline".into());
        }
        _ => return amount(text).map(Limit::Absolute),
    };
    let Some(percent) = rest.strip_suffix('%') else {
        return amount(rest).map(|amount| Limit::Offset(sign * i128::from(amount)));
    };
    match percent.trim().parse::<f64>() {
        Ok(percent @ 0.0..1e9) => Ok(Limit::Share(sign * (percent * 1e4).round() as i128)),
        _ => Err("expected a percentage such as +5% or +0.5%".into()),
    }
}

/// Reads `50000`, `50,000`, `50k` or `1.5M`. Counts go by thousands, as reports print them.
fn count(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.trim_end_matches(['k', 'm', 'g']);
    let power = ["", "k", "m", "g"].iter().position(|&unit| unit == &text[digits.len()..]);
    let mut groups = digits.trim().split([',', '_', ' ', '\u{a0}', '\u{202f}']);
    let first = groups.next().unwrap_or_default();
    let digits: Option<String> =
        [Some(first)].into_iter().chain(groups.map(|it| (it.len() == 3).then_some(it))).collect();
    match (digits.and_then(|digits| digits.parse::<f64>().ok()), power) {
        (Some(_), Some(0)) if first.contains('.') && !first.contains('e') => {
            Err("a point is ambiguous in a count; write it like 1500 or 1.5k".into())
        }
        (Some(number @ 0.0..1e18), Some(power)) => {
            Ok((number * 1e3f64.powi(power as i32)).round() as u64)
        }
        _ => Err("expected a count such as 50000, 50k or 1.5M".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_as_typed() {
        let over = |text| of_count(text).map(|limit| limit.over(1000));
        for text in ["1100", "1,100", " 1 100 ", "1.1k", "1.1e3", "+100", "+10%", "+ 10.0 %"] {
            assert_eq!(over(text), Ok(1100), "{text}");
        }
        assert_eq!((over("-5%"), over("+0%"), over("-2k")), (Ok(950), Ok(1000), Ok(0)));
        assert_eq!(of_bytes("+1k").map(|limit| limit.over(1000)), Ok(2024));
        for text in ["", "5%", "+%", "1,1k", "1.100", "+-5%", "nan", "10kk", "many"] {
            assert!(over(text).is_err(), "{text}");
        }
    }
}
