//! Writes the inside of a flat JSON array of numbers, with one line for each row.

use std::io::Write;

use anyhow::Result;

pub struct Rows<'a, W> {
    out: &'a mut W,
    begun: bool,
}

impl<'a, W: Write> Rows<'a, W> {
    pub fn new(out: &'a mut W) -> Self {
        Self { out, begun: false }
    }

    pub fn add<const N: usize>(&mut self, row: [u64; N]) -> Result<()> {
        for number in row {
            if std::mem::replace(&mut self.begun, true) {
                self.out.write_all(b",")?;
            }
            serde_json::to_writer(&mut *self.out, &number).map_err(std::io::Error::from)?;
        }
        Ok(self.out.write_all(b"\n")?)
    }
}
