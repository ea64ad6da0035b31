//! Esri's `transform`: coordinates as steps on a grid.

use jsonmill_sdk::prelude::*;

use super::malformed;

#[derive(Clone, Copy)]
pub struct Grid {
    /// For x, y and z. The sign of y's says which way the rows count.
    scale: [f64; 3],
    translate: [f64; 3],
}

impl Grid {
    pub fn read(transform: Node) -> Result<Grid> {
        let axes = |name: &str, neutral: f64| {
            let number = |axis| transform.get(name)?.at(axis)?.as_f64();
            match (number(0), number(1)) {
                (Some(x), Some(y)) => Ok([x, y, number(2).unwrap_or(neutral)]),
                _ => Err(malformed(&format!("`transform` needs two numbers in `{name}`"))),
            }
        };
        let mut scale = axes("scale", 1.0)?;
        let translate = axes("translate", 0.0)?;
        // Servers pad the list with zeros where z is not quantized.
        if scale[2] == 0.0 {
            scale[2] = 1.0;
        }
        match transform.get("originPosition").and_then(Node::as_str).as_deref() {
            None | Some("upperLeft") => scale[1] = -scale[1],
            Some("lowerLeft" | "bottomLeft") => {}
            Some(other) => return Err(malformed(&format!("unknown `originPosition` `{other}`"))),
        }
        Ok(Grid { scale, translate })
    }

    pub fn counts_down(self) -> bool {
        self.scale[1] < 0.0
    }

    pub fn coordinate(self, axis: usize, steps: f64) -> Result<f64> {
        let coordinate = self.translate[axis] + steps * self.scale[axis];
        if coordinate.is_finite() { Ok(coordinate) } else { Err(malformed("a coordinate is out of range")) }
    }
}
