//! The ways to write a number, and the arguments that name each.

use std::borrow::Cow;

use pknn_udfs::Notation;

const fn notation(decimal: char, thousands: Option<char>) -> Notation {
    Notation { decimal, thousands }
}

/// What an error may offer. The last marks are the no-break spaces of spreadsheets.
pub(super) const NOTATIONS: [Notation; 9] = [
    notation(',', None),
    notation('.', Some(',')),
    notation(',', Some('.')),
    notation('.', Some('\'')),
    notation('.', Some('’')),
    notation('.', Some(' ')),
    notation(',', Some(' ')),
    notation(',', Some('\u{a0}')),
    notation(',', Some('\u{202f}')),
];

/// As arguments, ready to paste.
pub(super) fn arguments(notation: Notation) -> String {
    let thousands = notation.thousands.map(|mark| mark.to_string().replace('\'', "''"));
    let thousands = thousands.map(|mark| format!("thousands => '{mark}'"));
    let decimal = (notation.decimal == ',').then(|| "decimal => ','".to_owned());
    thousands.into_iter().chain(decimal).collect::<Vec<_>>().join(", ")
}

/// The cell as Rust writes numbers, unless its marks are not this notation's.
#[inline]
pub(super) fn plain(cell: &str, notation: Notation) -> Option<Cow<'_, str>> {
    let mut plain = Cow::Borrowed(cell);
    if let Some(mark) = notation.thousands.filter(|&mark| cell.contains(mark)) {
        let (whole, fraction) = cell.split_once(notation.decimal).unwrap_or((cell, ""));
        if fraction.contains(mark) || !is_grouped(whole.trim_start_matches(['-', '+']), mark) {
            return None;
        }
        plain = cell.replace(mark, "").into();
    }
    match notation.decimal {
        '.' => Some(plain),
        _ if plain.contains('.') => None,
        mark => Some(plain.replace(mark, ".").into()),
    }
}

/// Digits with one point among them, as most cells of a large file are. Parsing them costs far more.
#[inline]
pub(super) fn is_plain_fraction(cell: &str) -> bool {
    let unsigned = cell.strip_prefix('-').unwrap_or(cell).as_bytes();
    let whole = unsigned.iter().take_while(|it| it.is_ascii_digit()).count();
    let [b'.', fraction @ ..] = &unsigned[whole..] else { return false };
    // Folded without an early exit, so that it is vectorised.
    let are_digits = |bytes: &[u8]| bytes.iter().fold(true, |all, it| all & it.is_ascii_digit());
    let (eights, rest) = fraction.as_chunks::<8>();
    whole > 0
        && eights.iter().all(|eight| are_digits(eight))
        && fraction.last_chunk::<8>().map_or_else(|| are_digits(rest), |last| are_digits(last))
}

#[inline]
pub(super) fn number(cell: &str, notation: Notation) -> Option<f64> {
    plain(cell, notation)?.parse().ok()
}

/// In threes or, as in India, in twos before the last three.
fn is_grouped(whole: &str, mark: char) -> bool {
    let groups: Vec<_> = whole.split(mark).collect();
    let [first, middle @ .., last] = &groups[..] else { return false };
    groups.iter().all(|group| group.bytes().all(|it| it.is_ascii_digit()))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && [2, 3].iter().any(|&length| middle.iter().all(|group| group.len() == length))
        && last.len() == 3
}

/// Whether a Float64 holds the whole number with these digits.
pub(super) fn is_exact(digits: &str) -> bool {
    digits.len() <= f64::DIGITS as usize
        || digits
            .parse::<f64>()
            .is_ok_and(|it| format!("{it:.0}") == digits.trim_start_matches('0'))
}
