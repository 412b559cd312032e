//! Replays against closed forms, and choices against what is plainly best.

use fathomer_placement::{Cluster, Layout, Segment, Work, candidates};
use fathomer_results::{Device, Link};

const ALIKE: [Device; 1] = [Device { speed: 1.0, memory_bytes: None }];
const BATCH: usize = 64;

/// Eight segments, each 1 ms a sample forward and 2 ms backward.
fn work(gradient_bytes: f64, crossing_bytes: f64) -> Work {
    let segment = Segment {
        forward_s: vec![1e-3, 64e-3],
        backward_s: vec![2e-3, 128e-3],
        gradient_bytes,
        state_bytes: gradient_bytes,
        crossing_bytes: [crossing_bytes, 0.0],
        ..Segment::default()
    };
    Work { sizes: vec![1, 64], segments: vec![segment; 8], bucket_bytes: 1.0 }
}

fn link(bytes_per_s: f64) -> Link {
    Link { latency_s: 0.0, bytes_per_s, sum_bytes_per_s: bytes_per_s, transport: None }
}

fn chosen(work: &Work, ranks: usize, devices: &[Device], link: &Link) -> Layout {
    let all = candidates(work, ranks, BATCH, &Cluster { devices, link, copies: false });
    all.into_iter().reduce(|best, next| if next.1.beats(&best.1) { next } else { best }).unwrap().0
}

#[test]
fn a_pipeline_has_gpipes_bubble() {
    let (work, cluster) =
        (work(0.0, 0.0), Cluster { devices: &ALIKE, link: &link(1e9), copies: false });
    for (cuts, micro) in [(vec![4], 1), (vec![4], 8), (vec![2, 4, 6], 16)] {
        let stages = cuts.len() + 1;
        let ideal = 8.0 * 3e-3 * (BATCH / stages) as f64;
        let found = work.replay(&Layout { replicas: 1, cuts, micro }, BATCH, &cluster).step_s;
        assert!((found / ideal - (micro + stages - 1) as f64 / micro as f64).abs() < 1e-9);
    }
}

#[test]
fn only_what_the_backward_pass_cannot_hide_is_exposed() {
    let (work, layout) = (work(1e6, 0.0), Layout { replicas: 4, cuts: Vec::new(), micro: 1 });
    let (forward, backward) = (16.0 * 1e-3, 16.0 * 2e-3);
    // Each of four ranks sends 1.5 times the bytes.
    for (bytes_per_s, copies, expected) in [
        (1e9, false, 8.0 * (forward + backward) + 1.5e-3),
        (1e9, true, 8.0 * (forward + backward + 1.5e-3)),
        (1e7, false, 8.0 * forward + backward + 8.0 * 0.15),
    ] {
        let cluster = Cluster { devices: &ALIKE, link: &link(bytes_per_s), copies };
        assert!((work.replay(&layout, BATCH, &cluster).step_s - expected).abs() < 1e-9);
    }
}

#[test]
fn a_slow_link_turns_heavy_weights_into_a_pipeline() {
    assert!(chosen(&work(1e7, 1e3), 2, &ALIKE, &link(1e11)).cuts.is_empty());
    assert_eq!(chosen(&work(1e7, 1e3), 2, &ALIKE, &link(1e7)).cuts, [4]);
    assert!(chosen(&work(1e3, 1e7), 2, &ALIKE, &link(1e7)).cuts.is_empty());
}

#[test]
fn a_quicker_device_gets_more_layers_unless_it_lacks_the_memory() {
    let devices = |memory_bytes| [Device { speed: 3.0, memory_bytes }, ALIKE[0]];
    assert_eq!(chosen(&work(1e6, 1e3), 2, &devices(None), &link(1e10)).cuts, [6]);
    assert_eq!(chosen(&work(1e6, 1e3), 2, &devices(Some(7_000_000)), &link(1e10)).cuts, [3]);
}

#[test]
fn ranks_beyond_the_batch_need_stages() {
    let layout = chosen(&work(1e6, 1e3), 256, &ALIKE, &link(1e10));
    assert!(layout.cuts.len() >= 3 && layout.replicas * (layout.cuts.len() + 1) == 256);
}
