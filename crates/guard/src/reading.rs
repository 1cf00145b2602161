//! Follows a command line into all that it would run: through wrappers, functions and scripts.

mod programs;
mod scripts;

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
};

use crate::{
    Memory, Patterns,
    browsers::bare_name,
    memory::locate,
    patterns::Section,
    shell::{self, Command, Dialect, Word},
    wrappers::{self, assignment, has, operands, option},
};

/// Bounds on the work for one call, since scripts may run each other.
const DEEPEST: u8 = 12;
const MOST_COMMANDS: usize = 5000;

#[derive(Default)]
pub(crate) struct Findings {
    pub launches: Vec<Launch>,
    pub fan_out: Option<String>,
    /// Whether it also probes for a browser, or attaches to one.
    pub attaches: bool,
    /// What looks like a launch and is none, and why.
    pub excused: Vec<String>,
}

pub(crate) struct Launch {
    pub what: String,
    /// What makes it happen many times.
    pub repeated: Option<&'static str>,
    /// Where in the command line `tabmux run --` turns it into a lease, if anywhere.
    pub fix: Option<usize>,
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}`{}",
            self.what,
            self.repeated
                .map(|by| format!(" in {by}"))
                .unwrap_or_default()
        )
    }
}

/// The circumstances of a command.
#[derive(Clone, Default)]
struct Place {
    cwd: PathBuf,
    repeated: Option<&'static str>,
    alternative: bool,
    /// Where the command that leads here starts in the agent's own line.
    origin: Option<usize>,
    /// Whether the words are those of that line.
    is_top: bool,
    under_run: bool,
    /// Whether this is the very command of a `tabmux run`.
    is_runs_command: bool,
    depth: u8,
}

struct Reader<'a> {
    patterns: &'a Patterns,
    memory: &'a Memory,
    found: Findings,
    variables: HashMap<String, String>,
    functions: HashMap<String, Vec<Command>>,
    commands: usize,
}

pub(crate) fn read(
    line: &str,
    dialect: Dialect,
    cwd: &Path,
    patterns: &Patterns,
    memory: &Memory,
) -> Findings {
    let (found, variables, functions) = Default::default();
    let mut reader = Reader {
        patterns,
        memory,
        found,
        variables,
        functions,
        commands: 0,
    };
    reader.list(
        shell::split(line, dialect),
        Place {
            cwd: locate(Path::new(""), &cwd.to_string_lossy()),
            is_top: true,
            ..Place::default()
        },
    );
    reader.found
}

fn joined(words: &[Word]) -> String {
    words
        .iter()
        .map(|word| word.text.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

impl Reader<'_> {
    /// Shell text from anywhere but the agent's own line.
    fn shell(&mut self, text: &str, dialect: Dialect, place: &Place) {
        self.list(
            shell::split(text, dialect),
            Place {
                is_top: false,
                is_runs_command: false,
                ..place.clone()
            },
        );
    }

    fn list(&mut self, commands: Vec<Command>, mut place: Place) {
        place.depth += 1;
        let (bodies, commands): (Vec<_>, Vec<_>) = commands
            .into_iter()
            .partition(|command| command.function.is_some());
        for mut command in bodies {
            self.functions
                .entry(command.function.take().unwrap_or_default())
                .or_default()
                .push(command);
        }
        let (mut piped, mut jobs) = (None, 0);
        for (index, command) in commands.iter().enumerate() {
            let words: Vec<_> = command.words.iter().map(|word| self.expand(word)).collect();
            let awaited = commands.get(index + 1).is_some_and(|next| {
                has(&next.words[..1], &["wait"]) && next.looped == command.looped
            });
            jobs += usize::from(command.background);
            if command.background && (command.looped || place.repeated.is_some()) && !awaited
                || jobs > 2
            {
                self.fan_out("background jobs");
            }
            let repeated = place.repeated.or(command.looped.then_some("a loop"));
            let here = Place {
                repeated,
                alternative: place.alternative || command.alternative,
                ..place.clone()
            };
            let from_file = || {
                self.memory
                    .read(&locate(&place.cwd, command.input_file.as_ref()?))
            };
            let input = command
                .input
                .clone()
                .or_else(from_file)
                .or(piped.take().filter(|_| command.piped));
            let wanted =
                command.output.is_some() || commands.get(index + 1).is_some_and(|next| next.piped);
            piped = wanted
                .then(|| self.printed(&words, input.as_deref(), &place.cwd))
                .flatten();
            if let (Some((file, append)), Some(text)) = (&command.output, &piped) {
                self.store(&locate(&place.cwd, file), text, *append);
            }
            match &words[..] {
                [first, .., dir]
                    if has(
                        std::slice::from_ref(first),
                        &["cd", "pushd", "set-location"],
                    ) =>
                {
                    place.cwd = locate(&place.cwd, &dir.text)
                }
                _ => self.command(&words, input.as_deref(), here),
            }
        }
    }

    /// A word that starts with a variable that the line has set.
    fn expand(&self, word: &Word) -> Word {
        let known = word.text.strip_prefix('$').and_then(|rest| {
            let rest = rest.trim_start_matches('{');
            let (name, tail) = rest.split_at(
                rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                    .unwrap_or(rest.len()),
            );
            Some(format!(
                "{}{}",
                self.variables.get(name)?,
                tail.trim_start_matches('}')
            ))
        });
        known.map_or_else(
            || word.clone(),
            |text| Word {
                text,
                starts_quoted: false,
                at: word.at,
            },
        )
    }

    /// What a command prints, where that is plain to see.
    fn printed(&self, words: &[Word], input: Option<&str>, cwd: &Path) -> Option<String> {
        match (words[0].text.as_str(), operands(&words[1..], "")) {
            ("cat", [file, ..]) if file.text != "-" => self.memory.read(&locate(cwd, &file.text)),
            ("cat", _) => input.map(String::from),
            ("echo" | "printf", args) => Some(joined(args).replace(r"\n", "\n")),
            (_, []) if words[0].starts_quoted => Some(words[0].text.clone()),
            _ => None,
        }
    }

    fn store(&self, file: &Path, text: &str, append: bool) {
        if append {
            self.memory.edit(file, "", text, false)
        } else {
            self.memory.write(file, text)
        }
    }

    fn fan_out(&mut self, what: &str) {
        self.found
            .fan_out
            .get_or_insert_with(|| what.chars().take(80).collect());
    }

    fn command(&mut self, mut words: &[Word], input: Option<&str>, mut place: Place) {
        while let Some((name, value)) = words.first().and_then(assignment) {
            self.variables
                .insert(name.to_owned(), value.chars().take(1000).collect());
            words = &words[1..];
        }
        (self.commands, place.depth) = (self.commands + 1, place.depth + 1);
        let Some(first) = words
            .first()
            .filter(|_| place.depth <= 2 * DEEPEST && self.commands <= MOST_COMMANDS)
        else {
            return;
        };
        let program = bare_name(&first.text);
        if let Some(body) = self.functions.get(&first.text).cloned() {
            return self.list(body, place);
        }
        if place.is_top && !["exec", "time"].contains(&program.as_str()) {
            place.origin.get_or_insert(first.at);
        }
        match wrappers::unwrap(&program, words) {
            Some((name, own, inner)) => self.wrapped(name, own, inner, input, place),
            None => {
                self.found.attaches |= ["curl", "wget"].contains(&program.as_str())
                    && self
                        .patterns
                        .matches(Section::Attach, &joined(words).to_lowercase());
                self.program(&program, words, input, place);
            }
        }
    }

    fn wrapped(
        &mut self,
        name: &str,
        own: &[Word],
        inner: &[Word],
        input: Option<&str>,
        mut place: Place,
    ) {
        place.is_runs_command = name == "tabmux run";
        place.under_run |= place.is_runs_command;
        let jobs = option(own, &["-P", "--max-procs", "-j", "--jobs"]);
        match name {
            "command" if has(own, &["-v"]) => return,
            "xargs" | "parallel"
                if has(own, &["--version", "--help", "--citation", "--dry-run"]) =>
            {
                return;
            }
            "xargs" | "parallel" if jobs.map_or(name == "parallel", |jobs| jobs != "1") => {
                self.fan_out(if name == "xargs" { "xargs -P" } else { name });
                place.repeated = Some("a fan-out");
            }
            "xargs" | "parallel" | "watch" | "hyperfine" => place.repeated = Some("a loop"),
            "start-process" | "start" => {
                let pieces = inner.iter().filter(|word| {
                    !word.text.is_empty() && !word.text.eq_ignore_ascii_case("-argumentlist")
                });
                let words: Vec<_> = pieces
                    .map(|word| Word {
                        starts_quoted: false,
                        ..word.clone()
                    })
                    .collect();
                return self.command(
                    &words,
                    None,
                    Place {
                        is_top: false,
                        ..place
                    },
                );
            }
            _ => {}
        }
        match inner {
            [line, ..]
                if ["parallel", "watch", "hyperfine", "cmd /c"].contains(&name)
                    && line.text.contains(' ')
                    && !line.text.ends_with(".exe") =>
            {
                self.shell(&line.text, Dialect::Posix, &place)
            }
            _ => self.command(inner, input, place),
        }
    }

    /// `leasable` says whether `tabmux run` turns it into a lease.
    fn launch(&mut self, what: &str, leasable: bool, place: &Place) {
        let what: String = what
            .chars()
            .map(|c| if c.is_control() { ' ' } else { c })
            .take(80)
            .collect();
        if leasable && place.under_run {
            return self
                .found
                .excused
                .push(format!("`{what}` gets a lease from tabmux run"));
        }
        if place.alternative && place.repeated.is_none() && !self.found.launches.is_empty() {
            return;
        }
        self.found.launches.push(Launch {
            what,
            repeated: place.repeated,
            fix: place.origin.filter(|_| leasable),
        });
    }
}
