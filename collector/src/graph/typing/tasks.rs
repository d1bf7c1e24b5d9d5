//! Makes roots of the async tasks that have not finished, one for each function that they run.
//!
//! A task holds memory as a thread does: for as long as it runs, whoever points to it. So the
//! pointers from the scheduler's lists and from wakers become weak. A finished task stays an
//! ordinary block, which its `JoinHandle` holds.

use std::collections::BTreeMap;

use anyhow::Result;
use hashbrown::HashMap;

use super::library::{self, Target};
use super::naming::{Author, Description};
use super::slots::{choose, passes};
use super::spelling::short_name;
use super::typer::{Typer, near};
use crate::symbols::types::{Guard, Member, Shape, Test, TypeKey};
use crate::trace::{Edge, Id, NodeId, Root, RootKind, Strength};

/// The types of tasks' blocks. The first parameter of each is the future.
const TASKS: [&str; 2] = ["tokio::runtime::task::core::Cell<", RAW_TASK];
const RAW_TASK: &str = "async_task::raw::RawTask<";
/// async-task's bits for a task that has completed or is cancelled.
const ENDED: u64 = 0b1100;
/// tokio runs its own threads, and `spawn_blocking`, as tasks with this in place of a future.
const BLOCKING: &str = "tokio::runtime::blocking::task::BlockingTask<";
/// The most types that are entered to find a future, or its function.
const MOST_STEPS: usize = 512;

/// The future in the block of a task.
struct Future {
    key: TypeKey,
    offset: u64,
    /// They hold until it has finished. Their offsets count from the block's start.
    guards: Vec<Guard>,
}

