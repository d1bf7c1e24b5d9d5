//! The lock that glibc's `dlopen` and `dlclose` hold.

/// The loader's state, which holds it.
pub const STATE_SYMBOL: &str = "_rtld_global";

/// Its offset in the loader's state. It has no symbol, but in every glibc it is the first of two
/// recursive mutexes in a row, and follows the count of namespaces.
pub fn offset(state: &[u64]) -> Option<usize> {
    const WORDS: usize = size_of::<libc::pthread_mutex_t>() / 8;
    let is_recursive = |mutex: &[u64]| mutex[2..5] == [libc::PTHREAD_MUTEX_RECURSIVE as u64, 0, 0];
    let index = state.windows(1 + 2 * WORDS).position(|window| {
        (1..=16).contains(&window[0]) && window[1..].chunks(WORDS).all(is_recursive)
    })?;
    Some(8 * (index + 1))
}
