//! A query is one gRPC stream each way, of messages in postcard.

use std::marker::PhantomData;

use bytes::{Buf, BufMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

use crate::common::to_bytes;

/// Names the protocol's version.
pub(super) const PATH: &str = "/pknn.Federation/Version2";
/// For any message but a union's table. The most owners' keys, or features, take a quarter of it.
pub(super) const MAX_MESSAGE_BYTES: usize = 1 << 20;

pub(super) struct Postcard<Sent, Received>(PhantomData<fn(Sent) -> Received>);

impl<Sent, Received> Default for Postcard<Sent, Received> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Sent: Serialize + Send + 'static, Received: DeserializeOwned + Send + 'static> Codec
    for Postcard<Sent, Received>
{
    type Encode = Sent;
    type Decode = Received;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Sent: Serialize, Received> Encoder for Postcard<Sent, Received> {
    type Item = Sent;
    type Error = Status;

    fn encode(&mut self, message: Sent, buffer: &mut EncodeBuf) -> Result<(), Status> {
        let bytes = to_bytes(&message);
        buffer.put_slice(&bytes.map_err(|error| Status::internal(error.message()))?);
        Ok(())
    }
}

impl<Sent, Received: DeserializeOwned> Decoder for Postcard<Sent, Received> {
    type Item = Received;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf) -> Result<Option<Received>, Status> {
        let message = postcard::from_bytes(&buffer.copy_to_bytes(buffer.remaining()));
        message.map(Some).map_err(|_| Status::invalid_argument("a message is damaged"))
    }
}
