//! A saved model, and what it becomes.

use std::path::Path;

use tallow_core::{Error, Result, Space, Spaces};
use tallow_policy::{Array, Encoder, Frozen, NetworkPolicy, PolicyFile, bundle};
use toml::Table;

use crate::algorithm::{Algorithm, PolicyClass};
use crate::attributes::Attributes;
use crate::file::{self, brief, lacking, malformed};
use crate::gym::{self, GymPart};
use crate::inputs::Inputs;
use crate::networks::Networks;
use crate::normalizer::VecNormalize;
use crate::parameters::{Gatherer, Parameters};
use crate::settings::{Settings, activation};
use crate::tensors::Tensors;
use crate::{describe, hyperparameters};

const POLICY: &str = "policy.pth";

/// The `.zip` file that a model's `save` writes in Stable-Baselines3 2.
pub struct SavedModel {
    attributes: Attributes,
    class: PolicyClass,
    obs: Vec<GymPart>,
    action: GymPart,
    tensors: Tensors,
    /// ln α, if SAC learns it.
    log_ent_coef: Option<Array>,
    normalizer: Option<VecNormalize>,
}

tallow_core::brief_debug!(SavedModel, |this| class: this.class);

/// A saved model in Tallow's terms.
#[derive(Debug)]
#[non_exhaustive]
pub struct Model {
    /// Tallow's name for its algorithm.
    pub algorithm: &'static str,
    /// The spaces of its environment.
    pub spaces: Spaces,
    /// With no preset, these build an agent with the same networks and hyperparameters.
    pub settings: Table,
    /// What that agent has learned, for `Tunable::set_parameters`.
    pub parameters: Parameters,
    /// The policy alone, ready to act or to be saved.
    pub policy: NetworkPolicy,
    /// The steps that it has been trained for.
    pub env_steps: u64,
    /// What was dropped or guessed, a line each. They may quote the file.
    pub notices: Vec<String>,
}

