//! Edges turned round.

pub struct Predecessors {
    starts: Vec<u32>,
    sources: Vec<u32>,
}

impl Predecessors {
    /// `edges` gives the same pairs of source and target each time. Targets are below `count`.
    pub fn new<I: Iterator<Item = (u32, u32)>>(count: usize, edges: impl Fn() -> I) -> Self {
        let mut starts = vec![0u32; count + 1];
        edges().for_each(|(_, to)| starts[to as usize] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut sources = vec![0; total as usize];
        edges().for_each(|(from, to)| {
            starts[to as usize] -= 1;
            sources[starts[to as usize] as usize] = from;
        });
        Self { starts, sources }
    }

    pub fn of(&self, to: u32) -> &[u32] {
        &self.sources[self.starts[to as usize] as usize..self.starts[to as usize + 1] as usize]
    }
}
