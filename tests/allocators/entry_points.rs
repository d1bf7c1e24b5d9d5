//! Every function that an allocator exports is hooked, or reported as a gap, or known to be harmless.
//! So a release that adds one fails here before it gives a wrong answer.

use heaptrace_collector::allocators::{is_patched, unhooked_entry_point};
use regex::Regex;

use crate::support::{Scratch, library};

/// Those that neither hand a block to the program nor take one back.
const HARMLESS: &str = r"(?x)^(
    # Questions, settings and statistics
    (tc_|__libc_)?(mallinfo2?|mallopt|malloc_(size|good_size|usable_size|stats|stats_print|info|trim))
    | mallctl(bymib|nametomib)? | (tc_)?nallocx | sallocx | memalignment | (tc|mi)_version
    | MallocExtension_\w+ | MallocHook_\w+ | RunningOnValgrind | TCMallocGetenvSafe
    | mi_(\w+_)?(options?|stats|profiler?|size|contains|owned|visit|default|guarded|debug|is)(_\w+)?
    # mimalloc's upkeep of its own memory
    | mi_(\w+_)?(arenas?|reserve|manage|process|thread|subproc|register|collect|abandon)(_\w+)?
    | mi_heap_(get_backing|main|of|theap|set_numa_affinity)
    # C++ names other than `new` and `delete`: tcmalloc's classes
    | _Z[^nd].*
    # glibc's functions that go through `malloc` and `free`, or have nothing to do with the heap
    | __libc_(reallocarray|scratch_buffer_dupfree) | \w*obstack_free | (glob|reg|word|xdr_|pkey_|__sched_cpu)free
    | (pkey_|inet6_option_|__sched_cpu)alloc
)$";

/// The names of a library's functions, in the order of their addresses.
fn functions(dir: &Scratch, path: &str) -> Vec<String> {
    let listed = dir.run(&["nm", "--dynamic", "--defined-only", "--numeric-sort", path]).success();
    let function = |line: &str| match Vec::from_iter(line.split([' ', '@']))[..] {
        [_, "T" | "W" | "i", name, ..] => Some(name.to_owned()),
        _ => None,
    };
    listed.stdout.lines().filter_map(function).collect()
}

fn check(dir: &Scratch, path: &str, names: &[String]) {
    assert!(names.iter().any(|name| name == "malloc"), "{path}");
    let (hooked, harmless) = (functions(dir, library()), Regex::new(HARMLESS).unwrap());
    let is_known = |name: &&String| {
        hooked.contains(name)
            || is_patched(name)
            || unhooked_entry_point(name).is_some()
            || harmless.is_match(name)
    };
    assert_eq!(Vec::from_iter(names.iter().filter(|it| !is_known(it))), [""; 0], "{path}");
}

#[test]
fn no_function_of_another_allocator_is_unknown() {
    let dir = Scratch::new();
    super::paths().for_each(|path| check(&dir, &path, &functions(&dir, &path)));
}

#[test]
fn no_function_of_glibc_that_allocates_or_starts_a_program_is_unknown() {
    const PRINTS_LIBC: &str = r#"
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void) {
            Dl_info found;
            return !dladdr(dlsym(RTLD_DEFAULT, "malloc"), &found) || puts(found.dli_fname) < 0;
        }"#;
    let dir = Scratch::new();
    let path = dir.run(&[&dir.compile_text("libc.c", PRINTS_LIBC, &[])]).success().stdout;
    let mut names = functions(&dir, path.trim());
    // The functions of its `malloc.c` lie together, whatever they are called.
    let is_allocators = |name: &String| name.starts_with("mall");
    let first = names.iter().position(is_allocators).unwrap();
    let last = names.iter().rposition(is_allocators).unwrap();
    let by_name = Regex::new("^f?exec[a-z]*$|spawnp?$|(alloc|free|memalign)$|^free_").unwrap();
    let mut places = 0..;
    names.retain(|name| (first..=last).contains(&places.next().unwrap()) || by_name.is_match(name));
    check(&dir, path.trim(), &names);
}
