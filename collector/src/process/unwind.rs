//! Divides a stopped thread's stack into frames, and gives each frame the registers that it uses.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EvaluationResult, Location, ParsedEhFrameHdr,
    Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use hashbrown::HashMap;
use heaptrace_shared::arch::unsigned;

use super::arch::{CALLEE_SAVED, DWARF_VENDOR, FRAME_POINTER, REGISTER_NAMES, STACK_POINTER};
use super::{LoadedModule, Role};
use crate::graph::copy::{ProcessCopy, Thread};
use crate::symbols::Bytes;

const MOST_FRAMES: usize = 4096;
const MOST_STEPS: u32 = 1000;

type Values = [u64; REGISTER_NAMES.len()];

pub struct Frame {
    /// An address inside the instruction that it is at.
    pub code: u64,
    pub role: Role,
    /// From its stack pointer. Empty if its end is unknown.
    pub range: Range<u64>,
    /// The words in it that keep registers for its callers.
    pub saves: Vec<u64>,
    /// What it has in the registers that calls preserve.
    pub variables: Vec<Variable>,
    /// By their numbers in DWARF. Only the stack pointer and those that calls preserve are right.
    pub registers: Values,
}

pub struct Variable {
    pub value: u64,
    /// `None` if a function that it called has saved the register.
    pub register: Option<usize>,
}

pub struct Stack {
    /// Innermost first. There is at least one.
    pub frames: Vec<Frame>,
    /// The last frame is known to have no caller.
    pub is_whole: bool,
}

/// From a frame to its caller.
struct Step {
    values: Values,
    /// `None` in the outermost frame.
    return_address: Option<u64>,
    /// The registers that the frame has saved, and where.
    saved: Vec<(usize, u64)>,
    /// The caller was interrupted by a signal.
    interrupted: bool,
}

struct Table {
    bases: BaseAddresses,
    index: ParsedEhFrameHdr<Bytes>,
    frames: EhFrame<Bytes>,
}

pub struct Unwinder<'a> {
    copy: &'a ProcessCopy,
    /// By the first address of their module.
    tables: HashMap<u64, Option<Table>>,
    context: UnwindContext<usize>,
}

impl<'a> Unwinder<'a> {
    pub fn new(copy: &'a ProcessCopy) -> Self {
        Self { copy, tables: HashMap::new(), context: UnwindContext::new() }
    }

    pub fn unwind(&mut self, thread: &Thread) -> Stack {
        let mut values = thread.registers.general();
        let mut code = thread.registers.instruction_pointer();
        let mut untouched = [true; REGISTER_NAMES.len()];
        let mut frames = Vec::new();
        loop {
            let start = values[STACK_POINTER];
            let step = self.by_table(code, &values).or_else(|| self.by_frame_pointer(&values));
            let mapping = self.copy.mapping_at(start);
            let end = (step.as_ref().map(|step| step.values[STACK_POINTER]))
                .filter(|&end| end > start && mapping.is_some_and(|it| end <= it.range.end));
            let is_whole = step.as_ref().is_some_and(|step| step.return_address.is_none());
            let step = step.filter(|_| !is_whole && frames.len() < MOST_FRAMES);

            // A function uses the registers that it saves. The last one answers for all.
            let saved = step.as_ref().map_or(&[][..], |step| &step.saved);
            let is_used =
                |&register: &usize| step.is_none() || saved.iter().any(|it| it.0 == register);
            let variables = CALLEE_SAVED.into_iter().filter(is_used).map(|register| Variable {
                value: values[register],
                register: std::mem::take(&mut untouched[register]).then_some(register),
            });
            frames.push(Frame {
                code,
                role: self.role_at(code),
                range: start..end.unwrap_or(start),
                saves: saved.iter().map(|&(_, slot)| slot).collect(),
                variables: variables.collect(),
                registers: values,
            });
            let Some(step) = step else { return Stack { frames, is_whole } };
            code = step.return_address.unwrap_or(0).wrapping_sub((!step.interrupted).into());
            values = step.values;
        }
    }

    fn role_at(&self, code: u64) -> Role {
        match self.copy.module_at(code) {
            Some(module) => module.role,
            None if self.copy.mapping_at(code).is_some_and(|it| it.name == "[vdso]") => {
                Role::Loader
            }
            None => Role::Program,
        }
    }

