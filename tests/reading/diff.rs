//! Sites match across rebuilds, and only real changes show.

use serde_json::{Value, json};

use super::{assert_refused, beside_shop, name, naming_frame, site, sites};
use crate::support::Scratch;

const HEAD: &str = "#include <stdlib.h>
void *volatile last;
__attribute__((noipa)) void *obtain(size_t size) { return last = malloc(size); }
__attribute__((noipa)) void repeat(int times, size_t size) { while (times--) obtain(size); }
";

/// The difference between two programs, each given as the text that follows [`HEAD`].
fn difference(old: (&str, &[&str]), new: (&str, &[&str])) -> Value {
    let dir = Scratch::new();
    for (side, (text, flags)) in [("old", old), ("new", new)] {
        let flags = [flags, &["-fno-optimize-sibling-calls"]].concat();
        let app = dir.compile_text(&format!("{side}.c"), &format!("{HEAD}{text}"), &flags);
        dir.record(&[&app]).output(&format!("{side}.htr")).trace();
    }
    dir.heaptrace(&["diff", "old.htr", "new.htr", "--json"]).success().json()
}

/// Each changed site's line in the build that has it, and its change in live bytes.
fn changes(difference: &Value) -> Value {
    sites(difference).iter().map(|it| json!([naming_frame(it)["line"], it["live_bytes"]])).collect()
}

const THREE: &str = "int main(void) {
    obtain(16 << 20);
    obtain(5000);
    last = malloc(700);
}";

#[test]
fn moved_lines_and_other_compiler_flags_change_nothing() {
    let commented = format!("// A comment.\n{}", THREE.replace("5000);", "5000);\n\n"));
    assert_eq!(changes(&difference((THREE, &[]), (&commented, &["-O0", "-no-pie"]))), json!([]));
    let swapped = "int main(void) {\nlast = malloc(700);\nobtain(5000);\nobtain(16 << 20);\n}";
    assert_eq!(changes(&difference((THREE, &[]), (swapped, &[]))), json!([]));
    assert_eq!(changes(&difference((THREE, &["-g0"]), (&commented, &["-g0", "-O1"]))), json!([]));
}

#[test]
fn a_real_change_among_moved_lines_is_the_only_row() {
    let grown = format!("\n\n{}", THREE.replace("5000", "9000"));
    assert_eq!(changes(&difference((THREE, &[]), (&grown, &[]))), json!([[9, 4000]]));
    let added = THREE.replace("{\n", "{\n    obtain(123);\n");
    let difference = difference((THREE, &[]), (&added, &[]));
    assert_eq!(changes(&difference), json!([[6, 123]]));
    assert_eq!(sites(&difference)[0]["old_id"], Value::Null);
    assert_eq!(difference["totals"]["allocations"], 1);
}

#[test]
fn a_function_that_becomes_a_shared_helper_still_matches() {
    let old = "int main(void) {\nrepeat(10, 1000);\n}";
    let new = "void more(void) { obtain(7); }\nint main(void) {\nrepeat(10, 1000);\nmore();\n}";
    assert_eq!(changes(&difference((old, &[]), (new, &[]))), json!([[5, 7]]));
}

#[test]
fn two_moments_of_one_trace_are_compared() {
    let dir = beside_shop();
    std::fs::rename(dir.join("shop.htr"), dir.join("a@b.htr")).unwrap();
    let difference = dir.heaptrace(&["diff", "a@b.htr@peak", "a@b.htr", "--json"]).success().json();
    assert_eq!(sites(&difference).iter().map(name).collect::<Vec<_>>(), ["tally"]);
    assert_eq!(site(&difference, "tally")["live_bytes"], -104_000);
    let text = dir.heaptrace(&["diff", "a@b.htr@peak", "a@b.htr@end"]).success().stdout;
    assert!(text.contains("\nlive ") && !text.contains("\npeak "), "{text}");
    assert!(text.lines().any(|line| line.contains("-102 KiB") && line.contains("tally")), "{text}");
    assert!(dir.heaptrace(&["diff", "a@b.htr", "a@b.htr"]).stdout.contains("No site changed"));
    assert_refused(dir.heaptrace(&["diff", "a@b.htr@noon", "a@b.htr"]), "no snapshot named 'noon'");
}

#[test]
fn a_site_without_samples_is_not_called_gone_or_new() {
    let (dir, app) = (Scratch::new(), super::shop_program());
    let sampled = dir.record(&[app]).option("sample", "1G").trace();
    let exact = &super::shop().path;
    for (old, new, side) in [(exact, &sampled.path, "new"), (&sampled.path, exact, "old")] {
        let text = dir.heaptrace(&["diff", old, new]).success().stdout;
        assert!(text.contains(&format!("no samples in the {side} one")), "{text}");
        assert!(!text.contains("gone"), "{text}");
    }
}

#[test]
fn a_new_lambda_or_closure_renumbers_the_others_and_changes_nothing() {
    let cpp = "#include <cstdlib>
        void *volatile last;
        #define LAMBDA(size) [](int) __attribute__((noipa)) { last = malloc(size); }
        template <class F> __attribute__((noipa)) void twice(F f) { f(0); last = malloc(8); f(1); }
        inline void fill() {
            // NEW twice(LAMBDA(7));
            twice(LAMBDA(50));
            twice(LAMBDA(5000));
        }
        int main() { fill(); }";
    let rust = "#[inline(never)]
        fn keep(make: &dyn Fn() -> Vec<u8>) { std::hint::black_box(make)().leak(); }
        fn main() {
            // NEW keep(&|| vec![1; 22]);
            keep(&|| vec![1; 50]);
            keep(&|| vec![1; 5000]);
        }";
    for (ending, text, flags) in [("cpp", cpp, "-O1"), ("rs", rust, "-Csymbol-mangling-version=v0")]
    {
        let dir = Scratch::new();
        for (side, text) in [("old", text), ("new", &text.replace("// NEW", ""))] {
            let app = dir.compile_text(&format!("app.{ending}"), text, &[flags]);
            dir.record(&[&app]).output(&format!("{side}.htr")).trace();
        }
        let changes = |old: &str, new: &str| {
            let difference = dir.heaptrace(&["diff", old, new, "--json"]).success().json();
            Vec::from_iter(sites(&difference).iter().map(|it| it["live_bytes"].as_i64().unwrap()))
        };
        let added = changes("old.htr", "new.htr");
        assert_eq!(added.iter().map(|it| it.abs()).sum::<i64>(), 22, "{ending}: {added:?}");
        assert_eq!(changes("new.htr", "new.htr"), [0; 0]);
    }
}
