//! Pictures, lists of their checksums, and FFmpeg's statistics.

use serde_json::json;
use ulpgate_formats::picture::png;

use super::*;

const WIDTH: usize = 75;
const HEIGHT: usize = 40;

/// Three frames of yuv420p, with `error(frame, plane, x, y)` added to each sample.
fn frames(error: impl Fn(usize, usize, usize, usize) -> u8) -> Vec<Vec<u8>> {
    let plane = |frame: usize, plane: usize| {
        let [width, height] = [WIDTH, HEIGHT].map(|side| side.div_ceil(1 + plane.min(1)));
        let sample = |(x, y)| 16 + (x + y + 20 * frame) as u8 + error(frame, plane, x, y);
        (0..width * height).map(|at| sample((at % width, at / width))).collect::<Vec<_>>()
    };
    (0..3).map(|frame| (0..3).flat_map(|it| plane(frame, it)).collect()).collect()
}

fn y4m(frames: &[Vec<u8>]) -> Vec<u8> {
    let header = format!("YUV4MPEG2 W{WIDTH} H{HEIGHT} F25:1 C420jpeg\n");
    let frames = frames.iter().map(|frame| [b"FRAME\n", &frame[..]].concat());
    [header.into_bytes()].into_iter().chain(frames).flatten().collect()
}

fn sound() -> Vec<Vec<u8>> {
    frames(|_, _, _, _| 0)
}

/// Its luma is 3 off in the 11 columns past a multiple of 16, from the second frame on.
fn faulty() -> Vec<Vec<u8>> {
    frames(|frame, plane, x, _| if frame > 0 && plane == 0 && x >= 64 { 3 } else { 0 })
}

fn clips() -> Folder {
    let folder = Folder::new();
    folder.put("a.y4m", y4m(&sound())).put("same.y4m", y4m(&sound())).put("b.y4m", y4m(&faulty()));
    folder
}

#[test]
fn a_difference_is_placed_counted_and_shown() {
    let folder = clips();
    folder.run("compare a.y4m same.y4m").exits(0);
    let ran = folder.run("compare a.y4m b.y4m --json-out r.json --html-out r.html");
    ran.exits(1).says("frame 1, plane Y, x 64, y 0").says("a tail of 11 columns");
    let metric = &read_json(&folder.path("r.json"))["cells"][0]["metrics"][0];
    assert_eq!([&metric["differing"], &metric["compared"]], [2 * 11 * 40, 3 * (3000 + 2 * 760)]);
    let plane = &metric["picture"]["planes"][0];
    assert_eq!(plane["bounding_box"], json!({"left": 64, "top": 0, "right": 74, "bottom": 39}));

    let page = std::fs::read_to_string(folder.path("r.html")).unwrap();
    for label in ["a.y4m", "b.y4m", "difference"] {
        assert!(page.contains(&format!("alt=\"Frame 1: {label}\"")), "{label}");
    }

    let image = |side: &str| {
        let uri = metric["picture"]["previews"]["whole"][side].as_str().unwrap();
        let text = uri.strip_prefix("data:image/png;base64,").unwrap();
        data_encoding::BASE64.decode(text.as_bytes()).unwrap()
    };
    let red_tail =
        (0..WIDTH * HEIGHT).map(|at| if at % WIDTH < 64 { [0; 3] } else { [255, 51, 51] });
    assert_eq!(image("difference"), png::encode(WIDTH, &red_tail.collect::<Vec<_>>()).unwrap());
    folder.put("a.png", image("a")).put("b.png", image("b"));
    folder.run("compare a.png b.png").exits(1).says("75x40 rgb24").says("a tail of 11 columns");
}

