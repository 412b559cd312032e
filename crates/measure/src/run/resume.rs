//! Finds, among stored records, a comparison that need not be made again.

use std::collections::BTreeMap;

use fathomer_analysis::recommendation::machine_of;
use fathomer_backends::{Contender, Limits, Worker};
use fathomer_results::{Record, StoreError};

use crate::Sweep;

#[derive(Default)]
pub struct Earlier {
    records: Vec<Record>,
    /// Each contender's today, unless it does not start.
    versions: Vec<Option<BTreeMap<String, String>>>,
}

impl Earlier {
    pub fn load(sweep: &Sweep) -> Result<Self, StoreError> {
        let limits = Limits { threads: 1, timeout: sweep.options.timeout };
        let of = |it: &Contender| Some(Worker::start(it, limits).ok()?.hello().versions.clone());
        let records = sweep.store().load()?.records;
        Ok(Self { records, versions: sweep.contenders.iter().map(of).collect() })
    }

    /// The latest lineup that has a record for each of these blank ones, if it still holds.
    pub fn finished(&self, blanks: &[Record]) -> Option<Vec<Record>> {
        let alike = Vec::from_iter(self.records.iter().rev().filter(|it| is_alike(it, &blanks[0])));
        let whole = alike.iter().find_map(|latest| {
            let id = &latest.lineup.as_ref()?.id;
            let at = |position| {
                let is_it = |old: &Record| {
                    old.lineup.as_ref().is_some_and(|own| own.id == *id && own.position == position)
                };
                alike.iter().copied().find(|old| is_it(old)).cloned()
            };
            (0..blanks.len()).map(at).collect::<Option<Vec<_>>>()
        })?;
        whole.iter().zip(&self.versions).all(|(old, today)| holds(old, today)).then_some(whole)
    }
}

fn holds(old: &Record, versions: &Option<BTreeMap<String, String>>) -> bool {
    let build = old.settings.get("build").filter(|_| old.versions.contains_key("native"));
    versions.as_ref() == Some(&old.versions)
        && build.is_none_or(|build| (build == "debug") == cfg!(debug_assertions))
        && !old.status.is_worth_retrying()
}

/// The command names the contenders, the task and the budget; the hashes tell if its files have changed.
fn is_alike(old: &Record, new: &Record) -> bool {
    let hashes = |record: &Record| {
        let model = record.model.as_ref().map(|it| (it.hash.clone(), it.weights_hash.clone()));
        (model, record.data.as_ref().map(|data| data.hash.clone()))
    };
    old.command == new.command
        && machine_of(old) == machine_of(new)
        && old.fathomer_version == new.fathomer_version
        && hashes(old) == hashes(new)
}
