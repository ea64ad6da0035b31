//! Esri geometries as GeoJSON. Coordinates are copied as text, so they keep their digits, unless
//! they are quantized.

use jsonmill_sdk::prelude::*;

use super::grid::Grid;
use super::position::{Position, is_absent, json_array, placed_on_grid};
use super::{Collection, malformed, rings};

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

fn line(positions: &[Position]) -> String {
    json_array(positions.iter().map(|position| position.to_json()))
}

fn geometry(kind: &str, coordinates: &str) -> Option<String> {
    Some(format!(r#"{{"type":"{kind}","coordinates":{coordinates}}}"#))
}

fn one_or_many(kind: &str, parts: Vec<String>) -> Option<String> {
    match &parts[..] {
        [] => None,
        [only] => geometry(kind, only),
        _ => geometry(&format!("Multi{kind}"), &json_array(parts)),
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
    let member = |name| shape.get(name).filter(|value| !is_absent(*value));
    let flag = |name, inherited| member(name).and_then(Node::as_bool).unwrap_or(inherited);
    let third_is_m = flag("hasM", within.has_m) && !flag("hasZ", within.has_z);
    // GeoJSON has no place for a measure, and would take it for a height.
    let position = |array: Node<'a>| {
        let z = if third_is_m { None } else { array.at(2) };
        Position::new(array.at(0), array.at(1), z)
    };
    let grid = within.grid;
    let positions = |array| placed_on_grid(each(array, position)?, grid);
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
        Ok(if points.is_empty() { None } else { geometry("MultiPoint", &line(&points)) })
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
            polygons.iter().map(|rings| json_array(rings.iter().map(|ring| line(ring)))).collect(),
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
        Ok(geometry("Polygon", &json_array([line(&ring)])))
    } else if shape.children().all(|member| member.name().is_some_and(|name| MEMBERS.contains(&&*name))) {
        // An empty shape, such as `{"x": null}`.
        Ok(None)
    } else {
        Err(malformed("it has none of `x`, `points`, `paths`, `rings` and `xmin`"))
    }
}
