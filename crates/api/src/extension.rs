//! What `setup` and the daemon must both know of tabmux's extension.

/// Follows from the `key` in its manifest.
pub const ID: &str = "clidcmoncbiljlgjlegbdmfhnoafglhf";
pub const PROTOCOL: u32 = 1;
