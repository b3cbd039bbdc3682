//! Ends a run in which a host has learned from its machine what it would not have on rank 0.

use netlapse_content::Cluster;
use netlapse_inputs::{Manifest, list};
use netlapse_outcome::Ending;
use serde_bytes::ByteBuf;

use super::peers::Peers;

impl Peers<'_> {
    /// Leaves rank 0 with the inputs of all ranks. All ranks call this.
    pub(super) fn compare_inputs(&self) -> Result<(), Ending> {
        match self.trade_inputs(|to| to == 0 && self.team.rank() > 0)? {
            Some((rank, conflicts)) => Err(Ending::Refused(format!(
                "rank {rank}: its files differ from rank 0's (first its own, then rank 0's):\n  {conflicts}"
            ))),
            None => Ok(()),
        }
    }

    /// Gives some ranks this one's inputs, and takes on those that it gets. Returns the first rank
    /// whose inputs conflict with this machine, and how. All ranks call this.
    pub(super) fn trade_inputs(
        &self,
        gets: impl Fn(usize) -> bool,
    ) -> Result<Option<(usize, String)>, Ending> {
        self.recorder.audit(&|| false)?;
        let own = |to| gets(to).then(|| ByteBuf::from(self.recorder.manifest().encode()));
        let all = self.team.trade((0..self.team.size()).map(own).collect())?;
        for (rank, bytes) in all.into_iter().enumerate() {
            let Some(bytes) = bytes else { continue };
            let theirs = Manifest::decode(&bytes).map_err(Ending::Failed)?;
            let conflicts = self.recorder.absorb(theirs);
            if !conflicts.is_empty() {
                return Ok(Some((rank, list(conflicts, "\n  "))));
            }
        }
        Ok(None)
    }
}
