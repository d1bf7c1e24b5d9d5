//! Collections of Rust that a static holds at exit.
#![allow(dead_code)]
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

struct Item<const KIND: usize>([u64; 9]);
struct Link {
    next: Option<Box<Link>>,
    name: String,
}
enum Either {
    Left(Box<Item<4>>),
    Right(Box<Item<5>>),
}
trait Job {
    fn size(&self) -> usize;
}
struct Resize(Vec<u16>);
impl Job for Resize {
    fn size(&self) -> usize {
        self.0.len()
    }
}

#[derive(Default)]
struct State {
    hashed: HashMap<String, Arc<Item<0>>>,
    sorted: BTreeMap<u32, Box<Item<1>>>,
    queued: VecDeque<Rc<Item<2>>>,
    slice: Box<[Box<Item<3>>]>,
    either: Vec<Either>,
    jobs: Vec<Box<dyn Job>>,
    list: Option<Box<Link>>,
}
// SAFETY: there is one thread.
unsafe impl Send for State {}

static STATE: Mutex<Option<State>> = Mutex::new(None);

fn main() {
    let mut state = State::default();
    for i in 0..200 {
        state.hashed.insert(i.to_string(), Arc::new(Item([0; 9])));
        state.sorted.insert(i, Box::new(Item([0; 9])));
        state.queued.push_front(Rc::new(Item([0; 9])));
        state.either.push(match i % 4 {
            0 => Either::Left(Box::new(Item([0; 9]))),
            _ => Either::Right(Box::new(Item([0; 9]))),
        });
        state.jobs.push(Box::new(Resize(vec![1; 10])));
        state.list = Some(Box::new(Link { next: state.list.take(), name: i.to_string() }));
    }
    state.slice = (0..200).map(|_| Box::new(Item([0; 9]))).collect();
    *black_box(&STATE).lock().unwrap() = Some(state);
}
