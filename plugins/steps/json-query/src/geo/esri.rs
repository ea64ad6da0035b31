//! Esri geometries as GeoJSON. Coordinates are copied as text, so they keep their digits, unless
//! they are quantized.

use jsonmill_sdk::prelude::*;

use super::grid::Grid;
use super::{Collection, rings};

/// The members of Esri geometries. One of the first [`MARKS`] says that an object is one.
pub const MEMBERS: [&str; 20] = [
    "x",
    "points",
    "paths",
    "rings",
    "xmin",
    "curvePaths",
    "curveRings",
    "y",
    "z",
    "m",
    "ymin",
    "xmax",
    "ymax",
    "zmin",
    "zmax",
    "mmin",
    "mmax",
    "hasZ",
    "hasM",
    "spatialReference",
];
pub const MARKS: usize = 7;

#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub x: f64,
    pub y: f64,
    z: Option<f64>,
    /// As the source spells x, y and z, unless they are computed.
    digits: Option<[Option<&'a str>; 3]>,
}

pub fn malformed(problem: &str) -> Error {
    Error::reject(Code::BAD_VALUE, format!("malformed Esri geometry: {problem}"))
}

impl<'a> Position<'a> {
    fn new(x: Option<Node<'a>>, y: Option<Node<'a>>, z: Option<Node<'a>>) -> Result<Self> {
        let z = z.filter(|z| !is_empty(*z));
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

    fn on(self, grid: Option<Grid>) -> Result<Self> {
        let Some(grid) = grid else { return Ok(self) };
        let z = self.z.map(|z| grid.coordinate(2, z)).transpose()?;
        Ok(Position { x: grid.coordinate(0, self.x)?, y: grid.coordinate(1, self.y)?, z, digits: None })
    }

    fn to_json(self) -> String {
        let spell = |number| Value::Number(number).text().unwrap_or_default().into_owned();
        match self.digits {
            Some(digits) => list(digits.into_iter().flatten().map(str::to_owned)),
            None => list([self.x, self.y].into_iter().chain(self.z).map(spell)),
        }
    }
}

/// On a grid, each position of a line counts from the one before it.
fn placed(mut line: Vec<Position<'_>>, grid: Option<Grid>) -> Result<Vec<Position<'_>>> {
    if grid.is_some() {
        let mut x = 0.0;
        let mut y = 0.0;
        for position in &mut line {
            (x, y) = (x + position.x, y + position.y);
            *position = Position { x, y, ..*position }.on(grid)?;
        }
    }
    Ok(line)
}

fn is_empty(coordinate: Node) -> bool {
    matches!(coordinate.source(), "null" | "\"NaN\"")
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(","))
}

fn line(positions: &[Position]) -> String {
    list(positions.iter().map(|position| position.to_json()))
}

fn geometry(kind: &str, coordinates: &str) -> Option<String> {
    Some(format!(r#"{{"type":"{kind}","coordinates":{coordinates}}}"#))
}

fn one_or_many(kind: &str, parts: Vec<String>) -> Option<String> {
    match &parts[..] {
        [] => None,
        [only] => geometry(kind, only),
        _ => geometry(&format!("Multi{kind}"), &list(parts)),
    }
}

fn each<'a, T>(array: Node<'a>, read: impl Fn(Node<'a>) -> Result<T>) -> Result<Vec<T>> {
    if array.kind() == Kind::Array {
        array.children().map(read).collect()
    } else {
        Err(malformed("expected an array"))
    }
}

/// `None` for an empty shape, and with a warning for a curve.
pub fn to_geojson<'a>(shape: Node<'a>, within: Collection, out: &mut Output) -> Result<Option<String>> {
    let member = |name| shape.get(name).filter(|value| !is_empty(*value));
    let flag = |name, inherited| member(name).and_then(Node::as_bool).unwrap_or(inherited);
    let third_is_m = flag("hasM", within.has_m) && !flag("hasZ", within.has_z);
    let position =
        |array: Node<'a>| Position::new(array.at(0), array.at(1), array.at(2).filter(|_| !third_is_m));
    let grid = within.grid;
    let positions = |array| placed(each(array, position)?, grid);
    let lines = |array| {
        each(array, positions).map(|lines| Vec::from_iter(lines.into_iter().filter(|line| !line.is_empty())))
    };
    if member("curvePaths").or(member("curveRings")).is_some() {
        out.warn("a geometry has curves, which GeoJSON can't hold, and is null");
        Ok(None)
    } else if let Some(x) = member("x") {
        Ok(geometry("Point", &Position::new(Some(x), member("y"), member("z"))?.on(grid)?.to_json()))
    } else if let Some(points) = member("points") {
        let points = positions(points)?;
        Ok(geometry("MultiPoint", &line(&points)).filter(|_| !points.is_empty()))
    } else if let Some(paths) = member("paths") {
        let paths = lines(paths)?;
        if paths.iter().any(|path| path.len() < 2) {
            return Err(malformed("a path has only one point"));
        }
        Ok(one_or_many("LineString", paths.iter().map(|path| line(path)).collect()))
    } else if let Some(rings) = member("rings") {
        let polygons = rings::to_polygons(lines(rings)?)?;
        Ok(one_or_many(
            "Polygon",
            polygons.iter().map(|rings| list(rings.iter().map(|ring| line(ring)))).collect(),
        ))
    } else if member("xmin").is_some() {
        // A grid whose rows count downwards turns the envelope over.
        let [low, high] =
            if grid.is_some_and(Grid::counts_down) { ["ymax", "ymin"] } else { ["ymin", "ymax"] };
        let corners = [("xmin", low), ("xmax", low), ("xmax", high), ("xmin", high), ("xmin", low)];
        let ring = corners
            .iter()
            .map(|(x, y)| Position::new(member(x), member(y), None)?.on(grid))
            .collect::<Result<Vec<_>>>()?;
        Ok(geometry("Polygon", &list([line(&ring)])))
    } else if shape.children().all(|member| member.name().is_some_and(|name| MEMBERS.contains(&&*name))) {
        Ok(None)
    } else {
        Err(malformed("it has none of `x`, `points`, `paths`, `rings` and `xmin`"))
    }
}
