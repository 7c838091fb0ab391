//! Three updates of each algorithm against Stable-Baselines3 or PyTorch, recorded by `tests/recorded/record.py`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tallow_core::{Status, Steps};
use tallow_models::{Network, values};

use super::{backends, load, logged};
use crate::off_policy::{Batch, Learner};
use crate::on_policy::{self, OnPolicy};
use crate::player::action_tensor;
use crate::*;

type Weights = BTreeMap<String, BTreeMap<String, Vec<f32>>>;
type Logs = BTreeMap<String, f64>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Case {
    settings: BTreeMap<String, Value>,
    discrete: bool,
    spaces: Option<Spaces>,
    initial: Weights,
    last: Weights,
    updates: Vec<Rows>,
    steps: Vec<Rows>,
    logs: Logs,
    log_std: Vec<f32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rows {
    obs: Vec<f32>,
    action: Vec<f32>,
    reward: Vec<f32>,
    discount: Vec<f32>,
    next_obs: Vec<f32>,
    weight: Vec<f32>,
    status: Vec<Status>,
    noise: Vec<f32>,
    logs: Logs,
}

/// Calls `check` for each backend and each recorded case of `algorithm`.
fn for_each_case<A: Algorithm>(algorithm: &str, count: usize, check: impl Fn(&str, &Case, A, Setup)) {
    let cases: BTreeMap<String, Case> =
        serde_json::from_str(include_str!("../../tests/recorded/updates.json")).unwrap();
    let cases: Vec<_> = cases.iter().filter(|(name, _)| name.split(' ').next() == Some(algorithm)).collect();
    assert_eq!(cases.len(), count);
    for ((name, case), backend) in
        cases.into_iter().flat_map(|case| backends().into_iter().map(move |backend| (case, backend)))
    {
        let mut settings = serde_json::to_value(A::default()).unwrap();
        settings["net_arch"] = [5, 4].into();
        case.settings.iter().for_each(|(key, value)| *settings.get_mut(key).unwrap() = value.clone());
        let spaces = Spaces::new(
            Space::bounded(3, -9.0, 9.0),
            if case.discrete { Space::Discrete(3) } else { Space::bounded(2, -1.0, 1.0) },
        );
        let setup = Setup::for_spaces(
            case.spaces.as_ref().unwrap_or(&spaces),
            case.steps.first().map_or(1, |step| step.reward.len()),
            0,
        );
        check(
            &format!("{name} on {backend:?}"),
            case,
            serde_json::from_value(settings).unwrap(),
            setup.with_backend(backend),
        );
    }
}

#[track_caller]
fn assert_close(what: &str, ours: &[f32], theirs: &[f32]) {
    let close =
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= 5e-6 * b.abs().max(1.0));
    assert!(close, "{what}: {ours:?} against {theirs:?}");
}

fn assert_logs(name: &str, ours: &Metrics, theirs: &Logs) {
    theirs.iter().for_each(|(tag, value)| {
        assert_close(&format!("{name}, {tag}"), &[ours.get(tag).unwrap() as f32], &[*value as f32])
    });
}

fn assert_weights(name: &str, networks: &[(&str, Network)], theirs: &Weights) {
    assert_eq!(networks.len(), theirs.len());
    for (role, network) in networks {
        for (tensor_name, tensor) in network.tensors().unwrap() {
            assert_close(
                &format!("{name}, {role} {tensor_name}"),
                &values(&tensor).unwrap(),
                &theirs[*role][&tensor_name],
            );
        }
    }
}

fn check_off_policy<const N: usize>(
    name: &str,
    case: &Case,
    setup: &Setup,
    networks: [(&str, Network); N],
    mut learner: impl Learner,
) {
    let backend = &setup.backend;
    networks.iter().for_each(|(role, network)| load(network, |tensor| case.initial[*role][tensor].clone()));
    for rows in &case.updates {
        let [obs, next_obs] = [&rows.obs, &rows.next_obs].map(|obs| backend.tensor(obs, (obs.len() / 3, 3)).unwrap());
        let [reward, discount, weight] =
            [&rows.reward, &rows.discount, &rows.weight].map(|values| backend.column(values).unwrap());
        let batch = Batch {
            obs,
            action: action_tensor(&rows.action, &setup.spaces, backend).unwrap(),
            reward,
            discount,
            next_obs,
            weight,
            mask: None,
            next_mask: None,
        };
        let mut noise = rows.noise.iter();
        let (_, logs) = logged(backend, &mut || *noise.next().unwrap(), |context| learner.update(&batch, context));
        assert_eq!(noise.next(), None);
        assert_logs(name, &logs, &rows.logs);
    }
    assert_weights(name, &networks, &case.last);
}

fn check_on_policy<L: on_policy::Learner + 'static, A: Algorithm<Agent = OnPolicy<L>>>(
    name: &str,
    case: &Case,
    settings: A,
    setup: Setup,
) {
    let (mut progress, mut logs) = (Progress::start(1_000), Metrics::default());
    let mut agent = settings.build(setup).unwrap();
    load(&agent.model.network, |tensor| case.initial["model"][tensor].clone());
    progress.report_at = 0;
    for step in &case.steps {
        progress.advance(step.reward.len());
        agent.player.actions.clone_from(&step.action);
        let mut sent = step.action.clone();
        agent.player.send(&mut sent);
        agent
            .learn(&Steps::new(&step.obs[..], &sent, &step.reward, &step.next_obs[..], &step.status), progress)
            .unwrap();
        agent.report(&mut logs);
    }
    assert_logs(name, &logs, &case.logs);
    assert_weights(name, &[("model", agent.model.network.clone())], &case.last);
    assert_close(
        name,
        &agent.model.log_std.as_ref().map_or(Vec::new(), |variable| values(variable).unwrap()),
        &case.log_std,
    );
}

