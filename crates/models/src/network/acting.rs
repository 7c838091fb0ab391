//! A network behind a policy.

use tallow_core::{Error, Obs, Result as CoreResult};
use tallow_kernels::{Input, Mode, Tape};
use tallow_policy::{Architecture, Frozen, Infer, Inferred, Loader, Weights, as_input};

use super::{Form, Modules, Network};
use crate::{Backend, Result, values};

/// Acts with a network's weights as they are at that moment. On the CPU it uses no tensor.
struct Live {
    network: Network,
    tape: Tape,
    outputs: Vec<f32>,
    states: Vec<f32>,
}

impl Network {
    /// Overwrites `output` with the first branch's rows, for an `input` that is encoded already.
    pub fn infer(&self, input: Obs<'_>, output: &mut Vec<f32>) -> Result<()> {
        Box::<dyn Infer>::from(self).infer(as_input(input), &[])?.outputs.clone_into(output);
        Ok(())
    }
}

impl From<&Network> for Box<dyn Infer> {
    fn from(network: &Network) -> Self {
        let network = Network { mode: Mode::Inference, ..network.clone() };
        Box::new(Live { network, tape: Tape::default(), outputs: Vec::new(), states: Vec::new() })
    }
}

impl Live {
    fn run(&mut self, input: Input<'_>, side: &[f32]) -> Result<Inferred<'_>> {
        let (architecture, backend) = (self.network.architecture(), self.network.backend());
        let shape = (architecture.rows(input)?, architecture.inputs);
        tallow_core::check::length("the side input", side.len(), shape.0 * architecture.side_inputs)?;
        let plain = match &self.network.inner.form {
            Form::Fused(fused) => return fused.infer(input, side, &mut self.tape),
            Form::Plain(plain) => plain,
        };
        let input = match input {
            Input::Floats(floats) => backend.tensor(floats, shape)?,
            Input::Bytes(bytes) => backend.pixels(bytes, shape)?,
        };
        let side = (!side.is_empty()).then(|| backend.tensor(side, (shape.0, architecture.side_inputs))).transpose()?;
        let [outputs, states] = plain.forward(&input, side.as_ref(), 1, Mode::Inference)?;
        (self.outputs, self.states) =
            (values(&outputs[0])?, states.first().map(values).transpose()?.unwrap_or_default());
        Ok(Inferred { outputs: &self.outputs, states: &self.states })
    }
}

impl Infer for Live {
    fn architecture(&self) -> &Architecture {
        self.network.architecture()
    }

    fn infer(&mut self, input: Input<'_>, side: &[f32]) -> CoreResult<Inferred<'_>> {
        Ok(self.run(input, side)?)
    }

    fn weights(&self) -> CoreResult<Weights> {
        Ok(self.network.weights()?)
    }

    fn with_weights(&self, weights: Weights) -> CoreResult<Box<dyn Infer>> {
        let mut network = self.network.inner.modules.load(weights)?;
        network.use_pool(self.network.backend().pool().clone());
        Ok(network)
    }

    fn snapshot(&self) -> Box<dyn Infer> {
        let copy = self.weights().and_then(|weights| self.network.inner.modules.load(weights));
        copy.unwrap_or_else(|cause| Box::new(Lost(self.architecture().clone(), cause.to_string())))
    }
}

/// A snapshot that could not be read from its device. `Clone` cannot fail, so using it does.
#[derive(Clone)]
struct Lost(Architecture, String);

impl Lost {
    fn error(&self) -> Error {
        Error::other(format!("the policy could not be copied: {}", self.1))
    }
}

impl Infer for Lost {
    fn architecture(&self) -> &Architecture {
        &self.0
    }

    fn infer(&mut self, _: Input<'_>, _: &[f32]) -> CoreResult<Inferred<'_>> {
        Err(self.error())
    }

    fn weights(&self) -> CoreResult<Weights> {
        Err(self.error())
    }

    fn snapshot(&self) -> Box<dyn Infer> {
        Box::new(self.clone())
    }
}

impl Loader for Modules {
    fn load(&self, weights: Weights) -> CoreResult<Box<dyn Infer>> {
        if weights.custom_modules.is_empty() {
            return Frozen::new(weights).map(Into::into);
        }
        Ok((&Network::from_weights(&weights, &Backend::new(candle_core::Device::Cpu), self)?).into())
    }
}
