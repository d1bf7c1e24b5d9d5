//! What the reading commands make of a cgroup's use. The readings are made up, so the answers are known.

use std::fs::File;

use heaptrace_collector::trace::{CgroupUse, End, Ending, LimitEvent, Record, Start, Time, Writer};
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