#[test]
fn limits_are_in_code_values_or_psnr() {
    let folder = clips();
    // 10 log10(255^2 / (9 * 11 / 75)) is 46.925.
    for (limit, status) in [
        ("--tolerance-abs 3", 0),
        ("--tolerance-abs 2.9", 1),
        ("--psnr 46.92", 0),
        ("--psnr 46.93", 1),
        ("--psnr 40 --tolerance-abs 2", 1),
        ("--psnr 50 --tolerance-abs 3", 1),
        ("--tolerance-abs 2 --outliers 0.065", 0),
        ("--tolerance-abs 2 --outliers 0.064", 1),
        ("--tolerance-ulp 9", 1),
        ("--tolerance-rel 0.9 --psnr 40", 1),
        ("--tolerance-abs 3 --nmse 1", 1),
    ] {
        folder.run(&format!("compare a.y4m b.y4m {limit}")).exits(status);
    }
    folder.put("a.npy", npy(&[1], &[1.0])).put("b.npy", npy(&[1], &[1.5]));
    folder.run("compare a.npy b.npy --psnr 9 --atol 1").exits(1).says("judges only pictures");
}

#[test]
fn rounding_all_over_does_not_hide_the_shape_of_a_fault() {
    let folder = clips();
    let error = |_, plane, _, y| if plane == 2 && y == 19 { 9 } else { 1 };
    folder.put("b.y4m", y4m(&frames(error)));
    let ran = folder.run("compare a.y4m b.y4m --tolerance-abs 1");
    ran.exits(1).says("frame 0, plane V, x 0, y 19").says("the bottom edge");
}

#[test]
fn pictures_that_are_not_alike_are_an_error() {
    let folder = clips();
    let whole = y4m(&sound());
    let with = |tags: &str, bytes| {
        [format!("YUV4MPEG2 {tags}\nFRAME\n").into_bytes(), vec![0; bytes]].concat()
    };
    for (other, status, cause) in [
        (y4m(&sound()[..2]), 1, "the frame counts differ"),
        (with("W2 H2 C420", 6), 1, "the sizes differ"),
        (with("W75 H40 C444p10", 18000), 1, "the pixel formats differ"),
        (png::encode(WIDTH, &[[0; 3]; 3000]).unwrap(), 1, "the pixel formats differ"),
        (whole[..whole.len() - 1].into(), 2, "frame 2 is cut short"),
        (with("W16385 H1 Cmono", 16385), 2, "past the limit"),
        (b"YUV4MPEG2 W2 H2\n".into(), 2, "no frame"),
    ] {
        folder
            .put("other.y4m", other)
            .run("compare a.y4m other.y4m --psnr 0")
            .exits(status)
            .says(cause);
    }
    folder.put("a.y4m", with("W1 H1 Cmono XCOLORRANGE=FULL", 1));
    folder.put("b.y4m", with("W1 H1 Cmono XCOLORRANGE=LIMITED", 1));
    folder.run("compare a.y4m b.y4m").exits(1).says("the colour ranges differ");
}

#[test]
fn raw_frames_take_their_layout_from_flags_or_the_other_side() {
    let folder = clips();
    folder.put("a.yuv", sound().concat()).put("b.yuv", faulty().concat());
    folder.run("compare a.yuv b.yuv").exits(2).says("--width");
    folder.run("compare a.yuv a.y4m").exits(0);
    folder.run("compare a.yuv b.yuv --width 75 --height 40").exits(1).says("x 64, y 0");
    folder.run("compare a.yuv b.yuv --width 74 --height 40").exits(2).says("cut short");
    let mut bytes = [0; 48];
    folder.put("a.yuv", bytes);
    bytes[47] = 1;
    folder.put("b.yuv", bytes);
    for (format, place) in [
        ("nv21", "frame 3, plane U, x 1, y 0: a.yuv 0, b.yuv 1"),
        ("bgr24", "frame 1, plane R, x 3, y 1: a.yuv 0, b.yuv 1"),
        ("yuv420p10le", "frame 1, plane V, x 1, y 0: a.yuv 0, b.yuv 256"),
        ("444 --bitdepth 12", "frame 0, plane V, x 3, y 1: a.yuv 0, b.yuv 256"),
    ] {
        let line = format!("compare a.yuv b.yuv --width 4 --height 2 --pixfmt {format}");
        folder.run(&line).exits(1).says(place);
    }
}

