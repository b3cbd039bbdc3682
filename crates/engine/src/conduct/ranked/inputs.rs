//! Ends a run in which a host has learned from its machine what it would not have on rank 0.

use netlapse_content::Cluster;
use netlapse_inputs::{Manifest, list};
use netlapse_outcome::Ending;
use serde_bytes::ByteBuf;

use super::peers::Peers;

impl Peers<'_> {
    /// Leaves rank 0 with the inputs of all ranks. All ranks call this.
    pub(super) fn compare_inputs(&self) -> Result<(), Ending> {
        self.recorder.audit(&|| false)?;
        let own = (self.team.rank() > 0).then(|| self.recorder.manifest().encode());
        for (rank, bytes) in self
            .team
            .gather(own.map(ByteBuf::from))?
            .into_iter()
            .enumerate()
        {
            let Some(bytes) = bytes else { continue };
            let theirs = Manifest::decode(&bytes).map_err(Ending::Failed)?;
            let conflicts = self.recorder.absorb(theirs);
            if !conflicts.is_empty() {
                return Err(Ending::Refused(format!(
                    "rank {rank}: its files differ from rank 0's (first its own, then rank 0's):\n  {}",
                    list(conflicts, "\n  ")
                )));
            }
        }
        Ok(())
    }
}
