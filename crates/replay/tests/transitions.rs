//! What is stored: worked episode boundaries, and random play against a naive buffer.

use std::collections::BTreeMap;

use Status::{Running, Terminated, Truncated};
use tallow_replay::*;

const SAMPLINGS: [Sampling; 3] = [Sampling::Uniform, Sampling::Proportional, Sampling::Rank];

#[derive(Clone, Debug, PartialEq)]
struct Transition {
    obs: Vec<u8>,
    action: f32,
    reward: f32,
    discount: f32,
    next_obs: Vec<u8>,
}

fn floats() -> Spaces {
    Spaces::new(Space::bounded(1, 0.0, 255.0), Space::Discrete(100))
}

fn stacks(frames: usize, width: usize) -> Spaces {
    Spaces::new(Space::Pixels(Pixels { frames, height: 1, width, channels: 1 }), Space::Discrete(100))
}

fn rows(batch: &Batch) -> impl Iterator<Item = (u64, Transition)> {
    let values = |obs: &ObsBuffer, row| match obs.view().row(row, obs.view().len() / batch.len()) {
        Obs::Floats(values) => values.iter().map(|&value| value as u8).collect(),
        pixels => pixels.as_bytes().to_vec(),
    };
    (0..batch.len()).map(move |row| {
        let (obs, next_obs) = (values(&batch.obs, row), values(&batch.next_obs, row));
        let (action, reward, discount) = (batch.action[row], batch.reward[row], batch.discount[row]);
        (batch.ids[row], Transition { obs, action, reward, discount, next_obs })
    })
}

/// Everything in a small buffer, oldest first.
fn contents(replay: &mut Replay) -> Vec<Transition> {
    let mut batch = Batch::default();
    replay.sample(2_000, &mut Seed(0).rng(), &mut batch).unwrap();
    let found: Vec<_> = rows(&batch).collect::<BTreeMap<_, _>>().into_values().collect();
    assert_eq!(found.len(), replay.len());
    found
}

/// Pushes an episode to every lane; its observations count from 0 and the action is the lane's number.
fn play(replay: &mut Replay, rewards: &[f32], end: Status) {
    let lanes = replay.settings().lanes;
    let actions: Vec<_> = (0..lanes).map(|lane| lane as f32).collect();
    for (time, &reward) in rewards.iter().enumerate() {
        let status = vec![if time + 1 == rewards.len() { end } else { Running }; lanes];
        let [obs, reward, next_obs] = [time as f32, reward, time as f32 + 1.0].map(|value| vec![value; lanes]);
        replay.push(&Steps::new(&obs[..], &actions, &reward, &next_obs[..], &status)).unwrap();
    }
}

#[test]
fn an_episode_tail_has_shorter_returns() {
    for (end, discounts) in [(Truncated, [0.125, 0.125, 0.25, 0.5]), (Terminated, [0.125, 0.0, 0.0, 0.0])] {
        for (sampling, (capacity, lanes)) in SAMPLINGS.into_iter().flat_map(|kind| [(kind, (9, 1)), (kind, (5, 2))]) {
            let settings = ReplaySettings::new(capacity).with_lanes(lanes).with_returns(3, 0.5).with_sampling(sampling);
            let mut replay = Replay::new(&floats(), settings).unwrap();
            play(&mut replay, &[1.0, 2.0, 4.0, 8.0], end);
            assert_eq!(replay.len(), capacity.min(4 * lanes));
            for stored in contents(&mut replay) {
                let time = usize::from(stored.obs[0]);
                assert_eq!((stored.reward, stored.discount), ([3.0, 6.0, 8.0, 8.0][time], discounts[time]));
                assert_eq!(stored.next_obs, [[3, 4, 4, 4][time]]);
            }
        }
    }
}

#[test]
fn a_tail_is_stored_once() {
    for n_steps in [1, 3] {
        let mut replay = Replay::new(&floats(), ReplaySettings::new(99).with_returns(n_steps, 0.99)).unwrap();
        [1, 2, 4].into_iter().for_each(|length| play(&mut replay, &vec![1.0; length], Terminated));
        replay.truncate_episodes();
        assert_eq!(replay.len(), 7);
    }
}

#[test]
fn both_flags_at_once_leave_only_the_reward() {
    let mut replay = Replay::new(&floats(), ReplaySettings::new(1)).unwrap();
    play(&mut replay, &[1.0], Status::from_flags(true, true));
    let stored = &contents(&mut replay)[0];
    assert_eq!(stored.reward + stored.discount * 10.0, 1.0);
}

