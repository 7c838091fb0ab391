//! The text of a progress bar, which Python prints wherever its output goes.

use std::io;
use std::sync::{Arc, Mutex};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};
use pyo3::prelude::*;
use tallow::{Error, Figure};

use crate::error::Result;

const TEMPLATE: &str = "{bar:20} {percent:>3}% {human_pos}/{human_len} steps, return {msg}, {eta} left";

#[pyclass(frozen, module = "tallow._native")]
pub struct Bar(ProgressBar, Line);

#[pymethods]
impl Bar {
    #[new]
    fn new(env_steps: u64, total_steps: u64) -> Result<Self> {
        let (line, style) = (Line::default(), ProgressStyle::with_template(TEMPLATE).map_err(Error::other)?);
        let target = ProgressDrawTarget::term_like(Box::new(line.clone()));
        let bar = ProgressBar::with_draw_target(Some(total_steps), target).with_style(style).with_position(env_steps);
        bar.reset_eta();
        Ok(Self(bar, line))
    }

    fn line(&self, env_steps: u64, recent_return: Option<f64>) -> String {
        let Self(bar, Line(text)) = self;
        bar.update(|state| state.set_pos(env_steps.min(state.len().unwrap_or(env_steps))));
        text.lock().into_iter().for_each(|mut text| text.clear());
        bar.set_message(recent_return.map_or("-".into(), |score| Figure::new(score).to_string()));
        text.lock().map(|text| text.clone()).unwrap_or_default()
    }
}

/// A terminal that keeps whatever is written to it.
#[derive(Clone, Debug, Default)]
struct Line(Arc<Mutex<String>>);

impl TermLike for Line {
    fn width(&self) -> u16 {
        79
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.0.lock().into_iter().for_each(|mut line| line.push_str(text.trim_matches('\r')));
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)
    }

    fn clear_line(&self) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }
}
