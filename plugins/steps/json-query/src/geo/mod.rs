//! Recognises GeoJSON and EsriJSON features, collections and geometries.

mod boxes;
mod esri;
mod grid;
mod position;
mod rings;
mod shape;

use std::borrow::Cow;

use grid::Grid;
use jsonmill_sdk::prelude::*;

use crate::options::Format;

#[derive(Clone)]
pub struct FeatureReader {
    pub format: Format,
    pub allow_projected: bool,
}

/// What a collection says for all its features.
#[derive(Clone, Copy, Default)]
pub struct Collection {
    has_z: bool,
    has_m: bool,
    grid: Option<Grid>,
}

pub struct Feature<'a> {
    /// GeoJSON, compact.
    pub geometry: Option<Cow<'a, str>>,
    pub id: Option<Node<'a>>,
    pub properties: Option<Node<'a>>,
    /// The members that the format defines.
    pub defined: &'static [&'static str],
}

fn malformed(problem: &str) -> Error {
    Error::reject(Code::BAD_VALUE, format!("malformed Esri geometry: {problem}"))
}

/// `None` also if it is null, or too large to be the flag or name that is looked for.
fn member_in_memory<'a>(object: Document<'a>, name: &str) -> Result<Option<Node<'a>>> {
    Ok(object.get(name)?.and_then(Document::in_memory).filter(|value| value.kind() != Kind::Null))
}

/// A member that decides what the coordinates mean: it is loaded_member even from a document larger than memory.
fn loaded_member<'a>(object: Document<'a>, name: &str) -> Result<Option<Node<'a>>> {
    object.get(name)?.filter(|value| value.kind() != Kind::Null).map(Document::node).transpose()
}

fn object_member<'a>(feature: Node<'a>, name: &str) -> Result<Option<Node<'a>>> {
    match feature.get(name).filter(|value| value.kind() != Kind::Null) {
        Some(value) if value.kind() != Kind::Object => {
            Err(Error::reject(Code::BAD_STRUCTURE, format!("`{name}` must be an object or null")))
        }
        found => Ok(found),
    }
}

