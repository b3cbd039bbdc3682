//! Values as channel messages: a version byte, a byte that says whether more parts follow, and a
//! part of the value's postcard encoding.

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::VERSION;

/// The longest message. It is far below the channel's limit because every host keeps a buffer of
/// this size.
pub const MAX_MESSAGE: usize = 16 * 1024;

const HEADER: usize = 2;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WireError {
    Version(u8),
    NoHeader,
    Encoding(postcard::Error),
}

impl fmt::Display for WireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(found) => write!(
                f,
                "an agent message is of protocol version {found}, not {VERSION}"
            ),
            Self::NoHeader => f.write_str("an agent message has no header"),
            Self::Encoding(error) => write!(f, "an agent message is malformed: {error}"),
        }
    }
}

impl std::error::Error for WireError {}

/// The messages that carry an order or a report, to be sent in order with no other between them.
///
/// Fails only for a path that is not UTF-8.
pub fn encode(value: &impl Serialize) -> Result<Vec<Vec<u8>>, WireError> {
    let bytes = postcard::to_stdvec(value).map_err(WireError::Encoding)?;
    let parts = bytes.chunks(MAX_MESSAGE - HEADER);
    let count = parts.len();
    let messages = parts
        .enumerate()
        .map(|(index, part)| [&[VERSION, u8::from(index + 1 < count)], part].concat());
    Ok(messages.collect())
}

/// Joins the messages that one side sends.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Decoder {
    /// What has come of a value that is not yet whole.
    pub parts: Vec<u8>,
}

impl Decoder {
    /// Takes the next message, and gives the value that it completes, if any.
    pub fn push<T: DeserializeOwned>(&mut self, message: &[u8]) -> Result<Option<T>, WireError> {
        let [version, more, part @ ..] = message else {
            return Err(WireError::NoHeader);
        };
        if *version != VERSION {
            return Err(WireError::Version(*version));
        }
        self.parts.extend_from_slice(part);
        if *more != 0 {
            return Ok(None);
        }
        let whole = std::mem::take(&mut self.parts);
        postcard::from_bytes(&whole)
            .map(Some)
            .map_err(WireError::Encoding)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Common, Order, Root};

    fn prepare(bytes: usize) -> Order {
        Order::Prepare(Common {
            root: Root::Machine,
            folder: "/".into(),
            hosts: "x".repeat(bytes),
            groups: Vec::new(),
        })
    }

    #[test]
    fn values_of_any_size_come_back_from_their_last_message() {
        let mut decoder = Decoder::default();
        for bytes in (MAX_MESSAGE - 16..MAX_MESSAGE).chain([0, 3 << 20]) {
            let order = prepare(bytes);
            let messages = encode(&order).unwrap();
            assert!(messages.iter().all(|message| message.len() <= MAX_MESSAGE));
            let (last, rest) = messages.split_last().unwrap();
            for message in rest {
                assert_eq!(decoder.push::<Order>(message), Ok(None));
            }
            assert_eq!(decoder.push(last), Ok(Some(order)));
        }
    }

    #[test]
    fn foreign_messages_are_refused() {
        let push = |message: &[u8]| Decoder::default().push::<Order>(message).unwrap_err();
        assert_eq!(push(&[VERSION + 1, 0, 0]), WireError::Version(VERSION + 1));
        assert_eq!(push(&[VERSION]), WireError::NoHeader);
        assert!(matches!(push(&[VERSION, 0, 99]), WireError::Encoding(_)));
    }
}
