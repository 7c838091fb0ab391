//! Python environments with structured spaces, masks, numbers in `info`, and wrappers.

mod support;

use support::Desk;
use support::export::check_export;
use tallow_cli::{Policy, PolicyFile};

const PPO: &str = "--preset none --set n_envs=4 --set n_steps=64 --set gamma=0.1 --set learning_rate=1e-3 --set n_epochs=4 --set env_copies=shared --threads 1";

#[test]
#[ignore = "needs Python"]
fn every_kind_of_observation_is_learned_and_exported() {
    let desk = Desk::with_habits();
    for (shown, space, inputs) in [
        ("floats", "pixels(1×9×9×3)", "obs float[9, 9, 3]"),
        ("fractions", "pixels(1×36×36×1)", "obs float[1, 36, 36]"),
        ("codes", "pixels(1×7×7×3)", "obs uint8[7, 7, 3]"),
        ("signs", "pixels(1×6×7×1)", "obs int8[6, 7]"),
        ("last", "pixels(1×6×7×12)", "obs uint8[6, 7, 12]"),
        ("first", "pixels(12×8×8×1)", "obs int8[12, 8, 8]"),
        ("pair", "{obs.0: discrete(3), obs.1: continuous(1)}", "obs float[4]"),
        ("indices", "multi-discrete([2, 3])", "obs float[5]"),
        (
            "dict",
            "{gear: discrete(5), speed: continuous(2), view.camera: pixels(1×7×7×3)}",
            "gear int64[], speed float[2], view.camera uint8[7, 7, 3]",
        ),
    ] {
        let line = format!("train ppo gym:structures:Shaped --env-arg shown={shown} {PPO} --steps 2048 --out {shown}");
        let (_, notices) = desk.expect(0, &line);
        assert_eq!(
            notices.contains("left out, as no network can read it: the observation['mission']"),
            shown == "dict"
        );
        assert_eq!(desk.json(&format!("{shown}/summary.json"))["mean_return"], 10.0, "{shown}");
        let policy = PolicyFile::open(desk.path(shown).join("policy.safetensors")).unwrap().policy;
        assert_eq!(policy.spaces().obs.to_string(), space);
        assert_eq!(check_export(&desk, shown), format!("{inputs} -> action int64[], scores float[3]"));
    }
}

#[test]
#[ignore = "needs Python"]
fn every_kind_of_action_is_learned_exported_and_resumed() {
    let desk = Desk::with_habits();
    for (taken, extra, outputs) in [
        ("grid", "--set activation=gelu", "action int32[2, 2], scores float[13]"),
        (
            "bits",
            "--set activation=elu --env-arg shown=dict --set normalize=true --set frame_stack=3",
            "action int8[3], scores float[6], next_state float[309]",
        ),
        (
            "mixed",
            "--set activation=silu",
            "action.z int64[], action.a.0 int16[1], action.a.1 int8[1], scores float[5]",
        ),
    ] {
        let line =
            format!("train ppo gym:structures:Shaped --env-arg taken={taken} {PPO} {extra} --set eval_freq=1024");
        desk.run(&format!("{line} --steps 8192 --out {taken}"));
        assert!(desk.json(&format!("{taken}/summary.json"))["mean_return"].as_f64() > Some(9.9), "{taken}");
        assert_eq!(check_export(&desk, taken).split_once(" -> ").unwrap().1, outputs);
        desk.run(&format!("{line} --steps 1024 --out broken-{taken}"));
        desk.run(&format!("resume broken-{taken} --steps 8192 --threads 2"));
        assert!(
            desk.read(&format!("{taken}/policy.safetensors"))
                == desk.read(&format!("broken-{taken}/policy.safetensors"))
        );
    }
}

#[test]
#[ignore = "needs Python"]
fn a_mask_is_found_wherever_it_is_and_the_numbers_in_info_reach_the_user() {
    let desk = Desk::with_habits();
    for (place, algorithm, inputs) in [
        (
            "method",
            "dqn --preset none --set learning_rate=1e-3 --set exploration_final_eps=0.5",
            "obs float[3], action_mask bool[3]",
        ),
        (
            "info",
            "sac --preset none --set net_arch=[32] --set batch_size=32 --set learning_rate=3e-3",
            "obs float[3], action_mask bool[3]",
        ),
        ("key", &format!("ppo {PPO}"), "observation float[3], action_mask float[3]"),
    ] {
        let env = format!("gym:structures:Masked --env-arg place={place} --env-arg max_episode_steps=99");
        desk.run(&format!(
            "train {} --set gamma=0.1 --steps 6000 --out {place}",
            algorithm.replacen(' ', &format!(" {env} "), 1)
        ));
        let scores = desk.scores(&format!("{place}/best.safetensors --env {env}"));
        let found = [&scores["mean_return"], &scores["success_rate"], &scores["info"]].map(ToString::to_string);
        assert_eq!(found, ["10.0", "1.0", r#"{"costs.fuel":2.5}"#], "{place}");
        assert_eq!(desk.logs(place)["info/costs.fuel"][0], "2.5");
        assert!(check_export(&desk, place).starts_with(inputs));
    }
    desk.run("train dqn gym:structures:Masked --env-arg place=info --set quantiles=4 --steps 200 --out quantiles");
    assert!(check_export(&desk, "quantiles").ends_with("scores float[3]"));
}

#[test]
#[ignore = "needs Python"]
fn a_faulty_mask_is_named_with_its_step() {
    for (place, fault, cause) in [
        ("method", "short", "action_masks() has 2 values, but needs 3"),
        ("info", "missing", "info lacks the key 'action_mask'"),
        ("info", "penalties", "info['action_mask'] must be 0 for an illegal choice"),
        ("method", "empty", "at step 8: there is no legal action"),
    ] {
        let line = format!(
            "train dqn gym:structures:Masked --env-arg place={place} --env-arg fault={fault} --set eval_freq=0 --set n_envs=1"
        );
        let (_, message) = Desk::with_habits().expect(1, &line);
        assert!(message.contains(cause) && (fault == "empty" || message.contains("at step 7")), "{message}");
    }
}

#[test]
#[ignore = "needs Python"]
fn wrappers_apply_in_order_and_only_if_the_user_names_them() {
    let desk = Desk::with_habits();
    let wrappers = "--wrapper structures:Doubled(times=3) --wrapper gymnasium.wrappers:ClipReward(0,2)";
    desk.run(&format!("train ppo gym:habits:Cue {wrappers} {PPO} --steps 2048 --eval-env-arg length=4 --out run"));
    assert_eq!(desk.json("run/summary.json")["mean_return"], 8.0);
    desk.run("resume run --steps 2304");
    desk.refuse(2, "eval run/best.safetensors --env gym:habits:Cue", "--wrapper 'structures:Doubled(times=3)'");
    assert_eq!(desk.scores(&format!("run/best.safetensors --env gym:habits:Cue {wrappers}"))["mean_return"], 20.0);
    for (wrapper, cause) in [("structures:Dobled", "`Doubled`"), ("structures:Doubled(exit())", "is not MODULE:NAME")] {
        desk.refuse(2, &format!("train ppo gym:habits:Cue --wrapper {wrapper}"), cause);
    }
}
