//! Conversion between live types and saved ones.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use netlapse_radio::{Decibels, Length, Point, Speed};
use netlapse_units::{Probability, Rate, Ratio, Size, Span, Time};

pub trait Persist {
    type Saved;

    fn save(&self) -> Self::Saved;
    fn restore(saved: Self::Saved) -> Self;
}

pub type Saved<T> = <T as Persist>::Saved;

/// Declares saved types with their conversions. Each lists the fields of its live type with their
/// live types; the items of a tuple variant get names, which are not stored.
///
/// An unknown field is refused, as a run would go on differently without it.
macro_rules! saved {
    ($($(#[$meta:meta])* $kind:ident $saved:ident for $live:ty { $($body:tt)* })+) => {
        $(saved!(@$kind $(#[$meta])* $saved, $live, $($body)*);)+
    };
    (@struct $(#[$meta:meta])* $saved:ident, $live:ty,
        $($(#[$note:meta])* $field:ident: $type:ty),* $(,)?
    ) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        pub struct $saved {
            $($(#[$note])* $field: Saved<$type>,)*
        }

        impl Persist for $live {
            type Saved = $saved;

            fn save(&self) -> $saved {
                $saved { $($field: <$type as Persist>::save(&self.$field),)* }
            }

            fn restore(saved: $saved) -> Self {
                Self { $($field: <$type as Persist>::restore(saved.$field),)* }
            }
        }
    };
    (@enum $(#[$meta:meta])* $saved:ident, $live:ty,
        $($(#[$mark:meta])* $variant:ident
            $(($($item:ident: $item_type:ty),*))?
            $({$($(#[$note:meta])* $field:ident: $type:ty),* $(,)?})?
        ),* $(,)?
    ) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        pub enum $saved {
            $($(#[$mark])* $variant
                $(($(Saved<$item_type>),*))?
                $({$($(#[$note])* $field: Saved<$type>),*})?,
            )*
        }

        impl Persist for $live {
            type Saved = $saved;

            fn save(&self) -> $saved {
                match self {$(
                    Self::$variant $(($($item),*))? $({$($field),*})? => $saved::$variant
                        $(($(<$item_type as Persist>::save($item)),*))?
                        $({$($field: <$type as Persist>::save($field)),*})?,
                )*}
            }

            fn restore(saved: $saved) -> Self {
                match saved {$(
                    $saved::$variant $(($($item),*))? $({$($field),*})? => Self::$variant
                        $(($(<$item_type as Persist>::restore($item)),*))?
                        $({$($field: <$type as Persist>::restore($field)),*})?,
                )*}
            }
        }
    };
}
pub(super) use saved;

/// For types with no names inside: the standard library's, and quantities, which are bare integers.
macro_rules! saved_as_they_are {
    ($($type:ty),*) => {$(
        impl Persist for $type {
            type Saved = Self;

            fn save(&self) -> Self {
                self.clone()
            }

            fn restore(saved: Self) -> Self {
                saved
            }
        }
    )*};
}

saved_as_they_are!(bool, u8, u16, u32, u64, usize, i64, String, PathBuf);
saved_as_they_are!(IpAddr, SocketAddr, BTreeMap<String, String>);
saved_as_they_are!(Probability, Rate, Ratio, Size, Span, Time);
saved_as_they_are!(Decibels, Length, Point, Speed);

impl<T: Persist> Persist for Option<T> {
    type Saved = Option<T::Saved>;

    fn save(&self) -> Self::Saved {
        self.as_ref().map(T::save)
    }

    fn restore(saved: Self::Saved) -> Self {
        saved.map(T::restore)
    }
}

impl<T: Persist> Persist for Box<T> {
    type Saved = Box<T::Saved>;

    fn save(&self) -> Self::Saved {
        Box::new(T::save(self))
    }

    fn restore(saved: Self::Saved) -> Self {
        Box::new(T::restore(*saved))
    }
}

impl<T: Persist> Persist for Vec<T> {
    type Saved = Vec<T::Saved>;

    fn save(&self) -> Self::Saved {
        self.iter().map(T::save).collect()
    }

    fn restore(saved: Self::Saved) -> Self {
        saved.into_iter().map(T::restore).collect()
    }
}

impl<T: Persist> Persist for Arc<[T]> {
    type Saved = Vec<T::Saved>;

    fn save(&self) -> Self::Saved {
        self.iter().map(T::save).collect()
    }

    fn restore(saved: Self::Saved) -> Self {
        Vec::restore(saved).into()
    }
}

impl<T: Persist, const N: usize> Persist for [T; N] {
    type Saved = [T::Saved; N];

    fn save(&self) -> Self::Saved {
        self.each_ref().map(T::save)
    }

    fn restore(saved: Self::Saved) -> Self {
        saved.map(T::restore)
    }
}

impl<A: Persist, B: Persist> Persist for (A, B) {
    type Saved = (A::Saved, B::Saved);

    fn save(&self) -> Self::Saved {
        (self.0.save(), self.1.save())
    }

    fn restore((a, b): Self::Saved) -> Self {
        (A::restore(a), B::restore(b))
    }
}
