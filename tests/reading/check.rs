//! `heaptrace check`, and suppression files.

use std::fs;

use super::{assert_refused, beside_shop, shop, shop_program};
use crate::support::{Puppet, Scratch, puppet};

#[test]
fn a_limit_is_exact_and_a_failure_names_its_sites() {
    shop().read("check", &["--max-peak", "1304000", "--max-allocations", "3,202"]).success();
    let peak = shop().read("check", &["--max-peak", "1303999"]).exits(1).stdout;
    assert!(
        peak.contains("1 B over") && peak.lines().nth(2).unwrap().contains("load_catalogue"),
        "{peak}"
    );
    let count = shop().read("check", &["--max-allocations", "3201"]).exits(1).stdout;
    assert!(count.lines().nth(2).unwrap().contains("parse_line"), "{count}");
    // 1,000,000 + 200 × 1000 + 104,000, and 3,000 lines.
    let all = shop().report(&[])["totals"]["allocated_bytes"].as_u64().unwrap();
    assert!((1_304_000 + 3000 * 33..=1_304_000 + 3000 * 64).contains(&all), "{all}");
    shop().read("check", &["--max-allocated", &all.to_string()]).success();
    let bytes = shop().read("check", &["--max-allocated", &(all - 1).to_string()]).exits(1).stdout;
    assert!(
        bytes.contains("1 B over") && bytes.lines().nth(2).unwrap().contains("load_cat"),
        "{bytes}"
    );
    assert_refused(shop().read("check", &[]), "give a limit");
    assert_refused(shop().read("check", &["--max-peak", "+5%"]), "needs --baseline");
    assert_refused(shop().read("check", &["--max-peak", "5%"]), "needs its sign");
}

#[test]
fn against_a_baseline_the_site_that_rose_is_named_not_the_largest() {
    let dir = beside_shop();
    dir.record(&[shop_program(), "0"]).output("old.htr").trace();
    let check =
        |limit| dir.heaptrace(&["check", "shop.htr", "--baseline", "old.htr", "--max-peak", limit]);
    // 200,000 bytes more than 1,104,000 are 18.1%.
    check("+18.2%").success();
    check("+200000").success();
    let text = check("+18%").exits(1).stdout;
    assert!(text.contains("keep_order") && !text.contains("load_catalogue"), "{text}");
}

#[test]
fn an_incomplete_trace_never_passes() {
    let dir = beside_shop();
    let bytes = fs::read(&shop().path).unwrap();
    dir.write("cut.htr", &bytes[..bytes.len() - 1]);
    let fails = |traces: &[&str]| {
        let text =
            dir.heaptrace(&[&["check", "--max-peak", "1T"], traces].concat()).exits(1).stdout;
        assert!(text.contains("is incomplete") && !text.contains("\nok"), "{text}");
    };
    fails(&["cut.htr"]);
    fails(&["shop.htr", "--baseline", "cut.htr"]);

    let running = Puppet::start(dir.record(&[puppet()]).output("running.htr"));
    fails(&["running.htr"]);
    running.finish();

    let app = dir.compile("programs/shop.c", &["-static"]);
    dir.record(&["env", &app, "0"]).output("static.htr").finish();
    fails(&["static.htr"]);
}

#[test]
fn suppression_files_work_however_they_were_saved() {
    let dir = Scratch::new();
    let clean = "# Known\nleak:load_cat*\nleak:^keep_order$\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [
        clean.as_bytes(),
        b"\xef\xbb\xbfleak:load_cat*\r\n\r\n  leak: ^keep_order$ \t",
        b"# caf\xe9\rleak:load_catalogue # ours\rrace:tally\rleak:keep_order()\r",
        &utf16,
    ] {
        let report = shop().report(&["--suppressions", &dir.write("leaks.supp", file)]);
        assert_eq!(report["totals"]["allocations"], 3001, "{}", String::from_utf8_lossy(file));
    }
    let file = dir.write("leaks.supp", clean);
    let text = shop().read("check", &["--max-peak", "104000", "--suppressions", &file]).success();
    assert!(text.stdout.contains("suppressed  201 allocations"), "{text:#?}");

    let empty = dir.write("empty.supp", "# None yet\n");
    assert_eq!(shop().report(&["--suppressions", &empty])["totals"]["allocations"], 3202);
    let bad = dir.write("bad.supp", "leak:a\nkeep_order\n");
    assert_refused(shop().read("report", &["--suppressions", &bad]), "line 2");
    assert_refused(shop().read("report", &["--suppressions", "/dev/zero"]), "limit of 1 MiB");
}
