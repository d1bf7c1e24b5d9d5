//! Cores that are cut off, filtered, compressed or huge, and executables that are not theirs.

use std::fs;

use super::{Answer, SMALL, SOURCE, app, gcore, inspect, kernel_core, start, wait_until_idle};
use crate::support::{Scratch, assert_has, have};

/// Returns the answer.
#[track_caller]
fn assert_partial(dir: &Scratch, arguments: &[&str], cause: &str) -> Answer {
    let (trace, summary) = inspect(dir, "partial.htr", arguments);
    assert_has(&summary, &["partial", cause]);
    assert_eq!(trace.report(&[])["complete"], false);
    assert_ne!(trace.read("check", &["--max-leaked", "1G"]).status, 0);
    let answer = Answer::of(&trace);
    assert_eq!((answer.leaked, answer.is_conclusive), ((0, 0), false));
    answer
}

#[test]
fn a_core_that_is_cut_off_keeps_what_it_has_and_proves_no_leak() {
    let dir = Scratch::new();
    let core = kernel_core(&dir, &format!("{SMALL}; ulimit -c 200"), app(), "");
    assert_partial(&dir, &[&core], "cut off");
    // The heap is in the first megabyte, and the C library is not.
    let core = dir.write("cut", &fs::read(kernel_core(&dir, SMALL, app(), "")).unwrap()[..1 << 20]);
    let answer = assert_partial(&dir, &[&core], "cut off");
    assert_eq!((answer.holders["g_sessions"].0, answer.holders["g_blobs"].0), (1000, 50));

    // gcore writes the threads and the files last.
    let program = start(&dir, &format!("ulimit -s 256; exec {}", app()));
    let Some(core) = gcore(&dir, program.pid()) else { return };
    let file = fs::OpenOptions::new().write(true).open(&core).unwrap();
    file.set_len(file.metadata().unwrap().len() - (1 << 20)).unwrap();
    let answer = assert_partial(&dir, &[&core, "--exe", app()], "cut off");
    assert_eq!(answer.holders["g_sessions"].0, 1000);
}

#[test]
fn a_block_that_filtered_memory_holds_is_not_leaked() {
    for (filter, order, cause) in [
        ("0x33", "hide", "MADV_DONTDUMP"),
        ("0x31", "share", "filtered"),
        ("0x32", "0", "filtered"),
    ] {
        let dir = Scratch::new();
        let setup = format!("{SMALL}; echo {filter} >/proc/self/coredump_filter");
        let mut program = start(&dir, &format!("{setup}; exec {}", app()));
        program.ask(order);
        wait_until_idle(program.pid());
        let of_kernel = kernel_core(&dir, &setup, app(), &format!("{order}\\n"));
        for core in gcore(&dir, program.pid()).into_iter().chain([of_kernel]) {
            let answer = assert_partial(&dir, &[&core], cause);
            assert_eq!(answer.holders.contains_key("g_sessions"), filter != "0x32");
        }
    }
}

#[test]
fn a_core_with_all_pages_of_files_or_with_no_headers_gives_the_same_answer() {
    for filter in ["0x3f", "0x3"] {
        let dir = Scratch::new();
        let setup = format!("{SMALL}; echo {filter} >/proc/self/coredump_filter");
        let core = kernel_core(&dir, &setup, app(), "");
        Answer::of(&inspect(&dir, "core.htr", &[&core]).0).assert_right(filter);
        dir.heaptrace(&["inspect", &core, "--exe", "/bin/sh"]).exits(2);
    }
}

