//! `netlapse advise`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use netlapse_report::text::{bytes, count, number, seconds, table};
use netlapse_session::advise::{Advice, Choice, Settings};
use netlapse_units::{Rate, Span};

use crate::exit::{Failure, Status};
use crate::terminal::print;

#[derive(Debug, Args)]
pub struct Arguments {
    /// The output folder of a run
    dir: PathBuf,
    /// A CSV file of machine types: name, cores, memory, and price an hour
    #[arg(long, value_name = "FILE")]
    machines: PathBuf,
    /// The most machines to think of
    #[arg(long, value_name = "N", default_value = "64", value_parser = most)]
    most: NonZeroUsize,
    /// The time that a message takes between two of them
    #[arg(long, value_name = "T", default_value = "50us")]
    latency: Span,
    /// The rate of each one's network card
    #[arg(long, value_name = "RATE", default_value = "10Gbit")]
    rate: Rate,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn most(text: &str) -> Result<NonZeroUsize, &'static str> {
    let most = text
        .parse()
        .ok()
        .filter(|it: &NonZeroUsize| it.get() <= 1024);
    most.ok_or("expected a number from 1 to 1024")
}

pub fn advise(flags: Arguments) -> Result<Status, Failure> {
    let advice = netlapse_session::advise::advise(&Settings {
        run: flags.dir,
        machines: flags.machines,
        most: flags.most,
        latency: flags.latency,
        rate: flags.rate,
    })?;
    print(&match flags.json {
        true => serde_json::to_string_pretty(&advice).expect("it is plain data") + "\n",
        false => describe(&advice),
    })?;
    Ok(Status::Success)
}

fn describe(advice: &Advice) -> String {
    let basis = &advice.measured;
    let mut text = format!(
        "measured: {} on {} with {}, in {} of memory\n\n{}",
        seconds(basis.wall_seconds),
        count(basis.ranks, "rank", "ranks"),
        count(basis.workers, "worker", "workers"),
        bytes(basis.memory_bytes),
        choices(advice.choices.iter()),
    );
    if !advice.too_small.is_empty() {
        text += &format!("too little memory: {}\n", advice.too_small.join(", "));
    }
    let mut best = Vec::from_iter(advice.choices.iter().filter(|it| it.best));
    best.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    text += "\nnothing beats these on both time and cost:\n\n";
    text += &choices(best.into_iter());
    if advice.choices.iter().any(|it| it.estimate) {
        let cpus = count(basis.cpus, "CPU", "CPUs");
        text += &format!("\nan estimate goes beyond the {cpus} that the run was measured on\n");
    }
    text
}

fn choices<'a>(all: impl Iterator<Item = &'a Choice>) -> String {
    let mut rows = vec![["type", "count", "cores", "time", "cost", ""].map(String::from)];
    rows.extend(all.map(|it| {
        [
            it.name.clone(),
            it.count.to_string(),
            (it.count * it.cores).to_string(),
            seconds(it.seconds),
            number(it.cost),
            if it.estimate { "estimate" } else { "" }.to_owned(),
        ]
    }));
    table(&rows, &[1, 2, 3, 4])
}
