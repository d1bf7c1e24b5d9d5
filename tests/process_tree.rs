//! One trace for a whole tree of processes, which names those that it could not follow.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{
    Puppet, Running, Scratch, Start, Trace, binary, find_program, free_port, has_ended, have,
    have_root, library, puppet, send_signal, wait_for, wait_until,
};

/// The pid and command line of each process.
fn processes(report: &Value) -> Vec<(u64, String)> {
    let describe = |process: &Value| {
        let words = process["command"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        (process["pid"].as_u64().unwrap(), words.collect::<Vec<_>>().join(" "))
    };
    report["processes"].as_array().unwrap().iter().map(describe).collect()
}

fn allocations_of(trace: &Trace, pid: u64) -> u64 {
    trace.sums_with("allocations", &["--pid", &pid.to_string()]).total()
}

#[test]
fn reports_sum_over_processes_and_split_by_them() {
    let dir = Scratch::new();
    let mut puppet = Puppet::start(dir.record(&[puppet()]));
    _ = ["keep 3", "fork 10", "fork 200"].map(|order| puppet.ask(order));
    let trace = puppet.finish();
    let report = trace.complete_report();
    let pids: Vec<_> = processes(&report).into_iter().map(|it| it.0).collect();
    let each: Vec<_> = pids.iter().map(|&pid| allocations_of(&trace, pid)).collect();
    assert_eq!(each[1..], [10, 200]);
    assert_eq!(report["totals"]["allocations"], each.iter().sum::<u64>());
    let peak_of =
        |pid: u64| trace.report(&["--pid", &pid.to_string()])["totals"]["peak_bytes"].clone();
    assert_eq!([peak_of(pids[1]), peak_of(pids[2])], [10 * 60, 200 * 60]);
    let by_process = trace.text(&["--by", "process"]);
    assert!(pids.iter().all(|pid| by_process.contains(&pid.to_string())), "{by_process}");
}

#[test]
fn make_shows_every_compiler() {
    let dir = Scratch::new();
    let units = ["a", "b", "c", "d", "e", "f"];
    for unit in units {
        dir.write(
            &format!("{unit}.c"),
            format!("int {}(void) {{ return 0; }}", unit.replace('a', "main")),
        );
    }
    dir.write("Makefile", "app: a.o b.o c.o d.o e.o f.o\n\t$(CC) -o $@ $^\n");
    let trace = dir.record(&["make", "-j4"]).trace();
    dir.run(&["./app"]).success();
    let all = processes(&trace.complete_report());
    for unit in units {
        let compiles = |line: &str| line.contains("/cc1 ") && line.contains(&format!(" {unit}.c "));
        let found: Vec<_> = all.iter().filter(|it| compiles(&it.1)).collect();
        assert!(found.len() == 1 && allocations_of(&trace, found[0].0) > 1000, "{unit}: {all:#?}");
    }
    assert_eq!(all.iter().filter(|it| it.1.starts_with("as ")).count(), 6);
    assert!(all.iter().any(|it| it.1.contains("/ld ")), "{all:#?}");
}

#[test]
fn the_allocations_of_nginx_workers_rise_with_the_requests() {
    if !have("nginx") {
        return;
    }
    let [few, many] = [20, 220].map(|requests| {
        let (dir, port) = (Scratch::new(), free_port());
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|name| format!("{name}_temp_path {name};")).concat();
        let configuration = format!(
            "daemon off; worker_processes 2; pid nginx.pid; events {{}}
             http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port}; return 200 hello; }} }}"
        );
        dir.write("nginx.conf", configuration);
        let nginx = find_program("nginx").unwrap();
        let command = [&nginx, "-p", dir.path(), "-c", "nginx.conf", "-e", "stderr"];
        let (server, trace) = dir.record(&command).spawn();
        for _ in 0..requests {
            let mut stream = wait_for("nginx", || TcpStream::connect(("127.0.0.1", port)).ok());
            let mut answer = String::new();
            stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
            stream.read_to_string(&mut answer).unwrap();
            assert!(answer.ends_with("hello"), "{answer}");
        }
        send_signal(server.pid(), libc::SIGQUIT);
        server.finish().success();
        let all = processes(&trace.complete_report());
        assert_eq!(all.len(), 3, "{all:?}");
        [&all[..1], &all[1..]].map(|part| part.iter().map(|it| allocations_of(&trace, it.0)).sum::<u64>())
    });
    assert_eq!(few[0], many[0], "the master serves no request");
    assert!(many[1] >= few[1] + 200 * 3, "{few:?} {many:?}");
}

#[test]
fn run_waits_for_a_daemon_until_it_is_interrupted() {
    let dir = Scratch::new();
    let script = format!("exec 3<&0; {} <&3 &", puppet());
    let mut daemon = Puppet::start(dir.record(&["sh", "-c", &script]));
    wait_until("run to say so", || daemon.process.stderr().contains("waiting for"));
    daemon.ask("keep 7");
    send_signal(daemon.process.pid(), libc::SIGTERM);
    daemon.trace.wait_until_closed();
    daemon.ask("churn 200000");
    assert_eq!(daemon.finish().sums("live-count").of("site_kept"), 7);
}

