//! A table's driver, and the paths that start from its match.

use jsonmill_sdk::json::{Ending, Segment};
use jsonmill_sdk::prelude::*;

use crate::spec::{Spec, TableDefinition};

/// One segment of a driver.
#[derive(Clone, PartialEq)]
pub struct Hop {
    pub segment: Segment,
    /// It takes a value that is neither array nor null as an array of one.
    pub is_lenient: bool,
}

impl From<&Segment> for Hop {
    fn from(segment: &Segment) -> Hop {
        Hop { segment: segment.clone(), is_lenient: false }
    }
}

pub fn segments(hops: &[Hop]) -> Vec<Segment> {
    hops.iter().map(|hop| hop.segment.clone()).collect()
}

/// As far as a table's driver is its parent's too, it goes the parent's way, so that each row has its parent row.
pub fn of(table: &TableDefinition, spec: &Spec) -> Result<Vec<Hop>> {
    let parent = |table: &&TableDefinition| {
        spec.table_definitions.iter().find(|other| Some(&other.table_name) == table.parent_table.as_ref())
    };
    // The parents may form a circle, which is refused elsewhere.
    let lineage =
        Vec::from_iter(std::iter::successors(Some(table), parent).take(spec.table_definitions.len()));
    let mut hops: Vec<Hop> = Vec::new();
    for table in lineage.into_iter().rev() {
        let text = &table.table_driver_specification;
        let path = parse_path(text).map_err(|error| table.place.mark(error))?;
        if path.ending() != Ending::Value {
            return Err(table
                .place
                .mark(Error::fail("a driver can't end in `~` or `.length()`").about(text)));
        }
        let shared =
            hops.iter().zip(path.segments()).take_while(|(hop, segment)| hop.segment == **segment).count();
        hops.truncate(shared);
        let own = |segment: &Segment| Hop {
            segment: segment.clone(),
            is_lenient: table.one_or_many && segment.narrows_wildcard(),
        };
        hops.extend(path.segments()[hops.len()..].iter().map(own));
    }
    Ok(hops)
}

/// A field's path, taken apart.
pub struct Route {
    /// How many of the driver's hops it shares, and so takes at their current match.
    pub shared: usize,
    /// Levels to go up from there, where the driver doesn't say how it came down.
    pub climbs: usize,
    /// The rest, up to any `[@~]`.
    pub path: Path,
    /// What follows `[@~]`.
    pub after_position: Option<Path>,
}

impl Route {
    pub fn parse(text: &str, driver: &[Hop]) -> Result<Route> {
        let whole = text.trim();
        let refuse = |problem: &str| Error::fail(format!("invalid path `{text}`: {problem}")).about(text);
        let carets =
            whole.strip_prefix('@').map_or(0, |rest| rest.len() - rest.trim_start_matches('^').len());
        let plain = if carets > 0 { format!("@{}", &whole[1 + carets..]) } else { whole.to_owned() };
        let (path, after_position) = match Path::parse(&plain) {
            Ok(path) => (path, None),
            // `[@~]` is no JSONPath, so the parts around it are read apart.
            Err(error) => {
                let Some((before, after)) = plain.split_once("[@~]") else {
                    return Err(refuse(&error.to_string()));
                };
                let parse = |part: &str| Path::parse(part).map_err(|error| refuse(&error.to_string()));
                (parse(before)?, Some(parse(&format!("@{after}"))?))
            }
        };
        let mut base = if path.is_relative() { driver } else { &[] };
        let mut climbs = carets;
        // Each `^` takes one hop off the driver, unless that is a `..`, which may have come down any number of levels.
        while climbs > 0
            && let Some((last, above)) = base.split_last()
            && !last.segment.descends()
        {
            base = above;
            climbs -= 1;
        }
        let binds = |(own, hop): &(&Segment, &Hop)| {
            **own == hop.segment || (own.is_wildcard() && hop.segment.narrows_wildcard())
        };
        let bound = path.segments().iter().zip(&driver[base.len()..]).take_while(binds).count();
        // After a `^` the path means all that it spells, and not the current match again.
        let bound = if carets > 0 { 0 } else { bound };
        let route = Route {
            shared: base.len() + bound,
            climbs,
            path: Path::new(path.segments()[bound..].to_vec(), path.ending()),
            after_position,
        };
        if climbs > 0 && base.is_empty() {
            return Err(refuse("it leads out of the record"));
        }
        if climbs > 1 && base.len() > 1 {
            return Err(refuse("`^` can go only one level above a `..` that doesn't start the driver"));
        }
        if route.after_position.is_some() {
            if climbs > 0 {
                return Err(refuse("`[@~]` can't follow a `^` that passes `..`"));
            }
            if driver.iter().all(|hop| hop.segment.is_singular()) {
                return Err(refuse("the driver has no `[*]` whose position `[@~]` could be"));
            }
            if !route.path.is_singular() || route.path.ending() != Ending::Value {
                return Err(refuse("what stands before `[@~]` must be one value"));
            }
        }
        Ok(route)
    }
}
