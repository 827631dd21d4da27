//! A lane's temporary file. Space that has been read back is written again, so the file stays
//! about as large as the rows, however many rounds rewrite them.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, human_readable_size, resources_datafusion_err};
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::{SpillFile, SpillWriter};

/// Where some bytes are, in order.
pub(super) type Extents = Vec<Range<u64>>;

pub(super) struct SpillSpace {
    /// Growth goes through the disk manager, which enforces the session's disk limit.
    appender: Box<dyn SpillWriter>,
    file: File,
    len: u64,
    free: Extents,
    folder: PathBuf,
    _registration: Arc<dyn SpillFile>,
}

impl SpillSpace {
    pub fn create(disks: &Arc<DiskManager>) -> Result<Self> {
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
        Ok(Self { appender, file, len: 0, free: Vec::new(), folder, _registration: registration })
    }

    /// Adds the places where `bytes` went to `extents`.
    pub fn write(&mut self, mut bytes: &[u8], extents: &mut Extents) -> Result<()> {
        while !bytes.is_empty() {
            let extent = self.write_some(bytes).map_err(|error| self.failure(&error))?;
            bytes = &bytes[(extent.end - extent.start) as usize..];
            match extents.last_mut() {
                Some(last) if last.end == extent.start => last.end = extent.end,
                _ => extents.push(extent),
            }
        }
        Ok(())
    }

    fn write_some(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let Some(gap) = self.free.pop() else {
            self.appender.write_all(bytes)?;
            self.len += bytes.len() as u64;
            return Ok(self.len - bytes.len() as u64..self.len);
        };
        let end = gap.end.min(gap.start + bytes.len() as u64);
        self.file.seek(SeekFrom::Start(gap.start))?;
        self.file.write_all(&bytes[..(end - gap.start) as usize])?;
        if end < gap.end {
            self.free.push(end..gap.end);
        }
        Ok(gap.start..end)
    }

    pub fn read(&mut self, extents: &Extents) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(
            extents.iter().map(|extent| (extent.end - extent.start) as usize).sum(),
        );
        for extent in extents {
            self.file.seek(SeekFrom::Start(extent.start))?;
            (&self.file).take(extent.end - extent.start).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    pub fn release(&mut self, extents: Extents) {
        self.free.extend(extents);
    }

    fn failure(&self, error: &io::Error) -> DataFusionError {
        resources_datafusion_err!(
            "pknn: cannot write to the temporary folder {} after {} in one lane: {error}\nRows beyond the memory limit need disk space there, about as much as their ids and features. Free some, choose another folder, or raise the memory limit.",
            self.folder.display(),
            human_readable_size(self.len as usize)
        )
    }
}
