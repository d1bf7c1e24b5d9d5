//! A range of births neither invents nor loses blocks where the trace has merged their times.

use heaptrace_collector::analysis::{self, Filter, Moment, Profile, Query};
use heaptrace_collector::trace::{Amount, Chunk, Time};

use crate::support::Scratch;

/// Replaces random blocks of a table, and frees them all. Then the same stack allocates as many
/// blocks of 77 bytes as the argument says, and the program waits for its input to end.
const ROLLING: &str = "
    #include <stdlib.h>
    #include <unistd.h>
    void *volatile slots[3000];
    int main(int, char **argv) {
        volatile int turns = 300 * 200, kept = atoi(argv[1]);
        for (int turn = 0; turn < turns + kept; turn++) {
            int slot = turn < turns ? rand() % 3000 : turn - turns;
            free(slots[slot]);
            slots[slot] = malloc(turn < turns ? 100 + rand() % 9000 : 77);
            if (turn % 200 == 0 && turn < turns) usleep(1000);
            if (turn + 1 < turns || turn >= turns) continue;
            for (slot = 0; slot < 3000; slot++) free(slots[slot]), slots[slot] = 0;
            usleep(200000);
        }
        char byte;
        return write(1, \"done\\n\", 5) < 0 || read(0, &byte, 1) < 0;
    }";

/// `kept` is what is live at the end, all of it born after the last death.
fn check_ranges(path: &str, kept: Amount) {
    let trace = analysis::open(path.as_ref()).unwrap();
    let profile = Profile::new(&trace);
    let mut buckets = trace.read_buckets(0..trace.buckets.len());
    let is_merged = |chunk: &Chunk| chunk.born.end.0 - chunk.born.start.0 > Time::from_millis(1).0;
    assert!(buckets.any(|(_, bucket)| bucket.deaths.iter().any(is_merged)));
    let live = |at: Moment, after: Time, before: Time| {
        let [born_after, born_before] = [after, before].map(|time| Some(Moment::Time(time)));
        let filter = Filter { born_after, born_before, ..Filter::default() };
        profile.select(&Query { at, filter }).unwrap().total.live
    };
    let mut deaths = trace.buckets.iter().filter(|bucket| bucket.deaths_born.is_some());
    let (freed, end) = (deaths.next_back().unwrap().span.end, Time(u64::MAX / 2));
    let edges = Vec::from_iter((0..=5).map(|step| Time(freed.0 * step / 5)));
    for (index, &after) in edges.iter().enumerate() {
        assert_eq!(live(Moment::End, after, end), kept, "after {after:?}");
        for &before in &edges[index + 1..] {
            assert_eq!(live(Moment::End, after, before), Amount::ZERO, "{after:?} {before:?}");
        }
        // No side of an edge may fall below zero, which would show as a larger sum.
        for at in edges.iter().map(|&time| Moment::Time(time)) {
            let sides = live(at.clone(), Time(0), after) + live(at.clone(), after, end);
            assert_eq!(sides, live(at, Time(0), end), "{after:?}");
        }
    }

    let whole = profile.everything();
    let columns = whole.columns(100);
    let cohorts = whole.cohorts(&columns, |_| 0);
    let unfreed = cohorts.iter().filter(|(cohort, _)| !cohort.freed);
    assert!(unfreed.clone().all(|(it, _)| columns.edges[it.born] > freed), "{cohorts:?}");
    assert_eq!(unfreed.map(|it| it.1).sum::<Amount>(), kept);
}

#[test]
fn what_was_all_freed_is_live_under_no_range() {
    let dir = Scratch::new();
    let app = dir.compile_text("rolling.c", ROLLING, &["-O0"]);
    for count in [0, 500] {
        let recording = dir.record(&[&app, &count.to_string()]).option("interval", "1ms");
        let (running, trace) = recording.output(&format!("{count}.htr")).spawn();
        running.line(1);
        if count == 0 {
            dir.heaptrace(&["snapshot", &running.pid().to_string()]).success();
            check_ranges(&trace.path, Amount::ZERO);
        }
        running.finish().success();
        check_ranges(&trace.path, Amount { count, bytes: count * 77 });
    }
}
