//! TLS that builds with Rust alone, trusting what the system trusts.
//!
//! Graviola is by the author of rustls, takes its arithmetic from the formally verified s2n-bignum,
//! and needs no C compiler. The price is that it needs a recent processor.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::error::Fault;
use crate::{FetchError, Fetcher};

pub(crate) fn config(fetcher: &Fetcher) -> Result<TlsConfig, Fault> {
    let provider = provider().ok_or_else(|| {
        Fault::Lasting("this processor lacks the instructions that Fathomer's HTTPS needs".into())
    })?;
    let config = TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(provider));
    Ok(config.root_certs(roots(fetcher)?).build())
}

fn roots(fetcher: &Fetcher) -> Result<RootCerts, FetchError> {
    use rustls_native_certs::{load_certs_from_paths, load_native_certs};
    let (file, folders) = (fetcher.path("SSL_CERT_FILE"), fetcher.path("SSL_CERT_DIR"));
    let mut found = load_certs_from_paths(file.as_deref(), None).certs;
    if let Some(file) = file.as_ref().filter(|_| found.is_empty()) {
        return Err(FetchError::Input(format!(
            "no certificate can be read from {}; set SSL_CERT_FILE to a PEM file, or unset it",
            file.display()
        )));
    }
    for folder in folders.iter().flat_map(std::env::split_paths) {
        found.extend(load_certs_from_paths(None, Some(&folder)).certs);
    }
    if file.is_none() && folders.is_none() {
        found = load_native_certs().certs;
    }
    if found.is_empty() {
        let remedy = "install the `ca-certificates` package, or set SSL_CERT_FILE";
        return Err(FetchError::Input(format!("found no certificates to trust; {remedy}")));
    }
    Ok(found.iter().map(|der| Certificate::from_der(der).to_owned()).into())
}

/// Graviola panics without these instructions.
#[cfg(target_arch = "x86_64")]
fn provider() -> Option<CryptoProvider> {
    use std::arch::is_x86_feature_detected as has;
    let is_able = has!("aes") && has!("pclmulqdq") && has!("adx") && has!("avx2");
    (is_able && has!("bmi1") && has!("bmi2")).then(rustls_graviola::default_provider)
}

#[cfg(target_arch = "aarch64")]
fn provider() -> Option<CryptoProvider> {
    use std::arch::is_aarch64_feature_detected as has;
    (has!("neon") && has!("aes") && has!("pmull") && has!("sha2"))
        .then(rustls_graviola::default_provider)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn provider() -> Option<CryptoProvider> {
    None
}
