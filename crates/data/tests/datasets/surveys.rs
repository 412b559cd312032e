use fathomer_data::{Kind, has_room_for_a_dataset};

use crate::fixtures::*;
use crate::{image_files, parallel, questions, speech};

fn published() -> [(&'static str, Files, Kind, usize); 8] {
    [
        ("atari", files([("pong.bin", &[1; 2048])]), Kind::Atari, 1),
        ("babi", babi(STORIES.as_bytes())[..2].into(), Kind::Babi, 4),
        ("cifar10", cifar(), Kind::Images, 6),
        ("fsdd", speech::clips(&["1_ann_0.wav", "2_ann_9.wav"]), Kind::Speech, 2),
        ("imdb", imdb(), Kind::LabelledTexts, 5),
        ("multi30k", parallel::corpus(), Kind::Parallel, 3),
        (
            "novel",
            files([("one.txt", b"Well, it began."), ("two.txt", b"Then, it ended.")]),
            Kind::Text,
            2,
        ),
        ("squad", questions::squad(), Kind::Squad, 2),
    ]
}

#[test]
fn each_kind_is_recognised_alone_and_among_the_others() {
    let together = Folder::with(
        &published().into_iter().flat_map(|(name, files, ..)| under(name, files)).collect(),
    );
    for ((name, files, kind, samples), among) in
        published().into_iter().zip(together.survey().datasets)
    {
        for survey in [Folder::with(&files).survey(), among] {
            assert_eq!(
                (survey.kind, survey.samples, survey.problems),
                (kind, samples, vec![]),
                "{name}"
            );
        }
    }
    assert_eq!(together.survey().samples, 25);
    together.assert_refused(&MNIST, "", &["found no MNIST"]);
}

#[test]
fn every_problem_is_listed() {
    let broken = files([("cat/1.jpg", b""), ("dog/2.png", b"text")]);
    let survey =
        Folder::with(&[image_files::pictures(&["cat/a.png", "dog/b.png"]), broken].concat())
            .survey();
    assert_eq!(
        (survey.samples, survey.problems.len(), survey.classes),
        (2, 2, vec!["cat".into(), "dog".into()])
    );
    assert!(fathomer_data::survey(&Folder::with(&files([("a.out", b"\0")])).path("")).is_err());
}

#[test]
fn a_download_never_goes_among_a_users_own_files() {
    let own = files([("mine/notes.doc", b"x"), ("begun/mnist/.fetching/part", b"x")]);
    let folder = Folder::with(&[own, under("sets/mnist", mnist(&[1]))].concat());
    let room = ["absent", "begun", "sets", "mine", "mine/notes.doc"];
    assert_eq!(
        room.map(|path| has_room_for_a_dataset(&folder.path(path))),
        [false, true, true, false, false]
    );
}
