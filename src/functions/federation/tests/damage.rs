//! A damaged message ends its query with an answer or an error, and the owner goes on.

use async_trait::async_trait;
use pknn_udfs::federation::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{DataType, Federation, Field, Local, approximate, decode_rows};
use crate::common::fuzzing::{Fuzzer, cases};
use crate::common::{from_bytes, to_bytes};
use crate::functions::federation::Refusal;
use crate::functions::federation::messages::{Reply, Request};
use crate::functions::federation::querier::{Link, Querier};

struct Noisy {
    link: Local,
    fuzzer: Fuzzer,
}

impl Noisy {
    fn pass<T: Serialize + DeserializeOwned>(&mut self, message: T) -> Result<T, Refusal> {
        let mut bytes = to_bytes(&message).unwrap();
        if self.fuzzer.below(24) == 0 {
            self.fuzzer.damage(&mut bytes);
        }
        from_bytes(&bytes).map_err(|error| error.to_string())
    }
}

#[async_trait]
impl Link for Noisy {
    fn name(&self) -> &str {
        self.link.name()
    }

    async fn call(&mut self, request: Request) -> Result<Reply, Refusal> {
        let request = self.pass(request)?;
        let reply = self.link.call(request).await?;
        self.pass(reply)
    }
}

#[tokio::test]
async fn fuzzed_messages() {
    let rows = [0.0, 0.3, 0.6].map(|y| (0..9).map(|x| [f64::from(x), y]).collect());
    let (federation, mut refused) = (Federation::new(&rows).await, 0);
    for mut fuzzer in cases(200) {
        let terms = federation.terms([0.0, 0.0], 5, *fuzzer.pick(&[approximate(3), Method::Exact]));
        let noisy = |link| Noisy { link, fuzzer: fuzzer.fork() };
        let mut links: Vec<_> = federation.links().into_iter().map(noisy).collect();
        let rows = Querier::new(&mut links).query(&terms).await;
        let fields = [Field::new("id", DataType::Int64, true)];
        refused += usize::from(rows.and_then(|rows| decode_rows(&rows, &fields)).is_err());
    }
    assert!(refused > 0);
    assert_eq!(federation.nearest([0.0, 0.0], 5, Method::Exact).await.len(), 5);
}
