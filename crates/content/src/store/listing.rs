//! One rank's share of a manifest. It names pages by hash, since only a whole store numbers them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::PageNumber;
use super::manifest::{Group, Image, Manifest, Runs};
use crate::{Hash, PAGE, Table, to_usize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Listing {
    /// The runs of its images count through these.
    hashes: Vec<Hash>,
    /// Each with its position among the hosts of all ranks.
    pub hosts: Vec<(usize, Image)>,
    pub blobs: Vec<Image>,
    pub groups: Vec<Group>,
    #[serde(skip)]
    numbers: FxHashMap<Hash, PageNumber>,
}

impl Listing {
    /// An image for its `hosts` or its `blobs`.
    pub fn image(&mut self, name: &str, size: u64, table: &Table) -> Image {
        let mut runs = Runs::default();
        for page in &table.pages {
            let number = self.numbers.entry(page.hash).or_insert_with(|| {
                self.hashes.push(page.hash);
                self.hashes.len() as u64 - 1
            });
            runs.push(page.address, *number);
        }
        Image {
            name: name.to_owned(),
            size,
            zero_pages: table.zero_pages,
            runs,
        }
    }

    /// Those that are not all zeros.
    pub fn pages(&self) -> u64 {
        let images = self.hosts.iter().map(|it| &it.1).chain(&self.blobs);
        images.flat_map(|it| &it.runs.0).map(|run| run.count).sum()
    }

    /// The manifest of all ranks' listings. `None` if a page has no number.
    pub fn join(all: Vec<Self>, number: impl Fn(&Hash) -> Option<PageNumber>) -> Option<Manifest> {
        let (mut hosts, mut blobs, mut groups) = (Vec::new(), Vec::new(), Vec::new());
        for mut listing in all {
            let numbers: Vec<_> = listing.hashes.iter().map(&number).collect::<Option<_>>()?;
            let images = listing.hosts.iter_mut().map(|it| &mut it.1);
            for image in images.chain(&mut listing.blobs) {
                for run in std::mem::take(&mut image.runs.0) {
                    let numbers = numbers.get(to_usize(run.first)..to_usize(run.numbers().end))?;
                    let pages = run.addresses().step_by(to_usize(PAGE)).zip(numbers);
                    pages.for_each(|(address, &number)| image.runs.push(address, number));
                }
            }
            hosts.extend(listing.hosts);
            blobs.extend(listing.blobs);
            groups.extend(listing.groups);
        }
        hosts.sort_by_key(|(position, _)| *position);
        Some(Manifest {
            hosts: hosts.into_iter().map(|(_, image)| image).collect(),
            blobs,
            groups,
        })
    }
}
