//! What `netlapse memory` found. This is also its JSON.

use netlapse_content::{Copies, Hash, Sharing};
use serde::Serialize;

/// The lists describe the last sample.
#[derive(Debug, Serialize)]
pub struct Report {
    pub format: u32,
    pub block_size: u64,
    #[serde(flatten)]
    pub last: Sample,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store_bytes: Option<u64>,
    pub hosts: Vec<Named>,
    pub groups: Vec<Named>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copied: Option<Vec<Copied>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub places: Option<Vec<Location>>,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Sample {
    pub seconds: f64,
    pub host_count: u64,
    #[serde(flatten)]
    pub totals: Totals,
    /// Since the sample before, if there is one.
    pub changed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_least: Option<AtLeast>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<Copied>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Totals {
    pub pages: u64,
    pub distinct_within_hosts: u64,
    pub distinct: u64,
    pub zero_pages: u64,
    pub ratio_overall: f64,
    pub ratio_within_hosts: f64,
    pub ratio_across_hosts: f64,
}

#[derive(Debug, Serialize)]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub totals: Totals,
}

/// How many distinct pages have at least `k` copies, and how many are on at least `k` hosts.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct AtLeast {
    pub k: u64,
    pub copies: u64,
    pub hosts: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Copied {
    pub hash: String,
    pub copies: u64,
    pub hosts: u64,
}

#[derive(Debug, Serialize)]
pub struct Location {
    pub host: String,
    pub address: u64,
}

impl Named {
    pub fn new(name: &str, sharing: Sharing) -> Self {
        Self {
            name: name.to_owned(),
            totals: sharing.into(),
        }
    }
}

impl From<(Hash, Copies)> for Copied {
    fn from((hash, Copies { copies, hosts }): (Hash, Copies)) -> Self {
        Self {
            hash: hash.to_string(),
            copies,
            hosts,
        }
    }
}

impl From<Sharing> for Totals {
    fn from(sharing: Sharing) -> Self {
        Self {
            pages: sharing.pages,
            distinct_within_hosts: sharing.distinct_within_hosts,
            distinct: sharing.distinct,
            zero_pages: sharing.zero_pages,
            ratio_overall: sharing.overall(),
            ratio_within_hosts: sharing.within_hosts(),
            ratio_across_hosts: sharing.across_hosts(),
        }
    }
}