#[test]
fn compact_frames_keep_the_last_observation_of_an_episode() {
    let episodes: [([u8; 4], [u8; 4], _); 3] = [
        ([1, 1, 1, 1], [1, 1, 1, 2], Running),
        ([1, 1, 1, 2], [1, 1, 2, 3], Truncated),
        ([100; 4], [100, 100, 100, 101], Truncated),
    ];
    let mut replay = Replay::new(&stacks(4, 1), ReplaySettings::new(3)).unwrap();
    for _lap in 0..3 {
        for (obs, next_obs, status) in &episodes {
            replay.push(&Steps::new(obs, &[0.0], &[0.0], next_obs, &[*status])).unwrap();
        }
        for (stored, (obs, next_obs, _)) in contents(&mut replay).iter().zip(&episodes) {
            assert_eq!((&stored.obs[..], &stored.next_obs[..]), (&obs[..], &next_obs[..]));
        }
    }
}

/// Keeps every step whole, and computes each return from its definition.
#[derive(Default)]
struct Naive {
    open: BTreeMap<usize, Vec<Transition>>,
    finished: Vec<Transition>,
}

impl Naive {
    fn finish(&mut self, lane: usize, status: Status, horizon: usize) {
        let open = self.open.entry(lane).or_default();
        while open.len() >= if status == Running { horizon } else { 1 } {
            self.finished.push(Transition {
                reward: open.iter().enumerate().map(|(k, step)| 0.5_f32.powi(k as i32) * step.reward).sum(),
                discount: if status == Terminated { 0.0 } else { 0.5_f32.powi(open.len() as i32) },
                next_obs: open[open.len() - 1].next_obs.clone(),
                ..open[0].clone()
            });
            open.remove(0);
        }
    }
}

/// A random game with repeated frames, lost lives that reset nothing, and both kinds of padding.
fn random_step(stack: &mut Vec<u8>, frame_len: usize, rng: &mut Rng) -> (Transition, Status) {
    let frame = |rng: &mut Rng| (0..frame_len).map(|_| rng.below(3) as u8).collect::<Vec<_>>();
    let (obs, next_obs) = (stack.clone(), [&stack[frame_len..], &frame(rng)].concat());
    let status = [Terminated, Truncated].get(rng.below(12)).copied().unwrap_or(Running);
    *stack = match rng.below(3) {
        0 if status != Running => frame(rng).repeat(obs.len() / frame_len),
        1 if status != Running => [vec![0; obs.len() - frame_len], frame(rng)].concat(),
        _ => next_obs.clone(),
    };
    (Transition { obs, action: rng.below(100) as f32, reward: rng.below(9) as f32, discount: 0.0, next_obs }, status)
}

#[test]
fn random_play_matches_a_naive_buffer_through_wrap_around_and_restores() {
    for case in 0..120 {
        let mut rng = Seed(case).rng();
        let [capacity, lanes, n_steps, frames, frame_len] = [30, 4, 5, 4, 3].map(|most| 1 + rng.below(most));
        let pixels = rng.chance(0.6);
        let spaces = if pixels {
            stacks(frames, frame_len)
        } else {
            Spaces::new(Space::bounded(frames * frame_len, 0.0, 9.0), Space::Discrete(100))
        };
        let sampling = SAMPLINGS[case as usize % 3];
        let settings =
            ReplaySettings::new(capacity).with_lanes(lanes).with_returns(n_steps, 0.5).with_sampling(sampling);
        let (mut replay, mut queue) =
            (Replay::new(&spaces, settings).unwrap(), NStepQueue::new(&spaces, lanes, n_steps, 0.5).unwrap());
        let (mut naive, mut current, mut batch) =
            (Naive::default(), vec![vec![0; frames * frame_len]; lanes], Batch::default());

        for _ in 0..80 {
            let (played, status): (Vec<_>, Vec<_>) =
                current.iter_mut().map(|stack| random_step(stack, frame_len, &mut rng)).unzip();
            let column = |field: fn(&Transition) -> &Vec<u8>| match played.iter().flat_map(field).copied() {
                bytes if pixels => ObsBuffer::Pixels(bytes.collect()),
                bytes => ObsBuffer::Floats(bytes.map(f32::from).collect()),
            };
            let (obs, next_obs) = (column(|step| &step.obs), column(|step| &step.next_obs));
            let (action, reward): (Vec<_>, Vec<_>) = played.iter().map(|step| (step.action, step.reward)).unzip();
            let steps = Steps::new(obs.view(), &action, &reward, next_obs.view(), &status);
            replay.push(&steps).unwrap();
            queue.push(&steps).unwrap();
            for (lane, step) in played.into_iter().enumerate() {
                naive.open.entry(lane).or_default().push(step);
                naive.finish(lane, status[lane], n_steps);
            }
            if rng.chance(0.03) {
                replay.truncate_episodes();
                queue.truncate_episodes();
                (0..lanes).for_each(|lane| naive.finish(lane, Truncated, n_steps));
            }
            if rng.chance(0.1) {
                let saved = (replay.save().unwrap(), queue.save().unwrap());
                (replay, queue) =
                    (Replay::new(&spaces, settings).unwrap(), NStepQueue::new(&spaces, lanes, n_steps, 0.5).unwrap());
                replay.restore(&saved.0).unwrap();
                queue.restore(&saved.1).unwrap();
            }

            queue.take(rng.below(queue.len() + 1), &mut batch).unwrap();
            rows(&batch).for_each(|(id, stored)| assert_eq!(stored, naive.finished[id as usize], "case {case}"));
            assert_eq!(replay.len(), naive.finished.len().min(capacity), "case {case}");
            if !replay.is_empty() {
                replay.sample(16, &mut rng, &mut batch).unwrap();
                for (id, stored) in rows(&batch) {
                    assert!(id as usize + capacity >= naive.finished.len(), "case {case}");
                    assert_eq!(stored, naive.finished[id as usize], "case {case}");
                }
                replay.update_priorities(&batch.ids, &batch.reward).unwrap();
            }
        }
    }
}

