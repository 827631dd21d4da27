//! The protocol between owners in memory, with a record of all that the querier receives.

mod damage;
mod protocol;
mod refusals;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type};
use async_trait::async_trait;
use datafusion::prelude::SessionContext;
use pknn_udfs::Input;
use pknn_udfs::federation::Method;

use super::columns::decode_rows;
use super::files::{OwnerFile, Party};
use super::holdings::Holdings;
use super::identity::Identity;
use super::messages::{Reply, Request, Terms, roster};
use super::owner::Owner;
use super::querier::{Link, Querier};
use super::session::Session;
use super::{Geometry, Member, MethodName, MetricName, Refusal, Setup};

/// A row's id is this, times its owner's number from 1, plus its position.
const IDS_PER_OWNER: i64 = 1_000_000;

fn approximate(rounds: usize) -> Method {
    Method::Approximate { rounds, exponent: 2.0 }
}

struct Federation {
    querier: Identity,
    owners: Vec<Arc<Owner>>,
}

impl Federation {
    async fn new(rows: &[Vec<[f64; 2]>]) -> Self {
        Self::with(rows, |file| file.queries_per_second = 1e9).await
    }

    async fn with(rows: &[Vec<[f64; 2]>], change: impl Fn(&mut OwnerFile)) -> Self {
        let party = |name: String, identity: &Identity| Party {
            name,
            address: String::new(),
            certificate: identity.certificate.clone(),
        };
        let identities: Vec<_> = rows.iter().map(|_| Identity::generate().unwrap()).collect();
        let parties: Vec<_> =
            (0..).zip(&identities).map(|(at, it)| party(format!("o{at}"), it)).collect();
        let plan = Setup {
            geometry: Geometry {
                features: vec!["x".into(), "y".into()],
                metric: MetricName::Euclidean,
            },
            share: vec!["id".into(), "x".into()],
            methods: MethodName::all(),
            members: Vec::new(),
            certificates: Vec::new(),
            allows_fewer_than_three: false,
        };
        let (querier, mut owners, ctx) =
            (Identity::generate().unwrap(), Vec::new(), SessionContext::new());
        for (at, (identity, rows)) in identities.into_iter().zip(rows).enumerate() {
            let member =
                Member { name: format!("o{at}"), address: String::new(), data: "-".into() };
            let mut file =
                plan.owner_file(&member, &party("querier".into(), &querier), &parties).unwrap();
            change(&mut file);
            let first = (at as i64 + 1) * IDS_PER_OWNER;
            let ids: ArrayRef =
                Arc::new(Int64Array::from_iter_values(first..first + rows.len() as i64));
            let axis = |axis: usize| {
                Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row[axis])))
            };
            let batch =
                RecordBatch::try_from_iter([("id", ids), ("x", axis(0) as _), ("y", axis(1) as _)]);
            let plan = ctx.read_batch(batch.unwrap()).unwrap().into_unoptimized_plan();
            let input = Input { plan, path: None, clues: Default::default() };
            let holdings = Holdings::load(&ctx.state(), input, &file).await.unwrap();
            owners.push(Arc::new(Owner::new(file, identity, holdings)));
        }
        Self { querier, owners }
    }

    fn terms(&self, point: [f64; 2], k: usize, method: Method) -> Terms {
        let file = &self.owners[0].file;
        let (roster, geometry, columns) =
            (roster(&file.owners), file.geometry(), vec!["id".into()]);
        Terms {
            roster,
            geometry,
            point: point.into(),
            k,
            method,
            columns,
            row_bytes: file.row_bytes,
        }
    }

    fn links(&self) -> Vec<Local> {
        let link = |owner: &Arc<Owner>| Local {
            name: owner.file.name.clone(),
            session: Session::new(owner.clone(), "querier".into()),
            record: Vec::new(),
            tamper: |_| {},
        };
        self.owners.iter().map(link).collect()
    }

    /// Each row's id and distance, by rank.
    async fn nearest(&self, point: [f64; 2], k: usize, method: Method) -> Vec<(i64, f64)> {
        let rows = Querier::new(&mut self.links()).query(&self.terms(point, k, method)).await;
        let columns =
            decode_rows(&rows.unwrap(), &[Field::new("id", DataType::Int64, true)]).unwrap();
        let ids = columns[0].as_primitive::<Int64Type>().values().iter().copied();
        ids.zip(columns[2].as_primitive::<Float64Type>().values().iter().copied()).collect()
    }
}

type Tamper = fn(&mut Request);

struct Local {
    name: String,
    session: Session,
    record: Vec<(Request, Reply)>,
    tamper: Tamper,
}

#[async_trait]
impl Link for Local {
    fn name(&self) -> &str {
        &self.name
    }

    async fn call(&mut self, mut request: Request) -> Result<Reply, Refusal> {
        (self.tamper)(&mut request);
        let reply = self.session.answer(request.clone());
        self.record.push((request, reply.clone()));
        Ok(reply)
    }
}
