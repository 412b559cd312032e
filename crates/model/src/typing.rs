//! Finds the types of a layer's outputs, or says why its inputs do not fit.

use crate::{
    Binary, Cell, Cheapening, DType, Dim, Layer, Levels, Recurrent, Scan, Type, Window, shape,
};

type Typed<T> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($cause:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($cause)+));
        }
    };
}

impl Layer {
    /// The types of its outputs, or why it cannot take these inputs. It must have no region.
    pub fn outputs(&self, inputs: &[Type]) -> Result<Vec<Type>, String> {
        outputs(self, inputs, &[])
    }
}

/// `results` are the types of the results of the layer's region, if it has one.
pub(crate) fn outputs(layer: &Layer, inputs: &[Type], results: &[Type]) -> Typed<Vec<Type>> {
    let output = match (layer, inputs) {
        (Layer::Recurrent(recurrent), [x, weights @ ..]) => return cell(recurrent, x, weights),
        (Layer::Scan(scan), _) => return scanned(scan, inputs, results),
        (Layer::LstmCell, [x, weights @ .., h, c]) if weights.len() == 4 => {
            require!(float(x)?.rank() == 2, "[batch, features] is needed, not {x}");
            let state = resized(x, 1, cell_width(Cell::Lstm, fixed(x, 1)?, weights)?);
            [h, c].iter().try_for_each(|ty| exactly(ty, &state.shape))?;
            return Ok(vec![state; 2]);
        }
        (&Layer::Attention { causal, dropout }, [query, key, value, mask @ ..]) => {
            require!((0.0..1.0).contains(&dropout), "the rate of dropout cannot be {dropout}");
            require!(!causal || mask.is_empty(), "causal attention takes no mask");
            attended([query, key, value], mask)?
        }
        (Layer::ConvTranspose2d(window), [x, weight, bias @ ..]) => {
            spread(window, x, weight, bias)?
        }
        (Layer::LayerNorm { .. }, [x, scale, shift]) => {
            require!(float(x)?.rank() >= 1, "{x} has no axis to normalise");
            [scale, shift].iter().try_for_each(|ty| exactly(ty, &x.shape[x.rank() - 1..]))?;
            x.clone()
        }
        (Layer::LocalResponseNorm(norm), [x]) => {
            require!(norm.size % 2 == 1, "the number of channels must be odd, not {}", norm.size);
            require!(float(x)?.rank() == 4, "[batch, channels, height, width] is needed, not {x}");
            x.clone()
        }
        (Layer::Clip { low, high }, [x]) => {
            require!(low < high, "the limits cannot be {low} and {high}");
            float(x)?.clone()
        }
        (&(Layer::Maximum { axis } | Layer::ArgMax { axis }), [x]) => {
            require!(axis < float(x)?.rank(), "{x} has no axis {axis}");
            let dtype = if matches!(layer, Layer::ArgMax { .. }) { DType::I64 } else { x.dtype };
            Type::new(dtype, [&x.shape[..axis], &x.shape[axis + 1..]].concat())
        }
        (Layer::Huber, [x, target]) => {
            exactly(target, &float(x)?.shape)?;
            Type::f32(Vec::new())
        }
        (Layer::Ctc, [logits, lengths, labels, label_lengths]) => {
            let fits = float(logits)?.rank() == 3 && labels.rank() == 2;
            let fits = fits && labels.dtype == DType::I64 && labels.shape[0] == logits.shape[0];
            require!(fits, "the labels {labels} do not fit the logits {logits}");
            [lengths, label_lengths].iter().try_for_each(|ty| one_integer_a_row(ty, logits))?;
            Type::f32(Vec::new())
        }
        (Layer::Linear, [x, weight, bias @ ..]) => linear(x, weight, bias)?,
        (Layer::Conv2d(window), [x, weight, bias @ ..]) => convolved(window, x, weight, bias)?,
        (Layer::MaxPool2d(window) | Layer::AvgPool2d(window), [x]) => {
            require!(window.dilation == [1, 1], "a pool's window cannot have gaps");
            let covered = (0..2).all(|axis| 2 * window.padding[axis] <= window.size[axis]);
            require!(covered, "padding may be half the window at most");
            slid(window, x)?
        }
        (Layer::BatchNorm { .. }, [x, statistics @ ..]) if statistics.len() == 4 => {
            require!(float(x)?.rank() >= 2, "{x} has no channel axis");
            statistics.iter().try_for_each(|ty| exactly(ty, &x.shape[1..2]))?;
            x.clone()
        }
        (Layer::Embedding { padding }, [ids, table]) => {
            require!(ids.dtype == DType::I64, "ids must be integers, not {ids}");
            require!(table.rank() == 2, "the table must be a matrix, not {table}");
            require!(*padding < table.shape[0].fixed(), "the padding row is outside {table}");
            Type::new(table.dtype, [&ids.shape[..], &table.shape[1..]].concat())
        }
        (Layer::Dropout { rate }, [x]) => {
            require!(*rate > 0.0 && *rate < 1.0, "the rate must lie between 0 and 1, not {rate}");
            float(x)?.clone()
        }
        (Layer::StochasticDepth { survival, .. }, [x]) => {
            require!(*survival > 0.0 && *survival <= 1.0, "survival cannot be {survival}");
            require!(results == inputs, "the branch must give {x}, as the shortcut is");
            float(x)?.clone()
        }
        (Layer::Unary(_) | Layer::LeakyRelu { .. } | Layer::NormalLike, [x]) => float(x)?.clone(),
        (Layer::Detach, [x]) => x.clone(),
        (&Layer::Quantise(Levels { low, high, axis }), [x, steps @ ..]) if steps.len() < 2 => {
            require!(low <= 0 && high >= 0 && low < high, "the levels cannot be {low} to {high}");
            for steps in steps.iter().filter(|steps| **steps != Type::f32(Vec::new())) {
                exactly(steps, &[fixed(x, axis)?.into()])?;
            }
            float(x)?.clone()
        }
        (Layer::CheapGradient(how), [x]) => {
            require!(
                float(x)?.rank() > 0 && *how != Cheapening::Largest(0),
                "nothing of {x} would be kept"
            );
            x.clone()
        }
        (Layer::Cast(dtype), [x]) => Type::new(*dtype, x.shape.clone()),
        (Layer::Binary(op), [a, b]) => binary(*op, a, b)?,
        (Layer::Where, [condition, a, b]) => {
            require!(condition.dtype == DType::Bool, "the condition must be bool, not {condition}");
            require!(a.dtype == b.dtype, "{a} and {b} differ in type");
            Type::new(a.dtype, broadcast(inputs)?)
        }
        (Layer::MatMul, [a, b]) => product(float(a)?, float(b)?)?,
        (Layer::Softmax { axis }, [x]) => {
            require!(*axis < x.rank(), "{x} has no axis {axis}");
            float(x)?.clone()
        }
        (Layer::Reduce { axes, .. }, [x]) => {
            let valid = axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&a| a < x.rank());
            require!(valid && !axes.is_empty(), "{axes:?} are not sorted axes of {x}");
            let kept = (0..float(x)?.rank()).filter(|axis| !axes.contains(axis));
            Type::f32(kept.map(|axis| x.shape[axis].clone()).collect())
        }
        (Layer::Reshape(shape), [x]) => {
            let reshaped = Type::new(x.dtype, shape.clone());
            require!(Dim::product(shape) == Dim::product(&x.shape), "{x} cannot be {reshaped}");
            reshaped
        }
        (Layer::Permute(order), [x]) => {
            let whole = order.len() == x.rank() && (0..x.rank()).all(|axis| order.contains(&axis));
            require!(whole, "{order:?} is no order of the axes of {x}");
            Type::new(x.dtype, order.iter().map(|&axis| x.shape[axis].clone()).collect())
        }
        (&Layer::Slice { axis, start, end, step }, [x]) => {
            require!(
                start < end && end <= fixed(x, axis)? && step > 0,
                "{x} has no {start}..{end} on axis {axis}"
            );
            resized(x, axis, (end - start).div_ceil(step))
        }
        (Layer::Expand(shape), [x]) => {
            let stretched = Type::new(x.dtype, shape.clone());
            let fits =
                x.rank() == shape.len() && broadcast(&[stretched.clone(), x.clone()])? == *shape;
            require!(fits, "{x} cannot be stretched to {stretched}");
            stretched
        }
        (Layer::Pad { widths, .. }, [x]) => {
            require!(widths.len() == x.rank(), "{x} has not {} axes to pad", widths.len());
            let mut padded = widths.iter().enumerate().filter(|(_, widths)| **widths != [0, 0]);
            padded.try_fold(x.clone(), |ty, (axis, [before, after])| {
                Typed::Ok(resized(&ty, axis, before + fixed(x, axis)? + after))
            })?
        }
        (&Layer::Concat { axis }, [first, ..]) => {
            let size = inputs.iter().map(|part| fixed(part, axis)).sum::<Typed<usize>>()?;
            let whole = resized(first, axis, size);
            for part in inputs {
                require!(resized(part, axis, size) == whole, "{part} cannot be joined to {first}");
            }
            whole
        }
        (Layer::CrossEntropy { smoothing, .. }, [logits, labels]) => {
            require!((0.0..1.0).contains(smoothing), "the smoothing cannot be {smoothing}");
            require!(float(logits)?.rank() == 2, "logits must be [batch, classes], not {logits}");
            one_integer_a_row(labels, logits)?;
            Type::f32(Vec::new())
        }
        (Layer::BinaryCrossEntropy(reduction), [logits, targets]) => {
            exactly(targets, &float(logits)?.shape)?;
            reduction.map_or_else(|| logits.clone(), |_| Type::f32(Vec::new()))
        }
        _ => return Err(format!("the layer cannot take {} inputs", inputs.len())),
    };
    Ok(vec![output])
}

