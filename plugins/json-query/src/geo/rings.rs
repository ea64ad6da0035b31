//! Sorts Esri's flat list of rings into polygons.
//!
//! Esri winds shells clockwise and holes the other way, in any order. RFC 7946 asks for the
//! opposite winding, with each hole after its shell.

use jsonmill_sdk::prelude::*;

use super::esri::{Position, malformed};

type Points<'a> = Vec<Position<'a>>;

struct Ring<'a> {
    points: Points<'a>,
    /// Twice the area; positive when counter-clockwise.
    area: f64,
    /// Least x and y, then greatest x and y.
    bounds: [f64; 4],
}

impl<'a> Ring<'a> {
    fn close(mut points: Points<'a>) -> Result<Self> {
        let (first, last) = (points[0], points[points.len() - 1]);
        if (first.x, first.y) != (last.x, last.y) {
            points.push(first);
        }
        if points.len() < 4 {
            return Err(malformed("a ring has fewer than three corners"));
        }
        // Measured from the first corner, so that large coordinates don't drown a small ring.
        let area = points.windows(2).map(|edge| turn(first, edge[0], edge[1])).sum();
        let grow = |[a, b, c, d]: [f64; 4], p: &Position| [a.min(p.x), b.min(p.y), c.max(p.x), d.max(p.y)];
        let bounds = points.iter().fold([first.x, first.y, first.x, first.y], grow);
        Ok(Ring { points, area, bounds })
    }

    /// A hole may touch its shell, so the first corner that lies off the boundary decides.
    fn contains(&self, hole: &Ring) -> bool {
        let boxed = (0..2).all(|axis| {
            self.bounds[axis] <= hole.bounds[axis] && hole.bounds[axis + 2] <= self.bounds[axis + 2]
        });
        boxed && hole.points.iter().find_map(|&point| self.encloses(point)).unwrap_or(true)
    }

    /// `None` on the boundary.
    fn encloses(&self, point: Position) -> Option<bool> {
        self.points.windows(2).try_fold(false, |inside, edge| {
            let (a, b, side) = (edge[0], edge[1], turn(edge[0], edge[1], point));
            let between =
                (a.x - point.x) * (b.x - point.x) <= 0.0 && (a.y - point.y) * (b.y - point.y) <= 0.0;
            let crosses = (a.y > point.y) != (b.y > point.y) && (side > 0.0) == (b.y > a.y);
            (side != 0.0 || !between).then_some(inside != crosses)
        })
    }

    fn wound(mut self, counter_clockwise: bool) -> Points<'a> {
        if self.area != 0.0 && (self.area > 0.0) != counter_clockwise {
            self.points.reverse();
        }
        self.points
    }
}

/// Positive if `c` lies to the left of the way from `a` to `b`.
fn turn(a: Position, b: Position, c: Position) -> f64 {
    (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x)
}

/// No ring may be empty. Each polygon is its shell, then its holes.
pub fn to_polygons(rings: Vec<Points<'_>>) -> Result<Vec<Vec<Points<'_>>>> {
    let rings = rings.into_iter().map(Ring::close).collect::<Result<Vec<_>>>()?;
    let (holes, mut shells): (Vec<_>, Vec<_>) = rings.into_iter().partition(|ring| ring.area > 0.0);
    let mut holes_of: Vec<Vec<Points>> = vec![Vec::new(); shells.len()];
    for hole in holes {
        let around = (0..holes_of.len()).filter(|&shell| shells[shell].contains(&hole));
        match around.min_by(|&a, &b| shells[a].area.abs().total_cmp(&shells[b].area.abs())) {
            Some(shell) => holes_of[shell].push(hole.wound(false)),
            None => shells.push(hole),
        }
    }
    holes_of.resize(shells.len(), Vec::new());
    Ok(shells
        .into_iter()
        .zip(holes_of)
        .map(|(shell, holes)| [shell.wound(true)].into_iter().chain(holes).collect())
        .collect())
}
