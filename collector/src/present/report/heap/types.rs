//! `report --by type`: a histogram with retained sizes.

use anyhow::Result;

use super::intro;
use crate::analysis::heap::{Class, ClassTotal, Graphs};
use crate::analysis::{Grouping, Selection};
use crate::present::report::groups::groups;
use crate::present::report::places::place;
use crate::present::terminal::{Cell, Column, Page, Table, Tone, units};

pub fn write(page: &mut Page, selection: &Selection, rows: usize) -> Result<()> {
    match selection.graphs() {
        Ok(graphs) => histogram(page, &graphs, &graphs.classes()?, rows),
        Err(advice) => {
            page.note(&unknown(&advice));
            groups(page, selection, Grouping::Type, rows);
        }
    }
    Ok(())
}

pub fn unknown(advice: &anyhow::Error) -> String {
    format!("types and retained sizes are unknown, as {advice}")
}

fn histogram(page: &mut Page, graphs: &Graphs, classes: &[ClassTotal], rows: usize) {
    use Column::{Name, Notes, Right};
    intro::write(page, graphs);
    intro::larger_graph(graphs).iter().for_each(|hint| page.note(hint));
    let profile = graphs.selection.profile;
    let mut table = Table::new(&[Right, Right, Right, Name, Notes]);
    table.titles(&["retained", "own", "blocks", "type"]);
    for total in classes.iter().take(rows) {
        let (name, note) = match total.class {
            Class::Type(_) => (total.name.clone(), String::new()),
            Class::Site(site) => {
                let call = profile.naming_call(site);
                let note = format!("untyped; site #{} {}", site.number(), place(profile, call));
                (call.function.to_string(), note)
            }
        };
        table.row([
            Cell(units::bytes(total.retained_bytes), Tone::Strong),
            units::bytes(total.live.bytes).into(),
            units::count(total.live.count).into(),
            Cell(name, Tone::Strong),
            Cell(note, Tone::Faint),
        ]);
    }
    table.rest(classes.len(), rows, "type");
    table.remark("retained: the blocks' own bytes, and all that is reached only through them");
    page.gap();
    table.write(page);
}
