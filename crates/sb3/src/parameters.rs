//! Which of each algorithm's tensors become which of Tallow's parameters.

use std::collections::BTreeMap;

use serde_json::Value;
use tallow_core::{Result, Space};
use tallow_policy::{Array, Factor, Head, Weights};

use crate::algorithm::{Algorithm, PolicyClass};
use crate::file::{lacking, malformed};
use crate::layer::Layer;
use crate::networks::{Network, Networks};
use crate::settings::Settings;

/// Arrays by their group, such as `policy`, `critics` or `normalizer`, and by their name.
pub type Parameters = BTreeMap<String, BTreeMap<String, Array>>;

/// ln σ of the noise that stands in for gSDE's, on the scale of ±1.
const SDE_LOG_STD: f32 = -1.0;

/// Gathers a model's parameters, and the settings that their shapes imply.
pub struct Gatherer<'a> {
    pub networks: Networks<'a>,
    pub class: PolicyClass,
    pub kwargs: &'a Value,
    pub uses_sde: bool,
    pub action: &'a Space,
    pub settings: &'a mut Settings,
    pub parameters: Parameters,
}

impl Gatherer<'_> {
    /// Gathers them all, and returns the network that acts, with its head.
    pub fn gather(&mut self) -> Result<(Weights, Head)> {
        let (actor, head) = match self.class.algorithm {
            Algorithm::A2c | Algorithm::Ppo => self.actor_critic()?,
            Algorithm::Dqn => (self.with_target("q", "q_net", "q_net", "target")?, Head::greedy(self.action, false)),
            Algorithm::Sac => (self.soft_actor()?, Head::stochastic(self.action)),
            Algorithm::Td3 => {
                (self.with_target("actor", "actor", "mu", "target_policy")?, Head::greedy(self.action, true))
            }
        };
        if let Algorithm::Sac | Algorithm::Td3 = self.class.algorithm {
            self.twin_critics()?;
        }
        self.networks.tensors.finish()?;
        self.settings.set("net_arch", actor.net_arch.clone());
        self.settings.set("features_dim", actor.features_dim);
        self.settings.set("stem", if actor.features_dim.is_some() { "atari" } else { "flat" });
        if let Some(size) = actor.recurrent_size {
            self.settings.set("recurrent", "lstm");
            self.settings.set("recurrent_size", size);
        }
        self.keep("policy", actor.weights.tensors.clone());
        Ok((actor.weights, head))
    }

    fn keep(&mut self, group: &str, arrays: impl IntoIterator<Item = (String, Array)>) {
        self.parameters.entry(group.into()).or_default().extend(arrays);
    }

    fn keep_critic(&mut self, group: &str, critic: Network) {
        self.settings.set("critic_net_arch", critic.net_arch);
        self.keep(group, critic.weights.tensors);
    }

    /// The network of `owner`, whose dense layers are one `sequence`. Its target's parameters go into `group`.
    fn with_target(&mut self, name: &str, owner: &str, sequence: &str, group: &str) -> Result<Network> {
        let mut convert = |owner: &str| {
            let dense = self.networks.dense(&format!("{owner}.{sequence}"), None)?;
            self.networks.convert(name, &format!("{owner}.features_extractor"), dense, 0)
        };
        let (online, target) = (convert(owner)?, convert(&format!("{owner}_target"))?);
        self.keep(group, target.weights.tensors);
        Ok(online)
    }

    fn actor_critic(&mut self) -> Result<(Network, Head)> {
        if self.kwargs["squash_output"] == true {
            return Err(lacking("`squash_output`: its on-policy means are not squashed"));
        }
        let is_apart = self.kwargs["share_features_extractor"] == false && self.networks.inputs.has_convolutions();
        self.networks.is_unshared = is_apart && self.networks.inputs.parts.len() == 1 && !self.class.is_recurrent;
        self.settings.set("shared_stem", !self.networks.is_unshared);
        // This is the actor's again.
        self.networks.tensors.skip("features_extractor.");

        if self.networks.tensors.has("lstm_actor.weight_ih_l1") {
            return Err(lacking("`n_lstm_layers` above 1"));
        }
        if self.class.is_recurrent && !self.networks.tensors.has("lstm_critic.weight_ih_l0") {
            for prefix in ["vf_features_extractor.", "critic.", "mlp_extractor.value_net.", "value_net."] {
                self.networks.tensors.skip(prefix);
            }
            self.settings.notice("the critic is dropped: Tallow's has an LSTM of its own");
        } else {
            self.critic(is_apart && !self.networks.is_unshared)?;
        }

        self.networks.lstm = self.class.is_recurrent.then_some("lstm_actor");
        let mut dense = self.networks.dense("mlp_extractor.policy_net", Some("action_net"))?;
        let last = dense.len() - 1;
        let log_std = self.fit_outputs(&mut dense[last])?;
        let gaussian = |_| Factor::Gaussian { deviations: log_std.iter().map(|log_std| log_std.exp()).collect() };
        let head = Head::new(self.action, |choices| Factor::Categorical { choices }, gaussian);
        if !log_std.is_empty() {
            self.keep("policy", [("log_std".into(), Array { shape: vec![log_std.len()], values: log_std })]);
        }
        Ok((self.networks.convert("actor", "pi_features_extractor", dense, 0)?, head))
    }

    fn critic(&mut self, is_dropped: bool) -> Result<()> {
        self.networks.lstm = self.class.is_recurrent.then_some("lstm_critic");
        let dense = self.networks.dense("mlp_extractor.value_net", Some("value_net"))?;
        let mut critic = self.networks.convert("critic", "vf_features_extractor", dense, 0)?;
        if is_dropped {
            critic.weights.tensors.clear();
            self.settings.notice("the critic is dropped: here, Tallow's shares the actor's convolutions");
        }
        self.keep_critic("policy", critic);
        Ok(())
    }

    /// Makes an on-policy actor's last layer give what Tallow's does, and returns ln σ of each continuous value.
    fn fit_outputs(&mut self, layer: &mut Layer) -> Result<Vec<f32>> {
        // A Bernoulli logit x is the pair of logits [0, x]. MaskablePPO has pairs already.
        if matches!(self.action, Space::MultiBinary(_)) && !self.class.is_maskable {
            layer.units = layer.units.iter().flat_map(|unit| [layer.constant(0.0), unit.clone()]).collect();
        }
        let Space::Continuous { low, high } = self.action else { return Ok(Vec::new()) };
        let mut log_std = self.networks.tensors.read("log_std", if self.uses_sde { 2 } else { 1 })?.values;
        // They act in the environment's units, and Tallow on a scale of ±1.
        for (((unit, log_std), low), high) in layer.units.iter_mut().zip(&mut log_std).zip(low).zip(high) {
            let (middle, half_range) = (low / 2.0 + high / 2.0, if low < high { high / 2.0 - low / 2.0 } else { 1.0 });
            unit.weights.iter_mut().for_each(|weight| *weight /= half_range);
            unit.bias = (unit.bias - middle) / half_range;
            *log_std -= half_range.ln();
        }
        Ok(if self.uses_sde { vec![SDE_LOG_STD; low.len()] } else { log_std })
    }

    /// Tallow's last layer gives the means and then each ln σ.
    fn soft_actor(&mut self) -> Result<Network> {
        let clips_means = self.networks.tensors.has("actor.mu.0.weight");
        let mut dense =
            self.networks.dense("actor.latent_pi", Some(if clips_means { "actor.mu.0" } else { "actor.mu" }))?;
        let last = dense.len() - 1;
        let spreads = if self.uses_sde {
            self.networks.tensors.skip("actor.log_std");
            vec![dense[last].constant(SDE_LOG_STD); dense[last].units.len()]
        } else {
            Layer::read(&mut self.networks.tensors, "actor.log_std", 2)?.units
        };
        if spreads[0].weights.len() != dense[last].inputs() {
            return Err(malformed("the actor's means and deviations have different inputs"));
        }
        dense[last].units.extend(spreads);
        if clips_means {
            let reach = self.kwargs["clip_mean"].as_f64().unwrap_or(2.0).tanh();
            self.settings.notice(format!(
                "gSDE's `clip_mean` is dropped: actions that it held at {reach:.3} of their bounds can now reach them"
            ));
        }
        self.networks.convert("actor", "actor.features_extractor", dense, 0)
    }

    fn twin_critics(&mut self) -> Result<()> {
        // Twins that start equal stay equal, so they learn as DDPG's one critic does.
        let second = usize::from(self.networks.tensors.has("critic.qf1.0.weight"));
        let mut has_more = false;
        for (owner, group) in [("critic", "critics"), ("critic_target", "target")] {
            for (name, index) in [("critic0", 0), ("critic1", second)] {
                let dense = self.networks.dense(&format!("{owner}.qf{index}"), None)?;
                let extractor = format!("{owner}.features_extractor");
                let critic = self.networks.convert(name, &extractor, dense, self.action.width())?;
                self.keep_critic(group, critic);
            }
            has_more |= self.networks.tensors.skip(&format!("{owner}.qf"));
        }
        if has_more {
            self.settings.notice("all critics but the first two are dropped");
        }
        Ok(())
    }
}
