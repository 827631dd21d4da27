//! A damaged message between lanes is refused.

use std::sync::Arc;

use arrow::array::{Int64Array, LargeStringArray};
use arrow::buffer::Buffer;
use datafusion::error::Result;
use pknn_kernels::Matrix;

use super::block::{decode, encode, split_trailer, with_trailer};
use super::lane::Envelope;
use super::outbox::{Outbox, blocks_in};
use super::{LaneId, Mailbox, Topic};
use crate::fuzzing::cases;
use crate::input::{Labels, Places, Rows};

fn read(message: &[u8]) -> Result<Vec<Rows>> {
    blocks_in(message)?.into_iter().map(|(_, block)| decode(Buffer::from(block))).collect()
}

#[test]
fn fuzzed_messages() {
    let places = Places::of(Matrix::Dense { values: vec![1.0; 6], dims: 2 });
    let names = Arc::new(LargeStringArray::from(vec![Some("a"), None, Some("é")]));
    let labels = Labels(vec![Arc::new(Int64Array::from(vec![1, 2, 3])), names]);
    let (block, mut outbox) = (encode(&Rows { places, labels }).unwrap(), Outbox::default());
    outbox.add(LaneId(0), Mailbox::<Rows>::new(Topic::Routed).address, &block).unwrap();
    let (_, message) = outbox.into_messages().next().unwrap();
    let report =
        with_trailer(vec![1, 2], &Envelope { sent: 3, counts: Default::default() }).unwrap();
    assert_eq!(read(&message).unwrap()[0].len(), 3);

    let mut refused = 0;
    for mut fuzzer in cases(5000) {
        let [mut damaged, mut report] = [message.to_vec(), report.clone()];
        fuzzer.damage(&mut damaged);
        assert_eq!(read(&damaged).is_ok(), damaged == *message);
        fuzzer.damage(&mut report);
        refused += usize::from(split_trailer::<Envelope>(&report).is_err());
    }
    assert!(refused > 0);
}
