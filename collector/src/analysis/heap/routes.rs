//! Builds the holders and routes of graphs from their owners and steps.
//!
//! Workers hold their memory alike. So the same roots in processes of one program, or in threads
//! whose names differ only in a number, make one holder, and their equal steps make one route.

use std::cmp::Reverse;

use anyhow::Result;
use hashbrown::HashMap;
use itertools::Itertools;

use super::holders::{Holder, HolderKey, Holders, Inner, Route};
use super::kinds::{Kind, RuntimePaths};
use super::links::clip;
use super::owners::{Namesake, Owner, Owners};
use super::sharing::Sharing;
use super::steps::{Start, Step, StepId, Steps};
use super::{Graphs, Heap};
use crate::analysis::SiteId;
use crate::trace::{Amount, Graph, NodeId, RootId, RootKind, Table};

impl Graphs<'_> {
    /// The holders of the chosen blocks, or only of those of a site. `retained` also finds what each
    /// route retains.
    pub fn holders(&self, site: Option<SiteId>, retained: bool) -> Result<Holders> {
        let (mut builder, paths) = (Builder::default(), RuntimePaths::new(self.selection.profile));
        for heap in self.heaps() {
            builder.add(heap?, &paths, site, retained);
        }
        Ok(builder.finish())
    }
}

/// What is the same in the routes of equal workers.
#[derive(Clone, PartialEq, Eq, Hash)]
struct RouteKey {
    /// The parent, or else the root.
    start: Result<usize, RootKey>,
    field: String,
    family: Kind,
    doubtful: bool,
}

/// What is the same in the roots of equal workers, with the executable.
type RootKey = (String, HolderKey, Namesake);

#[derive(Default)]
struct Builder {
    found: Holders,
    /// With the executable.
    holders: HashMap<(String, HolderKey, Vec<Namesake>), usize>,
    /// By holder, each with the most blocks that one worker has in it. It reads as in that worker.
    routes: HashMap<(usize, RouteKey), (usize, u32)>,
    /// The first routes of any holder. A key has the first that is like the parent.
    alike: HashMap<RouteKey, usize>,
}

impl Builder {
    fn add(&mut self, mut heap: Heap, paths: &RuntimePaths, site: Option<SiteId>, retained: bool) {
        let kind = paths.kinds(&heap);
        let (lists, cursors) = heap.reach.reroute(&kind);
        let (heap, found) = (&heap, &mut self.found);
        let wanted = |node| heap.counts(node) && site.is_none_or(|site| site == heap.site(node));
        let lost = if heap.info.proves_leaks() { &mut found.leaked } else { &mut found.unreached };
        for &node in heap.reach.leaks().flatten().filter(|&&node| wanted(node)) {
            *lost.entry(heap.site(node)).or_default() += heap.amount(node);
        }

        let owners = Owners::new(&heap.reach);
        let mut steps = Steps::new(&heap.reach, &owners, kind, wanted);
        let sharing = Sharing::new(&mut steps, &lists, &cursors);
        let mut sums = HashMap::<(StepId, SiteId, u32), Amount>::new();
        for (node, _) in heap.reach.graph.nodes.entries().filter(|&(node, _)| wanted(node)) {
            if let Some(step) = steps.of(node) {
                let key = (step, heap.site(node), sharing.of_node[node]);
                *sums.entry(key).or_default() += heap.amount(node);
            }
        }
        // For each owner and root, the bytes whose path begins at that root.
        let mut nearest = HashMap::<_, u64>::new();
        for (&(id, ..), amount) in &sums {
            *nearest.entry((steps.all[id].owner, steps.all[id].root)).or_default() += amount.bytes;
        }
        let (mut holders, mut routes) = (HashMap::new(), Table::<StepId, usize>::default());
        for step in steps.all.iter() {
            let holder = *holders.entry(step.owner).or_insert_with(|| {
                let nearest_bytes = |root| nearest.get(&(step.owner, root)).copied();
                let owner = &owners.all[step.owner];
                let namesakes = owner.roots.iter().map(|&it| owners.namesakes[it]).sorted();
                self.add_holder(heap, holder(heap, owner, nearest_bytes), namesakes.collect())
            });
            let new = route(heap, &steps.all, step, &routes, holder, owners.namesakes[step.root]);
            routes.push(self.add_route(heap, step, new));
        }

        for ((step, site, others), amount) in sums {
            let (others, process) = (&sharing.all[others as usize], heap.info.process);
            let all = [step].into_iter().chain(others.steps.iter().copied());
            let all = all.map(|it| routes[it]).unique_by(|&it| self.found.routes[it].first_alike);
            let all = Vec::from_iter(all);
            self.found.routes[all[0]].sites.push((site, amount));
            let registry = others.registry.map(|it| routes[it]);
            let joint = others.joint.map(|it| self.found.routes[routes[it]].first_alike);
            self.found.ways.count(site, amount, process, &all, registry, joint);
        }
        if retained {
            let size = |node: NodeId| if wanted(node) { heap.amount(node).bytes } else { 0 };
            for (id, bytes) in heap.reach.retained_by(size, |node| Some(routes[steps.of(node)?])) {
                self.found.routes[id].retained_bytes += bytes;
            }
        }
    }

