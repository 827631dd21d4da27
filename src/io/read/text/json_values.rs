//! Cuts JSON into its values' own text. serde_json would hold a whole document, and round some numbers.

use std::io::{self, BufRead};

pub(super) struct Values<R> {
    pub text: R,
    /// The longest value.
    pub most_bytes: usize,
}

pub(super) fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

impl<'a> Values<&'a [u8]> {
    pub fn of(text: &'a [u8]) -> Self {
        Self { text, most_bytes: usize::MAX }
    }

    /// The keys, in quotes, and values of an object.
    pub fn members(mut self) -> io::Result<Vec<[Vec<u8>; 2]>> {
        self.expect(b'{')?;
        let mut members = Vec::new();
        while !self.takes(b'}')? {
            members.push([self.value()?, self.value()?]);
        }
        Ok(members)
    }
}

impl<R: BufRead> Values<R> {
    /// The next byte that starts or ends a value. What lies between values, RFC 8142's separator included, is passed over.
    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.text.fill_buf()?.first().copied() {
                Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | b':' | 0x1e) => self.text.consume(1),
                next => return Ok(next),
            }
        }
    }

    pub fn takes(&mut self, sign: u8) -> io::Result<bool> {
        let is_next = self.peek()?.ok_or_else(|| invalid("the text ends too soon"))? == sign;
        self.text.consume(is_next.into());
        Ok(is_next)
    }

    pub fn expect(&mut self, sign: u8) -> io::Result<()> {
        self.takes(sign)?
            .then_some(())
            .ok_or_else(|| invalid(format!("a '{}' is missing", char::from(sign))))
    }

    /// On one line.
    pub fn value(&mut self) -> io::Result<Vec<u8>> {
        self.peek()?;
        let (mut value, mut depth, mut in_text, mut is_escaped) =
            (Vec::new(), 0_usize, false, false);
        loop {
            let (bytes, known) = (self.text.fill_buf()?, value.len());
            let end = bytes.iter().enumerate().find_map(|(at, &byte)| {
                match (in_text, byte) {
                    (true, _) if is_escaped => is_escaped = false,
                    (true, b'\\') => is_escaped = true,
                    (_, b'"') => in_text = !in_text,
                    (true, _) => {}
                    (_, b'[' | b'{') => depth += 1,
                    (_, b']' | b'}' | b',' | b':' | b' ' | b'\t' | b'\r' | b'\n') if depth == 0 => {
                        return Some(at);
                    }
                    (_, b']' | b'}') => depth -= 1,
                    _ => {}
                }
                (depth == 0 && !in_text && b"\"]}".contains(&byte)).then_some(at + 1)
            });
            value.extend(
                bytes[..end.unwrap_or(bytes.len())]
                    .iter()
                    .map(|&it| if it == b'\n' { b' ' } else { it }),
            );
            self.text.consume(value.len() - known);
            match end {
                _ if value.len() > self.most_bytes => {
                    return Err(invalid(format!(
                        "it is over {} bytes long, which is the limit of a record under this memory limit",
                        self.most_bytes
                    )));
                }
                Some(_) if value.is_empty() => return Err(invalid("a value is missing")),
                Some(_) => return Ok(value),
                None if value.len() == known => return Err(invalid("the text ends too soon")),
                None => {}
            }
        }
    }
}
