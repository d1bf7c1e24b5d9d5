//! Rust functions of each kind, which make 2, 3 and 4 blocks.
use std::hint::black_box;

mod shop {
    use std::hint::black_box;

    pub struct Shelf<T>(pub T);

    pub trait Restock {
        fn restock(&self);
    }

    impl<T: Copy> Restock for Shelf<T> {
        #[inline(never)]
        fn restock(&self) {
            for _ in 0..2 {
                black_box(Box::new(self.0));
            }
        }
    }

    #[inline(always)]
    pub fn wrap(count: usize) {
        for _ in 0..count {
            black_box(Box::new(count));
        }
    }
}

fn main() {
    shop::Restock::restock(&shop::Shelf(1u32));
    shop::wrap(3);
    let sell = || shop::wrap(4);
    black_box(&sell as &dyn Fn())();
}
