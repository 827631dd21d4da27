//! The arguments that settle an ambiguous text file. Every function with an input takes them.

use datafusion::common::{Result, plan_err};
use encoding_rs::Encoding;

use crate::signature::{Omitted, argument};
use crate::{Argument, Arguments, Kind};

pub static TEXT_FILE_ARGUMENTS: [Argument; 5] = [
    argument(
        "delimiter",
        Kind::Text,
        Omitted::Inferred,
        "The character between a text file's cells; '\\t' is a tab. Left out: told from the file.",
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
        "encoding",
        Kind::Text,
        Omitted::Inferred,
        "A text file's encoding, such as 'windows-1252'. Left out: UTF-8, or what a byte-order mark says.",
    ),
];

#[derive(Clone, Debug, Default)]
pub struct TextOptions {
    pub delimiter: Option<u8>,
    pub header: Option<bool>,
    pub skip_rows: usize,
    pub has_decimal_commas: bool,
    /// None for UTF-8, which is checked and not repaired.
    pub encoding: Option<&'static Encoding>,
}

impl TextOptions {
    pub fn of(arguments: &Arguments) -> Result<Self> {
        let function = arguments.function;
        let delimiter = arguments.optional::<String>("delimiter").map(|text| match *text.as_bytes() {
            [b'\\', b't'] => Ok(b'\t'),
            [byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n\0".contains(&byte) => Ok(byte),
            _ => plan_err!("{function}: delimiter cannot be '{text}'. It must be one ASCII sign, such as ';'."),
        });
        let encoding = arguments.optional::<String>("encoding").map(|name| match Encoding::for_label_no_replacement(name.as_bytes()) {
            Some(encoding) => Ok(encoding),
            None => plan_err!("{function}: encoding cannot be '{name}'. It must be a name such as 'windows-1252', 'utf-16le' or 'shift_jis'."),
        });
        Ok(Self {
            delimiter: delimiter.transpose()?,
            header: arguments.optional("header"),
            skip_rows: arguments.optional("skip_rows").unwrap_or(0),
            has_decimal_commas: arguments
                .optional::<String>("decimal")
                .is_some_and(|mark| mark == ","),
            encoding: encoding.transpose()?.filter(|&it| it != encoding_rs::UTF_8),
        })
    }
}