#[test]
fn a_wrong_executable_is_an_error() {
    for id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let dir = Scratch::new();
        let app = dir.compile_as("app", SOURCE, &[id]);
        let core = kernel_core(&dir, SMALL, &app, "");
        fs::rename(&app, dir.join("moved")).unwrap();
        dir.compile_as("app", SOURCE, &[id, "-O1"]);
        for arguments in [&[][..], &["--exe", "app"], &["--exe", "/etc/passwd"]] {
            let said = dir.heaptrace(&[&["inspect", &core, "-o", "no.htr"], arguments].concat());
            assert_has(&said.exits(2).stderr, &["is not the executable that made it", "--exe"]);
        }
        assert!(!fs::exists(dir.join("no.htr")).unwrap());
        Answer::of(&inspect(&dir, "core.htr", &[&core, "--exe", "moved"]).0).assert_right(id);
    }
}

#[test]
fn a_compressed_core_is_read_or_named() {
    let dir = Scratch::new();
    let core = kernel_core(&dir, SMALL, app(), "");
    let packed = zstd::encode_all(&fs::read(&core).unwrap()[..], 1).unwrap();
    dir.write("core.zst", &packed);
    if !have("xz") {
        return;
    }
    dir.run(&["sh", "-c", "gzip -1k core && xz -0k core"]).success();
    for name in ["core.zst", "core.gz", "core.xz"] {
        Answer::of(&inspect(&dir, "core.htr", &[name]).0).assert_right(name);
    }
    let piped = format!("cat core | {} inspect /dev/stdin", crate::support::binary());
    assert_has(&dir.run(&["sh", "-c", &piped]).success().stderr, &["g_sessions"]);
    assert_partial(&dir, &[&dir.write("cut.zst", &packed[..packed.len() - 500])], "cut off");
    let mut corrupt = fs::read(dir.join("core.gz")).unwrap();
    let checksum = corrupt.len() - 8;
    corrupt[checksum] ^= 1;
    for (contents, advice) in [
        (&corrupt[..], "compression is damaged"),
        (&b"\x04\x22\x4d\x18\x64\x40\xa7"[..], "coredumpctl dump"),
        (b"ProblemType: Crash\nArchitecture: amd64\n", "apport-unpack"),
        (b"", "ulimit -c"),
    ] {
        let said = dir.heaptrace(&["inspect", &dir.write("other", contents)]).exits(2);
        assert_has(&said.stderr, &[advice]);
    }
}

/// A process can have so many mappings only with a raised `vm.max_map_count`, so they are added to
/// its core in the way that the kernel writes them.
#[test]
fn a_core_may_have_over_65535_segments() {
    const MORE: usize = 70_000;
    let dir = Scratch::new();
    let old = fs::read(kernel_core(&dir, SMALL, app(), "")).unwrap();
    let count = usize::from(u16::from_le_bytes([old[56], old[57]]));
    let (head, contents) = old.split_at(64 + 56 * count);
    let (header, table) = head.split_at(64);
    let mut new = header.to_vec();
    let (notes, loads) = table.split_at(56);
    let moved = |entries: &[u8]| {
        let mut words =
            Vec::from_iter(entries.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)));
        words.iter_mut().skip(1).step_by(7).for_each(|offset| *offset += 56 * MORE as u64);
        Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes))
    };
    new.extend(moved(notes));
    for index in 0..MORE as u64 {
        new.extend(
            [1, 0, (index + 1) << 16, 0, 0, 1 << 16, 4096].into_iter().flat_map(u64::to_le_bytes),
        );
    }
    new.extend(moved(loads).iter().chain(contents));
    let sections = new.len();
    new[40..48].copy_from_slice(&sections.to_le_bytes());
    new[56..62].copy_from_slice(&[0xff, 0xff, 64, 0, 1, 0]);
    new.resize(sections + 64, 0);
    new[sections + 44..][..4].copy_from_slice(&((count + MORE) as u32).to_le_bytes());
    Answer::of(&inspect(&dir, "core.htr", &[&dir.write("many", &new)]).0).assert_right("many");
    // Their number is the first thing that a cut takes.
    let answer = assert_partial(&dir, &[&dir.write("cut", &new[..sections - 9000])], "cut off");
    assert_eq!(answer.holders["g_sessions"].0, 1000);
}
