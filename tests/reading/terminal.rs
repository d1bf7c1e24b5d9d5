//! Output on a terminal: width, colour, hostile names, closed pipes and interrupted writes.

use std::fs;
use std::process::Stdio;

use super::{assert_refused, beside_shop};
use crate::support::{Scratch, binary, have};

/// What a command prints on a terminal of this width.
fn on_terminal(dir: &Scratch, columns: usize, variables: &str, arguments: &str) -> String {
    let command = format!(
        "stty cols {columns} rows 50; env -u COLUMNS -u NO_COLOR TERM=xterm {variables} {} {arguments}",
        binary()
    );
    dir.run(&["script", "-qec", &command, "/dev/null"]).stdout
}

#[test]
fn long_names_fit_the_terminal_and_colour_stays_on_it() {
    if !have("script") {
        return;
    }
    let source = "#include <map>\n#include <string>\n#include <vector>
        namespace storage_engine { template <class T> struct Shelf {
            [[gnu::noipa]] static void stock() { T *volatile kept = new T; (void)kept; }
        }; }
        using Deep = std::map<std::string, std::vector<std::map<std::string, std::string>>>;
        int main() { storage_engine::Shelf<Deep>::stock(); }";
    let dir = Scratch::new();
    dir.record(&[&dir.compile_text("a_rather_long_file_name.cpp", source, &[])]).trace();
    for arguments in [
        "report trace.htr --top 9",
        "report trace.htr --by process",
        "report trace.htr --tree top-down --metric allocations --match stock",
        "show trace.htr 2 --all-frames",
        "diff trace.htr@0s trace.htr",
        "check trace.htr --max-allocations 0",
    ] {
        for columns in [50, 80] {
            let text = on_terminal(&dir, columns, "NO_COLOR=1", arguments);
            assert!(text.lines().count() > 3 && !text.contains("\x1b[1m"), "{text}");
            assert!(text.lines().all(|line| line.chars().count() <= columns), "{text}");
        }
    }
    let coloured = on_terminal(&dir, 120, "", "report trace.htr");
    assert!(coloured.contains("\x1b[1mstorage_engine::Shelf<std::map<…>"), "{coloured}");
    assert!(!dir.heaptrace(&["report", "trace.htr"]).success().stdout.contains('\x1b'));
}

#[test]
fn names_from_the_program_stay_text() {
    let source = r#"#include <stdlib.h>
        #include <sys/prctl.h>
        void *volatile last;
        int main(void) {
            prctl(PR_SET_NAME, "\033[2Jevil\n");
        #line 1 "\033]0;title\a.c"
            last = malloc(1000);
        }"#;
    let dir = Scratch::new();
    let app = dir.join("\x1b[31mapp");
    fs::rename(dir.compile_text("app.c", source, &[]), &app).unwrap();
    let (finished, trace) = dir.record(&[&app, "\x1b[0m"]).finish();
    let mut text = finished.stderr + &trace.read("show", &["1"]).success().stdout;
    text.extend(["site", "thread", "module", "process"].map(|by| trace.text(&["--by", by])));
    assert!(text.contains("?[31mapp") && text.contains("?]0;title?.c:1"), "{text}");
    assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text:?}");
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_verdict() {
    let dir = beside_shop();
    for (arguments, status) in [
        ("report shop.htr", 0),
        ("report shop.htr --json", 0),
        ("export shop.htr --format folded", 0),
        ("check shop.htr --max-peak 1", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = dir.command(&[&binary()]);
        command.args(arguments.split(' ')).stdout(writer).stderr(Stdio::piped());
        let output = command.output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(status), &b""[..]));
    }
    let full = format!("exec {} report shop.htr > /dev/full", binary());
    assert_refused(dir.run(&["sh", "-c", &full]), "No space left");
}

#[test]
fn a_write_that_is_killed_leaves_the_old_file_and_nothing_else() {
    let dir = beside_shop();
    dir.write("out", "main;old 1\n");
    let export = format!("exec {} export shop.htr --format folded -o out", binary());
    // The first byte written raises SIGXFSZ, which ends the command as Ctrl-C would.
    dir.run(&["sh", "-c", &format!("ulimit -c 0; ulimit -f 0; {export}")])
        .exits(128 + libc::SIGXFSZ);
    assert_eq!(fs::read_to_string(dir.join("out")).unwrap(), "main;old 1\n");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);

    dir.run(&["sh", "-c", &export]).success();
    assert!(fs::read_to_string(dir.join("out")).unwrap().contains(";keep_order;obtain 200000\n"));
    let onto_itself = dir.heaptrace(&["export", "shop.htr", "--format=folded", "-o", "./shop.htr"]);
    assert_refused(onto_itself, "would replace the trace");
}
