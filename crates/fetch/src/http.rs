//! Single requests, with their redirections, proxies and timeouts.

use std::cell::OnceCell;
use std::io;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::http::{Method, Request, Response};
use ureq::tls::TlsConfig;
use ureq::typestate::AgentScope;
use ureq::{Agent, Body};

use crate::address::Address;
use crate::error::Fault;
use crate::{Event, Fetcher, Progress, proxy, tls};

const MAX_REDIRECTIONS: usize = 10;
/// How many tries in a row may gain nothing.
const TRIES: u32 = 4;

pub(crate) struct Client<'a> {
    fetcher: &'a Fetcher,
    patience: Duration,
    /// A token, and the only origin that is shown it.
    token: Option<(&'a str, &'a Address)>,
    tls: OnceCell<TlsConfig>,
}

impl<'a> Client<'a> {
    pub fn new(
        fetcher: &'a Fetcher,
        patience: Duration,
        token: Option<(&'a str, &'a Address)>,
    ) -> Self {
        Self { fetcher, patience, token, tls: OnceCell::new() }
    }

    /// Asks for a file from this byte on.
    pub fn get(&self, address: &Address, from: u64) -> Result<Response<Body>, Fault> {
        self.follow(&Method::GET, address, from, |_| false)
    }

    /// Follows redirections until an answer has this header.
    pub fn head(&self, address: &Address, wanted: &str) -> Result<Response<Body>, Fault> {
        self.follow(&Method::HEAD, address, 0, |answer| answer.headers().contains_key(wanted))
    }

    fn follow(
        &self,
        method: &Method,
        address: &Address,
        from: u64,
        is_enough: impl Fn(&Response<Body>) -> bool,
    ) -> Result<Response<Body>, Fault> {
        let mut address = address.clone();
        for _ in 0..=MAX_REDIRECTIONS {
            let answer = self.ask(method, &address, from)?;
            let status = answer.status();
            if status.is_success() || status.is_redirection() && is_enough(&answer) {
                return Ok(answer);
            }
            let location = header(&answer, "location").filter(|_| status.is_redirection());
            let next = address.join(location.ok_or(Fault::Status(status))?);
            address =
                next.filter(|next| next.is_secure() || !address.is_secure()).ok_or_else(|| {
                    Fault::Lasting(
                        "it redirects to an address that is malformed or not secure".into(),
                    )
                })?;
        }
        Err(Fault::Lasting(format!("it redirects more than {MAX_REDIRECTIONS} times")))
    }

    fn ask(&self, method: &Method, address: &Address, from: u64) -> Result<Response<Body>, Fault> {
        let mut request = Request::builder().method(method).uri(address.uri());
        request = request.header("accept-encoding", "identity");
        if from > 0 {
            request = request.header("range", format!("bytes={from}-"));
        }
        if let Some((token, _)) = self.token.filter(|(_, origin)| address.has_origin_of(origin)) {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.body(()).map_err(|cause| Fault::Lasting(cause.to_string()))?;
        Agent::from(self.config(address)?.build()).run(request).map_err(|cause| self.fault(cause))
    }

    pub fn config(&self, address: &Address) -> Result<ConfigBuilder<AgentScope>, Fault> {
        let proxy = proxy::for_address(self.fetcher, address)?;
        let has_secure_proxy =
            proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() == Some("https"));
        let mut config = Agent::config_builder()
            .user_agent(concat!("fathomer/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(proxy)
            .timeout_resolve(Some(self.patience))
            .timeout_connect(Some(self.patience))
            .timeout_per_read(Some(self.patience));
        if address.is_secure() || has_secure_proxy {
            let tls = self.tls.get().cloned().map_or_else(|| tls::config(self.fetcher), Ok)?;
            config = config.tls_config(self.tls.get_or_init(|| tls).clone());
        }
        Ok(config)
    }

    pub fn fault(&self, cause: impl Into<ureq::Error>) -> Fault {
        match cause.into() {
            ureq::Error::Timeout(_) => {
                Fault::Passing(format!("the server was silent for {:?}", self.patience))
            }
            ureq::Error::Io(cause) => {
                match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(why)) => Fault::Lasting(format!(
                        "its certificate is not trusted ({why}); SSL_CERT_FILE can name the authority \
                     that signed it"
                    )),
                    _ if cause.kind() == io::ErrorKind::UnexpectedEof => Fault::Passing(CUT.into()),
                    _ => Fault::Passing(cause.to_string()),
                }
            }
            cause => Fault::Passing(cause.to_string()),
        }
    }

    /// Waits before another try, or gives the fault back. `failures` counts this one.
    pub fn pause(
        &self,
        fault: Fault,
        failures: u32,
        what: &str,
        progress: Progress<'_>,
    ) -> Result<(), Fault> {
        if !fault.may_pass() || failures >= TRIES {
            return Err(fault);
        }
        let pause = self.fetcher.pause * (1 << failures.saturating_sub(1));
        progress(Event::Note(&format!("{what}: {fault}. Trying again in {pause:?}.")));
        std::thread::sleep(pause);
        Ok(())
    }
}

pub(crate) const CUT: &str = "the connection closed early";

pub(crate) fn header<'a>(answer: &'a Response<Body>, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}
