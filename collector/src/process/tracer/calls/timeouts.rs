//! The calls that take a timeout among their arguments, and do not keep the time that is left.

use std::time::Duration;

use nix::libc;

use super::call::Call;
use super::plan::{COUNTS, LAST, Plan};

const SYS_IO_PGETEVENTS: i64 = 333;
const IO_EVENT_BYTES: u64 = 32;

// The flags of `io_uring_enter`.
const GET_EVENTS: u64 = 1;
/// Its fifth argument points to three words, of which the last points to the timeout.
const EXTENDED_ARGUMENT: u64 = 1 << 3;
const ABSOLUTE_TIMER: u64 = 1 << 5;
/// The timeout lies in memory that only the kernel can find.
const REGISTERED_ARGUMENT: u64 = 1 << 6;

/// Which argument has it.
#[derive(Clone, Copy)]
enum Timeout {
    Millis(usize),
    Timespec(usize),
}

fn timeout_of(number: i64) -> Option<Timeout> {
    Some(match number {
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait => Timeout::Millis(3),
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => Timeout::Timespec(3),
        libc::SYS_rt_sigtimedwait => Timeout::Timespec(2),
        libc::SYS_io_getevents | SYS_IO_PGETEVENTS => Timeout::Timespec(4),
        _ => return None,
    })
}

pub fn has_one(number: i64) -> bool {
    number == libc::SYS_io_uring_enter || timeout_of(number).is_some()
}

pub fn wait_again(call: &Call, new_plan: impl FnOnce() -> Plan) -> Option<Plan> {
    let (mut arguments, done) = (call.arguments, call.done);
    let Some(timeout) = timeout_of(call.number) else { return enter_ring_again(call, new_plan) };
    let [_, least, most, events, ..] = &mut arguments;
    if [libc::SYS_io_getevents, SYS_IO_PGETEVENTS].contains(&call.number)
        && (1..*least).contains(&done)
    {
        (*least, *most) = (*least - done, most.checked_sub(done)?);
        *events = events.wrapping_add(done * IO_EVENT_BYTES);
    } else if call.interruption.is_none() || is_endless(timeout, &arguments) {
        return None;
    }
    again(call, arguments, Some(timeout), new_plan())
}

/// For the calls that the kernel would go on with through `restart_syscall`.
pub fn sleep_again(call: &Call, plan: Plan) -> Option<Plan> {
    let is_relative = call.arguments[1] as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT;
    let timeout = match call.number {
        libc::SYS_poll => Some(Timeout::Millis(2)),
        libc::SYS_nanosleep => Some(Timeout::Timespec(0)),
        libc::SYS_clock_nanosleep => Some(Timeout::Timespec(2)),
        libc::SYS_futex if is_relative => Some(Timeout::Timespec(3)),
        _ => None,
    };
    again(call, call.arguments, timeout, plan)
}

fn is_endless(timeout: Timeout, arguments: &[u64; 6]) -> bool {
    match timeout {
        Timeout::Millis(index) => (arguments[index] as i32) < 0,
        Timeout::Timespec(index) => arguments[index] == 0,
    }
}

fn again(
    call: &Call,
    mut arguments: [u64; 6],
    timeout: Option<Timeout>,
    mut plan: Plan,
) -> Option<Plan> {
    match timeout.filter(|&it| !is_endless(it, &arguments)) {
        Some(Timeout::Millis(index)) => {
            let millis = u64::from(arguments[index] as u32);
            arguments[index] = millis.saturating_sub(plan.waited.as_millis() as u64);
        }
        Some(Timeout::Timespec(index)) => {
            arguments[index] = push_rest(call, arguments[index], &mut plan)?
        }
        None => {}
    }
    plan.step(call.number, arguments, COUNTS, LAST);
    Some(plan)
}

/// Returns the address of what is left of the program's `timespec`.
fn push_rest(call: &Call, timespec: u64, plan: &mut Plan) -> Option<u64> {
    let [seconds, nanos] = call.words(timespec)?;
    let whole = Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos));
    let rest = whole.saturating_sub(plan.waited);
    Some(plan.push(&[rest.as_secs(), rest.subsec_nanos().into()]))
}

/// An interrupted `io_uring_enter` fails only if it has submitted nothing and has no completion at
/// all. To wait again for completions that are there takes no time.
fn enter_ring_again(call: &Call, new_plan: impl FnOnce() -> Plan) -> Option<Plan> {
    let [ring, to_submit, least, flags, mut argument, size] = call.arguments;
    let has_submitted = call.done == u64::from(to_submit as u32) || call.interruption.is_some();
    (flags & GET_EVENTS != 0 && least as u32 > 0 && has_submitted).then_some(())?;
    let mut plan = new_plan();
    match flags & (EXTENDED_ARGUMENT | ABSOLUTE_TIMER | REGISTERED_ARGUMENT) {
        EXTENDED_ARGUMENT => {
            let [mask, sizes, timespec] = call.words(argument)?;
            let rest = if timespec == 0 { 0 } else { push_rest(call, timespec, &mut plan)? };
            argument = plan.push(&[mask, sizes, rest]);
        }
        others => plan.is_put_off = others == EXTENDED_ARGUMENT | REGISTERED_ARGUMENT,
    }
    plan.step(call.number, [ring, 0, least, flags, argument, size], COUNTS, LAST);
    Some(plan)
}
