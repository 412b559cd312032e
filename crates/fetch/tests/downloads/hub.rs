use std::fs;
use std::path::PathBuf;

use crate::server::{Server, bare};
use crate::{checksum, content, fetcher};

const COMMIT: &str = "0123456789012345678901234567890123456789";

/// As the Hub does for a large file, it sends the asker on to a store.
fn hub(store: &Server) -> Server {
    let store = store.address.clone();
    Server::start(move |request, _| match request.path.starts_with("/owner/name/resolve/") {
        true => bare(&format!(
            "302 Found\r\nlocation: {store}/blob\r\nx-repo-commit: {COMMIT}\r\nx-linked-etag: \"{}\"\r\nx-linked-size: 200000",
            checksum()
        )),
        false => bare("401 Unauthorized"),
    })
}

fn get(name: &str, variables: &[(&str, &str)]) -> Result<PathBuf, String> {
    name.parse()
        .and_then(|file| fetcher(variables).hub_file(&file, &mut |_| {}))
        .map_err(|error| error.to_string())
}

#[test]
fn a_file_goes_into_the_python_clients_cache_and_serves_offline() {
    let store = Server::start(|request, _| request.answer(&content(), ""));
    let (hub, home) = (hub(&store), tempfile::tempdir().unwrap());
    let home = home.path().to_str().unwrap();
    let online = [("HF_HOME", home), ("HF_ENDPOINT", &hub.address), ("HF_TOKEN", "secret")];
    let offline = [online[0], online[1], ("HF_HUB_OFFLINE", "1")];
    assert!(get("hf:owner/name", &offline).unwrap_err().contains("HF_HUB_OFFLINE"));

    let path = get("hf:owner/name", &online).unwrap();
    let repository = PathBuf::from(home).join("hub/models--owner--name");
    assert_eq!(path, repository.join(format!("snapshots/{COMMIT}/model.safetensors")));
    assert_eq!(fs::read(&path).unwrap(), content());
    assert_eq!(fs::read_to_string(repository.join("refs/main")).unwrap(), COMMIT);
    assert!(repository.join("blobs").join(checksum()).is_file());

    let down = Server::start(|_, _| bare("503 Service Unavailable"));
    for variables in [&online[..], &offline, &[online[0], ("HF_ENDPOINT", &down.address)]] {
        assert_eq!(get("hf:owner/name", variables).as_ref(), Ok(&path));
    }
    assert!(hub.requests().iter().all(|request| request.headers.contains("bearer secret")));
    assert!(matches!(&store.requests()[..], [only] if !only.headers.contains("secret")));
}

#[test]
fn a_wrong_name_or_content_is_refused() {
    let store = Server::start(|request, _| request.answer(&[0; 200_000], ""));
    let (hub, home) = (hub(&store), tempfile::tempdir().unwrap());
    let variables =
        [("HF_HUB_CACHE", home.path().to_str().unwrap()), ("HF_ENDPOINT", &hub.address)];
    for (name, cause) in [
        ("hf:owner/name", "SHA-256"),
        ("hf:owner/other", "HF_TOKEN"),
        ("hf:name", "hf:OWNER/NAME"),
        ("hf:owner/name/../../elsewhere", "hf:OWNER/NAME"),
    ] {
        let error = get(name, &variables).unwrap_err();
        assert!(error.contains(cause), "{name}: {error}");
    }
}
