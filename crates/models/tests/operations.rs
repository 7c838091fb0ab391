//! Losses and distributions: worked values, and each fused operation against its plain form.

mod support;

use support::*;
use tallow_models::distribution::{Atoms, Categorical, Gaussian, SquashedSample, softplus};
use tallow_models::loss::*;
use tallow_models::*;

type Operation = fn(&[Tensor; 4], &Tensor, &Backend) -> Result<Tensor>;

#[test]
fn fused_operations_agree_with_plain_ones_in_value_and_gradient() {
    // Each takes four random matrices, of which the last has no gradient, and a column of indices.
    let operations: [(&str, Operation); 14] = [
        ("weighted_mean", |[a, b, ..], _, backend| weighted_mean(a, b, backend)),
        ("squared_error", |[a, b, c, _], _, backend| squared_error(a, b, Some(c), backend)),
        ("huber", |[a, b, ..], _, backend| huber(a, b, None, backend)),
        ("quantile_huber", |[a, b, c, d], _, backend| {
            quantile_huber(a, b, &c.get(0)?.cos()?.sqr()?.detach(), &d.narrow(1, 0, 1)?, backend)
        }),
        ("clipped_surrogate", |[a, b, c, d], _, backend| {
            clipped_surrogate(&(a * 0.2)?, &(b * 0.2)?, c, &(d.abs()? * 0.2)?, backend)
        }),
        ("sum_of_means", |[a, b, ..], _, backend| {
            sum_of_means([(-1.0, a), (0.5, &b.sum(0)?), (0.0, &a.sqr()?)], backend)
        }),
        ("soft_minimum", |[a, b, c, _], _, backend| soft_minimum([a, b], c, &backend.column(&[0.3])?, backend)),
        ("soft_minimum of one", |[a, _, c, _], _, backend| soft_minimum([a, a], c, &backend.column(&[0.3])?, backend)),
        ("log_prob", |[a, ..], index, backend| Categorical::new(&(a * 5.0)?, backend)?.log_prob(index)),
        ("entropy", |[a, b, ..], _, backend| {
            Ok((Categorical::new(a, backend)?.entropy()? + Categorical::new(a, backend)?.expectation(b)?)?)
        }),
        ("gaussian", |[a, b, _, d], _, backend| Gaussian::new(a.clone(), b.clone(), backend)?.log_prob(d)),
        ("shared log-σ", |[a, b, _, d], _, backend| {
            Gaussian::new(a.clone(), b.narrow(0, 0, 1)?, backend)?.log_prob(d)
        }),
        ("squashed", |[a, b, _, d], _, backend| {
            let sample = SquashedSample::new(&Tensor::cat(&[a, &(b * 1.5)?], 1)?, d, backend)?;
            Ok(Tensor::cat(&[sample.action, sample.log_prob], 1)?)
        }),
        ("select", |[a, ..], index, backend| select(a, index, backend)),
    ];
    for (name, operation) in operations {
        for (rows, width) in [(1, 2), (7, 1), (33, 5)] {
            assert_backends_agree(name, |backend| {
                let mut rng = Seed(rows as u64).rng();
                let variables = [(); 4].map(|()| Var::from_tensor(&random(&[rows, width], &mut rng, backend)).unwrap());
                let mut inputs = variables.clone().map(Var::into_inner);
                inputs[3] = inputs[3].detach();
                let index =
                    Tensor::from_iter((0..rows).map(|_| rng.below(width) as u32), backend.device())?.unsqueeze(1)?;
                let output = operation(&inputs, &index, backend)?;
                let store = (&output * random(output.dims(), &mut rng, backend))?.sum_all()?.backward()?;
                let gradient =
                    |variable: &Var| store.get(variable).cloned().unwrap_or_else(|| variable.zeros_like().unwrap());
                Ok([output].into_iter().chain(variables.iter().map(gradient)).collect())
            });
        }
    }
}

#[test]
fn losses_have_their_worked_values_and_never_broadcast() {
    for backend in &backends() {
        let column = |values: [f32; 2]| backend.column(&values).unwrap();
        let (log_prob, advantage) = (column([-1.0, -2.0]), column([1.0, -1.0]));
        assert_close(
            "policy loss",
            &weighted_mean(&log_prob, &advantage, backend).unwrap().neg().unwrap(),
            &[-0.5],
            1e-6,
        );
        assert!(weighted_mean(&log_prob, &advantage.squeeze(1).unwrap(), backend).is_err());

        let (error, zero, weight) = (column([1.0, -2.0]), column([0.0; 2]), column([1.0, 0.25]));
        assert_close("mean square", &squared_error(&error, &zero, Some(&weight), backend).unwrap(), &[1.0], 1e-6);
        assert_close("huber", &huber(&error, &zero, Some(&weight), backend).unwrap(), &[0.4375], 1e-6);
    }
}

#[test]
fn the_squashed_density_is_exact_at_saturation() {
    for backend in &backends() {
        for (mean, noise, expected) in
            [(0.0, 0.0, -0.918939), (0.0, 1.0, -0.551377), (20.0, 0.0, 37.6948), (-200.0, 0.0, 397.6948)]
        {
            let parameters = Var::from_tensor(&backend.tensor(&[mean, 0.0], (1, 2)).unwrap()).unwrap();
            let sample = SquashedSample::new(&parameters, &backend.column(&[noise]).unwrap(), backend).unwrap();
            assert_close("ln π", &sample.log_prob, &[expected], 2e-6);
            let slope = 2.0 * (mean + noise).tanh();
            assert_close(
                "gradient",
                sample.log_prob.backward().unwrap().get(&parameters).unwrap(),
                &[slope, slope * noise - 1.0],
                1e-5,
            );
            let mut drawn = [0.0];
            SquashedSample::draw(&[mean, 0.0], &[noise], &mut drawn);
            assert_close("action", &sample.action, &drawn, 1e-6);
        }
    }
}

#[test]
fn divergences_and_softplus_have_their_worked_values() {
    for backend in &backends() {
        let row = |values: &[f32]| backend.tensor(values, (1, values.len())).unwrap();
        let [even, skewed] = [0.0, 3_f32.ln()].map(|logit| Categorical::new(&row(&[0.0, logit]), backend).unwrap());
        assert_close("categorical", &skewed.divergence(&even).unwrap(), &[0.130812], 1e-5);
        let [unit, wide] = [(0.0, 0.0), (1.0, 2_f32.ln())]
            .map(|(mean, log_std)| Gaussian::new(row(&[mean]), row(&[log_std]), backend).unwrap());
        assert_close("gaussian", &unit.divergence(&wide).unwrap(), &[0.443147], 1e-5);
        assert_close("entropy", &wide.entropy().unwrap(), &[2.112086], 1e-6);
        assert_close("softplus", &softplus(&row(&[-200.0, 0.0, 200.0])).unwrap(), &[0.0, 2_f32.ln(), 200.0], 1e-7);
    }
}

#[test]
fn a_projection_shares_each_mass_between_its_neighbours_and_clips_at_the_ends() {
    for backend in &backends() {
        let row = |values: [f32; 5]| backend.tensor(&values, (1, 5)).unwrap();
        // The atoms are −4, −2, 0, 2 and 4.
        let (atoms, log_probs) = (Atoms::new(5, 4.0, backend).unwrap(), row([0.1, 0.2, 0.4, 0.05, 0.25].map(f32::ln)));
        let masses = atoms.project(&log_probs, &row([-9.0, 0.0, 0.5, 4.0, 70.0])).unwrap();
        assert_close("masses", &masses, &[0.1, 0.0, 0.5, 0.1, 0.3], 1e-6);
    }
}
