//! Code that the linker has discarded or folded.

use super::*;
use crate::support::have;

#[test]
fn discarded_functions_give_no_wrong_names() {
    if !have("ld.gold") {
        return;
    }
    // gold gives what it discards the offsets that it had in its section.
    let unused = (0..64).map(|n| format!("void unused_{n}() {{ asm(\".fill 200, 1, 0x90\"); }}"));
    let text = format!(
        "#include <cstdlib>
        void *volatile kept;
        template <int size> __attribute__((noinline)) void load() {{
            asm(\".fill 600, 1, 0x90\");
            kept = malloc(size);
        }}
        __attribute__((section(\".text.startup\"))) int main() {{ load<5000>(); }}
        {}",
        String::from_iter(unused)
    );
    let dir = Scratch::new();
    let app = dir.compile_text("app.cpp", &text, &["-O1", "-fuse-ld=gold", "-Wl,--gc-sections"]);
    assert!(!dir.run(&["nm", &app]).success().stdout.contains("unused"));
    let trace = dir.record(&[&app]).trace();
    assert_places(&trace, &["load<5000> app.cpp:5", "main app.cpp:7"]);
    assert!(!places(&trace).iter().any(|it| it.contains("unused")), "{:?}", places(&trace));
}

#[test]
fn folded_functions_show_with_all_their_names_and_aliases_do_not() {
    if !have("ld.gold") {
        return;
    }
    let text = "#include <stdlib.h>
        void *volatile kept;
        __attribute__((noipa)) void make_row(int size) { kept = malloc(size); }
        __attribute__((noipa)) void make_row_fast(int size) { kept = malloc(size); }
        __attribute__((noipa)) void make_page(void) { kept = malloc(500); }
        #ifndef __cplusplus
        void __make_page(void) __attribute__((alias(\"make_page\")));
        void make_page64(void) __attribute__((alias(\"make_page\")));
        #endif
        int main(void) { make_row(8); make_row_fast(1000); make_page(); }";
    let dir = Scratch::new();
    for (name, debug) in [("app.c", "-g"), ("app.c", "-g0"), ("app.cpp", "-g")] {
        let flags = [debug, "-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=all"];
        let trace = dir.record(&[&dir.compile_text(name, text, &flags)]).trace();
        let (sums, places) = (trace.sums("live-bytes"), places(&trace));
        let both = [("make_row or make_row_fast", 3), ("make_row_fast or make_row", 4)];
        let (function, line) = both.iter().find(|it| sums.of(it.0) == 1008).expect(name);
        assert_eq!(sums.of("make_page"), 500, "{sums:?}");
        // The line is that of the first name.
        assert!(
            debug == "-g0" || places.contains(&format!("{function} {name}:{line}")),
            "{places:?}"
        );
    }
}
