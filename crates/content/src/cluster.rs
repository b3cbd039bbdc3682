//! The processes among which an index is partitioned.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// Ranks that work together. All make the same calls in the same order.
pub trait Cluster {
    type Error: From<Error>;

    fn rank(&self) -> usize;
    fn size(&self) -> usize;

    /// Gives each rank, this one included, its value, and returns what each had for this one.
    fn trade<T: Serialize + DeserializeOwned>(&self, values: Vec<T>)
    -> Result<Vec<T>, Self::Error>;

    /// Gives the first rank everyone's value, and the others none.
    fn gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<Vec<T>, Self::Error> {
        let mut values: Vec<_> = (0..self.size()).map(|_| None).collect();
        values[0] = Some(value);
        Ok(self.trade(values)?.into_iter().flatten().collect())
    }

    /// Gives every rank everyone's value.
    fn share<T>(&self, value: T) -> Result<Vec<T>, Self::Error>
    where
        T: Clone + Serialize + DeserializeOwned,
    {
        self.trade(vec![value; self.size()])
    }
}

/// The cluster of one process.
#[derive(Debug, Clone, Copy)]
pub struct Alone;

impl Cluster for Alone {
    type Error = Error;

    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn trade<T: Serialize + DeserializeOwned>(&self, values: Vec<T>) -> Result<Vec<T>, Error> {
        Ok(values)
    }
}

/// An empty value for each rank.
pub(crate) fn blanks<T: Default>(cluster: &impl Cluster) -> Vec<T> {
    (0..cluster.size()).map(|_| T::default()).collect()
}
