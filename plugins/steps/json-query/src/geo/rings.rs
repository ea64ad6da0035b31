//! Sorts Esri's flat list of rings into polygons.
//!
//! Esri asks for clockwise shells and holes the other way, in any order, but its own readers go by
//! nesting, and so files do. RFC 7946 asks for the opposite winding, with each hole after its shell.

use std::cell::{Cell, OnceCell};

use jsonmill_sdk::prelude::*;

use super::boxes::{Bounds, BoxTree, union};
use super::malformed;
use super::position::Position;

type Points<'a> = Vec<Position<'a>>;

struct Ring<'a> {
    points: Points<'a>,
    /// Twice the area; positive when counter-clockwise.
    area: f64,
    bounds: Bounds,
    /// Made when the ring is first asked whether it holds a point.
    edges: OnceCell<BoxTree>,
}

impl<'a> Ring<'a> {
    fn close(mut points: Points<'a>) -> Result<Self> {
        let first = points[0];
        let last = points[points.len() - 1];
        if (first.x, first.y) != (last.x, last.y) {
            points.push(first);
        }
        // Three corners, and the first again.
        if points.len() < 4 {
            return Err(malformed("a ring has fewer than three corners"));
        }
        // Measured from the first corner, so that large coordinates don't drown a small ring.
        let area = points.windows(2).map(|edge| turn(first, edge[0], edge[1])).sum();
        let bounds = points.iter().map(corner).fold(corner(&first), union);
        Ok(Ring { points, area, bounds, edges: OnceCell::new() })
    }

    /// A hole may touch its shell, so the first corner that lies off the boundary decides.
    fn contains(&self, hole: &Ring) -> bool {
        hole.points.iter().find_map(|&point| self.encloses(point)).unwrap_or_else(|| {
            // A ring that is given twice is a hole only if its direction says so.
            self.area.abs() > hole.area.abs() || (self.area < 0.0 && hole.area > 0.0)
        })
    }

    /// Counts the edges that a ray to the right crosses: an odd number from inside. `None` on the boundary.
    fn encloses(&self, point: Position) -> Option<bool> {
        let edges = self.edges.get_or_init(|| {
            BoxTree::new(self.points.windows(2).map(|edge| union(corner(&edge[0]), corner(&edge[1]))))
        });
        let mut inside = Some(false);
        let meets_ray =
            |[_, low, right, high]: Bounds, _: &_| (low..=high).contains(&point.y) && point.x <= right;
        edges.search(&meets_ray, &mut |edge| {
            let a = self.points[edge];
            let b = self.points[edge + 1];
            let side = turn(a, b, point);
            let between = (a.x - point.x) * (b.x - point.x) <= 0.0;
            let crosses = (a.y > point.y) != (b.y > point.y) && (side > 0.0) == (b.y > a.y);
            if side == 0.0 && between {
                inside = None;
            } else if let Some(inside) = &mut inside {
                *inside ^= crosses;
            }
        });
        inside
    }

    /// Its points in that direction.
    fn wound(mut self, counter_clockwise: bool) -> Points<'a> {
        if self.area != 0.0 && (self.area > 0.0) != counter_clockwise {
            self.points.reverse();
        }
        self.points
    }
}

fn corner(point: &Position) -> Bounds {
    [point.x, point.y, point.x, point.y]
}

/// Positive if `c` lies to the left of the way from `a` to `b`.
fn turn(a: Position, b: Position, c: Position) -> f64 {
    (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x)
}

/// For each ring that is a hole, its shell: the smallest ring around it, unless that is a hole.
fn find_shells(rings: &[Ring]) -> Vec<Option<usize>> {
    let mut by_size = Vec::from_iter(0..rings.len());
    // Of equal rings, the clockwise one counts as the larger.
    by_size.sort_by(|&a, &b| {
        let a = rings[a].area;
        let b = rings[b].area;
        a.abs().total_cmp(&b.abs()).then(b.total_cmp(&a))
    });
    let tree = BoxTree::new(by_size.iter().map(|&ring| rings[ring].bounds));
    let mut shells: Vec<Option<usize>> = vec![None; rings.len()];
    // From the largest down, so that it is known by then whether the ring around one is a hole itself.
    for (rank, &number) in by_size.iter().enumerate().rev() {
        let ring = &rings[number];
        let smallest = Cell::new(usize::MAX);
        tree.search(
            &|bounds, ranks| {
                *ranks.end() > rank && *ranks.start() < smallest.get() && union(bounds, ring.bounds) == bounds
            },
            &mut |around| {
                if rings[by_size[around]].contains(ring) {
                    smallest.set(around);
                }
            },
        );
        shells[number] = by_size.get(smallest.get()).copied().filter(|&around| shells[around].is_none());
    }
    shells
}

/// No ring may be empty. Each polygon is its shell, then its holes.
pub fn to_polygons<'a>(rings: Vec<Points<'a>>) -> Result<Vec<Vec<Points<'a>>>> {
    let rings = rings.into_iter().map(Ring::close).collect::<Result<Vec<_>>>()?;
    if rings.is_empty() {
        return Ok(Vec::new());
    }
    let shell_of = find_shells(&rings);
    let mut shells = Vec::new();
    let mut holes = vec![Vec::new(); rings.len()];
    for (number, ring) in rings.into_iter().enumerate() {
        match shell_of[number] {
            Some(shell) => holes[shell].push(ring.wound(false)),
            None => shells.push((number, ring)),
        }
    }
    // Shells that are wound as holes come last.
    shells.sort_by_key(|(_, shell)| shell.area > 0.0);
    let polygon = |(number, shell): (usize, Ring<'a>)| {
        [vec![shell.wound(true)], std::mem::take(&mut holes[number])].concat()
    };
    Ok(shells.into_iter().map(polygon).collect())
}
