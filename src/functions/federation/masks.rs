//! The secure sum: each pair of owners derives a stream, which one adds and the other subtracts.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce};
use ring::agreement::{EphemeralPrivateKey, UnparsedPublicKey, X25519, agree_ephemeral};
use ring::error::Unspecified;
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Refusal;
use super::files::Party;
use super::identity::Identity;
use super::messages::{Digest, digest};

pub(super) const WORD_BYTES: usize = size_of::<u128>();

/// An owner's term of a sum of vectors modulo 2¹²⁸. Bytes, since a varint's length would vary.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Masked(pub ByteBuf);

impl Masked {
    pub fn words(&self) -> impl ExactSizeIterator<Item = u128> {
        words(&self.0)
    }
}

pub(super) fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u128> {
    bytes.as_chunks().0.iter().map(|&word| u128::from_le_bytes(word))
}

/// A fresh public key for each owner, signed together with the query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Offer {
    pub keys: Vec<ByteBuf>,
    signature: ByteBuf,
}

fn signed_part(query: &Digest, keys: &[ByteBuf]) -> Digest {
    digest([&b"pknn offer"[..], query].into_iter().chain(keys.iter().map(|key| &key[..])))
}

/// From the operating system.
pub(super) fn random() -> Result<u128, Refusal> {
    Ok(u128::from_le_bytes(ring::rand::generate(&SystemRandom::new()).map_err(failed)?.expose()))
}

fn failed(_: Unspecified) -> Refusal {
    "a cryptographic step failed".into()
}

/// The private side of an [`Offer`].
pub(super) struct Secrets {
    query: Digest,
    keys: Vec<EphemeralPrivateKey>,
}

impl Secrets {
    pub fn new(query: Digest, owners: usize, own: &Identity) -> Result<(Self, Offer), Refusal> {
        let (mut keys, mut public) = (Vec::new(), Vec::new());
        for _ in 0..owners {
            let key =
                EphemeralPrivateKey::generate(&X25519, &SystemRandom::new()).map_err(failed)?;
            public.push(ByteBuf::from(key.compute_public_key().map_err(failed)?.as_ref()));
            keys.push(key);
        }
        let signature = own.sign(&signed_part(&query, &public)).into();
        Ok((Self { query, keys }, Offer { keys: public, signature }))
    }

    pub fn meet(self, offers: &[Offer], owners: &[Party], own: usize) -> Result<Masks, Refusal> {
        if offers.len() != owners.len() {
            return Err(format!("{} of {} owners take part", offers.len(), owners.len()));
        }
        let mut pairs = Vec::new();
        for (other, (secret, offer)) in self.keys.into_iter().zip(offers).enumerate() {
            if other == own {
                pairs.push(None);
                continue;
            }
            let (Party { name, certificate, .. }, keys) = (&owners[other], &offer.keys);
            if keys.len() != owners.len()
                || !certificate.has_signed(&signed_part(&self.query, keys), &offer.signature)
            {
                return Err(format!("'{name}' has not signed its keys for this query"));
            }
            let derive = |shared: &[u8]| {
                let pair = Salt::new(HKDF_SHA256, &self.query).extract(shared);
                let key = |purpose: &[u8]| {
                    Ok::<_, Unspecified>(LessSafeKey::new(
                        pair.expand(&[purpose], &CHACHA20_POLY1305)?.into(),
                    ))
                };
                Ok(Pair { mask: key(b"pknn mask")?, carry: key(b"pknn carry")? })
            };
            let pair =
                agree_ephemeral(secret, &UnparsedPublicKey::new(&X25519, &keys[own]), derive);
            pairs.push(Some(pair.flatten().map_err(failed)?));
        }
        Ok(Masks { own, pairs })
    }
}

struct Pair {
    mask: LessSafeKey,
    carry: LessSafeKey,
}

/// One query's keys. Each method may be called only once for a step, which is its nonce.
pub(super) struct Masks {
    own: usize,
    /// By owner.
    pairs: Vec<Option<Pair>>,
}

fn nonce(step: u32) -> Nonce {
    Nonce::assume_unique_for_key(std::array::from_fn(|at| (u128::from(step) >> (8 * at)) as u8))
}

impl Masks {
    pub fn hide(&self, step: u32, mut values: Vec<u128>) -> Result<Masked, Refusal> {
        for (other, pair) in self.pairs.iter().enumerate() {
            let Some(Pair { mask, .. }) = pair else { continue };
            // Encrypted zeros are ChaCha20's key stream.
            let mut stream = vec![0; values.len() * WORD_BYTES];
            let _tag = mask
                .seal_in_place_separate_tag(nonce(step), Aad::empty(), &mut stream)
                .map_err(failed)?;
            for (value, word) in values.iter_mut().zip(words(&stream)) {
                *value =
                    value.wrapping_add(if other > self.own { word } else { word.wrapping_neg() });
            }
        }
        let bytes: Vec<_> = values.into_iter().map(u128::to_le_bytes).collect();
        Ok(Masked(bytes.into_flattened().into()))
    }

    /// For the next owner; none from the last.
    pub fn seal_carry(&self, step: u32, carry: u128) -> Result<Option<ByteBuf>, Refusal> {
        let Some(Some(next)) = self.pairs.get(self.own + 1) else { return Ok(None) };
        let mut sealed = carry.to_le_bytes().to_vec();
        next.carry
            .seal_in_place_append_tag(nonce(step), Aad::empty(), &mut sealed)
            .map_err(failed)?;
        Ok(Some(sealed.into()))
    }

    /// The previous owner's carry, or a fresh one for the first.
    pub fn open_carry(
        &self,
        step: u32,
        sealed: Option<ByteBuf>,
        total: u128,
    ) -> Result<u128, Refusal> {
        // A total is below 2⁹⁵, so the remainder is uniform to within 2⁻³³.
        let Some(Some(previous)) = self.pairs[..self.own].last() else {
            return Ok(random()? % total);
        };
        let mut sealed = sealed.unwrap_or_default();
        let opened = previous.carry.open_in_place(nonce(step), Aad::empty(), &mut sealed).ok();
        let carry = opened.and_then(|bytes| words(bytes).next()).filter(|&carry| carry < total);
        carry.ok_or_else(|| "the carry is not the previous owner's".into())
    }
}
