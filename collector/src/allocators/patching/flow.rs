//! Follows the branches and the direct calls of a module's functions, to learn what they may do.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, OpAccess, OpKind,
    Register,
};
use itertools::Itertools;

use super::binary::Binary;

/// No function of an allocator has more instructions, nor has an allocator more functions.
const LONGEST_BODY: usize = 1 << 16;
const MOST_FUNCTIONS: usize = 1 << 12;
/// A question about one function is followed through so many calls.
const DEEPEST: usize = 4;
const READ_AT_ONCE: u64 = 1024;
const LONGEST_INSTRUCTION: usize = 15;

/// Where a call, or a jump out of a function, leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    Function(u64),
    /// Through the word at this address, as to an import.
    Slot(u64),
    Unknown,
}

pub struct Step {
    pub instruction: Instruction,
    pub callee: Option<Callee>,
    /// The steps of the same function that may follow. A path ends at a step without any.
    next: Vec<u64>,
}

/// The instructions that a function can reach, by address. Its cold parts are among them.
pub type Body = BTreeMap<u64, Step>;

pub struct Flow<'a> {
    pub binary: &'a Binary,
    bodies: HashMap<u64, Rc<Body>>,
}

impl<'a> Flow<'a> {
    pub fn new(binary: &'a Binary) -> Self {
        Self { binary, bodies: HashMap::new() }
    }

    pub fn body(&mut self, function: u64) -> Rc<Body> {
        self.bodies
            .entry(function)
            .or_insert_with(|| Rc::new(decode(self.binary, function)))
            .clone()
    }

    /// `roots` and the functions that they call, directly or not. With `by_address`, also those whose
    /// address they take.
    pub fn reachable(
        &mut self,
        roots: impl Iterator<Item = u64>,
        by_address: bool,
    ) -> HashSet<u64> {
        let mut found = HashSet::from_iter(roots);
        let mut waiting = VecDeque::from_iter(found.iter().copied().sorted());
        while let Some(function) = waiting.pop_front().filter(|_| found.len() < MOST_FUNCTIONS) {
            for Step { instruction, callee, .. } in self.body(function).values() {
                let named = instruction
                    .is_ip_rel_memory_operand()
                    .then(|| instruction.ip_rel_memory_address());
                let target = match callee {
                    Some(Callee::Function(target)) => Some(*target),
                    _ => named.filter(|&it| by_address && starts_function(self.binary, it)),
                };
                waiting.extend(target.filter(|&it| found.insert(it)));
            }
        }
        found
    }

    /// The code of a function, as far as its symbol or its branches tell.
    pub fn extent(&mut self, function: u64) -> Vec<Range<u64>> {
        let body = self.body(function);
        let around = |step: &Step| match self.binary.function_around(step.instruction.ip()) {
            Some(symbol) => symbol.range.clone(),
            None => step.instruction.ip()..step.instruction.next_ip(),
        };
        let join = |a: Range<u64>, b: Range<u64>| {
            if b.start <= a.end { Ok(a.start..b.end.max(a.end)) } else { Err((a, b)) }
        };
        body.values().map(around).coalesce(join).collect()
    }

    /// Whether it jumps back to its own start, which a hook would take for a call.
    pub fn loops_to_start(&mut self, function: u64) -> bool {
        let jumps_back =
            |it: &&Step| it.callee.is_none() && branch_target(&it.instruction) == Some(function);
        // Code without a symbol is another function's, which the jump leaves.
        self.body(function)
            .values()
            .filter(jumps_back)
            .any(|it| self.binary.function_around(it.instruction.ip()).is_some())
    }

    /// Whether it may call code that its compiler did not see. Only then must its callers expect it
    /// to change every register that it need not preserve.
    pub fn calls_unseen_code(&mut self, function: u64) -> bool {
        let (mut seen, mut waiting) = (HashSet::<u64>::from_iter([function]), vec![function]);
        while let Some(function) = waiting.pop().filter(|_| seen.len() < MOST_FUNCTIONS) {
            for Step { instruction, callee, .. } in self.body(function).values() {
                // The call of a TLS descriptor changes no register, and a switch calls nothing.
                let is_no_call = instruction.flow_control() == FlowControl::IndirectBranch
                    || (instruction.memory_base(), instruction.memory_displacement64())
                        == (Register::RAX, 0);
                match *callee {
                    Some(Callee::Function(target)) if seen.insert(target) => waiting.push(target),
                    Some(Callee::Slot(_)) => return true,
                    Some(Callee::Unknown) if !is_no_call => return true,
                    _ => {}
                }
            }
        }
        false
    }

    /// Whether it can't return without a call, of its own or further down, that `counts`.
    pub fn always_calls(&mut self, function: u64, counts: &dyn Fn(Callee) -> bool) -> bool {
        !self.may_avoid(function, counts, DEEPEST)
    }

