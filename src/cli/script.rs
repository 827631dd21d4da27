//! A text's statements, each with its place.

use std::path::Path;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::variables::{self, Variables, tokenize};
use crate::standalone::{plain_message, read_text};

/// As in `nightly.sql:12`. A statement that was typed or passed by itself has none.
#[derive(Clone)]
pub(super) struct Place(Option<String>);

impl Place {
    pub fn blame(&self, error: DataFusionError) -> DataFusionError {
        match &self.0 {
            Some(place) => exec_datafusion_err!("{place}: {}", plain_message(&error)),
            None => error,
        }
    }
}

pub(super) type Script = Vec<(Place, Statement)>;

pub(super) fn read(path: &Path, variables: &Variables) -> Result<Script> {
    parse(&read_text(path)?, Some(&path.display().to_string()), variables)
}

/// `name` is what messages call the text.
pub(super) fn parse(text: &str, name: Option<&str>, variables: &Variables) -> Result<Script> {
    let tokens =
        tokenize(text).map_err(|error| Place(name.map(String::from)).blame(error.into()))?;
    let mut script = Script::new();
    for tokens in tokens.split_inclusive(|it| it.token == Token::SemiColon) {
        let Some(first) = tokens.iter().find(|it| !matches!(it.token, Token::Whitespace(_))) else {
            continue;
        };
        let place = Place(name.map(|name| format!("{name}:{}", first.span.start.line)));
        let statements = variables::parse(tokens, variables).map_err(|error| place.blame(error))?;
        script.extend(statements.into_iter().map(|statement| (place.clone(), statement)));
    }
    Ok(script)
}