    fn add_holder(&mut self, heap: &Heap, new: Holder, namesakes: Vec<Namesake>) -> usize {
        let program = heap.selection.trace.processes[heap.info.process].executable.clone();
        let all = &mut self.found.holders;
        let index = *self.holders.entry((program, new.key(), namesakes)).or_insert(all.len());
        match all.get_mut(index) {
            Some(known) => {
                known.processes.extend(new.processes);
                known.threads.extend(new.threads);
                known.tasks += new.tasks;
            }
            None => all.push(new),
        }
        index
    }

    fn add_route(&mut self, heap: &Heap, step: &Step, mut new: Route) -> usize {
        let graph = &heap.reach.graph;
        let root = || {
            let program = heap.selection.trace.processes[heap.info.process].executable.clone();
            let alone = Owner { roots: vec![step.root], has_many_roots: false };
            (program, holder(heap, &alone, |_| None).key(), new.namesake)
        };
        let key = RouteKey {
            start: new.parent.ok_or_else(root),
            field: clip(&graph.fields[step.field]).into(),
            family: step.family,
            doubtful: step.doubtful,
        };
        let all = &mut self.found.routes;
        let start = key.start.clone().map(|parent| all[parent].first_alike);
        new.first_alike = *self.alike.entry(RouteKey { start, ..key.clone() }).or_insert(all.len());
        let (index, blocks) =
            self.routes.entry((new.holder, key)).or_insert((all.len(), step.blocks));
        match all.get_mut(*index) {
            Some(known) if step.blocks > *blocks => {
                *blocks = step.blocks;
                let sites = std::mem::take(&mut known.sites);
                *known = Route { sites, retained_bytes: known.retained_bytes, ..new };
            }
            Some(_) => {}
            None => all.push(new),
        }
        *index
    }

    /// Adds the routes up, and puts everything in order.
    fn finish(self) -> Holders {
        let mut found = self.found;
        let Holders { holders, routes, .. } = &mut found;
        for id in (0..routes.len()).rev() {
            let mut children = std::mem::take(&mut routes[id].children);
            children.sort_by_key(|&id| (Reverse(routes[id].total.bytes), id));
            let route = &mut routes[id];
            route.children = children;
            route.sites = route.sites.drain(..).into_grouping_map().sum().into_iter().collect();
            route.sites.sort_unstable_by_key(|&(site, amount)| (Reverse(amount.bytes), site));
            route.own = route.sites.iter().map(|it| it.1).sum();
            route.total += route.own;
            let &mut Route { holder, parent, own, total, .. } = route;
            holders[holder].retained += own;
            holders[holder].routes.extend((own.count > 0).then_some(id));
            match parent.filter(|&parent| routes[parent].holder == holder) {
                _ if total.count == 0 => {}
                Some(parent) => {
                    routes[parent].total += total;
                    routes[parent].children.push(id);
                }
                None => holders[holder].firsts.push(id),
            }
        }
        for holder in holders.iter_mut() {
            holder.routes.sort_by_key(|&id| (Reverse(routes[id].own.bytes), id));
            holder.firsts.sort_by_key(|&id| (Reverse(routes[id].total.bytes), id));
            holder.processes.dedup();
            holder.threads.sort_unstable();
            holder.threads.dedup();
        }
        found
    }
}

