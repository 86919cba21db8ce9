use super::*;
use crate::testing::seeded;
use proptest::collection::vec;
use proptest::prelude::*;

const ADDRESSES: u64 = 1200;

/// The offset at each address.
fn offsets(space: &Space) -> Vec<Option<u64>> {
    (0..ADDRESSES).map(Address).map(|address| Some(space.find(address)?.offset_of(address).number())).collect()
}

fn change() -> impl Strategy<Value = (u64, u64, bool)> {
    (0..ADDRESSES - 200, prop_oneof![60 => 0..6u64, 1 => 0..200u64], prop::bool::weighted(0.9))
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_space_is_what_its_changes_make_of_a_table_and_leaves_its_copies_alone(changes in vec(change(), 400..700)) {
        let module = Fixture::new().map(mapping(1, 0, 1, "/app")).module;
        let mut space = Space::default();
        let mut table = vec![None; ADDRESSES as usize];
        let mut copies = Vec::new();
        for (version, (first, length, is_mapped)) in (1u32..).zip(changes) {
            let base = u64::from(version) << 16;
            let (start, end) = (Address(first), Address(first + length));
            let offset = ModuleOffset::from_number(base);
            let mapping = is_mapped.then(|| Mapping { start, end, offset, is_code: true, shared: None, module: module.clone() });
            space.replace(start, end, mapping, version);
            prop_assert_eq!(space.version == version, length > 0);
            for bytes in 0..length {
                table[(first + bytes) as usize] = is_mapped.then_some(base + bytes);
            }
            if version % 50 == 0 {
                copies.push((space.clone(), table.clone()));
            }
        }
        for (space, table) in copies {
            prop_assert_eq!(offsets(&space), table);
            let mappings: Vec<_> = space.mappings().collect();
            prop_assert!(mappings.iter().all(|mapping| mapping.start < mapping.end));
            prop_assert!(mappings.is_sorted_by(|a, b| a.end <= b.start));
        }
    }
}

#[test]
fn a_change_copies_little_of_a_large_space() {
    let module = Fixture::new().map(mapping(1, 0, 1, "/app")).module;
    let map = |space: &mut Space, page: u64| {
        let (start, end) = (Address(page << 12), Address((page + 1) << 12));
        let offset = ModuleOffset::from_number(page << 12);
        let mapping = Mapping { start, end, offset, is_code: true, shared: None, module: module.clone() };
        space.replace(start, end, Some(mapping), 1);
    };
    let mut space = Space::default();
    for page in 0..50_000 {
        map(&mut space, page * 7919 % 50_000 * 2);
    }
    let before = space.clone();
    map(&mut space, 40_001);
    assert!((1..120).contains(&space.items_apart_from(&before)), "{}", space.items_apart_from(&before));

    space.replace(Address(3 << 12), Address(99_997 << 12), None, 2);
    assert_eq!(Vec::from_iter(space.mappings().map(|mapping| mapping.start.0 >> 12)), [0, 2, 99_998]);
    space.replace(Address(0), Address(u64::MAX), None, 3);
    map(&mut space, 5);
    assert_eq!((space.mappings().count(), before.mappings().count()), (1, 50_000));
}
