//! Paths as text, whatever bytes they hold.

use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A path or a name. As text, a backslash and any byte that is not UTF-8 are `\xNN`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Name(OsString);

impl Name {
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(path.as_ref().into())
    }

    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Self(OsString::from_vec(bytes.to_vec()))
    }

    pub fn path(&self) -> &Path {
        self.0.as_ref()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// Whether it stays in any folder that it is joined to.
    pub(crate) fn leads_down(&self) -> bool {
        let mut parts = self.path().components().peekable();
        parts.peek().is_some() && parts.all(|it| matches!(it, Component::Normal(_)))
    }
}

impl From<Name> for PathBuf {
    fn from(name: Name) -> Self {
        name.0.into()
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        let mut text = Self::new();
        for chunk in name.bytes().utf8_chunks() {
            text += &chunk.valid().replace('\\', r"\x5c");
            for byte in chunk.invalid() {
                write!(text, r"\x{byte:02x}").expect("a string takes anything");
            }
        }
        text
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let unescape = || {
            let mut parts = text.split('\\');
            let mut bytes = Vec::from(parts.next()?);
            for part in parts {
                let (digits, rest) = part.strip_prefix('x')?.split_at_checked(2)?;
                bytes.push(u8::from_str_radix(digits, 16).ok()?);
                bytes.extend(rest.as_bytes());
            }
            (!bytes.contains(&0)).then(|| Self(OsString::from_vec(bytes)))
        };
        unescape().ok_or_else(|| format!("{text:?} is no path"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back() {
        for first in 1..=u8::MAX {
            for rest in [&b""[..], br"\x41", b"\xa9x", "é/".as_bytes()] {
                let name = Name::of_bytes(&[&[first], rest].concat());
                assert_eq!(String::from(name.clone()).try_into(), Ok(name));
            }
        }
        for text in [r"a\", r"\x4", r"\x00", r"\n", r"\xé"] {
            assert!(Name::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
