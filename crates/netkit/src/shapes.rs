//! Collections of saved values. Each says whether the scenario or the run decides its members.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use netlapse_units::Time;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Damaged, Persist, ensure, restored};

/// One for each that the scenario has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Each<S>(pub Vec<S>);

/// As many as the run has made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct List<S>(pub Vec<S>);

/// As many as the run has made, in the order of their keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Keyed<K: Ord, S>(pub BTreeMap<K, S>);

/// Present if the scenario has one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IfAny<S>(pub Option<S>);

/// Present if the scenario has one, and the run has not given it up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UntilDropped<S>(pub Option<S>);

/// Present if the run has made one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Maybe<S>(pub Option<S>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timed<S>(pub Time, pub S);

impl<S> Each<S> {
    pub fn load_into<L: Persist<S>>(self, live: &mut [L]) -> Result<(), Damaged> {
        let (found, expected) = (self.0.len(), live.len());
        if found != expected {
            let problem = format!("it has {found}, where the scenario has {expected}");
            return Err(Damaged::new(problem));
        }
        (live.iter_mut().zip(self.0)).try_for_each(|(live, saved)| live.load(saved))
    }
}

macro_rules! each {
    ($([$($generics:tt)*] $live:ty),*) => {$(
        impl<L: Persist<S>, S, $($generics)*> Persist<Each<S>> for $live {
            fn save(&self) -> Each<S> {
                Each(self.iter().map(L::save).collect())
            }

            fn load(&mut self, saved: Each<S>) -> Result<(), Damaged> {
                saved.load_into(self)
            }
        }
    )*};
}
each!([] Vec<L>, [const N: usize] [L; N]);

macro_rules! list {
    ($($live:ty),*) => {$(
        impl<L: Persist<S> + Default, S> Persist<List<S>> for $live {
            fn save(&self) -> List<S> {
                List(self.iter().map(L::save).collect())
            }

            fn load(&mut self, saved: List<S>) -> Result<(), Damaged> {
                *self = saved.0.into_iter().map(restored).collect::<Result<_, _>>()?;
                Ok(())
            }
        }
    )*};
}
list!(Vec<L>, VecDeque<L>);

macro_rules! keyed {
    ($([$($generics:tt)*] $live:ty),*) => {$(
        impl<K: Ord + Hash + Copy, L: Persist<S> + Default, S, $($generics)*> Persist<Keyed<K, S>>
            for $live
        {
            fn save(&self) -> Keyed<K, S> {
                Keyed(self.iter().map(|(&key, live)| (key, live.save())).collect())
            }

            fn load(&mut self, saved: Keyed<K, S>) -> Result<(), Damaged> {
                let entries = saved.0.into_iter().map(|(key, it)| Ok((key, restored(it)?)));
                *self = entries.collect::<Result<_, Damaged>>()?;
                Ok(())
            }
        }
    )*};
}
keyed!([] BTreeMap<K, L>, [H: BuildHasher + Default] HashMap<K, L, H>);

macro_rules! bytes {
    ($($live:ty),*) => {$(
        impl Persist<ByteBuf> for $live {
            fn save(&self) -> ByteBuf {
                ByteBuf::from(&self[..])
            }

            fn load(&mut self, saved: ByteBuf) -> Result<(), Damaged> {
                *self = saved.into_iter().collect();
                Ok(())
            }
        }
    )*};
}
bytes!(Vec<u8>, Arc<[u8]>);

impl<K: Ord + Hash + Copy, H: BuildHasher + Default> Persist<BTreeSet<K>> for HashSet<K, H> {
    fn save(&self) -> BTreeSet<K> {
        self.iter().copied().collect()
    }

    fn load(&mut self, saved: BTreeSet<K>) -> Result<(), Damaged> {
        *self = saved.into_iter().collect();
        Ok(())
    }
}

impl<L: Persist<S>, S> Persist<IfAny<S>> for Option<L> {
    fn save(&self) -> IfAny<S> {
        IfAny(self.as_ref().map(L::save))
    }

    fn load(&mut self, saved: IfAny<S>) -> Result<(), Damaged> {
        ensure(self.is_none() || saved.0.is_some(), "it is missing")?;
        self.load(UntilDropped(saved.0))
    }
}

impl<L: Persist<S>, S> Persist<UntilDropped<S>> for Option<L> {
    fn save(&self) -> UntilDropped<S> {
        UntilDropped(self.as_ref().map(L::save))
    }

    fn load(&mut self, saved: UntilDropped<S>) -> Result<(), Damaged> {
        match (self.as_mut(), saved.0) {
            (Some(live), Some(saved)) => return live.load(saved),
            (None, Some(_)) => return Err(Damaged::new("the scenario has none")),
            (_, None) => *self = None,
        }
        Ok(())
    }
}

impl<L: Persist<S> + Default, S> Persist<Maybe<S>> for Option<L> {
    fn save(&self) -> Maybe<S> {
        Maybe(self.as_ref().map(L::save))
    }

    fn load(&mut self, saved: Maybe<S>) -> Result<(), Damaged> {
        *self = saved.0.map(restored).transpose()?;
        Ok(())
    }
}

impl<L: Persist<S>, S> Persist<Timed<S>> for (Time, L) {
    fn save(&self) -> Timed<S> {
        Timed(self.0, self.1.save())
    }

    fn load(&mut self, Timed(time, saved): Timed<S>) -> Result<(), Damaged> {
        self.0 = time;
        self.1.load(saved)
    }
}

/// For a field that older checkpoints lack.
impl<S> Default for Each<S> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Ord, S> Default for Keyed<K, S> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<S> Default for IfAny<S> {
    fn default() -> Self {
        Self(None)
    }
}
