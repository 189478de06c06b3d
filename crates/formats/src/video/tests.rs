use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::NamedTempFile;

use super::*;

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn y4m(tags: &str, frame_bytes: usize, frames: usize) -> Vec<u8> {
    let frame = [b"FRAME\n".to_vec(), vec![1; frame_bytes]].concat();
    [format!("YUV4MPEG2 {tags}\n").into_bytes(), frame.repeat(frames)].concat()
}

fn refusal(bytes: &[u8], stated: Stated) -> String {
    let file = file_of(bytes);
    let message = format!("{:#}", Clip::open(file.path(), stated).unwrap_err());
    assert!(message.contains(&file.path().display().to_string()), "{message}");
    message
}

#[test]
fn odd_chroma_rounds_up() {
    let geometry = Geometry::new(19, 19, Chroma::Yuv420, 8).unwrap();
    assert_eq!((geometry.plane_size(1), geometry.frame_bytes()), ((10, 10), 561));
}

#[test]
fn pixel_formats_are_read_as_people_spell_them() {
    for (name, chroma, bit_depth) in [
        ("420", Chroma::Yuv420, None),
        ("420p", Chroma::Yuv420, None),
        ("YUVJ420P", Chroma::Yuv420, None),
        ("4:2:2", Chroma::Yuv422, None),
        ("422p10", Chroma::Yuv422, Some(10)),
        ("yuv422p10le", Chroma::Yuv422, Some(10)),
        ("yuv444p16le", Chroma::Yuv444, Some(16)),
        ("gray", Chroma::Mono, None),
        ("gray12le", Chroma::Mono, Some(12)),
    ] {
        let format: ClipFormat = name.parse().unwrap();
        assert_eq!(format, ClipFormat { chroma, bit_depth }, "{name}");
        assert_eq!(format.to_string().parse::<ClipFormat>().unwrap(), format);
    }
    for (name, cause) in [
        ("yuv420p10be", "big-endian"),
        ("yuv420p9le", "has 9 bits"),
        ("nv12", "unknown"),
        ("yuva420p", "unknown"),
        ("grayf32le", "unknown"),
        ("420ple", "unknown"),
    ] {
        assert!(name.parse::<ClipFormat>().unwrap_err().to_string().contains(cause), "{name}");
    }
    assert!("yuv420p10le".parse::<Chroma>().is_err(), "the depth would be lost");
}

#[test]
fn a_depth_in_the_name_must_agree_with_a_stated_one() {
    let depth = |name: &str, stated| {
        Stated::new([None; 2], name.parse().ok(), stated).map(|it| it.bit_depth).ok()
    };
    assert_eq!(depth("yuv420p10le", None), Some(Some(10)));
    assert_eq!(depth("yuv420p10le", Some(10)), Some(Some(10)));
    assert_eq!(depth("yuv420p10le", Some(8)), None);
    assert_eq!(depth("yuv420p", Some(10)), Some(Some(10)));
}

#[test]
fn ordinary_y4m_headers_are_read() {
    let long = format!("C444 X{}", "x".repeat(500));
    for (tags, chroma, depth) in [
        ("F30000:1001 Ip A1:1 C420jpeg XYSCSS=420JPEG XCOLORRANGE=LIMITED", Chroma::Yuv420, 8),
        ("F25:1", Chroma::Yuv420, 8),
        ("XYSCSS=420P10", Chroma::Yuv420, 10),
        ("C420paldv", Chroma::Yuv420, 8),
        ("C420p16", Chroma::Yuv420, 16),
        ("It C422p12\r", Chroma::Yuv422, 12),
        ("Cmono", Chroma::Mono, 8),
        ("Cmono10", Chroma::Mono, 10),
        (&long, Chroma::Yuv444, 8),
    ] {
        let geometry = Geometry::new(5, 3, chroma, depth).unwrap();
        let file = file_of(&y4m(&format!("W5 H3 {tags}"), geometry.frame_bytes(), 2));
        let clip = Clip::open(file.path(), Stated::default()).unwrap();
        assert_eq!((clip.geometry(), clip.frame_count()), (geometry, 2), "{tags}");
    }
}

