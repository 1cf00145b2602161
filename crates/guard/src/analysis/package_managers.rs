//! npm, pnpm, yarn and bun, and the scripts in a `package.json`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Analyzer, Context};
use crate::{
    arguments::{has_any, operands, option_value, skip, text_at, words_before},
    paths,
    program_names::bare_name,
    shell::{Dialect, Word, quote},
};

const VALUED_OPTIONS: &str = "--filter -F -C --dir --prefix --cwd -w --workspace -p --package";
const FOLDER_OPTIONS: [&str; 4] = ["-C", "--dir", "--prefix", "--cwd"];

/// These only manage or describe packages.
const PACKAGE_SUBCOMMANDS: [&str; 11] = [
    "install", "i", "ci", "add", "remove", "why", "info", "view", "list", "ls", "update",
];

impl Analyzer<'_> {
    /// Gives whether the command has been dealt with. It has not if it runs a file or inline code, as bun can.
    pub(super) fn try_package_manager(
        &mut self,
        program: &str,
        args: &[Word],
        context: &Context,
    ) -> bool {
        let words = operands(args, VALUED_OPTIONS);
        let Some((subcommand, subcommand_args)) = words.split_first() else {
            return true;
        };
        let subcommand = subcommand.text.as_str();
        if PACKAGE_SUBCOMMANDS.contains(&subcommand) {
            return true;
        }

        let folder = option_value(words_before(args, words), &FOLDER_OPTIONS);
        let mut context = context.clone();
        context.cwd = paths::resolve(&context.cwd, folder.unwrap_or(""));

        // These words name a script of the package's, or else a program.
        let target = match subcommand {
            "exec" | "dlx" | "x" => {
                self.visit_command(operands(subcommand_args, VALUED_OPTIONS), None, context);
                return true;
            }
            "workspace" => {
                self.visit_command(skip(subcommand_args, 1), None, context);
                return true;
            }
            _ if subcommand.starts_with("run") => operands(subcommand_args, VALUED_OPTIONS),
            "test" | "t" | "start" => words,
            // npm needs `run` for any other script.
            _ if program == "npm" => return true,
            _ => words,
        };
        if self.try_package_script(target, &context) {
            return true;
        }
        // Where there is no such script, npm fails and the others run a program of that name.
        if program == "npm" {
            return true;
        }
        let bun_runs_files = program == "bun" && is_file_or_test(text_at(target, 0));
        if bun_runs_files || has_any(args, &["-e"]) {
            return false;
        }
        self.visit_command(target, None, context);
        true
    }

    /// Visits the script with its `pre` and `post` scripts. Gives whether the nearest `package.json` has it.
    fn try_package_script(&mut self, words: &[Word], context: &Context) -> bool {
        let [name, args @ ..] = words else {
            return false;
        };
        let name = if name.text == "t" { "test" } else { &name.text };
        let Some((dir, package)) = self.nearest_package(&context.cwd) else {
            return false;
        };
        let script = package_script(&package, name);
        if script.is_empty() {
            return false;
        }

        let mut quoted_args = Vec::new();
        for arg in args {
            if arg.text != "--" {
                quoted_args.push(quote(&arg.text));
            }
        }
        let before = package_script(&package, &format!("pre{name}"));
        let after = package_script(&package, &format!("post{name}"));
        let text = format!("{before}\n{script} {}\n{after}", quoted_args.join(" "));

        let mut context = context.clone();
        context.cwd = dir;
        self.visit_shell_text(&text, Dialect::Posix, &context);
        true
    }

    /// The nearest folder with a `package.json`, and what that file holds.
    fn nearest_package(&mut self, cwd: &Path) -> Option<(PathBuf, Value)> {
        for dir in cwd.ancestors() {
            if let Some(text) = self.read_file(&dir.join("package.json")) {
                // The package manager itself refuses a file that is not JSON, so that one runs no script.
                let package = serde_json::from_str(&text).unwrap_or_default();
                return Some((dir.to_owned(), package));
            }
        }
        None
    }
}

/// The script's text. It is empty if the package has no such script.
fn package_script<'a>(package: &'a Value, name: &str) -> &'a str {
    package["scripts"][name].as_str().unwrap_or_default()
}

fn is_file_or_test(word: &str) -> bool {
    word == "test" || bare_name(word).contains('.')
}
