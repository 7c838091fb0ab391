/// Red, green and blue.
pub type Color = [u8; 3];

/// What an environment looks like.
#[derive(Clone, Debug, PartialEq)]
pub enum Picture {
    /// Pixels, row by row from the top.
    Image {
        /// Pixels in a row.
        width: usize,
        /// Three bytes for each pixel.
        rgb: Vec<u8>,
    },
    /// Shapes, which whoever shows them turns into pixels.
    Scene(Scene),
}

/// Shapes on a white ground, in the environment's own coordinates, with y pointing up.
#[derive(Clone, Debug, PartialEq)]
pub struct Scene {
    /// The left and right edges of the view.
    pub x: [f64; 2],
    /// Its bottom and top edges.
    pub y: [f64; 2],
    /// The shapes, from the back to the front.
    pub strokes: Vec<Stroke>,
}

/// A thick line through some points.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stroke {
    /// The points.
    pub points: Vec<[f64; 2]>,
    /// The line's thickness.
    pub thickness: f64,
    /// Whether its ends are round, or else cut off square.
    pub round: bool,
    /// Its color.
    pub color: Color,
}

impl Scene {
    /// An empty view.
    pub fn new(x: [f64; 2], y: [f64; 2]) -> Self {
        Self { x, y, strokes: Vec::new() }
    }

    /// Adds a line with round ends.
    pub fn line(mut self, points: impl IntoIterator<Item = [f64; 2]>, thickness: f64, color: Color) -> Self {
        self.strokes.push(Stroke { points: points.into_iter().collect(), thickness, round: true, color });
        self
    }

    /// Adds a rectangle that runs from one point to another.
    pub fn bar(mut self, from: [f64; 2], to: [f64; 2], thickness: f64, color: Color) -> Self {
        self.strokes.push(Stroke { points: vec![from, to], thickness, round: false, color });
        self
    }

    /// Adds a filled circle.
    pub fn disc(self, centre: [f64; 2], radius: f64, color: Color) -> Self {
        self.line([centre, centre], 2.0 * radius, color)
    }
}

impl From<Scene> for Picture {
    fn from(scene: Scene) -> Self {
        Self::Scene(scene)
    }
}