    fn may_avoid(&mut self, function: u64, counts: &dyn Fn(Callee) -> bool, depth: usize) -> bool {
        depth == 0
            || self.search(function, |flow, step| {
                let is_on_path = |flow: &mut Self, callee| match callee {
                    Callee::Function(it) if !counts(callee) => {
                        flow.may_avoid(it, counts, depth - 1)
                    }
                    _ => !counts(callee),
                };
                if step.callee.is_some_and(|callee| !is_on_path(flow, callee)) {
                    // A conditional jump out of the function may not be taken.
                    return Some(false).filter(|_| !step.instruction.is_jcc_short_or_near());
                }
                let is_jump_out = step.callee.is_some() && !is_call(&step.instruction);
                (is_jump_out || step.instruction.flow_control() == FlowControl::Return)
                    .then_some(true)
            })
    }

    /// Whether it may use the value that `register` has on entry.
    pub fn may_read(&mut self, function: u64, register: Register) -> bool {
        self.may_read_within(function, register, DEEPEST)
    }

    fn may_read_within(&mut self, function: u64, register: Register, depth: usize) -> bool {
        let mut factory = InstructionInfoFactory::new();
        depth == 0
            || self.search(function, |flow, step| {
                let uses = factory.info(&step.instruction).used_registers().iter();
                let uses = uses.filter(|it| it.register().full_register() == register);
                match (uses.map(|it| it.access() != OpAccess::Write).max(), step.callee) {
                    (Some(is_read), _) => Some(is_read),
                    (_, Some(Callee::Function(it))) => {
                        flow.may_read_within(it, register, depth - 1).then_some(true)
                    }
                    // Code that we can't see takes a first argument, and all that a jump passes on.
                    (_, callee) => {
                        callee.map(|_| register == Register::RDI || !is_call(&step.instruction))
                    }
                }
            })
    }

    /// Whether any path from the function's start comes to a step that `judge` takes for true. A
    /// path ends where it says false.
    fn search(
        &mut self,
        function: u64,
        mut judge: impl FnMut(&mut Self, &Step) -> Option<bool>,
    ) -> bool {
        let (body, mut seen, mut waiting) = (self.body(function), HashSet::new(), vec![function]);
        while let Some(address) = waiting.pop() {
            let Some(step) = body.get(&address).filter(|_| seen.insert(address)) else { continue };
            match judge(self, step) {
                Some(true) => return true,
                Some(false) => {}
                None => waiting.extend(&step.next),
            }
        }
        false
    }
}

pub fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
        && instruction.op_count() == 1
}

/// The target of a direct jump or call.
pub fn branch_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target())
}

fn starts_function(binary: &Binary, address: u64) -> bool {
    let symbols = binary.functions_in(address..address.saturating_add(1));
    symbols.iter().any(|it| !it.is_cold_part())
}

fn decode(binary: &Binary, function: u64) -> Body {
    let (mut body, mut waiting, mut piece) = (Body::new(), vec![function], (0, Vec::new()));
    while let Some(address) = waiting.pop().filter(|_| body.len() < LONGEST_BODY) {
        if body.contains_key(&address) {
            continue;
        }
        if address < piece.0 || (address - piece.0) as usize + LONGEST_INSTRUCTION > piece.1.len() {
            piece = (address, binary.code(address..address.saturating_add(READ_AT_ONCE)));
        }
        let bytes = &piece.1[(address - piece.0) as usize..];
        let step = step(
            binary,
            function,
            Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode(),
        );
        waiting.extend(&step.next);
        body.insert(address, step);
    }
    body
}

fn step(binary: &Binary, function: u64, instruction: Instruction) -> Step {
    use FlowControl::*;
    let (control, target) = (instruction.flow_control(), branch_target(&instruction));
    let leaves =
        |&target: &u64| control == Call || (target != function && starts_function(binary, target));
    let callee = match control {
        IndirectBranch | IndirectCall if instruction.is_ip_rel_memory_operand() => {
            Some(Callee::Slot(instruction.ip_rel_memory_address()))
        }
        IndirectBranch | IndirectCall => Some(Callee::Unknown),
        _ => target.filter(leaves).map(Callee::Function),
    };
    let is_last = || {
        // After a call that never returns, the next function begins.
        let symbol = binary.function_around(instruction.ip());
        symbol.is_some_and(|it| it.range.end == instruction.next_ip())
    };
    let ends =
        matches!(control, UnconditionalBranch | IndirectBranch | Return | Interrupt | Exception)
            || (is_call(&instruction) && is_last());
    let following = (!ends).then(|| instruction.next_ip());
    Step {
        instruction,
        callee,
        next: target.filter(|_| callee.is_none()).into_iter().chain(following).collect(),
    }
}
