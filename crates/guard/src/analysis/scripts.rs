//! Finds the script that a command runs: one that an interpreter or a test runner is given, or the program itself.

use std::path::Path;

use super::{Analyzer, Context, Repetition};
use crate::{
    arguments::{has_any, operands, option_value, text_at, words_before},
    code::Syntax,
    paths,
    shell::{Dialect, Word},
    text::starts_with_any,
};

const TEST_RUNNERS: [&str; 6] = ["pytest", "py.test", "jest", "vitest", "mocha", "rspec"];

/// The options of any interpreter that take a value.
const VALUED_OPTIONS: &str = "-r --require --import --loader --env-file -W -X -o -ExecutionPolicy";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    Shell(Dialect),
    Code(Syntax),
}

impl Language {
    /// The language of an interpreter or of a file extension. A version at the end, as in `python3.12`, is ignored.
    fn named(name: &str) -> Option<Self> {
        // Nothing is left here of the shell's `.` command.
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        match name {
            "sh" | "bash" | "zsh" | "dash" | "source" | "" => Some(Self::Shell(Dialect::Posix)),
            "pwsh" | "powershell" | "ps" => Some(Self::Shell(Dialect::PowerShell)),
            "python" | "py" | "pypy" | "ruby" | "rb" | "pytest" | "py.test" | "rspec" => {
                Some(Self::Code(Syntax::Indented))
            }
            "node" | "nodejs" | "bun" | "deno" | "tsx" | "ts-node" | "vite-node" | "php"
            | "java" | "go" | "jest" | "vitest" | "mocha" | "js" | "mjs" | "cjs" | "ts" | "mts" => {
                Some(Self::Code(Syntax::Braced))
            }
            _ => None,
        }
    }

    fn of_interpreter(program: &str) -> Option<Self> {
        // `ps` is what is left of the extension `ps1`. The program of that name lists processes.
        if program == "ps" {
            return None;
        }
        Self::named(program)
    }

    fn of_extension(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.to_str()?)
    }

    fn of_shebang(script: &str) -> Option<Self> {
        let shebang = script.lines().next()?.strip_prefix("#!")?;
        let words = shebang.split([' ', '/']);
        words.filter(|word| !word.is_empty()).find_map(Self::named)
    }
}

pub(super) fn is_interpreter(program: &str) -> bool {
    Language::of_interpreter(program).is_some()
}

