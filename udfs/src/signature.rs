//! The table of a function's arguments, from which calls are checked and help is listed.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr};

use crate::TEXT_FILE_ARGUMENTS;

/// A table function's name and arguments.
#[derive(Debug)]
pub struct Signature {
    pub name: &'static str,
    pub summary: &'static str,
    /// How many leading arguments may be given by position.
    pub positional: usize,
    pub(crate) arguments: &'static [Argument],
}

/// One argument of a table function.
#[derive(Debug)]
pub struct Argument {
    pub name: &'static str,
    pub kind: Kind,
    pub omitted: Omitted,
    pub(crate) description: &'static str,
}

pub(crate) const fn argument(
    name: &'static str,
    kind: Kind,
    omitted: Omitted,
    description: &'static str,
) -> Argument {
    Argument { name, kind, omitted, description }
}

/// The values that an argument accepts. Ranges include both ends.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Input,
    Integer(i64, i64),
    Number(f64, f64),
    /// As `Number`, without its lower end.
    Above(f64, f64),
    Choice(&'static [&'static str]),
    Boolean,
    Text,
    /// A file or folder that is no input.
    Path,
    Column,
    Columns,
    /// Two integers in order.
    Range(i64, i64),
    /// An integer counts documents, and a fraction is a share of them.
    Frequency,
    /// A list of texts, or the name of this one.
    Words(&'static str),
    /// A list of finite numbers.
    Point,
    /// A count up to this one, a list of edges, or a list of such lists.
    Bins(i64),
    /// An expression of a pair of rows.
    Condition,
}

/// What happens when an argument is left out.
#[derive(Clone, Copy, Debug)]
pub enum Omitted {
    Error,
    /// The function chooses, as the description says.
    Inferred,
    Integer(i64),
    Number(f64),
    Choice(&'static str),
    Boolean(bool),
    Range(i64, i64),
}

impl Signature {
    /// Its own, and those of text files if it reads any.
    pub fn all_arguments(&self) -> impl Iterator<Item = &'static Argument> + use<> {
        let has_input = self.arguments.iter().any(|it| matches!(it.kind, Kind::Input));
        self.arguments.iter().chain(TEXT_FILE_ARGUMENTS.iter().filter(move |_| has_input))
    }

    /// Matches a call's arguments, named or not, to the table.
    pub fn bind(&self, names: &[Option<String>]) -> Result<Vec<&'static Argument>> {
        let function = self.name;
        let mut bound: Vec<&Argument> = Vec::new();
        for (position, name) in names.iter().enumerate() {
            let argument = match name {
                Some(name) => self.argument(name)?,
                None if names[..position].iter().any(Option::is_some) => {
                    return plan_err!(
                        "{function}: an argument without a name follows a named one."
                    );
                }
                None if position < self.positional => &self.arguments[position],
                None => {
                    return plan_err!(
                        "{function}: too many arguments by position. {}",
                        self.usage()
                    );
                }
            };
            if bound.iter().any(|other| other.name == argument.name) {
                return plan_err!("{function}: '{}' is given twice.", argument.name);
            }
            bound.push(argument);
        }
        let mut required = self.arguments.iter().filter(|it| matches!(it.omitted, Omitted::Error));
        match required.find(|wanted| bound.iter().all(|given| given.name != wanted.name)) {
            Some(missing) => {
                plan_err!("{function}: '{}' is missing. {}", missing.name, self.usage())
            }
            None => Ok(bound),
        }
    }

    /// As [`bind`](Self::bind), for a call in SQL. Each argument comes with its value.
    pub fn bind_syntax<'a>(
        &self,
        call: &'a [FunctionArg],
    ) -> Result<Vec<(&'static Argument, &'a FunctionArgExpr)>> {
        let (mut names, values): (Vec<_>, Vec<_>) = call.iter().map(name_and_value).unzip();
        for (_, value) in names.iter().zip(&values).filter(|(name, _)| name.is_none()) {
            if let FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right }) =
                value
                && let Expr::Identifier(name) = &**left
            {
                return plan_err!(
                    "{}: an argument is named with =>, not =. Write {name} => {right}.",
                    self.name
                );
            }
        }
        // An input that may be left out gives its position to the number that follows it.
        for (at, pair) in self.arguments[..self.positional].windows(2).enumerate() {
            let is_optional =
                matches!((pair[0].kind, pair[0].omitted), (Kind::Input, Omitted::Inferred));
            let is_named = names.iter().flatten().any(|it| it.eq_ignore_ascii_case(pair[1].name));
            let is_last = names.iter().take_while(|it| it.is_none()).count() == at + 1;
            if is_optional && is_last && !is_named && may_be_a_number(values[at]) {
                names[at] = Some(pair[1].name.into());
            }
        }
        Ok(self.bind(&names)?.into_iter().zip(values).collect())
    }

    /// The argument of this name, in any case.
    fn argument(&self, name: &str) -> Result<&'static Argument> {
        match self.all_arguments().find(|argument| argument.name.eq_ignore_ascii_case(name)) {
            Some(argument) => Ok(argument),
            None => plan_err!("{}: unknown argument '{name}'. {}", self.name, self.usage()),
        }
    }

    fn usage(&self) -> String {
        let names: Vec<_> = self.all_arguments().map(|argument| argument.name).collect();
        let (positional, named) = names.split_at(self.positional);
        let call = format!("Call it as {}({})", self.name, positional.join(", "));
        match named {
            [] => format!("{call}."),
            _ => format!("{call}, and by name: {}.", named.join(", ")),
        }
    }
}

