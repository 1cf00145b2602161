//! The launches, fan-outs and subprocesses in a script that is not shell text, and in the modules that it imports.

use std::path::Path;

use super::{Analyzer, Context, Repetition, scripts::Language};
use crate::{
    code::{Code, Syntax},
    patterns::Section,
    shell::{Dialect, quote},
    text::contains_any,
};

const MAX_IMPORTS: usize = 30;
const MAX_FAN_OUT_MATCHES: usize = 20;

/// A script with one of these chooses its own browser, so `tabmux run` cannot.
const CHOOSES_BROWSER: [&str; 9] = [
    "executablepath",
    "executable_path",
    "binary_location",
    "channel:",
    "channel=",
    "userdatadir",
    "pyppeteer",
    "chromedp",
    "go-rod",
];

/// A script with one of these takes the browser's path from tabmux, or from a variable that `tabmux run` sets.
const READS_OUR_PATH: [&str; 3] = ["tabmux", "puppeteer_executable_path", "chrome_path"];

/// A shared Chrome cannot serve a call with one of these in its name.
const UNSHAREABLE_CALLS: [&str; 4] = ["firefox", "webkit", "safari", "persistent"];

impl Analyzer<'_> {
    /// `dir` is the folder in which the script's imports are looked for.
    pub(super) fn visit_code(&mut self, text: &str, syntax: Syntax, dir: &Path, context: &Context) {
        // The modules and the script are read as one text, so that a call can be followed from one into another.
        let mut source = String::new();
        let imports = Code::new(text, syntax).imports();
        for name in imports.iter().take(MAX_IMPORTS) {
            if let Some(module) = self.read_module(dir, name, Language::Code(syntax)) {
                source.push_str(&module);
                source.push('\n');
            }
        }
        let main_start = source.len();
        source.push_str(text);

        let code = Code::new(&source, syntax);
        self.find_fan_out(&code, main_start);
        self.find_launches(&code, main_start, context);
        for subprocess in code.subprocesses() {
            if code.is_reached(subprocess.offset, main_start) {
                let context = self.context_at(&code, subprocess.offset, context);
                self.visit_shell_text(&shell_line(&subprocess.strings), Dialect::Posix, &context);
            }
        }
    }

    fn find_fan_out(&mut self, code: &Code<'_>, main_start: usize) {
        let matches = self.patterns.find(Section::Parallel, &code.masked);
        for found in matches.take(MAX_FAN_OUT_MATCHES) {
            if !code.is_reached(found.end - 1, main_start) {
                continue;
            }
            // A match that holds a call is described by the function's name.
            let description = match code.masked[..found.end].rfind('(') {
                Some(parenthesis) if parenthesis > found.start => code.callee(parenthesis),
                _ => &code.masked[found],
            };
            self.record_fan_out(description);
            return;
        }
    }

    fn find_launches(&mut self, code: &Code<'_>, main_start: usize, context: &Context) {
        let attaches = self.patterns.matches(Section::Attach, &code.masked);
        if attaches {
            self.findings.attaches = true;
        }
        let mut previous_end = None;
        for end in code.launch_ends(self.patterns) {
            if end == 0 || !code.is_reached(end - 1, main_start) {
                continue;
            }
            let callee = code.callee(end);
            let lowercase_callee = callee.to_lowercase();
            // Selenium and the like attach through the same call with which they launch.
            if attaches && !lowercase_callee.contains("launch") {
                continue;
            }

            let mut context = self.context_at(code, end - 1, context);
            if code.mentions_stand_in() {
                context.is_under_run = true;
            }
            if let Some(previous_end) = previous_end
                && code.has_branch(previous_end..end)
            {
                context.is_alternative = true;
            }
            previous_end = Some(end);

            let is_leasable =
                !contains_any(&lowercase_callee, &UNSHAREABLE_CALLS) && leaves_browser_to_us(code);
            self.record_launch(callee, is_leasable, &context);
        }
    }

    /// The context of the code at `offset`, in a script that runs in `script_context`.
    fn context_at(&self, code: &Code<'_>, offset: usize, script_context: &Context) -> Context {
        let mut context = script_context.clone();
        if context.repetition.is_none() && code.is_repeated(offset, self.patterns) {
            context.repetition = Some(Repetition::Loop);
        }
        context
    }
}

fn leaves_browser_to_us(code: &Code<'_>) -> bool {
    code.mentions_any(&READS_OUR_PATH)
        || code.mentions_stand_in()
        || !code.mentions_any(&CHOOSES_BROWSER)
}

/// The command that a call's string literals make up. They are either one whole line, or a program and its arguments.
fn shell_line(strings: &[&str]) -> String {
    // An absolute path may have spaces too, as on macOS.
    if let Some(first) = strings.first()
        && first.contains(' ')
        && !first.starts_with('/')
    {
        return (*first).to_owned();
    }
    let words: Vec<_> = strings.iter().map(|string| quote(string)).collect();
    words.join(" ")
}
