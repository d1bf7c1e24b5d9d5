//! `heaptrace retainers`

use anyhow::Result;
use clap::Args;

use super::arguments::{Reading, values};
use super::output::{print_json, print_page};
use crate::analysis::{Moment, Selection};
use crate::present::report::heap::{intro, json, retainers};
use crate::present::report::places::argument;
use crate::present::terminal::{Page, quoted, units};
use crate::system::progress::Progress;

#[derive(Args)]
pub struct Retainers {
    /// How many holders, or paths to a site, to list
    #[arg(long, value_name = "N", default_value = "6", value_parser = values::whole::<usize>)]
    top: usize,
    /// Print JSON, with every holder
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
    /// Show the paths to the blocks of one site: its number, or else a function or FILE:LINE
    site: Option<String>,
}

impl Retainers {
    pub fn run(self) -> Result<()> {
        self.reading.with(|selection| {
            let graphs = selection.graphs()?;
            let site = self.site.as_deref().map(|text| selection.find(text)).transpose()?;
            let site = site.map(|it| it.site);
            let progress = Progress::new("searching the heap graph");
            let found = graphs.holders(site, true)?;
            drop(progress);
            if self.json {
                return print_json(selection, json::retainers(&graphs, site, &found));
            }
            let mut page = Page::stdout();
            intro::header(&mut page, &graphs);
            if let Some(site) = site {
                retainers::of_site(&mut page, &graphs, site, &found, self.top);
            } else if let Some(site) = retainers::overview(&mut page, &graphs, &found, self.top) {
                let rest =
                    format!("{} {}", argument(selection.profile, site), same_moment(selection));
                page.suggest("retainers", &self.reading.trace, &rest);
            }
            print_page(selection, page)
        })
    }
}

fn same_moment(selection: &Selection) -> String {
    match &selection.query.at {
        Moment::End => String::new(),
        Moment::Peak => "--at peak".into(),
        Moment::Time(time) => format!("--at {}", units::time(time.0)),
        Moment::Snapshot(name) => format!("--at {}", quoted(name)),
    }
}
