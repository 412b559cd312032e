//! A thread that does the engine's exchanges, in order, while the engine computes.
//!
//! It shares the rank's CPUs, so it sleeps between looks at the network unless the engine is waiting.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fathomer_engine::{Exchange, Fabric, Inbox};
use mpi::traits::{AsRaw, CommunicatorCollectives};

use super::{
    Mailbox, PROBE_FLOATS, World, are_neighbours, complete, ffi, is_so_for_all, transport_of,
};
use crate::native::peers::Peers;
use crate::protocol::Rank;
use crate::ranks::SHARED_MEMORY;

const NAP: Duration = Duration::from_micros(200);
/// Where puts seldom need any help.
const LONG_NAP: Duration = Duration::from_millis(2);
const ENDED: &str = "the courier lasts as long as its process";

type Errand = Box<dyn FnOnce(&mut World, &Signals) + Send>;

#[derive(Default)]
struct Signals {
    is_engine_waiting: AtomicBool,
    /// Whether a pipeline's call is under way. Even between neighbours, a put may need its target to be in MPI.
    expects_puts: AtomicBool,
}

impl Signals {
    fn pause(&self) {
        if self.is_engine_waiting.load(Relaxed) {
            std::thread::yield_now()
        } else {
            std::thread::sleep(NAP)
        }
    }
}

/// Floats that the engine has lent.
struct Lent(*mut [f32]);

// SAFETY: they are the courier's until they are waited for.
unsafe impl Send for Lent {}

impl Lent {
    /// # Safety
    /// They must not have been waited for yet.
    unsafe fn floats<'a>(self) -> &'a mut [f32] {
        // SAFETY: by the caller's word.
        unsafe { &mut *self.0 }
    }
}

#[derive(Default)]
struct Ledger {
    mailbox: Option<Mailbox>,
    /// The pipeline's calls that have ended.
    calls: u64,
    /// Each says when its errand is done: by bucket, and for the latest send.
    sums: HashMap<usize, Receiver<()>>,
    send: Option<Receiver<()>>,
    waited: Duration,
}

pub struct Courier {
    errands: Sender<Errand>,
    signals: Arc<Signals>,
    ledger: Mutex<Ledger>,
    replicas: usize,
    replica: usize,
    /// Of sums and of sends, where the layout has any.
    transports: [Option<&'static str>; 2],
    sums_locally: bool,
}

impl Courier {
    pub fn start(rank: &Rank, replicas: usize) -> Result<Self, String> {
        let ((errands, queue), (report, joined), signals) =
            (channel(), channel(), Arc::<Signals>::default());
        let (own, shared) = (rank.clone(), signals.clone());
        std::thread::spawn(move || match World::join(&own, replicas) {
            Ok(mut world) => {
                let transports = probe(&mut world, &own, replicas);
                let sums_locally =
                    is_so_for_all(&world.replicas, transports[0] == Some(SHARED_MEMORY));
                report.send(Ok((transports, sums_locally))).ok();
                work(&mut world, &queue, &shared, are_neighbours(0..own.of));
                std::mem::forget(world);
            }
            Err(why) => drop(report.send(Err(why))),
        });
        let ((transports, sums_locally), replica) =
            (joined.recv().expect(ENDED)?, rank.index % replicas);
        Ok(Self {
            errands,
            signals,
            ledger: Mutex::default(),
            replicas,
            replica,
            transports,
            sums_locally,
        })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn post<T: Send + 'static>(
        &self,
        errand: impl FnOnce(&mut World, &Signals) -> T + Send + 'static,
    ) -> Receiver<T> {
        let (report, done) = channel();
        self.errands
            .send(Box::new(move |world, signals| drop(report.send(errand(world, signals)))))
            .expect(ENDED);
        // The courier may be on this CPU, and another rank may be waiting for it.
        std::thread::yield_now();
        done
    }

