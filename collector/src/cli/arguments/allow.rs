//! The gaps that `check` is told to accept.

use crate::analysis::{GapKind, GapName};

/// Reads `untraced`, or `untraced:git`.
pub fn gap_name(text: &str) -> Result<GapName, String> {
    let (kind, program) = text.split_once(':').unwrap_or((text, ""));
    let is_named = |it: &GapKind| it.name().eq_ignore_ascii_case(kind.trim());
    let Some(kind) = GapKind::ALL.into_iter().find(is_named) else {
        let names = GapKind::ALL.map(GapKind::name).join(", ");
        return Err(format!("expected one of {names}, perhaps followed by :PROGRAM"));
    };
    Ok(GapName { kind, program: Some(program.trim().to_owned()).filter(|it| !it.is_empty()) })
}
