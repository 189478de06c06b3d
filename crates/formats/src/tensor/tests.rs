use std::io::{Cursor, Write};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::*;

pub(super) type Contents = Vec<(String, Vec<u64>, Element, Vec<f64>)>;

/// Everything in a file, read `step` elements at a time.
pub(super) fn contents(bytes: &[u8], step: usize) -> Result<Contents> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(bytes)?;
    let whole = |tensor: Tensor| {
        let values = values(&tensor, step)?;
        Ok((tensor.name, tensor.shape, tensor.element, values))
    };
    open(file.path())?.into_iter().map(whole).collect()
}

pub(super) fn values(tensor: &Tensor, step: usize) -> Result<Vec<f64>> {
    let mut reader = tensor.reader()?;
    let mut all = Vec::new();
    loop {
        let piece = reader.next(step)?;
        assert_eq!(piece.len(), step.min(tensor.len() as usize - all.len()));
        match piece {
            _ if piece.is_empty() => return Ok(all),
            Values::F32(piece) => all.extend(piece.iter().map(|&value| f64::from(value))),
            Values::F64(piece) => all.extend(piece),
            Values::Int(piece) => all.extend(piece.iter().map(|&value| value as f64)),
        }
    }
}

#[track_caller]
pub(super) fn refused(bytes: &[u8], cause: &str) {
    let message = format!("{:#}", contents(bytes, 7).unwrap_err());
    assert!(message.contains(cause), "{message}");
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    laid_out(descr, "False", shape, data)
}

fn laid_out(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x02\x00", &(text.len() as u32).to_le_bytes()[..], text.as_bytes(), data].concat()
}

pub(super) fn npz(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        archive.start_file(*name, options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn two_safetensors() -> Vec<u8> {
    let header = r#"{"__metadata__": {"format": "pt"},
        "a": {"dtype": "I8", "shape": [1], "data_offsets": [4, 5]},
        "z": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}}"#;
    safetensors(header, &[0xc0, 0x3f, 0x00, 0xc0, 0xfd])
}

#[test]
fn reads_every_numpy_type_in_both_byte_orders() {
    let cases: [(&str, &[u8], f64); 12] = [
        ("f2", &[0x01, 0x80], -(2f64.powi(-24))),
        ("f4", &1.5f32.to_le_bytes(), 1.5),
        ("f8", &0.1f64.to_le_bytes(), 0.1),
        ("i1", &[0xfe], -2.0),
        ("i2", &(-300i16).to_le_bytes(), -300.0),
        ("i4", &(-70_000i32).to_le_bytes(), -70_000.0),
        ("i8", &i64::MIN.to_le_bytes(), i64::MIN as f64),
        ("u1", &[0xfe], 254.0),
        ("u2", &65_000u16.to_le_bytes(), 65_000.0),
        ("u4", &4_000_000_000u32.to_le_bytes(), 4e9),
        ("u8", &(1u64 << 63).to_le_bytes(), 2f64.powi(63)),
        ("b1", &[2], 1.0),
    ];
    for (code, little, expected) in cases {
        let big: Vec<u8> = little.iter().rev().copied().collect();
        for (order, data) in [('<', little), ('>', &big)] {
            let found = contents(&npy(&format!("'{order}{code}'"), "()", data), 4).unwrap();
            assert_eq!(found[0].3, [expected], "{order}{code}");
        }
    }
}

#[test]
fn our_own_header_is_aligned_and_reads_back() {
    for shape in [&[6][..], &[2, 3], &[1, 2, 3]] {
        let mut bytes = Vec::new();
        write_npy_header(&mut bytes, Element::F32, shape).unwrap();
        assert_eq!(bytes.len() % 64, 0);
        bytes.extend(0.25f32.to_le_bytes().repeat(6));
        let ours = ("value".to_owned(), shape.to_vec(), Element::F32, vec![0.25; 6]);
        assert_eq!(contents(&bytes, 4).unwrap(), [ours]);
    }
    assert!(write_npy_header(&mut Vec::new(), Element::Bf16, &[1]).is_err());
}

