//! Values worked by hand.

use tallow_core::mean_and_variance;
use tallow_models::distribution::Categorical;
use tallow_models::{Network, Tensor, values};

use super::{backends, load, logged};
use crate::estimate::Estimate;
use crate::off_policy::Batch;
use crate::soft::Proposal;
use crate::*;

#[test]
fn munchausen_targets() {
    let munchausen = MunchausenSettings::default();
    let cases = [
        (&munchausen, [1.0, 0.97], [2.0, 2.06], 0.99, 3.007712),
        (&munchausen, [1.0, 0.97], [2.0, 2.06], 0.0, 0.964542),
        (&munchausen.clone().soft(), [1.0, 0.97], [2.0, 2.06], 0.99, 3.04317),
        (&munchausen, [1000.0, 0.0], [1000.0, 0.0], 0.99, 990.1),
    ];
    for backend in backends() {
        for (settings, q, next_q, discount, expected) in cases {
            // The observations stand for their own values.
            let [obs, next_obs] = [q, next_q].map(|q| backend.tensor(&q, (1, 2)).unwrap());
            let [reward, discount, weight] = [1.0, discount, 1.0].map(|value| backend.column(&[value]).unwrap());
            let batch = Batch {
                obs,
                action: Tensor::new(&[[1_u32]], backend.device()).unwrap(),
                reward,
                discount,
                next_obs,
                weight,
                mask: None,
                next_mask: None,
            };
            let target = values(
                &settings
                    .backup()
                    .unwrap()
                    .td_target(&batch, |q| Ok(q.clone()), &Estimate::new(&Space::Discrete(2), None, &backend).unwrap())
                    .unwrap(),
            )
            .unwrap()[0];
            assert!((target / expected - 1.0_f32).abs() < 1e-6, "{target} against {expected}");
        }
    }
}

#[test]
fn discrete_soft_value_is_an_exact_expectation() {
    for backend in backends() {
        let [logits, q0, q1] =
            [[0.0, 3_f32.ln()], [4.0, 9.0], [5.0, 8.0]].map(|row| backend.tensor(&row, (1, 2)).unwrap());
        let proposal = Proposal::Every(Categorical::new(&logits, &backend).unwrap());
        let value =
            values(&proposal.soft_value([&q0, &q1], &backend.column(&[1.0]).unwrap(), &backend).unwrap()).unwrap()[0];
        assert!((value - 7.562335).abs() < 1e-5, "{value}");
    }
}

#[test]
fn td3_draws_target_noise_for_each_row() {
    let mut setup = Setup::for_spaces(&Spaces::new(Space::bounded(1, 0.0, 1.0), Space::bounded(1, -1.0, 1.0)), 1, 0);
    let td3 = Td3::new(
        &Td3Settings { network: NetworkSettings::new(&[], Activation::Relu), ..Default::default() },
        &mut setup,
    )
    .unwrap();
    load(&td3.target_actor, |_| vec![0.0]);
    let (obs, mut rng) = (setup.backend.column(&[1.0; 4_096]).unwrap(), Seed(0).rng());
    let actions =
        values(&logged(&setup.backend, &mut || rng.normal(), |context| td3.smoothed_action(&obs, context)).0).unwrap();
    let (_, variance) = mean_and_variance(actions.iter().copied());
    let (covariance, _) = mean_and_variance(actions.windows(2).map(|pair| pair[0] * pair[1]));
    assert!(
        (variance.sqrt() - 0.198).abs() < 0.007 && (covariance / variance).abs() < 0.05,
        "{variance}, {covariance}"
    );
    assert_eq!(actions.iter().fold(0.0, |most, action| action.abs().max(most)), 0.5);
}

#[test]
fn the_target_network_syncs_between_rounds_of_training_too() {
    use tallow_core::VecEnv;
    for lanes in [1, 3, 4] {
        let mut env = tallow_envs::Serial::new(lanes, tallow_envs::Probe::constant).unwrap();
        let mut settings = DqnSettings { target_update_interval: 501, ..Default::default() };
        (settings.off_policy.train_freq, settings.network.net_arch) = (10, vec![]);
        let mut agent = settings.build(Setup::new(&env, 0)).unwrap();
        let (mut progress, mut actions, mut targets) = (Progress::start(5_100), vec![0.0; lanes], Vec::new());
        while progress.env_steps < progress.total_steps {
            agent.explore(env.obs(), progress, &mut actions).unwrap();
            progress.advance(lanes);
            agent.learn(&env.step(&actions).unwrap(), progress).unwrap();
            targets.push(values(&agent.learner().target.variables()[0]).unwrap());
        }
        assert_eq!(targets.windows(2).filter(|pair| pair[0] != pair[1]).count(), 10, "{lanes} lanes");
    }
}