#[test]
fn every_image_in_a_png_file_counts() {
    let (folder, image) =
        (Folder::new(), |level| png::encode(2, &[[9; 3], [9, level, 9]]).unwrap());
    folder.put("a.png", [image(1), image(2)].concat()).put("b.png", [image(1), image(3)].concat());
    folder.run("compare a.png b.png").exits(1).says("frame 1, plane G, x 1, y 0");
    folder.put("b.png", image(1)).run("compare a.png b.png").exits(1).says("frame counts differ");
    folder.put("b.png", &image(1)[..40]).run("compare a.png b.png").exits(2).says("cut short");
}

#[test]
fn folders_judge_their_pictures() {
    let folder = Folder::new();
    folder.put("a/clip.y4m", y4m(&sound())).put("b/clip.y4m", y4m(&faulty()));
    folder.put("a/clip.yuv", sound().concat()).put("b/clip.yuv", faulty().concat());
    folder.run("compare a b --width 75 --height 40 --tolerance-abs 3").exits(0).says("2 ok");
    folder.run("compare a b --tolerance-abs 3").exits(1).says("1 ok").says("--width");
    let cut = &y4m(&sound())[..5000];
    folder.put("a/clip.y4m", cut).put("b/clip.y4m", cut);
    folder.run("compare a b --width 75 --height 40 --tolerance-abs 3").exits(1).says("cut short");
}

const CRC: &str = "#tb 0: 1/25\n#media_type 0: video\n#codec_id 0: rawvideo\n#dimensions 0: 64x48\n\
    #tb 1: 1/44100\n#media_type 1: audio\n0, 0, 0, 1, 4608, 0x327d7bee\n\
    1, 0, 0, 1024, 2048, 0x1ee8f45a\n0, 1, 1, 1, 4608, 0x3bba0753, F=0x0\n";

#[test]
fn checksums_are_equal_or_fail_whatever_the_limit() {
    let folder = Folder::new();
    folder.put("a.txt", CRC);
    for (from, to, status, words) in [
        ("\n", "\r\n", 0, "PASSED"),
        ("1, 0, 0, 1024,", "1, 512, 512, 1024,", 0, "timestamps"),
        ("0, 1, 1, 1,", "0, 2, 2, 1,", 1, "times of frame 1 differ"),
        ("0, 1, 1, 1,", "0, 1, 1, 2,", 1, "durations of frame 1 differ"),
        ("1/25", "1/50", 1, "durations of frame 0 differ"),
        ("2048", "2047", 1, "sizes of frame 0 differ"),
        (", F=0x0", "", 1, "flags of frame 1 differ"),
        ("audio", "subtitle", 1, "media types differ"),
        ("#tb 1", "#tb 0", 2, "appears twice"),
        ("0x3bba0753", "0x3bba0754", 1, "the first is frame 1"),
        ("0x1ee8f45a", "0x00000000", 1, "stream 1: the Adler-32 checksum differs"),
        ("64x48", "48x64", 1, "sizes or formats differ"),
        ("4608", "9216", 1, "pixel formats differ"),
        ("0, 1, 1, 1, 4608, 0x3bba0753, F=0x0\n", "", 1, "frame counts differ"),
        ("0753, F=0x0\n", "", 2, "cut short"),
    ] {
        folder.put("b.txt", CRC.replace(from, to));
        folder.run("compare a.txt b.txt --tolerance-abs 9").exits(status).says(words);
    }
}

#[test]
fn one_stream_in_two_containers_is_the_same() {
    let list = |clock: &str, aspect: &str, times: [u32; 3]| {
        let row = |(sum, pts)| format!("0, {pts}, {pts}, 0, 9, 0x0000000{sum}\n");
        let rows: String = times.into_iter().enumerate().map(row).collect();
        format!("#tb 0: {clock}\n#sar 0: {aspect}\n{rows}")
    };
    let folder = Folder::new();
    folder.put("a.txt", list("1/1000", "1/1", [0, 33, 67]));
    for (aspect, last, status) in
        [("2/2", 132_006, 0), ("0/1", 132_006, 0), ("4/3", 132_006, 1), ("1/1", 135_009, 1)]
    {
        folder.put("b.txt", list("1/90000", aspect, [126_000, 129_003, last]));
        folder.run("compare a.txt b.txt").exits(status);
    }
}