impl Typer<'_> {
    /// `blocks` may be tasks. One that is not `reached` is leaked, and stays so.
    pub fn make_roots_of_tasks(
        &mut self,
        blocks: &[(NodeId, TypeKey)],
        reached: &[bool],
    ) -> Result<()> {
        let (mut futures, mut names) = (HashMap::new(), HashMap::new());
        let mut running = BTreeMap::<String, Vec<NodeId>>::new();
        for &(node, key) in blocks {
            self.tick()?;
            let Some(future) = futures.entry(key).or_insert_with(|| self.future(key)) else {
                continue;
            };
            let address = self.graph.nodes[node].address;
            let is_running = future.guards.iter().all(|it| passes(it, &near(self.copy, address)));
            let boxed = is_running.then(|| self.boxed_future(future, address)).flatten();
            let key = boxed.unwrap_or(future.key);
            let name = names.entry(key).or_insert_with(|| self.function_of(key));
            let state = if is_running { "" } else { "finished " };
            self.graph.nodes[node].type_id = self.names.id(&format!("{state}{name} task"));
            if is_running && reached[node.index()] {
                running.entry(name.clone()).or_default().push(node);
            }
        }
        if running.is_empty() {
            return Ok(());
        }
        let mut is_running = vec![false; self.graph.nodes.len()];
        running.values().flatten().for_each(|node| is_running[node.index()] = true);
        let weaken = |edge: &mut Edge| {
            if is_running[edge.to.index()] {
                edge.strength = edge.strength.max(Strength::Weak);
            }
            true
        };
        self.graph.edges.retain(weaken);
        self.graph.root_edges.retain(weaken);
        for (name, tasks) in running {
            let root = self.graph.roots.push(Root {
                kind: RootKind::Task,
                name,
                thread: None,
                address: 0,
            });
            for to in tasks {
                self.graph.root_edges.push(root, Edge { to, ..Edge::default() });
            }
        }
        Ok(())
    }

    fn future(&mut self, task: TypeKey) -> Option<Future> {
        let declared = self.types.get(task);
        TASKS.iter().find(|it| declared.name.starts_with(**it))?;
        let wanted = self.types.get(*declared.record()?.parameters.first()?);
        (!wanted.name.starts_with(BLOCKING)).then_some(())?;
        let mut pending = vec![Future { key: task, offset: 0, guards: Vec::new() }];
        for _ in 0..MOST_STEPS {
            let outer = pending.pop()?;
            let part = self.types.get(outer.key);
            if part.name == wanted.name {
                return Some(outer);
            }
            // The first variant is that of a running task. The result may have the future's type too.
            for member in part.record().into_iter().flat_map(|it| it.members.iter().rev()) {
                let moved = |it: &Guard| Guard {
                    offset: it.offset.wrapping_add(outer.offset),
                    ..it.clone()
                };
                let guards = outer.guards.iter().cloned().chain(member.guard.as_ref().map(moved));
                let offset = outer.offset.wrapping_add(member.offset);
                pending.push(Future { key: member.key, offset, guards: guards.collect() });
            }
        }
        None
    }

    /// What is in a `Pin<Box<dyn Future>>`.
    fn boxed_future(&mut self, future: &Future, task: u64) -> Option<TypeKey> {
        self.types.get(future.key).name.starts_with("core::pin::Pin<").then_some(())?;
        let read = near(self.copy, task.wrapping_add(future.offset));
        let slots = self.slots.at(self.types, future.key, 0);
        let (_, Target::Dynamic { vtable, .. }) = choose(&slots, &read)? else { return None };
        self.implementor(read(vtable)?)
    }

    /// The outermost of the program's own async functions in a future, or else a library's.
    /// An async block is called after its function and its line.
    fn function_of(&mut self, future: TypeKey) -> String {
        let (mut all, mut fallback) = (vec![future], None);
        for index in 0..MOST_STEPS {
            let Some(part) = all.get(index).map(|&key| self.types.get(key)) else { break };
            all.extend(part.pointee().filter(|_| part.name.starts_with("alloc::boxed::Box<")));
            let Some(record) = part.record() else { continue };
            let about = Description::of(self.types, &part);
            let line = record.line.filter(|_| !about.is_async_function());
            let name =
                || line.map_or(about.short.clone(), |line| format!("{}:{line}", about.short));
            match (about.is_coroutine, about.author) {
                (true, Author::Program) => return name(),
                (true, _) => {
                    let library = about.name.split("::").next().unwrap_or_default();
                    fallback.get_or_insert_with(|| format!("{library}::{}", about.short));
                }
                (false, Author::Program) if index == 0 => return about.short,
                (false, _) => {}
            }
            all.extend(record.members.iter().map(|it| it.key));
        }
        fallback.unwrap_or_else(|| short_name(&self.types.get(future).name))
    }

    /// The block of a task of async-task, which smol and async-std use, if `pointers` is the record
    /// that points to its parts. No type has its layout: a header, a function and the future.
    pub fn raw_task(&mut self, pointers: TypeKey) -> Option<TypeKey> {
        let declared = self.types.get(pointers);
        let record = declared.record().filter(|_| declared.name.starts_with(RAW_TASK))?;
        let mut part = |name: &str| self.types.get(record.member(name)?.key).pointee();
        let [header, schedule, future, output] =
            ["header", "schedule", "future", "output"].map(&mut part);
        let (header, schedule, future, output) = (header?, schedule?, future?, output?);
        // Newer releases wrap the header.
        let outer = self.types.get(header);
        let (start, inner) =
            outer.record()?.member("header").map_or((0, header), |it| (it.offset, it.key));
        let state = start.checked_add(self.types.get(inner).record()?.member("state")?.offset)?;
        // A function's own type takes no room, though debug information has it as a pointer.
        let is_function = self.types.get(schedule).name.starts_with("fn(");
        let mut after = |start: u64, part: TypeKey, alignment: u64| {
            start.checked_add(self.types.get(part).size)?.checked_next_multiple_of(alignment)
        };
        let middle = after(0, header, 8)?;
        let last = if is_function { middle } else { after(middle, schedule, 8)? };
        let size = after(last, future, 1)?.max(after(last, output, 1)?);
        let guard =
            Some(Guard { offset: state, size: 8, test: Test::Bits { mask: ENDED, value: 0 } });
        let mut members = vec![
            library::member("header", 0, header),
            Member { guard, ..library::member("future", last, future) },
        ];
        members.extend((!is_function).then(|| library::member("schedule", middle, schedule)));
        Some(self.types.synthesize("task", pointers, |_, _| {
            let mut task = library::record(declared.name.clone(), size, members);
            if let Shape::Record(made) = &mut task.shape {
                (made.parameters, made.source) = (record.parameters.clone(), record.source);
                made.is_partial = true;
            }
            task
        }))
    }
}
