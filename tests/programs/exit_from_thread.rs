//! The usual shutdown of a Rust service. `exit` unmaps the main thread's alternate signal stack, so
//! any signal for that thread would be fatal.

fn main() {
    let _ = std::thread::spawn(|| {
        std::hint::black_box(vec![1u8; 20 << 20]);
        let _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(0)
    })
    .join();
}
