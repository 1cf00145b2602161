//! TLS, for both ends.

mod any_certificate;

use std::sync::Arc;

use axum::BoxError;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    client::TlsStream,
    rustls::{
        self, ClientConfig, RootCertStore, ServerConfig,
        crypto::CryptoProvider,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    },
};

use self::any_certificate::AnyCertificate;
use crate::{
    config::Config,
    problem::{Context, Problem, Result},
};

/// Blocks.
pub fn acceptor(config: &Config) -> Result<Option<TlsAcceptor>> {
    let (cert, key) = match (&config.tls_cert, &config.tls_key) {
        (Some(cert), Some(key)) => (cert, key),
        (None, None) => return Ok(None),
        _ => {
            return Err(Problem::invalid(
                "TLS needs both a certificate and a key",
                "Give --tls-cert and --tls-key.",
            ));
        }
    };
    let next = "Give --tls-cert and --tls-key the paths of a certificate and its key, both in PEM.";
    let chain = CertificateDer::pem_file_iter(cert)
        .and_then(Iterator::collect)
        .or_explain(format!("cannot read {}", cert.display()), next)?;
    let key = PrivateKeyDer::from_pem_file(key)
        .or_explain(format!("cannot read {}", key.display()), next)?;
    let server = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .or_explain("cannot use TLS", next)?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .or_explain(format!("cannot use {}", cert.display()), next)?;
    Ok(Some(TlsAcceptor::from(Arc::new(server))))
}

/// Trusts the system's certificates, or those in `SSL_CERT_FILE`. Blocks.
pub async fn connect(host: &str, stream: TcpStream) -> Result<TlsStream<TcpStream>, BoxError> {
    let name = ServerName::try_from(host.to_owned())?;
    Ok(connector()?.connect(name, stream).await?)
}

/// Trusts the system's certificates, or those in `SSL_CERT_FILE`. Blocks.
pub fn connector() -> Result<TlsConnector, rustls::Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let client = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(TlsConnector::from(Arc::new(client)))
}

/// Takes any certificate, as a Chrome with `--ignore-certificate-errors` does.
pub fn unverifying_connector() -> Result<TlsConnector, rustls::Error> {
    let client = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyCertificate(provider())))
        .with_no_client_auth();
    Ok(TlsConnector::from(Arc::new(client)))
}

#[allow(deprecated, reason = "its successor, aws-lc, is a much larger C build")]
fn provider() -> Arc<CryptoProvider> {
    tokio_rustls::rustls::crypto::ring::default_provider().into()
}
