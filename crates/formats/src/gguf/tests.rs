use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn tensor(name: &str, known: TensorType, dimensions: &[u64]) -> NewTensor {
    let bytes = known.bytes_of(dimensions.iter().product::<u64>() as usize);
    let data = (0..bytes).map(|at| (at * 7 + name.len()) as u8).collect();
    let stored = StoredType::Known(known);
    NewTensor { name: name.into(), dimensions: dimensions.into(), stored, data }
}

fn encoded(writer: Writer, tensors: &[NewTensor]) -> Vec<u8> {
    let mut bytes = Vec::new();
    writer.write(&mut bytes, tensors).unwrap();
    bytes
}

fn opened<R>(bytes: &[u8], then: impl FnOnce(Result<Model>) -> R) -> R {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.gguf");
    fs::write(&path, bytes).unwrap();
    then(Model::open(&path))
}

#[track_caller]
fn refused(bytes: &[u8], cause: &str) {
    let message = opened(bytes, |model| format!("{:#}", model.unwrap_err()));
    assert!(message.contains("model.gguf") && message.contains(cause), "{message}");
}

fn text(words: &str) -> Vec<u8> {
    [&(words.len() as u64).to_le_bytes(), words.as_bytes()].concat()
}

fn key(name: &str, kind: u32, value: &[u8]) -> Vec<u8> {
    [&text(name), &kind.to_le_bytes()[..], value].concat()
}

fn array(kind: u32, count: u64, items: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &count.to_le_bytes(), items].concat()
}

fn info(name: &str, dimensions: &[u64], id: u32, offset: u64) -> Vec<u8> {
    let rank = (dimensions.len() as u32).to_le_bytes();
    let sizes: Vec<u8> = dimensions.iter().flat_map(|size| size.to_le_bytes()).collect();
    [&text(name), &rank[..], &sizes, &id.to_le_bytes(), &offset.to_le_bytes()].concat()
}

/// A file that the writer would refuse to make, with 256 bytes after its header.
fn by_hand(tensors: u64, keys: u64, body: &[Vec<u8>]) -> Vec<u8> {
    let counts = [tensors.to_le_bytes(), keys.to_le_bytes()].concat();
    [&b"GGUF\x03\0\0\0"[..], &counts, &body.concat(), &[0; 256]].concat()
}

#[test]
fn damaged_headers_are_refused_with_the_cause() {
    refused(b"", "empty");
    refused(b"version https://git-lfs.github.com/spec/v1", "Git LFS");
    refused(b"\x93NUMPY", "not a GGUF file");
    refused(b"GGUF\0\0\0\x03", "big-endian");
    refused(b"GGUF\x04\0\0\0", "version 4");
    refused(&by_hand(u64::MAX, 0, &[]), "claims 18446744073709551615 tensors");
    refused(&by_hand(0, 1000, &[]), "claims 1000 keys");
    refused(&by_hand(0, 1, &[u64::MAX.to_le_bytes().into()]), "over 65535");
    refused(&by_hand(0, 1, &[key("k", 8, &(1u64 << 62).to_le_bytes())]), "cut short");
    refused(&by_hand(0, 1, &[key("k", 9, &array(10, 1 << 61, &[]))]), "cut short");
    refused(&by_hand(0, 1, &[key("k", 9, &array(9, 1, &[]).repeat(20))]), "nest");
    refused(&by_hand(0, 1, &[key("k", 13, &[])]), "13 is no type");
    refused(&by_hand(0, 2, &[key("k", 0, &[1]), key("k", 0, &[1])]), "twice");
    for alignment in [0u32, 12] {
        let entry = key("general.alignment", 4, &alignment.to_le_bytes());
        refused(&by_hand(0, 1, &[entry]), "not a legal general.alignment");
    }
}

#[test]
fn impossible_tensors_are_refused_with_the_cause() {
    let one = |dimensions: &[u64], id, offset| by_hand(1, 0, &[info("t", dimensions, id, offset)]);
    refused(&one(&[4, 1_073_741_823, 1_073_741_825, 1], 0, 0), "overflow");
    refused(&one(&[0, 1 << 40, 1 << 40], 0, 0), "overflow");
    refused(&one(&[1; 33], 0, 0), "33 dimensions");
    refused(&one(&[1 << 30], 0, 0), "past the end");
    refused(&one(&[1], 0, u64::MAX - 31), "past the end");
    refused(&one(&[1], 999, 1 << 20), "past the end");
    refused(&one(&[1], 0, 4), "not aligned");
    refused(&by_hand(2, 0, &[info("t", &[1], 0, 0), info("t", &[1], 0, 32)]), "twice");
    refused(&by_hand(2, 0, &[info("a", &[9], 0, 0), info("b", &[1], 0, 32)]), "overlap");
}

#[test]
fn metadata_of_every_kind_is_passed_over() {
    let widths = [(0, 1), (1, 1), (2, 2), (3, 2), (4, 4), (5, 4), (6, 4), (7, 1), (10, 8), (12, 8)];
    let mut body: Vec<_> = widths
        .iter()
        .map(|&(kind, width)| key(&format!("k{kind}"), kind, &vec![9; width]))
        .collect();
    body.push(key("tokens", 9, &array(8, 20_000, &text("token").repeat(20_000))));
    body.push(key("nested", 9, &array(9, 2, &array(2, 1, &[1, 2]).repeat(2))));
    let keys = body.len() as u64;
    body.push(info("t", &[3, 2], 0, 0));
    opened(&by_hand(1, keys, &body), |model| {
        assert_eq!(model.unwrap().tensor("t").unwrap().shape(), [2, 3]);
    });
}

