//! Finds out whether copies of an environment disturb each other.
//!
//! A throwaway copy plays some seeded steps alone. A fresh one then plays the same, in turns with a neighbour. Whatever
//! they share, be it a class attribute, a global generator, a file or a server, shows as a difference.

use std::time::{Duration, Instant};

use tallow_core::serde_json::json;
use tallow_core::{Error, Result};

use super::source::{Source, describe};
use super::worker::{Verb, Worker};
use crate::Copies;

/// A slow simulator stops its trial here, once it has had `MIN_TURNS`.
const TIME: Duration = Duration::from_secs(1);
const MIN_TURNS: usize = 8;

/// The steps in each turn: single ones, as shared state shows when turns change, then more, to reach later events.
fn turns() -> impl Iterator<Item = usize> {
    [1; 24].into_iter().chain([8; 6]).chain([32; 4])
}

/// A digest of a turn of one of a worker's lanes. The neighbour has other seeds, and restarts now and then.
fn play(worker: &mut Worker, lane: usize, turn: usize, steps: usize, is_neighbour: bool) -> Result<Vec<u8>> {
    let seed = (turn == 0).then_some(1 + usize::from(is_neighbour));
    let resets = turn == 0 || (is_neighbour && turn % 4 == 2);
    worker.send_json(Verb::Trial, &json!({"lane": lane, "resets": resets, "seed": seed, "steps": steps}));
    worker.receive().map(<[u8]>::to_vec)
}

/// The digests of a worker's first lane playing alone, for these many turns or else for as many as time allows.
fn alone(worker: &mut Worker, count: Option<usize>) -> Result<Vec<Vec<u8>>> {
    let start = Instant::now();
    let goes_on =
        |&(turn, _): &(usize, _)| count.map_or(turn < MIN_TURNS || start.elapsed() < TIME, |count| turn < count);
    turns().enumerate().take_while(goes_on).map(|(turn, steps)| play(worker, 0, turn, steps, false)).collect()
}

/// Whether a copy plays as `expected` when each of its turns follows a neighbour's. `play` is told whose turn it is.
fn is_undisturbed(expected: &[Vec<u8>], mut play: impl FnMut(usize, usize, bool) -> Result<Vec<u8>>) -> Result<bool> {
    for ((turn, steps), expected) in turns().enumerate().zip(expected) {
        play(turn, steps, true)?;
        if play(turn, steps, false)? != *expected {
            return Ok(false);
        }
    }
    Ok(true)
}

fn add_copy(source: &Source, worker: &mut Worker) -> Result<()> {
    source.request(worker, 1);
    describe(worker).map(drop)
}

fn fresh_copy(source: &mut Source) -> Result<Worker> {
    let mut worker = source.worker()?;
    add_copy(source, &mut worker).map(|()| worker)
}

/// A failure here only shows that copies cannot be trusted together. One that is the environment's own will recur.
fn shown<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Interrupted) => Err(Error::Interrupted),
        outcome => Ok(outcome.ok()),
    }
}

/// How copies can exist together, and what stands in the way of more than one.
pub fn find(source: &mut Source) -> Result<(Copies, String)> {
    let mut worker = fresh_copy(source)?;
    let expected = shown(alone(&mut worker, None))?;
    if let Some(expected) = &expected {
        let together = add_copy(source, &mut worker).and_then(|()| {
            is_undisturbed(expected, |turn, steps, is_neighbour| {
                play(&mut worker, usize::from(!is_neighbour), turn, steps, is_neighbour)
            })
        });
        if shown(together)? == Some(true) && shown(worker.ask(Verb::Close, &[]))?.is_some() {
            source.give_back(worker);
            return Ok((Copies::Shared, String::new()));
        }
    }
    source.start_workers(2)?;
    drop(worker);

    let mut first = fresh_copy(source)?;
    let mut second = match fresh_copy(source) {
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        Err(cause) => return Ok((Copies::Single, cause.to_string().lines().last().unwrap_or_default().into())),
        Ok(second) => second,
    };
    let Some(expected) = expected else { return Ok((Copies::Separate, String::new())) };
    let apart = is_undisturbed(&expected, |turn, steps, is_neighbour| {
        play(if is_neighbour { &mut second } else { &mut first }, 0, turn, steps, is_neighbour)
    });
    first.hang_up();
    drop((second, first));
    // A difference proves nothing if the environment does not even repeat itself.
    if shown(apart)? != Some(true) && shown(alone(&mut fresh_copy(source)?, Some(expected.len())))? == Some(expected) {
        return Ok((Copies::Single, "copies disturb each other even from separate processes".into()));
    }
    Ok((Copies::Separate, String::new()))
}
