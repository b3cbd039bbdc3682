//! What is left of a line of output without its numbers and identifiers.

const MOST_CHARACTERS: usize = 200;
const LONGEST_WORD: usize = 20;

/// Lines that one statement printed should come out alike.
pub fn mask(line: &str) -> String {
    let mut masked = String::new();
    let is_letter = |it: char| it.is_alphanumeric();
    for piece in line.trim().split_inclusive(|it| !is_letter(it)) {
        let word = piece.trim_end_matches(|it| !is_letter(it));
        if is_prose(word) {
            masked += word;
        } else {
            // An address or a time is one number.
            let run = masked.trim_end_matches(['.', ':', '-', '/', ',', ' ']);
            masked.truncate(if run.ends_with('#') {
                run.len() - 1
            } else {
                masked.len()
            });
            masked.push('#');
        }
        masked.extend(piece[word.len()..].chars().filter(|it| !it.is_control()));
        if masked.len() >= MOST_CHARACTERS {
            break;
        }
    }
    masked
}

/// A random token has a digit, or changes its case too often, or is long and in one case.
fn is_prose(word: &str) -> bool {
    let capitals = word.chars().filter(|it| it.is_uppercase()).count();
    let is_mixed = capitals > 1 && capitals < word.len();
    let is_hex = word.len() > 5 && word.chars().all(|it| it.is_ascii_hexdigit());
    !word.chars().any(char::is_numeric)
        && !is_hex
        && match is_mixed {
            true => 4 * capitals <= word.len() + 5,
            false => word.len() <= LONGEST_WORD,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_tokens_go_and_words_stay() {
        for (line, masked) in [
            ("acked 61 lost 2\n", "acked # lost #"),
            (
                "2026-01-01 00:00:02.5 INFO: 8e9e05c5 became leader at term 2",
                "# INFO: # became leader at term #",
            ),
            ("to 10.0.0.2:4222 as qXvRtZpLmNaB", "to # as #"),
            (
                "ConnectionRefusedError: [Errno 111]",
                "ConnectionRefusedError: [Errno #]",
            ),
        ] {
            assert_eq!(mask(line), masked);
        }
    }
}