fn holder(heap: &Heap, owner: &Owner, nearest_bytes: impl Fn(RootId) -> Option<u64>) -> Holder {
    let graph = &heap.reach.graph;
    let first = &graph.roots[owner.roots[0]];
    let alone = owner.roots.len() == 1 && !owner.has_many_roots;
    let mut roots = owner.roots.clone();
    roots.sort_by_key(|&id| (Reverse(nearest_bytes(id)), &graph.roots[id].name));
    let mut names: Vec<_> = roots.iter().map(|&id| clip(&graph.roots[id].name)).collect();
    names.extend(owner.has_many_roots.then_some("others"));
    Holder {
        processes: vec![heap.info.process],
        name: names.join(" + "),
        kind: alone.then_some(first.kind),
        tasks: if alone && first.kind == RootKind::Task {
            graph.root_edges.of(owner.roots[0]).len() as u64
        } else {
            0
        },
        threads: first.thread.iter().filter(|_| alone).map(|name| clip(name).into()).collect(),
        ..Holder::default()
    }
}

/// A route without its blocks. `routes` has the indexes for the earlier steps.
fn route(
    heap: &Heap,
    steps: &Table<StepId, Step>,
    step: &Step,
    routes: &Table<StepId, usize>,
    holder: usize,
    namesake: Namesake,
) -> Route {
    let graph = &heap.reach.graph;
    let (parent, root, entry, link) = match step.start {
        Start::Step(id) => {
            let entry = step.entry.name(graph, &heap.short_name(steps[id].class));
            (Some(routes[id]), None, entry, step.entry.name(graph, ""))
        }
        Start::Root(root) => {
            let (root, link) = first_hops(graph, root, step);
            let is_new = step.entry.has_fields() && link != root;
            let entry = if is_new { link.clone() } else { String::new() };
            (None, Some(root), entry, link)
        }
    };
    let inner = || Inner {
        entry: step.inner.name(graph, &heap.short_name(step.class)),
        link: step.inner.name(graph, ""),
        author: step.inner.author(graph),
        repeats: step.repeats,
    };
    Route {
        holder,
        parent,
        root,
        namesake,
        is_of_global: graph.roots[step.root].kind == RootKind::Global,
        first_alike: 0,
        entry,
        link,
        author: step.entry.author(graph),
        lead: step.lead.repeats(),
        inner: (!step.inner.is_empty()).then(inner),
        nested: step.nested,
        cut: step.cut,
        doubtful: step.doubtful,
        class: step.class,
        is_single: step.blocks == 1,
        is_array: step.entered > 1,
        own: Amount::ZERO,
        sites: Vec::new(),
        children: Vec::new(),
        total: Amount::ZERO,
        retained_bytes: 0,
    }
}

/// The root's name and the pointers from it. Only in a variable does an offset mean something, and
/// it is then part of the name too.
fn first_hops(graph: &Graph, root: RootId, step: &Step) -> (String, String) {
    let (root, link) = (&graph.roots[root], step.entry.name(graph, ""));
    let is_variable = matches!(root.kind, RootKind::Global | RootKind::ThreadLocal);
    let has_offset = is_variable && !step.entry.has_fields() && link != "+0";
    let name = match root.kind {
        RootKind::Stack => format!("frame of {}", clip(&root.name)),
        RootKind::Register => format!("register of {}", clip(&root.name)),
        RootKind::Task => format!("task {}", clip(&root.name)),
        // The fields of a variable begin with its name.
        _ if step.entry.has_fields() && link.starts_with(clip(&root.name)) => link.clone(),
        _ => format!("{}{}", clip(&root.name), if has_offset { &link } else { "" }),
    };
    (name, if has_offset || step.entry.has_fields() { link } else { String::new() })
}
