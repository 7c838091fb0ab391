use serde_json::{Value, json};
use tallow_algorithms::*;

/// An algorithm's defaults with small networks, and with `changes` where it has those settings.
pub fn settings<A: Algorithm>(changes: &[Value]) -> A {
    let mut settings = serde_json::to_value(A::default()).unwrap();
    let quick = json!({"net_arch": [16], "learning_rate": 0.01, "gamma": 0.9, "buffer_size": 2_000, "target_update_interval": 1, "learning_starts": 100});
    for (key, value) in [&quick].into_iter().chain(changes).flat_map(|changes| changes.as_object().unwrap()) {
        assert!(is_a_setting(key), "no algorithm has `{key}`");
        settings.get_mut(key).into_iter().for_each(|slot| *slot = value.clone());
    }
    serde_json::from_value(settings).unwrap()
}

fn is_a_setting(key: &str) -> bool {
    let off_policy = [
        json!(MunchausenSettings::default()),
        json!(SacVSettings::default()),
        json!(Td3Settings::default()),
        json!(XqcSettings::default()),
    ];
    let on_policy = [
        json!(ReinforceSettings::default()),
        json!(A2cSettings::default()),
        json!(PpoSettings::default()),
        json!(PqnSettings::default()),
    ];
    off_policy.iter().chain(&on_policy).any(|settings| settings.get(key).is_some())
}
