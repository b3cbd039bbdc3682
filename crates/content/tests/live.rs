//! The index and the services across ranks, with threads for ranks.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::{io, thread};

use netlapse_content::live::{
    Command, Layout, Live, Look, Page, Query, Selection, Service, Transfer,
};
use netlapse_content::{
    BlockSize, Bytes, Cluster, Counting, Error, Group, Hash, HostId, Index, Memory, Result, Saved,
    Snapshot, SpreadWriter, Store, Table, parts, scan,
};
use netlapse_units::{Stream, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;

use common::{PAGE, THREADS, labels, page, pages};

struct Rank {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
    /// It dies in place of the exchange after these.
    exchanges_left: Mutex<usize>,
}

impl Cluster for Rank {
    type Error = Error;

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn trade<T: Serialize + DeserializeOwned>(&self, values: Vec<T>) -> Result<Vec<T>> {
        let lost = || Error::io("trade", io::Error::other("a rank has died"));
        let mut left = self.exchanges_left.lock().unwrap();
        *left = left.checked_sub(1).ok_or_else(lost)?;
        for (to, value) in self.to.iter().zip(values) {
            let _ = to.send(postcard::to_stdvec(&value).unwrap());
        }
        let receive = |from: &Receiver<Vec<u8>>| from.recv().map_err(|_| lost());
        let all = self.from.iter().map(receive);
        all.map(|it| Ok(postcard::from_bytes(&it?).unwrap()))
            .collect()
    }
}

fn on_ranks<T: Send>(size: usize, work: impl Fn(&Rank) -> T + Sync) -> Vec<T> {
    let mut ranks = Vec::from_iter((0..size).map(|rank| Rank {
        rank,
        to: Vec::new(),
        from: Vec::new(),
        exchanges_left: Mutex::new(usize::MAX),
    }));
    for (from, to) in (0..size).flat_map(|from| (0..size).map(move |to| (from, to))) {
        let (sender, receiver) = channel();
        ranks[from].to.push(sender);
        ranks[to].from.push(receiver);
    }
    thread::scope(|scope| {
        let work = &work;
        let threads = ranks.into_iter().map(|it| scope.spawn(move || work(&it)));
        let threads = Vec::from_iter(threads);
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// Pages by their labels, of which some are absent.
#[derive(Clone)]
struct Host {
    name: String,
    bytes: Bytes<'static>,
    labels: Vec<u64>,
    extents: Vec<Range<u64>>,
}

/// A page with this label is outside its host's extents.
const ABSENT: u64 = 1;

impl Host {
    fn new(id: HostId, labels: Vec<u64>) -> Self {
        let present = (0..).zip(&labels).filter(|it| *it.1 != ABSENT);
        Self {
            name: format!("h{id}"),
            bytes: Bytes::new(pages(&labels)),
            extents: present.map(|(at, _)| addresses(at)).collect(),
            labels,
        }
    }

    fn contents(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.labels.len() * PAGE];
        self.read_padded(0, &mut bytes).unwrap();
        bytes
    }

    fn distinct(&self) -> impl Iterator<Item = u64> {
        self.labels.iter().copied().filter(|&it| it > ABSENT)
    }
}

fn addresses(page: usize) -> Range<u64> {
    (page * PAGE) as u64..((page + 1) * PAGE) as u64
}

impl Memory for Host {
    fn size(&self) -> u64 {
        self.bytes.size()
    }

    fn extents(&self) -> &[Range<u64>] {
        &self.extents
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.bytes.read(address, buffer)
    }
}

fn hosts(random: &mut Stream, most: u64, kinds: u64) -> Vec<Host> {
    (0..7)
        .map(|id| Host::new(id, labels(random, most, kinds)))
        .collect()
}

/// Changes a fifth of the pages, and says which hold other bytes.
fn changed(random: &mut Stream, hosts: &[Host], kinds: u64) -> (Vec<Host>, Vec<Vec<Range<u64>>>) {
    let change = |(id, host): (_, &Host)| {
        let (mut labels, mut written) = (host.labels.clone(), Vec::new());
        for (at, label) in labels.iter_mut().enumerate().rev() {
            if random.below(5) == 0 {
                let old = std::mem::replace(label, random.below(kinds));
                written.extend((old != ABSENT && *label != ABSENT).then(|| addresses(at)));
            }
        }
        (Host::new(id, labels), written)
    };
    hosts.iter().enumerate().map(change).unzip()
}

fn own<'a>(rank: &Rank, hosts: &'a [Host]) -> impl Iterator<Item = (HostId, &'a Host)> + use<'a> {
    hosts
        .iter()
        .enumerate()
        .skip(rank.rank)
        .step_by(rank.size())
}

fn refresh(
    rank: &Rank,
    live: &mut Live,
    hosts: &[Host],
    written: &[Vec<Range<u64>>],
) -> Result<()> {
    let looks = own(rank, hosts).map(|(id, host)| Look {
        host: id,
        name: Some(&host.name),
        memory: host,
        written: written.get(id).map(Vec::as_slice),
    });
    live.refresh(rank, &Vec::from_iter(looks), THREADS)
}

fn indexed(rank: &Rank, hosts: &[Host]) -> Live {
    let mut live = Live::new(BlockSize::PAGE);
    refresh(rank, &mut live, hosts, &[]).unwrap();
    live
}

#[test]
fn queries_after_updates_equal_a_fresh_index_and_only_written_pages_are_hashed() {
    for seed in 0..8 {
        let mut random = Stream::new(seed, "live");
        let before = hosts(&mut random, 60, 40);
        let (after, written) = changed(&mut random, &before, 60);
        let (hash, k) = (Hash::of(&page(4)), NonZeroU64::new(3).unwrap());
        let query = |selection| Query {
            selection,
            copies: Some(k),
            page: Some(hash),
        };
        let some = Vec::from(["h1", "h2", "h5"].map(String::from));
        let results = on_ranks(1 + usize::try_from(seed).unwrap() % 4, |rank| {
            let mut live = indexed(rank, &before);
            let (name, members) = ("some".to_owned(), some.clone());
            live.groups = vec![Group { name, members }];
            let first = live.effort.pages_hashed;
            refresh(rank, &mut live, &after, &written).unwrap();
            let selections = [
                Selection::All,
                Selection::Hosts(some.clone()),
                Selection::Group("some".into()),
            ];
            let answers = selections.map(|it| live.answer(rank, &query(it)).unwrap());
            (answers, live.effort.pages_hashed - first)
        });

        let mut index = Index::default();
        for table in scan(&after, BlockSize::PAGE, THREADS).unwrap() {
            let host = index.add_host();
            index.update(host, table);
        }
        let [all, by_names, by_group] = results[0].0.clone().map(Option::unwrap);
        let subset = index.subset(&[1, 2, 5]);
        assert_eq!(all.sharing, index.all().sharing());
        assert_eq!(all.groups, [("some".to_owned(), subset.sharing())]);
        let each = (0..7).map(|id| (format!("h{id}"), index.host(id)));
        assert_eq!(all.hosts, Vec::from_iter(each));
        assert_eq!(
            all.copied,
            index.all().list_with_at_least(k, Counting::EveryCopy)
        );
        let places = index.places(hash).map(|it| (it.host, it.address));
        assert_eq!(all.places, Vec::from_iter(places));
        assert_eq!(by_names.sharing, subset.sharing());
        assert_eq!(
            by_names.copied,
            subset.list_with_at_least(k, Counting::EveryCopy)
        );
        assert_eq!(by_names, by_group);

        let pairs = (before.iter().zip(&after)).flat_map(|(a, b)| a.labels.iter().zip(&b.labels));
        let appeared = pairs
            .filter(|(a, b)| **a == ABSENT && **b != ABSENT)
            .count();
        let hashed: u64 = results.iter().map(|it| it.1).sum();
        assert_eq!(hashed, (appeared + written.concat().len()) as u64);
    }
}

/// Takes each page to the last rank.
#[derive(Default)]
struct Collector {
    last: usize,
    taken: Mutex<BTreeMap<Hash, Vec<u8>>>,
    tables: BTreeMap<HostId, Table>,
}

impl Service for Collector {
    fn takers(&self, _: &Page<'_>) -> Vec<usize> {
        vec![self.last]
    }

    fn collective(&self, hashes: &[Hash], bytes: &[u8]) -> Result<()> {
        for (hash, page) in hashes.iter().zip(bytes.chunks(PAGE)) {
            assert_eq!(Hash::of(page), *hash);
            let earlier = self.taken.lock().unwrap().insert(*hash, page.to_vec());
            assert!(earlier.is_none(), "a page came twice");
        }
        Ok(())
    }

    fn local(&mut self, host: HostId, _: u64, table: &Table) {
        self.tables.insert(host, table.clone());
    }
}

fn command<'a>(
    rank: &Rank,
    hosts: &'a [Host],
    serviced: &[HostId],
    is_current: bool,
) -> Command<'a> {
    Command {
        memories: own(rank, hosts).map(|(id, it)| (id, it as _)).collect(),
        serviced: (own(rank, hosts)
            .map(|it| it.0)
            .filter(|it| serviced.contains(it)))
        .collect(),
        is_current,
        threads: THREADS,
    }
}

#[test]
fn a_service_is_right_with_a_stale_index() {
    for seed in 0..12 {
        let mut random = Stream::new(seed, "stale");
        let before = hosts(&mut random, 80, 150);
        let after = match seed % 3 {
            0 => hosts(&mut random, 80, 150),
            _ => changed(&mut random, &before, 200).0,
        };
        let (size, serviced) = (1 + usize::try_from(seed).unwrap() % 4, [0, 1, 4]);
        let services = on_ranks(size, |rank| {
            let mut live = indexed(rank, &before);
            let mut service = Collector {
                last: size - 1,
                ..Collector::default()
            };
            let command = command(rank, &after, &serviced, false);
            command.run(rank, &mut live, &mut service).unwrap();
            service
        });
        let taken = services[size - 1].taken.lock().unwrap();
        for id in serviced {
            let mut rebuilt = vec![0; after[id].labels.len() * PAGE];
            for page in &services[id % size].tables[&id].pages {
                let at = usize::try_from(page.address).unwrap();
                rebuilt[at..][..PAGE].copy_from_slice(&taken[&page.hash]);
            }
            assert!(rebuilt == after[id].contents(), "seed {seed}, host {id}");
        }
    }
}

#[test]
fn a_broken_promise_is_an_error() {
    let [before, after] = [2, 4].map(|label| [Host::new(0, vec![label])]);
    let results = on_ranks(2, |rank| {
        let (mut live, mut service) = (indexed(rank, &before), Collector::default());
        command(rank, &after, &[0], true).run(rank, &mut live, &mut service)
    });
    let mut errors = results.iter().filter_map(|it| it.as_ref().err());
    assert!(errors.any(|it| it.to_string().contains("changed meanwhile")));
}

#[test]
fn a_transfer_sends_once_what_the_destination_lacks_also_from_stale_helpers() {
    let mut random = Stream::new(1, "transfer");
    let mut before = hosts(&mut random, 900, 2000);
    // Hosts 0, 3 and 6 go from rank 0 to rank 1. Rank 2 only helps.
    before[2] = Host::new(2, before[0].labels.clone());
    let mut after = before.clone();
    after[2] = changed(&mut random, &before, 3000).0.swap_remove(2);
    let results = on_ranks(3, |rank| {
        let mut live = indexed(rank, &before);
        let command = command(rank, &after, &[0, 3, 6], true);
        let leaving = Vec::from_iter(command.serviced.iter().map(|&it| (it, 1)));
        let layout = Layout::exchange(rank, &live, &leaving).unwrap();
        let blank = |(&id, it): (&HostId, &(u64, _))| (id, vec![0; usize::try_from(it.0).unwrap()]);
        let rebuilt = Mutex::new(BTreeMap::from_iter(layout.arrivals.iter().map(blank)));
        let write = |host, address, bytes: &[u8]| {
            let (mut all, at) = (rebuilt.lock().unwrap(), usize::try_from(address).unwrap());
            all.get_mut(&host).unwrap()[at..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        };
        let layout = &layout;
        let done = command.run(rank, &mut live, &mut Transfer { layout, write });
        (done.unwrap().pages_sent, rebuilt.into_inner().unwrap())
    });
    assert!(results[1].1 == BTreeMap::from([0, 3, 6].map(|id| (id, after[id].contents()))));
    let of = |ids: &[usize]| BTreeSet::from_iter(ids.iter().flat_map(|&id| after[id].distinct()));
    let lacking = of(&[0, 3, 6]).difference(&of(&[1, 4])).count();
    assert_eq!(results[0].0 + results[2].0, lacking as u64);
    assert!(results[0].0 > 0 && results[1].0 == 0 && results[2].0 > 0);
}

/// Saves each of the `states` under `top`, with a blob on each rank. The last rank dies after so many
/// `exchanges` of the last save.
fn save(
    top: &Path,
    (size, copies): (usize, usize),
    states: &[Vec<Host>],
    exchanges: usize,
) -> Result<Vec<Saved>> {
    let (folder, store) = (top.join("checkpoints"), top.join("store"));
    let mut results = on_ranks(size, |rank| {
        let mut writer = match NonZeroUsize::new(copies) {
            Some(copies) => SpreadWriter::in_parts(rank, &folder, &store, copies)?,
            None => SpreadWriter::create(&folder, rank.rank)?,
        };
        let (mut live, mut saved) = (Live::new(BlockSize::PAGE), Vec::new());
        for (seconds, hosts) in (1..).zip(states) {
            refresh(rank, &mut live, hosts, &[])?;
            if saved.len() + 1 == states.len() && rank.rank + 1 == size {
                *rank.exchanges_left.lock().unwrap() = exchanges;
            }
            let mut snapshot = Snapshot::new(Time::from_secs(seconds));
            own(rank, hosts).for_each(|(_, host)| snapshot.host(&host.name, host));
            snapshot.blob(
                format!("b{}", rank.rank),
                Bytes::new(b"the same".as_slice()),
            );
            let position = |name: &str| name[1..].parse().unwrap();
            saved.push(writer.save(rank, &mut live, &snapshot, position, THREADS)?);
        }
        Ok(saved)
    });
    results.swap_remove(0)
}

/// Returns how many checkpoints there are.
fn check(folder: &Path, states: &[Vec<Host>]) -> Result<usize> {
    let store = Store::open(folder, None)?;
    store.verify(THREADS)?;
    for (checkpoint, hosts) in store.checkpoints().zip(states) {
        let checkpoint = checkpoint?;
        let read = checkpoint.read(&Vec::from_iter(checkpoint.hosts()), THREADS)?;
        assert!(read == Vec::from_iter(hosts.iter().map(Host::contents)));
        assert_eq!(checkpoint.read_blob("b1", THREADS)?, b"the same");
        let distinct = BTreeSet::from_iter(hosts.iter().flat_map(Host::distinct)).len();
        assert_eq!(
            checkpoint.sharing(checkpoint.hosts()).distinct,
            distinct as u64
        );
    }
    Ok(store.times().count())
}

fn two_states(most: u64) -> [Vec<Host>; 2] {
    let mut random = Stream::new(most, "states");
    let first = hosts(&mut random, most, 2 * most);
    let second = changed(&mut random, &first, 4 * most).0;
    [first, second]
}

#[test]
fn a_store_in_parts_bears_the_loss_of_one_fewer_than_its_copies() {
    let states = two_states(200);
    for (size, copies) in [(3, 0), (2, 1), (3, 2), (4, 3)] {
        let top = tempfile::tempdir().unwrap();
        let saved = save(top.path(), (size, copies), &states, usize::MAX).unwrap();
        let all = BTreeSet::from_iter(states.iter().flatten().flat_map(Host::distinct));
        assert_eq!(
            saved[0].new_pages + saved[1].new_pages,
            all.len() as u64 + 1
        );
        let (folder, store) = (top.path().join("checkpoints"), top.path().join("store"));
        assert_eq!(check(&folder, &states).unwrap(), 2);
        for set in (1..(1_usize << size) - 1).filter(|_| copies > 0) {
            let lost = Vec::from_iter((0..size).filter(|rank| set >> rank & 1 == 1));
            let places = |&rank: &usize| {
                (
                    parts::folder_of(&store, rank),
                    top.path().join(rank.to_string()),
                )
            };
            (lost.iter().map(places)).for_each(|(own, aside)| fs::rename(own, aside).unwrap());
            match check(&store, &states) {
                Ok(count) => assert!(count == 2 && lost.len() < copies),
                Err(Error::TooFewParts { missing, .. }) => {
                    assert!(missing == lost && lost.len() >= copies)
                }
                Err(other) => panic!("{other}"),
            }
            (lost.iter().map(places)).for_each(|(own, aside)| fs::rename(aside, own).unwrap());
        }
    }
}

#[test]
fn copies_that_exist_anyway_count() {
    let states = two_states(300);
    let top = tempfile::tempdir().unwrap();
    let saved = save(top.path(), (3, 2), &states[..1], usize::MAX).unwrap();
    let mut ranks = BTreeMap::<_, BTreeSet<_>>::new();
    for (id, host) in states[0].iter().enumerate() {
        for label in host.distinct() {
            ranks.entry(label).or_default().insert(id % 3);
        }
    }
    let lonely = ranks.values().filter(|it| it.len() == 1).count();
    assert!(0 < lonely && lonely < ranks.len());
    assert_eq!(saved[0].pages_sent, lonely as u64);
}

#[test]
fn a_rank_that_dies_at_any_exchange_of_a_save_leaves_a_whole_checkpoint() {
    let (states, mut counts) = (two_states(8), Vec::new());
    for exchanges in 0.. {
        let top = tempfile::tempdir().unwrap();
        let saved = save(top.path(), (3, 1), &states, exchanges);
        counts.push(check(&top.path().join("checkpoints"), &states).unwrap());
        if saved.is_ok() {
            break;
        }
    }
    assert!(counts.is_sorted() && counts[0] == 1 && counts[counts.len() - 2] == 2);
}

#[test]
fn drafts_count_once_any_part_is_finished_and_other_runs_parts_never() {
    let (states, [top, other]) = (
        two_states(20),
        [(); 2].map(|()| tempfile::tempdir().unwrap()),
    );
    save(top.path(), (2, 1), &states, usize::MAX).unwrap();
    save(other.path(), (2, 1), &states, usize::MAX).unwrap();
    let file = |top: &Path, number, rank| {
        top.join(format!("store/rank{rank}/00000{number}.rank{rank}.part"))
    };
    let folder = top.path().join("checkpoints");
    for (rank, count) in [(1, 2), (0, 1)] {
        let part = file(top.path(), 2, rank);
        fs::rename(&part, part.with_extension("draft")).unwrap();
        assert_eq!(check(&folder, &states).unwrap(), count);
    }
    fs::write(file(top.path(), 1, 1), "junk").unwrap();
    let error = check(&folder, &states).unwrap_err().to_string();
    assert!(
        error.contains("needs 2 of its 2, and lacks that of rank 1 (") && error.contains("damaged")
    );
    fs::copy(file(other.path(), 1, 1), file(top.path(), 1, 1)).unwrap();
    assert!(matches!(check(&folder, &states), Err(Error::Foreign(_))));
    let again = save(top.path(), (2, 1), &states, usize::MAX);
    assert!(matches!(again, Err(Error::Occupied(_))));
}
