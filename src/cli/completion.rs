//! What the shell knows of a statement while it is typed.

use datafusion::sql::sqlparser::tokenizer::Token;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper, Result};

use super::variables::tokenize;
use crate::{Signature, signatures};

pub(super) struct Assistant;

/// The name and the topic of an entry that is for the shell itself.
pub(super) fn as_command(entry: &str) -> Option<(&str, &str)> {
    let entry = entry.trim().trim_end_matches(';');
    let (word, topic) = entry.split_once(' ').unwrap_or((entry, ""));
    let name = word.strip_prefix('\\').or(["help", "quit", "exit"].contains(&word).then_some(word));
    name.map(|name| (name, topic.trim()))
}

/// Without spaces and comments. None inside a quote or a comment that is still open.
fn tokens_of(text: &str) -> Option<Vec<Token>> {
    let tokens = tokenize(text).ok()?.into_iter().map(|it| it.token);
    Some(tokens.filter(|token| !matches!(token, Token::Whitespace(_))).collect())
}

/// The function whose own arguments come next.
fn open_call(tokens: &[Token]) -> Option<&'static Signature> {
    let mut open = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match token {
            Token::LParen | Token::LBracket => open.push(tokens[..at].last()),
            Token::RParen | Token::RBracket => drop(open.pop()),
            _ => {}
        }
    }
    let Some(Token::Word(word)) = open.pop()? else { return None };
    signatures().find(|function| function.name.eq_ignore_ascii_case(&word.value))
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> Result<(usize, Vec<Pair>)> {
        let before = line[..cursor].trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
        let Some(tokens) = tokens_of(before) else {
            return FilenameCompleter::new().complete_path(line, cursor);
        };
        let (call, typed) = (open_call(&tokens), line[before.len()..cursor].to_lowercase());
        let names: Vec<_> = match call.filter(|_| tokens.last() == Some(&Token::Comma)) {
            Some(function) => function.all_arguments().map(|it| (it.name, " => ")).collect(),
            None => signatures()
                .map(|it| (it.name, if as_command(line).is_some() { "" } else { "(" }))
                .collect(),
        };
        let names = names.into_iter().filter(|(name, _)| name.starts_with(&typed));
        let pairs = names.map(|(name, suffix)| Pair {
            display: name.into(),
            replacement: format!("{name}{suffix}"),
        });
        Ok((before.len(), pairs.collect()))
    }
}

impl Validator for Assistant {
    fn validate(&self, entry: &mut ValidationContext) -> Result<ValidationResult> {
        let is_whole = match tokens_of(entry.input()) {
            Some(tokens) => tokens.last().is_none_or(|last| *last == Token::SemiColon),
            None => false,
        };
        Ok(if is_whole || as_command(entry.input()).is_some() {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Highlighter for Assistant {}

impl Helper for Assistant {}
