//! Folds the paths to blocks into a small tree of steps. Each step becomes a route.
//!
//! Blocks of one kind, reached from one step by the same field, make one step. A block of a kind
//! that its path has passed already joins that earlier step, so a list or a tree is one step.

use hashbrown::HashMap;

use super::Class;
use super::kinds::{Families, Kind};
use super::links::{Lead, Links};
use super::owners::{Owner, OwnerId, Owners};
use super::reach::{Reach, Source};
use crate::trace::{Edge, FieldId, NodeId, RootId, Strength, Table, ids};

ids! {
    StepId;
}

/// Past either limit, blocks join the step that they are reached from.
const MAX_DEPTH: usize = 256;
const MAX_STEPS: usize = 50_000;
/// How far back on its path a block's kind is looked for.
const FOLDED: usize = 24;
const NO_STEP: StepId = StepId(u32::MAX);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Start {
    Root(RootId),
    Step(StepId),
}

pub struct Step {
    pub start: Start,
    /// Where the path to it begins.
    pub root: RootId,
    pub owner: OwnerId,
    /// The class of its first block.
    pub class: Class,
    pub family: Kind,
    pub field: FieldId,
    /// The pointers that lead into it.
    pub entry: Links,
    pub lead: Lead,
    /// How many blocks have it on their best path, and to how many of these its entry leads.
    pub blocks: u32,
    pub entered: u32,
    /// The pointers among its own blocks, and the longest run of them.
    pub inner: Links,
    pub repeats: u32,
    /// Paths come back to it from later steps.
    pub nested: bool,
    /// It also has all that lies beyond it.
    pub cut: bool,
    /// The pointers that lead into it are doubtful.
    pub doubtful: bool,
    is_by_size: bool,
    /// Its path has passed its kind already, but through another of the program's fields.
    is_other_use: bool,
    depth: usize,
}

pub struct Steps<'a, K> {
    pub reach: &'a Reach,
    /// Each after its start.
    pub all: Table<StepId, Step>,
    owners: &'a Owners,
    kind: K,
    families: Families,
    of_node: Table<NodeId, StepId>,
    /// How many pointers within its step lead to each block.
    runs: Table<NodeId, u32>,
    known: HashMap<(Start, (FieldId, bool), Kind, OwnerId), StepId>,
    /// The step that each owner got once there were too many.
    overflow: HashMap<OwnerId, StepId>,
}

impl<'a, K: Fn(NodeId) -> Kind> Steps<'a, K> {
    /// The steps on the paths to the reachable blocks that are `wanted`.
    pub fn new(
        reach: &'a Reach,
        owners: &'a Owners,
        kind: K,
        wanted: impl Fn(NodeId) -> bool,
    ) -> Self {
        let count = reach.graph.nodes.len();
        let mut needed: Table<NodeId, bool> = vec![false; count].into();
        for &node in reach.reachable().iter().rev() {
            needed[node] |= wanted(node);
            if let Some((Source::Block(from), _)) = reach.arrival(node) {
                needed[from] |= needed[node];
            }
        }
        let mut steps = Self {
            reach,
            all: Table::default(),
            owners,
            families: Families::new(reach, &kind),
            kind,
            of_node: vec![NO_STEP; count].into(),
            runs: vec![0; count].into(),
            known: HashMap::new(),
            overflow: HashMap::new(),
        };
        reach.reachable().iter().filter(|&&node| needed[node]).for_each(|&node| steps.place(node));
        steps
    }

    pub fn of(&self, node: NodeId) -> Option<StepId> {
        Some(self.of_node[node]).filter(|&step| step != NO_STEP)
    }

    /// What the pointers of a root or a reachable block start from. It adds the steps that lead there.
    pub fn start(&mut self, source: Source) -> Start {
        let (mut missing, mut last) = (Vec::new(), source);
        while let Source::Block(node) = last
            && self.of_node[node] == NO_STEP
            && let Some((from, _)) = self.reach.arrival(node)
        {
            missing.push(node);
            last = from;
        }
        missing.into_iter().rev().for_each(|node| self.place(node));
        match source {
            Source::Root(root) => Start::Root(self.owners.first_alike[root]),
            Source::Block(from) => Start::Step(self.of_node[from]),
        }
    }

    /// A step and those that lead to it.
    pub fn towards_root(&self, step: StepId) -> impl Iterator<Item = StepId> {
        std::iter::successors(Some(step), |&id| match self.all[id].start {
            Start::Step(earlier) => Some(earlier),
            Start::Root(_) => None,
        })
    }

