//! The arguments that settle an ambiguous text file. Every function with an input takes them.

use datafusion::common::{Result, plan_err};
use encoding_rs::Encoding;

use crate::names::is_key;
use crate::signature::{Omitted, argument};
use crate::{Argument, Arguments, Kind};

pub static TEXT_FILE_ARGUMENTS: [Argument; 8] = [
    argument(
        "delimiter",
        Kind::Text,
        Omitted::Inferred,
        "The character between a text file's cells; '\\t' is a tab. Left out: told from the file.",
    ),
    argument(
        "quote",
        Kind::Text,
        Omitted::Inferred,
        "The character that may enclose a text file's cell; '' for none. Left out: the double quote.",
    ),
    argument(
        "escape",
        Kind::Text,
        Omitted::Inferred,
        "The character that marks a quote within a quoted cell, such as Spark's '\\'. Left out: such a quote is doubled.",
    ),
    argument(
        "header",
        Kind::Boolean,
        Omitted::Inferred,
        "Whether a text file's first row names the columns; if not, they are column_1 and so on. Left out: it does, and may hold no number.",
    ),
    argument(
        "skip_rows",
        Kind::Integer(0, i64::MAX),
        Omitted::Integer(0),
        "How many lines stand above a text file's header.",
    ),
    argument(
        "decimal",
        Kind::Choice(&[".", ","]),
        Omitted::Choice("."),
        "A text file's decimal mark.",
    ),
    argument(
        "thousands",
        Kind::Text,
        Omitted::Inferred,
        "The character between the groups of digits in a text file's numbers. '.' makes the decimal mark a comma. Left out: none.",
    ),
    argument(
        "encoding",
        Kind::Text,
        Omitted::Inferred,
        "A text file's encoding, such as 'windows-1252'. Left out: UTF-8, or what a byte-order mark says.",
    ),
];

/// How a file writes numbers.
#[derive(Clone, Copy, Debug)]
pub struct Notation {
    pub decimal: char,
    pub thousands: Option<char>,
}

impl Default for Notation {
    fn default() -> Self {
        Self { decimal: '.', thousands: None }
    }
}

impl Notation {
    fn of(arguments: &Arguments) -> Result<Self> {
        let (function, text) = (arguments.function, arguments.optional::<String>("thousands"));
        let thousands = text.map(|text| match text.parse::<char>() {
            Ok(mark) if !mark.is_alphanumeric() && !"+-".contains(mark) => Ok(mark),
            _ => plan_err!(
                "{function}: thousands cannot be '{text}'. It must be one sign, such as ','."
            ),
        });
        let thousands = thousands.transpose()?;
        let decimal = match arguments.optional::<String>("decimal") {
            Some(mark) if mark == "," => ',',
            None if thousands == Some('.') => ',',
            _ => '.',
        };
        if thousands == Some(decimal) {
            return plan_err!("{function}: thousands and decimal cannot both be '{decimal}'.");
        }
        Ok(Self { decimal, thousands })
    }
}

#[derive(Clone, Debug, Default)]
pub struct TextOptions {
    pub delimiter: Option<u8>,
    /// The inner None is for a file that quotes nothing.
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub header: Option<bool>,
    pub skip_rows: usize,
    pub notation: Notation,
    /// None for UTF-8, which is checked and not repaired.
    pub encoding: Option<&'static Encoding>,
    /// The columns that the call names for these jobs, in lower case.
    ids: Vec<String>,
    groups: Vec<String>,
    numbers_rows: bool,
}

impl TextOptions {
    pub fn of(arguments: &Arguments) -> Result<Self> {
        let function = arguments.function;
        let encoding = arguments.optional::<String>("encoding").map(|name| match Encoding::for_label_no_replacement(name.as_bytes()) {
            Some(encoding) => Ok(encoding),
            None => plan_err!("{function}: encoding cannot be '{name}'. It must be a name such as 'windows-1252', 'utf-16le' or 'shift_jis'."),
        });
        let quote = match arguments.optional::<String>("quote") {
            Some(text) if text.is_empty() => Some(None),
            _ => sign(arguments, "quote", "'\"'")?.map(Some),
        };
        let (delimiter, escape) =
            (sign(arguments, "delimiter", "';'")?, sign(arguments, "escape", "'\\'")?);
        if delimiter.is_some() && [quote.unwrap_or(Some(b'"')), escape].contains(&delimiter) {
            return plan_err!("{function}: delimiter cannot be the quote or the escape too.");
        }
        let ids =
            ["id", "base_id"].into_iter().filter_map(|name| arguments.optional::<String>(name));
        let groups = arguments.optional::<Vec<String>>("partition_by").unwrap_or_default();
        Ok(Self {
            delimiter,
            quote,
            escape,
            header: arguments.optional("header"),
            skip_rows: arguments.optional("skip_rows").unwrap_or(0),
            notation: Notation::of(arguments)?,
            encoding: encoding.transpose()?.filter(|&it| it != encoding_rs::UTF_8),
            ids: ids.map(|name| name.to_lowercase()).collect(),
            numbers_rows: matches!(arguments.given("id"), Some(crate::Value::Null)),
            groups: groups.iter().map(|name| name.to_lowercase()).collect(),
        })
    }

    pub fn is_id(&self, column: &str) -> bool {
        let lower = column.to_lowercase();
        !self.numbers_rows && lower == "id" || self.ids.contains(&lower)
    }

    /// Whether the column's cells are names, which must stay apart even where they read as one number.
    pub fn is_key(&self, column: &str) -> bool {
        self.is_id(column) || self.groups.contains(&column.to_lowercase()) || is_key(column)
    }
}

fn sign(arguments: &Arguments, name: &str, example: &str) -> Result<Option<u8>> {
    let Some(text) = arguments.optional::<String>(name) else { return Ok(None) };
    match *text.as_bytes() {
        [b'\\', b't'] => Ok(Some(b'\t')),
        [byte] if !byte.is_ascii_alphanumeric() && !b"\r\n\0".contains(&byte) => Ok(Some(byte)),
        _ => plan_err!(
            "{}: {name} cannot be '{text}'. It must be one ASCII sign, such as {example}.",
            arguments.function
        ),
    }
}
