//! Commands for a user to paste.

use std::ffi::OsString;
use std::path::Path;

/// A path that cannot be taken for a flag.
pub fn operand(path: &Path) -> OsString {
    match path.as_os_str().as_encoded_bytes().starts_with(b"-") {
        true => Path::new(".").join(path).into(),
        false => path.into(),
    }
}

pub fn shell_line(program: &str, words: &[OsString]) -> String {
    let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy()));
    let words = words.iter().map(|word| &**word);
    // A NUL is all that it cannot quote.
    let quoter = shlex::Quoter::new().allow_nul(true);
    format!("{program} {}", quoter.join(words).unwrap_or_default())
}
