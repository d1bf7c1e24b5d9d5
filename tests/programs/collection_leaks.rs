//! Rust collections, of which some are held by statics and some are lost in various ways.
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, LinkedList};
use std::hint::black_box;
use std::rc::Rc;
use std::sync::{Mutex, OnceLock};

static INDEX: Mutex<BTreeMap<u32, String>> = Mutex::new(BTreeMap::new());
static GROUPS: OnceLock<HashMap<u32, Vec<Box<[u8]>>>> = OnceLock::new();

struct Peer {
    other: RefCell<Option<Rc<Peer>>>,
    _name: String,
}

#[inline(never)]
fn keep() {
    for key in 0..3000 {
        INDEX.lock().unwrap().insert(key, "i".repeat(300));
    }
    let group = |key| (key, (0..10).map(|_| vec![1; 64].into()).collect());
    GROUPS.get_or_init(|| (0..200).map(group).collect());
}

#[inline(never)]
fn lose_by_rc() {
    let peer = |other| Rc::new(Peer { other: RefCell::new(other), _name: "p".repeat(99) });
    let first = black_box(peer(None));
    *first.other.borrow_mut() = Some(peer(Some(first.clone())));
}

#[inline(never)]
fn lose_by_forget() {
    let map: HashMap<u32, String> = (0..50).map(|key| (key, "f".repeat(70))).collect();
    let list: LinkedList<u64> = (0..30).collect();
    std::mem::forget(black_box((map, list)));
}

fn main() {
    keep();
    (0..20).for_each(|_| lose_by_rc());
    lose_by_forget();
}
