//! `JOIN b EXACT NEAREST k BY DISTANCE d`, which the parser does not know, as the `LATERAL` subquery that it means.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

const USAGE: &str = "Write JOIN b EXACT NEAREST 5 BY DISTANCE distance(a.v, b.v), where b is a table's name or alias.";

fn is_word(token: Option<&TokenWithSpan>, words: &[&str]) -> bool {
    matches!(token.map(|it| &it.token), Some(Token::Word(word)) if word.quote_style.is_none() && words.iter().any(|it| it.eq_ignore_ascii_case(&word.value)))
}

fn spelt(text: &str) -> impl Iterator<Item = TokenWithSpan> {
    text.split(' ').map(|word| {
        TokenWithSpan::wrap(match word {
            "(" => Token::LParen,
            ")" => Token::RParen,
            "*" => Token::Mul,
            _ => Token::make_keyword(word),
        })
    })
}

/// The positions of `NEAREST` and of its `BY`.
fn clause_in(tokens: &[TokenWithSpan]) -> Option<(usize, usize)> {
    let by_after = |at: usize| {
        (at + 1..at + 3).find(|&by| {
            is_word(tokens.get(by), &["BY"])
                && is_word(tokens.get(by + 1), &["DISTANCE", "SIMILARITY"])
// As in `FROM nearest ORDER BY distance`, a word is no k.
&& (by == at + 1 || !matches!(tokens[at + 1].token, Token::Word(_)))
        })
    };
    // The last, so that none lies in the expression of another.
    (0..tokens.len())
        .rev()
        .filter(|&at| is_word(tokens.get(at), &["NEAREST"]))
        .find_map(|at| Some((at, by_after(at)?)))
}

/// Where the table that ends the tokens begins.
fn table_start(tokens: &[TokenWithSpan]) -> Option<usize> {
    let mut depth = 0;
    let join = tokens.iter().rposition(|it| {
        depth += i64::from(it.token == Token::RParen) - i64::from(it.token == Token::LParen);
        depth < 0 || (depth == 0 && is_word(Some(it), &["JOIN", "FROM"]))
    });
    join.filter(|&at| is_word(tokens.get(at), &["JOIN"])).map(|at| at + 1)
}

pub(in crate::planner) fn as_laterals(written: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    if !written.iter().any(|it| is_word(Some(it), &["NEAREST"])) {
        return Ok(written);
    }
    let mut tokens = Vec::from_iter(
        written.iter().filter(|it| !matches!(it.token, Token::Whitespace(_))).cloned(),
    );
    if clause_in(&tokens).is_none() {
        return Ok(written);
    }
    while let Some((nearest, by)) = clause_in(&tokens) {
        let end = nearest - usize::from(is_word(tokens[..nearest].last(), &["EXACT", "APPROX"]));
        let Some((start, alias)) = table_start(&tokens[..end])
            .zip(tokens[..end].last())
            .filter(|(start, alias)| *start < end && matches!(alias.token, Token::Word(_)))
        else {
            return plan_err!("NEAREST must follow the table of a JOIN. {USAGE}");
        };
        let mut parser =
            Parser::new(&GenericDialect).with_tokens_with_locations(tokens[by + 2..].to_vec());
        parser.parse_expr()?;
        let (rest, one) =
            (by + 2 + parser.index(), TokenWithSpan::wrap(Token::Number("1".into(), false)));
        let (score, k) = (&tokens[by + 2..rest], tokens[nearest + 1..by].first().unwrap_or(&one));
        let direction = if is_word(tokens.get(by + 1), &["DISTANCE"]) { "ASC" } else { "DESC" };
        let lateral = spelt("LATERAL ( SELECT * FROM")
            .chain(tokens[start..end].to_vec())
            .chain(spelt("WHERE ("))
            .chain(score.to_vec())
            .chain(spelt(") IS NOT NULL ORDER BY"))
            .chain(score.to_vec())
            .chain(spelt(direction).chain(spelt("LIMIT")).chain([k.clone()]))
            .chain(spelt(") AS").chain([alias.clone()]).chain(spelt("ON TRUE")));
        let lateral = Vec::from_iter(lateral);
        tokens.splice(start..rest, lateral);
    }
    Ok(tokens)
}
