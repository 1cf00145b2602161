//! Takes out of a line of free text whatever could be a secret, a cookie or an address. In doubt, a word goes.

const HIDDEN: &str = "(hidden)";
/// Whatever follows one of these on its line is a credential.
const CREDENTIAL_MARKS: [&str; 4] = ["cookie:", "authorization:", "bearer ", "password:"];
/// A dotted word with one of these endings is a file, and any other is taken for a host.
const FILE_ENDINGS: [&str; 15] = [
    "cc", "cmd", "db", "dll", "exe", "h", "js", "json", "jsonl", "lock", "log", "plist", "sock",
    "toml", "txt",
];
/// Lease secrets and tokens are longer than this, and the ids of instances and builds are shorter.
const SHORTEST_SECRET: usize = 16;

pub fn scrub(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    let credential = CREDENTIAL_MARKS
        .iter()
        .filter_map(|mark| Some(lower.find(mark)? + mark.len()))
        .min();
    let kept = &line[..credential.unwrap_or(line.len())];

    let mut words = Vec::new();
    for word in kept.split(|c: char| c.is_whitespace() || c.is_control()) {
        words.push(if is_sensitive(word) { HIDDEN } else { word });
    }
    if credential.is_some() {
        words.push(HIDDEN);
    }
    words.join(" ")
}

fn is_sensitive(word: &str) -> bool {
    let word = word.trim_matches(|c| "\"'`()[]{}<>,;:.".contains(c));
    let lower = word.to_ascii_lowercase();
    let is_address = lower.contains("://")
        || ["data:", "blob:", "localhost"]
            .iter()
            .any(|start| lower.starts_with(start));
    let has_value = word.len() > 1 && word.contains(['=', '@', '?']);
    let has_secret = word
        .split(|c: char| !c.is_ascii_alphanumeric())
        .any(looks_random);
    is_address || has_value || has_secret || names_a_host(&lower)
}

fn looks_random(run: &str) -> bool {
    let is_hex = run.chars().all(|c| c.is_ascii_hexdigit());
    run.len() >= SHORTEST_SECRET && (is_hex || run.contains(|c: char| c.is_ascii_digit()))
}

/// A path's first part has no dot, so only that part is looked at.
fn names_a_host(word: &str) -> bool {
    let first = word.split(['/', '\\']).next().unwrap_or_default();
    let is_source_file = first.contains(".cc(") || first.contains(".cc:") || first.contains(".rs:");
    let is_library = first.starts_with("lib") && (first.contains(".so.") || first.ends_with(".so"));
    if is_source_file || is_library {
        return false;
    }
    let host = first.split(':').next().unwrap_or_default();
    if host.parse::<std::net::Ipv4Addr>().is_ok() {
        return host != "127.0.0.1" || word.contains('/');
    }
    match host.rsplit_once('.') {
        Some((_, ending)) => {
            ending.starts_with(char::is_alphabetic) && !FILE_ENDINGS.contains(&ending)
        }
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn what_helps_to_find_a_fault_stays() {
        for line in [
            "2026-01-02T03:04:05.678Z ERROR cannot remove running/1a2b3c4d5e6f: Permission denied (os error 13)",
            "Chrome (/usr/bin/chromium) exited at start (exit status: 127): the library libnss3.so is missing",
            "[1:1:FATAL:zygote_host_impl_linux.cc(128)] No usable sandbox!",
            "/home/a/.cache/ms-playwright/chromium-1260/chrome, Chrome/156.0.8078.159, loaded a page",
            "cannot listen on 127.0.0.1:9334; see config.toml and RemoteDebuggingAllowed",
        ] {
            assert_eq!(scrub(line), line);
        }
    }

    #[test]
    fn addresses_cookies_and_secrets_go() {
        for (line, scrubbed) in [
            (
                "loading HTTPS://bank.test/a failed",
                "loading (hidden) failed",
            ),
            (
                "no cookies for (Bank.example.com).",
                "no cookies for (hidden)",
            ),
            (
                "dial 10.1.2.3:443 or localhost:3000/admin",
                "dial (hidden) or (hidden)",
            ),
            (
                "GET /devtools/browser/00112233445566778899aabbccddeeff",
                "GET (hidden)",
            ),
            ("sent Cookie: a b; c", "sent Cookie: (hidden)"),
            ("sid=hush for ann@work", "(hidden) for (hidden)"),
            ("a\u{1b}[2Jb", "a [2Jb"),
        ] {
            assert_eq!(scrub(line), scrubbed);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), ..Default::default() })]

        #[test]
        fn no_secret_or_url_survives_whatever_is_around_it(
            before in "\\PC{0,20}",
            sensitive in "[0-9a-f]{32}|https://[a-z]{6}/[a-z]{6}",
            after in "\\PC{0,20}",
        ) {
            let line = format!("{before}{sensitive}{after}");
            prop_assert!(!scrub(&line).contains(&sensitive));
        }
    }
}
