//! Opening a LevelDB in place, with no lock and no change to it, whether or not its Chrome runs.
//!
//! LevelDB writes even to open a database. So it gets a file system in which all that it writes stays in memory.

use std::{
    fs,
    io::{self, Cursor, Read, Write},
    path::{Path, PathBuf},
    rc::Rc,
};

use memchr::memmem;
use rusty_leveldb::{
    DB, MemEnv, Options, PosixDiskEnv, Result,
    env::{Env, FileLock, Logger, RandomAccess},
};

/// A log is made of blocks of this size. A record that goes on in the next block has a new header there.
const LOG_BLOCK_BYTES: usize = 32 * 1024;
const LOG_HEADER_BYTES: usize = 7;

/// Only keys that have one of the `words` in them are sure to be up to date.
pub(super) fn open(folder: &Path, words: Vec<String>) -> Result<DB> {
    let overlay = Overlay {
        disk: PosixDiskEnv::new(),
        memory: MemEnv::new(),
        words,
    };
    let options = Options {
        env: Rc::new(Box::new(overlay)),
        create_if_missing: false,
        // With this, the log is never turned into a table.
        write_buffer_size: usize::MAX,
        ..Options::default()
    };
    DB::open(folder, options)
}

struct Overlay {
    disk: PosixDiskEnv,
    memory: MemEnv,
    words: Vec<String>,
}

impl Overlay {
    fn holder_of(&self, path: &Path) -> &dyn Env {
        if self.memory.exists(path).unwrap_or(false) {
            &self.memory
        } else {
            &self.disk
        }
    }

    fn is_of_interest(&self, log: &[u8]) -> bool {
        let mut joined = Vec::with_capacity(log.len());
        for block in log.chunks(LOG_BLOCK_BYTES) {
            joined.extend_from_slice(block.get(LOG_HEADER_BYTES..).unwrap_or_default());
        }
        let mut words = self.words.iter();
        words.any(|word| memmem::find(&joined, word.as_bytes()).is_some())
    }
}

impl Env for Overlay {
    /// Replaying the log is most of the work of opening, and most logs are about other sites alone.
    fn open_sequential_file(&self, path: &Path) -> Result<Box<dyn Read>> {
        if path.extension().is_none_or(|ending| ending != "log") {
            return self.holder_of(path).open_sequential_file(path);
        }
        let log = fs::read(path)?;
        if self.is_of_interest(&log) {
            return Ok(Box::new(Cursor::new(log)));
        }
        Ok(Box::new(io::empty()))
    }

    fn open_random_access_file(&self, path: &Path) -> Result<Box<dyn RandomAccess>> {
        self.holder_of(path).open_random_access_file(path)
    }

    fn open_writable_file(&self, path: &Path) -> Result<Box<dyn Write>> {
        self.memory.open_writable_file(path)
    }

    /// Only the log and the manifest are appended to, and neither is read again.
    fn open_appendable_file(&self, _path: &Path) -> Result<Box<dyn Write>> {
        Ok(Box::new(io::sink()))
    }

    fn exists(&self, path: &Path) -> Result<bool> {
        self.holder_of(path).exists(path)
    }

    fn children(&self, path: &Path) -> Result<Vec<PathBuf>> {
        self.disk.children(path)
    }

    fn size_of(&self, path: &Path) -> Result<usize> {
        self.holder_of(path).size_of(path)
    }

    fn delete(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    fn mkdir(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    fn rmdir(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.memory.rename(from, to)
    }

    fn lock(&self, _path: &Path) -> Result<FileLock> {
        Ok(FileLock { id: String::new() })
    }

    fn unlock(&self, _lock: FileLock) -> Result<()> {
        Ok(())
    }

    fn new_logger(&self, _path: &Path) -> Result<Logger> {
        Ok(Logger::new(Box::new(io::sink())))
    }

    fn micros(&self) -> u64 {
        self.disk.micros()
    }

    fn sleep_for(&self, micros: u32) {
        self.disk.sleep_for(micros);
    }
}
