//! A slow copy of the weights, which pulls the model's back towards it.

use fathomer_tensor::Tensors;

/// Each slow weight keeps this share of itself, and takes the rest from the model's.
pub(super) fn blend(slow: &mut Tensors, fast: &Tensors, keep: f32) {
    for (name, slow) in slow {
        let fast = fast[name].as_f32().unwrap_or_default();
        for (slow, fast) in slow.as_f32_mut().unwrap_or_default().iter_mut().zip(fast) {
            *slow = keep * *slow + (1.0 - keep) * fast;
        }
    }
}
