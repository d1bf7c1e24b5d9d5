//! Programs with other projects' allocators. `scripts/setup-allocators` fills these folders of
//! `target/tools`:
//!
//! | Folder | Holds |
//! |---|---|
//! | `tcmalloc` | Debian's `libtcmalloc_minimal.a`, and `include` |
//! | `mimalloc2`, `mimalloc3` | `mimalloc.o` and `libmimalloc.so`, which replace `malloc`, and `include` |
//! | `mimalloc-layouts` | Other versions and secure builds of mimalloc, such as `lib3.7.3-secure.so` |
//! | `crates` | The crates tikv-jemallocator and mimalloc, their C libraries, and jemalloc's `include` |
//! | `redis-server`, `valkey-server` | That program, with its bundled jemalloc |
//! | `meilisearch` | That program, with mimalloc 2.1 |

use std::env::consts::ARCH;
use std::path::Path;

use super::{Scratch, allocator, have, tool};

/// One build of an allocator, and the way in which a program gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    Glibc,
    /// Debian's. Like all down to `TcmallocStatic`, it replaces `malloc` and `operator new`.
    JemallocShared,
    JemallocStatic,
    Mimalloc2Shared,
    Mimalloc2Static,
    Mimalloc3Shared,
    Mimalloc3Static,
    TcmallocShared,
    TcmallocStatic,
    /// tikv-jemallocator's, linked in beside glibc's. Its names start with `_rjem_`, and its
    /// header leads the plain names `je_mallocx` and so on to them.
    JemallocCrate,
    /// The mimalloc crate's version 3, linked in beside glibc's.
    MimallocCrate,
}

impl Build {
    /// The flags that give a C or C++ program this allocator and its header; skips if it is missing.
    pub fn flags(self) -> Option<Vec<String>> {
        let (library, headers) = match self {
            Self::Glibc => return Some(Vec::new()),
            Self::JemallocShared => (allocator("jemalloc")?, None),
            Self::JemallocStatic => {
                let archive = format!("/usr/lib/{ARCH}-linux-gnu/libjemalloc_pic.a");
                (Some(archive).filter(|it| have(it))?, None)
            }
            Self::Mimalloc2Shared => (tool("mimalloc2/libmimalloc.so")?, Some("mimalloc2")),
            Self::Mimalloc2Static => (tool("mimalloc2/mimalloc.o")?, Some("mimalloc2")),
            Self::Mimalloc3Shared => (tool("mimalloc3/libmimalloc.so")?, Some("mimalloc3")),
            Self::Mimalloc3Static => (tool("mimalloc3/mimalloc.o")?, Some("mimalloc3")),
            Self::TcmallocShared => (allocator("tcmalloc_minimal")?, Some("tcmalloc")),
            Self::TcmallocStatic => (tool("tcmalloc/libtcmalloc_minimal.a")?, Some("tcmalloc")),
            Self::JemallocCrate => (tool("crates/libjemalloc.a")?, Some("crates")),
            Self::MimallocCrate => (tool("crates/libmimalloc.a")?, Some("mimalloc3")),
        };
        let mut flags = vec!["-Wl,--push-state,--no-as-needed".into(), library];
        flags.extend(["-Wl,--pop-state,--as-needed", "-lstdc++", "-lm"].map(String::from));
        if let Some(name) = headers {
            flags.push(format!("-I{}/include", folder(name)?));
        }
        Some(flags)
    }
}

fn folder(name: &str) -> Option<String> {
    Some(Path::new(&tool(&format!("{name}/version"))?).parent()?.display().to_string())
}

impl Scratch {
    /// Like [`Self::compile`], with an allocator; skips if it is missing. The program is named after
    /// the file and the build. A Rust program gets the crate `tikv_jemallocator` and `--cfg jemalloc`,
    /// or the crate `mimalloc` and `--cfg mimalloc`, and must make that its global allocator. With
    /// any other build it gets the library alone.
    #[track_caller]
    pub fn compile_with(&self, build: Build, source: &str, flags: &[&str]) -> Option<String> {
        let of_crate = |name: &str, setting: &str| {
            let folder = folder("crates")?;
            let library = format!("--extern={name}={folder}/lib{name}.rlib");
            Some(vec![library, format!("-Ldependency={folder}"), format!("--cfg={setting}")])
        };
        let own = match (source.ends_with(".rs"), build) {
            (true, Build::JemallocCrate) => of_crate("tikv_jemallocator", "jemalloc")?,
            (true, Build::MimallocCrate) => of_crate("mimalloc", "mimalloc")?,
            (true, _) => {
                let flags = build.flags()?.into_iter().chain(["-lc".into()]);
                flags.map(|flag| format!("-Clink-arg={flag}")).collect()
            }
            (false, _) => build.flags()?,
        };
        let flags = Vec::from_iter(flags.iter().copied().chain(own.iter().map(String::as_str)));
        let stem = Path::new(source).file_stem().unwrap().display();
        Some(self.compile_as(&format!("{stem}-{build:?}"), source, &flags))
    }
}

/// The path of `redis-server`, `valkey-server` or `meilisearch`; skips if it is missing.
pub fn server(name: &str) -> Option<String> {
    tool(&format!("{name}/{name}"))
}
