//! Learns what a shell and other tools need, by running them in a guest.

use std::collections::BTreeSet;

use netlapse_engine::{Ending, Options, features};
use netlapse_inputs::pack::Pack;
use netlapse_inputs::{Manifest, list};
use netlapse_scenario::Scenario;
use serde_json::{Map, json};

use crate::context::Context;
use crate::folder;
use crate::start::Start;
use crate::status::{Failure, Status};

/// The least with which `netlapse shell` is of any use. An image need not have these.
const ALWAYS: &str = "ls -dl /; cat /dev/null";

/// How a shell says that it cannot run a command.
const NOT_RUN: [u8; 2] = [126, 127];

/// Adds what each of the `commands` reads, on each of the scenario's roots.
pub fn add_tools(
    inputs: &mut Manifest,
    scenario: &Scenario,
    commands: &[String],
    context: &Context<'_>,
) -> Result<(), Failure> {
    if let Some(pack) = &inputs.origin.pack {
        if !commands.is_empty() {
            return Err(Status::Usage.because("it ran from a pack, to which --with cannot add"));
        }
        let pack = Pack::unpacked(pack.path()).map_err(|why| Status::Machine.because(why))?;
        inputs.absorb(pack.manifest);
        return Ok(());
    }
    let origin = Start::new(probe(scenario, commands)?)?.origin;
    let scratch = folder::make_scratch(&std::env::temp_dir());
    let scratch =
        scratch.map_err(|why| Status::Machine.because(format!("no temporary folder: {why}")))?;
    let mut options = Options {
        out: scratch.clone(),
        kernel: inputs.origin.kernel.clone().into(),
        lacking: features(&[])
            .difference(&inputs.cpu.features)
            .cloned()
            .collect(),
        ..Options::default()
    };
    let found = match options.kernel.is_file() {
        true => Ok(()),
        false => origin.add_kernel(&mut options, context),
    };
    let outcome = found.and_then(|()| Ok(origin.execute(&options, context.control, None)?));
    // What cannot be removed is only clutter.
    let _ = folder::remove(&scratch);
    let outcome = outcome?;
    if !matches!(outcome.ending, Ending::Finished | Ending::Until) {
        return Err(outcome.ending.into());
    }
    for (index, command) in commands.iter().enumerate() {
        let mut runs = outcome
            .processes
            .iter()
            .filter(|it| it.name == format!("with{index}"));
        if !runs.any(|it| it.started.is_some() && !it.exit.is_some_and(|it| NOT_RUN.contains(&it)))
        {
            return Err(Status::Usage.because(format!("no host can run `{command}`")));
        }
    }
    let Some(tools) = outcome.inputs else {
        return Ok(());
    };
    // Where only names differ, the run's own answers stand.
    let conflicts = inputs.conflicts(&tools).into_iter();
    let conflicts = Vec::from_iter(conflicts.filter(|it| tools.files.contains_key(&it.path)));
    if !conflicts.is_empty() {
        let files = list(conflicts, "\n  ");
        return Err(
            Status::Machine.because(format!("files have changed since the run:\n  {files}"))
        );
    }
    inputs.absorb(tools);
    Ok(())
}

/// Its roots come in the scenario's order, so that guests know them by the same paths.
fn probe(scenario: &Scenario, commands: &[String]) -> Result<Scenario, Failure> {
    let process =
        |name: String, command: &str| json!({"name": name, "cmd": ["/bin/sh", "-c", command]});
    let mut run = vec![process("always".to_owned(), ALWAYS)];
    run.extend(
        (0..)
            .zip(commands)
            .map(|(index, it)| process(format!("with{index}"), it)),
    );
    let (mut hosts, mut seen) = (Map::new(), BTreeSet::new());
    for (_, _, host) in scenario
        .hosts()
        .filter(|it| seen.insert(it.2.image.as_ref().map(|it| it.root())))
    {
        let mut settings = json!({"run": run, "memory": host.memory.to_string()});
        if let Some(source) = host.image.as_ref().map(|it| &it.source) {
            settings["image"] = json!({"path": source.path, "limit": source.limit.to_string()});
            if let Some(name) = &source.name {
                settings["image"]["name"] = json!(name);
            }
        }
        hosts.insert(format!("host{:06}", hosts.len()), settings);
    }
    let text = json!({"until": "60s", "hosts": hosts}).to_string();
    let path = scenario.folder.join("--with");
    Ok(netlapse_scenario::parse(&text, &path, &Default::default())?)
}