fn geojson_type(object: Document<'_>) -> Result<Cow<'_, str>> {
    Ok(member_in_memory(object, "type")?.and_then(Node::as_str).unwrap_or_default())
}

impl FeatureReader {
    /// The array of features, if `found` is a collection.
    pub fn collection<'a>(
        &self,
        found: Document<'a>,
        out: &mut Output,
    ) -> Result<Option<(Document<'a>, Collection)>> {
        if self.format == Format::GeoJson && geojson_type(found)? != "FeatureCollection" {
            return Ok(None);
        }
        let Some(features) = found.get("features")?.filter(|features| features.kind() == Kind::Array) else {
            return Ok(None);
        };
        self.check_reference(found)?;
        let flag =
            |name| Ok::<_, Error>(member_in_memory(found, name)?.and_then(Node::as_bool) == Some(true));
        // ArcGIS puts it under `properties` when it writes GeoJSON.
        let in_properties = match found.get("properties")? {
            Some(properties) => {
                member_in_memory(properties, "exceededTransferLimit")?.and_then(Node::as_bool)
            }
            None => None,
        };
        if flag("exceededTransferLimit")? || in_properties == Some(true) {
            out.warn("the server set `exceededTransferLimit`: more features exist than this page holds");
        }
        let grid = match loaded_member(found, "transform")? {
            Some(transform) if self.format == Format::EsriJson => Some(Grid::read(transform)?),
            _ => None,
        };
        Ok(Some((features, Collection { has_z: flag("hasZ")?, has_m: flag("hasM")?, grid })))
    }

    /// `None`, with a warning, if `found` is neither a feature nor a geometry.
    pub fn feature<'a>(
        &self,
        found: Document<'a>,
        within: Collection,
        out: &mut Output,
    ) -> Result<Option<Feature<'a>>> {
        let is_esri = self.format == Format::EsriJson;
        let feature =
            if is_esri { self.esri_feature(found, within, out)? } else { self.geojson_feature(found)? };
        if feature.is_none() {
            let name = if is_esri { "EsriJSON" } else { "GeoJSON" };
            out.warn(&format!(
                "a match is no {name} feature, collection or geometry, and goes on as plain JSON"
            ));
        }
        Ok(feature)
    }

    fn geojson_feature<'a>(&self, found: Document<'a>) -> Result<Option<Feature<'a>>> {
        let feature = if geojson_type(found)? == "Feature" {
            let feature = found.node()?;
            let geometry = object_member(feature, "geometry")?;
            if let Some(geometry) = geometry {
                shape::check(geometry)?;
                self.check_reference(geometry.into())?;
            }
            let id = feature.get("id");
            let properties = object_member(feature, "properties")?;
            let defined = &["type", "id", "geometry", "properties", "bbox"];
            Feature { geometry: geometry.map(Node::compact), id, properties, defined }
        } else if shape::is_geometry_type(&geojson_type(found)?) {
            shape::check(found.node()?)?;
            let defined = &["type", "coordinates", "geometries", "bbox"];
            Feature { geometry: Some(found.node()?.compact()), id: None, properties: None, defined }
        } else {
            return Ok(None);
        };
        self.check_reference(found)?;
        Ok(Some(feature))
    }

    fn esri_feature<'a>(
        &self,
        found: Document<'a>,
        within: Collection,
        out: &mut Output,
    ) -> Result<Option<Feature<'a>>> {
        let has_any = |names: &[&str]| {
            names.iter().try_fold(false, |any, name| Ok::<_, Error>(any || found.get(name)?.is_some()))
        };
        let shape;
        let mut properties = None;
        let defined: &[&str] = if has_any(&["attributes", "geometry"])? {
            shape = object_member(found.node()?, "geometry")?;
            properties = object_member(found.node()?, "attributes")?;
            &["attributes", "geometry"]
        } else if has_any(&esri::MEMBERS[..esri::MARKS])? {
            // A bare geometry, which is a feature without attributes.
            shape = Some(found.node()?);
            &esri::MEMBERS
        } else {
            return Ok(None);
        };
        let mut geometry = None;
        if let Some(shape) = shape {
            self.check_reference(shape.into())?;
            geometry = esri::to_geojson(shape, within, out)?.map(Cow::Owned);
        }
        let named = |id: &str| {
            let members = properties?.children();
            members.filter(|member| member.name().is_some_and(|name| name.eq_ignore_ascii_case(id))).last()
        };
        let id = ["OBJECTID", "FID"].into_iter().filter_map(named).find(|id| id.kind() != Kind::Null);
        Ok(Some(Feature { geometry, id, properties, defined }))
    }

    /// Refuses Esri's `spatialReference`, or the `crs` of GeoJSON before RFC 7946, unless it is WGS 84.
    fn check_reference(&self, owner: Document) -> Result<()> {
        let is_esri = self.format == Format::EsriJson;
        let stated = loaded_member(owner, if is_esri { "spatialReference" } else { "crs" })?;
        let Some(reference) = stated else { return Ok(()) };
        if self.allow_projected {
            return Ok(());
        }
        let names = if !reference.kind().is_container() {
            vec![Some(reference)]
        } else if is_esri {
            ["wkid", "latestWkid", "wkt", "wkt2"].map(|name| reference.get(name)).into()
        } else {
            ["name", "code", "href"].map(|name| reference.get("properties")?.get(name)).into()
        };
        let names: Vec<_> = names.into_iter().flatten().filter(|name| name.kind() != Kind::Null).collect();
        match names.first() {
            Some(name) if !names.iter().any(is_wgs84) => {
                let message = format!(
                    "the spatial reference is {}, not 4326, and nothing is reprojected; `allow_projected = true` keeps the coordinates",
                    name.source()
                );
                Err(Error::reject(Code::BAD_VALUE, message))
            }
            _ => Ok(()),
        }
    }
}

/// By its code, by a URN or URL that ends in that, or by the start of its well-known text.
fn is_wgs84(name: &Node) -> bool {
    const WELL_KNOWN_TEXTS: [&str; 3] = ["GEOGCRS[\"WGS 84", "GEODCRS[\"WGS 84", "GEOGCRS[\"GCS_WGS_1984\""];
    let text = name.as_str().unwrap_or(name.source().into());
    matches!(text.rsplit([':', '/']).next(), Some("4326" | "CRS84"))
        || WELL_KNOWN_TEXTS.iter().any(|start| text.starts_with(start))
}
