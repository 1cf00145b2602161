//! Tries the patterns on a command, and judges the browsers and launchers that they find.

use std::path::Path;

use tabmux_chrome::CommandLine;

use super::{Analyzer, Context, Repetition, scripts::is_interpreter};
use crate::{
    arguments::{has_any, option_value, text_at},
    paths,
    patterns::Section,
    program_names::is_chromium,
    shell::Word,
    text::contains_any,
};

/// With one of these, a launcher starts no browser, or hands an address to one that runs.
const NO_LAUNCH_FLAGS: [&str; 9] = [
    "--version",
    "-v",
    "--product-version",
    "--help",
    "-h",
    "--list",
    "--new-tab",
    "--new-window",
    "--dry-run",
];

/// With one of these, any other program does no work.
const NO_WORK_FLAGS: [&str; 3] = ["--help", "--version", "--dry-run"];

const PLAYWRIGHT_CONFIGS: [&str; 3] = [
    "playwright.config.ts",
    "playwright.config.js",
    "playwright.config.mjs",
];

impl Analyzer<'_> {
    /// Records the command's launch and its fan-out, if it has any. Gives whether it is a browser's or a launcher's.
    pub(super) fn try_launcher(
        &mut self,
        program: &str,
        words: &[Word],
        context: &Context,
    ) -> bool {
        let args = &words[1..];
        let name = name_for_patterns(program, &words[0]);
        let line = line_for_patterns(name, args);
        let is_launcher = self.patterns.matches(Section::Launch, &line);

        let idle_flags: &[&str] = if is_launcher {
            &NO_LAUNCH_FLAGS
        } else {
            &NO_WORK_FLAGS
        };
        if has_any(args, idle_flags) {
            return is_launcher;
        }
        if let Some(found) = self.patterns.find(Section::Parallel, &line).next() {
            // A match further on in the line starts with the space before an option, and only that option is quoted.
            let description = match found.start {
                0 => &line,
                start => line[start..].split(' ').nth(1).unwrap_or(name),
            };
            self.record_fan_out(description);
        }
        if is_launcher {
            self.visit_launcher(name, words, &line, context);
        }
        is_launcher
    }

    fn visit_launcher(&mut self, name: &str, words: &[Word], line: &str, context: &Context) {
        let args = &words[1..];
        let description = format!("{name} {}", text_at(args, 0));
        let description = description.trim();
        let uses_chromium = !contains_any(line, &["firefox", "webkit", " ff", " wk"]);
        match name {
            "playwright" if has_any(args, &["test"]) => {
                self.visit_playwright_test(args, uses_chromium, context)
            }
            "lighthouse" if option_value(args, &["--port"]).is_some() => {
                self.findings.attaches = true
            }
            "playwright" | "lighthouse" | "karma" | "shot-scraper" => {
                let is_leasable = uses_chromium && !line.contains("--channel");
                self.record_launch(description, is_leasable, context);
            }
            _ => {
                let texts: Vec<_> = args.iter().map(|arg| arg.text.clone()).collect();
                let is_leasable = is_chromium(name) && CommandLine::parse(&texts).is_ok();
                self.record_launch(
                    description,
                    is_leasable,
                    &browser_context(&words[0], context),
                );
            }
        }
    }

    fn visit_playwright_test(&mut self, args: &[Word], is_leasable: bool, context: &Context) {
        if self.playwright_workers(args, &context.cwd).as_deref() == Some("1") {
            self.findings
                .remarks
                .push("`playwright test` has one worker".to_owned());
            return;
        }
        let mut context = context.clone();
        context.repetition = Some(Repetition::TestWorkers);
        self.record_launch("playwright test", is_leasable, &context);
    }

    /// The number of workers as it is written in the arguments, or else in the config file.
    fn playwright_workers(&mut self, args: &[Word], cwd: &Path) -> Option<String> {
        if let Some(workers) = option_value(args, &["--workers", "-j"]) {
            return Some(workers.to_owned());
        }
        let named_config = option_value(args, &["--config", "-c"]);
        for file in named_config.into_iter().chain(PLAYWRIGHT_CONFIGS) {
            if let Some(config) = self.read_file(&paths::resolve(cwd, file)) {
                return configured_workers(&config);
            }
        }
        None
    }
}

fn configured_workers(config: &str) -> Option<String> {
    let rest = config
        .lines()
        .find_map(|line| line.trim().strip_prefix("workers:"))?;
    // A comma or a comment ends the value.
    let value = rest.split([',', '/']).next()?;
    Some(value.trim().to_owned())
}

/// `tabmux run` puts the stand-in in a browser's place only if that browser is its very command.
fn browser_context(browser: &Word, context: &Context) -> Context {
    let mut context = context.clone();
    context.is_under_run = context.is_command_of_run || is_stand_in(browser);
    context.fix_offset = if context.is_in_agents_line {
        Some(browser.offset)
    } else {
        None
    };
    context
}

fn is_stand_in(first_word: &Word) -> bool {
    first_word.text.contains("tabmux")
}

/// The program's name as the patterns know it. It is `$` for a program that comes from a variable or a substitution.
fn name_for_patterns<'a>(program: &'a str, first_word: &Word) -> &'a str {
    if is_stand_in(first_word) {
        return "chrome";
    }
    let is_computed = first_word.text.starts_with(['$', '`']);
    if is_computed && !is_chromium(program) && !program.starts_with("firefox") {
        return "$";
    }
    match program.rsplit_once('@') {
        Some((name, _version)) if !name.is_empty() => name,
        _ => program,
    }
}

/// The command as the patterns see it: one line in lower case, with `_` in place of prose.
fn line_for_patterns(name: &str, args: &[Word]) -> String {
    let mut line = name.to_owned();
    for arg in args {
        let text = if is_prose(arg) {
            "_"
        } else {
            arg.text.split('\n').next().unwrap_or_default()
        };
        // Inline code is left out here, since it is read as code later.
        if matches!(text, "-c" | "-e" | "-p" | "--eval") && is_interpreter(name) {
            break;
        }
        line.push(' ');
        line.push_str(text);
    }
    line.to_lowercase()
}

/// Whether the argument is quoted text, other than a variable, an option or a number.
fn is_prose(arg: &Word) -> bool {
    arg.starts_quoted && !arg.text.starts_with(['$', '-']) && arg.text.parse::<u32>().is_err()
}
