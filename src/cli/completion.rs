//! What the shell knows of a statement while it is typed.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper, Result};

use tokio::runtime::Handle;

use super::help::scalar_names;
use super::script;
use super::variables::tokenize;
use crate::standalone::plan_statement;
use crate::{Kind, Signature, signatures};

/// A large text file takes long to survey, and Tab must not hang.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Assistant {
    ctx: SessionContext,
    runtime: Handle,
}

impl Assistant {
    pub fn new(ctx: &SessionContext) -> Self {
        Self { ctx: ctx.clone(), runtime: Handle::current() }
    }

    /// Those of the tables and local files that the statement names.
    fn columns(&self, tokens: &[Token]) -> BTreeSet<String> {
        let is_source = |[before, token]: &&[Token; 2]| {
            let may_be = match before {
                Token::Word(word) => matches!(word.keyword, Keyword::FROM | Keyword::JOIN),
                other => matches!(other, Token::LParen | Token::Comma | Token::RArrow),
            };
            may_be
                && match token {
                    Token::SingleQuotedString(path) => Path::new(path).exists(),
                    Token::Word(_) => self.ctx.table_exist(token.to_string()).unwrap_or(false),
                    _ => false,
                }
        };
        let columns = tokens.array_windows().filter(is_source).filter_map(|[_, source]| {
            let source = match source {
                Token::SingleQuotedString(path) => format!("'{}'", path.replace('\'', "''")),
                name => name.to_string(),
            };
            let ((_, statement), ctx) = (
                script::parse(&format!("SELECT * FROM {source}"), None, &[]).ok()?.pop()?,
                self.ctx.clone(),
            );
            let plan = self.runtime.block_on(async {
                tokio::time::timeout(
                    PATIENCE,
                    SpawnedTask::spawn(async move { plan_statement(&ctx, statement).await }),
                )
                .await
            });
            Some(Vec::from_iter(
                plan.ok()?.ok()?.ok()?.schema().fields().iter().map(|it| it.name().clone()),
            ))
        });
        columns.flatten().collect()
    }
}

/// Whether the text that opens after the `tokens` is to name a column.
fn opens_a_column(tokens: &[Token]) -> bool {
    let is_in_a_list = |token: &Token| {
        matches!(token, Token::LBracket | Token::Comma | Token::SingleQuotedString(_))
    };
    let (before, list) = tokens
        .split_at(tokens.len() - tokens.iter().rev().take_while(|it| is_in_a_list(it)).count());
    let ([.., Token::Word(name), Token::RArrow], [] | [Token::LBracket, ..]) = (before, list)
    else {
        return false;
    };
    let argument = open_call(before)
        .and_then(|call| call.all_arguments().find(|it| it.name.eq_ignore_ascii_case(&name.value)));
    argument.is_some_and(|it| matches!(it.kind, Kind::Column | Kind::Columns))
}

/// As a statement must spell it.
fn identifier(name: &str) -> String {
    let is_plain = !name.starts_with(char::is_numeric)
        && name.chars().all(|it| it.is_lowercase() || it.is_numeric() || it == '_');
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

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
        let pair = |name: &str, replacement: String| Pair { display: name.into(), replacement };
        let columns = |before: &str| {
            let after = tokens_of(&line[cursor..])
                .or_else(|| tokens_of(line[cursor..].split_once('\'')?.1));
            self.columns(
                &[tokens_of(before).unwrap_or_default(), after.unwrap_or_default()].concat(),
            )
        };
        let (start, mut pairs): (_, Vec<_>) =
            match (tokens_of(before), line[..cursor].rsplit_once('\'')) {
                _ if line.starts_with("\\i ") => {
                    return FilenameCompleter::new().complete_path(line, cursor);
                }
                (None, Some((before, _)))
                    if tokens_of(before).is_some_and(|it| opens_a_column(&it)) =>
                {
                    (
                        before.len() + 1,
                        columns(before)
                            .iter()
                            .map(|name| pair(name, format!("{}'", name.replace('\'', "''"))))
                            .collect(),
                    )
                }
                (None, _) => return FilenameCompleter::new().complete_path(line, cursor),
                (Some(tokens), _) => match open_call(&tokens)
                    .filter(|_| tokens.last() == Some(&Token::Comma))
                {
                    Some(function) => (
                        before.len(),
                        function
                            .all_arguments()
                            .map(|it| pair(it.name, format!("{} => ", it.name)))
                            .collect(),
                    ),
                    None => {
                        let suffix = if as_command(line).is_some() { "" } else { "(" };
                        let functions = signatures()
                            .map(|it| it.name)
                            .chain(scalar_names())
                            .map(|name| pair(name, format!("{name}{suffix}")));
                        (
                            before.len(),
                            functions
                                .chain(
                                    columns(before).iter().map(|name| pair(name, identifier(name))),
                                )
                                .collect(),
                        )
                    }
                },
            };
        let typed = line[start..cursor].to_lowercase();
        pairs.retain(|pair| pair.display.to_lowercase().starts_with(&typed));
        Ok((start, pairs))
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
