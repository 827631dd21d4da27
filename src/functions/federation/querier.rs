//! The querier's side of one query. It sees only sums, and never goes on without an owner: two
//! sums that differ by one owner would reveal that owner's term.

use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use futures::future::try_join_all;
use pknn_kernels::federation::{Budgets, scale};
use pknn_udfs::federation::Method;

use super::Refusal;
use super::masks::Masked;
use super::messages::{Ask, Description, Reply, Request, THRESHOLDS, Terms};
use super::union::{ATTEMPTS, Shape};

/// A conversation with one owner.
#[async_trait]
pub(super) trait Link: Send {
    fn name(&self) -> &str;
    /// An error completes "owner 'name' ...".
    async fn call(&mut self, request: Request) -> Result<Reply, Refusal>;
}

pub(super) struct Querier<'a, L> {
    links: &'a mut [L],
    step: u32,
}

fn blame(link: &impl Link, what: &str) -> DataFusionError {
    exec_datafusion_err!("federated_knn: owner '{}' {what}.", link.name())
}

/// `expect` takes the reply apart, if it is the right one.
async fn ask_one<T>(
    link: &mut impl Link,
    request: Request,
    expect: impl Fn(Reply) -> Option<T>,
) -> Result<T> {
    match link.call(request).await {
        Ok(Reply::Refused(why)) => Err(blame(link, &format!("refuses: {why}"))),
        Ok(reply) => expect(reply).ok_or_else(|| blame(link, "does not follow the protocol")),
        Err(what) => Err(blame(link, &what)),
    }
}

fn add_up(terms: &[Masked], words: usize) -> Vec<u128> {
    let mut sums = vec![0u128; words];
    for term in terms {
        sums.iter_mut().zip(term.words()).for_each(|(sum, word)| *sum = sum.wrapping_add(word));
    }
    sums
}

fn inconsistent<T>() -> Result<T> {
    exec_err!("federated_knn: the owners' answers do not add up.")
}

impl<'a, L: Link> Querier<'a, L> {
    pub fn new(links: &'a mut [L]) -> Self {
        Self { links, step: 0 }
    }

    pub async fn describe(mut self) -> Result<Vec<Description>> {
        let expect = |reply| if let Reply::Described(it) = reply { Some(it) } else { None };
        self.ask_all(Ask::Describe, expect).await
    }

    /// The answer's encoded rows, in no order.
    pub async fn query(mut self, terms: &Terms) -> Result<Vec<Vec<u8>>> {
        let expect = |reply| if let Reply::Opened(offer) = reply { Some(offer) } else { None };
        let meet = Ask::Meet(self.ask_all(Ask::Open(terms.clone()), expect).await?);
        let threshold = match terms.method {
            Method::Approximate { rounds, .. } => {
                let sums = self.sum(meet, 2).await?;
                let scale = scale([sums[0], sums[1]].map(u128::cast_signed));
                self.share_out(Budgets::new(terms.k, rounds), scale).await?;
                None
            }
            Method::Exact => {
                let candidates = self.sum(meet, 1).await?[0];
                Some(self.find_threshold(terms.k as u128, candidates).await?)
            }
        };
        let shape = Shape::new(terms.k, terms.row_bytes);
        for _ in 0..ATTEMPTS {
            if let Some(rows) = shape.rows(self.sum(Ask::Unite { threshold }, shape.words()).await?)
            {
                return Ok(rows);
            }
        }
        inconsistent()
    }

    async fn ask_all<T: Send>(
        &mut self,
        ask: Ask,
        expect: impl Fn(Reply) -> Option<T> + Copy + Send,
    ) -> Result<Vec<T>> {
        let request = Request { step: self.step, ask };
        self.step += 1;
        let calls = self.links.iter_mut().map(|link| ask_one(link, request.clone(), expect));
        try_join_all(calls.collect::<Vec<_>>()).await
    }

    async fn sum(&mut self, ask: Ask, words: usize) -> Result<Vec<u128>> {
        let expect = move |reply| match reply {
            Reply::Term(term) if term.words().len() == words => Some(term),
            _ => None,
        };
        Ok(add_up(&self.ask_all(ask, expect).await?, words))
    }

    async fn share_out(&mut self, mut budgets: Budgets, scale: f64) -> Result<()> {
        let mut taken = 0;
        while let Some(budget) = budgets.next(taken) {
            let total = self.sum(Ask::Weigh { scale, budget }, 1).await?[0];
            if total == 0 {
                break;
            }
            let (mut carry, mut terms) = (None, Vec::new());
            for link in self.links.iter_mut() {
                let request = Request { step: self.step, ask: Ask::Take { total, carry } };
                let expect = |reply| match reply {
                    Reply::Took { taken, carry } => Some((taken, carry)),
                    _ => None,
                };
                let (term, next) = ask_one(link, request, expect).await?;
                terms.push(term);
                carry = next;
            }
            self.step += 1;
            taken = match usize::try_from(add_up(&terms, 1)[0]) {
                Ok(now) if (taken..=taken + budget).contains(&now) => now,
                _ => return inconsistent(),
            };
        }
        Ok(())
    }

    /// A key that exactly k of the candidates do not exceed, found four bits at a time.
    async fn find_threshold(&mut self, k: u128, candidates: u128) -> Result<u128> {
        if candidates <= k {
            return Ok(u128::MAX);
        }
        let mut prefix = 0;
        for shift in (0..u128::BITS).step_by(4).rev() {
            let thresholds: [u128; THRESHOLDS] =
                std::array::from_fn(|digit| prefix + ((digit as u128 + 1) << shift) - 1);
            let counts = self.sum(Ask::Count(thresholds), THRESHOLDS).await?;
            let digit = counts.partition_point(|&count| count < k);
            if counts.get(digit) == Some(&k) {
                return Ok(thresholds[digit]);
            }
            prefix += (digit as u128) << shift;
        }
        inconsistent()
    }
}
