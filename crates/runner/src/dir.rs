//! A directory that stays the same one when it is moved, or another takes its name.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tallow_core::{Error, InFile, Result};

pub use self::platform::Dir;

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    /// Makes the file, or empties it.
    Overwrite,
    /// Makes the file, or keeps what it holds.
    Extend,
}

impl Dir {
    /// Replaces a file so that, whenever the process or the machine stops, it is whole: old or new.
    pub fn replace(&self, name: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let partial = name.with_added_extension("partial");
        let attempt = || {
            let mut file = BufWriter::with_capacity(1 << 16, self.file(&partial, Access::Overwrite)?);
            write(&mut file)?;
            file.flush()?;
            file.get_ref().sync_data()?;
            Ok::<_, Error>(self.rename(&partial, name)?)
        };
        // The first error is the one to report, even if the remains cannot be removed.
        attempt().inspect_err(|_| drop(self.remove(&partial)))
    }
}

/// Writes a file so that, whenever the process or the machine stops, `path` is whole: old or new.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    Dir::current().replace(path, write).in_file(path)
}

#[cfg(unix)]
mod platform {
    use std::os::fd::{AsFd, BorrowedFd};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, fstat, mkdirat, openat, renameat, statat, unlinkat};

    use super::{Access, File, Path, io};

    #[derive(Debug)]
    pub struct Dir(Option<File>);

    impl Dir {
        pub fn current() -> Self {
            Self(None)
        }

        pub fn open(path: &Path) -> io::Result<Self> {
            Ok(Self(Some(File::open(path)?)))
        }

        fn fd(&self) -> BorrowedFd<'_> {
            self.0.as_ref().map_or(CWD, File::as_fd)
        }

        pub fn file(&self, name: &Path, access: Access) -> io::Result<File> {
            let flags = match access {
                Access::Read => OFlags::RDONLY,
                Access::Overwrite => OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC,
                Access::Extend => OFlags::WRONLY | OFlags::CREATE,
            };
            Ok(openat(self.fd(), name, flags | OFlags::CLOEXEC, Mode::from_raw_mode(0o666))?.into())
        }

        pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
            Ok(renameat(self.fd(), from, self.fd(), to)?)
        }

        pub fn remove(&self, name: &Path) -> io::Result<()> {
            Ok(unlinkat(self.fd(), name, AtFlags::empty())?)
        }

        pub fn make_dir(&self, name: &Path) -> io::Result<()> {
            Ok(mkdirat(self.fd(), name, Mode::from_raw_mode(0o777))?)
        }

        pub fn has(&self, name: &Path) -> bool {
            statat(self.fd(), name, AtFlags::empty()).is_ok()
        }

        /// Whether `name` is still this open `file`.
        pub fn holds(&self, name: &Path, file: &File) -> bool {
            let both = statat(self.fd(), name, AtFlags::empty()).ok().zip(fstat(file).ok());
            both.is_some_and(|(named, open)| (named.st_dev, named.st_ino) == (open.st_dev, open.st_ino))
        }
    }
}

/// Windows lets nobody move or delete a directory in which a file is open, so there its path is enough.
#[cfg(not(unix))]
mod platform {
    use std::fs;
    use std::path::PathBuf;

    use super::{Access, File, Path, io};

    #[derive(Debug)]
    pub struct Dir(PathBuf);

    impl Dir {
        pub fn current() -> Self {
            Self(PathBuf::new())
        }

        pub fn open(path: &Path) -> io::Result<Self> {
            std::path::absolute(path).map(Self)
        }

        pub fn file(&self, name: &Path, access: Access) -> io::Result<File> {
            let (reads, empties) = (matches!(access, Access::Read), matches!(access, Access::Overwrite));
            File::options().read(reads).write(!reads).create(!reads).truncate(empties).open(self.0.join(name))
        }

        pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
            fs::rename(self.0.join(from), self.0.join(to))
        }

        pub fn remove(&self, name: &Path) -> io::Result<()> {
            fs::remove_file(self.0.join(name))
        }

        pub fn make_dir(&self, name: &Path) -> io::Result<()> {
            fs::create_dir(self.0.join(name))
        }

        pub fn has(&self, name: &Path) -> bool {
            self.0.join(name).exists()
        }

        pub fn holds(&self, name: &Path, _: &File) -> bool {
            self.has(name)
        }
    }
}
