//! `heaptrace show`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::reading::Reading;
use super::values;
use crate::output::{self, Page, Progress, Screen};
use crate::report::show::Details;

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    reading: Reading,
    /// The site: its number in the report, or else a function or FILE:LINE
    site: String,
    /// How many stacks to show
    #[arg(long, value_name = "N", default_value = "3", value_parser = values::whole::<usize>)]
    top: usize,
    /// Show whole stacks, with the frames of the standard libraries
    #[arg(long)]
    all_frames: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self) -> Result<ExitCode> {
        self.reading.with(|selection| {
            let progress = Progress::new("analysing");
            selection.profile.check_stack_volume()?;
            let details = Details::new(selection, selection.find_site(&self.site)?)?;
            drop(progress);
            if self.json {
                return output::print_json(&details.json(self.top));
            }
            let mut page = Page::new(Screen::stdout());
            details.write(&mut page, self.top, self.all_frames);
            output::print(&page.finish())
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
