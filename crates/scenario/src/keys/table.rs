//! The table of keys, which both the loader's checks and the JSON Schema come from.

/// The keys of one kind of map. [`keys!`] makes them.
pub struct Keys {
    /// That of the constant. The schema calls the kind by it, so no two are alike.
    pub name: &'static str,
    /// The kind, with its article.
    pub of: &'static str,
    pub own: &'static [Key],
    /// Kinds whose keys this one has too.
    pub shared: &'static [&'static Keys],
}

pub struct Key {
    pub name: &'static str,
    /// The value has any one of them.
    pub shapes: &'static [Shape],
    pub is_required: bool,
    /// The lines of its doc comment, for an editor to show.
    pub meaning: &'static [&'static str],
}

/// What an editor can check. Names, ranges and the rest are up to the key's reader.
pub enum Shape {
    /// One of those that `schema::scalars` defines.
    Scalar(&'static str),
    Word(&'static str),
    Map(&'static Keys),
    List(&'static [Shape]),
    OneOrList(&'static [Shape]),
    /// A map from any names.
    Named(&'static [Shape]),
}

impl Keys {
    pub fn has(&self, key: &str) -> bool {
        self.own.iter().any(|it| it.name == key) || self.shared.iter().any(|it| it.has(key))
    }

    pub fn all(&self) -> Vec<&'static Key> {
        let shared = self.shared.iter().flat_map(|it| it.all());
        self.own.iter().chain(shared).collect()
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.all().into_iter().map(|it| it.name).collect()
    }
}

/// Declares kinds of map:
///
/// ```text
/// keys! {
///     const HOST = "a host", with ROUTER {
///         /// The meaning.
///         memory: size,
///         /// The meaning.
///         kind: "a" | "b" => required,
///     }
/// }
/// ```
///
/// A shape is a scalar of [`shape!`], a `"word"`, another kind's constant, `[a]` for a list, `(a)`
/// for a list or a single item, or `{a}` for a map from any names. `a | b` is either.
macro_rules! keys {
    ($($vis:vis const $name:ident = $of:literal $(, with $($shared:ident),+)? {
        $($(#[doc = $line:literal])+ $key:ident: $($shape:tt)|+ $(=> $required:ident)?,)*
    })+) => {$(
        $vis const $name: $crate::keys::Keys = $crate::keys::Keys {
            name: stringify!($name),
            of: $of,
            own: &[$($crate::keys::Key {
                name: stringify!($key),
                shapes: &[$($crate::keys::shape!($shape)),+],
                is_required: $crate::keys::keys!(@ $($required)?),
                meaning: &[$($line),+],
            }),*],
            shared: &[$($(&$shared),+)?],
        };
    )+};
    (@ required) => { true };
    (@) => { false };
}

macro_rules! shape {
    (text) => { $crate::keys::Shape::Scalar("text") };
    (command) => { $crate::keys::Shape::Scalar("command") };
    (integer) => { $crate::keys::Shape::Scalar("integer") };
    (bool) => { $crate::keys::Shape::Scalar("bool") };
    (time) => { $crate::keys::Shape::Scalar("time") };
    (rate) => { $crate::keys::Shape::Scalar("rate") };
    (cell_rate) => { $crate::keys::Shape::Scalar("cell_rate") };
    (size) => { $crate::keys::Shape::Scalar("size") };
    (percent) => { $crate::keys::Shape::Scalar("percent") };
    ($word:literal) => { $crate::keys::Shape::Word($word) };
    ($keys:ident) => { $crate::keys::Shape::Map(&$keys) };
    ([$($it:tt)|+]) => { $crate::keys::Shape::List(&[$($crate::keys::shape!($it)),+]) };
    (($($it:tt)|+)) => { $crate::keys::Shape::OneOrList(&[$($crate::keys::shape!($it)),+]) };
    ({$($it:tt)|+}) => { $crate::keys::Shape::Named(&[$($crate::keys::shape!($it)),+]) };
}

pub(crate) use {keys, shape};