fn float(ty: &Type) -> Typed<&Type> {
    require!(ty.dtype == DType::F32, "floats are needed, not {ty}");
    Ok(ty)
}

fn exactly(ty: &Type, shape: &[Dim]) -> Typed<()> {
    let expected = Type::f32(shape.to_vec());
    require!(*ty == expected, "{expected} is needed, not {ty}");
    Ok(())
}

fn one_integer_a_row(ty: &Type, rows_of: &Type) -> Typed<()> {
    let expected = Type::new(DType::I64, rows_of.shape[..1].to_vec());
    require!(*ty == expected, "{expected} is needed, not {ty}");
    Ok(())
}

pub(crate) fn fixed(ty: &Type, axis: usize) -> Typed<usize> {
    ty.shape.get(axis).and_then(Dim::fixed).ok_or(format!("{ty} has no fixed size on axis {axis}"))
}

fn resized(ty: &Type, axis: usize, size: usize) -> Type {
    let mut resized = ty.clone();
    resized.shape[axis] = size.into();
    resized
}

fn broadcast(types: &[Type]) -> Typed<Vec<Dim>> {
    let one = Dim::from(1);
    let mut shape = vec![one.clone(); types.iter().map(Type::rank).max().unwrap_or(0)];
    for ty in types {
        for (size, dim) in shape.iter_mut().rev().zip(ty.shape.iter().rev()) {
            if *size == one {
                size.clone_from(dim);
            }
            require!(dim == size || *dim == one, "{ty} does not broadcast against size {size}");
        }
    }
    Ok(shape)
}

