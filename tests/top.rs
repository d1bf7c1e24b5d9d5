//! `heaptrace top`, in a real terminal: tmux.

use std::fs;

use heaptrace_collector::trace::{CgroupUse, LimitEvent, Record, Time, append_records};
use regex::Regex;

use crate::support::{
    Running, Scratch, binary, has_ended, have, have_root, send_signal, wait_for, wait_until,
};

/// A shell in a tmux server of its own.
struct Tmux<'a>(&'a Scratch);

impl<'a> Tmux<'a> {
    fn new(dir: &'a Scratch) -> Self {
        let tmux = Self(dir);
        let shell = "env -u NO_COLOR PS1='ready>' HISTFILE= bash --norc --noediting";
        tmux.ask(&["new-session", "-d", "-x", "120", "-y", "30", shell]);
        tmux.sees("ready>");
        tmux
    }

    fn ask(&self, words: &[&str]) -> String {
        let tmux = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket"];
        self.0.run(&[&tmux, words].concat()).success().stdout
    }

    fn press(&self, keys: &[&str]) {
        self.ask(&[&["send-keys"], keys].concat());
    }

    /// Starts top as a job, and leaves its pid in `top.pid`.
    fn top(&self, target: &str) {
        let script = format!("echo $$ > top.pid; ulimit -c 0; exec {} top {target}", binary());
        self.0.write("top.sh", script);
        self.press(&["clear; sh top.sh", "Enter"]);
    }

    /// Waits until the screen matches.
    #[track_caller]
    fn sees(&self, pattern: &str) -> String {
        let regex = Regex::new(pattern).unwrap();
        let mut last = String::new();
        wait_for(pattern, || {
            let screen = self.ask(&["capture-pane", "-p"]);
            if screen != last {
                println!("{screen}");
                last.clone_from(&screen);
            }
            regex.is_match(&screen).then_some(screen)
        })
    }

    /// Waits for the shell, and checks that the terminal is as the shell had it.
    #[track_caller]
    fn is_back_with(&self, status: i32) {
        self.sees("ready>");
        self.press(&["echo status $? $(stty -a | grep -owE -e '-?(icanon|echo)')", "Enter"]);
        self.sees(&format!("status {status} icanon echo"));
        let modes = self.ask(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);
        assert_eq!(modes, "0 1\n");
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.0.run(&["tmux", "-S", "tmux.socket", "kill-server"]);
    }
}

#[test]
fn it_follows_a_running_program_sorts_and_shows_stacks() {
    if !have("tmux") {
        return;
    }
    let dir = Scratch::new();
    let (mut running, trace) = dir.record(&[&dir.compile("programs/phases.c", &[])]).spawn();
    running.line(1);
    let tmux = Tmux::new(&dir);
    let pid = wait_for("the program's pid", || trace.report(&[])["processes"][0]["pid"].as_u64());
    tmux.top(&pid.to_string());
    tmux.sees(r"recording for .*\nlive 97.7 KiB in 100 blocks(?s).*█.*early  phases.c:19");

    running.ask("");
    tmux.sees(r"live 1.0 MiB in 300 blocks, peak 5.0 MiB, 5,301 allocations, resident \d");
    tmux.press(&["a"]);
    tmux.sees(r"▼ALLOCS.*\n.* 5,000 .*churn.*\n.* 200 .*middle.*\n.*early.*\n.*spike");
    tmux.press(&["Left"]);
    tmux.sees(r"▼PEAK.*\n.*4.0 MiB .*spike.*\n.*middle");
    tmux.press(&["Down", "Enter"]);
    tmux.sees(r"live 977 KiB in 200 blocks.*\n  middle  phases.c:23\n  second_phase .*\n  main ");
    tmux.sees("standard library frames");
    tmux.press(&["f"]);
    tmux.sees("  _start ");

    running.finish().success();
    tmux.sees(r"exited after(?s).*stack 1 of 1: live 488 KiB in 100 blocks");
    tmux.press(&["Escape"]);
    tmux.sees("▼PEAK");
    tmux.ask(&["resize-window", "-x", "12", "-y", "3"]);
    tmux.sees("^heaptrace: …");
    tmux.ask(&["resize-window", "-x", "70", "-y", "24"]);
    tmux.sees(r"▼PEAK.*\n.*4.0 MiB .*spike  phases.c:31");

    // A new recording under the same name takes the old one's place.
    dir.record(&[&dir.compile("scenarios/line_service.c", &[])]).trace();
    tmux.sees("add_entry  line_service.c:15");
    tmux.press(&["q"]);
    tmux.is_back_with(0);
}

