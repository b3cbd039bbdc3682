//! Writes the network's tables of samples, each to its file, as far as their limit allows.

use std::collections::BTreeMap;
use std::io;

use netlapse_net::{Network, Plan, Sample, Table};
use netlapse_scenario::Scenario;
use netlapse_units::Size;

use super::contract::Sampled;
use super::spool::{FileId, Spool};

/// What the rows of one budget may take together, if `output_limit` is not less.
const MOST_BYTES: Size = Size::from_bytes(256 << 20);

struct File {
    id: FileId,
    table: Table,
    /// Its position among [`Plan::tables`].
    number: usize,
    /// The text of the last sample.
    rows: Vec<u8>,
}

pub struct Samples {
    budgets: BTreeMap<&'static str, Vec<File>>,
    limit: u64,
}

impl Samples {
    pub fn start(spool: &mut Spool, scenario: &Scenario, plan: &Plan) -> io::Result<Self> {
        let mut budgets = BTreeMap::<_, Vec<_>>::new();
        for (number, table) in plan.tables(scenario).into_iter().enumerate() {
            let id = spool.add(table.file.into());
            spool.append(id, &table.header())?;
            budgets.entry(table.budget).or_default().push(File {
                id,
                table,
                number,
                rows: Vec::new(),
            });
        }
        let limit = MOST_BYTES.min(scenario.output_limit).bytes();
        Ok(Self { budgets, limit })
    }

    /// Writes the intervals that are over, and with `is_end` the last one too.
    #[inline]
    pub fn take_from(
        &mut self,
        network: &mut Network,
        spool: &mut Spool,
        sampled: &mut Sampled,
        is_end: bool,
    ) -> io::Result<()> {
        while let Some(sample) = network.take_sample(is_end) {
            for (&budget, files) in &mut self.budgets {
                let progress = sampled.entry(budget.to_owned()).or_default();
                if progress.stopped.is_some() {
                    continue;
                }
                progress.written += files.iter_mut().map(|it| it.fill(&sample)).sum::<u64>();
                if progress.written > self.limit {
                    progress.stopped = Some(sample.start);
                    network.stop_sampling(|it| it == budget);
                    continue;
                }
                for file in files.iter().filter(|it| !it.rows.is_empty()) {
                    spool.append(file.id, &file.rows)?;
                }
            }
        }
        Ok(())
    }
}

impl File {
    /// Returns the size of the rows.
    fn fill(&mut self, sample: &Sample) -> u64 {
        self.rows.clear();
        (self.table).write(sample, &sample.tables[self.number], &mut self.rows);
        self.rows.len() as u64
    }
}