#[test]
fn ffmpegs_statistics_are_scores() {
    let folder = Folder::new();
    let psnr = "n:1 mse_avg:0.00 psnr_avg:inf psnr_u:inf \nn:2 mse_avg:6.00 psnr_avg:40.35 psnr_u:40.53 \n";
    folder.put("a.log", psnr).put("b.log", psnr.replace("40.53", "40.55"));
    folder.run("compare a.log b.log").exits(1).says("psnr_u").says("frame 1").says("2 decimals");
    folder.put("tolerances.toml", "version = 1\n[feature.psnr]\nabs = 0.02");
    folder.run("compare a.log b.log --tolerances tolerances.toml").exits(0);
    folder.put("b.log", psnr.replace("53 \n", "5")).run("compare a.log b.log").exits(2).says("cut");
    let ssim = "n:1 Y:0.859001 U:0.819338 V:0.758419 All:0.812253 (7.264261)\n";
    folder.put("a.log", ssim).put("b.log", ssim.replace("261)", "262)"));
    folder.run("compare a.log b.log").exits(1).says("ssim_db: 1 of 1 frame");
}

/// Two backends that copy `a.y4m` and `b.y4m`, for the input `same.y4m`.
fn project(output: &str) -> Folder {
    let folder = clips();
    let [a, b] = ["a", "b"].map(|name| copier(name, &format!("{name}.y4m"), output));
    let [a, b] =
        [a, b].map(|table| table.replace("'{output}']", "'{output}', 'ignore', '{input}']"));
    folder.put(
        "ulpgate.toml",
        format!("version = 1\n{a}{b}[[case]]\nname = 'c'\ninput = 'same.y4m'"),
    );
    folder
}

#[test]
fn a_command_owes_the_frames_of_its_input() {
    let folder = project("'yuv'");
    folder.put("a.y4m", sound().concat()).put("b.y4m", faulty().concat());
    folder.run("run").exits(1).says("a tail of 11 columns");
    folder.put("a.y4m", sound()[..2].concat()).put("b.y4m", sound()[..2].concat());
    folder.run("run").exits(1).says("its frame count is 2 and the input's is 3");
    folder.edit("ulpgate.toml", "'yuv'", "'yuv'\nany_frame_count = true\nsize = '{width}x20'");
    folder.run("run").exits(0);
    folder.edit("ulpgate.toml", "x20'", "x21'");
    folder.run("run").exits(1).says("75x21 yuv420p");
}

#[test]
fn recordings_and_baselines_hold_pictures_and_checksums() {
    let listed = |last: &str| format!("#hash: MD5\n0,0,0,1,9,aa\n0,1,1,1,9,bb\n0,2,2,1,9,{last}\n");
    let of_pictures = ("'y4m'", y4m(&sound()), y4m(&faulty()), "frame 1");
    for (output, sound, faulty, place) in
        [of_pictures, ("'framemd5'", listed("cc").into(), listed("cd").into(), "frame 2")]
    {
        let folder = project(output);
        folder.put("a.y4m", &sound).put("b.y4m", &sound).run("bless").exits(0);
        folder.run("run --repeat 2 --record then").exits(0).says("2 ok");
        folder.run("selftest").exits(0).says("0 slipped");
        folder.put("a.y4m", &faulty).put("b.y4m", &faulty);
        folder.run("run --record now").exits(1).says("1 ok, 1 failed").says(place);
        folder.run("compare then/a then/b").exits(0);
        folder.run("compare then now").exits(1).says("2 failed").says(place);
    }
}

#[test]
fn a_limit_on_pictures_is_calibrated_and_proved() {
    let folder = project("'y4m'");
    folder.run("calibrate --write").exits(0).says("+abs = 6").says("+psnr = 40");
    folder.run("selftest").exits(0).says("6 caught");
    folder.run("selftest --psnr 10").exits(1).says("16x16 samples off by 127 passes");
    let folder = project("'framecrc'\nany_frame_count = true");
    folder.put("a.y4m", CRC).put("b.y4m", CRC.replace("0753", "0754"));
    folder.run("calibrate").exits(1).says("no limit can mend");
}
