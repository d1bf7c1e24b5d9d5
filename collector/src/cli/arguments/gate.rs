//! The limits of `check` and the gaps that it is to accept, as people type them.

use anyhow::Result;

use super::values;
use crate::analysis::gate::Limit;
use crate::analysis::{GapKind, GapName};

/// Reads `untraced`, or `untraced:git`.
pub fn gap_name(text: &str) -> Result<GapName, String> {
    let (kind, program) = text.split_once(':').unwrap_or((text, ""));
    let named = GapKind::NAMES.into_iter().find(|it| it.1.eq_ignore_ascii_case(kind.trim()));
    let Some((kind, _)) = named else {
        let names = GapKind::NAMES.map(|it| it.1).join(", ");
        return Err(format!("expected one of {names}, perhaps followed by :PROGRAM"));
    };
    Ok(GapName { kind, program: Some(program.trim().to_owned()).filter(|it| !it.is_empty()) })
}

pub fn bytes_limit(text: &str) -> Result<Limit, String> {
    parse(text, values::size)
}

pub fn count_limit(text: &str) -> Result<Limit, String> {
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
        let over = |text| count_limit(text).map(|limit| limit.over(1000));
        for text in ["1100", "1,100", " 1 100 ", "1.1k", "1.1e3", "+100", "+10%", "+ 10.0 %"] {
            assert_eq!(over(text), Ok(1100), "{text}");
        }
        assert_eq!((over("-5%"), over("+0%"), over("-2k")), (Ok(950), Ok(1000), Ok(0)));
        assert_eq!(bytes_limit("+1k").map(|limit| limit.over(1000)), Ok(2024));
        for text in ["", "5%", "+%", "1,1k", "1.100", "+-5%", "nan", "10kk", "many"] {
            assert!(over(text).is_err(), "{text}");
        }
    }
}