    fn by_table(&mut self, code: u64, values: &Values) -> Option<Step> {
        let (module, memory) = (self.copy.module_at(code)?, &self.copy.memory);
        let table = self.tables.entry(module.range.start).or_insert_with(|| Table::of(module));
        let Table { bases, index, frames } = table.as_ref()?;
        let entry =
            index.table()?.fde_for_address(frames, bases, code, EhFrame::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(frames, bases, &mut self.context, code).ok()?;
        let value = |register: Register| values.get(usize::from(register.0)).copied();
        let evaluate = |expression: UnwindExpression<usize>, first: Option<u64>| {
            let mut run = expression.get(frames).ok()?.evaluation(entry.cie().encoding());
            run.set_max_iterations(MOST_STEPS);
            first.into_iter().for_each(|first| run.set_initial_value(first));
            let mut state = run.evaluate();
            loop {
                state = match state.ok()? {
                    EvaluationResult::RequiresRegister { register, .. } => {
                        run.resume_with_register(Value::Generic(value(register)?))
                    }
                    EvaluationResult::RequiresMemory { address, .. } => {
                        run.resume_with_memory(Value::Generic(memory.word(address)?))
                    }
                    EvaluationResult::Complete => match run.as_result().first()?.location {
                        Location::Address { address } => return Some(address),
                        _ => return None,
                    },
                    _ => return None,
                };
            }
        };
        let end = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                value(register)?.wrapping_add_signed(offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let slot = |register: Register| match row.register(register)? {
            RegisterRule::Offset(offset) => Some(end.wrapping_add_signed(offset)),
            RegisterRule::Expression(expression) => evaluate(expression, Some(end)),
            _ => None,
        };

        let link = entry.cie().return_address_register();
        let return_address = match row.register(link) {
            Some(RegisterRule::Undefined) => None,
            Some(RegisterRule::Register(other)) => Some(value(other)?),
            None => Some(value(link)?),
            Some(_) => Some(memory.word(slot(link)?)?),
        };
        let return_address = return_address.map(|it| unsigned(it as usize) as u64);
        let interrupted = entry.is_signal_trampoline();
        let mut step = Step { values: *values, return_address, saved: Vec::new(), interrupted };
        for register in 0..values.len() {
            let Some(slot) = slot(Register(register as u16)) else { continue };
            step.values[register] = memory.word(slot)?;
            step.saved.extend(CALLEE_SAVED.contains(&register).then_some((register, slot)));
        }
        step.values[STACK_POINTER] = end;
        Some(step)
    }

    /// A frame pointer leads to the caller's, and the return address follows that.
    fn by_frame_pointer(&self, values: &Values) -> Option<Step> {
        let (frame, memory) = (values[FRAME_POINTER], &self.copy.memory);
        let stack = self.copy.mapping_at(values[STACK_POINTER])?;
        (values[STACK_POINTER]..stack.range.end).contains(&frame).then_some(())?;
        let return_address = unsigned(memory.word(frame + 8)? as usize) as u64;
        self.copy.mapping_at(return_address).filter(|mapping| mapping.executable)?;
        let mut values = *values;
        (values[FRAME_POINTER], values[STACK_POINTER]) = (memory.word(frame)?, frame + 16);
        let saved = vec![(FRAME_POINTER, frame)];
        Some(Step { values, return_address: Some(return_address), saved, interrupted: false })
    }
}

impl Table {
    fn of(module: &LoadedModule) -> Option<Self> {
        let rest_of_segment = |address: u64| {
            let segment = module.segments.iter().find(|it| it.range.contains(&address))?;
            let start = segment.file_range.start.checked_add(address - segment.range.start)?;
            let length = segment.file_range.end.checked_sub(start)? as usize;
            let file = module.file.as_ref()?.try_clone().ok()?;
            Some(Bytes::new(length, move |at, buffer| {
                file.read_exact_at(buffer, start + at as u64)
            }))
        };
        let bases = BaseAddresses::default().set_eh_frame_hdr(module.unwind_index?);
        let index =
            EhFrameHdr::from(rest_of_segment(module.unwind_index?)?).parse(&bases, 8).ok()?;
        let address = index.eh_frame_ptr().direct().ok()?;
        let mut frames = EhFrame::from(rest_of_segment(address)?);
        frames.set_vendor(DWARF_VENDOR);
        Some(Self { bases: bases.set_eh_frame(address), index, frames })
    }
}
