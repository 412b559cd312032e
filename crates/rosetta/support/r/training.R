# Loads a model and trains it. Files have PyTorch's names and order of axes.

library(tensorflow)

parts <- c(
  kernel = "weight", gamma = "weight", embeddings = "weight", bias = "bias",
  beta = "bias", moving_mean = "running_mean", moving_variance = "running_var"
)
gru_parts <- list(
  kernel = "weight_ih_l0",
  recurrent_kernel = "weight_hh_l0",
  bias = c("bias_ih_l0", "bias_hh_l0")
)

# Where a file has a variable. A GRU's bias is two tensors there.
place_of <- function(variable) {
  path <- strsplit(sub(":0$", "", variable$name), "/")[[1]]
  part <- path[length(path)]
  is_gru <- length(path) > 2
  list(
    names = paste0(path[1], ".", (if (is_gru) gru_parts else parts)[[part]]),
    is_gru = is_gru,
    axes = if (endsWith(part, "kernel")) {
      if (length(dim(variable)) == 4) c(3L, 2L, 0L, 1L) else c(1L, 0L)
    }
  )
}

# Keras has the update gate first, and PyTorch the reset gate.
swap_gates <- function(x) tf$concat(tf$split(x, 3L, -1L)[c(2, 1, 3)], -1L)

from_file <- function(variable, held) {
  place <- place_of(variable)
  own <- unname(held[place$names])
  x <- if (length(own) > 1) tf$stack(own) else own[[1]]
  if (!is.null(place$axes)) {
    x <- tf$transpose(x, order(place$axes) - 1L)
  }
  if (place$is_gru) swap_gates(x) else x
}

to_file <- function(variable, x) {
  place <- place_of(variable)
  if (place$is_gru) {
    x <- swap_gates(x)
  }
  if (!is.null(place$axes)) {
    x <- tf$transpose(x, place$axes)
  }
  setNames(if (length(place$names) > 1) tf$unstack(x) else list(x), place$names)
}

read_tensors <- function(file) {
  reticulate::import("safetensors.tensorflow")$load_file(file)
}

read_batch <- function(file, names) unname(read_tensors(file)[names])

load_weights <- function(model, file) {
  held <- read_tensors(file)
  for (variable in model$weights) {
    variable$assign(from_file(variable, held))
  }
  model
}

# Keras's own takes its momentum after the rate, and decays weights apart.
sgd <- function(rate, momentum = 0, weight_decay = 0) {
  direction <- function(gradient, slots, steps) {
    slots$first_moment$assign(slots$first_moment * momentum + gradient)
  }
  list(
    rate = rate, weight_decay = weight_decay, direction = direction,
    slots = "first_moment"
  )
}

# Keras's own adds epsilon before it corrects the bias.
adam <- function(rate, weight_decay = 0) {
  direction <- function(gradient, slots, steps) {
    corrected <- function(slot, beta, new) {
      moment <- slot$assign(slot * beta + new * (1 - beta))
      moment * (-1 / tf$math$expm1(steps * log(beta)))
    }
    average <- corrected(slots$first_moment, 0.9, gradient)
    square <- corrected(slots$second_moment, 0.999, tf$square(gradient))
    average / (tf$sqrt(square) + 1e-8)
  }
  list(
    rate = rate, weight_decay = weight_decay, direction = direction,
    slots = c("first_moment", "second_moment")
  )
}

# Its `step` is one graph, and gives the loss and the outputs.
trainer <- function(model, compute_loss, optimizer) {
  variables <- model$trainable_variables
  slots <- lapply(variables, function(variable) {
    Map(function(name) tf$Variable(tf$zeros_like(variable)), optimizer$slots)
  })
  steps <- tf$Variable(0)
  rate_factor <- tf$Variable(1)

  differentiate <- function(batch) {
    tape <- tf$GradientTape()
    with(tape, {
      results <- model(batch[[1]], training = TRUE)
      results$loss <- compute_loss(results, batch[[2]])
    })
    gradients <- tape$gradient(results$loss, variables)
    list(results = results, gradients = lapply(gradients, tf$convert_to_tensor))
  }
  update <- function(gradients) {
    count <- steps$assign_add(1)
    for (at in seq_along(variables)) {
      gradient <- gradients[[at]]
      if (optimizer$weight_decay > 0) {
        gradient <- gradient + variables[[at]] * optimizer$weight_decay
      }
      direction <- optimizer$direction(gradient, slots[[at]], count)
      variables[[at]]$assign_sub(direction * (rate_factor * optimizer$rate))
    }
  }
  train_step <- function(batch) {
    found <- differentiate(batch)
    update(found$gradients)
    found$results
  }
  list(
    differentiate = differentiate, update = update, train_step = train_step,
    step = tf_function(train_step, autograph = FALSE),
    slots = slots, steps = steps, rate_factor = rate_factor
  )
}
