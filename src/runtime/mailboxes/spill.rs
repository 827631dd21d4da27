//! A partition's temporary file. Space that has been read back is written again, so the file stays
//! about as large as the rows, however many rounds rewrite them.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{Result, human_readable_size, resources_datafusion_err};
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::{SpillFile, SpillWriter};

use crate::common::damaged;

pub(super) struct SpillSpace {
    disks: Arc<DiskManager>,
    /// Made at the first write.
    file: Option<TemporaryFile>,
    pub bytes_written: u64,
}

impl SpillSpace {
    pub fn new(disks: Arc<DiskManager>) -> Self {
        Self { disks, file: None, bytes_written: 0 }
    }

    /// Adds the places where `bytes` went to `extents`.
    pub fn write(&mut self, mut bytes: &[u8], extents: &mut VecDeque<Range<u64>>) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(TemporaryFile::create(&self.disks)?),
        };
        self.bytes_written += bytes.len() as u64;
        while !bytes.is_empty() {
            let extent = file.write_some(bytes).map_err(|error| {
                resources_datafusion_err!(
                    "pknn: cannot write to the temporary folder {} after {}: {error}\nRows beyond the memory limit need disk space there, as much as their ids and features and, in many dimensions, several times that. Free some, choose another folder, or raise the memory limit.",
                    file.folder.display(),
                    human_readable_size(self.disks.used_disk_space() as usize)
                )
            })?;
            bytes = &bytes[(extent.end - extent.start) as usize..];
            match extents.back_mut() {
                Some(last) if last.end == extent.start => last.end = extent.end,
                _ => extents.push_back(extent),
            }
        }
        Ok(())
    }

    /// Appends to `bytes`.
    pub fn read(&mut self, extent: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        let mut file = &self.file.as_ref().ok_or_else(damaged)?.file;
        let start = bytes.len();
        bytes.resize(start + (extent.end - extent.start) as usize, 0);
        file.seek(SeekFrom::Start(extent.start))?;
        Ok(file.read_exact(&mut bytes[start..])?)
    }

    pub fn release(&mut self, mut extent: Range<u64>) {
        let Some(TemporaryFile { gaps, .. }) = &mut self.file else { return };
        extent.end = gaps.remove(&extent.end).unwrap_or(extent.end);
        let before =
            gaps.range(..extent.start).next_back().filter(|&(_, &end)| end == extent.start);
        gaps.insert(before.map_or(extent.start, |(&start, _)| start), extent.end);
    }
}

struct TemporaryFile {
    /// Growth goes through the disk manager, which enforces the session's disk limit.
    appender: Box<dyn SpillWriter>,
    file: File,
    len: u64,
    /// The start and end of each released range.
    gaps: BTreeMap<u64, u64>,
    folder: PathBuf,
    _registration: Arc<dyn SpillFile>,
}

impl TemporaryFile {
    fn create(disks: &Arc<DiskManager>) -> Result<Self> {
        let registration = disks.create_tmp_file("spilling pknn's rows")?;
        let path = registration.path().ok_or_else(|| {
            resources_datafusion_err!("pknn: spilling needs local temporary files.")
        })?;
        let appender = registration.open_writer()?;
        let file = File::options().read(true).write(true).open(path)?;
        // Without a name, the file vanishes even if the process is killed.
        if cfg!(unix) {
            fs::remove_file(path)?;
        }
        let folder = path.parent().and_then(Path::parent).unwrap_or(path).to_owned();
        Ok(Self {
            appender,
            file,
            len: 0,
            gaps: BTreeMap::new(),
            folder,
            _registration: registration,
        })
    }

    fn write_some(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let Some((start, gap_end)) = self.gaps.pop_first() else {
            self.appender.write_all(bytes)?;
            self.len += bytes.len() as u64;
            return Ok(self.len - bytes.len() as u64..self.len);
        };
        let end = gap_end.min(start + bytes.len() as u64);
        self.file.seek(SeekFrom::Start(start))?;
        self.file.write_all(&bytes[..(end - start) as usize])?;
        if end < gap_end {
            self.gaps.insert(end, gap_end);
        }
        Ok(start..end)
    }
}