#[test]
fn reads_safetensors_in_the_order_of_their_names() {
    let expected = [
        ("a".to_owned(), vec![1], Element::I8, vec![-3.0]),
        ("z".to_owned(), vec![1, 2], Element::Bf16, vec![1.5, -2.0]),
    ];
    assert_eq!(contents(&two_safetensors(), 1).unwrap(), expected);
}

#[test]
fn written_safetensors_hold_tensors_of_any_origin() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&npy("'>i2'", "(2, 1)", &[1, 0, 0xff, 0xfe])).unwrap();
    let (stored, held) = (open(file.path()).unwrap(), Tensor::from_values("held", vec![0.1]));
    let mut bytes = Vec::new();
    write_safetensors(&mut bytes, &[stored[0].clone(), held]).unwrap();
    assert_eq!(::safetensors::SafeTensors::deserialize(&bytes).unwrap().len(), 2);
    let expected = [
        ("value".to_owned(), vec![2, 1], Element::I16, vec![256.0, -2.0]),
        ("held".to_owned(), vec![1], Element::F64, vec![0.1]),
    ];
    assert_eq!(contents(&bytes, 1).unwrap(), expected);
}

#[test]
fn fp8_has_the_values_of_its_specification() {
    let bytes = [0x01, 0x08, 0x38, 0xc4, 0x7b, 0x7c, 0x7e, 0x7f, 0x80];
    let read = |dtype: &str| {
        let header = format!(r#"{{"w":{{"dtype":"{dtype}","shape":[9],"data_offsets":[0,9]}}}}"#);
        format!("{:?}", contents(&safetensors(&header, &bytes), 4).unwrap()[0].3)
    };
    let (two, nan) = (|power| 2f64.powi(power), f64::NAN);
    let e4m3 = [two(-9), two(-6), 1.0, -3.0, 352.0, 384.0, 448.0, nan, -0.0];
    let e5m2 = [two(-16), two(-13), 0.5, -4.0, 57344.0, f64::INFINITY, nan, nan, -0.0];
    assert_eq!(read("F8_E4M3"), format!("{e4m3:?}"));
    assert_eq!(read("F8_E5M2"), format!("{e5m2:?}"));
    assert_eq!([-2.9, 1e9].map(|value| Small::E4m3.nearest_byte(value)), [0xc4, 0x7e]);
}

#[test]
fn every_small_float_of_safetensors_is_read_and_written_again() {
    let (two, nan) = (|power| 2f64.powi(power), f64::NAN);
    let cases: [(&str, &[u8], [f64; 4]); 6] = [
        ("F8_E4M3FNUZ", &[0x01, 0x40, 0xff, 0x80], [two(-10), 1.0, -240.0, nan]),
        ("F8_E5M2FNUZ", &[0x01, 0x40, 0xff, 0x80], [two(-17), 1.0, -57344.0, nan]),
        ("F8_E8M0", &[0x00, 0x7f, 0xfe, 0xff], [two(-127), 1.0, two(127), nan]),
        ("F4", &[0x21, 0xf7], [0.5, 1.0, 6.0, -6.0]),
        // The codes are 1, 8, 31 and 63.
        ("F6_E2M3", &[0x01, 0xf2, 0xfd], [0.125, 1.0, 7.5, -7.5]),
        ("F6_E3M2", &[0x01, 0xf2, 0xfd], [0.0625, 0.5, 28.0, -28.0]),
    ];
    for (dtype, bytes, expected) in cases {
        let header = |end: usize| {
            format!(r#"{{"w":{{"dtype":"{dtype}","shape":[2,2],"data_offsets":[0,{end}]}}}}"#)
        };
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&safetensors(&header(bytes.len()), bytes)).unwrap();
        let mut copy = Vec::new();
        write_safetensors(&mut copy, &open(file.path()).unwrap()).unwrap();
        let theirs = ::safetensors::SafeTensors::deserialize(&copy).unwrap().tensor("w").unwrap();
        assert_eq!((theirs.dtype().to_string(), theirs.data()), (dtype.into(), bytes));
        assert_eq!(format!("{:?}", contents(&copy, 3).unwrap()[0].3), format!("{expected:?}"));
        refused(&safetensors(&header(bytes.len() - 1), &bytes[1..]), "cut short");
    }
}

#[test]
fn a_copy_stays_complex_or_text() {
    let plain = Tensor::from_values("plain", vec![1.0, 2.0]);
    let complex = Tensor { name: "z".into(), is_complex: true, ..plain.clone() };
    let text = Tensor { name: "label".into(), is_text: true, ..plain.clone() };
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write_safetensors(&mut file, &[plain, complex, text]).unwrap();
    let kinds = open(file.path()).unwrap().into_iter().map(|it| (it.is_complex, it.is_text));
    assert_eq!(Vec::from_iter(kinds), [(false, false), (true, false), (false, true)]);
}

#[test]
fn each_record_of_an_array_in_a_record_has_tensors_of_its_own() {
    let descr = "[('p', [('x', '|i1'), ('y', '|i1')], (2,)), ('n', '|u1')]";
    let found = contents(&npy(descr, "(2,)", &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]), 4).unwrap();
    let found = Vec::from_iter(found.iter().map(|it| format!("{} {:?}", it.0, it.3)));
    let expected =
        "p.0.x [1.0, 6.0]; p.0.y [2.0, 7.0]; p.1.x [3.0, 8.0]; p.1.y [4.0, 9.0]; n [5.0, 10.0]";
    assert_eq!(found.join("; "), expected);
    refused(&npy("[('p', [('x', '|i1')], (9999999999,))]", "(0,)", &[]), "more than 65536 fields");
}

