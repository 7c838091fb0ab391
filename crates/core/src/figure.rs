use std::fmt;

/// A score as people read it: to four significant figures and at least one decimal, with its error if it has one.
///
/// ```
/// use tallow_core::Figure;
///
/// assert_eq!(Figure::new(0.0004).to_string(), "0.0004");
/// assert_eq!(Figure::new(-149.72).within(Some(8.31)).to_string(), "-149.7 ± 8.3");
/// assert_eq!([3e-7, 500.0, 12_345.67].map(|score| Figure::new(score).to_string()), ["3.000e-7", "500.0", "12345.7"]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    value: f64,
    error: Option<f64>,
}

impl Figure {
    /// A figure without an error.
    pub fn new(value: f64) -> Self {
        Self { value, error: None }
    }

    /// The same figure with this error, which is shown to as many decimals.
    #[must_use]
    pub fn within(self, error: Option<f64>) -> Self {
        Self { error, ..self }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.value.abs().max(self.error.unwrap_or(0.0));
        let text = |number: f64| {
            if size != 0.0 && !(1e-5..1e12).contains(&size) {
                return format!("{number:.3e}");
            }
            let decimals = (3.0 - size.log10().floor()).clamp(1.0, 8.0) as usize;
            let text = format!("{number:.decimals$}");
            text[..text.trim_end_matches('0').len().max(text.len() + 1 - decimals)].to_string()
        };
        f.write_str(&text(self.value))?;
        self.error.map_or(Ok(()), |error| write!(f, " ± {}", text(error)))
    }
}

/// Text that a terminal shows and does not obey: its control characters, but for newlines and tabs, are escaped.
pub fn printable(text: &str) -> String {
    let is_obeyed = |letter: char| letter.is_control() && !"\n\t".contains(letter);
    text.chars()
        .map(|letter| if is_obeyed(letter) { letter.escape_debug().to_string() } else { letter.into() })
        .collect()
}
