//! Filters that decorrelate the 2×2 patches of colour images.

use fathomer_tensor::Tensor;

/// The values of a patch.
const SIZE: usize = 3 * 2 * 2;
pub const FILTERS: usize = 2 * SIZE;
/// Keeps the faintest directions from being magnified without limit.
const EPSILON: f64 = 5e-4;
const SWEEPS: usize = 12;

type Matrix = [[f64; SIZE]; SIZE];

/// Each eigenvector of the patches' second moments over the root of its eigenvalue, and its negative.
pub fn filters(images: &Tensor) -> Tensor {
    let (values, vectors) = eigen(second_moments(images));
    let mut order: Vec<usize> = (0..SIZE).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    let scaled =
        order.iter().flat_map(|&i| vectors[i].map(|x| (x / (values[i] + EPSILON).sqrt()) as f32));
    Tensor::f32([FILTERS, 3, 2, 2], scaled.clone().chain(scaled.map(|x| -x)).collect())
}

fn second_moments(images: &Tensor) -> Matrix {
    let side = images.shape()[3];
    let count = (images.shape()[0] * (side - 1) * (side - 1)) as f64;
    let mut moments = [[0.0; SIZE]; SIZE];
    for image in images.as_f32().unwrap_or_default().chunks(3 * side * side) {
        for corner in (0..side * (side - 1)).filter(|at| at % side < side - 1) {
            let patch: [f64; SIZE] = std::array::from_fn(|i| {
                image[i / 4 * side * side + corner + i / 2 % 2 * side + i % 2].into()
            });
            for (row, a) in moments.iter_mut().zip(patch) {
                row.iter_mut().zip(patch).for_each(|(sum, b)| *sum += a * b);
            }
        }
    }
    moments.map(|row| row.map(|sum| sum / count))
}

/// Of a symmetric matrix, by Jacobi's rotations: the eigenvalues, and the eigenvectors as rows.
fn eigen(mut a: Matrix) -> ([f64; SIZE], Matrix) {
    let mut vectors: Matrix = std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j)));
    let pairs = (0..SIZE).flat_map(|p| (0..p).map(move |q| (p, q)));
    for (p, q) in std::iter::repeat_n(pairs, SWEEPS).flatten() {
        let (sin, cos) = ((2.0 * a[p][q] / (a[p][p] - a[q][q])).atan() / 2.0).sin_cos();
        if sin.is_nan() {
            continue;
        }
        let turn = |x: f64, y: f64| (cos * x + sin * y, cos * y - sin * x);
        for row in &mut a {
            (row[p], row[q]) = turn(row[p], row[q]);
        }
        for matrix in [&mut a, &mut vectors] {
            let turned: [_; SIZE] = std::array::from_fn(|k| turn(matrix[p][k], matrix[q][k]));
            (matrix[p], matrix[q]) = (turned.map(|pair| pair.0), turned.map(|pair| pair.1));
        }
    }
    (std::array::from_fn(|i| a[i][i]), vectors)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn filtered_patches_are_uncorrelated_and_of_unit_size() {
        let (mut random, mut last) = (rand_chacha::ChaCha8Rng::seed_from_u64(0), 0.0);
        let smooth = (0..20 * 3 * 64).map(|_| {
            last = 0.9 * last + random.random_range(-1.0..1.0);
            last
        });
        let images = Tensor::f32([20, 3, 8, 8], smooth.collect());
        let (moments, filters) = (second_moments(&images), filters(&images).to_f64());
        assert!(moments[0][1] > 0.8 * moments[0][0]);
        for (i, a) in filters.chunks(SIZE).enumerate().take(SIZE) {
            for (j, b) in filters.chunks(SIZE).enumerate().take(SIZE) {
                let terms = (0..SIZE * SIZE)
                    .map(|k| a[k / SIZE] * moments[k / SIZE][k % SIZE] * b[k % SIZE]);
                assert!((terms.sum::<f64>() - f64::from(i == j)).abs() < 0.01, "{i} {j}");
            }
        }
    }
}
