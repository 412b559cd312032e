//! Records of every experiment together: the stored fixtures, and copies of them.

use std::collections::HashSet;

use fathomer_report::{Terminal, page};
use fathomer_results::{Experiment, Price, Record, Store};

use crate::common::lineup;

const CHAPTERS: [&str; 9] = [
    "recommendations",
    "speed",
    "quality",
    "studies",
    "leaderboards",
    "profiles",
    "loaders",
    "compression",
    "ranks",
];

/// With kernels, rivals and prices, which the fixtures lack.
fn every_kind() -> Vec<Record> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../results/tests/format-1");
    let mut records = Store::at(folder).load().unwrap().records;
    records.extend(lineup("autoenc", &[("torch", 8.0), ("native", 4.0)]));
    records.extend(lineup("memnet", &[("torch", 1.0), ("native", 2.0)]));
    let kernels = lineup("gemm", &[("torch", 1.0), ("native", 2.0)]);
    records.extend(kernels.into_iter().map(|it| Record { experiment: Experiment::Kernels, ..it }));
    for record in records.iter_mut().filter(|it| it.experiment == Experiment::Run) {
        record.price = Some(Price { usd_per_hour: 1.0, source: "a test".into() });
    }
    records
}

/// Each copy was measured apart, and most on another task or machine.
fn copies(count: usize) -> Vec<Record> {
    let originals = every_kind();
    let copy = |number: usize| {
        originals.iter().cloned().map(move |mut record| {
            let renew = |id: &mut String| *id += &format!("x{number}");
            renew(&mut record.id);
            record.lineup.iter_mut().for_each(|it| renew(&mut it.id));
            record.repeat.iter_mut().for_each(|it| renew(&mut it.id));
            record.training.iter_mut().for_each(|it| renew(&mut it.id));
            record.trial.iter_mut().for_each(|it| renew(&mut it.study));
            record.scaling.iter_mut().for_each(|it| renew(&mut it.id));
            record.loading.iter_mut().for_each(|it| renew(&mut it.group));
            record.compression.iter_mut().for_each(|it| renew(&mut it.original));
            record.model.iter_mut().for_each(|it| renew(&mut it.hash));
            record.source.iter_mut().for_each(|it| renew(&mut it.text));
            record.task.workload += &format!("-{}", number % 97);
            record.machine.cpu += &format!(" {}", number % 7);
            record
        })
    };
    (0..count).flat_map(copy).collect()
}

fn values<'a>(page: &'a str, attribute: &'a str) -> impl Iterator<Item = &'a str> {
    page.split(attribute).skip(1).map(|rest| rest.split('"').next().unwrap())
}

/// Every link has one target, and every table's rows have links, or the table as a whole.
fn assert_traceable(page: &str) {
    let mut targets = HashSet::new();
    values(page, " id=\"").for_each(|id| assert!(targets.insert(id), "{id} is there twice"));
    values(page, " href=\"#").for_each(|id| assert!(targets.contains(id), "{id} is not there"));
    for chapter in CHAPTERS {
        assert!(targets.contains(&*format!("{chapter}-1")), "there is no card in {chapter}");
    }
    let cards = page.split("<article").skip(1).map(|it| it.split("</article>").next().unwrap());
    // A run's card holds its own evidence.
    for card in cards.filter(|card| !card.contains("class=\"record\"")) {
        assert!(card.contains("#record-"), "{card}");
        for section in card.split("<section>").filter(|it| !it.contains("class=\"sources\"")) {
            for row in section.split("<tr").filter(|row| row.contains("<td")) {
                assert!(row.split("</tr>").next().unwrap().contains("#record-"), "{row}");
            }
        }
    }
}

/// What a link to the record shows.
fn evidence<'a>(page: &'a str, record: &Record) -> &'a str {
    let (_, rest) = page.split_once(&format!(" id=\"record-{}\"", record.id)).expect(&record.id);
    rest.split(" id=\"").next().unwrap()
}

#[test]
fn every_number_leads_to_its_command_check_and_settings() {
    let records = every_kind();
    let page = page(&records, &[]);
    assert_traceable(&page);
    for record in &records {
        let shown = evidence(&page, record);
        let reference = record.check.iter().map(|check| &check.reference);
        for text in record.command.iter().take(2).chain(record.settings.keys()).chain(reference) {
            assert!(shown.contains(text), "{text} is not in {shown}");
        }
    }
}

