//! The HTTP client that pushing and debuginfod share.

use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// A client that trusts the system's certificates, or Mozilla's on a system without any, and gives
/// up on a server that is silent for `timeout`.
pub fn client(timeout: Duration) -> ConfigBuilder<AgentScope> {
    let system = rustls_native_certs::load_native_certs().certs;
    let roots = match system.is_empty() {
        true => RootCerts::WebPki,
        false => system.iter().map(|der| Certificate::from_der(der).to_owned()).into(),
    };
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is far quicker to build"
    )]
    let ciphers = rustls::crypto::ring::default_provider().into();
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(ciphers);
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("heaptrace/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(timeout))
        .timeout_connect(Some(timeout))
        .timeout_per_read(Some(timeout))
        .timeout_per_write(Some(timeout))
}

/// Names a server in a message. The rest of a URL may hold a password.
pub fn server_name(url: &Uri) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}{port}", url.host().unwrap_or_default())
}

/// Completes "...: " in a message.
pub fn cause(error: &ureq::Error) -> String {
    match error {
        ureq::Error::StatusCode(status) => format!("it answered with status {status}"),
        ureq::Error::Timeout(_) => "it did not answer in time".into(),
        ureq::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}
