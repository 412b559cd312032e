use std::fs;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use fathomer_fetch::{DATASETS, Dataset, Event, Fetcher, Published};

use crate::server::{Request, Server, bare};
use crate::{checksum, content, fetcher};

/// The files that were downloaded, or the error; and the bytes that progress last showed.
fn fetch(fetcher: &Fetcher, servers: &[&Server], folder: &Path) -> (Result<usize, String>, u64) {
    let addresses: Vec<_> =
        servers.iter().map(|server| format!("{}/files/", server.address)).collect();
    let addresses: Vec<_> = addresses.iter().map(String::as_str).collect();
    let files =
        [Published { name: "a.bin", addresses: &addresses, bytes: 200_000, sha256: &checksum() }];
    let mut shown = 0;
    let outcome = fetcher.dataset(&Dataset { name: "set", files: &files }, folder, &mut |event| {
        if let Event::Reached(bytes) = event {
            shown = bytes;
        }
    });
    let saved = fs::read(folder.join("set/a.bin")).ok();
    assert_eq!(saved == Some(content()), outcome.is_ok(), "only a whole file appears");
    (outcome.map(|fetched| fetched.downloaded).map_err(|error| error.to_string()), shown)
}

fn sound() -> Server {
    Server::start(|request, _| request.answer(&content(), ""))
}

fn starts(server: &Server) -> Vec<usize> {
    server.requests().iter().map(Request::from).collect()
}

#[test]
fn a_file_is_fetched_once_and_a_users_own_is_kept() {
    let (server, folder) = (sound(), tempfile::tempdir().unwrap());
    let again = || fetch(&fetcher(&[]), &[&server], folder.path());
    assert_eq!([again(), again()], [(Ok(1), 200_000), (Ok(0), 0)]);
    fs::write(folder.path().join("set/a.bin"), "mine").unwrap();
    assert!(again().0.unwrap_err().contains("a.bin is not the published file"));
    assert_eq!(
        (fs::read(folder.path().join("set/a.bin")).unwrap(), server.requests().len()),
        (b"mine".into(), 1)
    );
}

#[test]
fn a_cut_download_goes_on_in_the_same_run_and_in_the_next() {
    let server = Server::start(|request, number| {
        let whole = request.answer(&content(), "");
        match number {
            0 => whole[..whole.len() - 150_000].into(),
            1 => whole[..whole.len() - 20_000].into(),
            2 => bare("404 Not Found"),
            _ => whole,
        }
    });
    let folder = tempfile::tempdir().unwrap();
    assert!(
        fetch(&fetcher(&[]), &[&server], folder.path()).0.unwrap_err().contains("again to resume")
    );
    assert_eq!(fetch(&fetcher(&[]), &[&server], folder.path()).0, Ok(1));
    assert_eq!(starts(&server), [0, 50_000, 180_000, 180_000]);
}

#[test]
fn a_damaged_start_or_a_server_that_cannot_resume_costs_only_time() {
    let unable = Server::start(|request, _| {
        Request { headers: String::new(), ..request.clone() }.answer(&content(), "")
    });
    for (server, asked) in [(sound(), &[9, 0][..]), (unable, &[9])] {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("set/.fetching")).unwrap();
        fs::write(folder.path().join("set/.fetching/a.bin"), "not these").unwrap();
        assert_eq!(fetch(&fetcher(&[]), &[&server], folder.path()).0, Ok(1));
        assert_eq!(starts(&server), asked);
    }
}

#[test]
fn a_wrong_answer_is_named_and_the_next_address_is_tried() {
    type Answer = fn(&Request, usize) -> Vec<u8>;
    let answers: [(Answer, _); 5] = [
        (|request, _| request.answer(&[0; 200_000], ""), "SHA-256"),
        (|request, _| request.answer(&[0; 7], ""), "has 7 bytes"),
        (|request, _| request.answer(b"<html>", "content-type: text/html\r\n"), "web page"),
        (|_, _| bare("503 Service Unavailable"), "503"),
        (|_, _| bare("302 Found\r\nlocation: /round"), "redirects more than"),
    ];
    for (answer, cause) in answers {
        let (server, folder) = (Server::start(answer), tempfile::tempdir().unwrap());
        let error = fetch(&fetcher(&[]), &[&server], folder.path()).0.unwrap_err();
        assert!(error.contains(cause) && error.contains("a.bin"), "{error}");
        assert_eq!(fetch(&fetcher(&[]), &[&server, &sound()], folder.path()).0, Ok(1));
    }
}

#[test]
fn a_silent_server_is_given_up_on() {
    let (_held, never) = mpsc::channel();
    let (server, mut impatient) =
        (Server::start(move |_, _| never.recv().unwrap_or_default()), fetcher(&[]));
    impatient.patience = Duration::from_millis(30);
    assert!(
        fetch(&impatient, &[&server], tempfile::tempdir().unwrap().path())
            .0
            .unwrap_err()
            .contains("silent")
    );
}

#[test]
fn a_mirror_stands_in_for_the_publisher() {
    let (publisher, mirror, folder) = (sound(), sound(), tempfile::tempdir().unwrap());
    let mirrored = fetcher(&[("FATHOMER_MIRROR", &format!("{}/copy", mirror.address))]);
    assert_eq!(fetch(&mirrored, &[&publisher], folder.path()).0, Ok(1));
    assert_eq!((publisher.requests().len(), &*mirror.requests()[0].path), (0, "/copy/set/a.bin"));
}

#[test]
fn names_are_forgiving_and_what_cannot_be_fetched_says_why() {
    assert_eq!(Dataset::named("CIFAR-10").unwrap().name, "cifar10");
    assert!(Dataset::named("imagenet").unwrap_err().to_string().contains("register"));
    assert!(Dataset::named("mnits").unwrap_err().to_string().contains("mnist"));
    assert!(DATASETS.iter().flat_map(|dataset| dataset.files).all(|file| file.sha256.len() == 64));
}
