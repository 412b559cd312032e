use crate::sandbox::Sandbox;

#[test]
fn a_rate_is_the_textbooks_work_over_the_time() {
    let sandbox = Sandbox::new();
    for (problem, flops) in [
        ("gemm --set m=8 --set n=5 --set k=7 --set transposed=b", 2 * 8 * 5 * 7),
        (
            "conv --set h=6 --set w=4 --set c=3 --set k=5 --batch 2",
            2 * (2 * 5 * 6 * 4) * (3 * 3 * 3),
        ),
        // Forward and the weights' gradient; then the input's too.
        ("gemm --set m=8 --set n=5 --set k=7 --mode train", 2 * (2 * 8 * 5 * 7)),
        (
            "conv --set h=1 --set w=1 --set c=3 --set k=5 --set input_gradient=on --mode train",
            3 * (2 * 5 * 27),
        ),
    ] {
        let record = sandbox.record(&format!("kernels {problem} --budget 10ms"));
        let number = |path: &str| record.pointer(path).unwrap().as_f64().unwrap();
        assert_eq!(record["model"]["flops_per_step"], flops);
        assert!(
            (number("/flops_per_s") * number("/step_ms") / 1e3 / f64::from(flops) - 1.0).abs()
                < 1e-9
        );
        assert!(
            (number("/ceiling_share") * number("/ceilings/flops_per_s") / number("/flops_per_s")
                - 1.0)
                .abs()
                < 1e-9
        );
        assert!(record["checked_against"].is_string() && number("/ceilings/bytes_per_s") > 0.0);
    }
}

#[test]
fn a_product_moves_its_three_matrices_however_they_lie() {
    for transposed in ["none", "a", "b"] {
        let sizes = format!("--set m=8 --set n=5 --set k=7 --set transposed={transposed}");
        let record = Sandbox::new().record(&format!("kernels gemm {sizes} --budget 10ms"));
        assert_eq!(record["model"]["bytes_per_step"], 4 * (8 * 7 + 7 * 5 + 8 * 5));
    }
}

#[test]
fn sizes_that_make_no_problem_are_refused() {
    for arguments in [
        "fft",
        "gemm --set m=0",
        "gemm --set h=3",
        "gemm --list server --set m=4",
        "conv --set h=1 --set filter_h=9",
    ] {
        Sandbox::new().run(&format!("kernels {arguments}")).exiting(2);
    }
}
