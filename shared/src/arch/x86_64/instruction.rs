//! Decodes an instruction just far enough to know its length, and what it does to the stack pointer
//! and the flow of control. A full decoder would need a heap, which the library lacks.

const RSP: u8 = 4;
pub const RBP: u8 = 5;

/// Registers go by their numbers in machine code, and distances count from the next instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Other,
    /// Of a register, or of anything else.
    Push(Option<u8>),
    Pop(Option<u8>),
    AddToSp(i32),
    /// With this added.
    SpFromFp(i32),
    FpFromSp,
    /// The stack pointer changes by an amount that is known only at run time.
    SpUnknown,
    Leave,
    /// The target is `None` if it is computed.
    Call(Option<i32>),
    Jump(Option<i32>),
    Branch(i32),
    /// Also a jump through the table of imports, which only a tail call makes.
    Return,
    Trap,
}

/// The byte that follows many opcodes, with what belongs to it.
#[derive(Clone, Copy, Default)]
struct Operands {
    /// A register, or a part of the opcode.
    first: u8,
    /// The other operand, if that is a register.
    second: Option<u8>,
    /// Or else its base and displacement, if it has no index.
    memory: Option<(u8, i32)>,
    is_ip_relative: bool,
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// Reads so many bytes. The value is right for 1 and 4.
    fn number(&mut self, length: usize) -> Option<i32> {
        Some(match *self.0.split_off(..length)? {
            [byte] => (byte as i8).into(),
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
            _ => 0,
        })
    }

    fn operands(&mut self, rex: u8) -> Option<Operands> {
        let byte = self.byte()?;
        let (mode, first, mut base) = (byte >> 6, byte >> 3 & 7 | (rex & 4) << 1, byte & 7);
        let high = (rex & 1) << 3;
        if mode == 3 {
            return Some(Operands { first, second: Some(base | high), ..Operands::default() });
        }
        let (is_ip_relative, mut has_index) = (mode == 0 && base == RBP, false);
        if base == RSP {
            let scaled = self.byte()?;
            (base, has_index) = (scaled & 7, scaled >> 3 & 7 != RSP || rex & 2 != 0);
        }
        let has_base = mode != 0 || base != RBP;
        let displacement = self.number(if has_base { [0, 1, 4][usize::from(mode)] } else { 4 })?;
        let memory = (has_base && !has_index).then_some((base | high, displacement));
        Some(Operands { first, second: None, memory, is_ip_relative })
    }