#[test]
fn whole_episode_returns_wait_for_the_end() {
    let (mut queue, mut batch) =
        (NStepQueue::new(&floats(), 1, NStepQueue::WHOLE_EPISODE, 0.5).unwrap(), Batch::default());
    for (reward, status) in [(1.0, Running), (2.0, Running), (4.0, Running), (8.0, Terminated)] {
        assert!(queue.is_empty() && queue.take(1, &mut batch).is_err());
        queue.push(&Steps::new(&[0.0], &[0.0], &[reward], &[0.0], &[status])).unwrap();
    }
    queue.take(4, &mut batch).unwrap();
    assert_eq!(batch.reward, [4.0, 6.0, 8.0, 8.0]);
}

#[test]
fn a_warm_buffer_allocates_nothing() {
    for (sampling, spaces) in SAMPLINGS.into_iter().flat_map(|kind| [(kind, floats()), (kind, stacks(2, 1))]) {
        let mut replay =
            Replay::new(&spaces, ReplaySettings::new(50).with_returns(3, 0.99).with_sampling(sampling)).unwrap();
        let (mut rng, mut batch) = (Seed(0).rng(), Batch::default());
        let mut work = || {
            for time in 0..250_u8 {
                let (pixels, values) = ([time, time + 1, time + 2], [f32::from(time)]);
                let (obs, next_obs) = match spaces.obs {
                    Space::Pixels(_) => (Obs::Pixels(&pixels[..2]), Obs::Pixels(&pixels[1..])),
                    _ => (Obs::Floats(&values), Obs::Floats(&values)),
                };
                replay
                    .push(&Steps::new(obs, &[0.0], &values, next_obs, &[Status::from_flags(time % 7 == 0, false)]))
                    .unwrap();
                replay.sample(8, &mut rng, &mut batch).unwrap();
                replay.update_priorities(&batch.ids, &batch.reward).unwrap();
            }
        };
        work();
        assert_eq!(allocation_counter::measure(work).count_total, 0, "{sampling:?} on {spaces}");
    }
}

#[test]
fn advantages_bootstrap_across_a_time_limit_but_not_an_end() {
    // Lane 1 is a decoy, truncated at every step. Each observation is its own value.
    for (middle, expected) in [(Truncated, [1.5, 2.0, -1.0]), (Terminated, [0.25, -3.0, -1.0])] {
        let mut rollout = Rollout::new(&floats(), 2).unwrap();
        for (obs, next_obs, status) in [(2.0, 4.0, Running), (4.0, 10.0, middle), (6.0, 8.0, Running)] {
            rollout
                .push(&Steps::new(&[obs, 0.0], &[0.0; 2], &[1.0, 0.0], &[next_obs, 20.0 * obs], &[status, Truncated]))
                .unwrap();
        }
        let (values, final_values) = (rollout.obs().floats().unwrap(), rollout.final_obs().floats().unwrap());
        let advantages = rollout.advantages(rollout.reward(), values, final_values, 0.5, 0.5).unwrap();
        assert_eq!(advantages, [expected[0], 20.0, expected[1], 40.0, expected[2], 60.0]);
    }
}

#[test]
fn a_cut_in_a_rollout_is_a_truncation() {
    let mut rollout = Rollout::new(&floats(), 1).unwrap();
    rollout.push(&Steps::new(&[2.0], &[0.0], &[1.0], &[10.0], &[Running])).unwrap();
    rollout.truncate_episodes();
    rollout.push(&Steps::new(&[6.0], &[0.0], &[1.0], &[8.0], &[Running])).unwrap();
    assert_eq!(rollout.final_obs(), Obs::Floats(&[10.0, 8.0]));
    assert_eq!(rollout.advantages(&[1.0, 1.0], &[2.0, 6.0], &[10.0, 8.0], 0.5, 0.5).unwrap(), [4.0, -1.0]);
}
