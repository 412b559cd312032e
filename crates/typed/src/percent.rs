//! Percentages, such as `94%` and `2.5 %`. A comma is refused, as `90,95%` may be meant as a list.

/// The number before the sign, which must be there.
pub fn percent(text: &str) -> Option<f64> {
    let number = text.trim().strip_suffix('%')?.trim();
    number.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The very number that typing the fraction gives, which dividing by 100 need not.
pub fn fraction_of_percent(text: &str) -> Option<f64> {
    format!("{}e-2", percent(text)?).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_needs_a_number_and_its_sign() {
        assert_eq!(["2.5%", " 2.5 % "].map(percent), [Some(2.5); 2]);
        assert_eq!(["2.5", "%", "nan%", "two%", "90,95%"].map(percent), [None; 5]);
    }

    #[test]
    fn its_fraction_is_the_one_that_is_typed_as_such() {
        for tenths in 0..1000 {
            let percent = format!("{}.{}%", tenths / 10, tenths % 10);
            assert_eq!(fraction_of_percent(&percent), format!("0.{tenths:03}").parse().ok());
        }
    }
}
