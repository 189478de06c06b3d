//! Compressed clips, which reach the engines sample for sample or not at all.

use std::process::Command;

use super::vmaf::with_clips;
use super::{Project, printer};
use crate::common::{Ran, run, ulpgate};

fn gate(project: &Project, words: &str) -> Command {
    let mut command = ulpgate(project.path());
    command.args(words.split(' ')).args(["--json-out", "report.json"]);
    command.env("ULPGATE_CACHE_DIR", project.path().join("cache"));
    command
}

fn diff(project: &Project, words: &str) -> Ran {
    run(&mut gate(project, &format!("diff --backends scalar,cpu --features psnr {words}")))
}

fn ffmpeg(project: &Project, words: &str) {
    let mut command = Command::new("ffmpeg");
    run(command.current_dir(project.path()).args(["-v", "error", "-y"]).args(words.split(' ')))
        .exits(0);
}

const SOURCE: &str = "-f lavfi -i testsrc=size=35x21:rate=5:duration=1";

#[test]
fn without_ffmpeg_a_compressed_file_is_refused_by_name() {
    let project = with_clips();
    let mut fitting = std::fs::read(project.path().join("dis.yuv")).unwrap();
    project.write("dis.mkv", &fitting);
    fitting[4..8].copy_from_slice(b"ftyp");
    project.write("misnamed.yuv", fitting);
    for (name, format) in [("dis.mkv", ".mkv"), ("misnamed.yuv", "MP4")] {
        let words = format!("diff --ref ref.yuv --dist {name} --width 19 --height 19");
        let ran = run(gate(&project, &words).env("PATH", project.path()));
        ran.exits(2)
            .says(&format!("{name} is compressed ({format}"))
            .says("no `ffmpeg` on the PATH");
    }
}

#[test]
fn pixel_formats_are_taken_as_users_type_them() {
    let project = with_clips();
    let raw = "--ref=ref.yuv --dist=dis.yuv --width=19 --height=19";
    diff(&project, &format!("{raw} --pixfmt=420p --bitdepth=8 --frames=2 --tolerance-ulp=2"))
        .exits(0);
    diff(&project, &format!("{raw} --pixfmt yuv420p10le --bitdepth 8"))
        .exits(2)
        .says("has 10 bits");
    let backend = printer(&["print", "{bitdepth}", "ignore", "{reference} {distorted}"]);
    project.write("deep.yuv", [0; 8]).write(
        "ulpgate.toml",
        format!(
            "version = 1\n[backend.a]\n{backend}\n[backend.b]\n{}\n[[case]]\nname = 'deep'\nwidth = 2\n\
             height = 2\nreference = 'deep.yuv'\ndistorted = 'deep.yuv'\npixfmt = 'gray12le'",
            printer(&["print", "12"])
        ),
    );
    project.run(&[]).exits(0);
    project.append("ulpgate.toml", "bitdepth = 10").run(&[]).exits(2).says("has 12 bits");
}

#[test]
#[ignore = "needs FFmpeg"]
fn a_lossless_file_gives_the_engines_its_own_samples_and_frames() {
    let project = Project::new();
    for format in ["yuvj420p", "yuv422p10le"] {
        // Uneven times, at which FFmpeg by itself would drop some frames and double others.
        let uneven = "-vf settb=1/1000,setpts=N*N*N*30 -fps_mode passthrough -enc_time_base 1/1000";
        let planar = format.replace('j', "");
        ffmpeg(&project, &format!("{SOURCE} -pix_fmt {planar} raw.yuv"));
        let raw = format!("-f rawvideo -s 35x21 -pix_fmt {planar} -i raw.yuv");
        let range = if format.contains('j') { "-color_range pc" } else { "-color_range tv" };
        ffmpeg(&project, &format!("{range} {raw} {uneven} {range} -c:v ffv1 a%d.mkv"));
        _ = std::fs::remove_dir_all(project.path().join("cache"));
        diff(&project, "--ref a%d.mkv --dist a%d.mkv").exits(0).says("decoding a%d.mkv");
        assert_eq!(project.cells()[0]["n_frames"], 5);
        assert!(
            decoded(&project) == [std::fs::read(project.path().join("raw.yuv")).unwrap()],
            "{format}"
        );
    }
    // FFmpeg 5.1 writes a broken Y4M at an odd width above 8 bits.
    let raw = std::fs::read(project.path().join("raw.yuv")).unwrap();
    let three = raw.chunks(raw.len() / 5).take(3).flat_map(|frame| [b"FRAME\n", frame].concat());
    project.write(
        "three.y4m",
        Vec::from_iter(b"YUV4MPEG2 W35 H21 C422p10\n".iter().copied().chain(three)),
    );
    diff(&project, "--ref three.y4m --dist a%d.mkv").exits(2).says("a%d.mkv has 5");
    diff(&project, "--ref three.y4m --dist a%d.mkv --frames 3").exits(0);
    diff(&project, "--ref a%d.mkv --dist a%d.mkv --bitdepth 8")
        .exits(2)
        .says("holds 35x21 422 10-bit");
}

