//! What the shell itself does with a list of commands: functions, variables, pipes, redirections and background jobs.

use std::path::Path;

use super::{Analyzer, Context, Repetition};
use crate::{
    arguments::{assignment, is_identifier_char, is_one_of, joined, operands},
    paths,
    program_names::bare_name,
    shell::{self, Command, Dialect, Word},
    text::first_chars,
    wrappers,
};

// These bound the work for one tool call, since scripts may run each other.
const MAX_DEPTH: u8 = 24;
const MAX_COMMANDS: usize = 5000;
const MAX_VARIABLE_CHARS: usize = 1000;

/// More background jobs than this in one list are a fan-out.
const MAX_BACKGROUND_JOBS: usize = 2;

impl Analyzer<'_> {
    /// Visits shell text from anywhere but the agent's own line.
    pub(super) fn visit_shell_text(&mut self, text: &str, dialect: Dialect, context: &Context) {
        let mut context = context.clone();
        context.is_in_agents_line = false;
        context.is_command_of_run = false;
        self.visit_list(shell::split(text, dialect), context);
    }

    pub(super) fn visit_list(&mut self, commands: Vec<Command>, mut context: Context) {
        context.depth += 1;
        let commands = self.define_functions(commands);
        let mut previous_output = None;
        let mut background_jobs = 0;
        for (index, command) in commands.iter().enumerate() {
            let next = commands.get(index + 1);
            let words: Vec<_> = command.words.iter().map(|word| self.expand(word)).collect();

            if command.background {
                background_jobs += 1;
                let is_repeated = command.looped || context.repetition.is_some();
                let piles_up = is_repeated && !is_awaited(command, next);
                if piles_up || background_jobs > MAX_BACKGROUND_JOBS {
                    self.record_fan_out("background jobs");
                }
            }

            let input = self.input_of(command, previous_output.take(), &context.cwd);
            let feeds_next = next.is_some_and(|next| next.piped);
            if feeds_next || command.output.is_some() {
                previous_output = self.output_of(&words, input.as_deref(), &context.cwd);
            }
            if let Some(file) = &command.output
                && let Some(text) = &previous_output
            {
                self.remember_output(&paths::resolve(&context.cwd, &file.path), text, file.append);
            }

            if let [program, .., dir] = &words[..]
                && is_one_of(program, &["cd", "pushd", "set-location"])
            {
                context.cwd = paths::resolve(&context.cwd, &dir.text);
                continue;
            }
            self.visit_command(&words, input.as_deref(), context_of(command, &context));
        }
    }

    /// Sets the bodies of functions aside, and gives the other commands.
    fn define_functions(&mut self, commands: Vec<Command>) -> Vec<Command> {
        let mut others = Vec::new();
        for mut command in commands {
            match command.function.take() {
                Some(name) => self.functions.entry(name).or_default().push(command),
                None => others.push(command),
            }
        }
        others
    }

    /// Fills in a variable at the start of the word, if the line has set it.
    fn expand(&self, word: &Word) -> Word {
        let Some(rest) = word.text.strip_prefix('$') else {
            return word.clone();
        };
        let rest = rest.trim_start_matches('{');
        let name_length = rest.find(|c| !is_identifier_char(c)).unwrap_or(rest.len());
        let (name, tail) = rest.split_at(name_length);
        let Some(value) = self.variables.get(name) else {
            return word.clone();
        };
        Word {
            text: format!("{value}{}", tail.trim_start_matches('}')),
            starts_quoted: false,
            offset: word.offset,
        }
    }

    /// What a command gets on stdin, where that is plain to see.
    fn input_of(
        &mut self,
        command: &Command,
        previous_output: Option<String>,
        cwd: &Path,
    ) -> Option<String> {
        if command.input.is_some() {
            return command.input.clone();
        }
        if let Some(file) = &command.input_file
            && let Some(text) = self.read_file(&paths::resolve(cwd, file))
        {
            return Some(text);
        }
        if command.piped { previous_output } else { None }
    }

    /// What a command prints, where that is plain to see.
    fn output_of(&mut self, words: &[Word], input: Option<&str>, cwd: &Path) -> Option<String> {
        let program = &words[0];
        match (program.text.as_str(), operands(&words[1..], "")) {
            ("cat", [file, ..]) if file.text != "-" => {
                self.read_file(&paths::resolve(cwd, &file.text))
            }
            ("cat", _) => input.map(String::from),
            ("echo" | "printf", args) => Some(joined(args).replace(r"\n", "\n")),
            // PowerShell prints a string that stands alone.
            (_, []) if program.starts_quoted => Some(program.text.clone()),
            _ => None,
        }
    }

    /// Notes what a command writes to a file, since a later command may run that file.
    pub(super) fn remember_output(&self, file: &Path, text: &str, append: bool) {
        if append {
            self.memory.edit(file, "", text, false);
        } else {
            self.memory.write(file, text);
        }
    }

    pub(super) fn visit_command(
        &mut self,
        words: &[Word],
        input: Option<&str>,
        mut context: Context,
    ) {
        let words = self.define_variables(words);
        self.visited_commands += 1;
        context.depth += 1;
        if context.depth > MAX_DEPTH || self.visited_commands > MAX_COMMANDS {
            return;
        }
        let Some(first) = words.first() else {
            return;
        };
        if let Some(body) = self.functions.get(&first.text) {
            self.visit_list(body.clone(), context);
            return;
        }

        let program = bare_name(&first.text);
        // `exec` and `time` belong to the shell, so `tabmux run` has to go after them.
        let is_shell_word = program == "exec" || program == "time";
        if context.is_in_agents_line && !is_shell_word && context.fix_offset.is_none() {
            context.fix_offset = Some(first.offset);
        }
        match wrappers::parse(&program, words) {
            Some(wrapped) => self.visit_wrapped(&wrapped, input, context),
            None => self.visit_program(&program, words, input, context),
        }
    }

    /// Notes the assignments at the start of a command, and gives the words after them.
    fn define_variables<'w>(&mut self, mut words: &'w [Word]) -> &'w [Word] {
        while let [first, rest @ ..] = words
            && let Some((name, value)) = assignment(first)
        {
            self.variables
                .insert(name.to_owned(), first_chars(value, MAX_VARIABLE_CHARS));
            words = rest;
        }
        words
    }
}

/// Whether a `wait` follows the command at once, and in the same loop.
fn is_awaited(command: &Command, next: Option<&Command>) -> bool {
    match next {
        Some(next) => is_one_of(&next.words[0], &["wait"]) && next.looped == command.looped,
        None => false,
    }
}

fn context_of(command: &Command, list_context: &Context) -> Context {
    let mut context = list_context.clone();
    if command.looped && context.repetition.is_none() {
        context.repetition = Some(Repetition::Loop);
    }
    if command.alternative {
        context.is_alternative = true;
    }
    context
}
