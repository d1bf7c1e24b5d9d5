//! Files that are no trace, or only part of one.

use std::fs;

use super::{assert_refused, beside_shop, shop};

const COMMANDS: [&[&str]; 5] = [
    &["report", "bad"],
    &["show", "bad", "1"],
    &["diff", "shop.htr", "bad"],
    &["check", "bad", "--max-peak=1G"],
    &["export", "bad", "--format=folded"],
];

#[test]
fn what_is_no_trace_gets_one_line() {
    let dir = beside_shop();
    let refused = |cause| COMMANDS.iter().for_each(|it| assert_refused(dir.heaptrace(it), cause));
    refused("can't read bad: No such file");
    let good = fs::read(&shop().path).unwrap();
    let newer = [&good[..8], &[9], &good[9..]].concat();
    for (bytes, cause) in [
        (&b""[..], "it is empty"),
        (b"desc: (none)\ncmd: ./app\n", "not a heaptrace trace"),
        (&newer, "version 9 is newer"),
        (&good[..14], "cut off"),
    ] {
        dir.write("bad", bytes);
        refused(cause);
    }
    assert_refused(dir.heaptrace(&["report", "."]), "Is a directory");
    assert_refused(dir.heaptrace(&["report", "/dev/zero"]), "not a heaptrace trace");
}

#[test]
fn a_cut_or_damaged_trace_is_read_as_far_as_it_goes() {
    let dir = beside_shop();
    let mut bytes = fs::read(&shop().path).unwrap();
    let last = bytes.len() - 1;
    bytes[last] ^= 1;
    for (bytes, cause) in [(&bytes[..last], "cut off"), (&bytes[..], "damaged")] {
        dir.write("bad", bytes);
        let report = dir.heaptrace(&["report", "bad", "--json"]).success().json();
        assert_eq!(report["complete"], false);
        assert!(report["warnings"][0].as_str().unwrap().contains(cause), "{report}");
        assert!(dir.heaptrace(COMMANDS[0]).success().stdout.contains(cause));
        assert!(dir.heaptrace(COMMANDS[2]).success().stdout.contains(cause));
        assert!(dir.heaptrace(COMMANDS[3]).exits(1).stdout.contains(cause));
        assert!(dir.heaptrace(COMMANDS[4]).success().stderr.contains(cause));
    }
}

#[test]
fn a_name_in_an_error_does_not_act_on_the_terminal() {
    let error = crate::support::Scratch::new()
        .heaptrace(&["report", "a\x1b[2J\u{202e}.htr"])
        .exits(2)
        .stderr;
    assert!(error.contains("a?[2J?.htr"), "{error}");
}
