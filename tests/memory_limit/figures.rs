//! What the reading commands make of a cgroup's use. The readings are made up, so the answers are known.

use std::fs::File;

use heaptrace_collector::trace::{
    CgroupUse, CollectorEnd, End, Ending, LimitEvent, OomKill, Record, Start, Time, Writer,
    append_records, read_end,
};
use serde_json::Value;

use super::MIB;
use crate::support::{Scratch, Trace, assert_has};

/// A minute of a program that runs on under 1000 MiB. `anonymous` gives its MiB at each second.
fn minute(dir: &Scratch, anonymous: impl Fn(u64) -> u64) -> Trace {
    let usage = |second| CgroupUse {
        time: Time::from_millis(second * 1000),
        limit: Some(1000 * MIB),
        room: (990 - anonymous(second)) * MIB,
        anonymous: anonymous(second) * MIB,
        cache: second * MIB,
        own: 10 * MIB,
        ..CgroupUse::default()
    };
    let uses = (0..=60).map(|second| Record::Limit(LimitEvent::Use(usage(second))));
    let start = Record::Start(Start { command: vec!["app".into()], ..Start::default() });
    let end = Record::End(End { time: Time::from_millis(60_000), ending: Ending::StillRunning });
    let mut writer = Writer::new(File::create(dir.join("trace.htr")).unwrap()).unwrap();
    [start].into_iter().chain(uses).chain([end]).for_each(|it| writer.write(&it).unwrap());
    writer.flush().unwrap();
    Trace::at(&dir.join("trace.htr"))
}

#[test]
fn the_time_left_follows_the_present_growth() {
    let dir = Scratch::new();
    let left = |trace: &Trace, at| trace.report(&["--at", at])["cgroup"]["time_left_ms"].clone();
    let steady = minute(&dir, |second| 100 + 5 * second);
    assert_eq!([left(&steady, "end"), left(&steady, "30s")], [120_000, 150_000]);
    assert_has(&steady.text(&[]), &["1.0 GiB, 2m00s left at +5.0 MiB/s"]);
    assert_eq!(left(&minute(&dir, |second| 340 + 2 * second.saturating_sub(30)), "end"), 300_000);

    let level: [fn(u64) -> u64; 4] = [
        |_| 500,
        |second| 100 + 20 * second.min(25),
        |second| if second < 45 { 100 } else { 600 },
        |second| 100 + 60 * (second % 7),
    ];
    for (index, anonymous) in level.into_iter().enumerate() {
        assert_eq!(left(&minute(&dir, anonymous), "end"), Value::Null, "shape {index}");
    }
}

#[test]
fn an_ending_that_nobody_saw_is_unknown_until_a_witness_adds_it() {
    let dir = Scratch::new();
    let trace = minute(&dir, |_| 100);
    let file = File::options().read(true).write(true).open(&trace.path).unwrap();
    let add = |event| append_records(&file, &[Record::Limit(event)]).unwrap();
    let time = Time::from_millis(61_000);
    assert_eq!(trace.report(&[])["oom_killed"], false);

    add(LimitEvent::CollectorEnd(CollectorEnd { time, was_killed: false }));
    assert_eq!(trace.report(&[])["oom_killed"], Value::Null);
    assert_has(&trace.text(&[]), &["killed?   the trace stops, and"]);

    add(LimitEvent::LateEnd(time, Ending::Exited(3)));
    assert_eq!(trace.report(&[])["oom_killed"], false);
    assert_eq!(read_end(&file).map(|end| end.ending), Some(Ending::Exited(3)));

    file.set_len(file.metadata().unwrap().len() - 1).unwrap();
    assert_eq!(read_end(&file), None);
    add(LimitEvent::Kill(OomKill { time, pid: 0, limit: Some(MIB) }));
    assert_has(&trace.text(&[]), &["was killed for memory", "limit of 1.0 MiB"]);
}
