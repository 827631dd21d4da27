//! Checks a record's quotes. The CSV parser forgives any use of them, and then swallows rows.

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// Whether the user said that cells are quoted.
    pub is_quote_given: bool,
}

const NO_QUOTES: &str = "If quotes are plain text in this file, pass quote => ''.";

impl Dialect {
    /// Why the bytes of a record that starts in `line` are in doubt, and what settles it.
    pub fn doubt(&self, record: &[u8], line: u64, cells: usize) -> Option<String> {
        let quote = self.quote.filter(|quote| record.contains(quote))?;
        let line_at =
            |at: usize| line + record[..at].iter().filter(|&&it| it == b'\n').count() as u64;
        let remedy = || self.escape_advice(record).unwrap_or(NO_QUOTES);
        let cell_end = |from: usize| {
            let length = record[from..].iter().position(|&it| it == self.delimiter);
            length.map_or(record.len(), |length| from + length)
        };
        let mut start = 0;
        while start < record.len() {
            let mut rest = start;
            if record[start] == quote {
                let opened = || format!("a quote in line {}", line_at(start));
                let Some(close) = self.closing(record, start, quote) else {
                    return Some(format!("{} is never closed. {}", opened(), remedy()));
                };
                rest = close + 1;
                if !record[rest..cell_end(rest)].trim_ascii().is_empty() {
                    let (opened, closed, remedy) = (opened(), line_at(close), remedy());
                    return Some(format!(
                        "{opened} closes in the middle of a cell in line {closed}. {remedy}"
                    ));
                }
            }
            start = cell_end(rest) + 1;
        }
        self.may_be_several_rows(record, cells).then(|| {
            format!(
                "a quote in line {line} spans lines that could each be a row. {NO_QUOTES} If they enclose cells, pass quote => '\"'."
            )
        })
    }

    /// If the record looks as Spark writes one.
    pub fn escape_advice(&self, record: &[u8]) -> Option<&'static str> {
        let has_escape = record.windows(2).any(|it| it[0] == b'\\' && Some(it[1]) == self.quote);
        (has_escape && self.escape.is_none())
            .then_some("If a backslash marks a quote within a cell, pass escape => '\\'.")
    }

    fn closing(&self, record: &[u8], opening: usize, quote: u8) -> Option<usize> {
        let mut at = opening + 1;
        loop {
            match *record.get(at)? {
                byte if byte == quote && record.get(at + 1) != Some(&quote) => return Some(at),
                byte if byte == quote || Some(byte) == self.escape => at += 2,
                _ => at += 1,
            }
        }
    }

    /// Many writers of TSV quote nothing, so `"5 inch` may open what a later `7"` closes. Text
    /// seldom holds tabs, but often commas, so only tabs tell.
    fn may_be_several_rows(&self, record: &[u8], cells: usize) -> bool {
        let lines = || record.split(|&it| it == b'\n').filter(|it| !it.trim_ascii().is_empty());
        let tabs = |line: &[u8]| line.iter().filter(|&&it| it == b'\t').count();
        self.delimiter == b'\t'
            && !self.is_quote_given
            && cells > 1
            && lines().count() > 1
            && lines().all(|line| tabs(line) == cells - 1)
            // Indented text has tabs only there.
            && lines().skip(1).any(|line| !line.starts_with(b"\t"))
    }
}
