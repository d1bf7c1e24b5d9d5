//! The profiles that wait for the server, and when to try them again or give them up.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const PROFILE_LIMIT: usize = 8;
const BYTE_LIMIT: usize = 32 << 20;
/// The pause before each retry of a profile.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];

pub struct Upload {
    /// Unix seconds.
    pub from: u64,
    pub until: u64,
    pub body: Vec<u8>,
}

#[derive(Default)]
pub struct Queue {
    uploads: VecDeque<Upload>,
    /// How often the first one has failed, and when it is tried again.
    failures: usize,
    pub retry_at: Option<Instant>,
}

impl Queue {
    /// Drops the oldest profiles if too many wait.
    pub fn add(&mut self, upload: Upload) {
        self.uploads.push_back(upload);
        while self.uploads.len() > PROFILE_LIMIT
            || (self.uploads.len() > 1
                && self.uploads.iter().map(|it| it.body.len()).sum::<usize>() > BYTE_LIMIT)
        {
            self.remove_first();
        }
    }

    pub fn first(&self) -> Option<&Upload> {
        self.uploads.front()
    }

    pub fn remove_first(&mut self) {
        self.uploads.pop_front();
        (self.failures, self.retry_at) = (0, None);
    }

    /// Sets the time of the first one's next try, or gives it up and returns false.
    pub fn retry_first(&mut self) -> bool {
        self.retry_at = PAUSES.get(self.failures).map(|&pause| Instant::now() + pause);
        self.failures += 1;
        if self.retry_at.is_none() {
            self.remove_first();
        }
        self.retry_at.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(count: u64, bytes: usize) -> Queue {
        let mut queue = Queue::default();
        (0..count).for_each(|from| queue.add(Upload { from, until: 0, body: vec![0; bytes] }));
        queue
    }

    #[test]
    fn the_newest_profiles_are_kept() {
        assert_eq!(filled(100, 1).first().unwrap().from, 92);
        assert_eq!(filled(5, 12 << 20).first().unwrap().from, 3);
        assert_eq!(filled(2, 40 << 20).first().unwrap().from, 1);
    }

    #[test]
    fn a_profile_is_tried_four_times() {
        let mut queue = filled(2, 1);
        assert_eq!([(); 4].map(|()| queue.retry_first()), [true, true, true, false]);
        assert_eq!((queue.first().unwrap().from, queue.retry_at), (1, None));
    }
}
