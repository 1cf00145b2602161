//! Interpreters, and the scripts that they are given.

use std::path::Path;

use super::{Place, Reader};
use crate::{
    code::Code,
    memory::locate,
    patterns::Section,
    quote,
    shell::{Dialect, Word},
    wrappers::{has, operands, option},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    Shell(Dialect),
    /// Python and Ruby.
    Indented,
    Braced,
}

const TEST_RUNNERS: [&str; 6] = ["pytest", "py.test", "jest", "vitest", "mocha", "rspec"];
const MOST_IMPORTS: usize = 30;
/// In a script with one of these, `tabmux run` does not choose the browser.
#[rustfmt::skip]
const OWN_CHOICES: [&str; 9] = [
    "executablepath", "executable_path", "binary_location", "channel:", "channel=", "userdatadir", "pyppeteer", "chromedp",
    "go-rod",
];

fn language_of(interpreter: &str) -> Option<Language> {
    Some(
        match interpreter.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "sh" | "bash" | "zsh" | "dash" | "source" | "" => Language::Shell(Dialect::Posix),
            "pwsh" | "powershell" | "ps" => Language::Shell(Dialect::PowerShell),
            "python" | "py" | "pypy" | "ruby" | "rb" | "pytest" | "py.test" | "rspec" => {
                Language::Indented
            }
            "node" | "nodejs" | "bun" | "deno" | "tsx" | "ts-node" | "vite-node" | "php"
            | "java" | "go" | "jest" | "vitest" | "mocha" => Language::Braced,
            "js" | "mjs" | "cjs" | "ts" | "mts" => Language::Braced,
            _ => return None,
        },
    )
}

pub(super) fn is_interpreter(program: &str) -> bool {
    program != "ps" && language_of(program).is_some()
}

