//! Copying and replacing programs that may be running.

use std::{fs, io, path::Path, time::SystemTime};

/// The extension of a program that was to be removed while it ran.
const SET_ASIDE: &str = "replaced";

/// Whether [`copy_program`] or a link made `copy` from `program` as it is now. Blocks. Internal to tabmux.
#[doc(hidden)]
pub fn is_copy_of(copy: &Path, program: &Path) -> bool {
    match (size_and_time(copy), size_and_time(program)) {
        (Ok(of_copy), Ok(of_program)) => of_copy == of_program,
        // A file that cannot be looked at is no good copy.
        _ => false,
    }
}

fn size_and_time(path: &Path) -> io::Result<(u64, SystemTime)> {
    let metadata = fs::metadata(path)?;
    Ok((metadata.len(), metadata.modified()?))
}

/// Replaces `copy` in one step, so that nobody runs half a program. Blocks. Internal to tabmux.
#[doc(hidden)]
pub fn copy_program(program: &Path, copy: &Path) -> io::Result<()> {
    let draft = copy.with_added_extension(format!("{}.new", std::process::id()));
    fs::copy(program, &draft)?;
    // The copy gets the program's time, by which `is_copy_of` knows it.
    let modified = fs::metadata(program)?.modified()?;
    fs::File::options()
        .write(true)
        .open(&draft)?
        .set_modified(modified)?;
    if fs::rename(&draft, copy).is_ok() {
        return Ok(());
    }
    // Windows refuses to replace a program that is running. Any other cause fails again below.
    remove_program(copy)?;
    fs::rename(draft, copy)
}

/// Frees a program's name. Windows cannot delete a running program but can rename it, so such a one is set aside, and
/// deleted by a later call. Blocks. Internal to tabmux.
#[doc(hidden)]
pub fn remove_program(program: &Path) -> io::Result<()> {
    let folder = program.with_file_name("");
    for entry in fs::read_dir(folder)?.flatten() {
        let file = entry.path();
        if file
            .extension()
            .is_some_and(|extension| extension == SET_ASIDE)
        {
            // It may still be running.
            _ = fs::remove_file(file);
        }
    }
    match fs::remove_file(program) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(_is_running) => {
            let extension = format!("{}.{SET_ASIDE}", std::process::id());
            fs::rename(program, program.with_added_extension(extension))
        }
    }
}
