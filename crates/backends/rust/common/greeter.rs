//! Says what the framework can do. A program that holds the model takes over for the job.
#![allow(dead_code)]

mod channel;
mod hello;

fn main() -> channel::Result<()> {
    channel::serve(hello::hello()?, |kind, _| channel::unknown(kind))
}
