//! What the readers of other tools' files share with this crate: text, and YAML with places.

use crate::{Place, Result};

pub use crate::data::contents;
pub use crate::member::literal;
pub use crate::names::{HOSTNAME_BYTES, check_alias, check_host_name, nearest};
pub use crate::source::folder_of;
pub use crate::text::with_unix_lines;
pub use crate::value::{Entry, Kind, Value};

/// Parses one document, with its aliases and merge keys resolved. Its places are in source 0.
pub fn parse_yaml(text: &str) -> Result<Value> {
    crate::yaml::parse(text, Place::after(0, "", ""))
}

/// The same with places in any source. A value with one of `tags` becomes a map that holds it under
/// that tag.
pub fn parse_tagged_yaml(text: &str, source: u32, tags: &[&str]) -> Result<Value> {
    crate::yaml::parse_tagged(text, Place::after(source, "", ""), tags)
}
