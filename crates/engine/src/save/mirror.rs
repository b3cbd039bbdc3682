//! Converts between a live type and a saved one of the same shape. Each field and variant must be
//! listed, so a change to either type stops the build here, and not a stored run later.

macro_rules! mirror {
    (enum $live:ident = $saved:ident $variants:tt) => {
        mirror!(@enum $live $saved $variants);
        mirror!(@enum $saved $live $variants);
    };
    (struct $live:ident = $saved:ident $fields:tt) => {
        mirror!(@struct $live $saved $fields);
        mirror!(@struct $saved $live $fields);
    };
    (@enum $from:ident $to:ident {
        $($variant:ident $(($part:ident))? $({ $field:ident })?),* $(,)?
    }) => {
        impl From<$from> for $to {
            fn from(it: $from) -> Self {
                match it {$(
                    $from::$variant $(($part))? $({ $field })? =>
                        Self::$variant $(($part.into()))? $({ $field })?,
                )*}
            }
        }
    };
    (@struct $from:ident $to:ident { $($field:ident $(= $convert:expr)?),* $(,)? }) => {
        impl From<$from> for $to {
            fn from($from { $($field),* }: $from) -> Self {
                Self { $($field: mirror!(@field $field $($convert)?)),* }
            }
        }
    };
    (@field $field:ident) => { $field.into() };
    (@field $field:ident $convert:expr) => { $convert };
}

pub(super) use mirror;
