//! Fills `$NAME` from `--set`. It works on tokens, so a value can never become SQL.

mod coercions;
mod dates;
mod paths;
mod spelling;
mod syntax;
mod values;

use datafusion::common::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

pub(super) use self::coercions::Coercions;
use self::paths::Unfilled;
use self::spelling::Numbers;
pub(super) use self::values::Variables;
use self::values::{Variable, is_number, lookup, not_set};

pub(super) fn tokenize(script: &str) -> Result<Vec<TokenWithSpan>, ParserError> {
    Ok(Tokenizer::new(&GenericDialect, script.trim_start_matches('\u{feff}'))
        .tokenize_with_location()?)
}

pub(super) fn parse(mut rest: &[TokenWithSpan], variables: &Variables) -> Result<Vec<Statement>> {
    let (mut numbers, mut unfilled) = (Numbers::default(), Unfilled::default());
    let mut tokens = Vec::new();
    while let Some(TokenWithSpan { token, span }) = rest.first() {
        let reference = reference_at(rest);
        let filled = match (reference, token) {
            (Some((name, _)), _) => {
                let value = lookup(name, variables).ok_or_else(|| not_set(name))?;
                if is_number(value) {
                    numbers.insert(*span, Variable { name: name.into(), value: value.into() });
                }
                literal(value)
            }
            (_, Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text)) => {
                vec![Token::SingleQuotedString(fill_text(text, variables, &mut unfilled)?)]
            }
            (_, Token::Word(word)) if word.quote_style.is_some() => {
                // Filled only to find what is not set: a value never names a table or a column.
                fill_text(&word.value, variables, &mut Unfilled::default())?;
                let mut names = word.value.split('$').skip(1).map(|piece| split_name(piece).0);
                if let Some(name) = names.find(|name| is_name(name)) {
                    unfilled.insert(word.value.clone(), name.into());
                }
                vec![token.clone()]
            }
            _ => vec![token.clone()],
        };
        tokens.extend(filled.into_iter().map(|token| TokenWithSpan { token, span: *span }));
        rest = &rest[reference.map_or(1, |(_, tokens)| tokens)..];
    }
    let mut statements = crate::standalone::parse_statements(tokens)?;
    for statement in &mut statements {
        unfilled.refuse_paths(statement, variables)?;
        numbers.respell(statement)?;
    }
    Ok(statements)
}

/// The name in a leading `$NAME` or `${NAME}`, and how many tokens that is.
fn reference_at(tokens: &[TokenWithSpan]) -> Option<(&str, usize)> {
    let Token::Placeholder(placeholder) = &tokens.first()?.token else { return None };
    let next = |at: usize| tokens.get(at).map(|it| &it.token);
    match (placeholder.strip_prefix('$')?, next(1), next(2), next(3)) {
        ("", Some(Token::LBrace), Some(Token::Word(name)), Some(Token::RBrace)) => {
            Some((&name.value, 4))
        }
        // `$1` belongs to a prepared statement.
        (name, ..) => name.parse::<u32>().is_err().then_some((name, 1)),
    }
}

/// A number or a boolean if it is plainly one, and otherwise a text.
fn literal(value: &str) -> Vec<Token> {
    if is_number(value) {
        let digits = Token::Number(value.trim_start_matches('-').into(), false);
        return if value.starts_with('-') { vec![Token::Minus, digits] } else { vec![digits] };
    }
    match value {
        "true" | "false" => vec![Token::make_keyword(value)],
        _ => vec![Token::SingleQuotedString(value.into())],
    }
}

/// Cuts what follows a `$` in a text into a name and the rest.
fn split_name(piece: &str) -> (&str, &str) {
    let bare = piece.split_at(piece.find(|it| !is_letter(it)).unwrap_or(piece.len()));
    piece.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or(bare)
}

fn is_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Not a price or a pattern's group, as in `$5` and `${1}`.
fn is_name(name: &str) -> bool {
    name.starts_with(|it: char| !it.is_numeric()) && name.chars().all(is_letter)
}

/// Replaces `$NAME` and `${NAME}`. A `$NAME` that is not set may be just text, unless in a path.
fn fill_text(text: &str, variables: &Variables, unfilled: &mut Unfilled) -> Result<String> {
    let mut pieces = text.split('$');
    let (mut filled, mut unset) = (pieces.next().unwrap_or("").to_owned(), None);
    for piece in pieces {
        let (name, rest) = split_name(piece);
        match lookup(name, variables) {
            Some(value) => filled.extend([value, rest]),
            None if is_name(name) && piece.starts_with('{') => return Err(not_set(name)),
            None => {
                unset = unset.or(is_name(name).then_some(name));
                filled.extend(["$", piece]);
            }
        }
    }
    if let Some(name) = unset {
        unfilled.insert(filled.clone(), name.into());
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use crate::common::fuzzing::cases;

    #[test]
    fn fuzzed_scripts_and_values() {
        let scripts = [
            "SELECT $A, ${B} + 1, '$A/x-${B}.csv', \"$A\" FROM 'in/day=$A/' WHERE day = $B AND n IN ($A, -$B)",
            "COPY (SELECT * FROM pknn('$A', $B, keep => ['$A'])) TO 'out/${A}' OPTIONS (mode $B); SELECT $1",
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '$A'; SELECT INT[][2] '$A', E'\\n$B', DATE $A",
        ];
        let values = ["2026-02-01", "20260201", "-1.50", "007", "true", "'; SELECT 1; --", "é$B"];
        let mut parsed = 0;
        for mut fuzzer in cases(1500) {
            let script = *fuzzer.pick(&scripts);
            let script = fuzzer.damaged_text(script);
            let variables = ["A", "B"].map(|name| {
                let value = *fuzzer.pick(&values);
                (
                    name.into(),
                    if fuzzer.below(2) == 0 { fuzzer.damaged_text(value) } else { value.into() },
                )
            });
            if let Ok(statements) = crate::cli::script::parse(&script, None, &variables) {
                // No value may add a statement.
                assert!(statements.len() <= 1 + script.matches(';').count(), "{script}");
                parsed += 1;
            }
        }
        assert!(parsed > 0);
    }
}
