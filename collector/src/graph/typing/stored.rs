//! Types a stored graph, with debug information that its recording lacked.
//!
//! Of the program's memory, a graph has only the pointers, and not where in a block each one leads.
//! So the search starts from globals alone, and takes every variant and element to be in use.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;

use super::typer::{TypeNames, Typer};
use crate::graph::copy::ProcessCopy;
use crate::graph::index::NodeIndex;
use crate::graph::progress::Progress;
use crate::symbols::types::{DebugTypes, Storage};
use crate::symbols::{StoredVariables, UserDebugFiles};
use crate::trace::{DebugInfo, Edge, Edges, Graph, Root, RootId, RootKind, Table, Trace, TypeId};

/// A variable, by the index of its module and its address in the file.
type Place = (usize, u64);

pub struct StoredTyping {
    types: DebugTypes,
    names: TypeNames,
    modules: Vec<StoredVariables>,
}

impl StoredTyping {
    /// `None` if the trace has no graph, or no more debug information is found than it was recorded with.
    pub fn new(trace: &Trace, offered: &Rc<UserDebugFiles>) -> Option<Self> {
        trace.graphs.first()?;
        let mut types = DebugTypes::default();
        let lacking = trace
            .modules
            .entries()
            .filter(|it| trace.debug_info[it.0].is_some_and(|it| it < DebugInfo::Lines));
        let modules = lacking.filter_map(|(_, it)| StoredVariables::open(it, offered, &mut types));
        let modules = Vec::from_iter(modules);
        (!modules.is_empty()).then(|| Self {
            types,
            names: TypeNames::after(&trace.types),
            modules,
        })
    }

    /// Returns the names of the types that are new to the trace.
    pub fn apply(&mut self, graph: &mut Graph) -> Result<Vec<String>> {
        let variables = self.name_globals(graph);
        let (copy, index) = (ProcessCopy::of_words(pointers(graph))?, NodeIndex::new(&graph.nodes));
        // A class that has its name from its vtable is yet to be followed.
        let known = Vec::from_iter(graph.nodes.entries().map(|(id, node)| (id, node.type_id)));
        known.iter().for_each(|&(id, _)| graph.nodes[id].type_id = TypeId::UNKNOWN);
        let progress = Progress::default();
        let mut typer =
            Typer::new(&copy, graph, &index, &mut self.types, &mut self.names, &progress);
        typer.is_stored = true;
        for (root, (module, address)) in variables {
            let key = typer.types.variable(self.modules[module].source, Storage::Static(address));
            key.into_iter().for_each(|key| typer.follow_global(root, key));
        }
        typer.propagate_and_guess()?;
        for (id, known) in known.into_iter().filter(|it| it.1 != TypeId::UNKNOWN) {
            graph.nodes[id].type_id = known;
        }
        Ok(std::mem::take(&mut self.names.unwritten))
    }

    /// Without symbols, each word has been a root. Makes one of each variable, and returns those.
    fn name_globals(&mut self, graph: &mut Graph) -> Vec<(RootId, Place)> {
        let (mut roots, mut edges) = (Table::<RootId, Root>::default(), Edges::default());
        let mut variables = BTreeMap::<Place, (Root, Vec<Edge>)>::new();
        for (id, root) in graph.roots.entries() {
            let mut kept = None;
            for &edge in graph.root_edges.of(id) {
                let mut modules =
                    self.modules.iter_mut().enumerate().filter(|_| root.kind == RootKind::Global);
                match modules.find_map(|(index, it)| Some((index, it.variable(root, edge.offset)?)))
                {
                    Some((module, (name, start, offset))) => {
                        let address = root
                            .address
                            .wrapping_add(edge.offset.into())
                            .wrapping_sub(offset.into());
                        let new = || (Root { name, address, ..root.clone() }, Vec::new());
                        variables
                            .entry((module, start))
                            .or_insert_with(new)
                            .1
                            .push(Edge { offset, ..edge });
                    }
                    None => edges.push(*kept.get_or_insert_with(|| roots.push(root.clone())), edge),
                }
            }
        }
        let variables = variables.into_iter().map(|(place, (root, mut own))| {
            let id = roots.push(root);
            own.sort_by_key(|edge| edge.offset);
            own.into_iter().for_each(|edge| edges.push(id, edge));
            (id, place)
        });
        let variables = variables.collect();
        (graph.roots, graph.root_edges) = (roots, edges);
        variables
    }
}

/// The address and value of each pointer in a block or a global. One that leads into a block is
/// given as the block's end.
fn pointers(graph: &Graph) -> Vec<(u64, u64)> {
    let globals = graph.root_edges.iter().filter(|it| graph.roots[it.0].kind == RootKind::Global);
    let globals = globals.map(|(from, edge)| (graph.roots[from].address, edge));
    let blocks = graph.edges.iter().map(|(from, edge)| (graph.nodes[from].address, edge));
    let words = globals.chain(blocks).filter_map(|(start, edge)| {
        let to = graph.nodes[edge.to].range();
        Some((
            start.checked_add(edge.offset.into())?,
            if edge.interior { to.end } else { to.start },
        ))
    });
    words.collect()
}
