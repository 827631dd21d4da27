//! Who may call a worker, and how calls are protected.

use std::fmt;
use std::net::SocketAddr;

use datafusion::common::{Result, config_datafusion_err, config_err};
use http::HeaderValue;
use subtle::ConstantTimeEq;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};
use url::{Host, Url};

use super::own_token;
use crate::common::is_loopback;

/// The credentials of a coordinator or a worker. The default suits loopback only, where one user's
/// processes share a token through a file.
#[derive(Clone, Default)]
pub struct Security {
    /// Marked as sensitive.
    authorization: Option<HeaderValue>,
    authority: Option<Certificate>,
    identity: Option<(Identity, Certificate)>,
    insecure: bool,
}

impl Security {
    /// The secret that a coordinator and all its workers share. Surrounding white space is ignored.
    pub fn with_token(mut self, token: &str) -> Result<Self> {
        let token = token.trim();
        let header = HeaderValue::try_from(format!("Bearer {token}"))
            .ok()
            .filter(|_| !token.is_empty() && token.is_ascii());
        let mut header = header.ok_or_else(|| {
            config_datafusion_err!("the token must be one line of ASCII, and not empty.")
        })?;
        header.set_sensitive(true);
        self.authorization = Some(header);
        Ok(self)
    }

    /// The PEM certificate that signed the workers' own. Workers call each other, so they need it
    /// too, unless they all share one self-signed certificate.
    pub fn with_ca_certificate(self, pem: impl AsRef<[u8]>) -> Self {
        Self { authority: Some(Certificate::from_pem(pem)), ..self }
    }

    /// A worker's PEM certificate and key, with which it serves TLS.
    pub fn with_identity(self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        Self {
            identity: Some((
                Identity::from_pem(&certificate, key),
                Certificate::from_pem(certificate),
            )),
            ..self
        }
    }

    /// Allows addresses other than loopback without a token or TLS, and makes no token. Whoever can
    /// reach such a worker can read and write its files.
    pub fn allow_insecure(self) -> Self {
        Self { insecure: true, ..self }
    }

    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        self.authorization.clone()
    }

    pub(super) fn admits(&self, offered: Option<&[u8]>) -> bool {
        self.authorization
            .as_ref()
            .is_none_or(|own| offered.is_some_and(|offered| own.as_bytes().ct_eq(offered).into()))
    }

    pub(super) fn server_tls(&self) -> Option<ServerTlsConfig> {
        self.identity.clone().map(|(identity, _)| ServerTlsConfig::new().identity(identity))
    }

    /// None for a plain URL that is safe to call.
    pub(super) fn client_tls(&self, url: &Url) -> Result<Option<ClientTlsConfig>> {
        if url.scheme() == "https" {
            let own = self.identity.as_ref().map(|(_, certificate)| certificate);
            let Some(authority) = self.authority.as_ref().or(own) else {
                return config_err!(
                    "calling {url} needs the certificate that signed the worker's (--tls-ca)."
                );
            };
            return Ok(Some(ClientTlsConfig::new().ca_certificate(authority.clone())));
        }
        if !is_loopback(url) && !self.insecure {
            return config_err!(
                "{url} would get rows and the token unencrypted. Use https, or accept that with --insecure."
            );
        }
        Ok(None)
    }

    /// The user's own token never leaves the machine.
    pub(super) fn for_calling(self, urls: &[Url]) -> Result<Self> {
        let takes_own = self.authorization.is_none() && urls.iter().all(is_loopback);
        match takes_own.then(own_token::for_coordinator).flatten() {
            Some(token) => self.with_token(&token),
            None => Ok(self),
        }
    }

    pub(super) fn for_listening_on(self, address: SocketAddr) -> Result<Self> {
        let is_protected = self.authorization.is_some() && self.identity.is_some();
        if !address.ip().is_loopback() && !is_protected && !self.insecure {
            return config_err!(
                "a worker reads and writes files for whoever calls it, so on {address} it needs a token (PKNN_TOKEN or --token-file) and TLS (--tls-cert, --tls-key). On a network that you trust, --insecure waives both."
            );
        }
        if self.authorization.is_none() && !self.insecure {
            return self.with_token(&own_token::for_worker()?);
        }
        Ok(self)
    }
}

/// What to do about a worker's certificate, if that is the `cause` of a failed call. Unless told
/// otherwise, `openssl req -x509` makes an authority's certificate that names no host.
pub(super) fn certificate_advice(url: &Url, cause: &str) -> Option<String> {
    let flaw = [
        ("CaUsedAsEndEntity", "is an authority's (CA:TRUE)"),
        ("not valid for name", "does not have this host as a subjectAltName"),
        ("UnsupportedCertVersion", "is of version 1, which has no subjectAltName"),
    ];
    let (_, flaw) = flaw.into_iter().find(|(sign, _)| cause.contains(sign))?;
    let name = match url.host()? {
        Host::Domain(name) => format!("DNS:{name}"),
        Host::Ipv4(address) => format!("IP:{address}"),
        Host::Ipv6(address) => format!("IP:{address}"),
    };
    Some(format!(
        "has a certificate that {flaw}. This makes a good one: `openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=pknn -addext basicConstraints=critical,CA:FALSE -addext subjectAltName={name} -keyout worker.key -out worker.pem`"
    ))
}

/// Says which credentials are set, and never what they are.
impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Security")
            .field("has_token", &self.authorization.is_some())
            .field("has_identity", &self.identity.is_some())
            .field("insecure", &self.insecure)
            .finish_non_exhaustive()
    }
}
