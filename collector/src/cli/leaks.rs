//! `heaptrace leaks`

use anyhow::Result;
use clap::Args;

use super::arguments::{Reading, values};
use super::output::{print_json, print_page};
use crate::present::report::heap::{intro, json, leaks};
use crate::present::report::places::argument;
use crate::present::terminal::Page;
use crate::system::progress::Progress;

#[derive(Args)]
pub struct Leaks {
    /// How many leaks to list
    #[arg(long, value_name = "N", default_value = "10", value_parser = values::whole::<usize>)]
    top: usize,
    /// Print JSON, with every leak
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Leaks {
    pub fn run(self) -> Result<()> {
        self.reading.with(|selection| {
            let graphs = selection.graphs()?;
            let progress = Progress::new("searching the heap graph");
            let found = graphs.leaks()?;
            drop(progress);
            if self.json {
                return print_json(selection, json::leaks(&graphs, &found));
            }
            let mut page = Page::stdout();
            intro::header(&mut page, &graphs);
            let largest = leaks::write(&mut page, &graphs, &found, self.top);
            // `show` knows nothing of blocks that are older than the recording.
            match largest.filter(|&id| selection.site_sums().iter().any(|it| it.0 == id)) {
                Some(site) => {
                    page.suggest("show", &self.reading.trace, argument(selection.profile, site))
                }
                None => page.suggest("retainers", &self.reading.trace, ""),
            }
            print_page(selection, page)
        })
    }
}