fn may_be_a_number(value: &FunctionArgExpr) -> bool {
    match value {
        FunctionArgExpr::Expr(Expr::Value(constant)) => constant.clone().into_string().is_none(),
        FunctionArgExpr::Expr(Expr::BinaryOp { op, .. }) => *op != BinaryOperator::StringConcat,
        other => matches!(other, FunctionArgExpr::Expr(Expr::UnaryOp { .. } | Expr::Cast { .. })),
    }
}

fn name_and_value(argument: &FunctionArg) -> (Option<String>, &FunctionArgExpr) {
    match argument {
        FunctionArg::Unnamed(value) => (None, value),
        FunctionArg::Named { name, arg, .. }
        | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => {
            (Some(name.value.clone()), arg)
        }
        FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string()), arg),
    }
}

impl Kind {
    /// Completes "it must be ...".
    pub(crate) fn allowed(self) -> String {
        match self {
            Self::Input => {
                "a quoted path, the name of a table, view or CTE, or a subquery in parentheses"
                    .into()
            }
            Self::Integer(i64::MIN, i64::MAX) => "an integer".into(),
            Self::Integer(least, most) => format!("an integer from {least} to {most}"),
            Self::Number(least, f64::MAX) => format!("a finite number, {least} or more"),
            Self::Number(least, most) => format!("a number from {least} to {most}"),
            Self::Above(floor, most) => format!("a number above {floor}, up to {most}"),
            Self::Choice(choices) => format!("one of '{}'", choices.join("', '")),
            Self::Boolean => "true or false".into(),
            Self::Text => "a text in single quotes".into(),
            Self::Path => "a path in single quotes".into(),
            Self::Column => "a column name in single quotes".into(),
            Self::Columns => "a column name in single quotes, or a list such as ['x', 'y']".into(),
            Self::Range(least, most) => {
                format!("two integers from {least} to {most}, in order, such as [1, 2]")
            }
            Self::Frequency => {
                "an integer, which counts documents, or a share of them from 0.0 to 1.0".into()
            }
            Self::Bins(most) => format!(
                "a count from 1 to {most}, a list of finite edges such as [0, 2.5], or one such list for each numeric column"
            ),
            Self::Condition => {
                "an expression that is true or false, such as neighbor_label <> label".into()
            }
            Self::Point => "a list of finite numbers in square brackets".into(),
            Self::Words(name) => format!("'{name}', or a list such as ['a', 'the']"),
        }
    }
}
