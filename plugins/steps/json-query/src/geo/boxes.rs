//! A fixed tree over bounding boxes, so that a search looks at few of them.

use std::ops::RangeInclusive;

/// Least x and y, then greatest x and y.
pub type Bounds = [f64; 4];

/// Trying this many boxes one by one is quicker than going down another level.
const LEAF_ITEMS: usize = 8;

pub fn union(one: Bounds, other: Bounds) -> Bounds {
    [one[0].min(other[0]), one[1].min(other[1]), one[2].max(other[2]), one[3].max(other[3])]
}

pub struct BoxTree {
    bounds: Bounds,
    /// The least and the greatest number of the items below.
    numbers: RangeInclusive<usize>,
    /// The one with the least number comes first.
    children: Vec<BoxTree>,
}

impl BoxTree {
    /// Items are numbered by their place. There must be at least one.
    pub fn new(items: impl Iterator<Item = Bounds>) -> BoxTree {
        let leaves = items.enumerate().map(|(number, bounds)| BoxTree {
            bounds,
            numbers: number..=number,
            children: Vec::new(),
        });
        BoxTree::over(leaves.collect(), 0)
    }

    fn over(mut children: Vec<BoxTree>, depth: usize) -> BoxTree {
        if children.len() > LEAF_ITEMS {
            let middle = children.len() / 2;
            // Each level splits by the next of a box's four sides.
            let side = depth % 4;
            children.select_nth_unstable_by(middle, |a, b| a.bounds[side].total_cmp(&b.bounds[side]));
            let upper = children.split_off(middle);
            children = vec![BoxTree::over(children, depth + 1), BoxTree::over(upper, depth + 1)];
        }
        children.sort_by_key(|child| *child.numbers.start());
        let bounds = children.iter().map(|child| child.bounds).fold(children[0].bounds, union);
        let greatest = children.iter().map(|child| *child.numbers.end()).max().unwrap_or(0);
        BoxTree { bounds, numbers: *children[0].numbers.start()..=greatest, children }
    }

    /// Shows `visit` each item for which `enters` holds, as it must for all boxes around that item.
    pub fn search(
        &self,
        enters: &impl Fn(Bounds, &RangeInclusive<usize>) -> bool,
        visit: &mut impl FnMut(usize),
    ) {
        if !enters(self.bounds, &self.numbers) {
            return;
        }
        if self.children.is_empty() {
            visit(*self.numbers.start());
        }
        self.children.iter().for_each(|child| child.search(enters, visit));
    }
}
