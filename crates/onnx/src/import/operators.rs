//! The operators that can be imported, with the attributes of each.

mod attention;
mod control;
mod indexing;
mod norms;
mod pointwise;
mod pools;
mod products;
mod quantised;
mod recurrent;
mod reductions;
mod resize;
mod shapes;
mod windows;

use std::ops::RangeInclusive;

use super::Outcome;
use super::node::Node;
use super::value::Value;
use crate::proto::{self, is_standard, kind};

/// A later opset may change what an operator means.
pub const OPSETS: RangeInclusive<i64> = 7..=27;

/// Runs the graph in one of a node's attributes on some inputs.
pub type Body<'a, 'g> = &'a dyn Fn(&str, &[Value<'g>]) -> Outcome<Vec<Value<'g>>>;
type Many<'g> = Outcome<Vec<Value<'g>>>;

#[derive(Clone, Copy)]
pub enum Convert {
    One(for<'g> fn(&Node<'_, 'g>) -> Outcome<Value<'g>>),
    Several(for<'g> fn(&Node<'_, 'g>) -> Many<'g>),
    Control(for<'g> fn(&Node<'_, 'g>, Body<'_, 'g>) -> Many<'g>),
}

use Convert::*;

const WINDOW: &str = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER kernel_shape pads strides";
const CELL: &str =
    "activations clip direction=forward|reverse|bidirectional hidden_size layout@14..=0|1";
const RESIZE: &str = "antialias@18.. axes@18.. cubic_coeff_a@11.. exclude_outside@11.. extrapolation_value@11.. mode=nearest|linear|cubic \
    keep_aspect_ratio_policy@18..=stretch|not_larger|not_smaller nearest_mode@11..=round_prefer_floor|round_prefer_ceil|floor|ceil \
    coordinate_transformation_mode@11..=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_crop_and_resize";

