//! A table's driver, and the paths that start from its match.

use jsonmill_sdk::json::{Ending, Segment};
use jsonmill_sdk::prelude::*;

use crate::spec::{Spec, Table};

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
pub fn of(table: &Table, spec: &Spec) -> Result<Vec<Hop>> {
    let parent = |table: &&Table| {
        spec.table_definitions.iter().find(|other| Some(&other.table_name) == table.parent_table.as_ref())
    };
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
        hops.truncate(
            hops.iter().zip(path.segments()).take_while(|(hop, segment)| hop.segment == **segment).count(),
        );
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
        let (path, after_position) = match (Path::parse(&plain), plain.split_once("[@~]")) {
            (Ok(path), _) => (path, None),
            (Err(error), None) => return Err(refuse(&error.to_string())),
            (Err(_), Some((before, after))) => {
                let [before, after] = [before, &format!("@{after}")]
                    .map(|part| Path::parse(part).map_err(|error| refuse(&error.to_string())));
                (before?, Some(after?))
            }
        };
        let mut base = if path.is_relative() { driver } else { &[] };
        let mut climbs = carets;
        while let Some((_, above)) =
            base.split_last().filter(|(last, _)| climbs > 0 && !last.segment.descends())
        {
            (base, climbs) = (above, climbs - 1);
        }
        let binds = |(own, hop): &(&Segment, &Hop)| {
            **own == hop.segment || (own.is_wildcard() && hop.segment.narrows_wildcard())
        };
        let bound = path.segments().iter().zip(&driver[base.len()..]).take_while(binds).count();
        let bound = if carets > 0 { 0 } else { bound };
        let route = Route {
            shared: base.len() + bound,
            climbs,
            path: Path::new(path.segments()[bound..].to_vec(), path.ending()),
            after_position,
        };
        match (climbs, base.len(), &route.after_position) {
            (1.., 0, _) => Err(refuse("it leads out of the record")),
            (2.., 2.., _) => {
                Err(refuse("`^` can go only one level above a `..` that doesn't start the driver"))
            }
            (1.., _, Some(_)) => Err(refuse("`[@~]` can't follow a `^` that passes `..`")),
            (.., Some(_)) if driver.iter().all(|hop| hop.segment.is_singular()) => {
                Err(refuse("the driver has no `[*]` whose position `[@~]` could be"))
            }
            (.., Some(_)) if !route.path.is_singular() || route.path.ending() != Ending::Value => {
                Err(refuse("what stands before `[@~]` must be one value"))
            }
            _ => Ok(route),
        }
    }
}
