use std::io::{Write, stdout};
use std::path::PathBuf;

use crate::report;
use anyhow::Result;
use clap::Args;

use super::terminal::say;

#[derive(Args)]
pub struct Report {
    /// Run folders, or folders that hold them
    #[arg(value_name = "DIR", required = true)]
    dirs: Vec<PathBuf>,
    /// The page to write; a name that ends in .svg gets one plot for each environment
    #[arg(long, value_name = "FILE.html")]
    out: PathBuf,
    /// The logged scalar that an .svg shows
    #[arg(long, value_name = "TAG", default_value = "rollout/ep_rew_mean")]
    scalar: String,
}

impl Report {
    pub fn run(self) -> Result<u8> {
        let report = report::Report::read(&self.dirs)?;
        let (extension, text) = match self.out.extension() {
            Some(extension) if extension == "svg" => ("svg", report.to_svg(&self.scalar)?),
            _ => ("html", report.to_html()?),
        };
        super::write_output(&self.out, extension, |file| Ok(file.write_all(text.as_bytes())?))?;
        writeln!(stdout(), "{}", super::table_of(report::COLUMNS, report.rows()).trim_fmt())?;
        say(format_args!("wrote {}", self.out.display()));
        Ok(0)
    }
}
