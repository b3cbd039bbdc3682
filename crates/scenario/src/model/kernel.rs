//! How a host's kernel differs from the stock one.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KernelChanges {
    /// Lines of `CONFIG_NAME=value`, of which none names an option twice.
    pub config: NamedText,
    /// In the order they are applied.
    pub patches: Vec<NamedText>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamedText {
    /// The file that it is from, for messages.
    pub name: String,
    pub text: String,
}