#[test]
fn td3_weighs_each_rows_error() {
    for backend in backends() {
        let spaces = Spaces::new(Space::bounded(1, 0.0, 1.0), Space::bounded(1, -1.0, 1.0));
        let settings = Td3Settings { network: NetworkSettings::new(&[], Activation::Relu), ..Default::default() };
        let mut td3 = Td3::new(&settings, &mut Setup::for_spaces(&spaces, 1, 0).with_backend(backend.clone())).unwrap();
        load(&td3.critics.network, |name| vec![0.0; if name.ends_with("bias") { 1 } else { 2 }]);
        let [zeros, reward, weight] =
            [[0.0; 2], [1.0, -2.0], [1.0, 0.25]].map(|values| backend.column(&values).unwrap());
        let [obs, action, discount, next_obs] = [(); 4].map(|()| zeros.clone());
        let batch = Batch { obs, action, reward, discount, next_obs, weight, mask: None, next_mask: None };
        let (errors, logs) =
            logged(&backend, &mut || 0.0, |context| off_policy::Learner::update(&mut td3, &batch, context));
        // Each critic's loss is (1·1² + ¼·2²) / 2. Unweighted, the second row would pull the bias down.
        assert_eq!((values(&errors).unwrap(), logs.get("train/critic_loss")), (vec![1.0, -2.0], Some(2.0)));
        assert!(td3.critics.network.weights().unwrap().tensors["critic0.0.bias"].values[0] > 0.0);
    }
}

/// One transition with a reward of 1 and a discount of ½, whose action has indices of two and of three choices.
///
/// Every network's outputs are `OUTPUTS`, whose highest in each group is ruled out before and after. Any
/// quantiles lie evenly around those.
fn masked_update<L: off_policy::Learner>(
    make: impl Fn(&mut Setup) -> Result<L>,
    networks: impl Fn(&L) -> Vec<Network>,
    check: impl Fn(f32, &Metrics),
) {
    const OUTPUTS: [f32; 5] = [1.0, 100.0, 2.0, 3.0, 200.0];
    for backend in backends() {
        let spaces = Spaces::new(Space::bounded(1, 0.0, 1.0), Space::MultiDiscrete(vec![2, 3])).masked();
        let mut learner = make(&mut Setup::for_spaces(&spaces, 1, 0).with_backend(backend.clone())).unwrap();
        for network in networks(&learner) {
            let count = network.architecture().outputs().next().unwrap() / OUTPUTS.len();
            let spread = |mean| (0..count).map(move |index| mean + (2 * index + 1) as f32 - count as f32);
            let biases: Vec<_> = OUTPUTS.into_iter().flat_map(spread).collect();
            load(&network, |name| if name.ends_with("bias") { biases.clone() } else { vec![0.0; biases.len()] });
        }
        let mask = backend
            .mask(&models::Encoder::new(&spaces.obs, false), Obs::Floats(&[0.0, 1.0, 0.0, 1.0, 1.0, 0.0]))
            .unwrap();
        let [obs, next_obs, reward, discount, weight] =
            [0.0, 0.0, 1.0, 0.5, 1.0].map(|value| backend.column(&[value]).unwrap());
        let action = Tensor::new(&[[0_u32, 0]], backend.device()).unwrap();
        let batch = Batch { obs, action, reward, discount, next_obs, weight, next_mask: mask.clone(), mask };
        let (errors, logs) = logged(&backend, &mut || 0.0, |context| learner.update(&batch, context));
        // The action that was taken is worth 1 + 2.
        check(values(&errors).unwrap()[0] + 3.0, &logs);
    }
}

#[test]
fn no_illegal_choice_enters_a_target_or_an_entropy() {
    let close = |ours: f64, exact: f64| assert!((ours - exact).abs() < 1e-5, "{ours} against {exact}");
    let network = NetworkSettings::new(&[], Activation::Relu);
    let (both, log_sum) = (|dqn: &Dqn| vec![dqn.online.clone(), dqn.target.clone()], (2_f64.exp() + 3_f64.exp()).ln());
    for (double, quantiles) in [(false, None), (true, None), (false, Some(2)), (true, Some(4))] {
        let settings = DqnSettings { network: network.clone(), double, quantiles, ..Default::default() };
        masked_update(
            |setup| Dqn::new(&settings, None, setup),
            both,
            |target, logs| {
                assert_eq!((target, logs.get("train/action_gap")), (1.0 + 0.5 * (1.0 + 3.0), Some(1.0)));
            },
        );
    }

    for quantiles in [None, Some(2)] {
        let dqn = DqnSettings { network: network.clone(), quantiles, ..Default::default() };
        let settings = MunchausenSettings { dqn, temperature: 1.0, munchausen_scale: 0.5, munchausen_floor: -9.0 };
        masked_update(
            |setup| Dqn::new(&settings.dqn, Some(settings.backup()?), setup),
            both,
            |target, _| {
                close(target.into(), 1.0 + 0.5 * (2.0 - log_sum) + 0.5 * (1.0 + log_sum));
            },
        );
    }

    // With α = 1 and a policy that is the softmax of Q, the soft value is the same.
    let settings = SacSettings { network, initial_ent_coef: 1.0 + 1e-7, ..Default::default() };
    let all =
        |sac: &Sac| vec![sac.actor.policy.network.clone(), sac.critics.network.clone(), sac.target_critics.clone()];
    let entropy = log_sum - (2.0 * (2.0 - log_sum).exp() + 3.0 * (3.0 - log_sum).exp());
    masked_update(
        |setup| Sac::new(&settings, setup),
        all,
        |target, logs| {
            close(target.into(), 1.0 + 0.5 * (1.0 + log_sum));
            close(logs.get("train/entropy").unwrap(), entropy);
            // The target is half of ln 2, for the two actions that are legal.
            close(logs.get("train/ent_coef_loss").unwrap() / 1e-7, entropy - 0.5 * 2_f64.ln());
        },
    );
}
