//! The tree of one snapshot: the innermost calls first, each divided by its callers.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::{labels, plain};
use crate::analysis::{CallId, Profile};
use crate::trace::StackId;

/// Nodes below this part of the total are merged. `ms_print` merges those below 1% by default.
const THRESHOLD: f64 = 0.001;
/// The most that massif itself writes.
const DEPTH_LIMIT: usize = 200;

/// A stack on its way outwards.
struct Member<Rest> {
    bytes: u64,
    call: Option<CallId>,
    rest: Rest,
}

struct Tree<'a> {
    profile: &'a Profile<'a>,
    least: u64,
    out: &'a mut dyn Write,
}

pub fn write(
    profile: &Profile,
    stacks: impl Iterator<Item = (StackId, u64)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut members: Vec<_> = stacks
        .map(|(stack, bytes)| Member { bytes, call: None, rest: profile.calls.stack(stack) })
        .collect();
    let least = (sum(&members) as f64 * THRESHOLD).ceil() as u64;
    let label = "(heap allocation functions) malloc/new/new[], --alloc-fns, etc.";
    Tree { profile, least, out }.node(label, &mut members, 0)
}

impl Tree<'_> {
    fn node(
        &mut self,
        label: &str,
        members: &mut [Member<impl Iterator<Item = CallId>>],
        depth: usize,
    ) -> io::Result<()> {
        let bytes = sum(members);
        for member in members.iter_mut() {
            member.call = member.rest.next().filter(|_| depth < DEPTH_LIMIT);
        }
        members.sort_unstable_by_key(|member| member.call);
        let mut callers: Vec<_> = (members.chunk_by_mut(|a, b| a.call == b.call))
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
        format!("{address:#X}: {}", plain(&name))
    }
}

fn sum<Rest>(members: &[Member<Rest>]) -> u64 {
    members.iter().fold(0, |sum, member| sum.wrapping_add(member.bytes))
}
