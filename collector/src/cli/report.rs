//! `heaptrace report`

use anyhow::Result;
use clap::Args;

use super::arguments::{Reading, values};
use super::output::{print_json, print_page};
use crate::analysis::{Direction, Grouping, Metric, Selection};
use crate::present::report::{self, header, places};
use crate::present::terminal::Page;
use crate::system::progress::Progress;

const ROWS: usize = 30;

#[derive(Args)]
pub struct Report {
    /// What to add the blocks up by
    #[arg(long, value_enum, value_name = "GROUP", default_value_t, ignore_case = true)]
    by: Grouping,
    /// Show a tree of calls, from `main` or from the lines that allocate
    #[arg(long, value_enum, value_name = "DIRECTION", ignore_case = true)]
    #[arg(conflicts_with_all = ["by", "json"])]
    tree: Option<Direction>,
    /// What the tree measures [default: live-bytes]
    #[arg(long, value_enum, requires = "tree", ignore_case = true)]
    metric: Option<Metric>,
    /// Split the resident size into heap, free memory, mappings and the rest
    #[arg(long, conflicts_with = "tree")]
    resident: bool,
    /// Rows in each list [default: 5 sites, 30 of anything else]
    #[arg(long, value_name = "N", value_parser = values::whole::<usize>)]
    top: Option<usize>,
    /// Print JSON, with every site
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Report {
    pub fn run(self) -> Result<()> {
        self.reading.with(|selection| match self.json {
            true => print_json(selection, report::json_report(selection, self.by, self.resident)?),
            false => print_page(selection, self.text(selection)?),
        })
    }

    fn text(&self, selection: &Selection) -> Result<Page> {
        let _progress = Progress::new("analysing");
        let mut page = Page::stdout();
        let (every_process, last) = (selection, selection.of_last_processes());
        header::write(&mut page, &last);
        let selection = if self.by == Grouping::Process { every_process } else { &last };
        let rows = self.top.unwrap_or(ROWS);
        let mut next = None;
        if self.resident {
            next = report::resident::write(&mut page, selection, self.top.unwrap_or(5));
        } else if let Some(direction) = self.tree {
            let metric = self.metric.unwrap_or(Metric::LiveBytes);
            report::tree(&mut page, selection, direction, metric, rows)?;
        } else if self.by != Grouping::Site {
            report::groups::write(&mut page, selection, self.by, rows)?;
        } else if selection.trace.inspection.is_some() {
            next = report::inspection::write(&mut page, selection, self.top)?;
        } else {
            next = report::sections(&mut page, selection, self.top);
        }
        if let Some(site) = next {
            page.suggest("show", &self.reading.trace, places::argument(selection.profile, site));
        }
        Ok(page)
    }
}