#[test]
fn a_large_page_grows_by_a_few_lines_a_record() {
    let records = copies(160);
    let (half, whole) = (page(&records[..records.len() / 2], &[]), page(&records, &[]));
    assert_traceable(&whole);
    let each = whole.len().saturating_sub(half.len()) / (records.len() / 2);
    assert!(each < 1200 && whole.len() < 9 << 20, "{each} a record, {} in all", whole.len());
    for record in records.iter().step_by(37).filter(|it| !it.is_imported()) {
        let shown = evidence(&whole, record);
        assert!(shown.contains(&format!("fathomer {}", record.command[1])), "{shown}");
        let unchecked = if record.self_reported { "self-reported" } else { "No check" };
        let verdict = if record.check.is_some() { " passed" } else { unchecked };
        assert!(shown.contains("Settings") && shown.contains(verdict), "{shown}");
    }
    assert!(whole.matches("class=\"finding\"").count() <= 12);
}

#[test]
fn past_ten_thousand_records_the_page_says_what_it_leaves_out() {
    let bare = Record { timing: None, lineup: None, ..lineup("autoenc", &[("a", 1.0)]).remove(0) };
    let records =
        Vec::from_iter((0..10_500).map(|at| Record { id: format!("{at:05}"), ..bare.clone() }));
    let page = page(&records, &[]);
    let listed = page.matches(" id=\"record-").count();
    assert!((10_000..10_100).contains(&listed), "{listed}");
    assert!(page.contains(&format!("no room for {} older records", records.len() - listed)));
}

#[test]
fn every_kind_of_record_fits_a_narrow_terminal() {
    let mut records = every_kind();
    let failed = records.iter().cloned().map(|it| Record {
        id: it.id.clone() + "failed",
        status: fathomer_results::Status::Failed,
        log_tail: Some("a long line of a log, ".repeat(9)),
        ..it
    });
    records.extend(Vec::from_iter(failed));
    for width in [40, 60] {
        let terminal = &Terminal { width, colour: false };
        let mut texts = vec![
            fathomer_report::analyses(&records, 10, terminal),
            fathomer_report::compression(&records, terminal),
            fathomer_report::leaderboards(&records, &records, terminal),
            fathomer_report::loaders(&records, terminal),
            fathomer_report::ranks(&records, terminal),
            fathomer_report::recommendations(&records, terminal),
            fathomer_report::studies(&records, terminal),
        ];
        assert!(texts.iter().all(|text| text.lines().count() > 5));
        texts.extend(records.chunks(1).map(|one| fathomer_report::summary(one, terminal)));
        // A path is never wrapped, so that it can be copied.
        let is_path = |line: &str| line.starts_with("Saved ") || line.starts_with("  Checkpoint: ");
        for line in texts.iter().flat_map(|text| text.lines()) {
            assert!(line.chars().count() <= width || is_path(line), "{width}: {line}");
        }
    }
}

#[test]
fn a_board_of_inference_names_the_weights() {
    let mut records = every_kind();
    records.retain(|it| it.experiment == Experiment::Infer);
    let record = &mut records[0];
    (record.task.batch, record.data.as_mut().unwrap().generated) = (1, false);
    record.goal.as_mut().unwrap().target = record.quality;
    record.model.as_mut().unwrap().weights_hash = Some("0123456789".into());
    record.command =
        ["fathomer", "infer", "--weights", "runs/best.safetensors"].map(String::from).into();
    let text =
        fathomer_report::leaderboards(&records, &records, &Terminal { width: 200, colour: false });
    for text in [text, page(&records, &[])] {
        assert!(text.contains("with the weights best.safetensors (012345)."), "{text}");
    }
}

#[test]
fn loaders_are_titled_with_their_own_machine() {
    let mut records = copies(2);
    records.retain(|record| record.loading.is_some());
    records.iter_mut().for_each(|record| record.task.workload = "photos".into());
    let page = page(&records, &[]);
    for record in &records {
        assert!(page.contains(&format!("images, on {}:", record.machine.name())));
    }
}
