//! The recipe in `docs/guides/gate-ci.md`, as it is printed there, under Cargo and under CTest.

use std::{env, fs};

use crate::support::{Finished, Scratch, have, installed, is_own_platform, run, source_path};

/// The guide's block of code that has this text.
fn from_guide(text: &str) -> String {
    let guide = fs::read_to_string(source_path("../docs/guides/gate-ci.md")).unwrap();
    let block = guide.split("```").skip(1).step_by(2).find(|it| it.contains(text));
    block.unwrap().split_once('\n').unwrap().1.into()
}

/// A folder with the guide's scripts.
fn project() -> Scratch {
    let dir = Scratch::new();
    for name in ["heap-gate", "heap-gate-each"] {
        // Another process copies: a file that this one writes while it forks can't be executed.
        let text = dir.write("script", from_guide(&format!("# {name} ")));
        dir.run(&["install", &text, name]).success();
    }
    dir
}

fn shell(dir: &Scratch, line: &str) -> Finished {
    let path = format!("{}:{}:{}", dir.path(), installed().path(), env::var("PATH").unwrap());
    let mut command = dir.command(&["sh", "-c", line]);
    command
        .env("PATH", path)
        .env("HEAP_TRACES", dir.path())
        .env("CARGO_TARGET_DIR", dir.join("target"));
    run(&mut command)
}

#[test]
fn under_cargo_each_test_has_its_own_peak_and_leaks() {
    if !is_own_platform() || !have("cargo") {
        return;
    }
    let dir = project();
    let source = source_path("scenarios/gated_tests.rs");
    dir.write(
        "Cargo.toml",
        format!(
            "[package]\nname = 'ledger'\nedition = '2021'\n[lib]\npath = '{source}'\n[workspace]"
        ),
    );
    let cargo = from_guide("cargo test --tests");
    shell(&dir, &cargo).success();
    fs::rename(dir.join("new"), dir.join("main")).unwrap();

    let output = shell(&dir, &format!("REGRESS=1 {cargo}")).exits(101).stdout;
    let of = |test: &str| {
        let mut parts = output.split("\nrunning 1 test\n");
        parts.find(|it| it.starts_with(&format!("test tests::{test} "))).expect(&output)
    };
    let rows = of("parses_rows");
    assert!(
        rows.contains("FAILED    peak 2.9 MiB") && rows.contains("FAILED    allocated"),
        "{rows}"
    );
    assert!(rows.contains("ledger::parse") && rows.contains("ok        leaked 0 B"), "{rows}");
    let closes = of("closes_cleanly");
    assert!(
        closes.contains("FAILED    leaked 4.0 KiB") && closes.contains("ledger::lose"),
        "{closes}"
    );
    assert!(of("builds_index").contains("ok        peak 7.9 MiB"), "{output}");
    assert!(!of("builds_index").contains("FAILED"), "{output}");
}

#[test]
fn under_ctest_a_test_that_grows_fails() {
    const SHOP: &str = "#include <stdlib.h>
        void *volatile kept;
        int main(void) { kept = malloc(getenv(\"REGRESS\") ? 3000 : 2000); }";
    if !is_own_platform() || !have("ctest") {
        return;
    }
    let dir = project();
    dir.write("shop.c", SHOP);
    let head = "cmake_minimum_required(VERSION 3.16)\nproject(shop C)\nenable_testing()\n\
                add_executable(shop shop.c)\n";
    dir.write("CMakeLists.txt", head.to_owned() + &from_guide("add_test("));
    shell(&dir, "cmake . -DCMAKE_C_FLAGS=-g && make && ctest && mv new main && ctest").success();
    let output = shell(&dir, "REGRESS=1 ctest --output-on-failure").exits(8).stdout;
    assert!(output.contains("FAILED    peak 2.9 KiB") && output.contains("shop.c:3"), "{output}");
}
