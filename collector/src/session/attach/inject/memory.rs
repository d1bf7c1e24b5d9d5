//! Another process's address space. Whatever is read from it may be garbage.

use std::fs::File;
use std::io::{self, IoSlice};

use std::os::unix::fs::FileExt;

use nix::sys::uio::{RemoteIoVec, process_vm_writev};
use nix::unistd::Pid;
use object::pod::{Pod, slice_from_bytes};

use crate::process::maps::{Mapping, mappings};
use crate::session::attach::Process;

/// It stays tied to one program: after an `exec`, every access fails.
pub struct Memory {
    pub file: File,
    pub mappings: Vec<Mapping>,
}

/// No table that we read is nearly as long.
const MAX_READ: usize = 1 << 20;

impl Memory {
    pub fn open(process: Process) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(process.path("mem"))?;
        Ok(Self { file, mappings: mappings(process.live_id())? })
    }

    pub fn mapping(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.range.contains(&address))
    }

    pub fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.file.read_exact_at(bytes, address).ok()
    }

    pub fn array<T: Pod>(&self, address: u64, count: usize) -> Option<Vec<T>> {
        let length = count.checked_mul(size_of::<T>()).filter(|&length| length <= MAX_READ)?;
        // Words, for their alignment.
        let mut words = vec![0u64; length.div_ceil(8)];
        let bytes = &mut object::pod::bytes_of_slice_mut(&mut words)[..length];
        self.fill(address, bytes)?;
        Some(slice_from_bytes(bytes, count).ok()?.0.to_vec())
    }

    pub fn read<T: Pod>(&self, address: u64) -> Option<T> {
        self.array(address, 1)?.pop()
    }

    /// Fails where a write by the thread `id` itself would.
    pub fn write_as_owner(id: u32, address: u64, bytes: &[u8]) -> io::Result<()> {
        let place = RemoteIoVec { base: address as usize, len: bytes.len() };
        let written =
            process_vm_writev(Pid::from_raw(id as i32), &[IoSlice::new(bytes)], &[place])?;
        if written == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }
}
