use bytesize::ByteSize;
use tallow_core::{Error, Result, Space};
use tallow_models::{Architecture, Layer, Recurrent};

/// An estimate of a run's memory, which refuses a total that the machine cannot hold.
#[derive(Debug)]
pub struct Memory {
    obs_units: f64,
    /// Whether a network reads observations as bytes.
    reads_bytes: bool,
    batch_rows: usize,
    bytes: f64,
}

impl Memory {
    pub fn new(obs: &Space, lanes: usize) -> Self {
        Self {
            obs_units: obs.units() as f64,
            reads_bytes: obs.widths().pixels == obs.units() && obs.inputs().len() == 1,
            batch_rows: lanes,
            bytes: 0.0,
        }
    }

    /// Notes that networks will see `rows` observations at once, as `cause` decides.
    pub fn reserve_batch(&mut self, cause: &str, rows: usize) -> Result<()> {
        self.batch_rows = self.batch_rows.max(rows);
        let value_bytes = if self.reads_bytes { 1.0 } else { 4.0 };
        self.reserve(cause, 4.0 * rows as f64 * (value_bytes * self.obs_units + 16.0))
    }

    /// Notes how observations are stacked, and whether they are standardised, which makes pixels floats.
    pub fn plan_input(&mut self, frame_stack: usize, normalize: bool) {
        self.obs_units *= frame_stack as f64;
        self.reads_bytes &= !normalize;
    }

    pub fn reserve_network(&mut self, architecture: &Architecture) -> Result<()> {
        let sum = |size: fn(&Layer) -> usize| architecture.layers().map(|layer| size(layer) as f64).sum::<f64>();
        // A recurrent layer keeps its gates too, and each row carries its states.
        let states = 5.0 * architecture.memory().map_or(0, Recurrent::side) as f64;
        // Weights come with a gradient, two moments, a target and saved copies; outputs with gradients and spares.
        let floats = 8.0 * sum(Layer::parameters) + 3.0 * self.batch_rows as f64 * (sum(Layer::outputs) + states);
        self.reserve("`net_arch` and the batch size", 4.0 * floats)
    }

    /// Adds `bytes`, which reducing `cause` would save.
    pub fn reserve(&mut self, cause: &str, bytes: f64) -> Result<()> {
        self.bytes += bytes;
        // On a platform that sysinfo does not know, nothing is refused.
        let limit = sysinfo::System::new().map_or(u64::MAX, |mut system| {
            system.refresh_memory();
            system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory())
        });
        if self.bytes <= limit as f64 {
            return Ok(());
        }
        let [needed, limit] = [self.bytes as u64, limit].map(ByteSize);
        Err(Error::Setting(format!(
            "this run needs about {needed} of memory, but the machine has {limit}; reduce {cause}"
        )))
    }
}
