//! Cuts a sentence into words as `mteval-v13a` and sacreBLEU do, in lower case.

pub(super) fn for_each_word(sentence: &str, each: impl FnMut(&str)) {
    let mut sentence = sentence.to_lowercase().replace("<skipped>", "");
    if sentence.contains('&') {
        for (entity, letter) in [("&quot;", "\""), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")] {
            sentence = sentence.replace(entity, letter);
        }
    }
    let mut spaced = String::from(" ");
    for letter in sentence.chars().chain([' ']) {
        match letter.is_ascii_punctuation() && !matches!(letter, '\'' | ',' | '-' | '.') {
            true => spaced.extend([' ', letter, ' ']),
            false => spaced.push(letter),
        }
    }
    // Points and commas between digits stay, and so do hyphens that follow no digit.
    let is_stop = |letter| matches!(letter, '.' | ',');
    let spaced = replace_pairs(&spaced, |a, b| {
        (!a.is_ascii_digit() && is_stop(b)).then_some([a, ' ', b, ' '])
    });
    let spaced = replace_pairs(&spaced, |a, b| {
        (is_stop(a) && !b.is_ascii_digit()).then_some([' ', a, ' ', b])
    });
    let spaced =
        replace_pairs(&spaced, |a, b| (a.is_ascii_digit() && b == '-').then_some([a, ' ', b, ' ']));
    spaced.split_whitespace().for_each(each);
}

/// Replaces from the left, without overlaps, as the script's regular expressions do.
fn replace_pairs(text: &str, replace: impl Fn(char, char) -> Option<[char; 4]>) -> String {
    let (mut replaced, mut letters) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(first) = letters.next() {
        match letters.peek().and_then(|&second| replace(first, second)) {
            Some(replacement) => {
                replaced.extend(replacement);
                letters.next();
            }
            None => replaced.push(first),
        }
    }
    replaced
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_are_those_of_sacrebleu() {
        let mut words = Vec::new();
        let sentence = "Über 3.5-4,000 T-Shirts, it's &quot;OK&quot;... (a/b) „Hi“ 5.";
        super::for_each_word(sentence, |word| words.push(word.to_owned()));
        let wanted = "über 3.5 - 4,000 t-shirts , it's \" ok \" . . . ( a / b ) „hi“ 5 .";
        assert_eq!(words.join(" "), wanted);
    }
}
