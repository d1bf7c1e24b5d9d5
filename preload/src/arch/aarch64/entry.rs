//! Exported entry points. They are naked, so they see the registers as the program left them, and
//! unwinding starts in the program's frame instead of ours.
//!
//! For branch target identification, each starts with a landing pad, and jumps on only by `x16`.

use super::Registers;

/// The program's registers on entry to a hook. Three integers would be passed in memory, which
/// takes a frame. As floats they travel in `d0` to `d2`, and are only ever moved.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    link: f64,
    sp: f64,
    fp: f64,
}

impl Caller {
    /// A function takes the signature off before it returns or jumps to another, so this has none.
    #[inline(always)]
    pub fn return_address(self) -> usize {
        self.link.to_bits() as usize
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        Registers::innermost(self.return_address(), self.sp(), self.fp.to_bits() as usize)
    }

    #[inline(always)]
    pub fn sp(self) -> usize {
        self.sp.to_bits() as usize
    }
}

macro_rules! pass_caller {
    () => {
        "mov x16, sp; fmov d0, x30; fmov d1, x16; fmov d2, x29"
    };
}

/// Opens a frame of so many bytes, with the frame record at its bottom.
macro_rules! push_frame {
    ($bytes:literal) => {
        concat!(
            concat!("stp x29, x30, [sp, -", $bytes, "]!\n"),
            concat!(".cfi_def_cfa_offset ", $bytes, "\n"),
            concat!(".cfi_offset x29, -", $bytes, "\n"),
            concat!(".cfi_offset x30, 8 - ", $bytes, "\n"),
            "mov x29, sp"
        )
    };
}

macro_rules! pop_frame {
    ($bytes:literal) => {
        concat!(
            concat!("ldp x29, x30, [sp], ", $bytes, "\n"),
            ".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30"
        )
    };
}

/// Exports `$name`, which has so many arguments, as `$target(arguments.., Caller)`.
macro_rules! export_with_caller {
    ($name:literal, $arguments:literal, $target:expr) => {
        export_naked!($name, $target, [pass_caller!(), "b {target}"]);
    };
}

macro_rules! export_malloc {
    ($target:expr) => {
        export_with_caller!("malloc", 1, $target);
    };
}

macro_rules! export_free {
    ($target:expr) => {
        export_with_caller!("free", 1, $target);
    };
}

macro_rules! export_new {
    ($name:literal, $target:expr, $short_cut:expr) => {
        export_with_detour!($name, $target);
    };
}

macro_rules! export_delete {
    ($name:literal, $target:expr, $short_cut:expr) => {
        export_with_caller!($name, 3, $target);
    };
}

/// Exports `$name`, which has up to three arguments, as `$target(first, second, Caller)`. That
/// returns a [`Detour`](crate::hooks::Detour): a result, or a function to jump to with the original
/// arguments. The jump leaves no frame of ours for an exception or a cancellation to cross.
macro_rules! export_with_detour {
    ($name:literal, $target:expr) => {
        export_naked!(
            $name,
            $target,
            [
                pass_caller!(),
                push_frame!(48),
                "stp x0, x1, [sp, 16]; str x2, [sp, 32]",
                "bl {target}",
                "mov x16, x1",
                "cbz x16, 2f",
                "ldp x0, x1, [sp, 16]; ldr x2, [sp, 32]",
                "2:",
                pop_frame!(48),
                "cbnz x16, 3f",
                "ret",
                "3: br x16"
            ]
        );
    };
}

/// Exports `$name(first, ...)` as `$target(first, array of the others)`.
macro_rules! export_with_list {
    ($name:literal, $target:expr) => {
        export_naked!(
            $name,
            $target,
            [
                // At the top of the frame, the registers continue into the stack's arguments.
                push_frame!(80),
                "str x1, [sp, 24]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]",
                "add x1, sp, 24",
                "bl {target}",
                pop_frame!(80),
                "ret"
            ]
        );
    };
}

/// Exports `$name(number, ...)` as `$target` for four numbers. Any other jumps on to `$next`, once
/// that is known, and so leaves no frame of ours.
macro_rules! export_for_numbers {
    ($name:literal, [$($number:expr),*], $next:expr, $target:expr) => {
        export_naked!(
            $name,
            $target,
            [
                ".irp number, {}, {}, {}, {}",
                "cmp w0, \\number",
                "b.eq 2f",
                ".endr",
                "adrp x16, {next}",
                "ldr x16, [x16, :lo12:{next}]",
                "cbz x16, 2f",
                "br x16",
                "2: b {target}"
            ],
            $(const $number,)*
            next = sym $next,
        );
    };
}

macro_rules! export_naked {
    ($name:literal, $target:expr, [$($line:expr),*] $(, $($operands:tt)*)?) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    "bti c",
                    $($line,)*
                    ".cfi_endproc",
                    $($($operands)*)?
                    target = sym $target,
                )
            }
        };
    };
}
