//! What one program does with its arguments: run another command, write a file, or neither.

use super::{Analyzer, Context, Repetition};
use crate::{
    arguments::{has_any, joined, operands, option_value, skip},
    patch, paths,
    patterns::Section,
    shell::{Dialect, Word},
    wrappers::WrappedCommand,
};

/// The arguments of these programs are only data. They search, print, edit or send them, or run them where the guard
/// cannot see.
const DATA_PROGRAMS: [&str; 52] = [
    "echo",
    "printf",
    "cat",
    "tee",
    "grep",
    "egrep",
    "rg",
    "ag",
    "ack",
    "sed",
    "awk",
    "jq",
    "git",
    "gh",
    "ls",
    "find",
    "fd",
    "head",
    "tail",
    "less",
    "which",
    "whereis",
    "type",
    "man",
    "pgrep",
    "pkill",
    "killall",
    "ps",
    "test",
    "[",
    "[[",
    "for",
    "export",
    "alias",
    "join",
    "curl",
    "wget",
    "ssh",
    "docker",
    "podman",
    "kubectl",
    "apt",
    "apt-get",
    "brew",
    "pip",
    "tabmux",
    "write-host",
    "write-output",
    "select-string",
    "findstr",
    "get-process",
    "get-command",
];

impl Analyzer<'_> {
    pub(super) fn visit_wrapped(
        &mut self,
        wrapped: &WrappedCommand<'_>,
        input: Option<&str>,
        mut context: Context,
    ) {
        let WrappedCommand {
            wrapper,
            wrapper_args,
            inner,
        } = *wrapped;
        context.is_command_of_run = wrapper == "tabmux run";
        if context.is_command_of_run {
            context.is_under_run = true;
        }
        match wrapper {
            "command" if has_any(wrapper_args, &["-v"]) => return,
            "xargs" | "parallel" => {
                if has_any(
                    wrapper_args,
                    &["--version", "--help", "--citation", "--dry-run"],
                ) {
                    return;
                }
                if runs_jobs_at_once(wrapper, wrapper_args) {
                    self.record_fan_out(if wrapper == "xargs" {
                        "xargs -P"
                    } else {
                        wrapper
                    });
                    context.repetition = Some(Repetition::FanOut);
                } else {
                    context.repetition = Some(Repetition::Loop);
                }
            }
            "watch" | "hyperfine" => context.repetition = Some(Repetition::Loop),
            "start-process" | "start" => {
                context.is_in_agents_line = false;
                self.visit_command(&started_command(inner), None, context);
                return;
            }
            _ => {}
        }

        let takes_shell_line = matches!(wrapper, "parallel" | "watch" | "hyperfine" | "cmd /c");
        if takes_shell_line
            && let Some(line) = inner.first()
            && line.text.contains(' ')
            && !line.text.ends_with(".exe")
        {
            self.visit_shell_text(&line.text, Dialect::Posix, &context);
        } else {
            self.visit_command(inner, input, context);
        }
    }

    /// `program` is the bare name of the first of `words`.
    pub(super) fn visit_program(
        &mut self,
        program: &str,
        words: &[Word],
        input: Option<&str>,
        context: Context,
    ) {
        let args = &words[1..];
        // What this program runs is no longer the very command of a `tabmux run`.
        let mut inner_context = context.clone();
        inner_context.is_command_of_run = false;

        match (program, operands(args, "")) {
            ("curl" | "wget", _) => {
                let line = joined(words).to_lowercase();
                if self.patterns.matches(Section::Attach, &line) {
                    self.findings.attaches = true;
                }
            }
            ("export", _) => self.visit_command(args, None, inner_context),
            ("eval", _) => self.visit_shell_text(&joined(args), Dialect::Posix, &context),
            ("tee" | "set-content" | "out-file", [file, ..]) => {
                if let Some(text) = input {
                    let file = paths::resolve(&context.cwd, &file.text);
                    self.remember_output(&file, text, has_any(args, &["-a"]));
                }
            }
            ("cp" | "mv", [from, to]) => {
                if let Some(text) = self.read_file(&paths::resolve(&context.cwd, &from.text)) {
                    self.memory
                        .write(&paths::resolve(&context.cwd, &to.text), &text);
                }
            }
            ("apply_patch", _) => match input {
                Some(text) => patch::apply(text, &context.cwd, self.memory),
                None => patch::apply(&joined(args), &context.cwd, self.memory),
            },
            ("find" | "fd", _) => self.visit_find(args, inner_context),
            ("tmux", [subcommand, .., line]) if opens_tmux_pane(&subcommand.text) => {
                // The tmux server runs the line, so a `tabmux run` around `tmux` would not reach it.
                inner_context.fix_offset = None;
                inner_context.is_under_run = false;
                self.visit_shell_text(&line.text, Dialect::Posix, &inner_context);
            }
            ("concurrently", lines) => {
                for line in lines {
                    self.visit_shell_text(&line.text, Dialect::Posix, &context);
                }
            }
            ("open", _) if opens_new_instance(args) => {
                inner_context.is_in_agents_line = false;
                self.visit_command(&opened_command(args), None, inner_context);
            }
            _ if DATA_PROGRAMS.contains(&program) => {}
            _ => {
                let is_package_manager = matches!(program, "npm" | "pnpm" | "yarn" | "bun");
                if is_package_manager && self.try_package_manager(program, args, &inner_context) {
                    return;
                }
                if self.try_launcher(program, words, &context) {
                    return;
                }
                self.visit_script_runner(program, words, input, &inner_context);
            }
        }
    }

    fn visit_find(&mut self, args: &[Word], mut context: Context) {
        let mut parts =
            args.split(|arg| matches!(arg.text.as_str(), "-exec" | "-execdir" | "-x" | "--exec"));
        let Some(command) = parts.nth(1) else {
            return;
        };
        // With `+`, one command gets all the files.
        if !has_any(args, &["+"]) {
            context.repetition = Some(Repetition::Loop);
        }
        self.visit_command(command, None, context);
    }
}

