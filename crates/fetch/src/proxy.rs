//! Chooses a proxy by the variables that curl reads.

use std::net::IpAddr;

use ureq::{Proxy, ProxyProtocol};

use crate::address::Address;
use crate::{FetchError, Fetcher};

pub(crate) fn for_address(
    fetcher: &Fetcher,
    address: &Address,
) -> Result<Option<Proxy>, FetchError> {
    let setting = |name: &str| {
        let names = [format!("{name}_proxy"), format!("{}_PROXY", name.to_uppercase())];
        names.into_iter().find_map(|name| Some((fetcher.text(&name)?, name)))
    };
    let is_exempt = setting("no").is_some_and(|(list, _)| {
        list.split([',', ' ']).any(|entry| covers(entry, address.host(), address.port()))
    });
    let chosen = setting(address.scheme()).or_else(|| setting("all")).filter(|_| !is_exempt);
    let Some((value, name)) = chosen else { return Ok(None) };
    match Proxy::new(&value) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
            Ok(Some(proxy))
        }
        // The value may hold a password, so it is not shown.
        _ => Err(FetchError::Input(format!(
            "{name} does not name an HTTP proxy; write it as http://HOST:PORT, or unset it"
        ))),
    }
}

/// Whether an entry of `no_proxy` is `*`, this host, a domain above it, or a network that holds it.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let bare = |name: &str| name.trim_matches(['[', ']', '.']).to_lowercase();
    let (entry, host) =
        (bare(entry.strip_suffix(&format!(":{port}")).unwrap_or(entry)), bare(host));
    let Ok(number) = host.parse::<IpAddr>() else {
        let domain = entry.trim_start_matches("*.");
        return entry == "*" || host == domain || host.ends_with(&format!(".{domain}"));
    };
    let (network, prefix) = entry.split_once('/').unwrap_or((&entry, "128"));
    let shared_bits = match (number, network.parse()) {
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) if a != b => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), Ok(IpAddr::V6(b))) if a != b => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (a, b) => return entry == "*" || Ok(a) == b,
    };
    prefix.parse().is_ok_and(|prefix: u32| shared_bits >= prefix)
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn exemptions_cover_hosts_domains_and_networks() {
        for entry in ["*", "Example.org", ".example.org", "*.example.org", "data.example.org:443"] {
            assert!(covers(entry, "data.example.org", 443), "{entry}");
        }
        for entry in ["", "ample.org", "data.example.org:80", "192.0.2.0/24"] {
            assert!(!covers(entry, "data.example.org", 443), "{entry}");
        }
        let entries = ["192.0.2.200", "192.0.2.0/24", "*", "192.0.2.0/25", "192.0.2.201", "2.200"];
        let expected = [true, true, true, false, false, false];
        assert_eq!(entries.map(|entry| covers(entry, "192.0.2.200", 80)), expected);
        assert!(covers("::1", "[::1]", 80));
    }
}
