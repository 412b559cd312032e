//! Text from users and workers, made safe to show.

/// One line in which control characters are spelt out, so that they cannot steer a terminal or
/// reorder what is around them.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let changes_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || changes_direction {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// As [`printable`], but line ends are kept and tabs become spaces.
pub fn printable_lines(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(|l| printable(&l.replace('\t', "    "))).collect();
    lines.join("\n")
}

/// The words as a line that a POSIX shell splits back into the same words.
pub fn shell_command(words: &[String]) -> String {
    let quote = |word: &String| {
        let word = printable(word);
        // `shlex` would also quote the commas and equals signs that most of our commands have.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:,=".contains(c);
        if word.chars().all(is_plain) && !word.is_empty() && !word.starts_with('=') {
            return word;
        }
        shlex::try_quote(&word).expect("a printable word has no NUL").into_owned()
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
        assert_eq!(printable_lines("a\r\n\tb\x07\n"), "a\n    b\\u{7}");
    }

    #[test]
    fn commands_split_back_into_their_words() {
        let words = ["fathomer", "torch:compile=on,native", "my data", "it's", "$(x);*", ""];
        let words = words.map(String::from).to_vec();
        let line = shell_command(&words);
        assert!(line.starts_with("fathomer torch:compile=on,native 'my data' "), "{line}");
        assert!(line.contains("'$(x);*'"), "{line}");
        assert_eq!(shlex::split(&line), Some(words));
    }
}
