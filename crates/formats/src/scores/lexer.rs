//! JSON as C programs print it. A strict parser would refuse their bare `nan` and stray commas,
//! and would not show how many decimals a number was given.

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};

use super::collector::DECIMAL_COMMA;

const DEEPEST_NESTING: usize = 64;
const CUT: &str = "the log is cut short; did the program that wrote it run to its end?";

pub struct Lexer<R> {
    input: R,
    token: Vec<u8>,
    pub line: u64,
}

impl<R: BufRead> Lexer<R> {
    pub fn new(input: R) -> Self {
        Self { input, token: Vec::new(), line: 1 }
    }

    /// Calls `member` with each key; it must consume the value.
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        let mut key = String::new();
        self.sequence(b'{', b'}', |lexer| {
            match lexer.peek()? {
                b'"' => lexer.scalar()?.clone_into(&mut key),
                b'0'..=b'9' if !key.is_empty() => bail!("{key} has a comma in it: {DECIMAL_COMMA}"),
                other => bail!("expected a name in double quotes, found {:?}", other as char),
            }
            lexer.expect(b':')?;
            member(lexer, &key)
        })
    }

    pub fn array(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(b'[', b']', item)
    }

    fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        let mut separated = true;
        loop {
            match self.peek()? {
                byte if byte == close => return self.expect(close),
                b',' => {
                    self.input.consume(1);
                    separated = true;
                }
                _ if separated => {
                    item(self)?;
                    separated = false;
                }
                other => bail!("expected ',' or {:?}, found {:?}", close as char, other as char),
            }
        }
    }

    /// The content of a string, or the text of a number or a bare word.
    pub fn scalar(&mut self) -> Result<&str> {
        self.token.clear();
        match self.peek()? {
            b'"' => self.string()?,
            found @ (b'{' | b'[' | b'}' | b']' | b',') => {
                bail!("expected a number or a string, found {:?}", found as char)
            }
            _ => {
                self.take_until(|byte| byte <= b' ' || matches!(byte, b',' | b'}' | b']'))?;
            }
        }
        str::from_utf8(&self.token).context("the text is not UTF-8")
    }

    /// Like [`Self::scalar`], with `None` for `null`.
    pub fn optional_text(&mut self) -> Result<Option<String>> {
        let quoted = self.peek()? == b'"';
        let text = self.scalar()?;
        Ok((quoted || text != "null").then(|| text.to_owned()))
    }

    fn string(&mut self) -> Result<()> {
        let mut escaped = false;
        self.input.consume(1);
        while self.take_until(|byte| byte == b'"' || byte == b'\\')? == b'\\' {
            let mut escape = [0; 2];
            self.input.read_exact(&mut escape).context(CUT)?;
            self.token.extend(escape);
            escaped = true;
        }
        self.input.consume(1);
        if escaped {
            let quoted = [b"\"", &self.token[..], b"\""].concat();
            self.token = serde_json::from_slice::<String>(&quoted)?.into_bytes();
        }
        Ok(())
    }

    pub fn skip_value(&mut self) -> Result<()> {
        self.nested(&mut String::new(), 0, &mut |_, _| Ok(()))
    }

    /// Calls `leaf` with every number and string in the next value, and its path from `name`.
    pub fn leaves(
        &mut self,
        name: &str,
        mut leaf: impl FnMut(&str, &str) -> Result<()>,
    ) -> Result<()> {
        match self.peek()? {
            b'{' | b'[' => self.nested(&mut name.into(), 0, &mut leaf),
            _ => leaf(name, self.scalar()?),
        }
    }

    fn nested(
        &mut self,
        path: &mut String,
        depth: usize,
        leaf: &mut impl FnMut(&str, &str) -> Result<()>,
    ) -> Result<()> {
        ensure!(depth < DEEPEST_NESTING, "values are nested past the limit of {DEEPEST_NESTING}");
        let opening = self.peek()?;
        if !matches!(opening, b'{' | b'[') {
            return leaf(path, self.scalar()?);
        }
        let (length, mut items) = (path.len(), 0u64..);
        let mut inside = |lexer: &mut Self, step: &str| {
            path.truncate(length);
            path.extend([".", step]);
            lexer.nested(path, depth + 1, leaf)
        };
        match opening {
            b'{' => self.object(inside),
            _ => self.array(|lexer| inside(lexer, &items.next().unwrap_or(0).to_string())),
        }
    }

    pub fn end(&mut self) -> Result<()> {
        ensure!(self.skip_space()?.is_none(), "more text follows the end of the log");
        Ok(())
    }

    fn expect(&mut self, wanted: u8) -> Result<()> {
        let found = self.peek()?;
        ensure!(found == wanted, "expected {:?}, found {:?}", wanted as char, found as char);
        self.input.consume(1);
        Ok(())
    }

    fn peek(&mut self) -> Result<u8> {
        self.skip_space()?.context(CUT)
    }

    fn skip_space(&mut self) -> Result<Option<u8>> {
        loop {
            let buffer = self.input.fill_buf()?;
            let mut spaces = 0;
            while buffer.get(spaces).is_some_and(u8::is_ascii_whitespace) {
                self.line += u64::from(buffer[spaces] == b'\n');
                spaces += 1;
            }
            let next = buffer.get(spaces).copied();
            self.input.consume(spaces);
            if next.is_some() || spaces == 0 {
                return Ok(next);
            }
        }
    }

    /// Adds to the token all before the first byte that `stops`, which it returns unconsumed.
    fn take_until(&mut self, stops: impl Fn(u8) -> bool) -> Result<u8> {
        loop {
            let buffer = self.input.fill_buf()?;
            ensure!(!buffer.is_empty(), CUT);
            let taken = buffer.iter().position(|&byte| stops(byte)).unwrap_or(buffer.len());
            let stop = buffer.get(taken).copied();
            self.token.extend_from_slice(&buffer[..taken]);
            self.input.consume(taken);
            if let Some(stop) = stop {
                return Ok(stop);
            }
        }
    }
}
