//! A damaged message between partitions is refused.

use arrow::array::LargeStringArray;
use arrow::buffer::Buffer;
use datafusion::error::Result;

use super::mailboxes::{
    Block, Keyed, Mailbox, Outbox, Parcel, PartitionId, blocks_in, encode, mailbox,
};
use super::partition::Envelope;
use crate::common::fuzzing::cases;
use crate::common::{split_trailer, with_trailer};

type Rows = Keyed<LargeStringArray>;

fn read(message: &[u8]) -> Result<Vec<Rows>> {
    blocks_in(message)?
        .into_iter()
        .map(|(_, block)| Parcel::Encoded(Buffer::from(block)).open())
        .collect()
}

#[test]
fn fuzzed_messages() {
    let names = LargeStringArray::from(vec![Some("a"), None, Some("é")]);
    let block = encode(&Rows { keys: vec![1, 2, 3].into(), values: names }.columns()).unwrap();
    let (mut outbox, mailbox): (_, Mailbox<Rows>) = (Outbox::default(), mailbox!("rows"));
    outbox.add(PartitionId(0), mailbox.address, &block).unwrap();
    let (_, message) = outbox.into_messages().next().unwrap();
    let report =
        with_trailer(vec![1, 2], &Envelope { sent: 3, counts: Default::default() }).unwrap();
    assert_eq!(read(&message).unwrap()[0].keys.len(), 3);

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
