//! How a step takes its rows: on how many clones, in which order, and whether it may write them later.

use serde::{Deserialize, Serialize};

/// What the calls on a step's [`Plan`](crate::Plan) add up to, in whatever order it made them.
///
/// A host may always give a step fewer clones than this allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "FlowMembers", into = "FlowMembers")]
#[allow(missing_docs, reason = "`holds_rows` is explained at the method of that name")]
pub enum Flow {
    /// Each row stands alone, so any clone takes any rows. A step with a side input gets one clone.
    #[default]
    EachRow,
    /// As `EachRow`, and the clones share the side rows too. They are merged and frozen before the main rows.
    EachRowSharingSides,
    /// One clone takes all rows, in order.
    InOrder { holds_rows: bool },
    /// Clones look at their rows at once, and then take them in turn.
    LookingAhead { holds_rows: bool },
    /// Clones take any rows, each with its position, and the plugin merges them at the end.
    Merging { holds_rows: bool },
}

impl Flow {
    /// Whether what it gives for a row may depend on other main rows.
    pub fn keeps_state(self) -> bool {
        !matches!(self, Flow::EachRow | Flow::EachRowSharingSides)
    }

    /// Whether rows may leave later than they came.
    pub fn holds_rows(self) -> bool {
        match self {
            Flow::EachRow | Flow::EachRowSharingSides => false,
            Flow::InOrder { holds_rows }
            | Flow::LookingAhead { holds_rows }
            | Flow::Merging { holds_rows } => holds_rows,
        }
    }

    /// Whether the plugin merges its clones.
    pub fn merges(self) -> bool {
        matches!(self, Flow::EachRowSharingSides | Flow::Merging { .. })
    }

    /// The same sharing, for a step that keeps state. One that held rows still does.
    pub(crate) fn with_state(self, holds_rows: bool) -> Flow {
        let holds_rows = holds_rows || self.holds_rows();
        match self {
            Flow::EachRow | Flow::InOrder { .. } => Flow::InOrder { holds_rows },
            Flow::LookingAhead { .. } => Flow::LookingAhead { holds_rows },
            Flow::EachRowSharingSides | Flow::Merging { .. } => Flow::Merging { holds_rows },
        }
    }

    /// `None` if it looks ahead: clones that take turns at one state have nothing to merge.
    pub(crate) fn with_merging(self) -> Option<Flow> {
        match self {
            Flow::EachRow | Flow::EachRowSharingSides => Some(Flow::EachRowSharingSides),
            Flow::InOrder { holds_rows } | Flow::Merging { holds_rows } => Some(Flow::Merging { holds_rows }),
            Flow::LookingAhead { .. } => None,
        }
    }

    /// `None` if it merges.
    pub(crate) fn with_looking_ahead(self) -> Option<Flow> {
        if self.merges() { None } else { Some(Flow::LookingAhead { holds_rows: self.holds_rows() }) }
    }
}

/// A flow as a layout spells it on the boundary.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct FlowMembers {
    order: Statefulness,
    sharing: Sharing,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Statefulness {
    #[default]
    RowWise,
    InOrder,
    Holding,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sharing {
    #[default]
    None,
    Merging,
    LookingAhead,
}

impl From<FlowMembers> for Flow {
    fn from(members: FlowMembers) -> Flow {
        let holds_rows = members.order == Statefulness::Holding;
        let is_row_wise = members.order == Statefulness::RowWise;
        match members.sharing {
            Sharing::None if is_row_wise => Flow::EachRow,
            Sharing::None => Flow::InOrder { holds_rows },
            Sharing::Merging if is_row_wise => Flow::EachRowSharingSides,
            Sharing::Merging => Flow::Merging { holds_rows },
            Sharing::LookingAhead => Flow::LookingAhead { holds_rows },
        }
    }
}

impl From<Flow> for FlowMembers {
    fn from(flow: Flow) -> FlowMembers {
        let order = if flow.holds_rows() {
            Statefulness::Holding
        } else if flow.keeps_state() {
            Statefulness::InOrder
        } else {
            Statefulness::RowWise
        };
        let sharing = match flow {
            Flow::EachRow | Flow::InOrder { .. } => Sharing::None,
            Flow::EachRowSharingSides | Flow::Merging { .. } => Sharing::Merging,
            Flow::LookingAhead { .. } => Sharing::LookingAhead,
        };
        FlowMembers { order, sharing }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flow_crosses_the_boundary() {
        let mut flows = vec![Flow::EachRow, Flow::EachRowSharingSides];
        for holds_rows in [false, true] {
            flows.push(Flow::InOrder { holds_rows });
            flows.push(Flow::LookingAhead { holds_rows });
            flows.push(Flow::Merging { holds_rows });
        }
        for flow in flows {
            let json = serde_json::to_string(&flow).unwrap();
            assert_eq!(serde_json::from_str::<Flow>(&json).unwrap(), flow, "{json}");
        }
    }

    #[test]
    fn the_order_of_the_calls_does_not_count() {
        let holding = Flow::EachRow.with_state(true);
        assert_eq!(holding.with_state(false), holding);
        assert_eq!(holding.with_merging(), Flow::EachRow.with_merging().map(|flow| flow.with_state(true)));
        assert_eq!(holding.with_looking_ahead(), Some(Flow::LookingAhead { holds_rows: true }));
        assert_eq!(holding.with_merging().and_then(Flow::with_looking_ahead), None);
        assert_eq!(holding.with_looking_ahead().and_then(Flow::with_merging), None);
    }
}
