//! Whether a seccomp filter kills a program for a system call.

use std::ffi::{c_int, c_long};

use libc::sock_filter;

use crate::arch::AUDIT_ARCH;

/// For a call with this first argument, and zeros for the others.
pub fn survives(filter: &[sock_filter], number: c_long, argument: c_int) -> bool {
    let fatal =
        [libc::SECCOMP_RET_KILL_PROCESS, libc::SECCOMP_RET_KILL_THREAD, libc::SECCOMP_RET_TRAP];
    verdict(filter, [number as u32, AUDIT_ARCH, 0, 0, argument as u32])
        .is_some_and(|it| !fatal.contains(&(it & libc::SECCOMP_RET_ACTION_FULL)))
}

/// Runs a filter on the first words of a `seccomp_data`. `None` if it uses a rare instruction.
fn verdict(filter: &[sock_filter], data: [u32; 5]) -> Option<u32> {
    use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_RET};
    let (mut position, mut value) = (0, 0);
    loop {
        let &sock_filter { code, jt, jf, k } = filter.get(position)?;
        let branch = |taken: bool| usize::from(if taken { jt } else { jf });
        position += 1;
        match u32::from(code) {
            BPF_RET => return Some(k),
            BPF_ABS => value = data.get(k as usize / 4).copied().unwrap_or(0),
            code if code == BPF_ALU | BPF_AND => value &= k,
            BPF_JMP => position += k as usize,
            code if code == BPF_JMP | BPF_JEQ => position += branch(value == k),
            code if code == BPF_JMP | BPF_JGT => position += branch(value > k),
            code if code == BPF_JMP | BPF_JGE => position += branch(value >= k),
            code if code == BPF_JMP | BPF_JSET => position += branch(value & k != 0),
            _ => return None,
        }
    }
}
