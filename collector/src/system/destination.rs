//! Standard output, which may be a closed pipe, and files, which appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use super::content::Content;
use super::progress::Progress;
use super::signals::without_signals;

const BUFFER: usize = 64 << 10;

pub fn print(text: &str) -> Result<()> {
    write_to(None, |output| Ok(output.write_all(text.as_bytes())?))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    write_to(None, |output| {
        serde_json::to_writer_pretty(&mut *output, value).map_err(io::Error::from)?;
        Ok(writeln!(output)?)
    })
}

/// Writes to a file, or to standard output for `None` or `-`.
///
/// A file replaces its old version only once it is whole. A reader that leaves early is no error.
/// A file that is no page or export is refused.
pub fn write_to(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    write_content(Content::Export, path, write)
}

/// The same for a trace, which replaces only a finished trace.
pub fn write_trace_to(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    write_content(Content::Trace, Some(path), write)
}

/// Whether the path stands for a file that the user has opened, and so emptied if they wished to.
pub fn is_descriptor(path: &Path) -> bool {
    let in_proc = path.starts_with("/proc") && path.parent().is_some_and(|it| it.ends_with("fd"));
    in_proc || ["/dev/fd", "/dev/stdout", "/dev/stderr"].iter().any(|it| path.starts_with(it))
}

fn write_content(
    content: Content,
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let Some(path) = path.filter(|path| path.as_os_str() != "-") else {
        return to_stream(io::stdout().lock(), write).context("can't write the output");
    };
    let failure = || format!("can't write {}", path.display());
    if !is_descriptor(path) {
        content.check_replaces(path).with_context(failure)?;
    }
    let result = if fs::metadata(path).is_ok_and(|it| !it.is_file()) || is_descriptor(path) {
        let stream = File::options().append(true).open(path);
        stream.map_err(Into::into).and_then(|stream| to_stream(stream, write))
    } else {
        to_file(&fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()), write)
    };
    result.with_context(failure)
}

fn to_stream(stream: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER, stream);
    match write(&mut output).and_then(|()| Ok(output.flush()?)) {
        Err(error) if error.chain().any(is_closed_pipe) => Ok(()),
        result => result,
    }
}

fn is_closed_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    let json = error.downcast_ref().and_then(serde_json::Error::io_error_kind);
    json.or(error.downcast_ref().map(io::Error::kind)) == Some(ErrorKind::BrokenPipe)
}

/// Writes to a file without a name first, so that nothing is left behind if the process is killed.
fn to_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = BufWriter::with_capacity(BUFFER, tempfile::tempfile_in(folder)?);
    let _progress = Progress::new("writing");
    write(&mut draft)?;
    let mut draft = draft.into_inner().map_err(io::IntoInnerError::into_error)?;
    draft.rewind()?;
    without_signals(|| {
        let mode = fs::metadata(path).map_or(Permissions::from_mode(0o666), |it| it.permissions());
        let mut named = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        io::copy(&mut draft, named.as_file_mut())?;
        named.persist(path).map_err(|failure| failure.error)?;
        Ok(())
    })
}
