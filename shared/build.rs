//! Sets `SOURCE_HASH`, a checksum of all that lies in `src`.

use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hash = crc32fast::Hasher::new();
    add(Path::new("src"), &mut hash)?;
    println!("cargo::rustc-env=SOURCE_HASH={:08x}", hash.finalize());
    println!("cargo::rerun-if-changed=src");
    Ok(())
}

fn add(folder: &Path, hash: &mut crc32fast::Hasher) -> io::Result<()> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            add(&path, hash)?;
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            hash.update(&fs::read(path)?);
        }
    }
    Ok(())
}
