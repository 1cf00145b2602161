use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// Words with `=` before the program are variables, and `+` stands for a space within a word.
fn outcome(line: &str) -> String {
    let words: Vec<_> = line.split(' ').map(|word| word.replace('+', " ")).collect();
    let program = words.iter().position(|word| !word.contains('=')).unwrap();
    let variable = |name: &str| {
        let mut variables = words[..program].iter();
        variables.find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    };
    let review = review(&words[program..], &variable).unwrap();
    let mut parts = Vec::new();
    for (is_so, word) in [
        (!review.is_known, "unknown"),
        (review.wants_headless, "headless"),
        (review.needs_endpoint, "endpoint"),
        (!review.need_own_context.is_empty(), "context"),
    ] {
        if is_so {
            parts.push(word.to_owned());
        }
    }
    for (flag, _) in review.refused {
        parts.push(format!("no {}", flag.split(" in ").next().unwrap()));
    }
    parts.join(", ")
}

#[test]
fn each_flag_holds_or_is_refused_by_name() {
    for (line, expected) in [
        ("node server.js --browser firefox", "unknown"),
        ("npx -y @playwright/mcp@latest --caps=pdf --isolated", ""),
        (
            "npx @playwright/mcp --browser chrome --headless",
            "headless",
        ),
        (
            "npx @playwright/mcp --browser=firefox",
            "no --browser firefox",
        ),
        (
            "npx playwright mcp --extension --port 1",
            "no --extension, no --port",
        ),
        ("/x/.bin/playwright-mcp --viewport-size 800x600", "context"),
        (
            "node /x/@playwright/mcp/cli.js --user-data-dir /p",
            "no --user-data-dir",
        ),
        ("sh -c npx+@playwright/mcp+--device+Pixel", "context"),
        ("playwright-mcp --cdp-endpoint {cdp}", ""),
        (
            "playwright-mcp --cdp-endpoint http://localhost:9222",
            "no --cdp-endpoint",
        ),
        ("PLAYWRIGHT_MCP_USER_AGENT=x playwright-mcp", "context"),
        (
            "PLAYWRIGHT_MCP_EXTENSION=1 playwright-mcp",
            "no PLAYWRIGHT_MCP_EXTENSION",
        ),
        ("PLAYWRIGHT_MCP_EXTENSION=false playwright-mcp", ""),
        (
            "TABMUX_CDP=x PLAYWRIGHT_MCP_CDP_ENDPOINT=x playwright-mcp",
            "",
        ),
        ("npx -y chrome-devtools-mcp@latest --slim", "endpoint"),
        (
            "chrome-devtools-mcp --wsEndpoint {cdp} --headless=false",
            "",
        ),
        ("chrome-devtools-mcp -u http://127.0.0.1:{port}", ""),
        (
            "chrome-devtools-mcp --userDataDir=/p --auto-connect",
            "endpoint, no --userDataDir, no --auto-connect",
        ),
    ] {
        assert_eq!(outcome(line), expected, "{line}");
    }
}

#[test]
fn a_config_file_is_held_to_the_same() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("config");
    for (text, expected) in [
        (
            r#"{"browser": {"browserName": "chromium", "launchOptions": {"headless": true}}}"#,
            "headless",
        ),
        (
            "\u{feff}{\"browser\": {\"contextOptions\": {\"locale\": \"de\"}}}\r\n",
            "context",
        ),
        (
            r#"{"browser": {"launchOptions": {"args": ["--x"]}}}"#,
            "no browser.launchOptions.args",
        ),
        (
            "[browser]\r\n\r\n userDataDir = /p\r\n",
            "no browser.userDataDir",
        ),
        ("browser.browserName = \"webkit\"", "no browser.browserName"),
    ] {
        fs::write(&file, text).unwrap();
        assert_eq!(
            outcome(&format!("playwright-mcp --config {}", file.display())),
            expected,
            "{text}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_refused_flag_is_found_among_any_others(
        before in prop::collection::vec("-{0,2}[a-b=é ]{0,6}", 0..4),
        after in prop::collection::vec("-{0,2}[a-b=é ]{0,6}", 0..4),
    ) {
        let command = [vec!["playwright-mcp".to_owned()], before, vec!["--extension".to_owned()], after].concat();
        let review = review(&command, &|_| None).unwrap();
        prop_assert!(review.require_all_hold().unwrap_err().error.contains("--extension"));
    }
}
