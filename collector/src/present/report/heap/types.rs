//! `report --by type`: a histogram with retained sizes.

use anyhow::Result;

use super::about;
use crate::analysis::heap::{Class, ClassTotal, Graphs};
use crate::analysis::{Grouping, Selection};
use crate::present::report::places::place;
use crate::present::terminal::units::{self, counted};
use crate::present::terminal::{Cell, Column, Page, Table, Tone};

pub fn write(page: &mut Page, selection: &Selection, rows: usize) -> Result<()> {
    match selection.graphs() {
        Ok(graphs) => histogram(page, &graphs, &graphs.classes()?, rows),
        Err(advice) => {
            page.field("note", Tone::Warning, &unknown(&advice));
            crate::present::report::groups(page, selection, Grouping::Type, rows);
        }
    }
    Ok(())
}

pub fn unknown(advice: &anyhow::Error) -> String {
    format!("types and retained sizes are unknown, as {advice}")
}

fn histogram(page: &mut Page, graphs: &Graphs, classes: &[ClassTotal], rows: usize) {
    use Column::{Name, Notes, Right};
    about::write(page, graphs);
    about::larger_graph(graphs).iter().for_each(|hint| page.field("note", Tone::Warning, hint));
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
    if classes.len() > rows {
        let more = counted((classes.len() - rows) as u64, "more type");
        table.remark(&format!("and {more}; --top shows more"));
    }
    table.remark("retained: the blocks' own bytes, and all that is reached only through them");
    page.gap();
    table.write(page);
}
