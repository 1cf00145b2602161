//! The system's name and version, for a bug report.

/// Internal to tabmux.
#[doc(hidden)]
#[cfg(target_os = "linux")]
pub fn system_version() -> String {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="))
        .unwrap_or("Linux");
    format!(
        "{}, kernel {}",
        name.trim_matches('"'),
        rustix::system::uname().release().to_string_lossy()
    )
}

/// Internal to tabmux.
#[doc(hidden)]
#[cfg(not(target_os = "linux"))]
pub fn system_version() -> String {
    sysinfo::System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.to_owned())
}
