//! The one way in which the scheduler makes HTTP requests.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, Url};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const READ_PATIENCE: Duration = Duration::from_secs(30);

/// A client for `url` that gives up on a silent server, which reqwest by itself never does.
/// It trusts the system's certificates, or those that `SSL_CERT_FILE` names.
pub fn client_for(url: &Url) -> ClientBuilder {
    install_tls_provider();
    let client = Client::builder()
        .user_agent(concat!("isotach/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_PATIENCE)
        .read_timeout(READ_PATIENCE);
    // Otherwise a host without a certificate store could not speak even plain HTTP.
    if url.scheme() == "http" { client.tls_certs_only([]) } else { client }
}

/// Comes before any TLS client is made with rustls's defaults.
pub(crate) fn install_tls_provider() {
    // This fails only if a provider is installed already.
    let _ = isotach_proto::tls::provider().install_default();
}
