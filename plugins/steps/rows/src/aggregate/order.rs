//! Puts groups in the order of their first rows, and leaves the sorting to all threads.

use super::groups::{GroupId, Groups};

/// About how many groups one thread sorts and writes at a time.
const PART_GROUPS: usize = 4096;
/// One group in so many helps to choose where the parts meet.
const SAMPLE_STEP: usize = 64;

#[derive(Clone, Copy)]
pub struct GroupPlace {
    position: u64,
    shard: u32,
    group: GroupId,
}

impl GroupPlace {
    pub fn within<'a>(&self, shards: &'a [Groups]) -> (&'a Groups, GroupId) {
        (&shards[self.shard as usize], self.group)
    }
}

/// Groups that all come after those of the part before.
pub struct OrderedPart(Vec<GroupPlace>);

impl OrderedPart {
    pub fn sorted(&self) -> Vec<GroupPlace> {
        let mut places = self.0.clone();
        places.sort_unstable_by_key(|place| place.position);
        places
    }
}

/// Divides the groups by ranges of their positions, which a sample of them chooses.
pub fn parts(shards: &[Groups]) -> Vec<OrderedPart> {
    let mut sample = Vec::new();
    for shard in shards {
        sample.extend(shard.ids().step_by(SAMPLE_STEP).map(|group| shard.position(group)));
    }
    sample.sort_unstable();
    let starts = Vec::from_iter(sample.into_iter().step_by(PART_GROUPS / SAMPLE_STEP).skip(1));
    // A quarter more room than the average, since the sample cuts the parts only roughly.
    let mut parts =
        Vec::from_iter((0..=starts.len()).map(|_| OrderedPart(Vec::with_capacity(PART_GROUPS / 4 * 5))));
    for (groups, shard) in shards.iter().zip(0..) {
        let mut part = 0usize;
        for group in groups.ids() {
            let position = groups.position(group);
            // A shard's groups are nearly in order, so most belong where the one before did.
            let is_past = starts.get(part).is_some_and(|&next| next <= position);
            if is_past || part.checked_sub(1).is_some_and(|before| position < starts[before]) {
                part = starts.partition_point(|&start| start <= position);
            }
            let OrderedPart(places) = &mut parts[part];
            places.push(GroupPlace { position, shard, group });
        }
    }
    parts
}

#[test]
fn sorted_parts_give_every_group_in_order() {
    const GROUPS: u64 = 20_011;
    let mut shards = vec![Groups::new(0); 3];
    for number in 0..GROUPS {
        let key = number.to_le_bytes();
        let position = number * 7919 % GROUPS;
        let seen = super::groups::Sighting { key: &key, spelling: &[], position, origin: Default::default() };
        shards[number as usize % 3].enter(number, seen);
    }
    let parts = parts(&shards);
    assert!(parts.len() > 3 && parts.iter().all(|OrderedPart(places)| places.len() < 2 * PART_GROUPS));
    let found = parts.iter().flat_map(OrderedPart::sorted).map(|place| place.within(&shards));
    assert!(found.map(|(shard, group)| shard.position(group)).eq(0..GROUPS));
}
