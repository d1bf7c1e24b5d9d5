//! One HTML file that shows a trace, and needs nothing else.
//!
//! The page's own code is in `page/`. All that comes from the traced program reaches it as
//! compressed JSON in base64, so no name can be taken for markup.
//!
//! The file has several `parts`, and the page shows one at a time: the `data` of the whole
//! selection, of one of its `processes`, or of the baseline of a `comparison`. `sites`, `tree`,
//! `graphs` and `holders` are pieces of that data, which all refer to its `names`. `wording` and
//! `commands` have its sentences and the options of the commands that it suggests.

mod browser;
mod commands;
mod comparison;
mod data;
mod embed;
mod graphs;
mod holders;
mod names;
mod parts;
mod processes;
mod sites;
mod subject;
mod tree;
mod units;
mod wording;

use std::io::Write;

use anyhow::Result;
pub use browser::open_in_browser;
pub use subject::Subject;

pub fn write_page(
    subject: Subject,
    baseline: Option<Subject>,
    output: &mut dyn Write,
) -> Result<()> {
    let subjects = || [subject].into_iter().chain(baseline).map(|it| it.selection);
    subjects().try_for_each(|it| it.profile.check_stack_volume())?;
    // A command finds both traces by their names only if they lie in one folder.
    let parts =
        match baseline.is_some_and(|it| it.trace_path.parent() != subject.trace_path.parent()) {
            true => parts::pack(subject, baseline)?,
            false => parts::pack(subject.in_its_folder(), baseline.map(Subject::in_its_folder))?,
        };
    subjects().try_for_each(|it| it.checked(()))?;
    embed::write(&parts, output)
}
