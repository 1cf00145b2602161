//! Copying and replacing programs that may be running.

use std::{fs, io, path::Path};

/// Whether [`copy_program`] or a link made `copy` from `program` as it is now. Internal to tabmux.
#[doc(hidden)]
pub fn is_copy_of(copy: &Path, program: &Path) -> bool {
    let stamp = |path: &Path| {
        let file = fs::metadata(path).ok()?;
        Some((file.len(), file.modified().ok()?))
    };
    stamp(copy).is_some() && stamp(copy) == stamp(program)
}

/// Replaces `copy` in one step, so that nobody runs half a program. Internal to tabmux.
#[doc(hidden)]
pub fn copy_program(program: &Path, copy: &Path) -> io::Result<()> {
    let draft = copy.with_added_extension(format!("{}.new", std::process::id()));
    fs::copy(program, &draft)?;
    fs::File::options()
        .write(true)
        .open(&draft)?
        .set_modified(fs::metadata(program)?.modified()?)?;
    if fs::rename(&draft, copy).is_ok() {
        return Ok(());
    }
    remove_program(copy)?;
    fs::rename(draft, copy)
}

/// Frees a program's name. Windows cannot delete a running program but can rename it, so such a one is set aside, and
/// deleted by a later call. Internal to tabmux.
#[doc(hidden)]
pub fn remove_program(program: &Path) -> io::Result<()> {
    const SET_ASIDE: &str = "replaced";
    for entry in fs::read_dir(program.with_file_name(""))?.flatten() {
        if entry
            .path()
            .extension()
            .is_some_and(|ending| ending == SET_ASIDE)
        {
            // It may still be running.
            _ = fs::remove_file(entry.path());
        }
    }
    match fs::remove_file(program) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => fs::rename(
            program,
            program.with_added_extension(format!("{}.{SET_ASIDE}", std::process::id())),
        ),
        _ => Ok(()),
    }
}
