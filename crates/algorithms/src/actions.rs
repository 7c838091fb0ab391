use tallow_core::{Error, Result, Space, Steps};

/// Each lane's latest action, as the algorithm knows it and as the environment got it.
pub struct Actions {
    /// Indices, or values on a scale of ±1 that are not yet clipped.
    pub own: Vec<f32>,
    sent: Vec<f32>,
}

impl Actions {
    pub fn new(space: &Space, lanes: usize) -> Self {
        Self { own: vec![0.0; lanes * space.width()], sent: Vec::new() }
    }

    /// Writes the actions in the environment's units.
    pub fn send(&mut self, space: &Space, actions: &mut [f32]) {
        actions.copy_from_slice(&self.own);
        space.scale_from_unit(actions);
        actions[..].clone_into(&mut self.sent);
    }

    /// The steps that those actions led to, with the algorithm's own form of them.
    pub fn restate<'a>(&'a self, steps: &Steps<'a>) -> Result<Steps<'a>> {
        if steps.action != self.sent {
            return Err(Error::Input("`learn` needs the steps of the actions that `explore` last wrote".into()));
        }
        let mut own = *steps;
        own.action = &self.own;
        Ok(own)
    }
}
