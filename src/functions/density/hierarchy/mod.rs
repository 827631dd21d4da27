//! `hdbscan`, `hdbscan_tree`, `spanning_tree` and `optics`: readings of one minimum spanning tree under
//! mutual reachability.
//!
//! ```text
//! ranks     where ties must fall by id, sort the rows
//! grow      each cell finds its core distances and its own tree, whose certain edges make *fragments*
//! join      Borůvka's rounds join the fragments by *links*, which the coordinator keeps
//! condense  each cell contracts its edges to a skeleton, from which the coordinator builds the condensed tree
//! ```

mod across;
mod clusters;
mod condense;
mod crossings;
mod edges;
mod grow;
mod join;
mod links;
mod lowest;
mod nodes;
mod optics;
mod ranks;
mod tree;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use pknn_udfs::Arguments;
use pknn_udfs::hierarchy::{HierarchyCall, Reading};

use self::clusters::{Hdbscan, PlaceLocations};
use self::condense::{Contract, TallyRows};
use self::edges::{SendEnds, SpanningTree};
use self::lowest::FindLowest;
use self::nodes::HdbscanTree;
use self::optics::{DeliverOrder, FetchEdges, FetchRanks, Optics};
use self::tree::Tree;
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::rows::LOADING;
use crate::runtime::{StepLists, steps};
use crate::search::{CellSearch, Filters, Inputs, Kept, LastStep, SEARCHING};

pub(crate) const STEPS: StepLists = &[
    LOADING,
    SEARCHING,
    ranks::ROUNDS,
    tree::ROUNDS,
    steps![
        Contract,
        TallyRows,
        FindLowest,
        PlaceLocations,
        LastStep<Hdbscan>,
        LastStep<HdbscanTree>
    ],
    steps![
        SendEnds,
        LastStep<SpanningTree>,
        FetchEdges,
        FetchRanks,
        DeliverOrder,
        LastStep<Optics>
    ],
];

pub(crate) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(HierarchyCall::new(arguments)?))
}

#[async_trait]
impl CheckedCall for HierarchyCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn takes_filters(&self) -> bool {
        self.space.recall == 1.0 && matches!(self.reading, Reading::Clusters(_) | Reading::Order)
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (Selection { columns, filters }, space, tree) =
            (selection, &self.space, Tree::new(self));
        let per_row = || Inputs::plan_per_row(session, space, &columns, &filters, None);
        let ids_only = || Inputs::plan(session, space, Kept::default(), Filters::default(), false);
        match self.reading {
            Reading::Clusters(condensing) => {
                let (inputs, output) = per_row().await?;
                Planned::rounds(CellSearch {
                    function: Hdbscan::new(tree, condensing, output),
                    inputs,
                })
            }
            Reading::Nodes(condensing) => {
                let function = HdbscanTree::new(tree, condensing, &space.base, columns.clone());
                Planned::rounds(CellSearch { function, inputs: ids_only().await? })
            }
            Reading::Edges => {
                let function = SpanningTree { tree, columns: columns.clone() };
                Planned::rounds(CellSearch { function, inputs: ids_only().await? })
            }
            Reading::Order => {
                let (inputs, output) = per_row().await?;
                Planned::rounds(CellSearch { function: Optics { tree, output }, inputs })
            }
        }
    }
}
