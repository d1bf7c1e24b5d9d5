//! `heaptrace show`

use std::borrow::Cow;

use anyhow::{Result, bail};
use clap::Args;

use super::arguments::{Reading, values};
use super::output::{print_json, print_page};
use crate::analysis::Selection;
use crate::present::report::show::Details;
use crate::present::terminal::{Page, units};
use crate::system::progress::Progress;
use crate::trace::Pseudo;

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    reading: Reading,
    /// A site's number in the report, or any function or FILE:LINE in a stack
    site: String,
    /// How many stacks to show
    #[arg(long, value_name = "N", default_value = "3", value_parser = values::whole::<usize>)]
    top: usize,
    /// Show whole stacks, with all frames of dependencies and the standard libraries
    #[arg(long)]
    all_frames: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self) -> Result<()> {
        self.reading.with(|selection| {
            let progress = Progress::new("analysing");
            selection.profile.check_stack_volume()?;
            self.refuse_earlier_memory(selection)?;
            let shown =
                if self.json { Cow::Borrowed(selection) } else { selection.of_last_processes() };
            let details = Details::new(&shown, shown.find(&self.site)?)?;
            drop(progress);
            if self.json {
                return print_json(selection, details.json(self.top));
            }
            let mut page = Page::stdout();
            details.write(&mut page, self.top, self.all_frames);
            print_page(selection, page)
        })
    }

    /// The memory from before an attach is site 0 in JSON, but a real site
    /// only once a heap graph holds its blocks.
    fn refuse_earlier_memory(&self, selection: &Selection) -> Result<()> {
        let Some((bytes, _)) = selection.earlier() else { return Ok(()) };
        let (name, asked) = (Pseudo::AllocatedBeforeCollection.name(), self.site.trim());
        if ["0", "#0"].contains(&asked) || (asked == name && selection.find(name).is_err()) {
            bail!(
                "{name} is {} from before the attach, with no stack or history; after `heaptrace \
                 snapshot PID --graph`, `heaptrace retainers TRACE {name}` shows who holds it",
                units::bytes(bytes)
            );
        }
        Ok(())
    }
}
