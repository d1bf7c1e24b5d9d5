//! The name of a function's entry.
//!
//! Compilers give no mangled name to some functions, such as those of internal linkage, lambdas
//! and templates over them. Those are named after the scopes that they are declared in.

use std::rc::Rc;

use gimli::{DwAt, UnitOffset};

use super::unit::Unit;
use super::units::Units;
use crate::symbols::demangle::{demangle, is_mangled};

/// How many entries one name may draw on. Damaged ones can refer to each other in a circle.
const STEP_LIMIT: usize = 64;

/// Mangled if the compiler left such a name, or else with its scopes.
pub fn function_name(units: &mut Units, unit: &Rc<Unit>, entry: UnitOffset) -> Option<String> {
    let (mut unit, mut offset) = (Rc::clone(unit), entry);
    // Innermost first.
    let mut parts: Vec<String> = Vec::new();
    let mut name = None;
    for _ in 0..STEP_LIMIT {
        let entry = unit.get().entry(offset).ok()?;
        let text = |name: DwAt| unit.get().attr_string(entry.attr_value(name)?).ok()?.text().ok();
        let linked =
            text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
        if let Some(mangled) = linked.filter(|name| is_mangled(name)) {
            if parts.is_empty() {
                return Some(mangled);
            }
            parts.extend(demangle(&mangled));
            break;
        }
        name = name.or_else(|| text(gimli::DW_AT_name));

        if let Some(found) = units.declaration(&unit, &entry) {
            (unit, offset) = found;
            continue;
        }
        let holds_call_operator = parts.last().is_some_and(|part| part.starts_with("operator()"));
        parts.push(match (name.take(), entry.tag()) {
            (Some(name), _) => name,
            (None, gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine) => break,
            // The name is in a file that is missing.
            (None, _) if entry.attr(gimli::DW_AT_name).is_some() => break,
            (None, gimli::DW_TAG_namespace) => "(anonymous namespace)".into(),
            (None, _) if holds_call_operator => "{lambda}".into(),
            (None, _) => "{unnamed type}".into(),
        });
        let Some(parent) = unit.functions().parent(offset) else { break };
        offset = parent;
    }
    parts.reverse();
    Some(parts.join("::"))
}
