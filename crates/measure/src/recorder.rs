//! The way of every measurement into the results folder.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fathomer_backends::Host;
use fathomer_results::{Presence, Record, Store, StoreError, new_id};

use crate::{Event, Progress};

pub(crate) const DISTURBED: &str = "another Fathomer was measuring on this machine meanwhile, and the two disturbed each other; repeat it alone";
const NOTICE: &str = "warning: another Fathomer with this results folder is measuring on this machine, or just was. \
The two disturb each other, so run one at a time";

/// Its clones are one and the same.
#[derive(Clone)]
pub(crate) struct Recorder(Rc<Shared>);

struct Shared {
    store: Store,
    presence: OnceCell<Option<Presence>>,
    has_warned: Cell<bool>,
    /// Names the folder of what the store could not take.
    rescue_id: String,
}

impl Recorder {
    /// Touches nothing.
    pub fn at(folder: &Path) -> Self {
        let (presence, has_warned) = Default::default();
        Self(Rc::new(Shared {
            store: Store::at(folder),
            presence,
            has_warned,
            rescue_id: new_id(),
        }))
    }

    /// Proves the folder writable, and from then on shows to other runs.
    pub fn open(self) -> Result<Self, StoreError> {
        let store = Store::create(self.store().folder())?;
        self.0.presence.get_or_init(|| Presence::enter(store.folder()).ok());
        Ok(self)
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// All that the next records hold is measured from now on, so earlier company does not count.
    pub fn begin(&self, progress: &mut dyn Progress) {
        self.presence().into_iter().for_each(Presence::begin_anew);
        if !self.is_disturbed(progress) {
            self.0.has_warned.set(false);
        }
    }

    /// Since [`Self::begin`]. Tells the user once.
    pub fn is_disturbed(&self, progress: &mut dyn Progress) -> bool {
        let is_disturbed = self.presence().is_some_and(Presence::has_had_company);
        if is_disturbed && !self.0.has_warned.replace(true) {
            progress.event(Event::Note(NOTICE));
        }
        is_disturbed
    }

    /// A record that the store cannot take is kept elsewhere, and the error says where.
    pub fn save(&self, record: &mut Record, progress: &mut dyn Progress) -> Result<(), StoreError> {
        if self.is_disturbed(progress) && !record.warnings.iter().any(|it| it == DISTURBED) {
            record.warnings.push(DISTURBED.to_owned());
        }
        self.keep(record)?;
        progress.event(Event::Recorded(record));
        Ok(())
    }

    /// Without a word: for a record of nothing measured, or that has gained something since it was saved.
    pub fn keep(&self, record: &Record) -> Result<(), StoreError> {
        let Err(cause) = self.store().save(record) else { return Ok(()) };
        let fate = match self.rescue(|folder| Store::at(folder).save(record)) {
            Some(folder) => format!(
                "What was measured is in {} instead; move it to the results folder",
                folder.display()
            ),
            None => format!("No other folder would take it, so it is lost: {}", gist(record)),
        };
        Err(StoreError::Unsaved { cause: cause.into(), fate })
    }

    /// Tries to write into a folder in the cache, and else in the temporary folder. Gives that which took it.
    pub fn rescue<T, E>(&self, write: impl Fn(&Path) -> Result<T, E>) -> Option<PathBuf> {
        let parents = Host::current().cache.into_iter().chain([std::env::temp_dir()]);
        let name = format!("fathomer-unsaved-{:.8}", self.0.rescue_id);
        parents.map(|parent| parent.join(&name)).find(|folder| {
            let is_written = std::fs::create_dir_all(folder).is_ok() && write(folder).is_ok();
            // This removes only an empty folder.
            let _ = std::fs::remove_dir(folder);
            is_written
        })
    }

    fn presence(&self) -> Option<&Presence> {
        self.0.presence.get()?.as_ref()
    }
}

/// Its headline figures, by the names of their fields.
fn gist(record: &Record) -> String {
    let figures = [
        ("step_ms", record.step_ms),
        ("quality", record.quality),
        ("seconds_to_target", record.seconds_to_target),
        ("latency_ms", record.latency_ms.map(|it| it.mean)),
        ("samples_per_s", record.samples_per_s),
    ];
    let known = figures.iter().filter_map(|(name, it)| Some(format!(", {name} {}", (*it)?)));
    let Record { task, backend, status, .. } = record;
    format!("{} on {backend}, {status}{}", task.workload, String::from_iter(known))
}