#[test]
fn a_complex_number_is_a_last_axis_of_two() {
    let parts = [1f32, -1.0, 2.0, -2.0, 3.0, -3.0, 4.0, -4.0];
    let little = parts.map(f32::to_le_bytes).concat();
    let header = r#"{"value": {"dtype": "C64", "shape": [2, 2], "data_offsets": [0, 32]}}"#;
    let expected = [("value".into(), vec![2, 2, 2], Element::F32, parts.map(f64::from).into())];
    let by_columns = [1f32, -1.0, 3.0, -3.0, 2.0, -2.0, 4.0, -4.0].map(f32::to_be_bytes).concat();
    let mut fortran = npy("'>c8'", "(2, 2)", &by_columns);
    let order = fortran.windows(5).position(|bytes| bytes == b"False").unwrap();
    fortran[order..][..5].copy_from_slice(b"True ");
    for bytes in [npy("'<c8'", "(2, 2)", &little), safetensors(header, &little), fortran] {
        assert_eq!(contents(&bytes, 3).unwrap(), expected);
    }
}

#[test]
fn a_recorded_order_is_kept_and_an_alphabetical_one_is_made_natural() {
    let array = npy("'|i1'", "()", &[3]);
    let order = |names: [&str; 3]| {
        let archive = npz(CompressionMethod::Stored, &names.map(|name| (name, &array[..])));
        contents(&archive, 1).unwrap().into_iter().map(|found| found.0).collect::<Vec<_>>()
    };
    assert_eq!(order(["embed", "blk.10", "blk.2"]), ["embed", "blk.10", "blk.2"]);
    assert_eq!(order(["blk.10", "blk.2", "out"]), ["blk.2", "blk.10", "out"]);
}

#[test]
fn values_in_memory_read_like_any_others() {
    let tensor = Tensor::from_values("printed", vec![1.0, 2.0, 3.0]);
    assert_eq!(values(&tensor, 2).unwrap(), [1.0, 2.0, 3.0]);
}

