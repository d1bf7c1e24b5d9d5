//! Which holders grew between the graphs of the two sides of a `diff`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use hashbrown::HashMap;
use serde::Serialize;

use super::{about, retainers, words};
use crate::analysis::Selection;
use crate::analysis::compare::{NEW, OLD};
use crate::analysis::heap::{Holder, Holders};
use crate::present::terminal::units::{self, counted};
use crate::present::terminal::{Cell, Column, Page, Table, Tone};
use crate::trace::Amount;

pub struct HolderChanges {
    /// Largest growth first. What is leaked counts as one holder.
    changes: Vec<HolderChange>,
    graphs: [String; 2],
}

#[derive(Serialize)]
pub struct HolderChange {
    name: String,
    kind: &'static str,
    thread: Option<String>,
    retained_count: i64,
    retained_bytes: i64,
    old_retained_bytes: u64,
    new_retained_bytes: u64,
    /// The path that changed most in the same direction.
    path: Option<String>,
    #[serde(skip)]
    text: [String; 2],
}

impl HolderChanges {
    /// `None` unless both sides have graphs, and different ones.
    pub fn new([old, new]: [&Selection; 2]) -> Result<Option<Self>> {
        let (Ok(old), Ok(new)) = (old.graphs(), new.graphs()) else { return Ok(None) };
        if old
            .chosen
            .iter()
            .map(|&it| &raw const *it)
            .eq(new.chosen.iter().map(|&it| &raw const *it))
        {
            return Ok(None);
        }
        let found = [old.holders(None)?, new.holders(None)?];
        let mut pairs = BTreeMap::<_, [Vec<&Holder>; 2]>::new();
        for side in [OLD, NEW] {
            for holder in &found[side].holders {
                let names: BTreeSet<_> = holder.name.split(" + ").collect();
                let key = (holder.kind, names, &holder.thread);
                pairs.entry(key).or_default()[side].push(holder);
            }
        }
        let mut changes: Vec<_> = pairs.values().map(|pair| of_holder(&found, pair)).collect();
        let leaked = found.each_ref().map(|found| retainers::sum(&found.leaked));
        let text = ["nothing: leaked".into(), String::new()];
        changes.push(HolderChange { text, ..HolderChange::new("(leaked)", "leaked", leaked) });
        changes.retain(|change| change.retained_bytes != 0);
        changes.sort_by_key(|change| Reverse(change.retained_bytes));
        Ok(Some(Self { changes, graphs: [about::description(&old), about::description(&new)] }))
    }

    pub fn all(&self) -> &[HolderChange] {
        &self.changes
    }

    pub fn write(&self, page: &mut Page, rows: usize) {
        use Column::{Left, Optional, Right, Text};
        let mut table = Table::new(&[Left, Right, Optional, Text]);
        let holders = counted(self.changes.len() as u64, "holder");
        let [old, new] = &self.graphs;
        table.heading("HELD BY", Tone::Strong, &format!("{holders} changed"));
        let mut largest: Vec<_> = self.changes.iter().collect();
        largest.sort_by_key(|change| Reverse(change.retained_bytes.unsigned_abs()));
        for change in largest.into_iter().take(rows) {
            let (sign, tone) =
                if change.retained_bytes > 0 { ("+", Tone::Bad) } else { ("-", Tone::Good) };
            let sides = [change.old_retained_bytes, change.new_retained_bytes].map(units::bytes);
            let [holder, path] = &change.text;
            table.row([
                " ".into(),
                Cell(format!("{sign}{}", units::bytes(change.retained_bytes.unsigned_abs())), tone),
                sides.join(" → ").into(),
                Cell(holder.clone(), Tone::Strong),
            ]);
            if !path.is_empty() {
                table.remark(&format!("     {path}"));
            }
        }
        table.remark(&format!("   old graph {old}"));
        table.remark(&format!("   new graph {new}"));
        table.write(page);
    }
}

impl HolderChange {
    fn new(name: &str, kind: &'static str, [old, new]: [Amount; 2]) -> Self {
        Self {
            name: name.into(),
            kind,
            thread: None,
            retained_count: (new - old).count.cast_signed(),
            retained_bytes: (new - old).bytes.cast_signed(),
            old_retained_bytes: old.bytes,
            new_retained_bytes: new.bytes,
            path: None,
            text: Default::default(),
        }
    }
}

/// Each side has the holder once for each process.
fn of_holder(found: &[Holders; 2], pair: &[Vec<&Holder>; 2]) -> HolderChange {
    let holder = pair.iter().flatten().next().expect("one side has the holder");
    let amounts = pair.each_ref().map(|side| side.iter().map(|it| it.retained).sum());
    let change = HolderChange::new(&holder.name, holder.kind_name(), amounts);
    let (more, less) = if change.retained_bytes > 0 { (NEW, OLD) } else { (OLD, NEW) };
    // A path is the same however often its steps repeat.
    let hasher = &RandomState::new();
    let routes = |side: usize| {
        let routes = pair[side].iter().flat_map(|holder| &holder.routes);
        routes.map(move |&id| {
            (
                id,
                hasher.hash_one(found[side].path(id, |_| String::new())),
                found[side].routes[id].own,
            )
        })
    };
    let mut before = HashMap::<_, Amount>::new();
    routes(less).for_each(|(_, path, own)| *before.entry(path).or_default() += own);
    let rise =
        |path, own: Amount| own.bytes.saturating_sub(before.get(&path).map_or(0, |it| it.bytes));
    let route = routes(more).map(|(id, path, own)| (rise(path, own), id)).max().map(|it| it.1);
    HolderChange {
        thread: holder.thread.clone(),
        path: route.map(|id| found[more].path(id, units::exact).join(" -> ")),
        text: [
            words::holder(holder),
            route.map_or(String::new(), |id| words::path(&found[more], id)),
        ],
        ..change
    }
}