/// Operators, their attributes, and their code. `@A..B` gives the opsets that have an operator or an attribute,
/// from A up to but not B, and `=` the only values that are supported.
const OPERATORS: &[(&str, &[&str], Convert)] = &[
    ("Add Div Mul Sub", &[], One(pointwise::arithmetic)),
    ("Max Mean Min Sum", &[], One(pointwise::variadic)),
    (
        "And Equal Greater GreaterOrEqual@12.. Less LessOrEqual@12.. Or Xor",
        &[],
        One(pointwise::comparison),
    ),
    (
        "Abs Ceil Cos Erf@9.. Exp Floor HardSwish@14.. Identity IsNaN@9.. Log Mish@18.. Neg Not",
        &[],
        One(pointwise::function),
    ),
    (
        "Reciprocal Relu Sigmoid Sign@9.. Sin Softplus Softsign Sqrt Tanh",
        &[],
        One(pointwise::function),
    ),
    ("Celu@12.. Elu LeakyRelu Swish@24..", &["alpha"], One(pointwise::activation)),
    ("Selu", &["alpha gamma"], One(pointwise::activation)),
    ("HardSigmoid", &["alpha beta"], One(pointwise::activation)),
    ("Gelu@20..", &["approximate=none|tanh"], One(pointwise::activation)),
    ("PRelu", &[], One(pointwise::activation)),
    ("IsInf@10..", &["detect_negative detect_positive"], One(pointwise::is_infinite)),
    ("Pow", &[], One(pointwise::power)),
    ("Mod@10..", &["fmod=0|1"], One(pointwise::remainder)),
    ("Clip", &["min@..11 max@..11"], One(pointwise::clip)),
    ("Where@9..", &[], One(|node| node.input(0)?.choose(node.input(1)?, node.input(2)?))),
    ("Cast", &["to saturate@19.. round_mode@24.."], One(pointwise::cast)),
    (
        "CastLike@15..",
        &["saturate@19.. round_mode@24.."],
        One(|node| node.input(0)?.cast(node.input(1)?.element())),
    ),
    ("Dropout", &["ratio@..12 seed@12.."], Several(pointwise::dropout)),
    ("RandomNormalLike", &["dtype=1 mean scale"], One(pointwise::normal)),
    (
        "Constant",
        &[
            "value sparse_value@11.. value_float@12.. value_floats@12.. value_int@12.. value_ints@12..",
        ],
        One(shapes::constant),
    ),
    ("ConstantOfShape@9..", &["value"], One(shapes::constant_of_shape)),
    ("Range@11..", &["stash_type@27.."], One(shapes::range)),
    ("Shape", &["start@15.. end@15.."], One(shapes::shape)),
    ("Size", &[], One(|node| node.graph.integers(vec![node.input(0)?.len() as i64])?.reshape(&[]))),
    ("Reshape", &["allowzero@14.."], One(shapes::reshape)),
    ("Flatten", &["axis"], One(shapes::flatten)),
    ("Squeeze", &["axes@..13"], One(shapes::squeeze)),
    ("Unsqueeze", &["axes@..13"], One(shapes::unsqueeze)),
    ("Transpose", &["perm"], One(shapes::transpose)),
    (
        "Concat",
        &["axis"],
        One(|node| {
            Value::concat(&node.all_inputs()?, node.input(0)?.axis(node.required("axis")?)?)
        }),
    ),
    ("Split", &["axis split@..13 num_outputs@18.."], Several(shapes::split)),
    ("Expand@8..", &[], One(shapes::expand)),
    ("Tile", &[], One(shapes::tile)),
    ("DepthToSpace", &["blocksize mode@11..=DCR|CRD"], One(shapes::depth_to_space)),
    ("SpaceToDepth", &["blocksize"], One(shapes::space_to_depth)),
    ("Slice", &["axes@..10 starts@..10 ends@..10"], One(indexing::slice)),
    ("Pad", &["mode=constant|reflect|edge|wrap pads@..11 value@..11"], One(indexing::pad)),
    ("Gather", &["axis"], One(indexing::gather)),
    ("GatherElements@11..", &["axis"], One(indexing::gather_elements)),
    ("GatherND@11..", &["batch_dims@12.."], One(indexing::gather_slices)),
    ("ScatterND@11..", &["reduction@16..=none"], One(indexing::scatter_slices)),
    ("Trilu@14..", &["upper"], One(indexing::triangle)),
    ("ReduceSum", &["axes@..13 keepdims noop_with_empty_axes@13.."], One(reductions::reduce)),
    (
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare",
        &["axes@..18 keepdims noop_with_empty_axes@18.."],
        One(reductions::reduce),
    ),
    ("ArgMax ArgMin", &["axis keepdims select_last_index@12.."], One(reductions::place_of_extreme)),
    ("CumSum@11..", &["exclusive reverse"], One(reductions::cumulative_sum)),
    ("LogSoftmax Softmax", &["axis"], One(reductions::softmax)),
    ("MatMul", &[], One(|node| super::recognise::product(node.input(0)?, node.input(1)?))),
    ("Gemm", &["alpha beta transA transB"], One(products::gemm)),
    (
        "QuantizeLinear@10..",
        &["axis@13.. saturate@19.. block_size@21..=0 output_dtype@21.. precision@23..=0|1"],
        One(quantised::quantise),
    ),
    (
        "DequantizeLinear@10..",
        &["axis@13.. block_size@21..=0 output_dtype@23..=0|1"],
        One(quantised::dequantise),
    ),
    ("Einsum@12..", &["equation"], One(products::einsum)),
    ("Conv", &[WINDOW, "dilations group"], One(windows::conv)),
    (
        "ConvTranspose",
        &[WINDOW, "dilations=1 group=1 output_padding"],
        One(windows::conv_transpose),
    ),
    (
        "MaxPool",
        &[WINDOW, "ceil_mode@10.. dilations@10.. storage_order@8..=0|1"],
        Several(pools::maximum),
    ),
    (
        "AveragePool",
        &[WINDOW, "ceil_mode@10.. count_include_pad dilations@19.."],
        One(pools::average),
    ),
    ("GlobalAveragePool GlobalMaxPool", &[], One(pools::global)),
    ("Resize@10..", &[RESIZE], One(resize::resize)),
    ("Upsample@..10", &["mode=nearest|linear scales@..9"], One(resize::resize)),
    (
        "BatchNormalization",
        &["epsilon momentum spatial@..9=1 training_mode@14.."],
        Several(norms::batch),
    ),
    ("LayerNormalization@17..", &["axis epsilon stash_type=1"], Several(norms::layer)),
    ("RMSNormalization@23..", &["axis epsilon stash_type=1"], One(norms::root_mean_square)),
    ("GroupNormalization@18..", &["epsilon num_groups stash_type@21..=1"], One(norms::group)),
    ("InstanceNormalization", &["epsilon"], One(norms::group)),
    ("LpNormalization", &["axis p=1|2"], One(norms::unit_length)),
    ("LRN", &["alpha beta bias size"], One(norms::local_response)),
    (
        "Attention@23..",
        &[
            "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision=1",
        ],
        Several(attention::attention),
    ),
    (
        "RotaryEmbedding@23..",
        &["interleaved num_heads rotary_embedding_dim"],
        One(attention::rotary),
    ),
    ("RNN", &[CELL], Several(recurrent::recurrent)),
    ("GRU", &[CELL, "linear_before_reset"], Several(recurrent::recurrent)),
    ("LSTM", &[CELL, "input_forget=0"], Several(recurrent::recurrent)),
    ("If", &["then_branch else_branch"], Control(control::branch)),
    ("Loop", &["body"], Control(control::repeat)),
    (
        "Scan@9..",
        &[
            "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
        ],
        Control(control::scan),
    ),
];