/// By default `xargs` runs one job at a time, and `parallel` one for each core.
fn runs_jobs_at_once(wrapper: &str, args: &[Word]) -> bool {
    match option_value(args, &["-P", "--max-procs", "-j", "--jobs"]) {
        Some(jobs) => jobs != "1",
        None => wrapper == "parallel",
    }
}

/// The command that Windows' `start` or `Start-Process` runs. Their quotes are around arguments, and mark no prose.
fn started_command(args: &[Word]) -> Vec<Word> {
    let mut words = Vec::new();
    for arg in args {
        if !arg.text.is_empty() && !arg.text.eq_ignore_ascii_case("-argumentlist") {
            words.push(Word {
                starts_quoted: false,
                ..arg.clone()
            });
        }
    }
    words
}

fn opens_tmux_pane(subcommand: &str) -> bool {
    subcommand.starts_with("new") || subcommand.starts_with("split")
}

/// Without one of these options, macOS's `open` hands over to the running app.
fn opens_new_instance(args: &[Word]) -> bool {
    args.iter()
        .any(|arg| matches!(arg.text.as_str(), "-n" | "-na" | "--args"))
}

/// The command that macOS's `open` runs: the app, and what follows `--args`.
fn opened_command(args: &[Word]) -> Vec<Word> {
    let separator = args.iter().position(|arg| arg.text == "--args");
    let (own_args, rest) = args.split_at(separator.unwrap_or(args.len()));
    let mut words = Vec::new();
    if let Some(app) = own_args.iter().find(|arg| !arg.text.starts_with('-')) {
        words.push(plain_word(app.text.trim_end_matches(".app")));
    }
    words.extend_from_slice(skip(rest, 1));
    // The patterns take a browser's name for a launch only if some flag follows it.
    words.push(plain_word("-n"));
    words
}

fn plain_word(text: &str) -> Word {
    Word {
        text: text.to_owned(),
        ..Word::default()
    }
}
