//! The flags that keep one lease's pages and frames out of another lease's renderer process.
//!
//! A time zone, a locale, an open dialog and a busy script each take hold of a whole renderer. Chrome never lets two
//! browser contexts share one, but within a context, such as the shared jar, it does so to save memory.
//!
//! No flag governs the rest: a jar has one renderer for all of Chrome's error pages and one for each extension, and a
//! service worker or a shared worker runs in the renderer of one of the pages that use it. The spare renderer needs no
//! flag, as it is given out only once.

use super::{canonical_name, name, value_of};

/// Without this feature, a cross-site frame joins any renderer that has its site, whichever tab that belongs to. The
/// feature also overrides `ProcessPerSiteUpToMainFrameThreshold`, which does the same for whole tabs.
const NO_REUSE_FEATURE: &str = "DisableProcessReuse";

pub(super) const SEPARATING_FLAGS: [&str; 3] = [
    "--enable-features=DisableProcessReuse",
    // With this feature, a tab may move into the renderer of a page that another tab is prerendering.
    "--disable-features=ReusePrerenderingProcessForMainFrames",
    // Above its limit, Chrome puts a new tab into any renderer of the same site. It works the limit out from the
    // machine's memory. Recent versions lift it by themselves, and this does so for all.
    "--renderer-process-limit=100000",
];

/// Each of these puts unrelated tabs into one renderer.
const SHARING_FLAGS: [&str; 3] = [
    "--process-per-site",
    "--renderer-process-limit",
    "--single-process",
];

/// Whether the flag, or a feature that it lists, would let two leases share a renderer. A Chrome that is started for
/// leases does not get that part. Internal to tabmux.
#[doc(hidden)]
pub fn shares_renderers(flag: &str) -> bool {
    without_sharing(flag).as_deref() != Some(flag)
}

/// The flag without what would let two leases share a renderer, or `None` if that is all that it does.
pub(super) fn without_sharing(flag: &str) -> Option<String> {
    let flag_name = canonical_name(flag);
    if SHARING_FLAGS.contains(&flag_name.as_str()) {
        return None;
    }
    let mut entries: Vec<_> = value_of(flag).split(',').collect();
    let count = entries.len();
    match flag_name.as_str() {
        // Chrome disables a feature that is in both lists, so enabling ours is not enough.
        "--disable-features" => entries.retain(|entry| feature_name(entry) != NO_REUSE_FEATURE),
        // For one entry that it cannot parse, Chrome ignores the whole list, and ours with it.
        "--enable-features" => entries.retain(|entry| is_well_formed(entry)),
        _ => {}
    }
    if entries.len() == count {
        return Some(flag.to_owned());
    }
    Some(format!("{}={}", name(flag), entries.join(",")))
}

/// An entry of `--enable-features` is `Feature<Trial.Group:parameters`, of which only the feature is required.
fn is_well_formed(entry: &str) -> bool {
    let mut rest = entry;
    for separator in [':', '.', '<'] {
        if let Some((before, after)) = rest.split_once(separator) {
            if before.trim().is_empty() || after.contains(separator) {
                return false;
            }
            rest = before;
        }
    }
    true
}

/// The feature that an entry of a list names. The entry may have a `*` before the name, and a field trial after it.
fn feature_name(entry: &str) -> &str {
    let entry = entry.trim().trim_start_matches('*');
    match entry.split_once('<') {
        Some((feature, _trial)) => feature.trim_end(),
        None => entry,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_flag_that_would_lose_something_counts_as_sharing() {
        for (flag, expected) in [
            ("--process-per-site", true),
            ("-renderer-process-limit=4", true),
            ("--disable-features=A,DisableProcessReuse", true),
            ("--disable-features=A,DisableProcessReuseLater", false),
            ("--enable-features=DisableProcessReuse", false),
            (
                "--enable-features=A<Trial.Group:rate/0.5/limit/1.5,B,",
                false,
            ),
            ("--enable-features=A:b:c", true),
            ("--enable-features=<Trial", true),
            ("--site-per-process", false),
        ] {
            assert_eq!(shares_renderers(flag), expected, "{flag}");
        }
    }
}