#[test]
fn under_nohup_a_hangup_does_not_end_the_recording() {
    let dir = Scratch::new();
    let script = format!("exec 3<&0; {} <&3 &", puppet());
    let run = ["nohup", &binary(), "run", "-o", "trace.htr", "sh", "-c", &script];
    let mut daemon = Running::spawn(&mut dir.command(&run));
    wait_until("run to say so", || daemon.stderr().contains("waiting for"));
    daemon.line(1);
    send_signal(daemon.pid(), libc::SIGHUP);
    // The ring holds less, so the collector has made several passes by the end.
    daemon.ask("churn 400000");
    daemon.ask("keep 7");
    let said = daemon.finish().success().stderr;
    assert!(said.contains("; the rest was recorded for "), "{said}");
    assert_eq!(Trace::at(&dir.join("trace.htr")).sums("live-count").of("site_kept"), 7);
}

#[test]
fn a_collector_that_was_held_up_does_not_say_that_it_waits() {
    let source = "
        #include <signal.h>
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            int collector, root = getpid();
            if (scanf(\"%d\", &collector) != 1) return 1;
            if (fork()) return 0;
            while (getppid() == root) usleep(1000);
            usleep(30000);
            kill(collector, SIGSTOP);
            if (fork() == 0) return 0;
            wait(NULL);
            usleep(1100000);
            dprintf(1, \"%d\\n\", getpid());
        }";
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", source, &[]);
    let (mut run, trace) = dir.record(&[&app]).spawn();
    let collector = trace.collector_pid();
    run.send(&collector.to_string());
    let pid = run.line(1);
    wait_until("its end", || has_ended(&pid));
    // On a loaded machine it may have had cause to, before it was stopped.
    let had_cause = run.stderr().contains("waiting for");
    send_signal(collector, libc::SIGCONT);
    let said = run.finish().success().stderr;
    assert!(had_cause || !said.contains("waiting for"), "{said}");
}

/// A stopped collector reads no news, so that it piles up.
#[test]
fn a_flood_of_starts_neither_hides_nor_invents_an_untraced_child() {
    let source = r#"
        #include <signal.h>
        #include <spawn.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        extern char **environ;
        static void start(char *path) {
            if (posix_spawn(NULL, path, NULL, NULL, (char *[]){path, NULL}, environ)) abort();
            wait(NULL);
        }
        int main(int count, char **words) {
            unsigned collector;
            if (sscanf(getenv("HEAPTRACE_SESSION"), "%*[^:]:%*[^:]:%*[^:]:%*[^:]:%x", &collector) != 1) abort();
            kill(collector, SIGSTOP);
            start("/bin/true");
            for (int i = 0; i < 300; i++) execl("./junk", "junk", NULL);
            for (int i = 0; i < atoi(words[1]); i++) start("./alone");
            kill(collector, SIGCONT);
        }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", source, &[]);
    let alone = dir.compile_text("static.c", "int main(void) {}", &["-static"]);
    fs::rename(alone, dir.join("alone")).unwrap();
    fs::set_permissions(dir.write("junk", "junk"), fs::Permissions::from_mode(0o755)).unwrap();
    for (count, overflows) in [("1", false), ("100", true)] {
        let warnings = dir.record(&[&app, count]).trace().report(&[])["warnings"].to_string();
        assert!(warnings.contains("./alone") && !warnings.contains("junk"), "{warnings}");
        assert_eq!(warnings.contains("are not named"), overflows, "{warnings}");
    }
}

/// When the first process of a container ends, the kernel kills all others, the collector too.
#[test]
fn a_preloaded_process_1_leaves_a_whole_trace() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let preload = format!("LD_PRELOAD={}", library());
    let container = ["unshare", "--pid", "--fork", "--mount-proc", "env", &preload];
    let command = ["HEAPTRACE_OUTPUT=trace.htr", "sh", "-c", "exec $0", puppet()];
    let mut init = Running::spawn(&mut dir.command(&[&container[..], &command].concat()));
    init.send("keep 7");
    assert_eq!(init.finish().success().stdout, "1\n0\n");
    let trace = Trace::at(&dir.join("trace.htr"));
    trace.complete_report();
    assert!(!trace.text(&[]).contains("ran on"));
    assert_eq!(trace.sums("live-count").of("site_kept"), 7);
}

const GREETER: &str = "#include <stdio.h>\nint main(void) { puts(\"hello\"); return 4; }";

/// Asserts that `program` works, as the command and as a child, and that the report gives `reason`.
#[track_caller]
fn check_untraceable(dir: &Scratch, program: &str, reason: &str) {
    let named = |trace: &Trace| {
        let report = trace.report(&[]);
        let mut warnings = report["warnings"].as_array().unwrap().iter().map(Value::to_string);
        assert!(warnings.any(|it| it.contains(program) && it.contains(reason)), "{report}");
    };
    let path = format!("./{program}");
    let (finished, trace) = dir.record(&[&path]).flag("quiet").finish();
    let finished = finished.exits(4);
    assert_eq!((&*finished.stdout, finished.stderr.lines().count()), ("hello\n", 1));
    assert!(finished.stderr.contains(reason), "{}", finished.stderr);
    named(&trace);
    for start in Start::BOTH {
        let command = ["sh", "-c", &format!("{path}; echo $?")];
        let (finished, trace) = dir.record(&command).start(start).flag("quiet").finish();
        assert_eq!((&*finished.stdout, &*finished.stderr), ("hello\n4\n", ""));
        named(&trace);
    }
}

#[test]
fn static_programs_are_named() {
    let dir = Scratch::new();
    dir.compile_text("fixed.c", GREETER, &["-static"]);
    dir.compile_text("movable.c", GREETER, &["-static-pie"]);
    check_untraceable(&dir, "fixed", "statically linked");
    check_untraceable(&dir, "movable", "statically linked");
}

#[test]
fn programs_for_another_loader_are_named() {
    let dir = Scratch::new();
    dir.write("greeter.c", GREETER);
    if have("musl-gcc") {
        dir.run(&["musl-gcc", "greeter.c", "-static", "-o", "other-libc"]).success();
        check_untraceable(&dir, "other-libc", "statically linked");
    }
    if cfg!(target_arch = "x86_64") && have("/usr/lib32/crt1.o") {
        dir.run(&["gcc", "-m32", "greeter.c", "-o", "narrow"]).success();
        check_untraceable(&dir, "narrow", "32-bit");
    }
}

#[test]
fn a_setuid_program_is_named() {
    if have_root() {
        let dir = Scratch::new();
        let program = dir.compile_text("privileged.c", GREETER, &[]);
        std::os::unix::fs::chown(&program, Some(65534), None).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();
        check_untraceable(&dir, "privileged", "setuid");
    }
}

#[test]
fn the_children_of_a_static_program_are_traced() {
    let dir = Scratch::new();
    let text = "#include <unistd.h>\nint main(int c, char **v) { execv(v[1], v + 1); }";
    let launcher = dir.compile_text("launcher.c", text, &["-static"]);
    let mut puppet = Puppet::start(dir.record(&[&launcher, puppet()]));
    puppet.ask("keep 7");
    assert_eq!(puppet.finish().sums("live-count").of("site_kept"), 7);
}

#[test]
fn a_child_that_cannot_read_the_library_starts_without_it() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    dir.compile_text("greeter.c", GREETER, &[]);
    dir.run(&["install", "-d", "-m700", "private"]).success();
    dir.run(&["install", &binary(), library(), "private"]).success();
    let script = "mkdir jail && cp --parents greeter $(ldd greeter | grep -o '/[^ ]*') jail";
    dir.run(&["sh", "-c", script]).success();
    for launcher in [["setpriv", "--reuid=65534"], ["chroot", "jail"]] {
        let run = ["private/heaptrace", "run", "-q", "-o", "trace.htr"];
        let finished = dir.run(&[&run[..], &launcher, &["./greeter"]].concat()).exits(4);
        assert_eq!((&*finished.stdout, &*finished.stderr), ("hello\n", ""));
        let warnings = Trace::at(&dir.join("trace.htr")).report(&[])["warnings"].to_string();
        assert!(warnings.contains("greeter") && warnings.contains("can't be read"), "{warnings}");
    }
}