impl Analyzer<'_> {
    /// Visits the scripts that the command runs, if there are any.
    pub(super) fn visit_script_runner(
        &mut self,
        program: &str,
        words: &[Word],
        input: Option<&str>,
        context: &Context,
    ) {
        let Some(language) = Language::of_interpreter(program) else {
            self.visit_executable(&words[0].text, context);
            return;
        };
        let mut args = &words[1..];
        if TEST_RUNNERS.contains(&program) || has_any(args, &["--test"]) {
            self.visit_test_runner(args, language, context);
            return;
        }
        if matches!(program, "go" | "deno" | "bun" | "tsx") {
            if matches!(text_at(args, 0), "run" | "watch" | "test") {
                args = &args[1..];
            } else if program == "go" {
                return;
            }
        }
        self.visit_interpreter(args, language, input, context);
    }

    fn visit_test_runner(&mut self, args: &[Word], language: Language, context: &Context) {
        if has_any(args, &["--collect-only", "--co", "--listTests"]) {
            return;
        }
        let mut context = context.clone();
        let workers = option_value(args, &["-n", "--numprocesses"]);
        if !matches!(workers, None | Some("0" | "1")) {
            context.repetition = Some(Repetition::TestWorkers);
        }
        for arg in args {
            // pytest names a single test as `file::test`.
            let file = arg.text.split("::").next().unwrap_or_default();
            self.visit_script_file(file, language, &context);
        }
    }

    fn visit_interpreter(
        &mut self,
        args: &[Word],
        language: Language,
        input: Option<&str>,
        context: &Context,
    ) {
        let rest = operands(args, VALUED_OPTIONS);
        let options = words_before(args, rest);
        if only_checks_syntax(language, options) {
            return;
        }
        match rest {
            [code, ..] if has_inline_code(language, options) => {
                self.visit_script(&code.text, language, &context.cwd, context);
            }
            // The module is a file of the project's, or else a tool such as pytest.
            [module, ..] if has_any(options, &["-m"]) => {
                self.visit_script_file(&module.text.replace('.', "/"), language, context);
                self.visit_command(rest, input, context.clone());
            }
            [file, ..] if file.text == "." => self.visit_script_file("main.go", language, context),
            [file, ..] if file.text != "-" => self.visit_script_file(&file.text, language, context),
            _ => {
                if let Some(code) = input {
                    self.visit_script(code, language, &context.cwd, context);
                }
            }
        }
    }

    /// Visits a program that is no interpreter, in case it is a script of the project's.
    fn visit_executable(&mut self, typed: &str, context: &Context) {
        let path = paths::resolve(&context.cwd, typed);
        let extension_language = Language::of_extension(&path);
        let is_installed =
            starts_with_any(typed, &["/usr/", "/bin/", "/opt/"]) || typed.contains("node_modules");
        let is_in_project = typed.contains(['/', '\\']) && !is_installed;
        if !is_in_project && extension_language.is_none() {
            return;
        }
        let Some(text) = self.read_file(&path) else {
            return;
        };
        let language = Language::of_shebang(&text)
            .or(extension_language)
            .unwrap_or(Language::Shell(Dialect::Posix));
        let dir = path.parent().unwrap_or(&path);
        self.visit_script(&text, language, dir, context);
    }

    fn visit_script_file(&mut self, typed: &str, language: Language, context: &Context) {
        let Some(text) = self.read_module(&context.cwd, typed, language) else {
            return;
        };
        let path = paths::resolve(&context.cwd, typed);
        let dir = path.parent().unwrap_or(&context.cwd);
        self.visit_script(&text, language, dir, context);
    }

    /// `dir` is the folder in which the script's imports are looked for.
    fn visit_script(&mut self, text: &str, language: Language, dir: &Path, context: &Context) {
        match language {
            Language::Shell(dialect) => self.visit_shell_text(text, dialect, context),
            Language::Code(syntax) => self.visit_code(text, syntax, dir, context),
        }
    }

    /// Reads a script whose name may lack its extension.
    pub(super) fn read_module(
        &mut self,
        dir: &Path,
        name: &str,
        language: Language,
    ) -> Option<String> {
        let extensions: &[&str] = match language {
            Language::Code(Syntax::Indented) => &["", ".py"],
            _ => &["", ".js", ".ts", ".mjs", ".cjs"],
        };
        for extension in extensions {
            let path = paths::resolve(dir, &format!("{name}{extension}"));
            if let Some(text) = self.read_file(&path) {
                return Some(text);
            }
        }
        None
    }
}

/// Whether the interpreter's first operand is code, rather than the name of a file.
fn has_inline_code(language: Language, options: &[Word]) -> bool {
    match language {
        Language::Shell(_) => has_short_option(options, 'c') || has_any(options, &["-command"]),
        Language::Code(Syntax::Indented) => has_any(options, &["-c", "-e"]),
        Language::Code(Syntax::Braced) => has_any(options, &["-e", "-p", "--eval", "--print"]),
    }
}

fn only_checks_syntax(language: Language, options: &[Word]) -> bool {
    match language {
        Language::Shell(_) => has_short_option(options, 'n'),
        Language::Code(_) => {
            has_any(options, &["--check", "-c", "-l"]) && !has_inline_code(language, options)
        }
    }
}

/// Whether the letter stands alone or in a group such as `-lc`. A longer word is one of PowerShell's options.
fn has_short_option(options: &[Word], letter: char) -> bool {
    const MAX_GROUP_BYTES: usize = 4;
    for option in options {
        let is_group = !option.text.starts_with("--") && option.text.len() <= MAX_GROUP_BYTES;
        if is_group && option.text.contains(letter) {
            return true;
        }
    }
    false
}
