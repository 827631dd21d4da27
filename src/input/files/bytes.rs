//! A stored file as plain bytes or text, for a thread that may block.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::Result;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectStore, ObjectStoreExt};
use pknn_udfs::TextOptions;
use tokio::runtime::Handle;

use super::formats::extension;

#[derive(Clone, Debug)]
pub(super) struct StoredFile {
    pub store: Arc<dyn ObjectStore>,
    pub path: Path,
}

impl StoredFile {
    fn fetch(&self) -> Result<GetResultPayload> {
        Ok(Handle::current().block_on(self.store.get(&self.path))?.payload)
    }

    fn unpack(&self, payload: GetResultPayload) -> Result<Box<dyn Read + Send>> {
        let (_, compression) = extension(&self.path);
        match payload {
            GetResultPayload::File(file, _) => compression.convert_read(file),
            GetResultPayload::Stream(chunks) => {
                compression.convert_read(Download { chunks, chunk: Bytes::new() })
            }
        }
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
    pub fn seekable(&self) -> Result<File> {
        match self.fetch()? {
            GetResultPayload::File(file, _) if !extension(&self.path).1.is_compressed() => Ok(file),
            payload => {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut self.unpack(payload)?, &mut copy)?;
                io::Seek::rewind(&mut copy)?;
                Ok(copy)
            }
        }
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
