//! Refuses ranks on which a host would not do what it does on rank 0. Their files are compared
//! later, as guests come to use them.

use netlapse_outcome::Ending;
use netlapse_scenario::Scenario;

use crate::inputs::features;
use crate::options::Options;
use crate::save::encode_scenario;
use crate::team::Team;

/// All ranks call this. `kernel` names the guest kernel's build. It acts as if the CPU had none of
/// the features in `lacking`.
pub fn check_likeness(
    team: &Team,
    scenario: &Scenario,
    options: &Options,
    kernel: &str,
    lacking: &[String],
) -> Result<(), Ending> {
    let encoded = encode_scenario(scenario).map_err(Ending::Failed)?;
    let agent = short(blake3::hash(netlapse_agent_image::PROGRAM));
    let release = format!("{} with agent {agent}", env!("CARGO_PKG_VERSION"));
    let folder = scenario.folder.display();
    let own = [
        ("netlapse", release),
        ("guest kernel", kernel.to_owned()),
        (
            "scenario",
            format!("{} in {folder}", short(blake3::hash(&encoded))),
        ),
        ("command line", shared_flags(options)),
    ];
    let first = team.follow(own.clone().map(|(_, value)| value))?;
    for ((what, own), first) in own.iter().zip(&first) {
        compare(what, own, first)?;
    }

    let own = features(lacking);
    let first = team.follow(own.clone())?;
    let unlike: Vec<_> = own.symmetric_difference(&first).cloned().collect();
    if !unlike.is_empty() {
        return Err(Ending::Refused(format!(
            "its CPU differs from rank 0's: only one of them has {}",
            unlike.join(", ")
        )));
    }
    Ok(())
}

/// Those that all ranks must act on together.
fn shared_flags(options: &Options) -> String {
    let (at, every) = (&options.checkpoints.at, options.checkpoints.every);
    let mut flags = Vec::from_iter(options.pcap.then(|| "--pcap".to_owned()));
    flags.extend((options.watch_memory).map(|span| format!("--watch-memory {span}")));
    flags.extend(at.iter().map(|time| format!("--checkpoint-at {time}")));
    flags.extend(every.map(|span| format!("--checkpoint-every {span}")));
    flags.extend(options.pace.map(|it| format!("--pace {}", it.ratio())));
    format!("`{}`", flags.join(" "))
}

fn compare(what: &str, own: &str, first: &str) -> Result<(), Ending> {
    if own == first {
        return Ok(());
    }
    Err(Ending::Refused(format!(
        "its {what} differs from rank 0's: it has {own}, and rank 0 has {first}"
    )))
}

fn short(hash: blake3::Hash) -> String {
    hash.to_hex()[..12].to_owned()
}