#[test]
fn bad_clips_are_refused_with_their_cause() {
    let whole = y4m("W4 H4", 24, 2);
    let unstated = Stated::default();
    let four = Stated { width: Some(4), height: Some(4), ..unstated };
    assert!(refusal(&whole[..whole.len() - 1], unstated).contains("frame 1 is cut short"));
    assert!(refusal(&whole, Stated { width: Some(6), ..unstated }).contains("header says 4x4"));
    assert!(refusal(&y4m("W4 H4", 30, 2), unstated).contains("does not begin with FRAME"));
    assert!(refusal(&y4m("W4 H4 C411", 24, 1), unstated).contains("`411` is not supported"));
    assert!(refusal(&y4m("W99999 H4", 24, 1), unstated).contains("limit of 16384"));
    assert!(refusal(&y4m("W4 H4", 24, 0), unstated).contains("no frame"));
    assert!(refusal(&[0; 25], four).contains("1 bytes more"));
    assert!(refusal(&[0; 24], unstated).contains("width and height"));
    assert!(refusal(&[], four).contains("empty"));
}

#[test]
fn a_compressed_file_is_not_read_as_raw_though_its_size_fits() {
    let four = Stated { width: Some(4), height: Some(4), ..Stated::default() };
    let beginning_with = |start: &[u8]| [start, &[16; 24][start.len()..]].concat();
    assert!(refusal(&beginning_with(b"\0\0\0\x18ftypisom"), four).contains("MP4"));
    assert!(refusal(&beginning_with(b"\x1a\x45\xdf\xa3"), four).contains("Matroska"));
    let unmarked = tempfile::Builder::new().suffix(".OBU").tempfile().unwrap();
    std::fs::write(&unmarked, [16; 24]).unwrap();
    assert!(format!("{:#}", Clip::open(unmarked.path(), four).unwrap_err()).contains("(.obu)"));
    for raw in [&b"\0\0\0\x01"[..], &[0; 24], &[0x47; 24], b"\xff\xd8\xff"] {
        Clip::open(file_of(&beginning_with(raw)).path(), four).unwrap();
    }
}

#[test]
fn sides_must_match() {
    let open = |first: &[u8], second: &[u8], limit| {
        ClipPair::open(file_of(first).path(), file_of(second).path(), Stated::default(), limit)
            .map(|pair| pair.frames)
            .map_err(|error| error.to_string())
    };
    let (two, three) = (y4m("W4 H4", 24, 2), y4m("W4 H4", 24, 3));
    assert!(open(&two, &three, None).unwrap_err().contains("differ in length"));
    assert!(open(&two, &three, Some(3)).unwrap_err().contains("differ in length"));
    assert!(open(&two, &y4m("W2 H8", 24, 2), None).unwrap_err().contains("differ in geometry"));
    assert_eq!(open(&two, &three, Some(2)), Ok(2));
}

#[test]
fn samples_above_the_depth_are_refused() {
    let file = file_of(&[0, 4]);
    let stated = Geometry::new(1, 1, Chroma::Mono, 10).unwrap().into();
    let error = Clip::open(file.path(), stated).unwrap().read_plane(0, 0, &mut [0]).unwrap_err();
    assert!(error.to_string().contains("not 10-bit video"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 64,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_is_read(
        width in 1..400usize,
        height in 1..400usize,
        chroma in prop::sample::select(&[Chroma::Mono, Chroma::Yuv420, Chroma::Yuv422, Chroma::Yuv444][..]),
        depth in prop::sample::select(&BIT_DEPTHS[..]),
    ) {
        let geometry = Geometry::new(width, height, chroma, depth).unwrap();
        let content = |frame: usize, plane: usize| -> Vec<u16> {
            let sample = |at: usize| (at * 7919 + at / 251 + frame * 31 + plane) as u16;
            (0..geometry.plane_samples(plane)).map(|at| sample(at) & geometry.peak()).collect()
        };
        let planes = || (0..2).flat_map(|f| (0..geometry.plane_count()).map(move |p| (f, p)));
        let mut bytes = Vec::new();
        for (frame, plane) in planes() {
            write_samples(&mut bytes, &geometry, &content(frame, plane)).unwrap();
        }
        let file = file_of(&bytes);
        let clip = Clip::open(file.path(), geometry.into()).unwrap();
        for (frame, plane) in planes() {
            let mut samples = vec![0; geometry.plane_samples(plane)];
            clip.read_plane(frame, plane, &mut samples).unwrap();
            prop_assert!(samples == content(frame, plane));
        }
    }

    #[test]
    fn a_cut_y4m_is_whole_frames_or_an_error(length in 0..106usize) {
        let file = file_of(&y4m("W4 H4", 24, 3)[..length]);
        let frames = Clip::open(file.path(), Stated::default()).ok().map(|clip| clip.frame_count());
        prop_assert_eq!(frames, [46, 76].iter().position(|&end| end == length).map(|n| n + 1));
    }
}