    /// The rest of an instruction whose opcode is in the table after `0f`, `0f 38` or `0f 3a`.
    fn extended(&mut self, table: u8, opcode: u8) -> Option<Effect> {
        let immediate = match (table, opcode) {
            (1, 0x0b) => return Some(Effect::Trap),
            (1, 0x80..=0x8f) => return self.number(4).map(Effect::Branch),
            (1, 0x05 | 0x31 | 0x77 | 0xa2 | 0xc8..=0xcf) => return Some(Effect::Other),
            (1, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
            (1 | 2, _) => 0,
            _ => return None,
        };
        self.operands(0)?;
        self.number(immediate).map(|_| Effect::Other)
    }

    fn instruction(&mut self) -> Option<Effect> {
        let (mut opcode, mut full_size, mut rex) = (self.byte()?, 4, 0);
        while matches!(opcode, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3) {
            full_size = if opcode == 0x66 { 2 } else { full_size };
            opcode = self.byte()?;
        }
        if opcode >> 4 == 4 {
            (rex, opcode) = (opcode, self.byte()?);
            full_size = if rex & 8 == 0 { full_size } else { 4 };
        }
        let table = match (opcode, self.0.first()) {
            (0x0f, Some(0x38)) => self.byte().map(|_| 2),
            (0x0f, Some(0x3a)) => self.byte().map(|_| 3),
            (0x0f, _) => Some(1),
            // The prefixes of vector instructions.
            (0xc5, _) => self.byte().map(|_| 1),
            (0xc4, Some(&first)) => self.number(2).map(|_| first & 31),
            (0x62, Some(&first)) => self.number(3).map(|_| first & 7),
            _ => None,
        };
        if let Some(table) = table {
            let opcode = self.byte()?;
            return self.extended(table, opcode);
        }
        let has_operands = match opcode {
            ..0x40 => opcode & 4 == 0,
            0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc6 | 0xc7 => true,
            0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => true,
            _ => false,
        };
        let operands = if has_operands { self.operands(rex)? } else { Operands::default() };
        let value = self.number(match opcode {
            ..0x40 => [0, 0, 0, 0, 1, full_size, 0, 0][usize::from(opcode & 7)],
            0x6a | 0x6b | 0x70..=0x80 | 0x83 | 0xa8 | 0xb0..=0xb7 | 0xc0 | 0xc1 | 0xc6 => 1,
            0xcd | 0xe0..=0xe7 | 0xeb => 1,
            0xa0..=0xa3 => 8,
            0xb8..=0xbf if rex & 8 != 0 => 8,
            0x68 | 0x69 | 0x81 | 0xa9 | 0xb8..=0xbf | 0xc7 => full_size,
            0xe8 | 0xe9 => 4,
            0xf6 if operands.first & 7 < 2 => 1,
            0xf7 if operands.first & 7 < 2 => full_size,
            0xc2 | 0xc8 | 0xca | 0xcb | 0xcf => return None,
            _ => 0,
        })?;
        Some(effect(opcode, rex, operands, value))
    }
}

fn effect(opcode: u8, rex: u8, operands: Operands, value: i32) -> Effect {
    let Operands { first, second, memory, is_ip_relative } = operands;
    let in_opcode = Some(opcode & 7 | (rex & 1) << 3);
    match (opcode, first, second) {
        (0x50..=0x57, ..) => Effect::Push(in_opcode),
        (0x58..=0x5f, ..) => Effect::Pop(in_opcode),
        (0x68 | 0x6a | 0x9c, ..) | (0xff, 6, _) => Effect::Push(None),
        (0x8f | 0x9d, ..) => Effect::Pop(None),
        (0x70..=0x7f | 0xe0..=0xe3, ..) => Effect::Branch(value),
        (0xe8, ..) => Effect::Call(Some(value)),
        (0xff, 2, _) => Effect::Call(None),
        (0xe9 | 0xeb, ..) => Effect::Jump(Some(value)),
        (0xff, 4, _) if !is_ip_relative => Effect::Jump(None),
        (0xc3, ..) | (0xff, 4, _) => Effect::Return,
        (0xc9, ..) => Effect::Leave,
        (0xcc | 0xf4, ..) => Effect::Trap,
        (0x81 | 0x83, 0, Some(RSP)) => Effect::AddToSp(value),
        (0x81 | 0x83, 5, Some(RSP)) => Effect::AddToSp(value.wrapping_neg()),
        (0x89, RSP, Some(RBP)) | (0x8b, RBP, Some(RSP)) => Effect::FpFromSp,
        (0x89, RBP, Some(RSP)) | (0x8b, RSP, Some(RBP)) => Effect::SpFromFp(0),
        (0x8d, RSP, _) => match memory {
            Some((RSP, offset)) => Effect::AddToSp(offset),
            Some((RBP, offset)) => Effect::SpFromFp(offset),
            _ => Effect::SpUnknown,
        },
        (0x81 | 0x83, 4, Some(RSP))
        | (0x01 | 0x21 | 0x29 | 0x89, _, Some(RSP))
        | (0x03 | 0x23 | 0x2b | 0x8b, RSP, _) => Effect::SpUnknown,
        _ => Effect::Other,
    }
}

/// The length and the effect of the instruction that `code` starts with.
pub fn decode(code: &[u8]) -> Option<(usize, Effect)> {
    let mut reader = Reader(code);
    let effect = reader.instruction()?;
    Some((code.len() - reader.0.len(), effect))
}
