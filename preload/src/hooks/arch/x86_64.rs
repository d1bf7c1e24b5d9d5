//! While sampling, `malloc`, `free`, `new` and `delete` begin with a fast path, which passes on a
//! block that is not sampled. It jumps to the label `2` to take the usual path.

const _: () = assert!(std::mem::offset_of!(heaptrace_shared::layout::Header, mode) == 0);

macro_rules! export_with_caller {
    ($name:literal, $arguments:tt, $target:expr) => {
        export!($name, $target, jump_with_caller!($arguments));
    };
}

macro_rules! jump_with_caller {
    (1) => {
        "mov rsi, rsp; mov rdx, rbp; jmp {target}"
    };
    (2) => {
        "mov rdx, rsp; mov rcx, rbp; jmp {target}"
    };
    (3) => {
        "mov rcx, rsp; mov r8, rbp; jmp {target}"
    };
}

macro_rules! export_malloc {
    ($target:expr) => {
        export_sampled!(
            "malloc",
            $target,
            MALLOC,
            [skip_allocation!(), "jmp qword ptr [rip + {next}]"],
            jump_with_caller!(1),
        );
    };
}

/// If `malloc` fails on the fast path, the usual path tries again.
macro_rules! export_new {
    ($name:literal, $form:literal, $target:expr) => {
        export_sampled!(
            $name, $target, MALLOC if direct $form,
            [
                skip_allocation!(),
                "push rdi; .cfi_adjust_cfa_offset 8",
                "call qword ptr [rip + {next}]",
                "pop rdi; .cfi_adjust_cfa_offset -8",
                "test rax, rax; jz 2f",
                "ret"
            ],
            call_with_detour!(),
        );
    };
}

/// [`skips`](crate::record::sampler::skips) by hand, in half the instructions.
macro_rules! skip_allocation {
    () => {
        "mov rax, qword ptr [rip + heaptrace_local@GOTTPOFF]
         test rax, rax
         jns 2f
         mov rcx, qword ptr fs:[rax]
         sub rcx, rdi
         jbe 2f
         dec rcx
         mov qword ptr fs:[rax], rcx"
    };
}

/// The fast path is [`may_hold`](crate::session::sampled::may_hold) by hand.
macro_rules! export_release {
    ($name:literal, $arguments:tt, $target:expr $(, $form:literal)?) => {
        export_sampled!(
            $name, $target, FREE $(if direct $form)?,
            [
                "imul eax, edi, {factor}",
                "shr eax, 16",
                "lea rcx, [rip + {counts}]",
                "cmp byte ptr [rcx + rax], 0; jne 2f",
                "jmp qword ptr [rip + {next}]"
            ],
            jump_with_caller!($arguments),
            factor = const $crate::session::sampled::CELL_FACTOR as i32,
            counts = sym $crate::session::sampled::COUNTS,
        );
    };
}

/// An operator takes the fast path only while the route of its form is direct.
macro_rules! export_sampled {
    (
        $name:literal, $target:expr, $next:ident $(if direct $form:literal)?,
        [$($fast:expr),*], $usual:expr, $($operands:tt)*
    ) => {
        export!(
            $name,
            $target,
            "cmp dword ptr [rip + {header}], {sampling}; jne 2f",
            $(concat!("cmp qword ptr [rip + {routes} + 8 * ", $form, "], {direct}; jne 2f"),)?
            "/* Not every entry point uses {routes} and {direct}. */",
            $($fast,)*
            "2:",
            $usual;
            header = sym $crate::session::HEADER,
            sampling = const heaptrace_shared::layout::mode::SAMPLING,
            next = sym $crate::loader::next::$next,
            routes = sym $crate::loader::operators::ROUTES,
            direct = const $crate::loader::operators::DIRECT,
            $($operands)*
        );
    };
}

macro_rules! export_with_detour {
    ($name:literal, $target:expr) => {
        export!($name, $target, call_with_detour!());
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

macro_rules! export_with_site {
    ($name:literal, $target:expr) => {
        export!(
            $name,
            $target,
            "push qword ptr [rsp]; .cfi_adjust_cfa_offset 8",
            "call {target}",
            "pop rcx; .cfi_adjust_cfa_offset -8",
            "ret"
        );
    };
}

/// Exports a function whose first argument is replaced by the `result` of `target(first)`, which
/// returns a [`Detour`](super::export::Detour) to the real function.
macro_rules! export_with_other_first {
    ($name:literal, $target:expr) => {
        export!(
            $name,
            $target,
            "push rsi; push rdx; push rcx; push r8; push r9",
            ".cfi_adjust_cfa_offset 40",
            "call {target}",
            "mov rdi, rax; mov r11, rdx",
            "pop r9; pop r8; pop rcx; pop rdx; pop rsi",
            ".cfi_adjust_cfa_offset -40",
            "jmp r11"
        );
    };
}

macro_rules! export_with_list {
    ($name:literal, $target:expr) => {
        export!(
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

macro_rules! export_for_numbers {
    ($name:literal, [$($number:expr),*], $next:expr, $target:expr) => {
        export!(
            $name,
            $target,
            ".irp number, {}, {}, {}, {}, {}, {}, {}",
            "cmp edi, \\number",
            "je {target}",
            ".endr",
            "mov r11, qword ptr [rip + {next}]",
            "test r11, r11",
            "jz {target}",
            "jmp r11";
            $(const $number,)*
            next = sym $next,
        );
    };
}
