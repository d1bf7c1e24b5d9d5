//! `leaks`: unreachable blocks, by the site at which each leak begins.

use crate::analysis::heap::{Class, Graphs, LeakGroup, LeakPart, LeakRole, Leaks};
use crate::analysis::{Gap, Profile, SiteId, first_and_rest};
use crate::present::report::numbers::amount;
use crate::present::report::places::{site_cells, via};
use crate::present::report::warnings;
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted, short_function, units};
use crate::trace::Amount;

/// The most rows under a leak, and the most types that name a cycle.
const PARTS: usize = 4;

/// Returns the site of the largest leak.
pub fn write(page: &mut Page, graphs: &Graphs, leaks: &Leaks, rows: usize) -> Option<SiteId> {
    page.gap();
    for (label, tone, text) in verdicts(graphs, leaks) {
        page.field(label, tone, &text);
    }
    suppressed(page, leaks);
    page.gap();
    table(page, graphs.selection.profile, leaks, rows);
    Some(leaks.groups.first()?.site)
}

pub fn table(page: &mut Page, profile: &Profile, leaks: &Leaks, rows: usize) {
    use Column::{Name, Notes, Optional, Path, Right, Text};
    let mut table = Table::new(&[Right, Optional, Text, Right, Name, Path, Notes]);
    let (shown, rest) = first_and_rest(&leaks.groups, rows, LeakGroup::total);
    if !shown.is_empty() {
        let site = if profile.trace.inspection.is_some() { "what" } else { "allocated at" };
        table.titles(&["leaked", "blocks", "how", "", site]);
    }
    let mut row = |amount: Amount, text: String, site: SiteId, tone: Tone| {
        let cells = [units::bytes(amount.bytes), units::count(amount.count), text];
        let via = Cell(via(profile, site).unwrap_or_default(), Tone::Faint);
        let site = site_cells(profile, site, Tone::Plain);
        table.row(cells.map(|it| Cell(it, tone)).into_iter().chain(site).chain([via]));
    };
    for group in shown {
        row(group.total(), how(profile, group), group.site, Tone::Strong);
        for part in group.largest_parts(PARTS).filter(|_| group.parts.len() > 1) {
            row(part.amount, part_text(profile, part), part.site, Tone::Plain);
        }
    }
    if let Some((count, sum)) = rest {
        let more = counted(count, "more leak");
        table.remark(&format!("and {} in {more}; --top shows more", units::bytes(sum.bytes)));
    }
    table.write(page);
}

/// Each with its label.
pub fn verdicts(graphs: &Graphs, leaks: &Leaks) -> Vec<(&'static str, Tone, String)> {
    let (gaps, mut all) = (graphs.leak_gaps(), Vec::new());
    if leaks.total.count > 0 {
        let split = match leaks.indirect {
            Amount::ZERO => " that nothing points to".into(),
            indirect => format!(
                ": {} directly, and {} that only leaked blocks point to",
                units::bytes(leaks.direct.bytes),
                units::bytes(indirect.bytes)
            ),
        };
        all.push(("LEAKED", Tone::Bad, format!("{}{split}", amount(leaks.total))));
    } else if gaps.is_empty() {
        let which =
            if graphs.selection.query.filter.divides_processes() { "chosen" } else { "live" };
        let text = format!("the program can still reach every {which} block");
        all.push(("NO LEAKS", Tone::Good, text));
    }
    if !graphs.chosen.iter().all(|graph| graph.info.proves_leaks()) {
        let mut text =
            "the graph may lack pointers (see above), so nothing is called leaked".to_owned();
        if leaks.unreached.count > 0 {
            text += &format!("; no known pointer leads to {}", amount(leaks.unreached));
        }
        all.push(("UNKNOWN", Tone::Warning, text));
    } else if let Some(gap) = gaps.first() {
        let lead =
            if leaks.total.count > 0 { "there may be more, as" } else { "no leak was found, but" };
        let cause = match gap {
            Gap::NoGraphAtEnd(..) => warnings::sentence(graphs.selection.trace, gap),
            _ => "not all was seen (see above)".into(),
        };
        all.push(("UNKNOWN", Tone::Warning, format!("{lead} {cause}")));
    }
    all
}

pub fn suppressed(page: &mut Page, leaks: &Leaks) {
    if leaks.suppressed.count > 0 {
        page.note(&format!("{} are leaked, but suppressed", amount(leaks.suppressed)));
    }
}

pub fn how(profile: &Profile, group: &LeakGroup) -> String {
    if !group.cycle {
        return match &group.parts[..] {
            [part] => part_text(profile, part).trim_start().into(),
            _ => "direct and indirect".into(),
        };
    }
    let count = match group.direct.count {
        0 | 1 => "a cycle".into(),
        count => counted(count, "cycle"),
    };
    let types = group.cycle_types(profile);
    let mut names: Vec<_> = types.iter().take(PARTS).map(|name| short_function(name, 24)).collect();
    names.extend((types.len() > PARTS).then(|| "others".into()));
    match names.split_last() {
        None => count,
        Some((last, [])) => format!("{count} of {last}"),
        Some((last, others)) => format!("{count} of {} and {last}", others.join(", ")),
    }
}

pub fn part_text(profile: &Profile, part: &LeakPart) -> String {
    let role = match part.role {
        LeakRole::Direct => "direct",
        LeakRole::InCycle => "in the cycle",
        LeakRole::Indirect => "indirect",
    };
    match part.class {
        Class::Type(id) => format!("  {role}: {}", short_function(&profile.trace.types[id], 32)),
        Class::Site(_) => format!("  {role}"),
    }
}
