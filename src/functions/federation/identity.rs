//! Who a party is: an Ed25519 key, and a self-signed certificate that the others pin.

use std::path::Path;

use datafusion::common::{Result, config_datafusion_err, exec_datafusion_err};
use ring::signature::Ed25519KeyPair;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName};
use serde::{Deserialize, Serialize};
use webpki::EndEntityCert;

/// Every certificate has this name, since the pin and not the host name says who answers.
pub(super) const TLS_NAME: &str = "federation.pknn.invalid";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Certificate {
    /// Of `der` alone, so that a pin cannot bring further certificates with it.
    pem: String,
    der: CertificateDer<'static>,
}

impl TryFrom<String> for Certificate {
    type Error = &'static str;

    fn try_from(pem: String) -> Result<Self, Self::Error> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        match all.as_deref() {
            _ if pem.contains("PRIVATE KEY") => Err("this is a private key, not a certificate"),
            Ok([der]) if EndEntityCert::try_from(der).is_ok() => Ok(Self { der: der.clone(), pem }),
            _ => Err("this is not one PEM certificate"),
        }
    }
}

impl From<Certificate> for String {
    fn from(certificate: Certificate) -> Self {
        certificate.pem
    }
}

impl Certificate {
    pub fn pem(&self) -> &str {
        &self.pem
    }

    pub fn der(&self) -> &[u8] {
        &self.der
    }

    pub fn has_tls_name(&self) -> bool {
        let (own, name) = (EndEntityCert::try_from(&self.der), ServerName::try_from(TLS_NAME));
        matches!((own, name), (Ok(own), Ok(name)) if own.verify_is_valid_for_subject_name(&name).is_ok())
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        EndEntityCert::try_from(&self.der)
            .is_ok_and(|it| it.verify_signature(webpki::ring::ED25519, message, signature).is_ok())
    }
}

pub(super) struct Identity {
    pub key_pem: String,
    pub certificate: Certificate,
    key: Ed25519KeyPair,
}

impl Identity {
    pub fn generate() -> Result<Self> {
        let make = || {
            let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
            let certificate =
                rcgen::CertificateParams::new([TLS_NAME.into()])?.self_signed(&key)?;
            Ok::<_, rcgen::Error>((key.serialize_pem(), certificate.pem()))
        };
        let failed = |why: &str| exec_datafusion_err!("cannot make a key: {why}");
        let (key_pem, certificate) = make().map_err(|error| failed(&error.to_string()))?;
        Self::new(key_pem, certificate.try_into().map_err(failed)?).map_err(failed)
    }

    pub fn read(key: &Path, certificate: &Certificate) -> Result<Self> {
        let unusable = |why: &str| config_datafusion_err!("cannot use {}: {why}.", key.display());
        let pem = std::fs::read_to_string(key).map_err(|error| unusable(&error.to_string()))?;
        Self::new(pem, certificate.clone()).map_err(unusable)
    }

    fn new(key_pem: String, certificate: Certificate) -> Result<Self, &'static str> {
        let der = PrivatePkcs8KeyDer::from_pem_slice(key_pem.as_bytes()).ok();
        let key = der
            .and_then(|der| Ed25519KeyPair::from_pkcs8_maybe_unchecked(der.secret_pkcs8_der()).ok())
            .ok_or("it is not an Ed25519 key in PEM")?;
        if !certificate.has_signed(&[], key.sign(&[]).as_ref()) {
            return Err("it is not the key of this party's certificate");
        }
        Ok(Self { key_pem, certificate, key })
    }

    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.key.sign(message).as_ref().to_vec()
    }

    pub fn for_tls(&self) -> tonic::transport::Identity {
        tonic::transport::Identity::from_pem(self.certificate.pem(), &self.key_pem)
    }
}
