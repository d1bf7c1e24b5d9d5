//! A section of a file, read on demand through a small cache of pages.
//!
//! Nothing is mapped, because a mapped file that someone truncates raises SIGBUS. Nor is a section
//! read whole, because it can hold gigabytes of which a trace needs little.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::{fmt, io};

use gimli::{Error, LittleEndian, Reader, ReaderOffsetId, Result};

const PAGE_SIZE: usize = 8 << 10;
const CACHED_PAGES: usize = 32;
/// A section is searched in pieces of this size.
const PIECE: u64 = 1 << 20;

/// Fills a buffer with the section's bytes from an offset on.
type Fetch = Box<dyn FnMut(usize, &mut [u8]) -> io::Result<()>>;

#[derive(Default)]
struct Page {
    start: usize,
    data: Vec<u8>,
}

struct Cache {
    length: usize,
    fetch: Fetch,
    pages: [Page; CACHED_PAGES],
}

impl Cache {
    /// The bytes from `offset`, which is inside the section, to the end of their page.
    #[inline]
    fn at(&mut self, offset: usize) -> Result<&[u8]> {
        let (slot, start) = (offset / PAGE_SIZE % CACHED_PAGES, offset - offset % PAGE_SIZE);
        if self.pages[slot].start != start || self.pages[slot].data.is_empty() {
            self.load(slot, start)?;
        }
        Ok(&self.pages[slot].data[offset - start..])
    }

    #[cold]
    fn load(&mut self, slot: usize, start: usize) -> Result<()> {
        let mut data = std::mem::take(&mut self.pages[slot].data);
        data.resize(PAGE_SIZE.min(self.length - start), 0);
        (self.fetch)(start, &mut data).map_err(|_| Error::Io)?;
        self.pages[slot] = Page { start, data };
        Ok(())
    }
}

/// A part of a section. Cloning it copies no data.
#[derive(Clone)]
pub struct Bytes {
    cache: Rc<RefCell<Cache>>,
    start: usize,
    end: usize,
}

impl Bytes {
    pub fn new(
        length: usize,
        fetch: impl FnMut(usize, &mut [u8]) -> io::Result<()> + 'static,
    ) -> Self {
        let cache = Cache { length, fetch: Box::new(fetch), pages: Default::default() };
        Self { cache: Rc::new(RefCell::new(cache)), start: 0, end: length }
    }

    /// The `length` bytes that `decoder` yields. It runs only as far as they are asked for.
    pub fn unpacked(length: usize, mut decoder: impl io::Read + 'static) -> Self {
        let mut unpacked = Vec::new();
        Self::new(length, move |offset, buffer| {
            let end = offset + buffer.len();
            let missing = end.saturating_sub(unpacked.len()) as u64;
            io::Read::read_to_end(&mut io::Read::take(&mut decoder, missing), &mut unpacked)?;
            buffer.copy_from_slice(unpacked.get(offset..end).ok_or(io::ErrorKind::UnexpectedEof)?);
            Ok(())
        })
    }

    /// The string from `offset` up to the next zero byte.
    pub fn string_at(&self, offset: usize) -> Result<String> {
        let mut rest = self.clone();
        rest.skip(offset)?;
        rest.read_null_terminated_slice()?.text()
    }

    /// Whether it holds each of the texts.
    pub fn has_texts(mut self, texts: &[&str]) -> Vec<bool> {
        use io::Read;
        let (mut found, mut piece) = (vec![false; texts.len()], Vec::new());
        let overlap = texts.iter().map(|text| text.len()).max().unwrap_or(0);
        while Read::take(&mut self, PIECE).read_to_end(&mut piece).is_ok_and(|length| length > 0) {
            for (text, found) in texts.iter().zip(&mut found) {
                *found |= memchr::memmem::find(&piece, text.as_bytes()).is_some();
            }
            piece.drain(..piece.len().saturating_sub(overlap));
        }
        found
    }

    pub fn text(&self) -> Result<String> {
        self.to_string_lossy().map(Cow::into_owned)
    }

    #[inline]
    fn require(&self, length: usize) -> Result<()> {
        if length <= self.len() { Ok(()) } else { Err(Error::UnexpectedEof(self.offset_id())) }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::new(0, |_, _| Ok(()))
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (self.start..self.end).fmt(formatter)
    }
}

impl io::Read for Bytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.len());
        self.read_slice(&mut buffer[..length]).map_err(io::Error::other)?;
        Ok(length)
    }
}

impl Reader for Bytes {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.require(length).map(|()| self.end = self.start + length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.start - base.start
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, wanted: u8) -> Result<usize> {
        let mut cache = self.cache.borrow_mut();
        let mut passed = 0;
        loop {
            self.require(passed + 1)?;
            let page = cache.at(self.start + passed)?;
            if let Some(index) = page.iter().position(|&byte| byte == wanted) {
                return self.require(passed + index + 1).map(|()| passed + index);
            }
            passed += page.len();
        }
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.require(length).map(|()| self.start += length)
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        let mut head = self.clone();
        head.truncate(length)?;
        self.start += length;
        Ok(head)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        let mut copy = vec![0; self.len()];
        self.clone().read_slice(&mut copy)?;
        Ok(copy.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into_owned()).map(Cow::Owned).or(Err(Error::BadUtf8))
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_u8(&mut self) -> Result<u8> {
        self.require(1)?;
        let byte = self.cache.borrow_mut().at(self.start)?[0];
        self.start += 1;
        Ok(byte)
    }

    #[inline]
    fn read_slice(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        self.require(buffer.len())?;
        let mut cache = self.cache.borrow_mut();
        while !buffer.is_empty() {
            let page = cache.at(self.start)?;
            let (head, rest) = buffer.split_at_mut(page.len().min(buffer.len()));
            head.copy_from_slice(&page[..head.len()]);
            self.start += head.len();
            buffer = rest;
        }
        Ok(())
    }
}
