//! The three entry points to which the stubs of patched functions jump, with their slot in `r11`.
//! Each calls `target(arguments, slot, Caller)`.

macro_rules! export_for_stubs {
    ($plain:expr, $preserving:expr, $silent:expr, $personality:expr) => {
        export_for_stubs!(@detour "heaptrace_private_plain", $plain, $personality);
        export_for_stubs!(@detour "heaptrace_private_silent", $silent, $personality);
        // A compiler that sees all of a function may keep values in the registers that it leaves
        // alone, and may call it with a stack that is not aligned.
        export!(
            "heaptrace_private_preserving",
            $preserving,
            ".cfi_personality 0x1b, {personality}",
            ".cfi_def_cfa_offset 16",
            "push rbp; .cfi_def_cfa_offset 24; .cfi_offset rbp, -24",
            "mov rbp, rsp; .cfi_def_cfa_register rbp",
            "push r10; push rax; push r9; push r8; push rcx; push rdx; push rsi; push rdi",
            "sub rsp, {state_bytes}; and rsp, -64",
            "cmp byte ptr [rip + {has_xsave}], 0; je 2f",
            "xor edx, edx",
            ".irp word, 0, 1, 2, 3, 4, 5, 6, 7",
            "mov qword ptr [rsp + 512 + 8 * \\word], rdx",
            ".endr",
            "mov eax, {vectors}; xsave64 [rsp]; jmp 3f",
            "2: fxsave64 [rsp]",
            "3: lea rdi, [rbp - 64]; mov rsi, r11; lea rdx, [rbp + 16]; mov rcx, qword ptr [rbp]",
            "call {target}",
            "mov qword ptr [rbp - 16], rax",
            "cmp byte ptr [rip + {has_xsave}], 0; je 4f",
            "xor edx, edx; mov eax, {vectors}; xrstor64 [rsp]; jmp 5f",
            "4: fxrstor64 [rsp]",
            "5: lea rsp, [rbp - 64]",
            "pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9; pop rax; pop r10",
            "pop rbp; .cfi_def_cfa rsp, 16; .cfi_restore rbp",
            "pop r11; .cfi_def_cfa_offset 8",
            "ret";
            personality = sym $personality,
            has_xsave = sym $crate::patch::HAS_XSAVE,
            // SSE, AVX and the three parts of AVX-512.
            vectors = const 0xe6,
            state_bytes = const 2688,
        );
        std::arch::global_asm!(".hidden heaptrace_private_preserving");
    };
    (@detour $name:literal, $target:expr, $personality:expr) => {
        export!(
            $name,
            $target,
            ".cfi_personality 0x1b, {personality}",
            "sub rsp, 56; .cfi_adjust_cfa_offset 56",
            "mov qword ptr [rsp], rdi; mov qword ptr [rsp + 8], rsi; mov qword ptr [rsp + 16], rdx",
            "mov qword ptr [rsp + 24], rcx; mov qword ptr [rsp + 32], r8; mov qword ptr [rsp + 40], r9",
            "mov rdi, rsp; mov rsi, r11; lea rdx, [rsp + 56]; mov rcx, rbp",
            "call {target}",
            "test rdx, rdx; jnz 2f",
            ".cfi_remember_state",
            "add rsp, 56; .cfi_adjust_cfa_offset -56",
            "ret",
            "2: .cfi_restore_state",
            "mov r11, rdx",
            "mov rdi, qword ptr [rsp]; mov rsi, qword ptr [rsp + 8]; mov rdx, qword ptr [rsp + 16]",
            "mov rcx, qword ptr [rsp + 24]; mov r8, qword ptr [rsp + 32]; mov r9, qword ptr [rsp + 40]",
            "add rsp, 56; .cfi_adjust_cfa_offset -56",
            "jmp r11";
            personality = sym $personality,
        );
        std::arch::global_asm!(concat!(".hidden ", $name));
    };
}