fn binary(op: Binary, a: &Type, b: &Type) -> Typed<Type> {
    require!(
        a.dtype == b.dtype && a.dtype != DType::Bool,
        "{a} and {b} are not numbers of one type"
    );
    let dtype = match op {
        Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide => a.dtype,
        Binary::Power => float(a)?.dtype,
        Binary::Equal | Binary::Greater => DType::Bool,
    };
    Ok(Type::new(dtype, broadcast(&[a.clone(), b.clone()])?))
}

fn linear(x: &Type, weight: &Type, bias: &[Type]) -> Typed<Type> {
    let fits = float(weight)?.rank() == 2 && float(x)?.shape.last() == weight.shape.last();
    require!(fits, "the weight {weight} does not fit {x}");
    bias.iter().try_for_each(|bias| exactly(bias, &weight.shape[..1]))?;
    Ok(resized(x, x.rank() - 1, fixed(weight, 0)?))
}

fn product(a: &Type, b: &Type) -> Typed<Type> {
    let rank = a.rank();
    let fits = rank >= 2
        && b.rank() == rank
        && a.shape[..rank - 2] == b.shape[..rank - 2]
        && a.shape[rank - 1] == b.shape[rank - 2];
    require!(fits, "{a} cannot multiply {b}");
    Ok(Type::f32([&a.shape[..rank - 1], &b.shape[rank - 1..]].concat()))
}

fn slid(window: &Window, x: &Type) -> Typed<Type> {
    require!(float(x)?.rank() == 4, "[batch, channels, height, width] is needed, not {x}");
    let mut output = x.clone();
    for axis in 0..2 {
        let positions = window.positions(axis, fixed(x, axis + 2)?);
        output.shape[axis + 2] = positions.ok_or(format!("the window does not fit {x}"))?.into();
    }
    Ok(output)
}

