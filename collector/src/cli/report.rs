//! `heaptrace report`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::reading::Reading;
use super::values;
use crate::analysis::{Grouping, Selection};
use crate::output::{self, Page, Progress, Screen};
use crate::report::{self, header, json};

const SITES: usize = 5;
const GROUPS: usize = 30;

#[derive(Args)]
pub struct Report {
    /// What to add the blocks up by
    #[arg(long, value_enum, value_name = "GROUP", default_value_t, ignore_case = true)]
    by: Grouping,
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
    pub fn run(self) -> Result<ExitCode> {
        self.reading.with(|selection| match self.json {
            true => output::print_json(&json::Report::new(selection, self.by)),
            false => output::print(&self.text(selection)?),
        })?;
        Ok(ExitCode::SUCCESS)
    }

    fn text(&self, selection: &Selection) -> Result<String> {
        let _progress = Progress::new("analysing");
        let mut page = Page::new(Screen::stdout());
        header::write(&mut page, selection);
        if self.by != Grouping::Site {
            report::groups(&mut page, selection, self.by, self.top.unwrap_or(GROUPS));
        } else if let Some(site) = report::sections(&mut page, selection, self.top.unwrap_or(SITES))
        {
            report::suggest(&mut page, "show", &self.reading.trace, &site.number().to_string());
        }
        Ok(page.finish())
    }
}
