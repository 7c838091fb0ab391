//! Comparing an exported policy with its source.

use serde_json::json;
use tallow_cli::{Obs, Policy, PolicyFile, Rng, Seed, Space};
use tallow_core::{Form, Part, Role};

use super::Desk;

const ROWS: usize = 12;

/// One row of a part: as Tallow stores it, and as the environment writes it.
fn draw(part: &Part, form: &Form, is_flattened: bool, rng: &mut Rng) -> [Vec<f32>; 2] {
    let (counts, [low, high]) = (part.space.choice_counts(), form.pixel_range.unwrap_or([0.0, 255.0]));
    let value = |(index, start): (usize, i64)| match part.space {
        _ if part.role == Role::Mask => [f32::from(index % 2 == 1 || rng.chance(0.5)); 2],
        Space::Pixels(_) => {
            let is_binary = high == 1.0 && form.is_whole();
            let byte = f32::from(rng.chance(0.3)) * if is_binary { 255.0 } else { rng.below(100) as f32 };
            [byte, low + byte * (high - low) / 255.0]
        }
        Space::Continuous { .. } => [(24.0 * rng.normal()).round() / 8.0; 2],
        _ => {
            let choice = rng.below(counts[index]) as f32;
            [choice, choice + start as f32]
        }
    };
    let (own, theirs): (Vec<_>, Vec<_>) =
        form.starts().enumerate().take(part.range.len()).map(value).map(Into::into).unzip();
    let one_hot = own
        .iter()
        .zip(&counts)
        .flat_map(|(&index, &count)| (0..count).map(move |choice| f32::from(choice == index as usize)));
    let theirs = if is_flattened && !counts.is_empty() { one_hot.collect() } else { theirs };
    [own, theirs]
}

/// Exports the policy of `run`, compares its actions on random observations with ours, and returns its types and shapes.
pub fn check_export(desk: &Desk, run: &str) -> String {
    desk.run(&format!("export {run}/policy.safetensors --onnx model.onnx"));
    let (mut policy, mut rng) =
        (PolicyFile::open(desk.path(run).join("policy.safetensors")).unwrap().policy, Seed(0).rng());
    let (spaces, mut steps, mut actions) = (policy.spaces().clone(), Vec::new(), Vec::new());
    let (shown, parts) = (&spaces.presentation, spaces.obs.parts());
    for _ in 0..4 {
        let (mut floats, mut pixels, mut inputs) = (Vec::new(), Vec::new(), vec![Vec::new(); parts.len()]);
        for (index, part) in parts.iter().enumerate().cycle().take(ROWS * parts.len()) {
            let [own, theirs] =
                draw(part, &shown.obs.get(index).cloned().unwrap_or_default(), shown.flattened, &mut rng);
            if part.pixels().is_some() {
                pixels.extend(own.iter().map(|&byte| byte as u8))
            } else {
                floats.extend(own)
            }
            inputs[if shown.flattened { 0 } else { index }].extend(theirs);
        }
        actions.extend(policy.predict(Obs::new(&floats, &pixels)).unwrap());
        steps.push(inputs);
    }
    desk.write("inputs.json", json!(steps).to_string());

    let result = desk.python("run_onnx.py", &["model.onnx", "inputs.json"]);
    let theirs: Vec<f32> = serde_json::from_value(result["actions"].clone()).unwrap();
    let forms = shown.action.iter().cloned().chain([Form::default()].into_iter().cycle());
    let starts = spaces
        .action
        .parts()
        .into_iter()
        .zip(forms)
        .flat_map(|(part, form)| form.starts().take(part.range.len()).collect::<Vec<_>>());
    let starts: Vec<_> = starts.collect();
    let close = actions
        .iter()
        .zip(starts.iter().cycle())
        .zip(&theirs)
        .all(|((ours, &start), theirs)| (ours + start as f32 - theirs).abs() < 1e-4);
    assert!(theirs.len() == actions.len() && close, "{run}: {actions:?} against {theirs:?}");
    result["form"].as_str().unwrap().into()
}
