//! Memory that the coordinator itself holds.

use std::sync::Arc;

use datafusion::common::{Result, human_readable_size, resources_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

use super::{Coordinator, spill_blocks};

/// Counts in the session's pool while it lasts.
#[derive(Debug)]
pub(crate) struct Holding(MemoryReservation, Arc<dyn MemoryPool>);

impl Coordinator {
    pub fn holding(&self) -> Holding {
        let pool = self.runtime().memory_pool.clone();
        Holding(MemoryConsumer::new("pknn coordinator").register(&pool), pool)
    }
}

impl Holding {
    /// `refusal` makes the message from the size.
    pub fn resize(&self, bytes: usize, refusal: impl FnOnce(String) -> String) -> Result<()> {
        if self.0.try_resize(bytes).is_ok() {
            return Ok(());
        }
        // A host's pool does not make room by itself.
        spill_blocks(&*self.1, bytes)?;
        self.0
            .try_resize(bytes)
            .map_err(|_| resources_datafusion_err!("{}", refusal(human_readable_size(bytes))))
    }
}
