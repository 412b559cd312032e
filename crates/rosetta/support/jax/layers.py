"""What Flax lacks, or computes otherwise than PyTorch. Images are channels last."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array, lax

Pair = int | tuple[int, int]
IGNORED = -100
IMAGES = ("NHWC", "OIHW", "NHWC")


def pair(value: Pair) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else value


def zeros(*shape: int) -> nnx.Param[Array]:
    return nnx.Param(jnp.zeros(shape))


def linear(
    x: Array, weight: Array, bias: Array | None = None, dtype: Any = None
) -> Array:
    y = x.astype(dtype or x.dtype) @ weight.T.astype(dtype or x.dtype)
    return y if bias is None else y + bias


def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    strides: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Array:
    pads = [(width, width) for width in pair(padding)]
    y = lax.conv_general_dilated(
        x,
        weight.astype(x.dtype),
        pair(strides),
        pads,
        None,
        pair(dilation),
        IMAGES,
        groups,
    )
    return y if bias is None else y + bias


def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    strides: Pair = 1,
    padding: Pair = 0,
) -> Array:
    sizes = zip(weight.shape[2:], pair(padding), strict=True)
    pads = [(size - 1 - width,) * 2 for size, width in sizes]
    y = lax.conv_transpose(
        x, weight.astype(x.dtype), pair(strides), pads, None, IMAGES, True
    )
    return y if bias is None else y + bias


class ConvTranspose(nnx.Module):
    def __init__(
        self,
        channels: int,
        filters: int,
        size: tuple[int, int],
        strides: Pair = 1,
        padding: Pair = 0,
        use_bias: bool = True,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.weight = zeros(channels, filters, *size)
        self.bias = zeros(filters) if use_bias else None
        self.strides, self.padding = strides, padding

    def __call__(self, x: Array) -> Array:
        bias = None if self.bias is None else self.bias[...]
        return conv_transpose(x, self.weight[...], bias, self.strides, self.padding)


def windows(size: Pair, strides: Pair | None, padding: Pair) -> tuple[Any, Any, Any]:
    pads = [(width, width) for width in pair(padding)]
    return pair(size), pair(strides or size), pads


def max_pool(
    x: Array, size: Pair, strides: Pair | None = None, padding: Pair = 0
) -> Array:
    return nnx.max_pool(x, *windows(size, strides, padding))


def avg_pool(
    x: Array, size: Pair, strides: Pair | None = None, padding: Pair = 0
) -> Array:
    return nnx.avg_pool(x, *windows(size, strides, padding))


class BatchNorm(nnx.BatchNorm):
    """Flax's running variance is the biased one, and PyTorch's the unbiased."""

    def __init__(self, channels: int, momentum: float = 0.9, **rest: Any) -> None:
        super().__init__(channels, momentum=momentum, **rest)

    def __call__(self, x: Array) -> Array:
        kept, count = self.momentum * self.var[...], x.size // self.num_features
        y = super().__call__(x)
        if not self.use_running_average:
            self.var[...] = kept + (self.var[...] - kept) * (count / max(count - 1, 1))
        return y


def layer_norm(x: Array, scale: Array, shift: Array, epsilon: float) -> Array:
    return jax.nn.standardize(x, epsilon=epsilon) * scale + shift


def local_response_norm(
    x: Array, size: int, alpha: float, beta: float, offset: float
) -> Array:
    squares = jnp.pad(x * x, [(0, 0)] * 3 + [(size // 2, size // 2)])
    total = sum(squares[..., at : at + x.shape[-1]] for at in range(size))
    return x * (offset + alpha / size * total) ** -beta


def embed(ids: Array, table: Array, padding: int | None = None) -> Array:
    """The padding's row gets no gradient."""
    rows = jnp.take(table, ids, axis=0)
    if padding is None:
        return rows
    return jnp.where((ids == padding)[..., None], lax.stop_gradient(rows), rows)


