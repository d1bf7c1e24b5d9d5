//! What a recording shows to the program and to other users, and what it leaves behind.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{
    Finished, Puppet, Running, Scratch, Start, Trace, binary, have_root, library, puppet,
};

const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

fn as_nobody(dir: &Scratch, words: &[&str]) -> Finished {
    dir.run(&[&AS_NOBODY, words].concat())
}

#[test]
fn the_program_sees_nothing_but_our_variables() {
    let dir = Scratch::new();
    let script = "grep -E '^(Threads|SigPnd|ShdPnd|SigBlk|SigIgn|SigCgt|Umask)' /proc/self/status
        ls /proc/self/fd; cat /proc/self/limits; pwd
        env | grep -vE '^(LD_PRELOAD|HEAPTRACE_[A-Z]*)='";
    let untraced = dir.run(&["sh", "-c", script]).success().stdout;
    for start in Start::BOTH {
        let (finished, _) = dir.record(&["sh", "-c", script]).start(start).finish();
        let sorted =
            |text: &str| text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        assert_eq!(sorted(&finished.success().stdout), sorted(&untraced));
    }
}

#[test]
fn another_user_can_neither_read_nor_feed_nor_control_a_recording() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    // A file that is replaced does not pass its permissions on.
    fs::set_permissions(dir.write("trace.htr", ""), fs::Permissions::from_mode(0o666)).unwrap();
    let mut traced = Puppet::start(dir.record(&[puppet()]));
    traced.ask("keep 5");
    traced.wait_until_kept(5);
    let (pid, collector) = (traced.pid.to_string(), traced.process.pid());

    let files_in = |folder: String| fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let files =
        files_in(format!("/proc/{pid}/map_files")).chain(files_in(format!("/proc/{collector}/fd")));
    let is_ring = |file: &std::path::PathBuf| {
        fs::read_link(file).is_ok_and(|it| it.to_string_lossy().starts_with("/memfd:heaptrace"))
    };
    let rings: Vec<_> = files.filter(is_ring).map(|file| file.display().to_string()).collect();
    assert!(rings.len() >= 2, "{rings:?}");
    for file in rings.iter().chain([&traced.trace.path, &format!("/proc/{pid}/environ")]) {
        let refusal = as_nobody(&dir, &["head", "-c1", file]).exits(1).stderr;
        assert!(refusal.contains("denied") || refusal.contains("not permitted"), "{refusal}");
    }

    // All of the session is public but its token, which is the third field.
    let variables = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
    let session = variables.split('\0').find(|it| it.starts_with("HEAPTRACE_SESSION=")).unwrap();
    let guess = session.replace(session.split(':').nth(2).unwrap(), "1234");
    let preload = format!("LD_PRELOAD={}", library());
    as_nobody(&dir, &["env", &preload, &guess, "ls", "/"]).success();
    as_nobody(&dir, &["env", &preload, session, "echo", "knows the token"]).success();
    for order in ["snapshot", "detach"] {
        assert_ne!(as_nobody(&dir, &[&binary(), order, &pid]).status, 0);
    }

    traced.ask("keep 5");
    let trace = traced.finish();
    let report = trace.complete_report();
    let programs: Vec<_> =
        report["processes"].as_array().unwrap().iter().map(|it| &it["command"][0]).collect();
    assert_eq!(programs, [puppet(), "echo"]);
    assert_eq!(trace.sums("live-count").of("site_kept"), 10);
}

#[test]
fn nothing_is_left_in_shared_folders_even_by_a_killed_collector() {
    if !have_root() {
        return;
    }
    let script = r#"mount -t tmpfs none /mnt && cp "$@" /mnt && cd /mnt || exit
        for folder in /tmp /var/tmp /dev/shm; do mount -t tmpfs none $folder || exit; done
        ./heaptrace run -o a.htr sh -c 'ls; ls' >/dev/null
        ./heaptrace run -o b.htr sh -c 'kill -KILL $PPID'
        HEAPTRACE_OUTPUT=c.htr LD_PRELOAD=./libheaptrace.so ls >/dev/null
        ./heaptrace report c.htr >/dev/null
        ls /mnt; find /tmp /var/tmp /dev/shm -mindepth 1"#;
    let words = ["unshare", "--mount", "sh", "-c", script, "sh", &binary(), library()];
    let left = Scratch::new().run(&words).success().stdout;
    assert_eq!(left, "a.htr\nb.htr\nc.htr\nheaptrace\nlibheaptrace.so\n");
}

/// Asserts that no record of the trace holds a secret of these tests, and returns its commands.
#[track_caller]
fn masked_commands(trace: &Trace) -> Vec<String> {
    let file = fs::File::open(&trace.path).unwrap();
    let mut reader = heaptrace_collector::trace::Reader::new(file).unwrap();
    while let Ok(record) = reader.next_record() {
        assert!(!format!("{record:?}").contains("hunter2"), "{record:?}");
    }
    let words = |process: &serde_json::Value| {
        let words = process["command"].as_array().unwrap().iter();
        Vec::from_iter(words.map(|word| word.as_str().unwrap())).join(" ")
    };
    trace.complete_report()["processes"].as_array().unwrap().iter().map(words).collect()
}

#[test]
fn secrets_in_command_lines_reach_no_trace() {
    let arguments = "--password=hunter2 --requirepass hunter2 -Dapp.secret=hunter2 -p 8080 \
        --max-tokens 5 --password-file /run/pw db://me:hunter2@host/a?token=hunter2 mysql -phunter2";
    let script = format!("env PGPASSWORD=hunter2 /bin/true {arguments}; exit");
    for start in Start::BOTH {
        let dir = Scratch::new();
        let recording = dir.record(&["sh", "-c", &script]).start(start).option("stream", "stream");
        let (finished, trace) = recording.finish();
        let commands = masked_commands(&trace);
        for expected in [format!("sh -c {script}"), format!("/bin/true {arguments}")] {
            assert!(commands.contains(&expected.replace("hunter2", "***")), "{commands:#?}");
        }
        let massif = trace.read("export", &["--format=massif"]).success().stdout;
        let stream = fs::read_to_string(dir.join("stream")).unwrap();
        assert!(![finished.success().stderr, massif, stream].concat().contains("hunter2"));
    }
}

#[test]
fn a_secret_in_a_process_title_reaches_no_trace_and_no_file_name() {
    let dir = Scratch::new();
    let script = format!("exec -a 'worker --token hunter2 -p 80' {}", puppet());
    let program = Running::spawn(&mut dir.command(&["bash", "-c", &script]));
    let pid = program.line(1);
    let said = dir.heaptrace(&["attach", &pid, "--duration=10ms"]).success().stderr;
    assert!(!said.contains("hunter2"), "{said}");
    let trace = Trace::at(&dir.join(&format!("heaptrace.worker.{pid}.htr")));
    assert_eq!(masked_commands(&trace), ["worker --token *** -p 80"]);
}