    /// The step that a block would be in if this were the path to it. `None` if there are too many.
    pub fn other(&mut self, start: Start, from: Source, edge: Edge) -> Option<StepId> {
        // A root of a later wave is not among a block's owners, and has the way under its own name.
        let owner = self.owners.of_node[edge.to];
        let Owner { ref roots, has_many_roots } = self.owners.all[owner];
        let owner = match start {
            Start::Step(id) if !has_many_roots && !roots.contains(&self.all[id].root) => {
                self.all[id].owner
            }
            _ => owner,
        };
        let id = self.step(start, edge, owner).ok()?;
        let (run, step) = (self.run(from), &mut self.all[id]);
        match start {
            _ if step.blocks > 0 => {}
            _ if start == step.start => {
                step.entry.add(edge);
                step.lead.add(run);
            }
            _ if start == Start::Step(id) => step.inner.add(edge),
            _ => step.nested = true,
        }
        Some(id)
    }

    fn run(&self, source: Source) -> u32 {
        match source {
            Source::Root(_) => 0,
            Source::Block(node) => self.runs[node],
        }
    }

    /// Puts a block into its step. The block that it is reached from has one, or gets one.
    fn place(&mut self, node: NodeId) {
        let Some((source, edge)) = self.reach.arrival(node) else { return };
        let start = self.start(source);
        let id = self.step(start, edge, self.owners.of_node[node]).unwrap_or_else(|last| {
            self.all[last].cut = true;
            last
        });
        self.of_node[node] = id;
        let (run, step) = (self.run(source), &mut self.all[id]);
        step.blocks += 1;
        match start {
            _ if start == step.start => {
                step.entry.add(edge);
                step.lead.add(run);
                step.entered += 1;
            }
            _ if step.cut => {}
            _ if start == Start::Step(id) => {
                self.runs[node] = run + 1;
                step.repeats = step.repeats.max(self.runs[node]);
                step.inner.add(edge);
            }
            _ => step.nested = true,
        }
    }

    /// Past the limits, it fails with the step that must do instead.
    fn step(&mut self, start: Start, edge: Edge, owner: OwnerId) -> Result<StepId, StepId> {
        let kind = (self.kind)(edge.to);
        let doubtful = edge.strength == Strength::Doubtful;
        let field = (edge.field, doubtful);
        if let Some(&id) = self.known.get(&(start, field, kind, owner)) {
            return Ok(id);
        }
        let family = self.families.of(kind);
        let earlier = |start: Start| match start {
            Start::Step(id) => Some(id),
            Start::Root(_) => None,
        };
        let depth = earlier(start).map_or(0, |id| self.all[id].depth + 1);
        let mut path = std::iter::successors(earlier(start), |&id| earlier(self.all[id].start))
            .take(FOLDED)
            .take_while(|&id| self.all[id].owner == owner)
            .peekable();
        let last = path.peek().copied();
        // A size that comes again may be chance, but hardly after the same kind as before.
        let family_of = |id: Option<StepId>| id.map(|id| self.all[id].family);
        let recurs = |id: StepId| {
            let is_sure = !kind.is_by_size() && !self.all[id].is_by_size || Some(id) == last;
            is_sure || family_of(earlier(self.all[id].start)) == family_of(last)
        };
        // One type of list may serve `server.clients` and `client.reply`. The nodes of the second
        // don't join those of the first, but `client.reply` joins itself if it comes again.
        let mut has_passed_use = false;
        let found = path.find(|&id| {
            let step = &self.all[id];
            let is_open = !has_passed_use || step.is_other_use && step.field == edge.field;
            has_passed_use |= step.is_other_use;
            is_open && step.family == family && recurs(id)
        });
        let is_own = |field| field != FieldId::NONE && !self.reach.graph.is_library(field);
        let is_other_use = found.is_some_and(|id| {
            let (step, is_typed) = (&self.all[id], matches!(kind.0, Class::Type(_)));
            // A list's header, a node and a value lie between the two.
            is_typed
                && depth >= step.depth + 3
                && step.field != edge.field
                && is_own(step.field)
                && is_own(edge.field)
        });
        let found = (found.filter(|_| !is_other_use))
            .filter(|&id| !doubtful || self.all[id].doubtful)
            .or_else(|| self.known.get(&(start, field, family, owner)).copied());
        let full = self.all.len() >= MAX_STEPS;
        let last_resort = last.or_else(|| self.overflow.get(&owner).copied());
        let id = match (found, last_resort) {
            (Some(id), _) => id,
            (None, Some(id)) if full || depth >= MAX_DEPTH => return Err(id),
            (None, _) => {
                let root = match start {
                    Start::Root(root) => root,
                    Start::Step(id) => self.all[id].root,
                };
                let id = self.all.push(Step {
                    start,
                    root,
                    owner,
                    class: kind.0,
                    family,
                    field: edge.field,
                    entry: Links::default(),
                    lead: Lead::default(),
                    blocks: 0,
                    entered: 0,
                    inner: Links::default(),
                    repeats: 0,
                    nested: false,
                    cut: false,
                    doubtful,
                    is_other_use,
                    is_by_size: kind.is_by_size(),
                    depth,
                });
                self.overflow.extend(full.then_some((owner, id)));
                self.known.insert((start, field, family, owner), id);
                id
            }
        };
        if !full {
            self.known.insert((start, field, kind, owner), id);
        }
        Ok(id)
    }
}
