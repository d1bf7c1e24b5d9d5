//! A process's mappings.

use std::ops::Range;
use std::sync::LazyLock;
use std::{fs, io};

use nix::unistd::{SysconfVar, sysconf};

use super::procfs;

/// The name of the memory that a process shares with its collector starts so.
const RINGS: &str = "/memfd:heaptrace:";

pub fn page_size() -> u64 {
    static SIZE: LazyLock<u64> =
        LazyLock::new(|| sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64);
    *SIZE
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    pub file_offset: u64,
    pub inode: u64,
    /// A path, a word in brackets such as `[heap]`, or nothing.
    pub name: String,
}

/// In the order of their addresses.
pub fn mappings(tid: u32) -> io::Result<Vec<Mapping>> {
    let text = fs::read(procfs::path(tid, "maps"))?;
    Ok(String::from_utf8_lossy(&text).lines().filter_map(Mapping::parse).collect())
}

/// `mappings` are in the order of their addresses.
pub fn mapping_at(mappings: &[Mapping], address: u64) -> Option<&Mapping> {
    let mapping = mappings.get(mappings.partition_point(|it| it.range.end <= address))?;
    mapping.range.contains(&address).then_some(mapping)
}

/// How much of `range` lies in none of the sorted `mappings`.
pub fn unmapped_bytes(mappings: &[Mapping], &Range { start, end }: &Range<u64>) -> u64 {
    let later = &mappings[mappings.partition_point(|it| it.range.end <= start)..];
    let inside = later.iter().map(|it| &it.range).take_while(|it| it.start < end);
    end - start - inside.map(|it| it.end.min(end) - it.start.max(start)).sum::<u64>()
}

impl Mapping {
    pub fn parse(line: &str) -> Option<Self> {
        let number = |text: &str| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let rights = fields.next()?;
        Some(Self {
            range: number(start)?..number(end)?,
            readable: rights.contains('r'),
            writable: rights.contains('w'),
            executable: rights.contains('x'),
            shared: rights.contains('s'),
            file_offset: number(fields.next()?)?,
            inode: fields.nth(1)?.parse().ok()?,
            name: fields.next().unwrap_or_default().trim_start().to_owned(),
        })
    }

    pub fn is_anonymous(&self) -> bool {
        self.name.is_empty() || self.name.starts_with("[anon")
    }

    pub fn is_rings(&self) -> bool {
        self.name.starts_with(RINGS)
    }

    /// Whether its file is only memory, as that of shared memory is.
    pub fn is_in_memory(&self) -> bool {
        let prefixes = ["/dev/zero", "/dev/shm/", "/memfd:", "/SYSV", "/anon_hugepage"];
        prefixes.iter().any(|it| self.name.starts_with(it))
    }

    /// Whether the program may keep pointers here. Devices and shared files are left alone.
    pub fn may_hold_pointers(&self) -> bool {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| self.name.starts_with(it));
        let ordinary = self.is_anonymous() || self.is_in_memory() || starts(&["[heap]", "[stack"]);
        let private_file = !self.shared && starts(&["/"]) && !starts(&["/dev/"]);
        self.readable && !self.is_rings() && (ordinary || private_file)
    }
}
