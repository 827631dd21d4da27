//! The one list of methods, from which follow a fit's stages, their work and the labelling rules.

use serde::{Deserialize, Serialize};

use super::dirichlet::{Ball, Cluster, Dirichlet, Gauging, Units};
use super::fuzzy::Fuzzy;
use super::k_means::{Lloyd, Seeding};
use super::lda::Lda;
use super::protocol::{Algorithm, Fitted, Iteration, Method, Model, Rule, Setup, Task, Work};
use crate::points::{Matrix, Vectors};

macro_rules! stages {
    ($($name:ident $(($($field:ty),+))? $([$state:ty] for $method:pat => $parameters:expr)?,)+) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub(super) enum Stage {
            $($name $(($($field),+))? $(($state))?,)+
        }

        #[derive(Debug, Serialize, Deserialize)]
        pub(super) enum MethodWork {
            $($($name(<$state as Algorithm>::Work),)?)+
        }

        impl Stage {
            pub fn starting_from(centers: Matrix, task: &Task) -> Self {
                match (task.settings.method, task.is_sparse) {
                    $($($method => Self::$name(<$state>::start($parameters, centers)),)?)+
                }
            }

            /// These two give none unless it is a method's stage.
            pub fn method_work(&self) -> Option<MethodWork> {
                match self {
                    $($(Self::$name(state) => Some(MethodWork::$name(<$state>::work(state))),)?)+
                    _ => None,
                }
            }

            pub fn iteration(&mut self) -> Option<&mut dyn Iteration> {
                match self {
                    $($(Self::$name(state) => Some(state as &mut $state),)?)+
                    _ => None,
                }
            }
        }

        impl MethodWork {
            pub fn as_work(&self) -> &dyn Work {
                match self {
                    $($(Self::$name(work) => work as &<$state as Algorithm>::Work,)?)+
                }
            }
        }

        /// `centers` are the model's, embedded.
        pub(super) fn rule(model: &Model, centers: Vectors, setup: Setup) -> Box<dyn Rule> {
            match (model.method, matches!(centers, Vectors::Sparse(_))) {
                $($($method => <$state>::rule($parameters, model, centers, setup),)?)+
            }
        }
    };
}

stages! {
    // Checkpoints store a stage by its position, so a new one goes last. A method's line gives its
    // `Algorithm`, the `(Method, is_sparse)` that it serves, and its parameters.
    Done,
    Seeding(Seeding),
    Counting(Fitted),
    KMeans[Lloyd] for (Method::KMeans, _) => (),
    Fuzzy[Fuzzy] for (Method::Fuzzy { fuzziness }, _) => fuzziness,
    Dirichlet[Dirichlet<Cluster>] for (Method::Dirichlet { alpha, covariance }, false) => (alpha, covariance),
    SparseDirichlet[Dirichlet<Ball>] for (Method::Dirichlet { alpha, covariance }, true) => (alpha, covariance),
    Lda[Lda] for (Method::Lda { alpha, eta }, _) => (alpha, eta),
    Gauging(Gauging),
    // A stage that sees the rows in other units.
    InUnits(Units, Box<Stage>),
}