#[test]
fn what_cannot_be_read_is_named() {
    refused(b"", "empty");
    refused(b"GGUF and so on", "not an npy, npz, safetensors, PyTorch");
    refused(&npy("'<f4'", "(2,)", &[0; 7]), "cut short");
    refused(&npy("'<f4'", "(2,)", &[0; 9]), "1 bytes follow");
    refused(&npy("'<f4'", "(4294967296, 4294967296)", &[]), "too large");
    refused(&npy("'<f4'", "(-1,)", &[]), "no valid shape");
    refused(&npy("'<c32'", "()", &[0; 32]), "long double");
    refused(&npy("'|O'", "()", &[0; 8]), "pickled");
    refused(&npy("[('x', '|O')]", "()", &[0; 8]), "field x");
    refused(&npz(CompressionMethod::Stored, &[("notes.txt", b"not an array")]), "member notes.txt");
    let one = |dtype, end| {
        format!(r#"{{"w":{{"dtype":"{dtype}","shape":[1],"data_offsets":[0,{end}]}}}}"#)
    };
    refused(&safetensors(&one("F3", 1), &[0]), "the type f3 is not read");
    refused(&safetensors(&one("F32", 2), &[0; 2]), "2 bytes of the 4 described");
    refused(&safetensors(&one("F32", 4).replace("[0,", "[1,"), &[0; 4]), "header is not valid");
    refused(&[&[0xff; 8][..], b"{}"].concat(), "past the limit");
}

#[test]
fn nothing_hides_behind_a_doubled_name_or_a_second_archive() {
    let array = npy("'|u1'", "()", &[7]);
    let sound = npz(CompressionMethod::Stored, &[("a.npy", &array), ("b.npy", &array)]);
    let mut doubled = sound.clone();
    for at in (0..sound.len()).filter(|&at| sound[at..].starts_with(b"b.npy")) {
        doubled[at] = b'a';
    }
    refused(&doubled, "a.npy appears twice");
    refused(&sound.repeat(2), "more than one archive");
    refused(&[&sound[..], &array].concat(), "more than one archive");
    let entry =
        |dtype| format!(r#""a": {{"dtype": "{dtype}", "shape": [], "data_offsets": [0, 1]}}"#);
    refused(&safetensors(&format!("{{{}, {}}}", entry("I8"), entry("U8")), &[0]), "appears twice");
}

#[test]
fn a_member_that_fails_its_checksum_is_refused() {
    let array = npy("'|u1'", "(4096,)", &[7; 4096]);
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        let mut archive = npz(method, &[("a.npy", &array)]);
        assert!(contents(&archive, 99).is_ok());
        let listed = archive.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
        archive[listed + 16] ^= 1;
        refused(&archive, "checksum");
    }
    let mut archive = npz(CompressionMethod::Stored, &[("a.npy", &array)]);
    archive[2000] ^= 1;
    refused(&archive, "checksum");
    let doubled = npz(CompressionMethod::Stored, &[("a.npy", &array), ("a", &array)]);
    refused(&doubled, "appears twice");
}

#[test]
fn an_odd_entry_costs_only_itself() {
    let members =
        [("odd.npy", &npy("'|O'", "()", &[0; 8])[..]), ("plain.npy", &npy("'|i1'", "()", &[3]))];
    let header = r#"{"odd": {"dtype": "F9_NEW", "shape": [1], "data_offsets": [0, 2]},
        "plain": {"dtype": "I8", "shape": [], "data_offsets": [2, 3]}}"#;
    for bytes in [npz(CompressionMethod::Stored, &members), safetensors(header, &[0, 0, 3])] {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&bytes).unwrap();
        let [odd, plain] = open(file.path()).unwrap().try_into().unwrap();
        assert!(odd.name == "odd" && odd.reader().is_err());
        assert_eq!(values(&plain, 1).unwrap(), [3.0]);
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let array = npy("'<f4'", "(2,)", &[1; 8]);
    for whole in [npz(CompressionMethod::Deflated, &[("a.npy", &array)]), array, two_safetensors()]
    {
        assert!(contents(&whole, 3).is_ok());
        assert!((0..whole.len()).all(|end| contents(&whole[..end], 3).is_err()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_layout_reads_in_row_major_order(
        shape in prop::collection::vec(prop_oneof![20 => 1..7u64, 2 => 20..40u64, 1 => Just(0)], 0..5),
        descr in prop::sample::select(&["<u4", ">u4"][..]),
        fortran: bool,
        step in 1..90usize,
    ) {
        // Each element holds its own row-major index.
        let len: u64 = shape.iter().product();
        let row_major = |stored: u64| {
            let place = |(index, rest), axis: &u64| (index * axis + rest % axis, rest / axis);
            (if fortran { shape.iter().fold((0, stored), place).0 } else { stored }) as u32
        };
        let bytes = if descr == "<u4" { u32::to_le_bytes } else { u32::to_be_bytes };
        let data: Vec<u8> = (0..len).map(row_major).flat_map(bytes).collect();
        let axes: String = shape.iter().map(|axis| format!("{axis},")).collect();
        let order = if fortran { "True" } else { "False" };
        let array = laid_out(&format!("'{descr}'"), order, &format!("({axes})"), &data);

        let counting: Vec<f64> = (0..len).map(|index| index as f64).collect();
        let named = |name: &str| (name.to_owned(), shape.clone(), Element::U32, counting.clone());
        prop_assert_eq!(contents(&array, step).unwrap(), [named("value")]);
        for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
            let archive = npz(method, &[("a.npy", &array), ("b/c.npy", &array)]);
            prop_assert_eq!(contents(&archive, step).unwrap(), [named("a"), named("b/c")]);
        }
    }

    #[test]
    fn a_chain_of_views_reads_as_if_each_were_copied(
        shape in prop::collection::vec(1..7u64, 3),
        orders in prop::collection::vec((Just(vec![0, 1, 2]).prop_shuffle(), any::<bool>()), 1..4),
    ) {
        let signed = |shape: &[u64]| shape.iter().map(|&axis| axis as i64).collect::<Vec<_>>();
        let mut expected: Vec<_> = (0..shape.iter().product::<u64>()).map(|n| n as f64).collect();
        let mut tensor = Tensor::from_values("t", expected.clone()).reshaped(&signed(&shape)).unwrap();
        for (order, is_reshaped) in orders {
            let old = tensor.shape.clone();
            tensor = tensor.transposed(&order).unwrap();
            let (new, strides) = (&tensor.shape, [old[1] * old[2], old[2], 1]);
            let source = |n: u64| {
                let index = [n / (new[1] * new[2]), n / new[2] % new[1], n % new[2]];
                (0..3).map(|axis| index[axis] * strides[order[axis]]).sum::<u64>() as usize
            };
            expected = (0..tensor.len()).map(|n| expected[source(n)]).collect();
            prop_assert_eq!(&values(&tensor, 5).unwrap(), &expected);
            if is_reshaped {
                tensor = tensor.reshaped(&signed(&shape)).unwrap();
            }
        }
    }

    #[test]
    fn damage_is_refused_or_read_to_the_length_described(at: prop::sample::Index, byte: u8) {
        let array = npy("'<f4'", "(2, 3)", &[1; 24]);
        let archive = npz(CompressionMethod::Deflated, &[("a.npy", &array)]);
        for mut bytes in [array, archive, two_safetensors()] {
            *at.get_mut(&mut bytes) = byte;
            for (_, shape, _, values) in contents(&bytes, 4).unwrap_or_default() {
                prop_assert_eq!(values.len() as u64, shape.iter().product::<u64>());
            }
        }
    }
}
