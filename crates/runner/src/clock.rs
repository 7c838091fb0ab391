use std::time::Instant;

/// A stopwatch.
#[derive(Default)]
pub struct Clock {
    seconds: f64,
    running_since: Option<Instant>,
}

impl Clock {
    /// A stopped clock that shows `seconds`.
    pub fn at(seconds: f64) -> Self {
        Self { seconds, running_since: None }
    }

    pub fn seconds(&self) -> f64 {
        self.seconds + self.running_since.map_or(0.0, |start| start.elapsed().as_secs_f64())
    }

    #[inline]
    pub fn start(&mut self) {
        self.running_since.get_or_insert_with(Instant::now);
    }

    pub fn stop(&mut self) {
        *self = Self::at(self.seconds());
    }
}
