//! The name that a misspelt one stands for.

/// ``did you mean `…`?``, if a known name differs in at most half of its letters.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    // In shorter words one letter changes the meaning: `no` is not `on`, nor `gpu` `cpu`.
    if !(4..=200).contains(&typed.chars().count()) {
        return None;
    }
    let typed = typed.to_lowercase();
    let likeness =
        |name: &str| strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase());
    let scored = known.into_iter().map(|name| (likeness(name), name));
    let (likeness, name) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness >= 0.5).then(|| format!("did you mean `{name}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_offered() {
        let known = ["cpu", "cuda", "cifar-cnn"];
        for (typed, meant) in [("cdua", "cuda"), ("CIFAR_CNN", "cifar-cnn"), ("cifar", "cifar-cnn")]
        {
            assert_eq!(did_you_mean(typed, known), Some(format!("did you mean `{meant}`?")));
        }
        for typed in ["gpu", "", "imagenet"] {
            assert_eq!(did_you_mean(typed, known), None, "{typed}");
        }
    }
}
