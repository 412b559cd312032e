# Keras's layers, set to compute what PyTorch's do. A name may come in parts.

library(keras)
library(tensorflow)

dotted <- function(name) paste(name, collapse = ".")

# Applies a block once for each of these places in a list of them.
repeated <- function(x, block, name, places, ...) {
  for (place in places) {
    x <- block(x, c(name, place), ...)
  }
  x
}

channels_last <- function(x) layer_permute(x, c(2, 3, 1))

channels_first <- function(x) layer_permute(x, c(3, 1, 2))

dense <- function(x, name, units, bias = TRUE) {
  layer_dense(x, units, use_bias = bias, name = dotted(name))
}

# With a stride, "same" would pad one side more than the other.
conv <- function(x, name, filters, size, stride = 1, bias = TRUE) {
  if (stride > 1 && size > 1) {
    x <- layer_zero_padding_2d(x, size %/% 2)
  }
  layer_conv_2d(
    x, filters, size, stride,
    padding = if (stride == 1) "same" else "valid",
    use_bias = bias,
    name = dotted(name)
  )
}

# It pads with zeros, which is right after a ReLU.
max_pool <- function(x, size, stride, padding = 0) {
  if (padding > 0) {
    x <- layer_zero_padding_2d(x, padding)
  }
  layer_max_pooling_2d(x, size, stride)
}

batch_norm <- function(x, name) {
  layer_batch_normalization(
    x,
    momentum = 0.9, epsilon = 1e-5, name = dotted(name)
  )
}

dropout <- function(x, name, rate) layer_dropout(x, rate, name = dotted(name))

embedding <- function(x, name, rows, width) {
  layer_embedding(x, rows, width, name = dotted(name))
}

gru <- function(x, name, width) {
  layer_gru(x, width, reset_after = TRUE, name = dotted(name))
}

cross_entropy <- function(logits, labels) {
  tf$reduce_mean(tf$nn$sparse_softmax_cross_entropy_with_logits(labels, logits))
}

binary_cross_entropy <- function(logits, labels) {
  tf$reduce_mean(tf$nn$sigmoid_cross_entropy_with_logits(labels, logits))
}