#[test]
fn a_memory_limit_is_a_line_over_the_heap() {
    if !have("tmux") {
        return;
    }
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile("programs/hold.c", &[]), "8"]).trace();
    let (time, limit) = (Time::from_millis(1_000_000), Some(32 << 20));
    let usage = CgroupUse { time, limit, cache: 3 << 20, own: 2 << 20, ..CgroupUse::default() };
    let file = fs::File::options().read(true).write(true).open(&trace.path).unwrap();
    append_records(&file, &[Record::Limit(LimitEvent::Use(usage))]).unwrap();
    let tmux = Tmux::new(&dir);
    tmux.top(&trace.path);
    tmux.sees(r"limit 32.0 MiB; 5.0 MiB in use.*\n.*3.0 MiB page cache.*2.0 MiB heaptrace's own");
    tmux.sees(r"32.0 MiB ╌ limit ╌{90,}\n\n(?s).*█");
}

#[test]
fn the_growing_site_leads_and_names_stay_text() {
    if !have("tmux") {
        return;
    }
    let dir = Scratch::new();
    let source = "
        #include <stdlib.h>
        #include <unistd.h>
        void *volatile block;
        __attribute__((noinline)) void table(void) { block = malloc(64 << 20); }
        __attribute__((noinline)) void leak(void) { block = malloc(4096); }
        int main(void) {
            int child = fork() == 0;
            table();
            // What a child held at its end is no longer live.
            for (; !child; usleep(5000)) leak();
        }";
    let app = dir.compile_text("grow.c", source, &["-g0"]);
    dir.run(&["objcopy", "--redefine-sym", "leak=leak\x1b]2;hacked\x07", &app]).success();
    let (_running, trace) = dir.record(&[&app]).spawn();
    trace.collector_pid();
    let tmux = Tmux::new(&dir);
    tmux.top("trace.htr");
    tmux.sees(r"▼GROWTH.*\n.*\+.*/s .*leak\?\]2;hacked\?.*\n.*steady .* 64.0 MiB +1 .* 2 .*table");
    assert!(!tmux.ask(&["display-message", "-p", "#{pane_title}"]).contains("hacked"));
}

#[test]
fn the_terminal_is_restored_however_it_ends() {
    if !have("tmux") {
        return;
    }
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile("scenarios/line_service.c", &[])]).trace();
    let tmux = Tmux::new(&dir);
    let start = || {
        tmux.top("trace.htr");
        tmux.sees("add_entry");
        fs::read_to_string(dir.join("top.pid")).unwrap().trim().parse::<u32>().unwrap()
    };
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT] {
        send_signal(start(), signal);
        tmux.is_back_with(128 + signal);
    }

    start();
    tmux.press(&["C-z"]);
    tmux.is_back_with(128 + libc::SIGTSTP);
    tmux.press(&["fg", "Enter"]);
    tmux.sees("add_entry");
    tmux.press(&["C-c"]);
    tmux.is_back_with(0);

    start();
    fs::copy(&trace.path, dir.join("copy.htr")).unwrap();
    fs::rename(dir.write("other", "no trace, and long enough"), &trace.path).unwrap();
    tmux.sees("can't read trace.htr: it is not a heaptrace trace");
    tmux.is_back_with(2);

    fs::rename(dir.join("copy.htr"), &trace.path).unwrap();
    let pid = start();
    drop(tmux);
    wait_until("top to end with its terminal", || has_ended(pid));
}

#[test]
fn a_pid_in_a_container_leads_to_its_own_trace() {
    if !have("tmux") || !have_root() {
        return;
    }
    let dir = Scratch::new();
    std::fs::create_dir(dir.join("traces")).unwrap();
    dir.record(&["true"]).output("traces/app.htr").trace();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let script = format!(
        "mount -t tmpfs none traces && exec {} run -o traces/app.htr -- sh -c 'echo $$; exec {app}'",
        binary()
    );
    let service = Running::spawn(&mut dir.command(&["unshare", "--mount", "sh", "-c", &script]));
    let pid = service.line(1);
    service.line(2);
    dir.write(&pid, "a file that is named like the process");
    let tmux = Tmux::new(&dir);
    tmux.top(&pid);
    tmux.sees("add_entry");
    service.finish().success();
}

#[test]
fn a_refusal_names_its_cause() {
    let dir = Scratch::new();
    let refusal = |target: &str| dir.heaptrace(&["top", target]).exits(2).stderr;
    assert!(refusal("missing.htr").contains("can't read missing.htr"));
    assert!(refusal(&std::process::id().to_string()).contains("is not being recorded"));
    let trace = dir.record(&[&dir.compile("scenarios/line_service.c", &[])]).trace();
    assert!(refusal(&trace.path).contains("needs a terminal"));
}
