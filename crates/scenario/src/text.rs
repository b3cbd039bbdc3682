//! Bytes to text, the same way for every file that users bring.

use std::fmt;

/// A file's text, with `\n` for every line's end.
pub struct Decoded {
    /// Holds U+FFFD for each malformed sequence, which does no harm in a comment or a heading.
    pub text: String,
    /// The name of the encoding, if there was such a sequence.
    malformed: Option<&'static str>,
}

/// Takes UTF-8, or UTF-16 with a byte-order mark.
pub fn decode(bytes: &[u8]) -> Decoded {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    Decoded {
        text: with_unix_lines(&text),
        malformed: is_malformed.then(|| encoding.name()),
    }
}

impl Decoded {
    /// For a file whose every character may matter.
    pub fn check(&self) -> Result<(), NotText> {
        let Some(encoding) = self.malformed else {
            return Ok(());
        };
        let offset = self.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        Err(NotText {
            encoding,
            offset,
            line: self.text[..offset].matches('\n').count() + 1,
        })
    }
}

/// The first malformed sequence. `Display` gives the cause without the place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NotText {
    encoding: &'static str,
    /// In bytes of [`Decoded::text`].
    pub offset: usize,
    /// From 1.
    pub line: usize,
}

impl fmt::Display for NotText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let encoding = self.encoding;
        write!(f, "this is not {encoding} text: save the file as UTF-8")
    }
}

impl std::error::Error for NotText {}

/// YAML takes all three endings as one; this makes messages count lines the same way.
pub fn with_unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
