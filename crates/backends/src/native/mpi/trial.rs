//! One way of moving floats between ranks, checked and then timed with nothing else going on.

use std::mem::ManuallyDrop;
use std::time::Instant;

use fathomer_engine::Inbox;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};

use super::grpc::{Client, Server};
use super::{PROBE_FLOATS, World, count, is_so_for_all, touch, transport_of};
use crate::channel::{cpu_seconds, peak_memory_bytes};
use crate::native::Outcome;
use crate::native::peers::Transfer;
use crate::protocol::{Loaded, Reply, Timed, TransferJob, Way};
use crate::ranks::SHARED_MEMORY;

/// The edge that carries the floats, and the one that says that they have come.
const THERE: usize = 0;
const BACK: usize = 1;

enum Grpc {
    Client(Client),
    Server(Server),
}

pub struct Trial {
    world: ManuallyDrop<World>,
    way: Way,
    rank: usize,
    last: usize,
    floats: Vec<f32>,
    grpc: Option<Grpc>,
    calls: u64,
    is_local: bool,
    loaded: Loaded,
}

/// Small whole numbers, whose sums are exact.
fn pattern(len: usize, factor: usize) -> impl Iterator<Item = f32> {
    (0..len).map(move |at| ((at % 251 + 1) * factor) as f32)
}

impl Trial {
    pub fn start(job: &TransferJob) -> Outcome<Self> {
        let (began, rank) =
            (Instant::now(), job.setup.rank.as_ref().ok_or("a transfer needs ranks")?);
        let (mut world, last) = (ManuallyDrop::new(World::join(rank, rank.of)?), rank.of - 1);
        if job.way == Way::OneSided {
            world.reserve(Inbox { edges: 2, len: job.floats.max(PROBE_FLOATS) });
        }
        let mut grpc = None;
        if job.way == Way::Grpc {
            let (server, mut address) =
                ((rank.index == last).then(Server::start).transpose()?, [b' '; 64]);
            let own = server.iter().flat_map(|server| server.address.to_string().into_bytes());
            address.iter_mut().zip(own).for_each(|(to, from)| *to = from);
            world.all.process_at_rank(count(last)).broadcast_into(&mut address[..]);
            let client = (rank.index == 0)
                .then(|| Client::connect(String::from_utf8_lossy(&address).trim()));
            grpc = client.transpose()?.map(Grpc::Client).or(server.map(Grpc::Server));
        }
        let (floats, loaded) = Default::default();
        let mut trial = Self {
            world,
            way: job.way,
            rank: rank.index,
            last,
            floats,
            grpc,
            calls: 0,
            is_local: true,
            loaded,
        };

        let mut probed = Ok(());
        let peers = (0..=last).filter(|peer| job.way == Way::AllReduce || [0, last].contains(peer));
        let transport = transport_of(peers, || probed = trial.check(PROBE_FLOATS));

        trial.is_local = is_so_for_all(&trial.world.all, transport == SHARED_MEMORY);
        probed.and_then(|()| trial.check(job.floats))?;
        if job.way == Way::AllReduce || [0, last].contains(&rank.index) {
            trial.loaded.settings.insert("transport".to_owned(), transport.to_owned());
        }
        trial.loaded.setup_seconds = began.elapsed().as_secs_f64();
        Ok(trial)
    }

    /// Moves so many floats once, and fails unless the right ones arrive. Later steps move as many.
    fn check(&mut self, len: usize) -> Outcome<()> {
        let is_sum = self.way == Way::AllReduce;
        // So that what an earlier check left cannot pass.
        let sent = self.calls as usize + 1;
        self.floats =
            pattern(len, if is_sum { self.rank + 1 } else { usize::from(self.rank == 0) * sent })
                .collect();
        if let Some(Grpc::Client(client)) = &mut self.grpc {
            client.hold(&self.floats);
        }
        self.world.all.barrier();
        self.step()?;
        let arrived = match (&self.grpc, self.way) {
            (Some(Grpc::Server(server)), _) => &server.latest(),
            // SAFETY: the sender waits at the next barrier before it writes again.
            (_, Way::OneSided) => unsafe { &(&*self.world.window().mailbox.floats)[..len] },
            _ => &self.floats[..],
        };
        let expected = pattern(len, if is_sum { (1..=self.last + 1).sum() } else { sent });
        if (is_sum || self.rank == self.last) && !arrived.iter().copied().eq(expected) {
            return Err("the floats that arrived are not those that were sent".into());
        }
        // Sums of sums would overflow.
        if is_sum {
            self.floats.fill(0.0);
        }
        Ok(())
    }

    fn step(&mut self) -> Outcome<()> {
        self.calls += 1;
        let (world, call) = (&*self.world, self.calls);
        // As the courier does it, when the engine is waiting.
        let pause = (!self.is_local).then_some(&std::thread::yield_now as &dyn Fn());
        let peer = |rank: usize| world.all.process_at_rank(count(rank));
        match (self.way, &mut self.grpc) {
            (Way::AllReduce, _) => world.sum(&mut self.floats, pause),
            (_, Some(Grpc::Client(client))) => client.send()?,
            (_, Some(Grpc::Server(server))) => server.receive()?,
            (Way::OneSided, _) if self.rank == 0 => {
                world.put(&self.floats, [self.last, 0, THERE], call, pause);
                world.await_flag(BACK, call);
            }
            (Way::OneSided, _) if self.rank == self.last => {
                world.await_flag(THERE, call);
                // SAFETY: the sender waits for the answer.
                touch(unsafe { &(&*world.window().mailbox.floats)[..self.floats.len()] });
                world.put(&[], [0, 0, BACK], call, None);
            }
            (Way::TwoSided, _) if self.rank == 0 => {
                peer(self.last).send(&self.floats[..]);
                peer(self.last).receive::<u8>();
            }
            (Way::TwoSided, _) if self.rank == self.last => {
                peer(0).receive_into(&mut self.floats[..]);
                touch(&self.floats);
                peer(0).send(&0_u8);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Transfer for Trial {
    fn describe(&self) -> Reply {
        Reply::Loaded(self.loaded.clone())
    }

    fn time(&mut self, steps: usize) -> Outcome<Reply> {
        self.world.all.barrier();
        let cpu_before = cpu_seconds();
        let timed = |_| {
            let clock = Instant::now();
            self.step().map(|()| clock.elapsed().as_secs_f64())
        };
        let step_seconds = (0..steps).map(timed).collect::<Outcome<_>>()?;
        let cpu_seconds = cpu_seconds() - cpu_before;
        // A flush on the other rank may still need this one to be in MPI.
        self.world.all.barrier();
        Ok(Reply::Timed(Timed {
            step_seconds,
            loss: None,
            finite: true,
            cpu_seconds,
            peak_memory_bytes: peak_memory_bytes(),
            device_memory_bytes: None,
            figures: Default::default(),
        }))
    }
}