fn convolved(window: &Window, x: &Type, weight: &Type, bias: &[Type]) -> Typed<Type> {
    let (output, filters) = (slid(window, x)?, fixed(weight, 0)?);
    let (channels, each) = (fixed(x, 1)?, fixed(weight, 1)?);
    let divides = channels % each == 0 && filters % (channels / each) == 0;
    require!(divides, "the weight {weight} does not fit {x}");
    exactly(weight, &[filters, each, window.size[0], window.size[1]].map(Dim::from))?;
    bias.iter().try_for_each(|bias| exactly(bias, &[filters.into()]))?;
    Ok(resized(&output, 1, filters))
}

fn spread(window: &Window, x: &Type, weight: &Type, bias: &[Type]) -> Typed<Type> {
    require!(float(x)?.rank() == 4, "[batch, channels, height, width] is needed, not {x}");
    require!(window.dilation == [1, 1], "its window cannot have gaps");
    let filters = fixed(weight, 1)?;
    exactly(weight, &[fixed(x, 1)?, filters, window.size[0], window.size[1]].map(Dim::from))?;
    bias.iter().try_for_each(|bias| exactly(bias, &[filters.into()]))?;
    (0..2).try_fold(resized(x, 1, filters), |ty, axis| {
        let whole = (fixed(x, axis + 2)? - 1) * window.stride[axis] + window.size[axis];
        require!(whole > 2 * window.padding[axis], "the padding leaves nothing of {x}");
        Ok(resized(&ty, axis + 2, whole - 2 * window.padding[axis]))
    })
}

fn cell(recurrent: &Recurrent, x: &Type, rest: &[Type]) -> Typed<Vec<Type>> {
    require!(float(x)?.rank() == 3, "[batch, length, features] is needed, not {x}");
    let count = 4 * recurrent.directions();
    require!(rest.len() == count + usize::from(recurrent.has_lengths), "weights are missing");
    let (weights, lengths) = rest.split_at(count);
    lengths.iter().try_for_each(|lengths| one_integer_a_row(lengths, x))?;
    let features = cell_width(recurrent.cell, fixed(x, 2)?, weights)? * recurrent.directions();
    let last = vec![Type::f32(shape![x.shape[0].clone(), features]); recurrent.cell.states()];
    Ok([vec![resized(x, 2, features)], last].concat())
}

fn cell_width(cell: Cell, features: usize, weights: &[Type]) -> Typed<usize> {
    let width = fixed(&weights[1], 1)?;
    let rows = cell.gates() * width;
    let shapes = [shape![rows, features], shape![rows, width], shape![rows], shape![rows]];
    weights.iter().zip(shapes.iter().cycle()).try_for_each(|(ty, shape)| exactly(ty, shape))?;
    Ok(width)
}

fn attended([query, key, value]: [&Type; 3], mask: &[Type]) -> Typed<Type> {
    for ty in [query, key, value] {
        require!(float(ty)?.rank() == 4, "[batch, heads, length, width] is needed, not {ty}");
    }
    let mut keys = key.clone();
    keys.shape.swap(2, 3);
    let scores = product(query, &keys)?;
    for mask in mask {
        let fits = broadcast(&[scores.clone(), mask.clone()])? == scores.shape;
        require!(mask.dtype != DType::I64 && fits, "{mask} cannot mask {scores}");
    }
    product(&scores, value)
}

fn scanned(scan: &Scan, inputs: &[Type], results: &[Type]) -> Typed<Vec<Type>> {
    let (initial, rest) = inputs.split_at(scan.carried);
    let (sequences, lengths) = rest.split_at(rest.len() - usize::from(scan.has_lengths));
    let Some([batch, length]) = sequences.first().and_then(|first| first.shape.first_chunk())
    else {
        return Err("a scan needs a sequence of [batch, length, …]".to_owned());
    };
    for sequence in sequences {
        let alike = sequence.shape.first_chunk() == Some(&[batch.clone(), length.clone()]);
        require!(alike, "{sequence} differs in batch or length from {}", sequences[0]);
    }
    lengths.iter().try_for_each(|lengths| one_integer_a_row(lengths, &sequences[0]))?;
    require!(!results.is_empty(), "the body gives nothing");
    require!(results.starts_with(initial), "the body must keep the types of the carried state");
    let mut outputs = results.to_vec();
    for (index, output) in outputs.iter_mut().enumerate() {
        require!(output.shape.first() == Some(batch), "{output} must begin with {batch}");
        if index >= scan.carried {
            output.shape.insert(1, length.clone());
        }
    }
    Ok(outputs)
}
