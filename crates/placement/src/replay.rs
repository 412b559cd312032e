//! Plays a step through as the engine runs it: every part forward, every part backward, and each
//! bucket of gradients summed while the last backward pass goes on.

use crate::{Cluster, Forecast, Layout, Segment, Work};

/// Two round trips show that a tensor has landed, and then its flag goes.
const PUT_LATENCIES: f64 = 5.0;

struct Stage<'a> {
    segments: &'a [Segment],
    /// Of its slowest device, which the others wait for.
    speed: f64,
    /// When it is next free to compute, and to communicate.
    clock: f64,
    courier: f64,
}

impl Stage<'_> {
    fn compute(&mut self, seconds: f64) {
        self.clock += seconds / self.speed;
    }

    /// Gives the time at which it ends.
    fn communicate(&mut self, seconds: f64, cluster: &Cluster<'_>) -> f64 {
        self.courier = self.courier.max(self.clock) + seconds;
        if cluster.copies {
            self.clock = self.courier;
        }
        self.courier
    }
}

impl Cluster<'_> {
    /// Rabenseifner's algorithm: halves are exchanged and summed, and then gathered.
    fn sum_seconds(&self, bytes: f64, replicas: usize) -> f64 {
        let (count, rounds) = (replicas as f64, (replicas as f64).log2().ceil());
        2.0 * (rounds * self.link.latency_s
            + (count - 1.0) / count * bytes / self.link.sum_bytes_per_s)
    }
}

impl Work {
    /// `batch` is that of all ranks together.
    pub fn replay(&self, layout: &Layout, batch: usize, cluster: &Cluster<'_>) -> Forecast {
        let (&Layout { replicas, ref cuts, micro }, count) = (layout, layout.cuts.len() + 1);
        let (samples, bounds) =
            (batch / (replicas * micro), [&[0], &cuts[..], &[self.segments.len()]].concat());
        let (mut stages, mut memory_bytes, mut excess_bytes) = (Vec::new(), 0.0_f64, 0.0);
        for (number, bound) in bounds.windows(2).enumerate() {
            let kind = |rank: usize| rank * cluster.devices.len() / (replicas * count);
            let devices =
                &cluster.devices[kind(number * replicas)..=kind((number + 1) * replicas - 1)];
            let segments = &self.segments[bound[0]..bound[1]];
            // A pipeline's stage holds the activations of all its parts at once.
            let held = (samples * if count > 1 { micro } else { 1 }) as f64;
            let bytes: f64 = segments
                .iter()
                .map(|it| it.state_bytes + it.gradient_bytes + held * it.kept_bytes)
                .sum();
            let room = devices.iter().filter_map(|device| device.memory_bytes).min();
            excess_bytes += room.map_or(0.0, |room| (bytes - room as f64).max(0.0));
            memory_bytes = memory_bytes.max(bytes);
            let speed = devices.iter().map(|device| device.speed).fold(f64::INFINITY, f64::min);
            stages.push(Stage { segments, speed, clock: 0.0, courier: 0.0 });
        }
        let crossing = |stage: usize| {
            let [each, fixed] = self.segments[bounds[stage]].crossing_bytes;
            PUT_LATENCIES * cluster.link.latency_s
                + (each * samples as f64 + fixed) / cluster.link.bytes_per_s
        };

        let mut arrivals = vec![0.0; micro];
        for (number, stage) in stages.iter_mut().enumerate() {
            let seconds: f64 =
                stage.segments.iter().map(|it| self.seconds(&it.forward_s, samples)).sum();
            for arrival in &mut arrivals {
                stage.clock = stage.clock.max(*arrival);
                stage.compute(seconds);
                *arrival = if number + 1 < count {
                    stage.communicate(crossing(number + 1), cluster)
                } else {
                    0.0
                };
            }
        }
        for (number, stage) in stages.iter_mut().enumerate().rev() {
            // When each is summed, and the time of its update.
            let mut buckets = Vec::new();
            for (part, arrival) in arrivals.iter_mut().enumerate() {
                stage.clock = stage.clock.max(*arrival);
                let (mut bytes, mut update_s) = (0.0, 0.0);
                for (left, it) in stage.segments.iter().enumerate().rev() {
                    stage.compute(
                        self.seconds(&it.backward_s, samples)
                            + if part > 0 { it.accumulate_s } else { 0.0 },
                    );
                    (bytes, update_s) = (bytes + it.gradient_bytes, update_s + it.update_s);
                    if left == 0 && number > 0 {
                        *arrival = stage.communicate(crossing(number), cluster);
                    }
                    if part + 1 == micro && (bytes >= self.bucket_bytes || left == 0) {
                        let is_summed = replicas > 1 && bytes > 0.0;
                        let summed = is_summed.then(|| {
                            stage.communicate(cluster.sum_seconds(bytes, replicas), cluster)
                        });
                        buckets.push((summed.unwrap_or(0.0), update_s));
                        (bytes, update_s) = (0.0, 0.0);
                    }
                }
            }
            for (summed, update_s) in buckets {
                stage.clock = stage.clock.max(summed);
                stage.compute(update_s);
            }
        }
        let barrier = if count > 1 {
            ((replicas * count) as f64).log2().ceil() * cluster.link.latency_s
        } else {
            0.0
        };
        let step_s = stages.iter().map(|stage| stage.clock).fold(0.0, f64::max) + barrier;
        Forecast { step_s, memory_bytes, excess_bytes }
    }
}
