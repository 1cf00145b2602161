//! Splits shell text into the simple commands that it would run. It expands nothing, and accepts anything.

const DEEPEST: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Posix,
    PowerShell,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Word {
    /// Without its quotes. A substitution stays as it was written.
    pub text: String,
    pub starts_quoted: bool,
    /// Where it starts in the source.
    pub at: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Command {
    pub words: Vec<Word>,
    /// From a here-document or here-string.
    pub input: Option<String>,
    pub input_file: Option<String>,
    /// Where stdout goes, and whether it is appended.
    pub output: Option<(String, bool)>,
    /// Whether it reads from the command before it.
    pub piped: bool,
    pub looped: bool,
    /// Whether it ends a job that goes to the background.
    pub background: bool,
    /// Whether it runs instead of an earlier command: after `||`, or in a later branch.
    pub alternative: bool,
    /// The function whose body it is in.
    pub function: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
enum Block {
    Plain,
    Loop,
    Else,
    Case,
    Function(String),
}

struct Splitter<'a> {
    source: &'a str,
    at: usize,
    dialect: Dialect,
    depth: usize,
    blocks: Vec<Block>,
    done: Vec<Command>,
    /// Here-documents that start on the next line: the end mark, and the number of the command that reads each.
    documents: Vec<(String, Option<usize>)>,
    /// What the next `{` opens.
    next_block: Block,
}

pub(crate) fn split(source: &str, dialect: Dialect) -> Vec<Command> {
    let (blocks, done, documents) = (Vec::new(), Vec::new(), Vec::new());
    let mut splitter = Splitter {
        source,
        at: 0,
        dialect,
        depth: 0,
        blocks,
        done,
        documents,
        next_block: Block::Plain,
    };
    splitter.list(None);
    splitter.done
}

/// The text as one word of a POSIX shell.
pub fn quote(text: &str) -> String {
    let plain = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:=@+,".contains(c));
    if plain {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

impl<'a> Splitter<'a> {
    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn bump(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.at += c.len_utf8())
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    /// Passes `end`, and gives what came before it.
    fn through(&mut self, end: &str) -> &'a str {
        let before = self
            .rest()
            .split_once(end)
            .map_or(self.rest(), |(before, _)| before);
        self.at += before.len();
        self.eat(end);
        before
    }

    fn is_posix(&self) -> bool {
        self.dialect == Dialect::Posix
    }

    /// Reads commands up to `closer` or the end.
    fn list(&mut self, closer: Option<char>) {
        self.depth += 1;
        if self.depth > DEEPEST {
            self.at = self.source.len();
        }
        let (outer, mut command) = (self.blocks.len(), Command::default());
        while let Some(c) = self.peek() {
            let in_case = self.blocks.len() > outer && self.blocks.last() == Some(&Block::Case);
            match c {
                ' ' | '\t' | '\r' => self.at += 1,
                '#' => self.at += self.rest().find('\n').unwrap_or(self.rest().len()),
                ')' if in_case => (self.at, command) = (self.at + 1, Command::default()),
                c if Some(c) == closer => {
                    self.at += 1;
                    break;
                }
                '<' | '>' => self.redirection(&mut command),
                '&' if self.eat("&>") => _ = self.word(closer),
                '&' if !self.is_posix() && command.words.is_empty() => self.at += 1,
                '|' if in_case && self.is_at_pattern() => self.at += 1,
                '\n' | ';' | '&' | '|' | ')' => self.separator(&mut command),
                '(' => self.parenthesis(&mut command),
                '{' | '}' if !self.is_posix() => self.brace(&mut command, outer),
                _ => {
                    let word = self.word(closer);
                    let is_descriptor = word.text.len() == 1
                        && word.text != "1"
                        && word.text.as_bytes()[0].is_ascii_digit();
                    if is_descriptor && self.rest().starts_with(['>', '<']) {
                        self.redirection(&mut Command::default());
                    } else if (word.starts_quoted || !word.text.is_empty())
                        && !self.keyword(&word, &mut command, outer)
                    {
                        command.words.push(word);
                    }
                }
            }
        }
        self.finish(&mut command);
        self.blocks.truncate(outer);
        self.depth -= 1;
    }

    /// Whether a `)` comes before anything that a `case` pattern cannot hold.
    fn is_at_pattern(&self) -> bool {
        self.rest().chars().take(200).find(|c| "()\n;".contains(*c)) == Some(')')
    }

    fn finish(&mut self, command: &mut Command) {
        if command.words.is_empty() {
            return;
        }
        let mut command = std::mem::take(command);
        for block in self.blocks.iter().take(DEEPEST) {
            match block {
                Block::Loop => command.looped = true,
                Block::Else | Block::Case => command.alternative = true,
                Block::Function(name) => command.function = Some(name.clone()),
                Block::Plain => {}
            }
        }
        self.documents
            .iter_mut()
            .for_each(|(_, reader)| _ = reader.get_or_insert(self.done.len()));
        self.done.push(command);
    }

    fn separator(&mut self, command: &mut Command) {
        self.finish(command);
        if self.eat("||") {
            command.alternative = true;
        } else if self.eat("|&") || self.eat("|") {
            command.piped = true;
        } else if !self.eat("&&") {
            match (self.bump(), self.done.last_mut()) {
                (Some('&'), Some(last)) => last.background = true,
                (Some('\n'), _) => self.here_documents(),
                _ => {}
            }
        }
    }

    fn here_documents(&mut self) {
        for (mark, reader) in std::mem::take(&mut self.documents) {
            let mut lines = Vec::new();
            while self.peek().is_some() {
                match self.through("\n") {
                    line if line.trim() == mark => break,
                    line => lines.push(line),
                }
            }
            if let Some(command) = reader.and_then(|index| self.done.get_mut(index)) {
                command.input = Some(lines.join("\n"));
            }
        }
    }

    fn redirection(&mut self, command: &mut Command) {
        if self.eat("<(") || self.eat(">(") {
            return self.list(Some(')'));
        }
        let operator = ["<<<", "<<-", "<<", ">>", ">&", "<&", ">|", "<", ">"]
            .into_iter()
            .find(|operator| self.eat(operator));
        self.at = self.source.len() - self.rest().trim_start_matches([' ', '\t']).len();
        let target = self.word(None).text;
        match operator {
            Some("<<<") => command.input = Some(target),
            Some("<<" | "<<-") if self.documents.len() < DEEPEST => {
                self.documents.push((target, None))
            }
            Some("<") => command.input_file = Some(target),
            Some(">" | ">>" | ">|") => command.output = Some((target, operator == Some(">>"))),
            _ => {}
        }
    }

    fn parenthesis(&mut self, command: &mut Command) {
        if self.is_posix() && self.eat("((") {
            self.through("))");
        } else if self.is_posix() && self.eat("()") {
            self.next_block = command
                .words
                .pop()
                .map_or(self.next_block.clone(), |name| Block::Function(name.text));
        } else if self.is_posix()
            && !command.words.is_empty()
            && self.source[..self.at].ends_with('=')
        {
            self.through(")");
        } else {
            self.at += 1;
            self.list(Some(')'));
        }
    }

    /// PowerShell's script blocks.
    fn brace(&mut self, command: &mut Command, outer: usize) {
        let [first, second] = [0, 1].map(|index| {
            command
                .words
                .get(index)
                .map(|word| word.text.to_lowercase())
                .unwrap_or_default()
        });
        self.finish(command);
        match (self.bump(), first.as_str()) {
            (Some('}'), _) => self.close(outer),
            (_, "for" | "foreach" | "while" | "do" | "foreach-object" | "%") => {
                self.blocks.push(Block::Loop)
            }
            (_, "else" | "elseif" | "catch") => self.blocks.push(Block::Else),
            (_, "function") => self.blocks.push(Block::Function(second)),
            _ => self.blocks.push(Block::Plain),
        }
    }

    fn close(&mut self, outer: usize) {
        self.blocks
            .truncate(self.blocks.len().saturating_sub(1).max(outer));
    }

    /// Whether the word was one of the shell's own, and has been dealt with.
    fn keyword(&mut self, word: &Word, command: &mut Command, outer: usize) -> bool {
        if !self.is_posix() || word.starts_quoted {
            return false;
        }
        let first = command.words.first().map(|first| first.text.as_str());
        match (first, word.text.as_str()) {
            (Some("function"), name) => {
                (self.next_block, *command) = (Block::Function(name.to_owned()), Command::default())
            }
            (Some("case"), "in") => {
                *command = Command::default();
                self.blocks.push(Block::Case);
            }
            (Some("for"), "do") | (None, "do") => {
                *command = Command::default();
                self.blocks.push(Block::Loop);
            }
            (None, "{") => self
                .blocks
                .push(std::mem::replace(&mut self.next_block, Block::Plain)),
            (None, "if") => self.blocks.push(Block::Plain),
            (None, "else" | "elif") => {
                self.close(outer);
                self.blocks.push(Block::Else);
            }
            (None, "done" | "fi" | "esac" | "}") => self.close(outer),
            (None, "then" | "while" | "until" | "!") => {}
            _ => return false,
        }
        true
    }

    fn word(&mut self, closer: Option<char>) -> Word {
        let mut word = Word {
            at: self.at,
            starts_quoted: self.rest().starts_with(['\'', '"']),
            text: String::new(),
        };
        let (escape, mut quoted) = (if self.is_posix() { '\\' } else { '`' }, false);
        while let Some(c) = self.peek() {
            let ends = " \t\r\n;&|<>()".contains(c)
                || Some(c) == closer
                || !self.is_posix() && "{}".contains(c);
            if ends && !quoted {
                break;
            }
            let start = self.at;
            if self.substitution() {
                // Nested ones are copied once for each level, which `DEEPEST` bounds.
                word.text += &self.source[start..self.at];
            } else if !quoted && !self.is_posix() && (self.eat("@'") || self.eat("@\"")) {
                word.starts_quoted = true;
                word.text += self.through(if self.source[..self.at].ends_with('"') {
                    "\n\"@"
                } else {
                    "\n'@"
                });
            } else if !quoted && self.eat("$'") {
                word.text += &self.through("'").replace(r"\n", "\n");
            } else {
                self.bump();
                match c {
                    '"' => quoted = !quoted,
                    '\'' if !quoted => word.text += self.through("'"),
                    c if c == escape && (self.eat("\n") || self.eat("\r\n")) => {}
                    c if c == escape
                        && (!quoted || self.rest().starts_with(['"', '$', '`', '\\'])) =>
                    {
                        word.text.extend(self.bump())
                    }
                    c => word.text.push(c),
                }
            }
        }
        word
    }

    /// Reads a substitution, with the commands in it, if one starts here.
    fn substitution(&mut self) -> bool {
        if self.eat("$((") {
            self.through("))");
        } else if self.eat("${") {
            self.through("}");
        } else if self.eat("$(") {
            self.list(Some(')'));
        } else if self.is_posix() && self.eat("`") {
            self.list(Some('`'));
        } else {
            return false;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Each command's words, with `*` for looped, `&` for background and `?` for alternative.
    fn outline(source: &str) -> String {
        let show = |command: Command| {
            let words: Vec<_> = command.words.into_iter().map(|word| word.text).collect();
            let marks = [
                (command.looped, "*"),
                (command.background, "&"),
                (command.alternative, "?"),
            ];
            words.join(",")
                + &marks
                    .map(|(set, mark)| if set { mark } else { "" })
                    .concat()
        };
        split(source, Dialect::Posix)
            .into_iter()
            .map(show)
            .collect::<Vec<_>>()
            .join(" / ")
    }

    #[test]
    fn commands_are_found_where_the_shell_finds_them() {
        for (source, expected) in [
            (
                "a 'b; c' \"d && $x\" e\\ f # g\nh 2>&1 >out || i",
                "a,b; c,d && $x,e f / h / i?",
            ),
            (
                "for x in $(a); do b & done; c",
                "a / for,x,in,$(a) / b*& / c",
            ),
            (
                "cat <<-'E' | b\n\tdone; x\n\tE\nc \\\r\n d",
                "cat / b / c,d",
            ),
            ("case $x in a|b) c;; *) d | e;; esac; f", "c? / d? / e? / f"),
            (
                "x=(a b); if c; then d; else e; fi; (f) `g`",
                "x= / c / d / e? / f / g / `g`",
            ),
            (
                "git commit -m \"$(cat <<'E'\nit's (a) \"b\"\nE\n)\"; z",
                "cat / git,commit,-m,$(cat <<'E'\nit's (a) \"b\"\nE\n) / z",
            ),
        ] {
            assert_eq!(outline(source), expected, "{source}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(12), cases: 3000, ..Default::default() })]

        #[test]
        fn anything_splits(source in r#"([ aé\n\\'"`$(){}<>|&;#@=2]|do |done|case a in |function ){0,30}"#) {
            for dialect in [Dialect::Posix, Dialect::PowerShell] {
                let mut words = split(&source, dialect).into_iter().flat_map(|command| command.words);
                prop_assert!(words.all(|word| source.is_char_boundary(word.at)));
            }
        }

        #[test]
        fn quoted_text_is_one_word(text in r#"[ aé\n\\'"`$(){}<>|&;#]{0,12}"#) {
            prop_assert_eq!(outline(&format!("x {}", quote(&text))), format!("x,{text}"));
        }
    }
}
