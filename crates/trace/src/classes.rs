//! The class and the phase that an operation's name tells.

use fathomer_results::{Class, Phase};

/// Whole names, and then parts of names. The first class that matches wins.
const WORDS: [(Class, &str, &str); 7] = [
    (Class::Optimiser, "", "fusedadam fusedsgd fusedadagrad foreach"),
    (
        Class::Convolution,
        "",
        "convolution conv1d conv2d conv3d convtranspose convinteger fusedconv qlinearconv convdepthwise im2col col2im",
    ),
    (
        Class::Matrix,
        "mm bmm mv dot addmm addmv addbmm baddbmm addr outer linear einsum lstm gru rnn rnntanh rnnrelu",
        "matmul gemm fullyconnected attention rnnseq rnncell mkldnnrnn cudnnrnn miopenrnn mkldnnlinear addmm scaledmm",
    ),
    (
        Class::Random,
        "rand randn randint randperm randlike randnlike random uniform normal bernoulli multinomial exponential",
        "dropout randomnormal randomuniform",
    ),
    (
        Class::Reduction,
        "sum nansum mean max min amax amin argmax argmin prod var std varmean norm all any cumsum logsumexp topk sort",
        "pool reduce loss crossentropy vectornorm",
    ),
    (
        Class::Elementwise,
        "add sub rsub mul div neg abs exp log pow sqrt rsqrt square reciprocal erf tanh sin cos sign where eq ne lt le gt ge \
         equal greater less and or not xor isnan isfinite isinf maximum minimum lerp addcmul addcdiv clip floor ceil round lrn \
         log1p expm1 floordivide remainder mvn subgraph eltwise",
        "relu gelu silu elu sigmoid tanh softmax softplus threshold clamp batchnorm layernorm groupnorm instancenorm rmsnorm \
         maskedfill logical bitwise hardswish lstmcell grucell elementwise",
    ),
    (
        Class::Movement,
        "t to cat stack fill zero item alias clone tile repeat flip roll cast shape size identity chunk range arange full",
        "copy view reshape transpose permute squeeze expand slice select narrow split unbind flatten concat gather scatter index \
         embedding pad empty zeros ones resize strided contiguous detach reorder memcpy memset scalar pack broadcast upsample \
         liftfresh constant convert",
    ),
];

/// The compiler names its kernels after all that they are a part of, a convolution's bias too.
const COMPILED: [(&str, Class); 5] = [
    ("cpp_fused", Class::Elementwise),
    ("triton_poi_", Class::Elementwise),
    ("triton_for_", Class::Optimiser),
    ("triton_red_", Class::Reduction),
    ("triton_per_", Class::Reduction),
];

/// With `needs_namespace`, a bare name is that of a wrapper, such as autograd's `AddmmBackward0`.
pub fn class(name: &str, needs_namespace: bool) -> Class {
    if let Some((_, class)) = COMPILED.iter().find(|(start, _)| name.starts_with(start)) {
        return *class;
    }
    let is_template = name.starts_with("triton_tem_");
    if needs_namespace && !is_template && (!name.contains("::") || name.contains("autograd::")) {
        return Class::Other;
    }
    let own = name.split_once("::").map_or(name, |(_, own)| own);
    let plain: String = own.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    let bare = plain.strip_suffix("backward").unwrap_or(&plain);
    let has_part = |parts: &str| parts.split_whitespace().any(|part| plain.contains(part));
    let by_name =
        WORDS.iter().find(|(_, names, _)| names.split_whitespace().any(|name| name == bare));
    match by_name.or_else(|| WORDS.iter().find(|(.., parts)| has_part(parts))) {
        _ if bare == "conv" => Class::Convolution,
        Some(&(class, ..)) => class,
        None => Class::Other,
    }
}

pub fn phase(name: &str) -> Option<Phase> {
    if name.starts_with("autograd::engine::evaluate_function") {
        Some(Phase::Backward)
    } else {
        ["Optimizer.", "aten::_foreach_"]
            .iter()
            .any(|start| name.starts_with(start))
            .then_some(Phase::Update)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_names_have_their_classes() {
        for (expected, names) in [
            (
                Class::Convolution,
                "aten::mkldnn_convolution aten::convolution_backward aten::_slow_conv2d_forward Conv FusedConv",
            ),
            (
                Class::Matrix,
                "aten::addmm aten::bmm aten::mkldnn_rnn_layer_backward aten::_scaled_dot_product_flash_attention_for_cpu Gemm LSTM",
            ),
            (
                Class::Elementwise,
                "aten::add_ aten::threshold_backward aten::native_batch_norm aten::_log_softmax aten::clamp_min_ triton_poi_fused_convolution_relu_0 Relu Softmax",
            ),
            (
                Class::Reduction,
                "aten::sum aten::max_pool2d_with_indices_backward aten::nll_loss_forward aten::_ctc_loss ReduceMean GlobalAveragePool",
            ),
            (Class::Random, "aten::bernoulli_ aten::normal_ aten::native_dropout"),
            (Class::Optimiser, "aten::_fused_adam_ aten::_foreach_add_"),
            (
                Class::Movement,
                "aten::copy_ aten::cat aten::select_backward aten::index_select aten::empty_like aten::fill_ Concat ReorderOutput",
            ),
            (Class::Other, "torch::autograd::AccumulateGrad aten::result_type Loop"),
        ] {
            for name in names.split(' ') {
                assert_eq!(class(name, name.contains("::")), expected, "{name}");
            }
        }
        assert_eq!(class("ConvolutionBackward0", true), Class::Other);
    }
}
