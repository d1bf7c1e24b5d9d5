//! The part of the analysis that depends on no query: names for frames, and sites.
//!
//! `calls` turns addresses into lines of source, and `roles` tells the user's own from the runtime's.
//! `finder` picks the site of each origin from its `own_calls`, passing over shared `helpers`.
//! A `profile` holds the results.

pub mod calls;
pub mod finder;
mod helpers;
mod own_calls;
pub mod profile;
pub mod roles;
pub mod short_names;
