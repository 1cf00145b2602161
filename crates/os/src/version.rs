//! The system's name and version, for a bug report.

/// The distribution's name and the kernel's version. Blocks. Internal to tabmux.
#[doc(hidden)]
#[cfg(target_os = "linux")]
pub fn system_version() -> String {
    // A minimal container may not have this file.
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let quoted_name = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let name = quoted_name.unwrap_or("Linux").trim_matches('"');
    let uname = rustix::system::uname();
    format!("{name}, kernel {}", uname.release().to_string_lossy())
}

/// The system's name, with its version if it tells that. Blocks. Internal to tabmux.
#[doc(hidden)]
#[cfg(not(target_os = "linux"))]
pub fn system_version() -> String {
    sysinfo::System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.to_owned())
}
