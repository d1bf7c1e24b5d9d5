//! For branch target identification, each entry point starts with a landing pad, and jumps on
//! only by `x16`. None has a fast path.

macro_rules! enter_with_caller {
    () => {
        "bti c; mov x16, sp; fmov d0, x30; fmov d1, x16; fmov d2, x29"
    };
}

macro_rules! export_with_caller {
    ($name:literal, $arguments:literal, $target:expr) => {
        export!($name, $target, enter_with_caller!(), "b {target}");
    };
}

macro_rules! export_malloc {
    ($target:expr) => {
        export_with_caller!("malloc", 1, $target);
    };
}

macro_rules! export_new {
    ($name:literal, $form:literal, $target:expr) => {
        export_with_detour!($name, $target);
    };
}

macro_rules! export_release {
    ($name:literal, $arguments:tt, $target:expr $(, $form:literal)?) => {
        export_with_caller!($name, $arguments, $target);
    };
}

macro_rules! export_with_detour {
    ($name:literal, $target:expr) => {
        export!(
            $name,
            $target,
            enter_with_caller!(),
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
        );
    };
}

macro_rules! export_with_site {
    ($name:literal, $target:expr) => {
        export!($name, $target, "bti c; mov x6, x30", "b {target}");
    };
}

macro_rules! export_with_list {
    ($name:literal, $target:expr) => {
        export!(
            $name,
            $target,
            "bti c",
            // At the top of the frame, the registers continue into the stack's arguments.
            push_frame!(80),
            "str x1, [sp, 24]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]",
            "add x1, sp, 24",
            "bl {target}",
            pop_frame!(80),
            "ret"
        );
    };
}

macro_rules! export_for_numbers {
    ($name:literal, [$($number:expr),*], $next:expr, $target:expr) => {
        export!(
            $name,
            $target,
            "bti c",
            ".irp number, {}, {}, {}, {}, {}, {}, {}",
            "cmp w0, \\number",
            "b.eq 2f",
            ".endr",
            "adrp x16, {next}",
            "ldr x16, [x16, :lo12:{next}]",
            "cbz x16, 2f",
            "br x16",
            "2: b {target}";
            $(const $number,)*
            next = sym $next,
        );
    };
}
