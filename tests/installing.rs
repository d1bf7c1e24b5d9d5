//! A binary with nothing beside it, its manual, and libraries of other versions.
//! `scripts/test-install` tests the installed forms themselves.

use std::fs;

use heaptrace_shared::PROTOCOL;

use crate::support::{Finished, Scratch, Start, Trace, binary, have, have_root, library, run};

/// Runs `script` as `user` with `/mnt/bin/heaptrace` alone and a read-only home. Of the folders in
/// which the library can be unpacked, all but `usable` are mounted noexec. `out` leads to `dir`.
fn locked_down(dir: &Scratch, user: u32, usable: &str, script: &str) -> Finished {
    let app = dir.compile("scenarios/line_service.c", &[]);
    let setup = format!(
        r#"set -e; mount -t tmpfs none /mnt; cd /mnt; mkdir bin home out
        cp {} {app} bin; chmod 777 {here}; mount --bind {here} out
        mount -t tmpfs -o ro none home
        for place in /tmp /var/tmp /var/cache /dev/shm; do
            mount -t tmpfs -o "$([ $place = '{usable}' ] || echo no)exec" none $place
        done
        umask 077
        exec setpriv --reuid={user} --regid={user} --clear-groups \
            env -i HOME=/mnt/home PATH=/mnt/bin:/usr/bin sh -ec "$0""#,
        binary(),
        here = dir.path(),
    );
    dir.run(&["unshare", "--mount", "sh", "-c", &setup, script])
}

#[track_caller]
fn assert_traced(dir: &Scratch, name: &str) {
    let trace = Trace::at(&dir.join(name));
    trace.wait_until_closed();
    trace.complete_report();
    assert_eq!(trace.sums("allocations").of("add_entry"), 2000);
}

const NOBODY: u32 = 65534;

#[test]
fn a_read_only_home_and_a_noexec_tmp_are_passed_over() {
    if !have_root() {
        return;
    }
    for usable in ["/var/tmp", "/dev/shm"] {
        let dir = Scratch::new();
        let script = "heaptrace run -o out/run.htr line_service >/dev/null; heaptrace library
            LD_PRELOAD=$(heaptrace library) HEAPTRACE_OUTPUT=out/preload.htr PATH= bin/line_service";
        let said = locked_down(&dir, NOBODY, usable, script).success().stdout;
        assert!(said.starts_with(&format!("{usable}/heaptrace-{NOBODY}/")), "{said}");
        assert_traced(&dir, "run.htr");
        assert_traced(&dir, "preload.htr");
    }
}

#[test]
fn with_no_usable_folder_an_ordinary_user_can_still_run() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let script = "heaptrace run -o out/run.htr sh -c 'env -i bin/line_service; true'";
    locked_down(&dir, NOBODY, "", script).success();
    assert_traced(&dir, "run.htr");
    for (user, script, status) in [(NOBODY, "heaptrace library", 2), (0, script, 125)] {
        let refused = locked_down(&dir, user, "", script).exits(status);
        assert!(refused.stderr.contains("XDG_CACHE_HOME"), "{refused:#?}");
    }
}

#[test]
fn roots_library_can_be_read_by_a_program_that_changes_user() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let script = "export HOME=/mnt/private; mkdir $HOME
        heaptrace run -o out/run.htr setpriv --reuid=65534 env line_service";
    locked_down(&dir, 0, "/var/cache", script).success();
    assert_traced(&dir, "run.htr");
}

#[test]
fn a_folder_that_another_user_has_made_is_not_trusted() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let script = "install -d -o 65534 /var/tmp/heaptrace-0; heaptrace library";
    locked_down(&dir, 0, "/var/tmp", script).exits(2);
}

/// As long as [`PROTOCOL`], and different.
fn other_version() -> String {
    PROTOCOL.replace("heaptrace", "heaptrack")
}

#[test]
fn a_collector_refuses_a_library_of_another_version() {
    let dir = Scratch::new();
    let relay = format!("#!/bin/sh\nexec {} collect {},${{2#*,}}\n", binary(), other_version());
    dir.run(&["install", &dir.write("relay.sh", relay), "relay"]).success();
    let recording = dir.record(&["sh", "-c", "ls -d /; exit 3"]).start(Start::Preload);
    let finished = run(&mut recording.env("HEAPTRACE_COLLECTOR", "./relay").command()).exits(3);
    assert_eq!((&*finished.stdout, finished.stderr.lines().count()), ("/\n", 1), "{finished:#?}");
    for words in [PROTOCOL, &other_version(), "runs untraced"] {
        assert!(finished.stderr.contains(words), "{finished:#?}");
    }
    assert!(!fs::exists(dir.join("trace.htr")).unwrap());
}

