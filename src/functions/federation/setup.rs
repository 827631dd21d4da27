//! `pknn federation`: makes keys, and every party's file.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use datafusion::common::{Result, config_datafusion_err, config_err};
use serde::Serialize;
use url::Url;

use super::files::{
    FORMAT_VERSION, FederationFile, Geometry, MethodName, OwnerFile, Party, is_url,
};
use super::identity::{Certificate, Identity};
use crate::common::is_loopback;

const KEY: &str = "key.pem";
const QUERIER: &str = "querier";

/// An owner: its name, its `HOST:PORT`, and the path of its rows.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub address: String,
    pub data: String,
}

/// All that the parties of a federation agree on.
pub struct Setup {
    pub geometry: Geometry,
    pub share: Vec<String>,
    pub methods: Vec<MethodName>,
    pub members: Vec<Member>,
    /// Of the parties that made their own keys, by name.
    pub certificates: Vec<(String, PathBuf)>,
    pub allows_fewer_than_three: bool,
}

/// Texts by their paths below a folder.
type Files = Vec<(PathBuf, String)>;

/// Writes one party's `key.pem` and `certificate.pem`.
pub fn make_key(folder: &Path) -> Result<()> {
    let Identity { key_pem, certificate, .. } = Identity::generate()?;
    write_private(
        folder,
        vec![(KEY.into(), key_pem), ("certificate.pem".into(), certificate.into())],
    )
}

impl Setup {
    /// Writes the querier's `federation.toml`, and a folder for each owner.
    pub fn write(&self, folder: &Path) -> Result<()> {
        self.check_names()?;
        let mut files = Files::new();
        let querier = self.party(QUERIER, Path::new(KEY), &mut files)?;
        let owners = self
            .members
            .iter()
            .map(|it| self.party(&it.name, &Path::new(&it.name).join(KEY), &mut files));
        let owners = owners.collect::<Result<Vec<_>>>()?;
        let invalid = |why| config_datafusion_err!("{why}.");
        for member in &self.members {
            let file = self.owner_file(member, &querier, &owners)?;
            file.check().map_err(invalid)?;
            files.push((Path::new(&member.name).join("owner.toml"), to_toml(&file)?));
        }
        let owners = owners.into_iter().zip(&self.members);
        let file = FederationFile {
            format_version: FORMAT_VERSION,
            features: self.geometry.features.clone(),
            metric: self.geometry.metric,
            timeout_seconds: 10.0,
            key: KEY.into(),
            certificate: querier.certificate,
            owners: owners
                .map(|(party, it)| Party { address: it.address.clone(), ..party })
                .collect(),
        };
        file.check().map_err(invalid)?;
        self.check_key_holders()?;
        files.push(("federation.toml".into(), to_toml(&file)?));
        write_private(folder, files)
    }

    fn check_names(&self) -> Result<()> {
        for Member { name, .. } in &self.members {
            let is_plain = name.chars().all(|it| it.is_alphanumeric() || "-_".contains(it));
            if !is_plain || name.is_empty() || name == QUERIER {
                return config_err!(
                    "an owner cannot be named '{name}'. A name has letters, digits, - and _, and is not '{QUERIER}'."
                );
            }
        }
        let is_party = |name| name == QUERIER || self.members.iter().any(|it| it.name == name);
        match self.certificates.iter().find(|(name, _)| !is_party(name.as_str())) {
            Some((name, _)) => {
                config_err!("--certificate names '{name}', which is no owner and not '{QUERIER}'.")
            }
            None => Ok(()),
        }
    }

    /// Whoever holds an owner's key can unmask its terms, which only a trial on one machine can accept.
    fn check_key_holders(&self) -> Result<()> {
        let is_local = |it: &Member| {
            Url::parse(&format!("https://{}", it.address)).is_ok_and(|url| is_loopback(&url))
        };
        let names = self.members.iter().map(|member| &member.name);
        let keyless =
            names.filter(|name| self.certificates.iter().all(|(party, _)| party != *name));
        let flags: Vec<_> =
            keyless.map(|name| format!("--certificate {name}={name}.pem")).collect();
        match self.members.iter().find(|it| !is_local(it)) {
            Some(Member { name, address, .. }) if !flags.is_empty() => config_err!(
                "'{name}' is at {address}, beyond loopback, so every owner must make its own key: whoever holds them all can unmask everything.\nEach runs `pknn federation keygen DIR` and hands over DIR/certificate.pem. Then pass {}",
                flags.join(" ")
            ),
            _ => Ok(()),
        }
    }

    /// Adds a new key to `files`, unless the party has its own.
    fn party(&self, name: &str, key: &Path, files: &mut Files) -> Result<Party> {
        let certificate = match self.certificates.iter().find(|(party, _)| party == name) {
            Some((_, path)) => {
                let unusable =
                    |why: &str| config_datafusion_err!("cannot use {}: {why}.", path.display());
                let pem = fs::read_to_string(path).map_err(|error| unusable(&error.to_string()))?;
                let certificate = Certificate::try_from(pem).map_err(unusable)?;
                if !certificate.has_tls_name() {
                    return Err(unusable(
                        "it is not a federation's certificate. Make one with `pknn federation keygen DIR`",
                    ));
                }
                certificate
            }
            None => {
                let Identity { key_pem, certificate, .. } = Identity::generate()?;
                files.push((key.into(), key_pem));
                certificate
            }
        };
        Ok(Party { name: name.into(), address: String::new(), certificate })
    }

    pub(super) fn owner_file(
        &self,
        member: &Member,
        querier: &Party,
        owners: &[Party],
    ) -> Result<OwnerFile> {
        let Member { name, address, mut data } = member.clone();
        if !is_url(&data) {
            data = std::path::absolute(data)?.to_string_lossy().into();
        }
        Ok(OwnerFile {
            format_version: FORMAT_VERSION,
            name,
            listen: address,
            use_z: None,
            data,
            features: self.geometry.features.clone(),
            metric: self.geometry.metric,
            share: self.share.clone(),
            methods: self.methods.clone(),
            row_bytes: 256,
            max_k: 1024,
            queries_per_second: 100.0,
            allow_fewer_than_three_owners: self.allows_fewer_than_three,
            key: KEY.into(),
            queriers: vec![querier.clone()],
            owners: owners.to_vec(),
        })
    }
}

fn to_toml(file: &impl Serialize) -> Result<String> {
    toml::to_string(file).map_err(|error| config_datafusion_err!("cannot write TOML: {error}"))
}

/// Writes all the files or none, for their user alone, and never over another.
fn write_private(folder: &Path, files: Files) -> Result<()> {
    let (mut folders, mut options) = (DirBuilder::new(), OpenOptions::new());
    folders.recursive(true);
    options.write(true).create_new(true);
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        options.mode(0o600);
    }
    let mut written = Vec::new();
    for (path, text) in files {
        let path = folder.join(path);
        let opened =
            folders.create(path.parent().unwrap_or(folder)).and_then(|()| options.open(&path));
        let outcome = opened.and_then(|mut file| {
            written.push(path.clone());
            file.write_all(text.as_bytes()).and_then(|()| file.sync_all())
        });
        if let Err(error) = outcome {
            written.iter().for_each(|path| drop(fs::remove_file(path)));
            return config_err!("cannot write {}: {error}.", path.display());
        }
    }
    Ok(())
}
