//! Cuts what hosts write to their journals into lines.

use netlapse_agent::Journal;

use super::fault::Fault;

const LONGEST_LINE: usize = 16 << 20;

/// The lines that `bytes` finish, each without its ending. `unfinished` keeps the rest.
pub fn lines(
    journal: Journal,
    unfinished: &mut Vec<u8>,
    bytes: &[u8],
) -> Result<Vec<Vec<u8>>, Fault> {
    let mut lines = Vec::new();
    for part in bytes.split_inclusive(|&byte| byte == b'\n') {
        unfinished.extend_from_slice(part);
        if unfinished.len() > LONGEST_LINE {
            let why = format!("a line of its {} is longer than 16 MiB", name(journal));
            return Err(Fault::new(why).blaming_scenario(true));
        } else if unfinished.pop_if(|last| *last == b'\n').is_some() {
            lines.push(std::mem::take(unfinished));
        }
    }
    Ok(lines)
}

fn name(journal: Journal) -> String {
    format!("{journal:?}").to_lowercase()
}
