use std::io::Write;

use image::codecs::gif::{GifEncoder, Repeat};
use image::imageops::{FilterType, resize};
use image::{Delay, DynamicImage, Frame, RgbImage, RgbaImage};
use tallow_core::{Error, Picture, Policy, Result, Scene, Seed, VecEnv};
use tiny_skia::{Color, LineCap, LineJoin, Paint, PathBuilder, Pixmap, Stroke, Transform};

/// A film ends after this many frames, even if its episode does not.
pub const MAX_FILM_FRAMES: usize = 3_000;
/// The longer side of a drawn scene, and about that of an image that is smaller.
const SIDE: u32 = 480;
const FRAME_MILLISECONDS: u32 = 40;

/// Writes a GIF of the policy playing one episode in the first lane of `env`.
pub fn film(policy: &mut dyn Policy, env: &mut dyn VecEnv, seed: Seed, gif: &mut dyn Write) -> Result<()> {
    tallow_runner::check_fit(policy, env)?;
    let mut encoder = GifEncoder::new_with_speed(gif, 20);
    encoder.set_repeat(Repeat::Infinite).map_err(Error::other)?;
    let mut actions = vec![0.0; env.lanes() * env.spaces().action.width()];
    let mut beginning: Vec<_> = (0..env.lanes()).collect();
    env.reset(seed)?;
    for _ in 0..MAX_FILM_FRAMES {
        let image = env
            .draw()?
            .and_then(rasterize)
            .ok_or_else(|| Error::Setting("this environment does not draw itself".into()))?;
        encoder
            .encode_frame(Frame::from_parts(image, 0, 0, Delay::from_numer_denom_ms(FRAME_MILLISECONDS, 1)))
            .map_err(Error::other)?;
        policy.begin_episodes(&beginning);
        policy.act(env.obs(), &mut actions)?;
        let steps = env.step(&actions)?;
        beginning = steps.ended_lanes().collect();
        if steps.episodes()?.iter().any(|episode| episode.lane == 0) {
            break;
        }
    }
    Ok(())
}

fn rasterize(picture: Picture) -> Option<RgbaImage> {
    match picture {
        Picture::Scene(scene) => paint(&scene),
        Picture::Image { width, rgb } => {
            let image = RgbImage::from_raw(width as u32, rgb.len().checked_div(3 * width)? as u32, rgb)?;
            let zoom = (SIDE / image.width().max(image.height())).max(1);
            let image = if zoom > 1 {
                resize(&image, zoom * image.width(), zoom * image.height(), FilterType::Nearest)
            } else {
                image
            };
            Some(DynamicImage::from(image).into_rgba8())
        }
    }
}

fn paint(Scene { x: [left, right], y: [bottom, top], strokes }: &Scene) -> Option<RgbaImage> {
    let scale = f64::from(SIDE) / (right - left).max(top - bottom);
    let mut pixmap = Pixmap::new(((right - left) * scale).round() as u32, ((top - bottom) * scale).round() as u32)?;
    pixmap.fill(Color::WHITE);
    for stroke in strokes {
        let mut path = PathBuilder::new();
        for [x, y] in &stroke.points {
            let (x, y) = (((x - left) * scale) as f32, ((top - y) * scale) as f32);
            if path.is_empty() { path.move_to(x, y) } else { path.line_to(x, y) }
        }
        let (mut paint, [red, green, blue]) = (Paint::default(), stroke.color);
        paint.set_color_rgba8(red, green, blue, u8::MAX);
        let line_cap = if stroke.round { LineCap::Round } else { LineCap::Butt };
        let pen = Stroke {
            width: (stroke.thickness * scale) as f32,
            line_cap,
            line_join: LineJoin::Round,
            ..Stroke::default()
        };
        if let Some(path) = path.finish() {
            pixmap.stroke_path(&path, &paint, &pen, Transform::identity(), None);
        }
    }
    RgbaImage::from_raw(pixmap.width(), pixmap.height(), pixmap.take())
}
