//! kernel.org's list of sums, which counts only with its signature.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::error::{Doing, Error, Result};
use crate::tools::on_path;
use crate::workshop::Workshop;

const KERNEL_ORG: &str = "https://cdn.kernel.org/pub/linux/kernel/v7.x";
/// The fingerprint of autosigner@kernel.org, and its key in the Web Key Directory.
const AUTOSIGNER: &str = "B8868C80BA62A1FFFAF5FDA9632D3A06589DA6B1";
const AUTOSIGNER_KEY: &str = "https://openpgpkey.kernel.org/.well-known/openpgpkey/kernel.org/hu/\
                              ew8uiogxwri7d3fuioqgt7u1d5sngorx?l=autosigner";

/// A folder of tarballs.
pub(crate) struct Site<'a> {
    pub base: &'a str,
    /// Where the key is, unless the folder has it. The fingerprint decides, so any place will do.
    pub key_url: &'a str,
    pub signer: &'a str,
}

impl<'a> Site<'a> {
    pub fn kernel_org(mirror: Option<&'a str>) -> Self {
        Self {
            base: mirror.unwrap_or(KERNEL_ORG),
            key_url: AUTOSIGNER_KEY,
            signer: AUTOSIGNER,
        }
    }

    pub fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.base.trim_end_matches('/'))
    }

    /// The text that the signature covers, without anything around it.
    pub fn signed_sums(&self, shop: &mut Workshop) -> Result<String> {
        const KEY: &str = "autosigner.gpg";
        const SUMS: &str = "sha256sums.asc";
        let url = self.url(SUMS);
        if !on_path("gpgv") {
            return Err(Error::Download(format!("checking {url} needs gpgv")));
        }
        let signed = fetch(shop, &url, SUMS)?;
        let key = match fetch(shop, &self.url(KEY), KEY) {
            Err(Error::Step { .. }) => fetch(shop, self.key_url, KEY)?,
            other => other?,
        };
        let text = shop.scratch.join("sums");
        let _ = fs::remove_file(&text);
        let mut gpgv = Command::new("gpgv");
        gpgv.args(["--status-fd", "1", "--keyring"]).arg(key);
        gpgv.arg("--output").arg(&text).arg(signed);
        let status = shop.output(&format!("checking the signature of {url}"), &mut gpgv)?;
        // Such a line ends with the fingerprint of the primary key.
        let is_good = |it: &str| it.starts_with("[GNUPG:] VALIDSIG ") && it.ends_with(self.signer);
        if !status.lines().any(is_good) {
            let why = format!("{url} is not signed by the key {}", self.signer);
            return Err(Error::Download(why));
        }
        fs::read_to_string(&text).doing("read", &text)
    }
}

/// Downloads into the workshop's scratch folder.
pub(crate) fn fetch(shop: &mut Workshop, url: &str, name: &str) -> Result<PathBuf> {
    let path = shop.scratch.join(name);
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location"])
        .args(["--connect-timeout", "30", "--speed-time", "60"])
        .args(["--retry", "2", "--url", url, "--output"])
        .arg(&path);
    shop.run(&format!("downloading {url}"), &mut curl)?;
    Ok(path)
}
