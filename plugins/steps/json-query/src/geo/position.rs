//! The positions of an Esri geometry, from its numbers to GeoJSON's.

use jsonmill_sdk::prelude::*;

use super::grid::Grid;
use super::malformed;

#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub x: f64,
    pub y: f64,
    z: Option<f64>,
    /// As the source spells x, y and z, unless they are computed.
    digits: Option<[Option<&'a str>; 3]>,
}

impl<'a> Position<'a> {
    pub fn new(x: Option<Node<'a>>, y: Option<Node<'a>>, z: Option<Node<'a>>) -> Result<Self> {
        let z = z.filter(|z| !is_absent(*z));
        let number = |value: Option<Node>| value.and_then(Node::as_f64);
        match (number(x), number(y)) {
            (Some(east), Some(north)) if z.is_none() || number(z).is_some() => Ok(Position {
                x: east,
                y: north,
                z: number(z),
                digits: Some([x, y, z].map(|value| value.map(Node::source))),
            }),
            _ => Err(malformed("a coordinate is missing or no number")),
        }
    }

    /// Takes its numbers for steps on the grid, if there is one.
    pub fn on(self, grid: Option<Grid>) -> Result<Self> {
        let Some(grid) = grid else { return Ok(self) };
        let z = self.z.map(|z| grid.coordinate(2, z)).transpose()?;
        Ok(Position { x: grid.coordinate(0, self.x)?, y: grid.coordinate(1, self.y)?, z, digits: None })
    }

    pub fn to_json(self) -> String {
        let spell = |number| Value::Number(number).text().unwrap_or_default().into_owned();
        match self.digits {
            Some(digits) => json_array(digits.into_iter().flatten().map(str::to_owned)),
            None => json_array([self.x, self.y].into_iter().chain(self.z).map(spell)),
        }
    }
}

/// On a grid, each position of a line counts from the one before it.
pub fn placed_on_grid(mut line: Vec<Position<'_>>, grid: Option<Grid>) -> Result<Vec<Position<'_>>> {
    if grid.is_some() {
        let mut x = 0.0;
        let mut y = 0.0;
        for position in &mut line {
            x += position.x;
            y += position.y;
            *position = Position { x, y, ..*position }.on(grid)?;
        }
    }
    Ok(line)
}

/// Esri writes either for a coordinate that it lacks.
pub fn is_absent(coordinate: Node) -> bool {
    matches!(coordinate.source(), "null" | "\"NaN\"")
}

pub fn json_array(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(","))
}