#[test]
#[ignore = "needs FFmpeg"]
fn what_ffmpeg_would_change_or_lose_is_refused() {
    let project = Project::new();
    let alone = |name: &str, more: &str| {
        diff(&project, format!("--ref {name} --dist {name} {more}").trim())
    };
    let read = |name: &str| std::fs::read(project.path().join(name)).unwrap();
    ffmpeg(&project, &format!("{SOURCE} -c:v ffv1 rgb.mkv"));
    alone("rgb.mkv", "").exits(2).says("its frames are bgr0").says("--pixfmt");
    alone("rgb.mkv", "--pixfmt yuv444p10le").exits(0).says("from bgr0 to yuv444p10le");
    let whole = read("rgb.mkv");
    project.write("cut.mkv", &whole[..whole.len() * 2 / 3]);
    alone("cut.mkv", "--pixfmt 444").exits(2).says("cannot decode all of it");
    ffmpeg(&project, &format!("{SOURCE} -s 32x16 wide.mjpeg -s 16x32 tall.mjpeg"));
    project.write("both.mjpeg", [read("wide.mjpeg"), read("tall.mjpeg")].concat());
    alone("both.mjpeg", "").exits(2).says("its frames change from 32x16");
    project.write("unknown", read("wide.mjpeg"));
    alone("unknown", "").exits(0);
}

#[test]
#[ignore = "needs FFmpeg, and a recent one in ULPGATE_NEW_FFMPEG"]
fn no_release_turns_or_converts_frames_by_their_tags() {
    let project = Project::new();
    let read = |name: &str| std::fs::read(project.path().join(name)).unwrap();
    ffmpeg(&project, "-f lavfi -i testsrc=size=64x32:rate=2:duration=1 -pix_fmt yuv420p raw.yuv");
    let lossless = |tags: &str, name: &str| format!("{tags} -c:v libx264 -qp 0 {name}");
    let outputs = [
        lossless("-vf setparams=colorspace=bt709:range=tv", "a.h264"),
        lossless("-vf setparams=colorspace=smpte170m:range=tv", "b.h264"),
        lossless("-vf setparams=colorspace=bt709:range=pc", "c.h264"),
        lossless("-f mp4", "turned.mp4"),
    ];
    // Untagged frames are given each tag as they are.
    ffmpeg(&project, &format!("-f rawvideo -s 64x32 -i raw.yuv {}", outputs.join(" ")));
    project.write("tags.h264", ["a.h264", "b.h264", "c.h264"].map(read).concat());
    // The track's matrix becomes that of a half turn.
    let mut turned = read("turned.mp4");
    let matrix = turned.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    [matrix, matrix + 16].into_iter().for_each(|at| turned[at..at + 2].fill(0xff));
    project.write("turned.mp4", turned);

    let usual = std::env::var_os("PATH").unwrap();
    let recent = std::env::var_os("ULPGATE_NEW_FFMPEG").expect("ULPGATE_NEW_FFMPEG");
    for (name, times) in [("tags.h264", 3), ("turned.mp4", 1)] {
        for path in [&usual, &recent] {
            _ = std::fs::remove_dir_all(project.path().join("cache"));
            let words =
                format!("diff --backends scalar,cpu --features psnr --ref {name} --dist {name}");
            run(gate(&project, &words).env("PATH", path)).exits(0);
            assert!(decoded(&project) == [read("raw.yuv").repeat(times)], "{name} on {path:?}");
        }
    }
}

fn decoded(project: &Project) -> Vec<Vec<u8>> {
    let files = std::fs::read_dir(project.path().join("cache/decoded")).unwrap().flatten();
    let clips = files.filter(|file| file.path().extension().is_some_and(|it| it == "yuv"));
    clips.map(|file| std::fs::read(file.path()).unwrap()).collect()
}

#[test]
#[ignore = "needs FFmpeg"]
fn every_byte_of_a_companded_wav_gives_ffmpegs_sample() {
    let project = Project::new();
    project.write("bytes", Vec::from_iter(0..=255u8));
    for law in ["alaw", "mulaw"] {
        ffmpeg(&project, &format!("-f {law} -ac 2 -i bytes -c copy {law}.wav {law}-16.wav"));
    }
    let compare = |a: &str, b: &str| run(ulpgate(project.path()).args(["compare", a, b]));
    compare("alaw.wav", "alaw-16.wav").exits(0);
    compare("mulaw.wav", "mulaw-16.wav").exits(0);
    compare("alaw.wav", "mulaw.wav").exits(1);
}
