use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zip::CompressionMethod::{self, Deflated, Stored};

use crate::tensor::tests::{contents, npz, refused};

fn text(text: &str) -> Vec<u8> {
    [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

fn long(number: i64) -> Vec<u8> {
    [&[0x8a, 8][..], &number.to_le_bytes()].concat()
}

/// A view of the storage that holds the bytes 0 to 11.
fn view(offset: i64, shape: &[i64], strides: &[i64]) -> Vec<u8> {
    let tuple = |all: &[i64]| {
        [b"(".into(), all.iter().flat_map(|&n| long(n)).collect(), vec![b't']].concat()
    };
    [
        &b"ctorch._utils\n_rebuild_tensor_v2\n(("[..],
        &text("storage"),
        b"ctorch\nByteStorage\n",
        &text("0"),
        &text("cpu"),
        b"K\x0ctQ",
        &long(offset),
        &tuple(shape),
        &tuple(strides),
        b"\x89}tR",
    ]
    .concat()
}

fn saved_with(method: CompressionMethod, body: &[u8]) -> Vec<u8> {
    let (pickle, storage) = ([b"\x80\x02", body, b"."].concat(), Vec::from_iter(0..12));
    npz(method, &[("a/data.pkl", &pickle), ("a/data/0", &storage)])
}

fn saved(body: &[u8]) -> Vec<u8> {
    saved_with(Stored, body)
}

#[test]
fn views_of_one_storage_are_read_through_their_strides() {
    for (view, expected) in [
        (view(2, &[2, 2], &[2, 1]), vec![2.0, 3.0, 4.0, 5.0]),
        (view(1, &[2, 3], &[1, 4]), vec![1.0, 5.0, 9.0, 2.0, 6.0, 10.0]),
        (view(7, &[2, 2], &[0, 3]), vec![7.0, 10.0, 7.0, 10.0]),
        (view(11, &[], &[]), vec![11.0]),
        (view(99, &[0, 3], &[1, 1]), vec![]),
    ] {
        for method in [Stored, Deflated] {
            assert_eq!(contents(&saved_with(method, &view), 3).unwrap()[0].3, expected);
        }
    }
}

#[test]
fn plain_values_attributes_and_odd_keys_are_all_read() {
    use crate::tensor::Element::{F32, F64, I64, U8, U64};
    let float = |value: f64| [&b"G"[..], &value.to_be_bytes()].concat();
    let items = [
        [b"K\0", &text("k")[..], b"\x86", &view(5, &[], &[])].concat(),
        [text("loss"), float(0.5), text("rate"), float(0.1)].concat(),
        [&text("ids")[..], b"](K\x01K\x02e", &text("word"), &text("hi")].concat(),
        [&text("seed")[..], b"\x8a\x09", &[0xff; 8], b"\0"].concat(),
        [text("elapsed"), float(2.0), text("device"), text("cuda")].concat(),
    ];
    let attributes = [text("hidden"), view(6, &[], &[]), text("_metadata"), long(1)].concat();
    let body = [b"ccollections\nOrderedDict\n)R(", &items.concat()[..], b"u}(", &attributes, b"ub"];
    let found = contents(&saved(&body.concat()), 3).unwrap();
    let found: Vec<_> = found.iter().map(|it| (&*it.0, it.2, &*it.3)).collect();
    let expected: [(_, _, &[f64]); 7] = [
        ("0.k", U8, &[5.0]),
        ("loss", F32, &[0.5]),
        ("rate", F64, &[0.1]),
        ("ids", I64, &[1.0, 2.0]),
        ("word", U8, &[104.0, 105.0]),
        ("seed", U64, &[u64::MAX as f64]),
        ("hidden", U8, &[6.0]),
    ];
    assert_eq!(found, expected);
    refused(&saved(&[b"}(K\x01K\x01", &text("1")[..], b"K\x02u"].concat()), "1 appears twice");
    refused(&saved(b"}}K\x01s"), "has no name");
    refused(&saved(b"K\x01.K\x02"), "follow its pickle");
}

#[test]
fn a_view_outside_its_storage_is_refused() {
    refused(&saved(&view(9, &[4], &[1])), "past the end of its storage");
    refused(&saved(&view(0, &[2, 2], &[11, 1])), "past the end of its storage");
    refused(&saved(&view(i64::MAX, &[9], &[i64::MAX])), "too large");
    refused(&saved(&view(3, &[2], &[-1])), "not described");
    refused(&saved(&view(0, &[1 << 40, 1 << 40], &[0, 0])), "repeat its storages");
}

#[test]
fn a_pickle_is_never_run_and_cannot_ask_for_endless_work() {
    refused(&saved(&[b"cbuiltins\nprint\n", &text("hello")[..], b"\x85R"].concat()), "never run");
    refused(&saved(b"]q\x00h\x00a"), "nests past");
    refused(&saved(&[&b"N"[..], &[0x85; 100_000]].concat()), "nests past");
    refused(&saved(&[&b"K\x01"[..], &b"2\x86".repeat(50)].concat()), "past the limit");
    refused(&saved(b"\x8e\xff\xff\xff\xff\xff\xff\xff\x7f"), "cut short");
    refused(&saved(b"h\x07"), "damaged");
}

#[test]
fn a_damaged_storage_is_refused() {
    let mut bytes = saved(&view(0, &[2], &[1]));
    let storage = bytes.windows(4).position(|bytes| bytes == [8, 9, 10, 11]).unwrap();
    bytes[storage] = 0;
    refused(&bytes, "checksum");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_pickle_is_refused_or_read_to_the_length_described(
        at: prop::sample::Index,
        byte: u8,
    ) {
        let mut body = [b"}(", &text("w")[..], &view(1, &[2, 3], &[1, 4]), b"u"].concat();
        *at.get_mut(&mut body) = byte;
        for (_, shape, _, values) in contents(&saved(&body), 4).unwrap_or_default() {
            prop_assert_eq!(values.len() as u64, shape.iter().product::<u64>());
        }
    }
}
