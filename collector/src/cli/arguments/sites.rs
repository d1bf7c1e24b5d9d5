//! The options that correct the choice of sites, for the commands that read and those that record.

use clap::Args;

use crate::analysis::{Corrections, Pattern, Profile};
use crate::cli::tell;
use crate::trace::Trace;

const HEADING: &str = "Sites";

#[derive(Args, Clone)]
pub struct SiteArgs {
    /// Count this package, library, function or source folder as your code; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Pattern::new, help_heading = HEADING)]
    own: Vec<Pattern>,
    /// Count this as a dependency, so that its callers are the sites; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Pattern::new, help_heading = HEADING)]
    skip: Vec<Pattern>,
}

impl SiteArgs {
    pub fn corrections(&self) -> Corrections {
        Corrections { own: self.own.clone(), skip: self.skip.clone() }
    }

    /// Also tells of the names that match nothing.
    pub fn profile<'t>(&self, trace: &'t Trace) -> Profile<'t> {
        let profile = Profile::corrected(trace, &self.corrections());
        for name in &profile.unmatched {
            tell(&format!(
                "no stack has a package, function or path '{name}'; `report --by package` lists \
                 the packages"
            ));
        }
        profile
    }
}
