//! Programs that only run another one, such as `env`, `npx` and `xargs`.

use crate::{
    arguments::{operands, skip, text_at, words_before},
    program_names::bare_name,
    shell::Word,
};

struct Wrapper {
    /// The program, and after a space its subcommand if it has one.
    name: &'static str,
    /// Its options that take a value, between spaces.
    valued_options: &'static str,
    /// How many operands of its own come before the command, such as the duration of `timeout`.
    own_operands: usize,
}

const WRAPPERS: [Wrapper; 40] = [
    Wrapper::new("env", "-u -C"),
    Wrapper::new("sudo", "-u -g"),
    Wrapper::new("doas", "-u"),
    Wrapper::new("nohup", ""),
    Wrapper::new("setsid", ""),
    Wrapper::new("time", "-f -o"),
    Wrapper::new("nice", "-n"),
    Wrapper::new("ionice", "-c -n"),
    Wrapper::new("exec", "-a"),
    Wrapper::new("command", ""),
    Wrapper::new("stdbuf", ""),
    Wrapper::new("caffeinate", "-t"),
    Wrapper::new("timeout", "-s -k").with_operand(),
    Wrapper::new("gtimeout", "-s -k").with_operand(),
    Wrapper::new("flock", "-w").with_operand(),
    Wrapper::new("taskset", "").with_operand(),
    Wrapper::new("xvfb-run", "-s -n -f -e -w --server-args"),
    Wrapper::new("dbus-run-session", ""),
    Wrapper::new("cross-env", ""),
    Wrapper::new("dotenv", "-e"),
    Wrapper::new("npx", "-p --package"),
    Wrapper::new("bunx", "-p"),
    Wrapper::new("pnpx", ""),
    Wrapper::new("uvx", "--with --from -p --python"),
    Wrapper::new(
        "uv run",
        "--with -w -p --python --project --extra --group --env-file",
    ),
    Wrapper::new("poetry run", ""),
    Wrapper::new("pipenv run", ""),
    Wrapper::new("pdm run", ""),
    Wrapper::new("hatch run", ""),
    Wrapper::new("pipx run", "--spec"),
    Wrapper::new("conda run", "-n -p"),
    Wrapper::new("bundle exec", ""),
    Wrapper::new("cmd /c", ""),
    Wrapper::new("start", ""),
    Wrapper::new("start-process", ""),
    Wrapper::new("watch", "-n"),
    Wrapper::new("hyperfine", "-w -r --warmup --runs"),
    Wrapper::new("xargs", "-I -n -P -L -d -a -s -E --max-procs"),
    Wrapper::new("parallel", "-j --jobs -n -N -P --colsep --joblog --delay"),
    Wrapper::new(
        "tabmux run",
        "--session --label --purpose --origin --owner --hold --wait --browser --account --sites --from --only",
    ),
];

impl Wrapper {
    const fn new(name: &'static str, valued_options: &'static str) -> Self {
        Self {
            name,
            valued_options,
            own_operands: 0,
        }
    }

    const fn with_operand(self) -> Self {
        Self {
            own_operands: 1,
            ..self
        }
    }

    /// Both words are bare names, so the `/c` of `cmd /c` has lost its slash.
    fn is_called_by(&self, program: &str, second_word: &str) -> bool {
        match self.name.split_once(' ') {
            Some((name, subcommand)) => {
                name == program && subcommand.trim_start_matches('/') == second_word
            }
            None => self.name == program,
        }
    }
}

/// A command whose program is a wrapper.
pub(crate) struct WrappedCommand<'a> {
    pub wrapper: &'static str,
    pub wrapper_args: &'a [Word],
    /// The command that the wrapper runs.
    pub inner: &'a [Word],
}

/// Takes the command apart, if its program is a wrapper.
pub(crate) fn parse<'a>(program: &str, words: &'a [Word]) -> Option<WrappedCommand<'a>> {
    let second_word = bare_name(text_at(words, 1));
    let wrapper = WRAPPERS
        .iter()
        .find(|wrapper| wrapper.is_called_by(program, &second_word))?;
    let args = &words[wrapper.name.split(' ').count()..];
    let inner = skip(operands(args, wrapper.valued_options), wrapper.own_operands);
    Some(WrappedCommand {
        wrapper: wrapper.name,
        wrapper_args: words_before(args, inner),
        inner,
    })
}
