//! Old pointers in padding and in a vector's spare capacity. Only `main` holds the cache.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::Mutex;

#[repr(C, align(64))]
struct Padded(u8);
struct Cache {
    rows: Vec<Vec<u8>>,
}

static PADDED: Mutex<Option<Box<Padded>>> = Mutex::new(None);
static EMPTIED: Mutex<Vec<&'static Cache>> = Mutex::new(Vec::new());
static FORGOTTEN: Mutex<Vec<&'static [u8; 7777]>> = Mutex::new(Vec::new());

thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

#[inline(never)]
fn forget_one() {
    FORGOTTEN.lock().unwrap().push(Box::leak(Box::new([1; 7777])));
    black_box(&FORGOTTEN).lock().unwrap().clear();
}

fn main() {
    std::thread::spawn(forget_one).join().unwrap();
    SCRATCH.with_borrow_mut(|it| black_box(it).reserve_exact(5555));
    let rows = (0..256).map(|_| vec![1; 4096]).collect();
    let cache: &'static Cache = Box::leak(Box::new(Cache { rows }));
    let mut padded = Box::new(Padded(1));
    // SAFETY: The third word is inside the block, in its padding.
    unsafe { (&raw mut *padded).cast::<&Cache>().add(2).write_volatile(cache) };
    *PADDED.lock().unwrap() = Some(padded);
    EMPTIED.lock().unwrap().push(cache);
    black_box(&EMPTIED).lock().unwrap().clear();
    black_box((&PADDED, &cache));
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    black_box((&cache, &cache.rows));
}
