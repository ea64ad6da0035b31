//! Chooses for each table of a family whether it is updated in place or by replacement, and makes the stages for that.

use super::sql_key::SqlKey;
use super::stage::Stage;
use super::tree::FamilyTree;
use crate::Result;
use crate::load::database::SqlSession;
use crate::load::family::Family;

pub enum MergeWay {
    InPlace(Stage),
    /// With a stage for its keys, if a row can come to belong to another parent.
    ByReplacement(Option<Stage>),
}

pub struct TableWays {
    pub tree: FamilyTree,
    /// For each table that is written.
    ways: Vec<MergeWay>,
}

/// Whether deleting a child's row and inserting it again would lose something, or set something off.
fn has_stakes_in_children(family: &Family, session: &SqlSession) -> bool {
    family.tables[1..].iter().any(|child| {
        let has_foreign_referrer = child.facts.referrers.iter().any(|name| !family.writes(session, name));
        let has_unwritten_child =
            family.unwritten.iter().any(|table| table.link.parent == child.target.table);
        !child.other_columns.is_empty() || has_foreign_referrer || has_unwritten_child
    })
}

impl TableWays {
    pub fn choose(family: &Family, session: &mut SqlSession) -> Result<TableWays> {
        let wants_place = has_stakes_in_children(family, session);
        let mut chosen = TableWays {
            tree: FamilyTree::new(family, session),
            ways: vec![MergeWay::InPlace(Stage::for_records(family.root(), session)?)],
        };
        for (number, table) in family.tables.iter().enumerate().skip(1) {
            let target = table.target;
            let name = format!("_jsonmill_stage_{number}");
            let parent = chosen.tree.lineage.parent(number);
            let has_parent_in_place = parent.is_some_and(|parent| chosen.stage_in_place(parent).is_some());
            let can_be_in_place = !target.key.is_empty() && target.links_to_key && has_parent_in_place;
            let way = if wants_place && can_be_in_place {
                let stage = Stage::for_rows(&name, table, session)?;
                stage.index(&SqlKey::of(table, session), session)?;
                MergeWay::InPlace(stage)
            } else if target.can_change_parent() {
                MergeWay::ByReplacement(Some(Stage::for_keys(&name, table, session)?))
            } else {
                MergeWay::ByReplacement(None)
            };
            chosen.ways.push(way);
        }
        Ok(chosen)
    }

    /// `None` for a table that isn't written.
    pub fn of(&self, table: usize) -> Option<&MergeWay> {
        self.ways.get(table)
    }

    pub fn stage_in_place(&self, table: usize) -> Option<&Stage> {
        match self.of(table) {
            Some(MergeWay::InPlace(stage)) => Some(stage),
            _ => None,
        }
    }

    pub fn has_child_in_place(&self, table: usize) -> bool {
        self.tree.lineage.children(table).any(|child| self.stage_in_place(child).is_some())
    }

    pub fn remove_stages(self, session: &mut SqlSession) -> Result<()> {
        for way in self.ways {
            if let MergeWay::InPlace(stage) | MergeWay::ByReplacement(Some(stage)) = way {
                stage.remove(session)?;
            }
        }
        Ok(())
    }
}
