//! Splits shell text into the simple commands that it would run. It expands nothing, and accepts anything.

/// The limit on nested substitutions, on the blocks that are looked at, and on pending here-documents.
const MAX_DEPTH: usize = 40;

/// How many characters ahead the end of a `case` pattern is looked for.
const MAX_CASE_PATTERN: usize = 200;

/// Longer ones come first, since each is tried as a prefix.
const REDIRECTIONS: [&str; 9] = ["<<<", "<<-", "<<", ">>", ">&", "<&", ">|", "<", ">"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Posix,
    PowerShell,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Word {
    /// The word without its quotes. A substitution stays as it was written.
    pub text: String,
    pub starts_quoted: bool,
    /// Where it starts in the source, in bytes.
    pub offset: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Command {
    pub words: Vec<Word>,
    /// What a here-document or a here-string gives it on stdin.
    pub input: Option<String>,
    pub input_file: Option<String>,
    pub output: Option<OutputFile>,
    /// Whether it reads from the command before it.
    pub piped: bool,
    /// Whether it is in the body of a loop.
    pub looped: bool,
    /// Whether it ends a job that goes to the background.
    pub background: bool,
    /// Whether it runs instead of an earlier command: after `||`, or in a later branch.
    pub alternative: bool,
    /// The function whose body it is in.
    pub function: Option<String>,
}

/// The file that stdout is redirected to.
#[derive(Clone, Debug)]
pub(crate) struct OutputFile {
    pub path: String,
    pub append: bool,
}

/// A here-document whose text starts on the next line.
struct PendingDocument {
    end_mark: String,
    /// The index of the command that reads it, once that command is complete.
    reader: Option<usize>,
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
    /// How many bytes of the source have been read.
    offset: usize,
    dialect: Dialect,
    /// How many lists of commands are being read, one inside the other.
    depth: usize,
    /// The blocks that are open, outermost first.
    blocks: Vec<Block>,
    commands: Vec<Command>,
    pending_documents: Vec<PendingDocument>,
    /// What the next `{` opens.
    next_block: Block,
}

pub(crate) fn split(source: &str, dialect: Dialect) -> Vec<Command> {
    let mut splitter = Splitter {
        source,
        offset: 0,
        dialect,
        depth: 0,
        blocks: Vec::new(),
        commands: Vec::new(),
        pending_documents: Vec::new(),
        next_block: Block::Plain,
    };
    splitter.read_list(None);
    splitter.commands
}

/// The text as one word of a POSIX shell.
pub fn quote(text: &str) -> String {
    if !text.is_empty() && text.chars().all(needs_no_quotes) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

fn needs_no_quotes(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_./:=@+,".contains(c)
}

/// Whether the word could be the number of a descriptor other than stdout, as in `2>log`.
fn is_other_descriptor(word: &Word) -> bool {
    matches!(word.text.as_bytes(), [b'0' | b'2'..=b'9'])
}

/// One of the command's words in lower case. It is empty if there is no such word.
fn lowercase_word(command: &Command, index: usize) -> String {
    match command.words.get(index) {
        Some(word) => word.text.to_lowercase(),
        None => String::new(),
    }
}

impl<'a> Splitter<'a> {
    fn rest(&self) -> &'a str {
        &self.source[self.offset..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn next_char(&mut self) -> Option<char> {
        let c = self.peek()?;
        self.offset += c.len_utf8();
        Some(c)
    }

    /// Moves past `text` if it comes next, and gives whether it did.
    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        if found {
            self.offset += text.len();
        }
        found
    }

    /// Moves past the next `end`, or to the end of the source, and gives what came before it.
    fn read_through(&mut self, end: &str) -> &'a str {
        let before = match self.rest().split_once(end) {
            Some((before, _)) => before,
            None => self.rest(),
        };
        self.offset += before.len();
        self.eat(end);
        before
    }

    fn is_posix(&self) -> bool {
        self.dialect == Dialect::Posix
    }

    /// Reads commands up to `closer` or the end.
    fn read_list(&mut self, closer: Option<char>) {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            self.offset = self.source.len();
        }
        // The blocks that are open now belong to an outer list, and this one cannot close them.
        let outer_blocks = self.blocks.len();
        let mut command = Command::default();
        while let Some(c) = self.peek() {
            let in_case =
                self.blocks.len() > outer_blocks && self.blocks.last() == Some(&Block::Case);
            match c {
                ' ' | '\t' | '\r' => self.offset += 1,
                '#' => self.skip_comment(),
                // The words so far were a pattern, and no command.
                ')' if in_case => {
                    self.offset += 1;
                    command = Command::default();
                }
                _ if Some(c) == closer => {
                    self.offset += 1;
                    break;
                }
                '<' | '>' => self.read_redirection(&mut command),
                '&' if self.rest().starts_with("&>") => {
                    self.offset += 2;
                    self.read_word(closer);
                }
                // This is PowerShell's call operator.
                '&' if !self.is_posix() && command.words.is_empty() => self.offset += 1,
                '|' if in_case && self.is_in_case_pattern() => self.offset += 1,
                '\n' | ';' | '&' | '|' | ')' => self.read_separator(&mut command),
                '(' => self.read_parenthesis(&mut command),
                '{' | '}' if !self.is_posix() => self.read_brace(&mut command, outer_blocks),
                _ => {
                    let word = self.read_word(closer);
                    self.add_word(word, &mut command, outer_blocks);
                }
            }
        }
        self.finish_command(&mut command);
        self.blocks.truncate(outer_blocks);
        self.depth -= 1;
    }

    /// Stops before the line's end, which also ends the command.
    fn skip_comment(&mut self) {
        let rest = self.rest();
        self.offset += rest.find('\n').unwrap_or(rest.len());
    }

    fn add_word(&mut self, word: Word, command: &mut Command, outer_blocks: usize) {
        if is_other_descriptor(&word) && self.rest().starts_with(['>', '<']) {
            // Only stdin and stdout matter, so this redirection goes to a command that is thrown away.
            self.read_redirection(&mut Command::default());
            return;
        }
        if word.text.is_empty() && !word.starts_quoted {
            return;
        }
        let was_keyword = self.handle_keyword(&word, command, outer_blocks);
        if !was_keyword {
            command.words.push(word);
        }
    }

    /// Whether a `)` comes before anything that a `case` pattern cannot hold.
    fn is_in_case_pattern(&self) -> bool {
        let mut ahead = self.rest().chars().take(MAX_CASE_PATTERN);
        ahead.find(|c| "()\n;".contains(*c)) == Some(')')
    }

    /// Adds the command to the result if it has any words, and leaves an empty one in its place.
    fn finish_command(&mut self, command: &mut Command) {
        if command.words.is_empty() {
            return;
        }
        let mut command = std::mem::take(command);
        for block in self.blocks.iter().take(MAX_DEPTH) {
            match block {
                Block::Loop => command.looped = true,
                Block::Else | Block::Case => command.alternative = true,
                Block::Function(name) => command.function = Some(name.clone()),
                Block::Plain => {}
            }
        }
        for document in &mut self.pending_documents {
            if document.reader.is_none() {
                document.reader = Some(self.commands.len());
            }
        }
        self.commands.push(command);
    }

    /// Finishes `command`, which from then on stands for the command after the separator.
    fn read_separator(&mut self, command: &mut Command) {
        self.finish_command(command);
        if self.eat("||") {
            command.alternative = true;
            return;
        }
        if self.eat("|&") || self.eat("|") {
            command.piped = true;
            return;
        }
        if self.eat("&&") {
            return;
        }
        match self.next_char() {
            Some('&') => {
                if let Some(last) = self.commands.last_mut() {
                    last.background = true;
                }
            }
            Some('\n') => self.read_here_documents(),
            _ => {}
        }
    }

    fn read_here_documents(&mut self) {
        for document in std::mem::take(&mut self.pending_documents) {
            let mut lines = Vec::new();
            while self.peek().is_some() {
                let line = self.read_through("\n");
                if line.trim() == document.end_mark {
                    break;
                }
                lines.push(line);
            }
            if let Some(index) = document.reader
                && let Some(command) = self.commands.get_mut(index)
            {
                command.input = Some(lines.join("\n"));
            }
        }
    }

    fn read_redirection(&mut self, command: &mut Command) {
        if self.eat("<(") || self.eat(">(") {
            self.read_list(Some(')'));
            return;
        }
        let operator = self.read_redirection_operator();
        while matches!(self.peek(), Some(' ' | '\t')) {
            self.offset += 1;
        }
        let target = self.read_word(None).text;
        match operator {
            Some("<<<") => command.input = Some(target),
            Some("<<" | "<<-") if self.pending_documents.len() < MAX_DEPTH => {
                self.pending_documents.push(PendingDocument {
                    end_mark: target,
                    reader: None,
                });
            }
            Some("<") => command.input_file = Some(target),
            Some(">" | ">>" | ">|") => {
                command.output = Some(OutputFile {
                    path: target,
                    append: operator == Some(">>"),
                });
            }
            _ => {}
        }
    }

    fn read_redirection_operator(&mut self) -> Option<&'static str> {
        let rest = self.rest();
        let operator = REDIRECTIONS
            .into_iter()
            .find(|operator| rest.starts_with(operator))?;
        self.offset += operator.len();
        Some(operator)
    }

    fn read_parenthesis(&mut self, command: &mut Command) {
        if self.is_posix() {
            // Arithmetic holds no commands.
            if self.eat("((") {
                self.read_through("))");
                return;
            }
            // The word before an empty pair names a function.
            if self.eat("()") {
                if let Some(name) = command.words.pop() {
                    self.next_block = Block::Function(name.text);
                }
                return;
            }
            let is_array = !command.words.is_empty() && self.source[..self.offset].ends_with('=');
            if is_array {
                self.read_through(")");
                return;
            }
        }
        self.offset += 1;
        self.read_list(Some(')'));
    }

    /// Opens or closes one of PowerShell's script blocks. The words before a `{` say what kind it is.
    fn read_brace(&mut self, command: &mut Command, outer_blocks: usize) {
        let block = match lowercase_word(command, 0).as_str() {
            "for" | "foreach" | "while" | "do" | "foreach-object" | "%" => Block::Loop,
            "else" | "elseif" | "catch" => Block::Else,
            "function" => Block::Function(lowercase_word(command, 1)),
            _ => Block::Plain,
        };
        self.finish_command(command);
        if self.next_char() == Some('}') {
            self.close_block(outer_blocks);
        } else {
            self.blocks.push(block);
        }
    }

    fn close_block(&mut self, outer_blocks: usize) {
        if self.blocks.len() > outer_blocks {
            self.blocks.pop();
        }
    }

    /// Gives whether the word was one of the shell's own, and has been dealt with.
    fn handle_keyword(&mut self, word: &Word, command: &mut Command, outer_blocks: usize) -> bool {
        if !self.is_posix() || word.starts_quoted {
            return false;
        }
        let first = command.words.first().map(|first| first.text.as_str());
        match (first, word.text.as_str()) {
            (Some("function"), name) => {
                self.next_block = Block::Function(name.to_owned());
                *command = Command::default();
            }
            (Some("case"), "in") => {
                *command = Command::default();
                self.blocks.push(Block::Case);
            }
            (Some("for") | None, "do") => {
                *command = Command::default();
                self.blocks.push(Block::Loop);
            }
            (None, "{") => {
                let block = std::mem::replace(&mut self.next_block, Block::Plain);
                self.blocks.push(block);
            }
            (None, "if") => self.blocks.push(Block::Plain),
            (None, "else" | "elif") => {
                self.close_block(outer_blocks);
                self.blocks.push(Block::Else);
            }
            (None, "done" | "fi" | "esac" | "}") => self.close_block(outer_blocks),
            (None, "then" | "while" | "until" | "!") => {}
            _ => return false,
        }
        true
    }

    fn read_word(&mut self, closer: Option<char>) -> Word {
        let mut word = Word {
            offset: self.offset,
            starts_quoted: self.rest().starts_with(['\'', '"']),
            text: String::new(),
        };
        let escape = if self.is_posix() { '\\' } else { '`' };
        let mut in_double_quotes = false;
        while let Some(c) = self.peek() {
            if !in_double_quotes && self.ends_word(c, closer) {
                break;
            }
            let start = self.offset;
            if self.read_substitution() {
                // Nested ones are copied once for each level, which `MAX_DEPTH` bounds.
                word.text += &self.source[start..self.offset];
                continue;
            }
            if !in_double_quotes {
                if let Some(text) = self.read_powershell_here_string() {
                    word.starts_quoted = true;
                    word.text += text;
                    continue;
                }
                if self.eat("$'") {
                    word.text += &self.read_through("'").replace(r"\n", "\n");
                    continue;
                }
            }
            self.next_char();
            match c {
                '"' => in_double_quotes = !in_double_quotes,
                '\'' if !in_double_quotes => word.text += self.read_through("'"),
                _ if c == escape => self.read_escaped(escape, in_double_quotes, &mut word.text),
                _ => word.text.push(c),
            }
        }
        word
    }

    fn ends_word(&self, c: char, closer: Option<char>) -> bool {
        match c {
            ' ' | '\t' | '\r' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')' => true,
            '{' | '}' if !self.is_posix() => true,
            _ => Some(c) == closer,
        }
    }

    /// Reads what follows an escape character, and adds what the two stand for to `text`.
    fn read_escaped(&mut self, escape: char, in_double_quotes: bool, text: &mut String) {
        let continues_line = self.eat("\n") || self.eat("\r\n");
        if continues_line {
            return;
        }
        // Between double quotes only a few characters can be escaped.
        if in_double_quotes && !self.rest().starts_with(['"', '$', '`', '\\']) {
            text.push(escape);
        } else if let Some(escaped) = self.next_char() {
            text.push(escaped);
        }
    }

    /// Reads a string such as `@' … '@`, if one starts here.
    fn read_powershell_here_string(&mut self) -> Option<&'a str> {
        if self.is_posix() {
            None
        } else if self.eat("@'") {
            Some(self.read_through("\n'@"))
        } else if self.eat("@\"") {
            Some(self.read_through("\n\"@"))
        } else {
            None
        }
    }

    /// Reads a substitution, with the commands in it, and gives whether one started here.
    fn read_substitution(&mut self) -> bool {
        if self.eat("$((") {
            self.read_through("))");
        } else if self.eat("${") {
            self.read_through("}");
        } else if self.eat("$(") {
            self.read_list(Some(')'));
        } else if self.is_posix() && self.eat("`") {
            self.read_list(Some('`'));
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

    /// The command's words, with `*` for looped, `&` for background and `?` for alternative.
    fn describe(command: Command) -> String {
        let words: Vec<_> = command.words.into_iter().map(|word| word.text).collect();
        let mut text = words.join(",");
        if command.looped {
            text.push('*');
        }
        if command.background {
            text.push('&');
        }
        if command.alternative {
            text.push('?');
        }
        text
    }

    fn outline(source: &str) -> String {
        let commands = split(source, Dialect::Posix);
        let described: Vec<_> = commands.into_iter().map(describe).collect();
        described.join(" / ")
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
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(12),
            cases: 3000,
            ..Default::default()
        })]

        #[test]
        fn anything_splits(source in r#"([ aé\n\\'"`$(){}<>|&;#@=2]|do |done|case a in |function ){0,30}"#) {
            for dialect in [Dialect::Posix, Dialect::PowerShell] {
                for command in split(&source, dialect) {
                    for word in command.words {
                        prop_assert!(source.is_char_boundary(word.offset));
                    }
                }
            }
        }

        #[test]
        fn quoted_text_is_one_word(text in r#"[ aé\n\\'"`$(){}<>|&;#]{0,12}"#) {
            prop_assert_eq!(outline(&format!("x {}", quote(&text))), format!("x,{text}"));
        }
    }
}
