//! Exported entry points. They are naked, so they see the registers as the program left them, and
//! unwinding starts in the program's frame instead of ours.

use super::Registers;

/// The program's registers on entry to a hook.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    /// Points at the return address.
    entry_sp: usize,
    fp: usize,
}

impl Caller {
    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: only the stubs below make a Caller, from their stack pointer.
        unsafe { *(self.entry_sp as *const usize) }
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        Registers { address: self.return_address(), sp: self.entry_sp + 8, fp: self.fp }
    }

    #[inline(always)]
    pub fn sp(self) -> usize {
        self.entry_sp
    }
}

/// Exports `$name`, which has so many arguments, as `$target(arguments.., Caller)`.
macro_rules! export_with_caller {
    ($name:literal, 1, $target:expr) => {
        export_with_caller!($name, "rsi", "rdx", $target);
    };
    ($name:literal, 2, $target:expr) => {
        export_with_caller!($name, "rdx", "rcx", $target);
    };
    ($name:literal, 3, $target:expr) => {
        export_with_caller!($name, "rcx", "r8", $target);
    };
    ($name:literal, $sp:literal, $fp:literal, $target:expr) => {
        export_naked!(
            $name,
            $target,
            concat!("mov ", $sp, ", rsp"),
            concat!("mov ", $fp, ", rbp"),
            "jmp {target}"
        );
    };
}

/// Exports `malloc` as `export_with_caller` does, after a short cut for a block that is not sampled.
macro_rules! export_malloc {
    ($target:expr) => {
        export_sampled!(
            "malloc",
            $target,
            MALLOC,
            [countdown_passes!(), "jmp qword ptr [rip + {next}]"],
            ["mov rsi, rsp", "mov rdx, rbp", "jmp {target}"],
        );
    };
}

/// The same for `free`.
macro_rules! export_free {
    ($target:expr) => {
        export_sampled!(
            "free",
            $target,
            FREE,
            [is_not_held!(), "jmp qword ptr [rip + {next}]"],
            ["mov rsi, rsp", "mov rdx, rbp", "jmp {target}"],
            factor = const $crate::sampler::CELL_FACTOR as i32,
            counts = sym $crate::sampler::COUNTS,
        );
    };
}

/// The same for an `operator new` that takes only a size, instead of `export_with_detour`. The short
/// cut applies while `$routes[$form]` is `$direct`. A failure tries again the long way.
macro_rules! export_new {
    ($name:literal, $target:expr, $routes:ident[$form:literal] == $direct:expr) => {
        export_sampled!(
            $name,
            $target,
            MALLOC,
            [
                "cmp qword ptr [rip + {routes} + 8 * {form}], {direct}; jne 2f",
                countdown_passes!(),
                "push rdi; .cfi_adjust_cfa_offset 8",
                "call qword ptr [rip + {next}]",
                "pop rdi; .cfi_adjust_cfa_offset -8",
                "test rax, rax; jz 2f",
                "ret"
            ],
            [call_with_detour!()],
            routes = sym $routes,
            form = const $form,
            direct = const $direct,
        );
    };
}

/// The same for any `operator delete`.
macro_rules! export_delete {
    ($name:literal, $target:expr, $routes:ident[$form:literal] == $direct:expr) => {
        export_sampled!(
            $name,
            $target,
            FREE,
            [
                "cmp qword ptr [rip + {routes} + 8 * {form}], {direct}; jne 2f",
                is_not_held!(),
                "jmp qword ptr [rip + {next}]"
            ],
            ["mov rcx, rsp", "mov r8, rbp", "jmp {target}"],
            routes = sym $routes,
            form = const $form,
            direct = const $direct,
            factor = const $crate::sampler::CELL_FACTOR as i32,
            counts = sym $crate::sampler::COUNTS,
        );
    };
}

/// [`Countdown::passes`](crate::sampler::Countdown::passes) by hand, in half the instructions.
macro_rules! countdown_passes {
    () => {
        "mov rax, qword ptr [rip + heaptrace_local@GOTTPOFF]
         mov rcx, qword ptr fs:[rax]
         sub rcx, rdi
         jbe 2f
         dec rcx
         mov qword ptr fs:[rax], rcx"
    };
}

/// The same for [`may_hold`](crate::sampler::may_hold).
macro_rules! is_not_held {
    () => {
        "imul eax, edi, {factor}
         shr eax, 16
         lea rcx, [rip + {counts}]
         cmp byte ptr [rcx + rax], 0
         jne 2f"
    };
}

/// The short cut runs while sampling, and jumps to `2f` to go the long way.
macro_rules! export_sampled {
    (
        $name:literal, $target:expr, $next:ident, [$($short:expr),*], [$($long:expr),*],
        $($operands:tt)*
    ) => {
        const _: () = {
            use heaptrace_shared::layout::{Header, mode};
            assert!(std::mem::offset_of!(Header, mode) == 0);
            assert!(std::mem::offset_of!($crate::local::Local, countdown) == 0);

            #[unsafe(export_name = $name)]
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    "cmp dword ptr [rip + {header}], {sampling}",
                    "jne 2f",
                    $($short,)*
                    "2:",
                    $($long,)*
                    ".cfi_endproc",
                    header = sym $crate::process::HEADER,
                    sampling = const mode::SAMPLING,
                    next = sym $crate::loader::next::$next,
                    target = sym $target,
                    $($operands)*
                )
            }
        };
    };
}

/// Exports `$name`, which has up to three arguments, as `$target(first, second, Caller)`. That
/// returns a [`Detour`](crate::hooks::Detour): a result, or a function to jump to with the original
/// arguments. The jump leaves no frame of ours for an exception or a cancellation to cross.
macro_rules! export_with_detour {
    ($name:literal, $target:expr) => {
        export_naked!($name, $target, call_with_detour!());
    };
}

macro_rules! call_with_detour {
    () => {
        "push rdi; push rsi; push rdx
         .cfi_adjust_cfa_offset 24
         lea rdx, [rsp + 24]
         mov rcx, rbp
         call {target}
         mov r11, rdx
         pop rdx; pop rsi; pop rdi
         .cfi_adjust_cfa_offset -24
         test r11, r11
         jnz 3f
         ret
         3: jmp r11"
    };
}

/// Exports `$name(first, ...)` as `$target(first, array of the others)`.
macro_rules! export_with_list {
    ($name:literal, $target:expr) => {
        export_naked!(
            $name,
            $target,
            // With the return address out of the way, the registers continue the stack's arguments.
            "pop rax",
            "push r9; push r8; push rcx; push rdx; push rsi",
            "mov rsi, rsp",
            "push rax",
            "call {target}",
            "pop rcx",
            "add rsp, 40",
            "push rcx",
            "ret"
        );
    };
}

/// Exports `$name(number, ...)` as `$target` for four numbers. Any other jumps on to `$next`, once
/// that is known, and so leaves no frame of ours.
macro_rules! export_for_numbers {
    ($name:literal, [$($number:expr),*], $next:expr, $target:expr) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    ".irp number, {}, {}, {}, {}",
                    "cmp edi, \\number",
                    "je {target}",
                    ".endr",
                    "mov r11, qword ptr [rip + {next}]",
                    "test r11, r11",
                    "jz {target}",
                    "jmp r11",
                    ".cfi_endproc",
                    $(const $number,)*
                    next = sym $next,
                    target = sym $target,
                )
            }
        };
    };
}

macro_rules! export_naked {
    ($name:literal, $target:expr, $($line:expr),*) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                std::arch::naked_asm!(".cfi_startproc", $($line,)* ".cfi_endproc", target = sym $target)
            }
        };
    };
}