class Embedding(nnx.Embed):
    def __init__(self, rows: int, width: int, padding: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(rows, width, rngs=rngs)
        self.padding = padding

    def __call__(self, ids: Array) -> Array:
        return embed(ids, self.embedding[...], self.padding)


def scan(
    advance: Callable[..., Sequence[Array]],
    state: Sequence[Array],
    sequences: Sequence[Array],
    lengths: Array | None = None,
    reverse: bool = False,
) -> tuple[Array, ...]:
    """Runs along axis 1. Past a row's length, its state stays and its outputs are 0."""

    def step(old: list[Array], given: tuple[Array, list[Array]]) -> tuple[Any, Any]:
        place, inputs = given
        results = list(advance(*old, *inputs))
        if lengths is not None:
            for at, new in enumerate(results):
                is_within = jnp.expand_dims(place < lengths, range(1, new.ndim))
                otherwise = old[at] if at < len(old) else jnp.zeros_like(new)
                results[at] = jnp.where(is_within, new, otherwise)
        kept = [new.astype(it.dtype) for new, it in zip(results, old, strict=False)]
        return kept, results[len(old) :]

    by_step = [sequence.swapaxes(0, 1) for sequence in sequences]
    places = jnp.arange(len(by_step[0]))
    last, outputs = lax.scan(step, list(state), (places, by_step), reverse=reverse)
    return (*last, *(output.swapaxes(0, 1) for output in outputs))


class Recurrent(nnx.Module):
    """Flax's cells have fewer biases than PyTorch's, and so learn at another rate."""

    GATES: ClassVar[int]
    STATES: ClassVar[int] = 1
    dtype: Any = None

    def __init__(
        self, features: int, width: int, bidirectional: bool = False, *, rngs: nnx.Rngs
    ) -> None:
        self.width, self.ends = width, ("_l0", "_l0_reverse")[: 1 + bidirectional]
        for end in self.ends:
            for side, columns in (("ih", features), ("hh", width)):
                setattr(self, f"weight_{side}{end}", zeros(self.GATES * width, columns))
                setattr(self, f"bias_{side}{end}", zeros(self.GATES * width))

    @staticmethod
    def cell(given: Array, recalled: Array, *state: Array) -> tuple[Array, ...]:
        raise NotImplementedError

    def product(self, x: Array, side: str) -> Array:
        weight, bias = getattr(self, f"weight_{side}"), getattr(self, f"bias_{side}")
        return linear(x, weight[...], bias[...], self.dtype)

    def one_way(self, x: Array, lengths: Array | None, end: str) -> tuple[Array, ...]:
        def advance(*values: Array) -> tuple[Array, ...]:
            *state, given = values
            new = self.cell(given, self.product(state[0], f"hh{end}"), *state)
            return (*new, new[0])

        # The inputs of all steps go through their weights in one product.
        given = self.product(x, f"ih{end}")
        initial = [jnp.zeros((len(x), self.width), given.dtype)] * self.STATES
        *last, outputs = scan(advance, initial, [given], lengths, end != "_l0")
        return (outputs, *last)

    def __call__(self, x: Array, lengths: Array | None = None) -> tuple[Array, ...]:
        """Gives every step's output, and then the last state."""
        ways = [self.one_way(x, lengths, end) for end in self.ends]
        return tuple(jnp.concatenate(parts, -1) for parts in zip(*ways, strict=True))


class SimpleRNN(Recurrent):
    GATES = 1

    @staticmethod
    def cell(given: Array, recalled: Array, *state: Array) -> tuple[Array, ...]:
        return (jnp.tanh(given + recalled),)


class GRU(Recurrent):
    GATES = 3

    @staticmethod
    def cell(given: Array, recalled: Array, *state: Array) -> tuple[Array, ...]:
        x, h = jnp.split(given, 3, axis=1), jnp.split(recalled, 3, axis=1)
        reset, update = nnx.sigmoid(x[0] + h[0]), nnx.sigmoid(x[1] + h[1])
        new = jnp.tanh(x[2] + reset * h[2])
        return (new + update * (state[0] - new),)


class LSTM(Recurrent):
    GATES, STATES = 4, 2

    @staticmethod
    def cell(given: Array, recalled: Array, *state: Array) -> tuple[Array, ...]:
        i, f, g, o = jnp.split(given + recalled, 4, axis=1)
        c = nnx.sigmoid(f) * state[1] + nnx.sigmoid(i) * jnp.tanh(g)
        return nnx.sigmoid(o) * jnp.tanh(c), c


class LSTMCell(nnx.Module):
    dtype: Any = None

    def __init__(self, features: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.weight_ih, self.bias_ih = zeros(4 * width, features), zeros(4 * width)
        self.weight_hh, self.bias_hh = zeros(4 * width, width), zeros(4 * width)

    def __call__(self, x: Array, h: Array, c: Array) -> tuple[Array, ...]:
        given = linear(x, self.weight_ih[...], self.bias_ih[...], self.dtype)
        recalled = linear(h, self.weight_hh[...], self.bias_hh[...], self.dtype)
        return LSTM.cell(given, recalled, h, c)


def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    causal: bool = False,
    dropout: Callable[[Array], Array] = lambda weights: weights,
) -> Array:
    """On [batch, heads, length, width]. A mask of floats is added to the scores."""
    scores = query @ key.swapaxes(2, 3) * query.shape[3] ** -0.5
    if causal:
        mask = jnp.tri(*scores.shape[2:], dtype=bool)
    if mask is not None:
        is_bool = mask.dtype == bool
        scores = jnp.where(mask, scores, -jnp.inf) if is_bool else scores + mask
    return dropout(nnx.softmax(scores)) @ value


class Attention(nnx.Module):
    def __init__(self, rate: float, *, rngs: nnx.Rngs) -> None:
        self.dropout = nnx.Dropout(rate, rngs=rngs)

    def __call__(
        self,
        query: Array,
        key: Array,
        value: Array,
        mask: Array | None = None,
        causal: bool = False,
    ) -> Array:
        return attention(query, key, value, mask, causal, self.dropout)


class Noise(nnx.Module):
    def __init__(self, *, rngs: nnx.Rngs) -> None:
        self.rngs = rngs["noise"].fork()

    def __call__(self, like: Array) -> Array:
        return jax.random.normal(self.rngs(), like.shape)


class StochasticDepth(nnx.Module):
    """In training, the branch is not computed unless it survives."""

    def __init__(self, survival: float, *, rngs: nnx.Rngs) -> None:
        self.survival, self.deterministic = survival, False
        self.rngs = rngs["dropout"].fork()

    def __call__(self, x: Array, branch: Callable[..., Array], block: Any) -> Array:
        if self.deterministic:
            return x + branch(block)
        survives = jax.random.bernoulli(self.rngs(), self.survival)

        def added(block: Any) -> Array:
            return (x + branch(block) / self.survival).astype(x.dtype)

        return nnx.cond(survives, added, lambda _: x, block)


def clip(x: Array, low: float, high: float) -> Array:
    """`jnp.clip` would pass half a gradient at the limits themselves."""
    return jnp.where(x <= low, low, jnp.where(x >= high, high, x))


def leaky_relu(x: Array, slope: float) -> Array:
    """JAX's own has the gradient one at zero."""
    return jnp.where(x > 0, x, slope * x)


def absolute(x: Array) -> Array:
    """JAX's own has the gradient one at zero."""
    return x * jnp.sign(x)


def truncated_quotient(a: Array | int, b: Array | int) -> Array:
    return lax.div(*jnp.broadcast_arrays(a, b))


def reduced(losses: Array, reduction: str) -> Array:
    return {"none": losses, "sum": losses.sum(), "mean": losses.mean()}[reduction]


def cross_entropy(
    logits: Array, labels: Array, reduction: str = "mean", smoothing: float = 0.0
) -> Array:
    logits, counts = logits.astype("float32"), labels != IGNORED
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels * counts)
    if smoothing:
        losses += smoothing * (-nnx.log_softmax(logits).mean(axis=1) - losses)
    total = jnp.sum(losses, where=counts)
    return total if reduction == "sum" else total / counts.sum()


def binary_cross_entropy(
    logits: Array, targets: Array, reduction: str = "mean"
) -> Array:
    return reduced(
        optax.sigmoid_binary_cross_entropy(logits.astype("float32"), targets), reduction
    )


def huber_loss(x: Array, target: Array) -> Array:
    return optax.huber_loss(x, target).mean()


def ctc_loss(logits: Array, lengths: Array, labels: Array, counts: Array) -> Array:
    """A row that has no alignment counts as zero, where Optax gives it a large loss."""
    is_after = jnp.arange(logits.shape[1]) >= lengths[:, None]
    is_padding = jnp.arange(labels.shape[1]) >= counts[:, None]
    losses = optax.ctc_loss(
        logits.astype("float32"), is_after * 1.0, labels, is_padding * 1.0
    )
    repeats = ((labels[:, 1:] == labels[:, :-1]) & ~is_padding[:, 1:]).sum(axis=1)
    return jnp.where(lengths >= counts + repeats, losses, 0.0).mean()
