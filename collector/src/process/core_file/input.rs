//! Opens a core for reading at any offset. One that is compressed, or comes through a pipe, is first
//! written to a file that has no name.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::elf::ELFMAG;

/// How much is unpacked at a time. A piece of zeros takes no room on the disk.
const PIECE: usize = 64 << 10;
/// `/tmp` is often memory.
const FOLDER: &str = "/var/tmp";

pub fn open(path: &Path) -> Result<File> {
    let file = File::open(path)?;
    let mut head = Vec::new();
    (&file).take(16).read_to_end(&mut head)?;
    let whole = BufReader::new(head.chain(&file));
    match head[..] {
        [] => bail!("it is empty; the program needs a limit such as `ulimit -c unlimited`"),
        _ if head.starts_with(&ELFMAG) && file.metadata()?.is_file() => Ok(file),
        _ if head.starts_with(&ELFMAG) => store(whole),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => store(zstd::Decoder::with_buffer(whole)?),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => store(lzma_rust2::XzReader::new(whole, true)),
        [0x1f, 0x8b, ..] => store(flate2::bufread::MultiGzDecoder::new(whole)),
        [0x04, 0x22, 0x4d, 0x18, ..] => {
            bail!(
                "it is compressed with LZ4; unpack it with `coredumpctl dump -o FILE` or `lz4 -d`"
            )
        }
        _ if head.starts_with(b"ProblemType: ") => bail!(
            "it is a report of apport; `apport-unpack REPORT FOLDER` puts its core into \
             FOLDER/CoreDump"
        ),
        _ => bail!("it is not a core file"),
    }
}

/// Keeps what comes before a cut. Other damage may show only in a checksum at the end, so then no
/// byte can be trusted.
fn store(mut input: impl Read) -> Result<File> {
    let in_usual_folder =
        std::env::var_os("TMPDIR").is_none().then(|| tempfile::tempfile_in(FOLDER));
    let advice = "can't unpack it; set TMPDIR to a folder with room for it";
    let file = in_usual_folder.and_then(io::Result::ok).map_or_else(tempfile::tempfile, Ok);
    let (file, mut piece, mut length) = (file.context(advice)?, Vec::new(), 0);
    loop {
        piece.clear();
        let read = input.by_ref().take(PIECE as u64).read_to_end(&mut piece);
        if length == 0 && !piece.starts_with(&ELFMAG) {
            read.context("can't unpack it")?;
            bail!("what it has compressed is not a core file");
        }
        if piece.iter().any(|&byte| byte != 0) {
            file.write_all_at(&piece, length).context(advice)?;
        }
        length += piece.len() as u64;
        let is_cut = read.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::UnexpectedEof);
        if !is_cut {
            read.context("its compression is damaged")?;
        }
        if is_cut || piece.len() < PIECE {
            ensure!(file.set_len(length).is_ok(), advice);
            return Ok(file);
        }
    }
}