impl SavedModel {
    /// Whether this is such a file, as against one of Tallow's own.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        file::open(path.as_ref(), PolicyFile::MAX_BYTES, |bytes| Ok(Self::is_in(bytes))).unwrap_or(false)
    }

    /// As [`is_at`](Self::is_at), from the file's bytes.
    pub fn is_in(bytes: &[u8]) -> bool {
        bundle::is_zip(bytes) && bundle::read(bytes).is_ok_and(|entries| entries.contains_key(POLICY))
    }

    /// Reads a file. Nothing in it is run.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        file::open(path.as_ref(), PolicyFile::MAX_BYTES, Self::parse)
    }

    /// As [`open`](Self::open), from the file's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let entries = bundle::read(bytes)?;
        let entry = |name| entries.get(name).ok_or_else(|| malformed(format_args!("it holds no {name}")));
        let (tensors, attributes) = (Tensors::parse(entry(POLICY)?)?, Attributes::parse(entry("data")?)?);
        let class = PolicyClass::of(&attributes)?;
        // Each value of a space has bounds or weights in the file, which so limits what its sizes may claim.
        let parts = |key, whole| attributes.unpickle(key, |space| gym::parts(space, whole, bytes.len()));
        let (obs, action) =
            (parts("observation_space", "the observation")?, parts("action_space", "the action")?.remove(0));
        if action.key.is_some() {
            return Err(malformed("its action is a `Dict`"));
        }
        let mut log_ent_coef = None;
        if class.algorithm == Algorithm::Sac && attributes.get("ent_coef")?.is_string() {
            log_ent_coef = Some(Tensors::parse(entry("pytorch_variables.pth")?)?.read("log_ent_coef", 1)?);
        }
        Ok(Self { attributes, class, obs, action, tensors, log_ent_coef, normalizer: None })
    }

    /// Adds the file that `VecNormalize.save` writes.
    pub fn with_vecnormalize(self, path: impl AsRef<Path>) -> Result<Self> {
        file::open(path.as_ref(), Attributes::MAX_BYTES, |bytes| self.with_vecnormalize_bytes(bytes))
    }

    /// As [`with_vecnormalize`](Self::with_vecnormalize), from the file's bytes.
    pub fn with_vecnormalize_bytes(self, bytes: &[u8]) -> Result<Self> {
        Ok(Self { normalizer: Some(VecNormalize::parse(bytes)?), ..self })
    }

    /// The model for an environment with these spaces or, with none, for the one that the file suggests.
    ///
    /// The file does not say where an image had its channels, or whether observations were stacked.
    pub fn convert(&self, env: Option<&Spaces>) -> Result<Model> {
        let Self { attributes, class, .. } = self;
        let (mut settings, kwargs) = (hyperparameters::read(attributes, *class)?, attributes.get("policy_kwargs")?);
        let spaces = env.cloned().unwrap_or_else(|| self.likely_spaces(&mut settings));
        spaces.validate()?;
        self.check_fit(&spaces, &mut settings)?;
        let mut inputs = Inputs::new(&self.obs, &spaces, class.extractor, kwargs["normalize_images"] != false)?;
        let stacked = spaces.stacked(inputs.frames)?;
        let encoder = self.encoder(&stacked.obs, &mut inputs, &mut settings)?;

        let activation = activation(class.algorithm, &kwargs)
            .ok_or_else(|| lacking(format_args!("the `activation_fn` {}", brief(&kwargs["activation_fn"]))))?;
        let tensors = self.tensors.clone();
        let mut gatherer = Gatherer {
            networks: Networks {
                tensors,
                inputs: &inputs,
                obs: &stacked.obs,
                activation,
                is_unshared: false,
                lstm: None,
            },
            class: *class,
            kwargs: &kwargs,
            uses_sde: attributes.get("use_sde")? == true,
            action: &spaces.action,
            settings: &mut settings,
            parameters: Parameters::from([("normalizer".into(), encoder.arrays())]),
        };
        let ((weights, head), mut parameters) = (gatherer.gather()?, gatherer.parameters);
        let temperature = self.log_ent_coef.iter().map(|array| ("log_ent_coef".into(), array.clone()));
        parameters.insert("temperature".into(), temperature.collect());
        parameters.retain(|_, arrays| !arrays.is_empty());
        Ok(Model {
            algorithm: class.algorithm.name(),
            policy: NetworkPolicy::with_head(&spaces, encoder, Frozen::new(weights)?, head)?,
            spaces,
            settings: settings.table,
            parameters,
            env_steps: attributes.get("num_timesteps")?.as_f64().unwrap_or(0.0) as u64,
            notices: settings.notices,
        })
    }

    /// One or three channels were most likely last before `VecTransposeImage`, and any other number are frames.
    fn likely_spaces(&self, settings: &mut Settings) -> Spaces {
        let mut obs = self.obs.clone();
        for image in obs.iter_mut().filter(|part| part.is_image()) {
            if let 1 | 3 = image.shape[0] {
                image.shape.rotate_left(1);
            }
            let (label, shape) = (image.label(), &image.shape);
            settings.notice(format!("{label} is taken to have the shape {shape:?}; only the environment can tell"));
        }
        describe::spaces(&obs, &self.action, self.class.is_maskable)
    }

    fn check_fit(&self, spaces: &Spaces, settings: &mut Settings) -> Result<()> {
        let action = describe::actions(&self.action);
        if action != spaces.action {
            let theirs = &spaces.action;
            return Err(Error::Setting(format!(
                "the model's actions are {action:#}, but the environment's {theirs:#}"
            )));
        }
        let has = |key: &str| self.obs.iter().any(|part| part.key.as_deref() == Some(key));
        if action.is_discrete() && (has(Space::MASK) || (has("obs") && has("mask"))) {
            return Err(lacking("a network that reads the observation's mask: Tallow's networks never see one"));
        }
        if spaces.presentation.normalized_by.as_ref().is_some_and(|names| names.contains("NormalizeObservation")) {
            return Err(lacking("a model for NormalizeObservation, whose statistics no file holds"));
        }
        match (self.class.is_maskable, spaces.obs.mask().is_empty()) {
            (true, true) => settings.notice("the model is MaskablePPO's, but the environment has no mask"),
            (false, false) => settings.notice("the model was trained without masks, and now follows them"),
            _ => {}
        }
        Ok(())
    }

    /// The encoder of the `stacked` observations.
    fn encoder(&self, stacked: &Space, inputs: &mut Inputs<'_>, settings: &mut Settings) -> Result<Encoder> {
        // On-policy, only `VecNormalize` leaves this attribute. Off-policy it is always there.
        let was_normalized = self.class.algorithm.is_on_policy() && !self.attributes.is_none("_last_original_obs");
        if was_normalized && self.normalizer.is_none() {
            settings
                .notice("warning: it was trained under VecNormalize, and acts wrongly without that file's statistics");
        }
        settings.notices.extend(inputs.notices());
        let stats = self.normalizer.as_ref().map(|normalizer| normalizer.convert(inputs, &mut settings.notices));
        let mut encoder = Encoder::with_stats(stacked, stats.transpose()?.flatten())?;
        settings.set("normalize", encoder.stats().is_some());
        settings.set("frame_stack", inputs.frames);
        // Stable-Baselines3 divides by 255 however small the bytes are.
        let mut arrays = encoder.arrays();
        arrays.get_mut("pixel_peaks").into_iter().for_each(|peaks| peaks.values.fill(255.0));
        encoder.set_arrays(&arrays).map(|()| encoder)
    }
}