#[test]
fn a_library_refuses_a_collector_of_another_version() {
    let dir = Scratch::new();
    let mut command = dir.command(&["sh", "-c", "ls -d /; exit 3"]);
    let session = format!("{}:1:2:3", other_version());
    let finished =
        run(command.env("LD_PRELOAD", library()).env("HEAPTRACE_SESSION", session)).exits(3);
    assert_eq!((&*finished.stdout, finished.stderr.lines().count()), ("/\n", 1), "{finished:#?}");
    for words in [PROTOCOL, &other_version(), "runs untraced"] {
        assert!(finished.stderr.contains(words), "{finished:#?}");
    }
}

/// The functions and variables that a library defines for others.
pub fn exports(dir: &Scratch, path: &str) -> Vec<String> {
    let listed = dir.run(&["nm", "--dynamic", "--defined-only", "--just-symbols", path]).success();
    listed.stdout.lines().map(|line| line.split('@').next().unwrap().to_owned()).collect()
}

#[test]
fn the_library_exports_only_hooks_and_its_api() {
    let dir = Scratch::new();
    let hookable = ["libc.so.6", "libstdc++.so.6"].map(|name| {
        let path = dir.run(&["g++", &format!("-print-file-name={name}")]).success().stdout;
        exports(&dir, path.trim())
    });
    let ours = exports(&dir, library());
    let others: Vec<_> = ours.iter().filter(|name| !hookable.concat().contains(name)).collect();
    // Only allocators, or a later glibc, have these.
    let newer =
        "__libc_cfree __posix_memalign free_aligned_sized free_sized pidfd_spawn pidfd_spawnp";
    let others =
        Vec::from_iter(others.into_iter().filter(|name| newer.split(' ').all(|it| it != *name)));
    let own = ["__asan_default_options", "__gmon_start__", "heaptrace_attach", "heaptrace_patched"];
    assert_eq!(others, own);
}

/// The commands that the help lists.
fn commands(dir: &Scratch) -> Vec<String> {
    let help = dir.heaptrace(&["--help"]).success().stdout;
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = lines.take_while(|line| !line.is_empty()).filter_map(|it| it.split(' ').nth(2));
    names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect()
}

#[test]
fn every_command_has_a_man_page_with_its_options() {
    if !have("man") {
        return;
    }
    let dir = Scratch::new();
    dir.heaptrace(&["manpages", "man/man1"]).success();
    let commands = commands(&dir);
    assert_eq!(fs::read_dir(dir.join("man/man1")).unwrap().count(), commands.len() + 1);
    let man = |page: &str| {
        let mut man = dir.command(&["man", "--warnings", "--no-hyphenation", "-M", "man", page]);
        let shown = run(man.env("LC_ALL", "C").env("MANWIDTH", "400")).success();
        assert_eq!(shown.stderr, "", "{page}");
        shown.stdout
    };
    let overview = man("heaptrace");
    for command in commands {
        assert!(overview.contains(&format!("heaptrace-{command}(1)")), "{overview}");
        let page = man(&format!("heaptrace-{command}"));
        let help = dir.heaptrace(&[&command, "--help"]).success().stdout;
        let words = help.split(|it: char| it != '-' && !it.is_alphanumeric());
        for option in words.filter(|word| word.starts_with("--")) {
            assert!(page.contains(option), "{option} in {page}");
        }
    }
    let refused = dir.heaptrace(&["manpages", "/proc/man"]).exits(2);
    assert!(refused.stderr.contains("/proc/man"), "{refused:#?}");
}

#[test]
fn bash_completes_commands_and_options() {
    let dir = Scratch::new();
    dir.write("script", dir.heaptrace(&["completions", "bash"]).success().stdout);
    let complete = |words: &str| {
        let script = format!(
            r#". ./script; COMP_WORDS=(heaptrace {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _heaptrace heaptrace "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}""#
        );
        dir.run(&["bash", "-c", &script]).success().stdout
    };
    assert_eq!(complete("co"), "completions\n");
    assert_eq!(complete("run --max-d"), "--max-depth\n");
    assert_eq!(complete("export --format pp"), "pprof\n");
}
