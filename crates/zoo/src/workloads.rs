//! The list of workloads.

mod airbench;
mod alexnet;
mod autoenc;
mod bidaf;
mod cifar_cnn;
mod cifar_resnets;
mod deepq;
mod densenet;
mod distilbert;
mod gpt2;
mod imdb_gru;
mod memnet;
mod mlp;
mod paradnn;
mod resnet9;
mod resnets;
mod seq2seq;
mod speech;
mod vgg;

use crate::Workload;

pub const WORKLOADS: &[Workload] = &[
    alexnet::WORKLOAD,
    alexnet::SMALL,
    vgg::WORKLOAD,
    vgg::SMALL,
    resnets::RESIDUAL,
    resnets::RESIDUAL_SMALL,
    autoenc::WORKLOAD,
    memnet::WORKLOAD,
    speech::WORKLOAD,
    speech::SMALL,
    seq2seq::WORKLOAD,
    seq2seq::SMALL,
    deepq::WORKLOAD,
    deepq::SMALL,
    cifar_cnn::WORKLOAD,
    imdb_gru::WORKLOAD,
    resnets::RESNET50,
    densenet::WORKLOAD,
    cifar_resnets::RESNET20,
    cifar_resnets::RESNET56,
    cifar_resnets::RESNET164,
    resnet9::WORKLOAD,
    airbench::WORKLOAD,
    resnets::RESNET152,
    bidaf::WORKLOAD,
    distilbert::WORKLOAD,
    gpt2::WORKLOAD,
    mlp::WORKLOAD,
    paradnn::FC,
    paradnn::CNN,
    paradnn::RNN,
];
