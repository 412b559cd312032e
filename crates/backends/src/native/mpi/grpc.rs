//! A tensor as one call of gRPC, at its best: the floats are a field of bytes, which neither end
//! converts, and flow control never holds them up.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll};

use prost::bytes::Bytes;
use tokio::runtime::{Builder, Runtime};
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service, http};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use crate::native::Outcome;
use crate::ranks::ADDRESS_VARIABLE;

const WINDOW_BYTES: u32 = 1 << 30;
const FRAME_BYTES: u32 = 1 << 20;
const MOST_BYTES: usize = 1 << 31;

#[derive(Clone, prost::Message)]
struct Tensor {
    #[prost(bytes = "bytes", tag = "1")]
    floats: Bytes,
}

fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

pub struct Client {
    runtime: Runtime,
    grpc: tonic::client::Grpc<Channel>,
    floats: Bytes,
}

impl Client {
    pub fn connect(address: &str) -> Outcome<Self> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))?.tcp_nodelay(true);
        let runtime = runtime()?;
        let grpc = tonic::client::Grpc::new(runtime.block_on(endpoint.connect())?);
        Ok(Self { runtime, grpc, floats: Bytes::new() })
    }

    /// What later calls send.
    pub fn hold(&mut self, floats: &[f32]) {
        self.floats = floats.iter().flat_map(|float| float.to_le_bytes()).collect();
    }

    pub fn send(&mut self) -> Outcome<()> {
        let (request, path) = (
            Request::new(Tensor { floats: self.floats.clone() }),
            "/fathomer.Tensors/Take".parse()?,
        );
        self.runtime.block_on(async {
            self.grpc.ready().await?;
            self.grpc.unary::<_, (), _>(request, path, ProstCodec::default()).await?;
            Ok(())
        })
    }
}

pub struct Server {
    pub address: SocketAddr,
    arrivals: Receiver<Bytes>,
    latest: Bytes,
}

impl Server {
    pub fn start() -> Outcome<Self> {
        let listener = TcpListener::bind((std::env::var(ADDRESS_VARIABLE)?.parse::<IpAddr>()?, 0))?;
        listener.set_nonblocking(true)?;
        let (address, runtime, (sender, arrivals)) =
            (listener.local_addr()?, runtime()?, channel());
        let incoming = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let serving = tonic::transport::Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .serve_with_incoming(
                Taker(sender),
                TcpIncoming::from(incoming).with_nodelay(Some(true)),
            );
        std::thread::spawn(move || runtime.block_on(serving));
        Ok(Self { address, arrivals, latest: Bytes::new() })
    }

    pub fn receive(&mut self) -> Outcome<()> {
        self.latest = self.arrivals.recv()?;
        Ok(())
    }

    pub fn latest(&self) -> Vec<f32> {
        self.latest.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    }
}

#[derive(Clone)]
struct Taker(Sender<Bytes>);

impl tonic::server::UnaryService<Tensor> for Taker {
    type Response = ();
    type Future = Ready<Result<Response<()>, Status>>;

    fn call(&mut self, request: Request<Tensor>) -> Self::Future {
        super::touch(&request.get_ref().floats);
        self.0.send(request.into_inner().floats).ok();
        ready(Ok(Response::new(())))
    }
}

impl Service<http::Request<Body>> for Taker {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let mut grpc =
            tonic::server::Grpc::new(ProstCodec::default()).max_decoding_message_size(MOST_BYTES);
        let taker = self.clone();
        Box::pin(async move { Ok(grpc.unary(taker, request).await) })
    }
}
