//! Masks the passwords and tokens in a command line, before it goes into a trace.
//!
//! A secret is known by what stands before it, never by its own content. Masking again changes nothing.
//!
//! | Module | Job |
//! |---|---|
//! | `names` | Which options, variables and headers hold a secret |
//! | `programs` | Options that hold one only in some programs, such as `mysql -p` |
//! | `inside` | Secrets within one word: `name=value`, headers, JSON and URLs |
//! | `shell` | Splits a word that is a command line itself: a script, or a process title |

mod inside;
mod mask;
mod names;
mod programs;
mod shell;
#[cfg(test)]
mod tests;

pub use mask::{mask_command, mask_text};

/// Bytes of one word.
type ByteRange = std::ops::Range<usize>;