impl Reader<'_> {
    pub(super) fn interpreter(
        &mut self,
        program: &str,
        words: &[Word],
        input: Option<&str>,
        place: &Place,
    ) {
        let Some(language) = language_of(program).filter(|_| is_interpreter(program)) else {
            return self.executable(&words[0].text, place);
        };
        let mut args = &words[1..];
        if TEST_RUNNERS.contains(&program) || has(args, &["--test"]) {
            let workers =
                option(args, &["-n", "--numprocesses"]).filter(|count| !["0", "1"].contains(count));
            let place = Place {
                repeated: workers
                    .map(|_| "a runner with a browser per worker")
                    .or(place.repeated),
                ..place.clone()
            };
            let files = args
                .iter()
                .filter(|_| !has(args, &["--collect-only", "--co", "--listTests"]));
            return files.for_each(|arg| {
                self.file(
                    arg.text.split("::").next().unwrap_or_default(),
                    language,
                    &place,
                )
            });
        }
        if ["go", "deno", "bun", "tsx"].contains(&program) {
            match args.first().map(|verb| verb.text.as_str()) {
                Some("run" | "watch" | "test") => args = &args[1..],
                _ if program == "go" => return,
                _ => {}
            }
        }
        let rest = operands(
            args,
            "-r --require --import --loader --env-file -W -X -o -ExecutionPolicy",
        );
        let own = &args[..args.len() - rest.len()];
        let is_shell = matches!(language, Language::Shell(_));
        let has_letter = |letter| {
            own.iter().any(|flag| {
                !flag.text.starts_with("--") && flag.text.len() < 5 && flag.text.contains(letter)
            })
        };
        let inline = match language {
            Language::Shell(_) => has_letter('c') || has(own, &["-command"]),
            Language::Indented => has(own, &["-c", "-e"]),
            Language::Braced => has(own, &["-e", "-p", "--eval", "--print"]),
        };
        let only_checks = if is_shell {
            has_letter('n')
        } else {
            has(own, &["--check", "-c", "-l"]) && !inline
        };
        match rest {
            _ if only_checks => {}
            [code, ..] if inline => self.script(&code.text, language, &place.cwd, place),
            [module, ..] if has(own, &["-m"]) => {
                self.file(&module.text.replace('.', "/"), language, place);
                self.command(rest, input, place.clone());
            }
            [file, ..] if file.text != "-" => self.file(
                if file.text == "." {
                    "main.go"
                } else {
                    &file.text
                },
                language,
                place,
            ),
            _ => input
                .into_iter()
                .for_each(|code| self.script(code, language, &place.cwd, place)),
        }
    }

    /// A program that is named by its path, and may be a script of the project's.
    fn executable(&mut self, typed: &str, place: &Place) {
        let path = locate(&place.cwd, typed);
        let ending = path
            .extension()
            .and_then(|ending| language_of(ending.to_str()?));
        let installed = ["/usr/", "/bin/", "/opt/"]
            .iter()
            .any(|dir| typed.starts_with(dir))
            || typed.contains("node_modules");
        let Some(text) = (typed.contains(['/', '\\']) && !installed || ending.is_some())
            .then(|| self.memory.read(&path))
            .flatten()
        else {
            return;
        };
        let mut shebang = text
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("#!"))
            .into_iter()
            .flat_map(|line| line.split([' ', '/']));
        let language = shebang
            .find_map(|word| language_of(word).filter(|_| !word.is_empty()))
            .or(ending);
        self.script(
            &text,
            language.unwrap_or(Language::Shell(Dialect::Posix)),
            path.parent().unwrap_or(&path),
            place,
        );
    }

    fn read_module(&self, dir: &Path, name: &str, language: Language) -> Option<String> {
        let endings: &[_] = if language == Language::Indented {
            &["", ".py"]
        } else {
            &["", ".js", ".ts", ".mjs", ".cjs"]
        };
        endings
            .iter()
            .find_map(|ending| self.memory.read(&locate(dir, &format!("{name}{ending}"))))
    }

    fn file(&mut self, typed: &str, language: Language, place: &Place) {
        if let Some(text) = self.read_module(&place.cwd, typed, language) {
            self.script(
                &text,
                language,
                locate(&place.cwd, typed).parent().unwrap_or(&place.cwd),
                place,
            );
        }
    }

    /// `dir` is where its imports are.
    fn script(&mut self, text: &str, language: Language, dir: &Path, place: &Place) {
        if let Language::Shell(dialect) = language {
            return self.shell(text, dialect, place);
        }
        let indented = language == Language::Indented;
        let modules = Code::new(text, indented)
            .imports()
            .into_iter()
            .take(MOST_IMPORTS);
        let mut source: String = modules
            .filter_map(|name| self.read_module(dir, &name, language))
            .map(|text| text + "\n")
            .collect();
        let main = source.len();
        source += text;
        let code = Code::new(&source, indented);
        let fan_out = self
            .patterns
            .find(Section::Parallel, &code.text)
            .take(20)
            .find(|found| code.is_reached(found.end - 1, main, 2));
        if let Some(found) = fan_out {
            let call = code.text[..found.end]
                .rfind('(')
                .filter(|at| *at > found.start)
                .map(|at| code.callee(at));
            self.fan_out(call.unwrap_or(&code.text[found]));
        }
        self.code_launches(&code, main, place);
        for (at, strings) in code
            .subprocesses()
            .into_iter()
            .filter(|(at, _)| code.is_reached(*at, main, 2))
        {
            let is_line = strings
                .first()
                .is_some_and(|first| first.contains(' ') && !first.starts_with('/'));
            let line = if is_line {
                strings[0].to_owned()
            } else {
                strings.into_iter().map(quote).collect::<Vec<_>>().join(" ")
            };
            self.shell(&line, Dialect::Posix, &self.place_in(&code, at, place));
        }
    }

    fn place_in(&self, code: &Code<'_>, at: usize, place: &Place) -> Place {
        let repeated = place
            .repeated
            .or_else(|| code.is_repeated(at, self.patterns, 3).then_some("a loop"));
        Place {
            repeated,
            ..place.clone()
        }
    }

    fn code_launches(&mut self, code: &Code<'_>, main: usize, place: &Place) {
        let mentions = |words: &[&str]| words.iter().any(|word| code.text.contains(word));
        let attaches = self.patterns.matches(Section::Attach, &code.text);
        self.found.attaches |= attaches;
        let mut last = None;
        for end in code
            .launches(self.patterns)
            .into_iter()
            .filter(|end| *end > 0 && code.is_reached(end - 1, main, 2))
        {
            let (what, mut place) = (code.callee(end), self.place_in(code, end - 1, place));
            let name = what.to_lowercase();
            // These attach through the same call with which they launch.
            if attaches && !name.contains("launch") {
                continue;
            }
            let reads_ours = mentions(&["tabmux", "puppeteer_executable_path", "chrome_path"]);
            let other = ["firefox", "webkit", "safari", "persistent"]
                .iter()
                .any(|word| name.contains(word));
            place.under_run |= code.mentions_stand_in();
            place.alternative |= last
                .replace(end)
                .is_some_and(|last| code.branches(last..end));
            self.launch(
                what,
                !other && (reads_ours || code.mentions_stand_in() || !mentions(&OWN_CHOICES)),
                &place,
            );
        }
    }
}
