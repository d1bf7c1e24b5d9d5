//! The part of the analysis that depends on no query: names for frames, and sites.
//!
//! `calls` turns addresses into lines of source, and `provenance` says whose each line is: the
//! application's, a dependency's or the runtime's. For that, `programs` finds the executables,
//! `libraries` judges modules by where they are `installed`, `scripts` knows interpreters, and `roles`
//! knows the runtime by name. The user's `corrections` have the last word.
//!
//! `finder` picks the site of each origin from its `own_calls`, passing over `wrappers` and shared
//! `helpers`. A `profile` holds the results.

pub mod calls;
pub mod corrections;
pub mod finder;
mod helpers;
mod installed;
mod libraries;
mod own_calls;
pub mod profile;
mod programs;
mod provenance;
pub mod roles;
mod scripts;
pub mod short_names;
mod wrappers;
