//! The tree of one snapshot: the innermost calls first, each divided by its callers.

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::analysis::{CallId, Profile};
use crate::present::export::labels;
use crate::present::terminal::text::safe;
use crate::trace::StackId;

/// Nodes below this part of the total are merged. `ms_print` merges those below 1% by default.
const THRESHOLD: f64 = 0.001;
/// The most that massif itself writes.
const DEPTH_LIMIT: usize = 200;

/// A stack that is walked outwards: the call that it has reached, and the calls that remain.
struct PartialStack<Rest> {
    bytes: u64,
    call: Option<CallId>,
    rest: Rest,
}

struct TreeWriter<'a> {
    profile: &'a Profile<'a>,
    least: u64,
    out: &'a mut dyn Write,
}

pub fn write(
    profile: &Profile,
    stacks: impl Iterator<Item = (StackId, u64)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut stacks: Vec<_> = stacks
        .map(|(stack, bytes)| PartialStack { bytes, call: None, rest: profile.calls.stack(stack) })
        .collect();
    let least = (sum(&stacks) as f64 * THRESHOLD).ceil() as u64;
    let label = "(heap allocation functions) malloc/new/new[], --alloc-fns, etc.";
    TreeWriter { profile, least, out }.node(label, &mut stacks, 0)
}

impl TreeWriter<'_> {
    fn node(
        &mut self,
        label: &str,
        stacks: &mut [PartialStack<impl Iterator<Item = CallId>>],
        depth: usize,
    ) -> io::Result<()> {
        let bytes = sum(stacks);
        for stack in stacks.iter_mut() {
            stack.call = stack.rest.next().filter(|_| depth < DEPTH_LIMIT);
        }
        stacks.sort_unstable_by_key(|stack| stack.call);
        let mut callers: Vec<_> = (stacks.chunk_by_mut(|a, b| a.call == b.call))
            .filter_map(|set| Some((sum(set), set[0].call?, set)))
            .collect();
        callers.sort_by_key(|&(bytes, ..)| Reverse(bytes));
        let small = callers.split_off(callers.partition_point(|&(bytes, ..)| bytes >= self.least));

        let children = callers.len() + usize::from(!small.is_empty());
        writeln!(self.out, "{:depth$}n{children}: {bytes} {label}", "")?;
        for (_, call, set) in callers {
            self.node(&self.label(call), set, depth + 1)?;
        }
        if !small.is_empty() {
            let bytes = small.iter().fold(0, |sum, &(bytes, ..)| bytes.wrapping_add(sum));
            let places = match small.len() {
                1 => "1 place,".into(),
                count => format!("{count} places, all"),
            };
            let threshold = format!("massif's threshold ({:.2}%)", THRESHOLD * 100.0);
            writeln!(self.out, "{:depth$} n0: {bytes} in {places} below {threshold}", "")?;
        }
        Ok(())
    }

    fn label(&self, call: CallId) -> String {
        let (trace, call) = (self.profile.trace, &self.profile.calls[call]);
        let address = trace.locations[call.location].address();
        let name = match call.module.filter(|_| call.line.is_none()) {
            Some(module) => format!("{} (in {})", call.function, trace.modules[module].path),
            None => labels::call(call),
        };
        format!("{address:#X}: {}", without_comments(&name))
    }
}

fn sum<Rest>(stacks: &[PartialStack<Rest>]) -> u64 {
    stacks.iter().fold(0, |sum, stack| sum.wrapping_add(stack.bytes))
}

/// A `#` starts a comment anywhere in a line, and the names of closures have one.
pub fn without_comments(text: &str) -> String {
    safe(text).replace('#', ":")
}
