//! The arguments of `balance`, `balance_fit` and `balance_report`.

use pknn_kernels::balance::MAX_PARTS;

use super::{MAX_AXIS_BINS, METHODS};
use crate::per_row::PREFIX;
use crate::signature::{Omitted, argument};
use crate::{Argument, Kind, Signature};

pub static BALANCE: Signature = Signature {
    name: "balance",
    summary: "Adds a part, so that all parts share one distribution.",
    positional: 2,
    arguments: &[
        INPUT, PARTS, SHARES, FEATURES, GIVEN, BINS, BLOCK_ROWS, BLOCK_BY, METHOD, CAPACITY, SEED,
        ID, MODEL, PREFIX,
    ],
};
pub static BALANCE_FIT: Signature = Signature {
    name: "balance_fit",
    summary: "Returns each part's counts, as a model to continue from.",
    positional: 2,
    arguments: &[
        INPUT, PARTS, SHARES, FEATURES, GIVEN, BINS, BLOCK_ROWS, BLOCK_BY, METHOD, CAPACITY, SEED,
        ID, MODEL,
    ],
};
pub static BALANCE_REPORT: Signature = Signature {
    name: "balance_report",
    summary: "Returns each part's rows, and its share of the divergence.",
    positional: 2,
    arguments: &[
        argument("input", Kind::Input, Omitted::Error, "Rows that already have a part."),
        argument("part", Kind::Column, Omitted::Choice("part"), "The column that holds it."),
        FEATURES,
        GIVEN,
        BINS,
        argument(
            "id",
            Kind::Column,
            Omitted::Inferred,
            "A column that is no feature. Left out: 'id'.",
        ),
        argument(
            "model",
            Kind::Input,
            Omitted::Inferred,
            "A balance_fit table whose columns and bins to use. Left out: the other arguments'.",
        ),
    ],
};

const INPUT: Argument = argument("input", Kind::Input, Omitted::Error, "The rows to place.");
const PARTS: Argument = argument(
    "parts",
    Kind::Integer(1, MAX_PARTS as i64),
    Omitted::Inferred,
    "How many parts to start with. Left out: the model's, or with a capacity, 1.",
);
const SHARES: Argument = argument(
    "shares",
    Kind::Point,
    Omitted::Inferred,
    "Each part's share of the rows, such as [0.8, 0.1, 0.1] or [8, 1, 1]. It settles parts. Left out: the model's, or equal ones.",
);
const SEED: Argument = argument(
    "seed",
    Kind::Integer(i64::MIN, i64::MAX),
    Omitted::Inferred,
    "Draws one of many balanced splits. Left out: always the same one, which is the most even.",
);
const FEATURES: Argument = argument(
    "features",
    Kind::Columns,
    Omitted::Inferred,
    "The numeric, text or boolean columns whose distribution the parts share. Left out: every numeric column that has no other call.",
);
const GIVEN: Argument = argument(
    "given",
    Kind::Columns,
    Omitted::Inferred,
    "Balances the features within each bin of these columns, and not the columns themselves. Left out: none.",
);
const BINS: Argument = argument(
    "bins",
    Kind::Bins(MAX_AXIS_BINS as i64),
    Omitted::Inferred,
    "How numeric columns are cut: at quantiles, or at interior edges. Left out: 10 quantiles, or 6 each for two features, or 4 for three; with block_by, a bin for each class of a column that holds few values.",
);
const BLOCK_ROWS: Argument = argument(
    "block_rows",
    Kind::Integer(1, i64::MAX),
    Omitted::Integer(1),
    "How many consecutive rows, in id order, stay together.",
);
const BLOCK_BY: Argument = argument(
    "block_by",
    Kind::Column,
    Omitted::Inferred,
    "The rows that share a value of this column stay together. Left out: block_rows decides.",
);
const METHOD: Argument = argument(
    "method",
    Kind::Choice(&METHODS),
    Omitted::Choice("guarded"),
    "How a block's part is chosen. The default keeps sizes within one block.",
);
const CAPACITY: Argument = argument(
    "capacity",
    Kind::Integer(1, i64::MAX),
    Omitted::Inferred,
    "A part with more rows than this splits in two. Left out: no limit.",
);
const ID: Argument = argument(
    "id",
    Kind::Column,
    Omitted::Inferred,
    "The column that orders the rows. Left out: the column 'id', or else the order of reading.",
);
const MODEL: Argument = argument(
    "model",
    Kind::Input,
    Omitted::Inferred,
    "A balance_fit table whose counts, bins and settings to continue from. Left out: empty parts.",
);