impl Convert {
    pub fn apply<'g>(self, node: &Node<'_, 'g>, body: Body<'_, 'g>) -> Many<'g> {
        match self {
            One(convert) => Ok(vec![convert(node)?]),
            Several(convert) => convert(node),
            Control(convert) => convert(node, body),
        }
    }
}

/// `Some` if the entry is for this name in this opset, with its only values or else nothing.
fn matching<'a>(entry: &'a str, name: &str, opset: i64) -> Option<&'a str> {
    let (entry, values) = entry.split_once('=').unwrap_or((entry, ""));
    let (own, opsets) = entry.split_once('@').unwrap_or((entry, ".."));
    let (from, until) = opsets.split_once("..")?;
    (own == name && (from.parse().unwrap_or(0)..until.parse().unwrap_or(i64::MAX)).contains(&opset))
        .then_some(values)
}

/// Needs none of the node's inputs, so that it can judge what follows an unsupported node.
pub fn find(node: &Node<'_, '_>, is_standard: bool) -> Outcome<Convert> {
    let has = |names: &str| {
        is_standard
            && names.split(' ').any(|entry| matching(entry, node.operator, node.opset).is_some())
    };
    let &(_, attributes, convert) = OPERATORS.iter().find(|(names, ..)| has(names)).ok_or("")?;
    let refusal = |&(name, given): &(&str, &proto::Attribute)| {
        let mut entries = attributes.iter().flat_map(|entries| entries.split_whitespace());
        let Some(allowed) = entries.find_map(|entry| matching(entry, name, node.opset)) else {
            return Some(format!("the attribute {name:.40}"));
        };
        let values = match given.kind {
            _ if allowed.is_empty() => return None,
            kind::INT => vec![given.int.unwrap_or(0).to_string()],
            kind::INTS => given.ints.iter().map(i64::to_string).collect(),
            _ => vec![
                String::from_utf8_lossy(given.text.as_deref().unwrap_or_default()).into_owned(),
            ],
        };
        values
            .iter()
            .find(|value| allowed.split('|').all(|known| known != *value))
            .map(|value| format!("{name}={value:.40}"))
    };
    let refusals = Vec::from_iter(node.attributes.iter().filter_map(refusal));
    if refusals.is_empty() { Ok(convert) } else { Err(refusals.join(", ")) }
}

/// An unknown operator has no cause.
pub fn reason(node: &proto::Node, cause: &str) -> String {
    let domain =
        if is_standard(&node.domain) { String::new() } else { format!("{:.60}.", node.domain) };
    match cause {
        "" => format!("the operator {domain}{:.60}", node.operator),
        _ => format!("{domain}{:.60}: {cause:.300}", node.operator),
    }
}
