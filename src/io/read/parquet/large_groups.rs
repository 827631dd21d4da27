//! Reads a row group that is too large for memory.
//!
//! The decoder wants a group's bytes all at once, but goes through them a page at a time. So they are
//! copied to a temporary file, and mapped. The source itself could be cut short under a mapping, which
//! would end the process.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use datafusion::common::{Result, human_readable_size, resources_datafusion_err, resources_err};
use datafusion::execution::SpillFile;
use datafusion::execution::runtime_env::RuntimeEnv;
use memmap2::Mmap;
use parking_lot::Mutex;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::common::memory_limit;
use crate::io::read::stored::StoredFile;

/// Of the memory limit, for the row groups that all of a scan's partitions hold.
const GROUPS_SHARE: usize = 8;
/// So small a group fits in the margin above any limit.
const SMALL_BYTES: usize = 2 << 20;
/// At a time, from a disk and from a store.
const COPIED_BYTES: [u64; 2] = [1 << 20, 8 << 20];

#[derive(Clone, Debug)]
pub(super) struct LargeGroups {
    runtime: Arc<RuntimeEnv>,
    /// The most that one partition reads into memory.
    pub most_bytes: usize,
    copies: Arc<Mutex<Vec<Weak<Mapping>>>>,
}

struct Mapping {
    map: Mmap,
    _file: Arc<dyn SpillFile>,
}

struct Shared(Arc<Mapping>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0.map
    }
}

impl LargeGroups {
    pub fn new(runtime: Arc<RuntimeEnv>, partitions: usize) -> Self {
        let share = memory_limit(&*runtime.memory_pool) / GROUPS_SHARE / partitions.max(1);
        Self { runtime, most_bytes: share.max(SMALL_BYTES), copies: Arc::default() }
    }

    pub async fn read(&self, file: &StoredFile, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let lengths = ranges.iter().map(|range| range.end.saturating_sub(range.start) as usize);
        let disks = &self.runtime.disk_manager;
        if lengths.clone().fold(0, usize::saturating_add) <= self.most_bytes
            || !disks.tmp_files_enabled()
        {
            return file.ranges(ranges).await;
        }
        let temporary = disks.create_tmp_file("reading a large row group")?;
        let Some(path) = temporary.path() else { return file.ranges(ranges).await };
        let (mut writer, copy) = (temporary.open_writer()?, File::open(path)?);
        let full = |error| {
            let folder = path.ancestors().nth(2).unwrap_or(path).display();
            resources_datafusion_err!(
                "a row group is too large for memory, and cannot be copied to the temporary folder {folder}: {error}"
            )
        };
        // Without a name, the file vanishes even if the process is killed.
        if cfg!(unix) {
            std::fs::remove_file(path)?;
        }
        let step = COPIED_BYTES[usize::from(!file.is_local)];
        for range in ranges {
            for start in range.clone().step_by(step as usize) {
                writer
                    .write_all(&file.range(start..range.end.min(start + step)).await?)
                    .map_err(full)?;
            }
        }
        writer.flush().map_err(full)?;
        // SAFETY: the file is this function's own, and nothing writes to it again.
        let copy = Arc::new(Mapping { map: unsafe { Mmap::map(&copy)? }, _file: temporary });
        self.copies.lock().push(Arc::downgrade(&copy));
        let mut rest = Bytes::from_owner(Shared(copy));
        Ok(lengths.map(|length| rest.split_to(length)).collect())
    }

    /// Gives back the memory of the pages that have been read.
    pub fn release(&self) {
        self.copies.lock().retain(|copy| {
            let Some(_copy) = copy.upgrade() else { return false };
            // SAFETY: the mapping is of a file that does not change, so a later read finds the same bytes.
            #[cfg(unix)]
            let _ = unsafe { _copy.map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
            true
        });
    }

    /// Refuses a column whose first page cannot fit. A decoder holds the whole of one, and then the next.
    pub async fn check_pages(&self, file: &StoredFile, chunk: &ColumnChunkMetaData) -> Result<()> {
        /// So small a page fits in the margin above any limit.
        const SMALL_PAGE: usize = 16 << 20;
        let limit = memory_limit(&*self.runtime.memory_pool);
        let most = (limit / 3).max(SMALL_PAGE);
        let start =
            chunk.dictionary_page_offset().filter(|&at| at > 0).unwrap_or(chunk.data_page_offset())
                as u64;
        if chunk.uncompressed_size() <= most as i64 {
            return Ok(());
        }
        match page_bytes(&file.range(start..start.saturating_add(HEADER_BYTES)).await?) {
            Some(bytes) if bytes > most => resources_err!(
                "{} is stored in pages of {}, which need a memory limit of {}. Raise the limit or, unless one value is that large, write the file with smaller pages, as with pyarrow's write_batch_size=8.",
                chunk.column_path(),
                human_readable_size(bytes),
                human_readable_size(3 * bytes)
            ),
            _ => Ok(()),
        }
    }
}

const HEADER_BYTES: u64 = 8;

/// A page's header starts with its kind and its decoded size, as 32-bit fields of Thrift's compact protocol.
fn page_bytes(header: &[u8]) -> Option<usize> {
    const NEXT_INTEGER: u8 = 0x15;
    let [NEXT_INTEGER, _kind, NEXT_INTEGER, digits @ ..] = header else { return None };
    let last = digits.iter().position(|digit| digit & 0x80 == 0)?;
    let zigzag =
        digits[..=last].iter().rev().fold(0, |sum: u64, digit| sum << 7 | u64::from(digit & 0x7f));
    usize::try_from(zigzag / 2).ok()
}
