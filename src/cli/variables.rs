//! Fills `$NAME` from `--set`. It works on tokens, so a value can never become SQL.

use datafusion::common::{Result, plan_err};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

/// Names and values. A later one wins.
pub(super) type Variables = [(String, String)];

pub(super) fn tokenize(script: &str) -> Result<Vec<TokenWithSpan>, ParserError> {
    Ok(Tokenizer::new(&GenericDialect, script.trim_start_matches('\u{feff}'))
        .tokenize_with_location()?)
}

pub(super) fn parse(script: &str, variables: &Variables) -> Result<Vec<Statement>> {
    let mut tokens = Vec::new();
    for TokenWithSpan { token, span } in tokenize(script)? {
        let filled = match token {
            Token::SingleQuotedString(text) => {
                vec![Token::SingleQuotedString(fill_text(&text, variables))]
            }
            // `$1` belongs to a prepared statement.
            Token::Placeholder(name)
                if name.starts_with('$') && name[1..].parse::<u32>().is_err() =>
            {
                match lookup(&name[1..], variables) {
                    Some(value) => literal(value),
                    None => return plan_err!("{name} has no value. Pass --set {}=...", &name[1..]),
                }
            }
            other => vec![other],
        };
        tokens.extend(filled.into_iter().map(|token| TokenWithSpan { token, span }));
    }
    Ok(DFParserBuilder::new(tokens).build()?.parse_statements()?.into())
}

fn lookup<'a>(name: &str, variables: &'a Variables) -> Option<&'a str> {
    variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

/// A number or a boolean if it is plainly one, and otherwise a text.
fn literal(value: &str) -> Vec<Token> {
    // JSON's grammar has no `007`, `+47` or `inf`.
    if value.trim() == value && value.parse::<serde_json::Number>().is_ok() {
        let digits = Token::Number(value.trim_start_matches('-').into(), false);
        return if value.starts_with('-') { vec![Token::Minus, digits] } else { vec![digits] };
    }
    match value {
        "true" | "false" => vec![Token::make_keyword(value)],
        _ => vec![Token::SingleQuotedString(value.into())],
    }
}

/// Replaces `$NAME` and `${NAME}` where the name is set. Any other `$` is just text.
fn fill_text(text: &str, variables: &Variables) -> String {
    let mut pieces = text.split('$');
    let mut filled = pieces.next().unwrap_or("").to_owned();
    for piece in pieces {
        let bare = piece.split_at(
            piece.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(piece.len()),
        );
        let (name, rest) =
            piece.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or(bare);
        filled.extend(lookup(name, variables).map_or(["$", piece], |value| [value, rest]));
    }
    filled
}
