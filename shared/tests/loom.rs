//! Every interleaving of a producer and a consumer on a tiny ring.
#![cfg(loom)]

use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::ring::{AtomicU64, Consumer, Control, Producer, Ring};
use loom::sync::Arc;
use loom::thread;

const CAPACITY: u64 = 4;
/// The second event runs into the slack, and the third reuses the first one's words.
const EVENTS: [&[u64]; 3] = [&[11, 12, 13], &[21, 22], &[31, 32]];

fn ring(memory: &(Control, Vec<AtomicU64>)) -> Ring<'_> {
    Ring { control: &memory.0, words: &memory.1, capacity: CAPACITY }
}

#[test]
fn events_arrive_whole_and_in_order() {
    loom::model(|| {
        let words = (0..CAPACITY + 3).map(|_| AtomicU64::new(0)).collect();
        let memory = Arc::new((Control::default(), words));
        let shared = memory.clone();
        let writer = thread::spawn(move || {
            let mut producer = Producer::new(ring(&shared));
            for event in EVENTS {
                while !producer.has_room(event.len()) {
                    producer.refresh(event.len());
                    thread::yield_now();
                }
                producer.push(event.len(), |words| {
                    words.iter().zip(event).for_each(|(word, value)| word.store(*value, Relaxed));
                });
            }
        });
        let mut consumer = Consumer::new(ring(&memory));
        for event in EVENTS {
            while consumer.refresh().map(|()| consumer.backlog()).unwrap() == 0 {
                thread::yield_now();
            }
            let seen = consumer.unread()[..event.len()].iter().map(|word| word.load(Relaxed));
            assert_eq!(seen.collect::<Vec<_>>(), event);
            consumer.advance(event.len());
            consumer.release();
        }
        writer.join().unwrap();
    });
}
