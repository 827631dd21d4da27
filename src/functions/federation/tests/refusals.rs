//! What an owner turns down, after which it still serves.

use std::time::Duration;

use pknn_udfs::federation::Method;
use tokio::net::TcpListener;

use super::{Federation, Tamper, approximate};
use crate::functions::federation::client::Remote;
use crate::functions::federation::files::Party;
use crate::functions::federation::identity::Identity;
use crate::functions::federation::messages::{Ask, Reply, Request, Terms};
use crate::functions::federation::querier::{Link, Querier};
use crate::functions::federation::server::serve_on;

fn rows() -> Vec<Vec<[f64; 2]>> {
    vec![vec![[0.0, 1.0], [2.0, 0.0]]; 3]
}

fn change_terms(request: &mut Request, change: fn(&mut Terms)) {
    if let Ask::Open(terms) = &mut request.ask {
        change(terms);
    }
}

#[tokio::test]
async fn a_querier_that_departs_from_the_protocol_is_refused() {
    let federation = Federation::new(&rows()).await;
    let cases: [(Tamper, &str); 11] = [
        (|it| it.step = it.step.min(2), "'o1' refuses: step 2 is repeated"),
        (|it| change_terms(it, |terms| terms.k = 1025), "its max_k is 1024"),
        (
            |it| change_terms(it, |terms| terms.columns = vec!["y".into()]),
            "does not share the column \"y\"",
        ),
        (|it| change_terms(it, |terms| terms.roster[0] ^= 1), "lists other owners"),
        (|it| change_terms(it, |terms| terms.geometry.features.reverse()), "it measures"),
        (|it| change_terms(it, |terms| terms.row_bytes = usize::MAX), "cannot send"),
        (|it| change_terms(it, |terms| terms.point[0] = 5.0), "'o1' has not signed its keys"),
        (
            |it| {
                if let Ask::Meet(offers) = &mut it.ask {
                    offers.truncate(2)
                }
            },
            "2 of 3 owners",
        ),
        (
            |it| {
                if let Ask::Meet(offers) = &mut it.ask {
                    offers[0].keys[1][0] ^= 1
                }
            },
            "'o0' has not signed",
        ),
        (
            |it| {
                if let Ask::Take { carry: Some(carry), .. } = &mut it.ask {
                    carry[0] ^= 1
                }
            },
            "the carry is not",
        ),
        (
            |it| {
                if let Ask::Take { total, .. } = &mut it.ask {
                    *total = 0
                }
            },
            "does not follow the protocol",
        ),
    ];
    for (tamper, expected) in cases {
        let (mut links, terms) =
            (federation.links(), federation.terms([0.0, 0.0], 4, approximate(2)));
        links[1].tamper = tamper;
        let error = Querier::new(&mut links).query(&terms).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(federation.nearest([0.0, 0.0], 4, Method::Exact).await.len(), 4);
}

#[tokio::test]
async fn queries_beyond_the_rate_are_refused() {
    let federation = Federation::with(&rows(), |file| file.queries_per_second = 0.001).await;
    federation.nearest([0.0, 0.0], 1, Method::Exact).await;
    let terms = federation.terms([0.0, 0.0], 1, Method::Exact);
    let error = Querier::new(&mut federation.links()).query(&terms).await.unwrap_err();
    assert!(error.to_string().contains("its queries_per_second is 0.001"), "{error}");
}

#[tokio::test]
async fn a_server_outlives_strangers_and_oversized_messages() {
    let federation = Federation::new(&rows()).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, owners) =
        (listener.local_addr().unwrap().to_string(), &federation.owners[0].file.owners);
    tokio::spawn(serve_on(listener, federation.owners[0].clone()));
    let call = async |pinned: usize, own: &Identity, ask: Ask| {
        let owner = Party { address: address.clone(), ..owners[pinned].clone() };
        let mut link = Remote::new(&owner, own, Duration::from_secs(60), 0).unwrap();
        link.call(Request { step: 0, ask }).await
    };
    let (querier, stranger) = (&federation.querier, &Identity::generate().unwrap());
    let oversized =
        Terms { point: vec![0.0; 200_000], ..federation.terms([0.0; 2], 1, Method::Exact) };
    for (pinned, own, ask, expected) in [
        (0, stranger, Ask::Describe, "does not know this querier's certificate"),
        (1, querier, Ask::Describe, "does not hold the certificate that is pinned"),
        (0, querier, Ask::Open(oversized), "too large"),
    ] {
        let error = call(pinned, own, ask).await.unwrap_err();
        assert!(error.contains(expected), "{error}");
        assert!(matches!(call(0, querier, Ask::Describe).await, Ok(Reply::Described(_))));
    }
}
