//! Checks that a GeoJSON geometry's coordinates nest as its type says.

use jsonmill_sdk::prelude::*;

/// How many arrays stand around each position, by type.
const DEPTHS: [(&str, usize); 6] = [
    ("Point", 0),
    ("MultiPoint", 1),
    ("LineString", 1),
    ("MultiLineString", 2),
    ("Polygon", 2),
    ("MultiPolygon", 3),
];
const COLLECTION: &str = "GeometryCollection";

pub fn is_geometry_type(name: &str) -> bool {
    name == COLLECTION || DEPTHS.iter().any(|(known, _)| *known == name)
}

/// Whether the value is positions, with `depth` arrays around each.
fn nests(value: Node, depth: usize) -> bool {
    if value.kind() != Kind::Array {
        return false;
    }
    let mut inside = value.children();
    if depth > 0 {
        return inside.all(|inner| nests(inner, depth - 1));
    }
    inside.len() >= 2 && inside.enumerate().all(|(axis, one)| is_coordinate(axis, one))
}

/// Writers leave null for a height or a measure that they lack.
fn is_coordinate(axis: usize, value: Node) -> bool {
    value.kind() == Kind::Number || (axis >= 2 && value.kind() == Kind::Null)
}

pub fn check(geometry: Node) -> Result<()> {
    let mut pending = vec![geometry];
    while let Some(geometry) = pending.pop() {
        let name = geometry.get("type").and_then(Node::as_str).unwrap_or_default();
        let array = |member| geometry.get(member).filter(|value| value.kind() == Kind::Array);
        let problem = match DEPTHS.iter().find(|(known, _)| *known == name) {
            Some(&(_, depth)) => match array("coordinates") {
                // RFC 7946 lets an empty array stand for an empty shape.
                Some(all) if all.children().len() == 0 || nests(all, depth) => continue,
                _ => format!(
                    "the `coordinates` of a {name} must look like {}x, y{}",
                    "[".repeat(depth + 1),
                    "]".repeat(depth + 1)
                ),
            },
            None if name != COLLECTION => "`geometry` has no GeoJSON geometry type".to_owned(),
            None => match array("geometries") {
                Some(all) => {
                    pending.extend(all.children());
                    continue;
                }
                None => format!("a {COLLECTION} needs an array of `geometries`"),
            },
        };
        return Err(Error::reject(Code::BAD_VALUE, problem));
    }
    Ok(())
}
