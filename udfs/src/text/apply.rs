//! A text function with `model => ..`. The model's rows say how to read the text.

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, plan_err};
use pknn_kernels::text::Splitting;

use super::{TextFunction, splitting, splitting_arguments};
use crate::clustering::{check_repeated, refuse_fitting_arguments};
use crate::columns::Columns;
use crate::{Arguments, Input, Side, Value, rows};

#[derive(Clone, Debug)]
pub struct ApplyTextCall {
    pub function: TextFunction,
    pub model: Input,
    pub k: Option<usize>,
    pub schema: SchemaRef,
    arguments: Arguments,
}

impl ApplyTextCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let (function, model) = (TextFunction::of(arguments), arguments.get("model")?);
        refuse_fitting_arguments(arguments)?;
        if let Some(name) = ["min_df", "max_df"].iter().find(|name| arguments.given(name).is_some())
        {
            return plan_err!(
                "{}: {name} is for fitting, so it cannot go with model. Leave it out.",
                arguments.function
            );
        }
        let schema = function.labelled_schema(arguments, &arguments.get("input")?)?;
        Ok(Self {
            function,
            model,
            k: arguments.optional("k"),
            schema,
            arguments: arguments.clone(),
        })
    }

    /// The input, with the model's `text` column unless the call names another. Other arguments may
    /// repeat the model's splitting and its `own`, but not differ.
    pub fn side(
        &self,
        text: &str,
        fitted: &Splitting,
        own: &[(&'static str, String)],
    ) -> Result<Side> {
        let (function, mut arguments) = (self.arguments.function, self.arguments.clone());
        let asked = splitting_arguments(&splitting(&arguments)?);
        for ((name, fitted), (_, given)) in splitting_arguments(fitted).into_iter().zip(asked) {
            check_repeated(function, name, &fitted, arguments.given(name).map(|_| given))?;
        }
        for (name, fitted) in own {
            check_repeated(function, name, fitted, arguments.given(name).and_then(Value::sql))?;
        }
        let input: Input = arguments.get("input")?;
        let columns = Columns::new(&arguments, rows::INPUT, input.plan.schema().fields());
        if arguments.given("text").is_none() {
            columns.find(text, "text")?;
            arguments.set("text", Value::Text(text.into()));
        }
        Side::of_text(&arguments)
    }
}