#[test]
fn an_odd_shape_costs_at_most_its_own_tensor() {
    let infos = [info("ragged", &[33], 2, 0), info("deep", &[2, 1, 1, 1, 3], 0, 32)];
    opened(&by_hand(2, 0, &infos), |model| {
        let model = model.unwrap();
        let deep = model.tensor("deep").unwrap();
        assert_eq!((deep.shape(), model.read(deep).unwrap().len()), (vec![3, 1, 1, 1, 2], 24));
        let error = model.read(model.tensor("ragged").unwrap()).unwrap_err();
        assert!(error.to_string().contains("not whole Q4_0 blocks"), "{error}");
    });
}

#[test]
fn an_unknown_type_costs_only_its_own_tensor() {
    let odd = NewTensor { stored: StoredType::Unknown(77), ..tensor("odd", TensorType::I8, &[5]) };
    let plain = tensor("plain", TensorType::Q4_0, &[32, 2]);
    opened(&encoded(Writer::default(), &[odd, plain.clone()]), |model| {
        let model = model.unwrap();
        assert_eq!(model.read(model.tensor("plain").unwrap()).unwrap(), plain.data);
        let error = model.read(model.tensor("odd").unwrap()).unwrap_err();
        assert!(error.to_string().contains("unknown type 77"), "{error}");
        assert!(model.read_at(model.tensor("plain").unwrap(), 30, &mut [0; 7]).is_err());
    });
}

#[test]
fn any_shard_opens_the_whole_model_and_a_wrong_set_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = |shard: u16| folder.path().join(format!("m-{:05}-of-00003.gguf", shard + 1));
    let write = |at: u16, shard: u16, tensors: &[NewTensor]| {
        let split = Some(Split { shard, shards: 3, tensors_in_all_shards: 2 });
        fs::write(path(at), encoded(Writer { split, ..Writer::default() }, tensors)).unwrap();
    };
    let cause = || format!("{:#}", Model::open(&path(0)).unwrap_err());
    let last = [tensor("second", TensorType::Q8_0, &[32, 2, 3])];
    write(0, 0, &[]);
    write(1, 1, &[tensor("first", TensorType::F16, &[7])]);
    assert!(cause().contains("m-00003-of-00003.gguf"), "{}", cause());
    write(2, 1, &last);
    assert!(cause().contains("is not shard 3"), "{}", cause());
    write(2, 2, &[]);
    assert!(cause().contains("1 tensors of 2"), "{}", cause());
    write(2, 2, &last);
    for shard in 0..3 {
        let model = Model::open(&path(shard)).unwrap();
        assert_eq!(model.tensors().len(), 2);
        assert_eq!(model.read(model.tensor("second").unwrap()).unwrap(), last[0].data);
    }
    let renamed = folder.path().join("m.gguf");
    fs::rename(path(0), &renamed).unwrap();
    assert!(format!("{:#}", Model::open(&renamed).unwrap_err()).contains("-00001-of-00003.gguf"));
}

fn some_tensors() -> impl Strategy<Value = Vec<NewTensor>> {
    let one = (prop::sample::select(TensorType::ALL), prop::collection::vec(1..4u64, 1..=4));
    prop::collection::vec(one, 1..5).prop_map(|drawn| {
        let named = drawn.into_iter().enumerate().map(|(index, (known, mut dimensions))| {
            dimensions[0] *= known.block_values() as u64;
            tensor(&"t".repeat(index + 1), known, &dimensions)
        });
        named.collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_is_read_back(
        tensors in some_tensors(),
        alignment in prop::sample::select(&[1, 2, 8, 24, 32, 4096][..]),
    ) {
        opened(&encoded(Writer { alignment, split: None }, &tensors), |model| {
            let model = model.unwrap();
            assert_eq!(model.tensors().len(), tensors.len());
            for (found, written) in model.tensors().zip(&tensors) {
                assert_eq!((&found.name, found.stored), (&written.name, written.stored));
                assert_eq!(found.dimensions, written.dimensions);
                assert_eq!(model.read(found).unwrap(), written.data);
            }
        });
    }

    #[test]
    fn a_file_cut_anywhere_is_refused(tensors in some_tensors(), cut: prop::sample::Index) {
        let bytes = encoded(Writer { alignment: 1, split: None }, &tensors);
        refused(&bytes[..1 + cut.index(bytes.len() - 1)], "cut short");
    }

    #[test]
    fn a_changed_byte_is_refused_or_leaves_every_tensor_readable(
        tensors in some_tensors(),
        at in 0..90usize,
        byte: u8,
    ) {
        let mut bytes = encoded(Writer::default(), &tensors);
        bytes[at] = byte;
        opened(&bytes, |model| {
            let Ok(model) = model else { return };
            for tensor in model.tensors().filter(|tensor| tensor.bytes().is_some()) {
                assert!(model.read(tensor).unwrap().len() <= bytes.len());
            }
        });
    }
}
