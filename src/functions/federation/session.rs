//! An owner's side of one query, as a state machine. After a refusal it answers nothing more.

use std::sync::Arc;

use pknn_kernels::Neighbors;
use pknn_kernels::federation::{Contribution, MAX_WEIGHT, scale_terms};
use pknn_udfs::federation::{MAX_ROUNDS, Method};

use super::Refusal;
use super::files::MAX_OWNERS;
use super::masks::{Masks, Secrets, random};
use super::messages::{Ask, Reply, Request, Terms, digest};
use super::owner::{Owner, log_event};
use super::union::{ATTEMPTS, Shape};
use crate::common::to_bytes;

/// Each round past the last empties an owner. An exact search takes at most 32 steps.
const MAX_STEPS: usize = 2 + 2 * (MAX_ROUNDS + MAX_OWNERS) + ATTEMPTS;

pub(super) struct Session {
    owner: Arc<Owner>,
    pub querier: String,
    next_step: u32,
    state: State,
}

enum State {
    New,
    Opened(Query, Secrets),
    Met(Query, Masks, Phase),
    Ended,
}

struct Query {
    terms: Terms,
    columns: Vec<usize>,
    found: Neighbors,
}

enum Phase {
    Unscaled {
        exponent: f64,
    },
    Sharing(Contribution),
    Weighed {
        share: Contribution,
        budget: usize,
    },
    /// Each candidate's distance above random bits, which settle ties between owners.
    Counting(Vec<u128>),
    /// The rows are chosen once, however often their table is sent.
    Uniting(Vec<Vec<u8>>),
}

impl Session {
    pub fn new(owner: Arc<Owner>, querier: String) -> Self {
        Self { owner, querier, next_step: 0, state: State::New }
    }

    pub fn answer(&mut self, request: Request) -> Reply {
        let state = std::mem::replace(&mut self.state, State::Ended);
        match self.advance(state, request) {
            Ok((reply, state)) => {
                (self.state, self.next_step) = (state, self.next_step + 1);
                reply
            }
            Err(why) => {
                log_event(&self.querier, format_args!("is refused: {why}"));
                Reply::Refused(why)
            }
        }
    }

    fn advance(&self, state: State, request: Request) -> Result<(Reply, State), Refusal> {
        let Request { step, ask } = request;
        if step != self.next_step || step as usize >= MAX_STEPS {
            return Err(format!("step {step} is repeated or out of turn"));
        }
        match (state, ask) {
            (State::New, Ask::Describe) => {
                Ok((Reply::Described(self.owner.describe()), State::Ended))
            }
            (State::New, Ask::Open(terms)) => self.open(terms),
            (State::Opened(query, secrets), Ask::Meet(offers)) => {
                let file = &self.owner.file;
                let masks = secrets.meet(&offers, &file.owners, file.position()?)?;
                let (term, phase) = query.first_term()?;
                Ok((Reply::Term(masks.hide(step, term)?), State::Met(query, masks, phase)))
            }
            (State::Met(query, masks, phase), ask) => {
                let (reply, phase) =
                    self.take_part(&query, &masks, phase, Request { step, ask })?;
                Ok((reply, State::Met(query, masks, phase)))
            }
            _ => Err(out_of_turn(step)),
        }
    }

    fn open(&self, terms: Terms) -> Result<(Reply, State), Refusal> {
        let (Terms { k, point, method, columns, .. }, owner) = (&terms, &self.owner);
        log_event(
            &self.querier,
            format_args!("asks for {columns:?} of {k} rows near {point:?}, {method:?}"),
        );
        let columns = owner.admit(&terms)?;
        let found = owner.holdings.nearest(&terms.geometry.as_measured(point), *k)?;
        let signed = digest([&to_bytes(&terms).map_err(|error| error.to_string())?[..]]);
        let (secrets, offer) = Secrets::new(signed, owner.file.owners.len(), &owner.identity)?;
        Ok((Reply::Opened(offer), State::Opened(Query { terms, columns, found }, secrets)))
    }

    fn take_part(
        &self,
        query: &Query,
        masks: &Masks,
        mut phase: Phase,
        Request { step, ask }: Request,
    ) -> Result<(Reply, Phase), Refusal> {
        if let (&Phase::Unscaled { exponent }, &Ask::Weigh { scale, .. }) = (&phase, &ask)
            && scale > 0.0
            && scale.is_finite()
        {
            phase = Phase::Sharing(Contribution::new(&query.found.distances, scale, exponent));
        }
        let (term, phase) = match (phase, ask) {
            (Phase::Sharing(share), Ask::Weigh { budget, .. }) if budget <= query.terms.k => {
                (vec![share.weight(budget)], Phase::Weighed { share, budget })
            }
            (Phase::Weighed { mut share, budget }, Ask::Take { total, carry })
                if (share.weight(budget).max(1)..=MAX_WEIGHT * MAX_OWNERS as u128)
                    .contains(&total) =>
            {
                let carry = share.take(budget, total, masks.open_carry(step, carry, total)?);
                let taken = masks.hide(step, vec![share.taken() as u128])?;
                let reply = Reply::Took { taken, carry: masks.seal_carry(step, carry)? };
                return Ok((reply, Phase::Sharing(share)));
            }
            (Phase::Counting(keys), Ask::Count(thresholds)) => {
                let count =
                    |threshold| keys.iter().filter(|&&key| key <= threshold).count() as u128;
                (thresholds.map(count).into(), Phase::Counting(keys))
            }
            (phase, Ask::Unite { threshold }) => {
                let rows = self.chosen_rows(query, phase, threshold).ok_or(out_of_turn(step))?;
                (
                    Shape::new(query.terms.k, query.terms.row_bytes).table(&rows)?,
                    Phase::Uniting(rows),
                )
            }
            _ => return Err(out_of_turn(step)),
        };
        Ok((Reply::Term(masks.hide(step, term)?), phase))
    }

    fn chosen_rows(
        &self,
        query: &Query,
        phase: Phase,
        threshold: Option<u128>,
    ) -> Option<Vec<Vec<u8>>> {
        let picks: Vec<_> = match (phase, threshold) {
            (Phase::Uniting(rows), _) => return Some(rows),
            (Phase::Sharing(share) | Phase::Weighed { share, .. }, None) => {
                (0..share.taken()).collect()
            }
            (Phase::Counting(keys), Some(threshold)) => {
                (0..keys.len()).filter(|&at| keys[at] <= threshold).collect()
            }
            _ => return None,
        };
        self.owner.holdings.encode(&query.found, &picks, &query.columns).ok()
    }
}

impl Query {
    fn first_term(&self) -> Result<(Vec<u128>, Phase), Refusal> {
        let distances = &self.found.distances;
        Ok(match self.terms.method {
            Method::Approximate { exponent, .. } => (
                scale_terms(distances).map(i128::cast_unsigned).into(),
                Phase::Unscaled { exponent },
            ),
            Method::Exact => {
                let keys =
                    distances.iter().map(|it| Ok(u128::from(it.to_bits()) << 64 | random()? >> 64));
                (
                    vec![distances.len() as u128],
                    Phase::Counting(keys.collect::<Result<_, Refusal>>()?),
                )
            }
        })
    }
}

fn out_of_turn(step: u32) -> Refusal {
    format!("step {step} does not follow the protocol")
}
