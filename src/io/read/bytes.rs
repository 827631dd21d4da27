//! A stored file as plain bytes or text, for a thread that may block.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::time::SystemTime;

use bytes::Bytes;
use datafusion::error::Result;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::GetResultPayload;
use pknn_udfs::TextOptions;
use tokio::runtime::Handle;

use super::formats::extension;
use super::stored::{CHANGED, StoredFile};

impl StoredFile {
    fn fetch(&self) -> Result<GetResultPayload> {
        Ok(Handle::current().block_on(self.get(None))?.payload)
    }

    fn unpack(&self, payload: GetResultPayload) -> Result<Box<dyn Read + Send>> {
        let (_, compression) = extension(self.path());
        match payload {
            GetResultPayload::File(file, _) => compression.convert_read(self.unchanged(file)),
            GetResultPayload::Stream(chunks) => {
                compression.convert_read(Download { chunks, chunk: Bytes::new() })
            }
        }
    }

    fn unchanged(&self, file: File) -> Unchanged {
        Unchanged { file, listed: Some((self.meta.size, self.meta.last_modified.into())) }
    }

    /// As UTF-8, unless the file is in an encoding that neither it nor `options` names.
    pub fn text(&self, options: &TextOptions) -> Result<impl BufRead + use<>> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(options.encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        let mut text =
            BufReader::with_capacity(1 << 16, decoder.build(self.unpack(self.fetch()?)?));
        for _ in 0..options.skip_rows {
            if text.skip_until(b'\n')? == 0 {
                break;
            }
        }
        Ok(text)
    }

    /// The file itself if it is local and plain, or else a temporary copy.
    pub fn seekable(&self) -> Result<Unchanged> {
        match self.fetch()? {
            GetResultPayload::File(file, _) if !extension(self.path()).1.is_compressed() => {
                Ok(self.unchanged(file))
            }
            payload => {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut self.unpack(payload)?, &mut copy)?;
                copy.rewind()?;
                Ok(Unchanged { file: copy, listed: None })
            }
        }
    }
}

/// An open file outlasts a rename, but not a program that writes to it.
pub(super) struct Unchanged {
    file: File,
    /// Its size and time, unless it is our own copy.
    listed: Option<(u64, SystemTime)>,
}

impl Read for Unchanged {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (read, now) = (self.file.read(buffer)?, self.file.metadata()?);
        match self.listed {
            Some(listed) if listed != (now.len(), now.modified()?) => {
                Err(io::Error::other(CHANGED))
            }
            _ => Ok(read),
        }
    }
}

impl Seek for Unchanged {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

struct Download {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = Handle::current().block_on(self.chunks.next()) else { return Ok(0) };
            self.chunk = chunk?;
        }
        (&self.chunk.split_to(buffer.len().min(self.chunk.len()))[..]).read(buffer)
    }
}