#[test]
fn heaptrace_does_not_trace_itself_and_a_nested_run_has_its_own_trace() {
    let dir = Scratch::new();
    let inner = [&binary(), "run", "-o", "inner.htr", "ls", "/"];
    let outer = dir.record(&[&["env"], &inner[..]].concat()).trace();
    assert_eq!(processes(&outer.complete_report()).len(), 1);
    assert_eq!(outer.report(&[])["processes"][0]["command"][0], "env");
    assert!(outer.text(&[]).contains("heaptrace itself"), "{}", outer.text(&[]));
    let report = Trace::at(&dir.join("inner.htr")).complete_report();
    assert_eq!(report["processes"][0]["command"][0], "ls");
}

/// Each image is slow to send its hello, and the collector is held up after it has found none.
#[test]
fn an_image_is_never_taken_in_after_the_one_that_replaced_it() {
    if !have("strace") {
        return;
    }
    let dir = Scratch::new();
    let delays = ["-einject=sendmsg:delay_enter=50ms", "-einject=recvmsg:delay_exit=300ms"];
    let strace = ["strace", "-f", "-o/dev/null", "-etrace=sendmsg,recvmsg"];
    let run = [&binary(), "run", "-o", "trace.htr", "env", "env", "/bin/true"];
    dir.run(&[&strace[..], &delays, &run].concat()).success();
    let report = Trace::at(&dir.join("trace.htr")).complete_report();
    let commands = Vec::from_iter(processes(&report).into_iter().map(|(_, command)| command));
    assert_eq!(commands, ["env env /bin/true", "env /bin/true", "/bin/true"]);
}
