//! Python's values as arguments, and as the tokens that fill a statement's `$name`. None is ever parsed.

use std::collections::HashMap;

use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::functions::core::expr_fn::arrow_cast;
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use pyo3::prelude::*;

use crate::process::raised;

#[derive(FromPyObject)]
pub enum Constant {
    Flag(bool),
    Whole(i64),
    Large(u64),
    Number(f64),
    Text(String),
    /// A value, and the name of the Arrow type to cast it to.
    Cast(#[pyo3(from_py_with = boxed)] Box<Constant>, String),
    List(Vec<Option<Constant>>),
}

fn boxed(value: &Bound<PyAny>) -> PyResult<Box<Constant>> {
    value.extract().map(Box::new)
}

pub fn expression(constant: Option<Constant>) -> Expr {
    match constant {
        None => lit(ScalarValue::Null),
        Some(Constant::Flag(flag)) => lit(flag),
        Some(Constant::Whole(whole)) => lit(whole),
        Some(Constant::Large(whole)) => lit(whole),
        Some(Constant::Number(number)) => lit(number),
        Some(Constant::Text(text)) => lit(text),
        Some(Constant::Cast(value, kind)) => arrow_cast(expression(Some(*value)), lit(kind)),
        Some(Constant::List(items)) => make_array(items.into_iter().map(expression).collect()),
    }
}

fn tokens(constant: Option<&Constant>) -> Vec<Token> {
    let text = |text: &str| Token::SingleQuotedString(text.into());
    let number = |spelt: String| match spelt.strip_prefix('-') {
        Some(digits) => {
            vec![Token::LParen, Token::Minus, Token::Number(digits.into(), false), Token::RParen]
        }
        None => vec![Token::Number(spelt, false)],
    };
    let cast = |value: Vec<Token>, kind: &str| {
        [
            vec![Token::make_word("arrow_cast", None), Token::LParen],
            value,
            vec![Token::Comma, text(kind), Token::RParen],
        ]
        .concat()
    };
    match constant {
        None => vec![Token::make_keyword("NULL")],
        Some(Constant::Flag(flag)) => vec![Token::make_keyword(&flag.to_string())],
        Some(Constant::Whole(whole)) => number(whole.to_string()),
        Some(Constant::Large(whole)) => number(whole.to_string()),
        Some(Constant::Number(finite)) if finite.is_finite() => number(format!("{finite:?}")),
        Some(Constant::Number(other)) => cast(vec![text(&other.to_string())], "Float64"),
        Some(Constant::Text(value)) => vec![text(value)],
        Some(Constant::Cast(value, kind)) => match &**value {
            Constant::Text(digits) if kind == "Binary" => {
                vec![Token::HexStringLiteral(digits.clone())]
            }
            value => cast(tokens(Some(value)), kind),
        },
        Some(Constant::List(items)) => {
            let items = Vec::from_iter(items.iter().map(|item| tokens(item.as_ref())));
            [vec![Token::LBracket], items.join(&Token::Comma), vec![Token::RBracket]].concat()
        }
    }
}

fn tokenize(script: &str) -> Result<Vec<TokenWithSpan>> {
    Ok(Tokenizer::new(&GenericDialect, script)
        .tokenize_with_location()
        .map_err(ParserError::from)?)
}

/// `$1` belongs to a prepared statement.
fn name_in(token: &Token) -> Option<&str> {
    let Token::Placeholder(placeholder) = token else { return None };
    placeholder.strip_prefix('$').filter(|name| name.parse::<u32>().is_err())
}

/// The name in each `$name`.
#[pyfunction]
pub fn placeholders(script: &str) -> PyResult<Vec<String>> {
    Ok(tokenize(script)
        .map_err(raised)?
        .iter()
        .filter_map(|it| name_in(&it.token))
        .map(Into::into)
        .collect())
}

pub fn fill(
    script: &str,
    values: &HashMap<String, Option<Constant>>,
) -> Result<Vec<TokenWithSpan>> {
    let mut filled = Vec::new();
    for TokenWithSpan { token, span } in tokenize(script)? {
        let own = match name_in(&token) {
            Some(name) => tokens(
                values
                    .get(name)
                    .ok_or_else(|| plan_datafusion_err!("${name} has no value. Pass {name}=..."))?
                    .as_ref(),
            ),
            None => vec![token],
        };
        filled.extend(own.into_iter().map(|token| TokenWithSpan { token, span }));
    }
    Ok(filled)
}
