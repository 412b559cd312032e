use std::time::Duration;

use fathomer_fetch::ObjectStore;

use crate::fetcher;
use crate::server::{Request, Server, bare};

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "KEYID"), ("AWS_SECRET_ACCESS_KEY", "hush")];

fn store(answer: impl Fn(&Request, usize) -> Vec<u8> + Send + 'static) -> (ObjectStore, Server) {
    let (server, mut fetcher) = (Server::start(answer), fetcher(&KEYS));
    fetcher.patience = Duration::from_secs(5);
    (fetcher.store("s3://bucket/set/", Some(&server.address)).unwrap(), server)
}

fn answer(status: &str, length: usize, body: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
        .into()
}

fn part(range: &str, body: &str) -> Vec<u8> {
    answer(&format!("206 Partial Content\r\ncontent-range: bytes {range}/99"), 4, body)
}

fn page(key: &str, next: Option<&str>) -> Vec<u8> {
    let next = next.map(|token| format!("<NextContinuationToken>{token}</NextContinuationToken>"));
    let body = format!(
        r#"<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{}<Contents><Key>set/{key}</Key><Size>7</Size></Contents></ListBucketResult>"#,
        next.unwrap_or_default()
    );
    answer("200 OK", body.len(), &body)
}

#[test]
fn a_range_outlasts_a_reset_a_cut_and_a_refusal() {
    let (store, server) = store(|_, number| match number {
        0 => Vec::new(),
        1 => part("10-13", "ab"),
        2 => answer("503 Slow Down", 0, ""),
        _ => part("10-13", "abcd"),
    });
    assert_eq!(store.read("a.tar", Some(10..14)).unwrap(), b"abcd");
    let last = &server.requests()[3];
    assert!(last.path.starts_with("/bucket/set/a.tar?") && last.path.contains("X-Amz-Signature="));
    assert!(last.headers.contains("range: bytes=10-13"));
}

#[test]
fn other_bytes_than_were_asked_for_are_an_error_that_shows_no_key() {
    for (given, phrase) in [
        (answer("200 OK", 4, "abcd"), "does not serve ranges"),
        (part("0-3", "abcd"), "it gave the bytes 0-3, not 10-13"),
        (part("10-13", "ab"), "closed early, in 4 tries"),
        (bare("403 Forbidden"), "check AWS_ACCESS_KEY_ID"),
    ] {
        let error =
            store(move |_, _| given.clone()).0.read("a.tar", Some(10..14)).unwrap_err().to_string();
        assert!(
            error.starts_with("cannot read s3://bucket/set/a.tar: ") && error.contains(phrase),
            "{error}"
        );
        assert!(KEYS.iter().all(|(_, key)| !error.contains(key)));
    }
}

#[test]
fn a_store_that_stalls_is_given_up() {
    let (silent, mut fetcher) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), fetcher(&[]));
    fetcher.patience = Duration::from_millis(50);
    let store = fetcher.store(&format!("http://{}", silent.local_addr().unwrap()), None).unwrap();
    let error = store.read("a.tar", None).unwrap_err().to_string();
    assert!(error.contains("silent for 50ms, in 4 tries"), "{error}");
}

#[test]
fn a_listing_is_followed_to_its_last_page_and_not_round_a_loop() {
    let (paged, _) = store(|request, _| match request.path.split("continuation-token=").nth(1) {
        None => page("a", Some("1")),
        Some(token) if token.starts_with('1') => page("b", Some("2")),
        Some(_) => page("c/d", None),
    });
    assert_eq!(
        paged.list().unwrap().unwrap(),
        ["a", "b", "c/d"].map(|key| (key.to_owned(), 7)).into()
    );
    let error = store(|_, _| page("a", Some("1"))).0.list().unwrap_err();
    assert!(error.to_string().contains("its listing never ends"));
}

#[test]
fn an_address_with_a_password_or_without_a_server_is_refused() {
    for (address, endpoint, phrase) in [
        ("http://me:hush@127.0.0.1/set", None, "no password"),
        ("s3://bucket", Some("http://me:hush@127.0.0.1"), "no password"),
        ("s3://bucket", None, "AWS_ENDPOINT_URL"),
        ("s3:///set", Some("http://127.0.0.1"), "names no bucket"),
    ] {
        let error = fetcher(&KEYS).store(address, endpoint).err().unwrap().to_string();
        assert!(error.contains(phrase) && !error.contains("hush"), "{error}");
    }
}
