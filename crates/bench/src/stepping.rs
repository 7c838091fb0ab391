use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use tallow_core::{EnvSpec, Seed};

use crate::measure::{Measurement, calls_per_second};

/// Environment steps under random actions.
#[derive(Deserialize)]
pub struct Stepping {
    pub env: String,
    pub lanes: usize,
}

impl Stepping {
    pub fn measure(&self) -> Result<Measurement> {
        let mut env = tallow_envs::make(&EnvSpec::named(&self.env), self.lanes, tallow::Pool::cores())?;
        let (space, mut rng) = (env.spaces().action.clone(), Seed(0).rng());
        let mut actions = vec![0.0; self.lanes * space.width()];
        let calls = calls_per_second(Duration::from_secs(2), || {
            space.draw(&mut rng, &mut actions);
            space.scale_from_unit(&mut actions);
            std::hint::black_box(env.step(&actions)?);
            Ok(())
        })?;
        Ok(Measurement { rate: calls * self.lanes as f64, ..Measurement::default() })
    }
}