#[test]
fn dqn() {
    for_each_case("dqn", 4, |name, case, settings: DqnSettings, mut setup| {
        let dqn = Dqn::new(&settings, None, &mut setup).unwrap();
        check_off_policy(name, case, &setup, [("online", dqn.online.clone()), ("target", dqn.target.clone())], dqn);
    });
}

#[test]
fn mdqn() {
    for_each_case("mdqn", 1, |name, case, settings: MunchausenSettings, mut setup| {
        let dqn = Dqn::new(&settings.dqn, Some(settings.backup().unwrap()), &mut setup).unwrap();
        check_off_policy(name, case, &setup, [("online", dqn.online.clone()), ("target", dqn.target.clone())], dqn);
    });
}

#[test]
fn sac() {
    for_each_case("sac", 2, |name, case, settings: SacSettings, mut setup| {
        let sac = Sac::new(&settings, &mut setup).unwrap();
        let networks = [
            ("actor", sac.actor().clone()),
            ("critics", sac.critics.network.clone()),
            ("target", sac.target_critics.clone()),
        ];
        check_off_policy(name, case, &setup, networks, sac);
    });
}

#[test]
fn sac_v() {
    for_each_case("sac-v", 4, |name, case, settings: SacVSettings, mut setup| {
        let sac = SacV::new(&settings, &mut setup).unwrap();
        let networks = [
            ("actor", sac.actor()),
            ("critics", &sac.critics.network),
            ("value", &sac.value.network),
            ("target", &sac.target_value),
        ];
        check_off_policy(name, case, &setup, networks.map(|(role, network)| (role, network.clone())), sac);
    });
}

#[test]
fn td3() {
    for_each_case("td3", 1, |name, case, settings: Td3Settings, mut setup| {
        let td3 = Td3::new(&settings, &mut setup).unwrap();
        let networks = [
            ("actor", td3.actor()),
            ("critics", &td3.critics.network),
            ("target_actor", &td3.target_actor),
            ("target", &td3.target_critics),
        ];
        check_off_policy(name, case, &setup, networks.map(|(role, network)| (role, network.clone())), td3);
    });
}

#[test]
fn xqc() {
    for_each_case("xqc", 1, |name, case, settings: XqcSettings, mut setup| {
        let xqc = Xqc::new(&settings, &mut setup).unwrap();
        let networks = [("actor", xqc.actor()), ("critics", &xqc.critics.network), ("target", &xqc.target_critics)];
        check_off_policy(name, case, &setup, networks.map(|(role, network)| (role, network.clone())), xqc);
    });
}

#[test]
fn reinforce() {
    for_each_case("reinforce", 2, check_on_policy::<_, ReinforceSettings>);
}

#[test]
fn a2c() {
    for_each_case("a2c", 3, check_on_policy::<_, A2cSettings>);
}

#[test]
fn ppo() {
    for_each_case("ppo", 8, check_on_policy::<_, PpoSettings>);
}

#[test]
fn pqn() {
    for_each_case("pqn", 1, check_on_policy::<_, PqnSettings>);
}

#[test]
fn a_dictionary_with_an_image_is_read_as_by_a_multi_input_policy() {
    #[derive(Deserialize)]
    struct Recorded {
        spaces: Spaces,
        floats: Vec<f32>,
        logits: Vec<f32>,
        values: Vec<f32>,
    }
    // Weights and pixels follow from their places, so that the file need not hold them.
    let pattern = |len: usize, salt: usize| (0..len).map(move |index| (index * index + salt * index) % 251);
    let Recorded { spaces, floats, logits, values: expected } =
        serde_json::from_str(include_str!("../../tests/recorded/multi_input.json")).unwrap();
    let pixels: Vec<_> = pattern(2 * spaces.obs.widths().pixels, 1).map(|value| value as u8).collect();
    for backend in backends() {
        let agent =
            PpoSettings::for_spaces(&spaces).build(Setup::for_spaces(&spaces, 1, 0).with_backend(backend)).unwrap();
        let mut weights = agent.model.network.weights().unwrap();
        for (name, array) in &mut weights.tensors {
            let (len, salt) = (array.values.len(), name.bytes().map(usize::from).sum());
            let scale = 2.0 / ((len / array.shape[0]) as f32).sqrt().max(4.0);
            array.values = pattern(len, salt).map(|value| (value as f32 / 125.0 - 1.0) * scale).collect();
        }
        agent.model.network.set_weights(&weights).unwrap();
        let [output, value] =
            agent.model.network.forward(&agent.player.encode(Obs::new(&floats, &pixels)).unwrap()).unwrap();
        assert_close("logits", &values(&output).unwrap(), &logits);
        assert_close("values", &values(&value).unwrap(), &expected);
    }
}
