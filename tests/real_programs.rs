//! Real programs do the same as without heaptrace, and each of their stacks equals a full unwind.

use crate::support::{Scratch, Start, Sums, Trace, have};

const SQL: &str = "create table t(a, b);
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)
    insert into t select i, printf('%x', i * 7919 % 1000) from n;
    create index by_b on t(b);
    select b, count(*) from t group by b order by 2 desc, 1 limit 3;";

#[track_caller]
fn verified(dir: &Scratch, command: &[&str]) -> (Trace, Sums) {
    let untraced = dir.run(command).success();
    let (traced, trace) = dir.record(command).env("HEAPTRACE_TEST_VERIFY", "1").finish();
    assert_eq!(traced.success().stdout, untraced.stdout);
    trace.complete_report();
    let sums = trace.sums("allocations");
    assert_eq!(sums.of("[cut: unreadable]") + sums.of("OutOfContext"), 0);
    (trace, sums)
}

#[test]
fn python() {
    let script = "import json, threading
def work(): print(len(json.loads(json.dumps([{'key': str(i)} for i in range(3000)]))))
thread = threading.Thread(target=work); thread.start(); thread.join(); work()";
    if have("/usr/bin/python3") {
        let command = ["env", "PYTHONMALLOC=malloc", "/usr/bin/python3", "-c", script];
        let (_, sums) = verified(&Scratch::new(), &command);
        assert!(sums.of("_PyEval_EvalFrameDefault") > 12_000, "{}", sums.total());
    }
}

#[test]
fn sqlite() {
    if have("sqlite3") {
        let (_, sums) = verified(&Scratch::new(), &["sqlite3", ":memory:", SQL]);
        assert!(sums.of("sqlite3_step") > 3000, "{}", sums.total());
    }
}

#[test]
fn the_cpp_compiler() {
    let dir = Scratch::new();
    dir.write("unit.cpp", "#include <utility>\nauto pair() { return std::make_pair(1, 2.0); }");
    let (trace, sums) = verified(&dir, &["g++", "-O2", "-S", "-o", "-", "unit.cpp"]);
    assert!(trace.report(&[])["processes"].to_string().contains("cc1plus"));
    assert!(sums.of("c_parse_file") > 1000, "{}", sums.total());
}

#[test]
fn a_rust_program() {
    let dir = Scratch::new();
    let (trace, sums) = verified(&dir, &[&dir.compile("programs/word_count.rs", &[])]);
    assert_eq!(sums.of("word_count::forget_buffer"), 100);
    assert_eq!(trace.sums("live-bytes").of("word_count::forget_buffer"), 100_000);
    let on_worker = trace.sums_with("allocations", &["--thread", "counter"]);
    assert_eq!(2 * on_worker.of("word_count::count_words"), sums.of("word_count::count_words"));
    assert!(on_worker.total() > 6000);
}

#[test]
fn counts_equal_those_of_valgrind() {
    if !have("valgrind") || !have("sqlite3") {
        return;
    }
    let dir = Scratch::new();
    let command = ["sqlite3", ":memory:", SQL];
    let options =
        ["valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no", "--undef-value-errors=no"];
    let summary = dir.run(&[&options[..], &command].concat()).success().stderr.replace(',', "");
    let figure = |pattern: &str| -> u64 {
        regex::Regex::new(pattern).unwrap().captures(&summary).expect(&summary)[1].parse().unwrap()
    };
    for start in Start::BOTH {
        let totals = &dir.record(&command).start(start).trace().complete_report()["totals"];
        assert_eq!(totals["allocations"], figure(r"(\d+) allocs"));
        assert_eq!(totals["allocated_bytes"], figure(r"(\d+) bytes allocated"));
        assert_eq!(totals["live_bytes"], figure(r"in use at exit: (\d+) bytes"));
        assert_eq!(totals["live_count"], figure(r"bytes in (\d+) blocks"));
    }
}
