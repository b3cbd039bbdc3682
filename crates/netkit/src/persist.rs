//! From a live value to a saved type of its own, and back.
//!
//! A saved type is a stored format, and holds only what a run changes. To restore, the live value
//! is built from the scenario as at time zero, and the saved one is loaded into it.

use std::fmt;

/// A saved state that does not fit its scenario, or contradicts itself.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Damaged {
    /// The fields that lead to it, from the innermost.
    path: Vec<&'static str>,
    problem: String,
}

impl Damaged {
    pub fn new(problem: impl fmt::Display) -> Self {
        let (path, problem) = (Vec::new(), problem.to_string());
        Self { path, problem }
    }

    pub fn within(mut self, field: &'static str) -> Self {
        self.path.push(field);
        self
    }
}

impl fmt::Display for Damaged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<_> = self.path.iter().rev().copied().collect();
        match path.is_empty() {
            true => f.write_str(&self.problem),
            false => write!(f, "{}: {}", path.join("."), self.problem),
        }
    }
}

pub fn ensure(holds: bool, problem: &str) -> Result<(), Damaged> {
    holds.then_some(()).ok_or_else(|| Damaged::new(problem))
}

/// A live value whose saved form is `S`.
pub trait Persist<S> {
    fn save(&self) -> S;

    /// After an error the value is fit only to be dropped.
    fn load(&mut self, saved: S) -> Result<(), Damaged>;
}

/// Numbers, times and random streams are saved as they are.
impl<T: Clone> Persist<T> for T {
    fn save(&self) -> T {
        self.clone()
    }

    fn load(&mut self, saved: T) -> Result<(), Damaged> {
        *self = saved;
        Ok(())
    }
}

/// A live value that takes nothing from the scenario.
pub fn restored<L: Persist<S> + Default, S>(saved: S) -> Result<L, Damaged> {
    let mut live = L::default();
    live.load(saved)?;
    Ok(live)
}

/// Declares a saved type, and implements [`Persist`] field by field or variant by variant.
///
/// A live field that has another name follows its type: `count: u64 = drawn`. A struct may end
/// with `then` and a function, which checks what was loaded and works out what follows from it.
#[macro_export]
macro_rules! saved {
    (
        $(#[$meta:meta])*
        $vis:vis struct $saved:ident for $live:ty {
            $($(#[$note:meta])* $open:vis $field:ident: $type:ty $(= $source:ident)?),* $(,)?
        }
        $(then $finish:expr)?
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        $vis struct $saved {
            $($(#[$note])* $open $field: $type),*
        }

        impl $crate::Persist<$saved> for $live {
            fn save(&self) -> $saved {
                $saved {
                    $($field: $crate::Persist::<$type>::save(
                        &$crate::saved!(@field self $($source)? $field)
                    )),*
                }
            }

            fn load(&mut self, saved: $saved) -> Result<(), $crate::Damaged> {
                $($crate::Persist::<$type>::load(
                    &mut $crate::saved!(@field self $($source)? $field),
                    saved.$field,
                ).map_err(|error| error.within(stringify!($field)))?;)*
                $(
                    let finish: fn(&mut $live) -> Result<(), $crate::Damaged> = $finish;
                    finish(self)?;
                )?
                Ok(())
            }
        }

        impl $crate::Persist<$saved> for Box<$live> {
            fn save(&self) -> $saved {
                $crate::Persist::<$saved>::save(&**self)
            }

            fn load(&mut self, saved: $saved) -> Result<(), $crate::Damaged> {
                $crate::Persist::<$saved>::load(&mut **self, saved)
            }
        }
    };
    (
        $(#[$meta:meta])*
        $vis:vis enum $saved:ident for $live:ident {
            $($variant:ident $(($value:ident: $type:ty))?),* $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $vis enum $saved {
            $($variant $(($type))?),*
        }

        impl From<$saved> for $live {
            fn from(saved: $saved) -> Self {
                match saved {
                    $($saved::$variant $(($value))? => Self::$variant $(($value))?),*
                }
            }
        }

        impl $crate::Persist<$saved> for $live {
            fn save(&self) -> $saved {
                match *self {
                    $(Self::$variant $(($value))? => $saved::$variant $(($value))?),*
                }
            }

            fn load(&mut self, saved: $saved) -> Result<(), $crate::Damaged> {
                *self = saved.into();
                Ok(())
            }
        }
    };
    (@field $live:ident $name:ident $($unused:ident)?) => {
        $live.$name
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Each;

    #[derive(Debug, Clone, PartialEq)]
    struct Tank {
        room: u32,
        filled: u32,
    }

    struct Farm {
        tanks: Vec<Tank>,
    }

    saved! {
        struct SavedTank for Tank { level: u32 = filled }
        then |tank| ensure(tank.filled <= tank.room, "it overflows")
    }
    saved! { struct SavedFarm for Farm { tanks: Each<SavedTank> } }

    fn farm(count: usize, room: u32, filled: u32) -> Farm {
        let tanks = vec![Tank { room, filled }; count];
        Farm { tanks }
    }

    #[test]
    fn only_the_listed_fields_are_loaded_and_a_misfit_is_named() {
        let saved: SavedFarm = farm(2, 9, 5).save();
        let mut roomy = farm(2, 7, 0);
        roomy.load(saved.clone()).unwrap();
        assert_eq!(roomy.tanks, farm(2, 7, 5).tanks);
        let refusal = |mut farm: Farm| farm.load(saved.clone()).unwrap_err().to_string();
        assert_eq!(refusal(farm(2, 4, 0)), "tanks: it overflows");
        let expected = "tanks: it has 2, where the scenario has 3";
        assert_eq!(refusal(farm(3, 9, 0)), expected);
    }
}
