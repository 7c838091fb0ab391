//! An environment with every kind of part.

use tallow_cli::*;

/// Each of four steps shows one cue as an index and one in a picture of small codes, and pays ⅛ for naming each.
///
/// One wrong answer to each is illegal, and giving it is a panic.
#[derive(Clone, Default)]
pub struct Quiz {
    /// Whether the second answer is continuous.
    pub is_mixed: bool,
    /// Whether the cues to be named are the previous step's.
    pub is_delayed: bool,
    /// The cues that are shown, those that are asked for, the illegal answers, and the steps and right answers so far.
    pub state: [[u8; 2]; 4],
}

impl Quiz {
    fn deal(&mut self, rng: &mut Rng, is_first: bool) {
        let [shown, asked, illegal, _] = &mut self.state;
        let earlier = std::mem::replace(shown, [(); 2].map(|()| rng.below(3) as u8));
        *asked = if self.is_delayed && !is_first { earlier } else { *shown };
        *illegal = asked.map(|cue| (cue + 1 + rng.below(2) as u8) % 3);
    }
}

impl Env for Quiz {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        let picture = Space::Pixels(Pixels { frames: 1, height: 3, width: 4, channels: 1 });
        let obs =
            Space::dict([("cue", Space::Discrete(3)), ("picture", picture), ("clock", Space::bounded(3, 0.0, 1.0))]);
        let mixed = Space::dict([("first", Space::Discrete(3)), ("second", Space::bounded(1, -0.5, 2.5))]);
        Spaces::new(obs, if self.is_mixed { mixed } else { Space::MultiDiscrete(vec![3, 3]) }).masked()
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.state[3] = [0; 2];
        self.deal(rng, true);
    }

    fn step(&mut self, action: Action, rng: &mut Rng) -> Outcome {
        let ([_, asked, illegal, [steps, total]], answers) = (&mut self.state, action.values());
        assert!(
            answers[0] != f32::from(illegal[0]) && (self.is_mixed || answers[1] != f32::from(illegal[1])),
            "an illegal answer"
        );
        let right = answers.iter().zip(*asked).filter(|(answer, cue)| (*answer - f32::from(*cue)).abs() < 0.5).count();
        (*steps, *total) = (*steps + 1, *total + right as u8);
        self.deal(rng, false);
        Outcome::new(right as f32 / 8.0, false).truncated_if(self.state[3][0] == 4)
    }

    fn observe(&self, obs: &mut [f32]) {
        let [shown, _, illegal, [steps, _]] = self.state;
        obs[0] = shown[0].into();
        obs[1..4].fill(f32::from(steps) / 4.0);
        (0..)
            .zip(&mut obs[4..])
            .for_each(|(choice, flag)| *flag = f32::from(choice % 3 != illegal[choice as usize / 3]));
    }

    fn observe_images(&self, pixels: &mut [u8]) {
        (0..).zip(pixels).for_each(|(index, pixel)| *pixel = 2 * u8::from(index / 4 == self.state[0][1]));
    }

    fn report(&self, info: &mut Metrics) {
        info.record("is_success", self.state[3][1] == 8);
        info.record("right answers", self.state[3][1]);
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}

impl Persist for Quiz {
    fn persist(&mut self, archive: &mut Archive) -> Result<()> {
        archive.value("state", &mut self.state)
    }
}
