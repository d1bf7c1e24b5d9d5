//! Tells by its first bytes whether a file is of a kind that heaptrace writes, and so may be replaced.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use flate2::read::GzDecoder;
use memchr::memmem;

use super::files::is_locked;

/// One line of folded stacks can be this long.
const LONGEST_LINE: u64 = 8 << 20;
const HEAD: u64 = 4096;

/// A file is replaced only by another of its kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Trace,
    Stream,
    /// A page, or an export that is one file.
    Export,
    /// One of the CSV files of an export.
    Sheet,
}

impl Content {
    /// Fails if writing this content to `path` would destroy something else, or a recording.
    pub fn check_replaces(self, path: &Path) -> io::Result<()> {
        self.check_kind(path)?;
        if self == Self::Trace && path.is_file() && File::open(path).is_ok_and(|it| is_locked(&it))
        {
            return Err(io::Error::other("it is still being recorded"));
        }
        Ok(())
    }

    /// Like [`Self::check_replaces`], for a caller that holds the file's lock itself.
    pub fn check_kind(self, path: &Path) -> io::Result<()> {
        let Ok(status) = path.metadata() else { return Ok(()) };
        if status.file_type().is_block_device() {
            return Err(io::Error::other("it is a disk; choose another name"));
        }
        if !status.is_file() || status.len() == 0 {
            return Ok(());
        }
        let what = match Self::of(&File::open(path)?)? {
            Some(old) if old == self => return Ok(()),
            Some(Self::Trace) => "is a trace".to_owned(),
            _ => format!("is not {}", self.name()),
        };
        Err(io::Error::other(format!("it exists and {what}; remove it, or choose another name")))
    }

    /// `None` for what heaptrace does not write.
    fn of(file: &File) -> io::Result<Option<Self>> {
        let mut head = Vec::new();
        file.take(HEAD).read_to_end(&mut head)?;
        let starts = |starts: &[&str]| starts.iter().any(|it| head.starts_with(it.as_bytes()));
        if starts(&["HEAPTRC\n"]) {
            return Ok(Some(Self::Trace));
        }
        if starts(&[r#"{"time_ms":"#]) {
            return Ok(Some(Self::Stream));
        }
        if starts(&["desc: heaptrace", "JOB \"", r#"{"snapshot":{"#])
            || is_page(&head[..])
            || is_pprof(&head)
        {
            return Ok(Some(Self::Export));
        }
        let is_estimates = starts(&["site,name,metric,"]);
        BufReader::new(file.take(LONGEST_LINE)).read_until(b'\n', &mut head)?;
        let text = String::from_utf8_lossy(&head);
        Ok(if is_folded(&text) {
            Some(Self::Export)
        } else {
            (is_estimates || is_sheet(&text)).then_some(Self::Sheet)
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Trace => "a trace",
            Self::Stream => "a stream",
            Self::Export => "a page or an export",
            Self::Sheet => "part of an export",
        }
    }
}

/// Whether it starts as a page of `heaptrace view` does.
pub fn is_page(content: impl Read) -> bool {
    let mut head = Vec::new();
    _ = content.take(HEAD).read_to_end(&mut head);
    memmem::find(&head, br#"<meta name="generator" content="heaptrace""#).is_some()
}

/// A gzipped message that starts with a sample, or with the type of one.
fn is_pprof(head: &[u8]) -> bool {
    let mut start = [0; 4];
    GzDecoder::new(head).read_exact(&mut start).is_ok()
        && matches!(
            start,
            [0x0a, _, 0x08, _] | [0x12, _, 0x0a | 0x12, _] | [0x12, 0x80..=0xff, _, 0x0a]
        )
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Lines of `frame;frame 123`, or of `OutOfContext 123` and its like.
fn is_folded(text: &str) -> bool {
    text.lines().all(|line| line.rsplit_once(' ').is_some_and(|(_, value)| is_number(value)))
        && [";", "OutOfContext", "AllocatedBeforeCollection"].iter().any(|it| text.contains(it))
}

/// Rows that start with an id or a time, and have no heading.
fn is_sheet(text: &str) -> bool {
    text.split_once(',').is_some_and(|(first, _)| is_number(first))
}