    fn waiting(&self, ledger: &mut Ledger, wait: impl FnOnce()) {
        let began = Instant::now();
        self.signals.is_engine_waiting.store(true, Relaxed);
        wait();
        self.signals.is_engine_waiting.store(false, Relaxed);
        ledger.waited += began.elapsed();
    }
}

/// Sends some floats each way that the layout will, to see what carries them.
fn probe(world: &mut World, rank: &Rank, replicas: usize) -> [Option<&'static str>; 2] {
    let (mut floats, first) = (vec![0.0; PROBE_FLOATS], rank.index / replicas * replicas);
    let of_sums = (replicas > 1)
        .then(|| transport_of(first..first + replicas, || world.sum(&mut floats, None)));
    let of_sends = (replicas < rank.of).then(|| {
        world.reserve(Inbox { edges: 1, len: PROBE_FLOATS });
        // No call has the number 0, so the flag stays down.
        let next = (rank.index + replicas) % rank.of;
        transport_of([next], || world.put(&floats, [next, 0, 0], 0, None))
    });
    [of_sums, of_sends]
}

fn work(world: &mut World, queue: &Receiver<Errand>, signals: &Signals, is_one_host: bool) {
    loop {
        let patience = match signals.expects_puts.load(Relaxed) {
            true if is_one_host => LONG_NAP,
            true if signals.is_engine_waiting.load(Relaxed) => Duration::ZERO,
            true => NAP,
            false => Duration::MAX,
        };
        match queue.recv_timeout(patience) {
            Ok(errand) => errand(world, signals),
            Err(RecvTimeoutError::Timeout) => world.poll(),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

// SAFETY: the inbox is the window's, and no stage begins a call until all have passed the barrier of the one before.
unsafe impl Fabric for Courier {
    fn reserve(&self, inbox: Inbox) {
        self.ledger().mailbox =
            Some(self.post(move |world, _| world.reserve(inbox)).recv().expect(ENDED));
    }

    fn inbox(&self) -> *mut [f32] {
        self.ledger().mailbox.map_or(&mut [], |mailbox| mailbox.floats)
    }

    unsafe fn exchange(&self, exchange: Exchange, floats: *mut [f32]) {
        let (ledger, lent) = (&mut *self.ledger(), Lent(floats));
        let (sums_locally, sends_locally) =
            (self.sums_locally, self.transports[1] == Some(SHARED_MEMORY));
        let call = ledger.calls + 1;
        if matches!(exchange, Exchange::Send(_) | Exchange::Receive(_))
            && !self.signals.expects_puts.swap(true, Relaxed)
        {
            self.post(|_, _| ());
        }
        let done = |errand: Option<Receiver<()>>| {
            errand.into_iter().for_each(|it| it.recv().expect(ENDED))
        };
        match exchange {
            Exchange::BeginSum { bucket } => {
                let errand = self.post(move |world, signals| {
                    let pause = &|| signals.pause();
                    // Through memory the processor does the work, and MPI's blocking sum does the least of it.
                    if sums_locally {
                        // SAFETY: a barrier has no buffers.
                        unsafe {
                            complete(pause, |it| ffi::MPI_Ibarrier(world.replicas.as_raw(), it))
                        };
                    }
                    // SAFETY: the engine waits for this errand.
                    world.sum(unsafe { lent.floats() }, (!sums_locally).then_some(pause));
                });
                ledger.sums.insert(bucket, errand);
            }
            Exchange::AwaitSum { bucket } => {
                let errand = ledger.sums.remove(&bucket);
                self.waiting(ledger, || done(errand));
            }
            Exchange::Send(edge) => {
                let target = [edge.to * self.replicas + self.replica, edge.offset, edge.number];
                ledger.send = Some(self.post(move |world, signals| {
                    let (pause, Lent(floats)) = (&|| signals.pause(), { lent });
                    // SAFETY: the engine waits for this errand, and only reads them meanwhile.
                    world.put(unsafe { &*floats }, target, call, (!sends_locally).then_some(pause));
                }));
            }
            Exchange::Receive(edge) => {
                let mailbox = ledger.mailbox.expect("an inbox is reserved before it is used");
                self.waiting(ledger, || {
                    while !mailbox.has(edge.number, call) {
                        std::thread::yield_now();
                    }
                });
            }
            Exchange::AwaitSends => {
                let errand = ledger.send.take();
                self.waiting(ledger, || done(errand));
            }
            Exchange::Barrier => {
                self.signals.expects_puts.store(false, Relaxed);
                self.waiting(ledger, || self.meet());
                ledger.calls = call;
            }
        }
    }
}

impl Peers for Courier {
    fn meet(&self) {
        self.post(|world, _| world.all.barrier()).recv().expect(ENDED);
    }

    fn waited(&self) -> Duration {
        self.ledger().waited
    }

    fn settings(&self) -> BTreeMap<String, String> {
        let named = ["transport", "edge_transport"].into_iter().zip(self.transports);
        named.filter_map(|(key, transport)| Some((key.to_owned(), transport?.to_owned()))).collect()
    }
}
