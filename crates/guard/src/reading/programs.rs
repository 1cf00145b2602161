//! What one program does with its arguments.

use tabmux_chrome::CommandLine;

use super::{Place, Reader, joined};
use crate::{
    browsers::{bare_name, is_chromium},
    memory::locate,
    patterns::Section,
    shell::{Dialect, Word},
    wrappers::{has, is_reader, operands, option},
};

/// With these a program starts no browser, or hands an address to one that runs.
#[rustfmt::skip]
const HARMLESS: [&str; 9] = [
    "--version", "-v", "--product-version", "--help", "-h", "--list", "--new-tab", "--new-window", "--dry-run",
];

fn word(text: &str) -> Word {
    Word {
        text: text.to_owned(),
        ..Word::default()
    }
}

impl Reader<'_> {
    pub(super) fn program(
        &mut self,
        program: &str,
        words: &[Word],
        input: Option<&str>,
        place: Place,
    ) {
        let args = &words[1..];
        let inner = Place {
            is_runs_command: false,
            ..place.clone()
        };
        match (program, operands(args, "")) {
            ("export", _) => self.command(args, None, inner),
            ("eval", _) => self.shell(&joined(args), Dialect::Posix, &place),
            ("tee" | "set-content" | "out-file", [file, ..]) => {
                input.inspect(|text| {
                    self.store(&locate(&place.cwd, &file.text), text, has(args, &["-a"]))
                });
            }
            ("cp" | "mv", [from, to]) => {
                let text = self.memory.read(&locate(&place.cwd, &from.text));
                text.inspect(|text| self.memory.write(&locate(&place.cwd, &to.text), text));
            }
            ("apply_patch", _) => {
                crate::patch::apply(input.unwrap_or(&joined(args)), &place.cwd, self.memory)
            }
            ("find" | "fd", _) => {
                let mut parts = args
                    .split(|arg| ["-exec", "-execdir", "-x", "--exec"].contains(&arg.text.as_str()))
                    .skip(1);
                let repeated = Some("a loop")
                    .filter(|_| !has(args, &["+"]))
                    .or(place.repeated);
                parts
                    .next()
                    .inspect(|command| self.command(command, None, Place { repeated, ..inner }));
            }
            ("tmux", [verb, .., line])
                if verb.text.starts_with("new") || verb.text.starts_with("split") =>
            {
                self.shell(
                    &line.text,
                    Dialect::Posix,
                    &Place {
                        origin: None,
                        under_run: false,
                        ..place
                    },
                )
            }
            ("concurrently", lines) => lines
                .iter()
                .for_each(|line| self.shell(&line.text, Dialect::Posix, &place)),
            // Without -n, macOS hands over to the running app.
            ("open", _)
                if args
                    .iter()
                    .any(|arg| ["-n", "-na", "--args"].contains(&arg.text.as_str())) =>
            {
                let (own, rest) = args.split_at(
                    args.iter()
                        .position(|arg| arg.text == "--args")
                        .unwrap_or(args.len()),
                );
                let app = own
                    .iter()
                    .find(|arg| !arg.text.starts_with('-'))
                    .map(|app| word(app.text.trim_end_matches(".app")));
                let words: Vec<_> = app
                    .into_iter()
                    .chain(rest.iter().skip(1).cloned())
                    .chain([word("-n")])
                    .collect();
                self.command(
                    &words,
                    None,
                    Place {
                        is_top: false,
                        ..inner
                    },
                );
            }
            _ if is_reader(program) => {}
            ("npm" | "pnpm" | "yarn" | "bun", _) if self.package_manager(program, args, &inner) => {
            }
            _ if self.matched(program, words, &place) => {}
            _ => self.interpreter(program, words, input, &inner),
        }
    }

    /// Tries the patterns on the command. Gives whether it is a browser's or a launcher's.
    fn matched(&mut self, program: &str, words: &[Word], place: &Place) -> bool {
        let (first, args) = (&words[0].text, &words[1..]);
        let is_prose = |arg: &Word| {
            arg.starts_quoted
                && !arg.text.starts_with(['$', '-'])
                && arg.text.parse::<u32>().is_err()
        };
        let shown = args.iter().map(|arg| {
            if is_prose(arg) {
                "_"
            } else {
                arg.text.split('\n').next().unwrap_or_default()
            }
        });
        let is_stand_in = first.contains("tabmux");
        let name = match program
            .rsplit_once('@')
            .filter(|(name, _)| !name.is_empty())
        {
            _ if is_stand_in => "chrome",
            _ if first.starts_with(['$', '`'])
                && !is_chromium(program)
                && !program.starts_with("firefox") =>
            {
                "$"
            }
            versioned => versioned.map_or(program, |(name, _)| name),
        };
        // Inline code is read as code.
        let is_code = |arg: &&str| {
            ["-c", "-e", "-p", "--eval"].contains(arg) && super::scripts::is_interpreter(name)
        };
        let line = std::iter::once(name)
            .chain(shown.take_while(|arg| !is_code(arg)))
            .collect::<Vec<_>>()
            .join(" ")
            .to_lowercase();
        let is_launcher = self.patterns.matches(Section::Launch, &line);
        let harmless = has(args, &HARMLESS)
            && (is_launcher || has(args, &["--help", "--version", "--dry-run"]));
        if !harmless && let Some(found) = self.patterns.find(Section::Parallel, &line).next() {
            self.fan_out(if found.start == 0 {
                &line
            } else {
                line[found.start..].split(' ').nth(1).unwrap_or(name)
            });
        }
        if !is_launcher || harmless {
            return is_launcher;
        }
        let what = format!(
            "{name} {}",
            args.first().map_or("", |arg| arg.text.as_str())
        );
        let other_engine = ["firefox", "webkit", " ff", " wk"]
            .iter()
            .any(|engine| line.contains(engine));
        match name {
            "playwright" if has(args, &["test"]) => {
                self.playwright_test(args, !other_engine, place)
            }
            "lighthouse" if option(args, &["--port"]).is_some() => self.found.attaches = true,
            "playwright" | "lighthouse" | "karma" | "shot-scraper" => self.launch(
                what.trim(),
                !other_engine && !line.contains("--channel"),
                place,
            ),
            _ => {
                // Only as the very command of a run is a browser replaced by the stand-in.
                let texts: Vec<_> = args.iter().map(|arg| arg.text.clone()).collect();
                let shareable = is_chromium(name) && CommandLine::parse(&texts).is_ok();
                let origin = place.is_top.then_some(words[0].at);
                let place = Place {
                    origin,
                    under_run: place.is_runs_command || is_stand_in,
                    ..place.clone()
                };
                self.launch(what.trim(), shareable, &place);
            }
        }
        true
    }

    fn playwright_test(&mut self, args: &[Word], leasable: bool, place: &Place) {
        let configured = || {
            let named = option(args, &["--config", "-c"]).into_iter();
            let mut files = named.chain([
                "playwright.config.ts",
                "playwright.config.js",
                "playwright.config.mjs",
            ]);
            let config = files.find_map(|file| self.memory.read(&locate(&place.cwd, file)))?;
            let workers = config
                .lines()
                .find_map(|line| line.trim().strip_prefix("workers:"))?;
            Some(workers.split([',', '/']).next()?.trim().to_owned())
        };
        if option(args, &["--workers", "-j"])
            .map(String::from)
            .or_else(configured)
            .is_some_and(|workers| workers == "1")
        {
            return self
                .found
                .excused
                .push("`playwright test` has one worker".to_owned());
        }
        self.launch(
            "playwright test",
            leasable,
            &Place {
                repeated: Some("a runner with a browser per worker"),
                ..place.clone()
            },
        );
    }

    /// Gives whether the command has been dealt with.
    fn package_manager(&mut self, program: &str, args: &[Word], place: &Place) -> bool {
        const VALUED: &str = "--filter -F -C --dir --prefix --cwd -w --workspace -p --package";
        let mut rest = operands(args, VALUED);
        let dir = option(
            &args[..args.len() - rest.len()],
            &["-C", "--dir", "--prefix", "--cwd"],
        );
        let place = &Place {
            cwd: locate(&place.cwd, dir.unwrap_or("")),
            ..place.clone()
        };
        match rest.first().map(|verb| verb.text.as_str()) {
            Some("exec" | "dlx" | "x") => {
                self.command(operands(&rest[1..], VALUED), None, place.clone())
            }
            Some("workspace") => {
                self.command(rest.get(2..).unwrap_or_default(), None, place.clone())
            }
            None
            | Some(
                "install" | "i" | "ci" | "add" | "remove" | "why" | "info" | "view" | "list" | "ls"
                | "update",
            ) => {}
            Some(verb) => {
                let explicit = verb.starts_with("run");
                if explicit {
                    rest = operands(&rest[1..], VALUED);
                }
                let allowed =
                    explicit || program != "npm" || ["test", "t", "start"].contains(&verb);
                if !allowed || self.package_script(rest, place) || program == "npm" {
                    return true;
                }
                if program == "bun"
                    && rest.first().is_some_and(|file| {
                        bare_name(&file.text).contains('.') || file.text == "test"
                    })
                    || has(args, &["-e"])
                {
                    return false;
                }
                self.command(rest, None, place.clone());
            }
        }
        true
    }

    /// Gives whether the nearest package.json has the script.
    fn package_script(&mut self, words: &[Word], place: &Place) -> bool {
        let [name, args @ ..] = words else {
            return false;
        };
        let nearest = place
            .cwd
            .ancestors()
            .find_map(|dir| Some((dir, self.memory.read(&dir.join("package.json"))?)));
        let Some((dir, text)) = nearest else {
            return false;
        };
        let package: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        let name = if name.text == "t" { "test" } else { &name.text };
        let script = |prefix: &str| {
            package["scripts"][format!("{prefix}{name}")]
                .as_str()
                .unwrap_or_default()
        };
        let args: Vec<_> = args
            .iter()
            .filter(|arg| arg.text != "--")
            .map(|arg| crate::quote(&arg.text))
            .collect();
        let line = format!(
            "{}\n{} {}\n{}",
            script("pre"),
            script(""),
            args.join(" "),
            script("post")
        );
        let exists = !script("").is_empty();
        if exists {
            self.shell(
                &line,
                Dialect::Posix,
                &Place {
                    cwd: dir.to_owned(),
                    ..place.clone()
                },
            );
        }
        exists
    }
}
