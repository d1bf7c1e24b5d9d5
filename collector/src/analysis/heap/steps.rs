//! Folds the paths to blocks into a small tree of steps. Each step becomes a route.
//!
//! Blocks of one kind, reached from one step by the same field, make one step. A block of a kind
//! that its path has passed already joins that earlier step, so a list or a tree is one step.

use hashbrown::HashMap;

use super::Class;
use super::kinds::{Families, Kind};
use super::links::Links;
use super::owners::{OwnerId, Owners};
use super::reach::{Reach, Source};
use crate::trace::{Edge, FieldId, NodeId, RootId, Strength, Table, ids};

ids! {
    StepId;
}

/// Past either limit, blocks join the step that they are reached from.
const MAX_DEPTH: usize = 24;
const MAX_STEPS: usize = 50_000;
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
    /// The pointers that lead into it.
    pub entry: Links,
    /// The pointers among its own blocks, and the longest run of them.
    pub inner: Links,
    pub repeats: u32,
    /// Paths come back to it from later steps.
    pub nested: bool,
    /// It also has all that lies beyond it.
    pub cut: bool,
    /// The pointers that lead into it are doubtful.
    pub doubtful: bool,
    family: Kind,
    depth: usize,
}

pub struct Steps {
    /// Each after its start.
    pub all: Table<StepId, Step>,
    of_node: Table<NodeId, StepId>,
}

impl Steps {
    /// The steps on the paths to the reachable blocks that are `wanted`.
    pub fn new(
        reach: &Reach,
        owners: &Owners,
        kind: impl Fn(NodeId) -> Kind,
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
        let mut builder =
            StepBuilder { families: Families::new(reach, &kind), ..StepBuilder::default() };
        let mut of_node: Table<NodeId, StepId> = vec![NO_STEP; count].into();
        let mut runs: Table<NodeId, u32> = vec![0; count].into();
        for &node in reach.reachable().iter().filter(|&&node| needed[node]) {
            let Some((source, edge)) = reach.arrival(node) else { continue };
            let start = match source {
                Source::Root(root) => Start::Root(owners.first_alike[root]),
                Source::Block(from) => Start::Step(of_node[from]),
            };
            let id = builder.step(start, edge, kind(node), owners.of_node[node]);
            of_node[node] = id;
            let step = &mut builder.steps[id];
            match source {
                _ if start == step.start => step.entry.add(edge),
                _ if step.cut => {}
                Source::Block(from) if start == Start::Step(id) => {
                    runs[node] = runs[from] + 1;
                    step.repeats = step.repeats.max(runs[node]);
                    step.inner.add(edge);
                }
                _ => step.nested = true,
            }
        }
        Self { all: builder.steps, of_node }
    }

    pub fn of(&self, node: NodeId) -> Option<StepId> {
        Some(self.of_node[node]).filter(|&step| step != NO_STEP)
    }
}

#[derive(Default)]
struct StepBuilder {
    families: Families,
    steps: Table<StepId, Step>,
    known: HashMap<(Start, (FieldId, bool), Kind, OwnerId), StepId>,
    /// The step that each owner got once there were too many.
    overflow: HashMap<OwnerId, StepId>,
}

impl StepBuilder {
    fn step(&mut self, start: Start, edge: Edge, kind: Kind, owner: OwnerId) -> StepId {
        let doubtful = edge.strength == Strength::Doubtful;
        let field = (edge.field, doubtful);
        if let Some(&id) = self.known.get(&(start, field, kind, owner)) {
            return id;
        }
        let family = self.families.of(kind);
        let earlier = |start: Start| match start {
            Start::Step(id) => Some(id),
            Start::Root(_) => None,
        };
        let depth = earlier(start).map_or(0, |id| self.steps[id].depth + 1);
        let mut path = std::iter::successors(earlier(start), |&id| earlier(self.steps[id].start))
            .take(MAX_DEPTH)
            .take_while(|&id| self.steps[id].owner == owner)
            .peekable();
        let last = path.peek().copied();
        let found = (path.find(|&id| self.steps[id].family == family))
            .filter(|&id| !doubtful || self.steps[id].doubtful)
            .or_else(|| self.known.get(&(start, field, family, owner)).copied());
        let full = self.steps.len() >= MAX_STEPS;
        let last_resort = last.or_else(|| self.overflow.get(&owner).copied());
        let id = match (found, last_resort) {
            (Some(id), _) => id,
            (None, Some(id)) if full || depth >= MAX_DEPTH => {
                self.steps[id].cut = true;
                return id;
            }
            (None, _) => {
                let root = match start {
                    Start::Root(root) => root,
                    Start::Step(id) => self.steps[id].root,
                };
                let id = self.steps.push(Step {
                    start,
                    root,
                    owner,
                    class: kind.0,
                    entry: Links::default(),
                    inner: Links::default(),
                    repeats: 0,
                    nested: false,
                    cut: false,
                    doubtful,
                    family,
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
        id
    }
}
