//! What the page shows of traces that have been compacted or cut, or whose pids were used again.

use std::fs::File;

use heaptrace_collector::analysis::{self, Filter, Profile, Query};
use heaptrace_collector::trace::compaction::{CompactingWriter, Limits, Source};
use heaptrace_collector::trace::{LimitEvent, OomKill, Record, Writer};

use crate::support::Scratch;

fn records(path: &str) -> Vec<Record> {
    let mut records = Vec::new();
    let source = Source::new(&File::open(path).unwrap()).unwrap();
    let read = source.each(|record| {
        records.push(record);
        Ok(())
    });
    read.unwrap();
    records
}

#[test]
fn brief_and_lasting_spikes_outlive_compaction_and_extraction() {
    let dir = Scratch::new();
    let source = r#"
        #include <stdlib.h>
        #include <unistd.h>
        void *volatile level, *volatile block;
        #define SPIKE(mib, wait) (block = malloc(mib << 20), wait, free(block), usleep(100000))
        int main(void) {
            char line[8];
            level = malloc(4 << 20);
            usleep(100000);
            SPIKE(20, 0);
            SPIKE(50, usleep(200000));
            if (write(1, "ok\n", 3) != 3 || read(0, line, sizeof line) < 0) return 1;
            SPIKE(100, 0);
        }"#;
    let app = dir.compile_text("spikes.c", source, &[]);
    let (mut running, whole) = dir.record(&[&app]).option("interval", "10ms").spawn();
    running.line(1);
    dir.heaptrace(&["snapshot", &whole.collector_pid().to_string(), "--name", "calm"]).success();
    running.send("");
    running.finish().success();

    whole.read("snapshots", &["--extract", "calm", "-o", &dir.join("part.htr")]).success();
    let part = analysis::open(dir.join("part.htr").as_ref()).unwrap();
    let mut highs = Profile::new(&part).everything().curve(100_000, 0, |_| true);
    highs.retain(|&bytes| bytes > 4 << 20);
    highs.dedup();
    assert_eq!(highs, [24 << 20, 54 << 20]);

    // The second time, the merged buckets' own records are all that is left of the spikes.
    let mut path = whole.path.clone();
    for name in ["once.htr", "twice.htr"] {
        let file = File::create(dir.join(name)).unwrap();
        let mut store = CompactingWriter::new(file, Limits::new(Some(256))).unwrap();
        records(&path).iter().for_each(|record| store.write(record).unwrap());
        store.finish().unwrap();
        path = dir.join(name);

        let trace = analysis::open(path.as_ref()).unwrap();
        assert!(trace.buckets.len() <= 4, "the spikes' buckets are not merged");
        let profile = Profile::new(&trace);
        let pid = Filter { pids: vec![trace.start.pid], ..Filter::default() };
        for filter in [Filter::default(), pid] {
            let selection = profile.select(&Query { filter, ..Query::default() }).unwrap();
            let first = |curve: Vec<u64>| curve.into_iter().find(|&bytes| bytes > 0);
            assert_eq!(first(selection.curve(100_000, 0, |_| true)), Some(54 << 20));
            for size in [20 << 20, 50 << 20] {
                let site = selection.curve(1, 0, |id| trace.buckets.totals(id).born.bytes == size);
                assert_eq!(site, [size]);
            }
        }
    }
}

#[test]
fn a_pid_that_is_used_again_is_another_process() {
    let dir = Scratch::new();
    let app = dir.compile("programs/leaky_workers.c", &[]);
    let mut records = records(&dir.record(&[&app, "1"]).trace().path);
    let mut starts = Vec::new();
    for record in &mut records {
        if let Record::Process(process) = record
            && process.forked
        {
            process.pid = 1;
            starts.push(process.start);
        }
    }
    let kill = LimitEvent::Kill(OomKill { time: starts[1], pid: 1, limit: None });
    records.push(Record::Limit(kill));
    let mut writer = Writer::new(File::create(dir.join("reused.htr")).unwrap()).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.flush().unwrap();

    let trace = analysis::open(dir.join("reused.htr").as_ref()).unwrap();
    let tree = Profile::new(&trace).everything().process_tree(10);
    let rows = tree.nodes.iter().map(|it| (it.parent, it.live.value, it.is_killed_for_memory));
    let live = |entries: u64| entries * 1016 + 46 + 1288;
    let workers = [5, 4, 3].map(|entries| (Some(0), live(entries), entries == 4));
    assert_eq!(Vec::from_iter(rows), [&[(None, live(2), false)][..], &workers[..]].concat());
}
