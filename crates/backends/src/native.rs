//! The `native` worker: the built-in engine behind the same protocol as every other contender.

mod job;
mod loader;
#[cfg(feature = "mpi")]
mod mpi;
mod peers;
mod plans;
mod settings;
mod timeline;

use std::error::Error;
use std::process::ExitCode;

use crate::channel::Channel;
use crate::protocol::{CALL_REQUESTS, Hello, Job, LOADER, PROFILE, Reply, Request, VERSION};
use job::Loaded;
use loader::Loader;
pub use loader::images;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Answers requests until Fathomer closes the channel.
pub fn serve() -> ExitCode {
    match converse() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("fathomer worker: {error}");
            ExitCode::FAILURE
        }
    }
}

fn converse() -> std::io::Result<()> {
    let mut channel = Channel::connect()?;
    channel.send(&Reply::Hello(Hello {
        protocol: VERSION,
        name: "native".to_owned(),
        versions: [("native".to_owned(), env!("CARGO_PKG_VERSION").to_owned())]
            .into_iter()
            .chain(peers::library())
            .collect(),
        jobs: vec!["model".to_owned(), LOADER.to_owned(), "transfer".to_owned()],
        requests: CALL_REQUESTS.into_iter().chain([PROFILE]).map(str::to_owned).collect(),
        devices: vec!["cpu".to_owned()],
        precisions: vec!["f32".to_owned()],
        ..Hello::default()
    }))?;
    let (mut loaded, mut loader, mut transfer) = (None, None, None);
    while let Some(request) = channel.receive()? {
        let reply = match (request, &mut transfer) {
            (Request::Load { job: Job::Transfer(job) }, transfer) => {
                peers::transfer(&job).map(|opened| transfer.insert(opened).describe())
            }
            (Request::Time(time), Some(transfer)) => transfer.time(time.max_steps),
            (request, _) => answer(&mut loaded, &mut loader, request),
        };
        channel.send(&reply.unwrap_or_else(|error| Reply::Error { message: error.to_string() }))?;
    }
    Ok(())
}

fn answer(
    loaded: &mut Option<Loaded>,
    loader: &mut Option<Loader>,
    request: Request,
) -> Outcome<Reply> {
    const CLOSED: &str = "no data is open";
    match (request, loaded) {
        (Request::Convert { job }, _) => loader::convert(&job),
        (Request::Open { job }, _) => {
            *loader = None;
            let (opened, reply) = Loader::open(&job)?;
            *loader = Some(opened);
            Ok(reply)
        }
        (Request::Take(take), _) => loader.as_mut().ok_or(CLOSED)?.take(take),
        (Request::Show(show), _) => loader.as_mut().ok_or(CLOSED)?.show(&show),
        (Request::Stages { samples }, _) => loader.as_ref().ok_or(CLOSED)?.stages(samples),
        (Request::Load { job: Job::Model(job) }, loaded) => {
            match settings::Settings::read(&job.setup) {
                Ok(settings) => Ok(loaded.insert(Loaded::new(job, settings)?).describe()),
                Err(reason) => Ok(Reply::Unsupported { reason }),
            }
        }
        (Request::Load { .. } | Request::Export { .. }, _) => {
            Ok(Reply::Unsupported { reason: "it runs only models".to_owned() })
        }
        (_, None) => Err("no job is loaded".into()),
        (Request::Inspect(request), Some(job)) => job.inspect(&request),
        (Request::Update(request), Some(job)) => job.update(&request),
        (Request::Steps(request), Some(job)) => job.steps(&request),
        (Request::Draw(request), Some(job)) => job.draw(&request),
        (Request::Time(request), Some(job)) => job.time(request),
        (Request::Profile(request), Some(job)) => job.profile(&request),
        (Request::Call(request), Some(job)) => job.call(&request),
        (Request::Save { out }, Some(job)) => job.save(&out),
        (Request::Restore { state }, Some(job)) => job.restore(&state),
    }
}
