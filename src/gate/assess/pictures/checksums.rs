//! Judges two lists of checksums, which can only be equal or not.

use anyhow::{Result, bail, ensure};
use ulpgate_formats::picture::{Packet, Stream, check_stated};

use super::check_counts;
use crate::report::{Metric, Number, Picture, Status};

/// In seconds. Matroska counts milliseconds, and QuickTime often 600ths.
const CLOCKS_DIFFER_BY: f64 = 0.002;

/// The metric is yet to be named.
pub fn judge([a, b]: [&Stream; 2], names @ [first, second]: [&str; 2]) -> Result<Metric> {
    let both = |a: &str, b: &str| format!("{first} has {a} and {second} has {b}");
    ensure!(a.kind == b.kind, "the kinds of checksum differ: {}", both(&a.kind, &b.kind));
    // Old lists do not say what they are of.
    let is_unknown = a.format.is_empty() || b.format.is_empty();
    ensure!(
        a.format == b.format || is_unknown,
        "the sizes or formats differ: {}",
        both(&a.format, &b.format)
    );
    if let Some((a, b)) = a.sizes.iter().zip(&b.sizes).find(|(a, b)| a != b) {
        let [a, b] = [a, b].map(|size| format!("a frame of {size} bytes"));
        bail!("the pixel formats differ: {}", both(&a, &b));
    }
    check_counts([a.sums.len(), b.sums.len()], names)?;
    for (what, own) in &a.stated {
        b.stated.get(what).map_or(Ok(()), |other| check_stated(what, [own, other], names))?;
    }
    let mut others = (0..a.sums.len()).filter(|&frame| a.sums[frame] != b.sums[frame]);
    let (frames, differing) = (a.sums.len() as u64, others.clone().count() as u64);
    if differing == 0 {
        check_packets([a, b], names)?;
    }
    let picture = Picture {
        format: a.format.clone(),
        checksum: Some(a.kind.clone()),
        differing_frames: differing,
        first_frame: others.next().map(|frame| frame as u64),
        ..Picture::default()
    };
    Ok(Metric {
        status: if differing == 0 { Status::Ok } else { Status::Fail },
        share: Number(if differing == 0 { 0.0 } else { f64::INFINITY }),
        compared: frames,
        differing,
        failing: differing,
        frames: Some(frames),
        is_integer: true,
        picture: Some(picture.into()),
        ..Metric::default()
    })
}

/// One stream in two containers has two clocks, which may start anywhere. So times are compared in
/// seconds from the first frame, and what only a container decides is compared on one clock alone.
fn check_packets([a, b]: [&Stream; 2], [first, second]: [&str; 2]) -> Result<()> {
    let both = |a: String, b: String| format!("{first} has {a} and {second} has {b}");
    let ticks = a.tick().zip(b.tick());
    let is_one_clock = ticks.is_none_or(|(a, b)| a == b);
    let is_video = a.stated.values().all(|value| value != "audio");
    if let Some((own, other)) = a.extradata.clone().zip(b.extradata.clone()) {
        let is_alike = own == other || !is_one_clock || !is_video;
        ensure!(is_alike, "the codec's extradata differs: {}", both(own, other));
    }
    let pairs = || a.packets.iter().zip(&b.packets);
    let starts = pairs().find_map(|(a, b)| a.pts.zip(b.pts)).unwrap_or_default();
    for (frame, (own, other)) in pairs().enumerate() {
        let check = |what: &str, is_alike: bool, say: &dyn Fn(&Packet) -> String| {
            ensure!(is_alike, "the {what} of frame {frame} differ: {}", both(say(own), say(other)));
            Ok(())
        };
        check("sizes", own.size == other.size, &|it| format!("{} bytes", it.size))?;
        let flags = |it: &Packet| it.flags.as_deref().unwrap_or("a key frame").into();
        check("flags", own.flags == other.flags || !is_one_clock, &flags)?;
        let Some((tick_a, tick_b)) = ticks else { continue };
        let check_time = |what: &str, (own, other): (i64, i64)| {
            let seconds = [own as f64 * tick_a, other as f64 * tick_b];
            // Rounding cannot explain one count on two clocks.
            let is_alike = match own == other {
                true => own == 0 || (tick_a / tick_b - 1.0).abs() < 1e-5,
                false => (seconds[0] - seconds[1]).abs() <= CLOCKS_DIFFER_BY,
            };
            let [own, other] = seconds.map(|seconds| format!("{seconds:.6} s"));
            ensure!(is_alike, "the {what} of frame {frame} differ: {}", both(own, other));
            Ok(())
        };
        if let Some((own, other)) = own.pts.zip(other.pts) {
            check_time("times", (own.saturating_sub(starts.0), other.saturating_sub(starts.1)))?;
        }
        // Each container guesses durations in its own way, and for sound on any clock.
        let is_telling = is_one_clock && is_video || own.duration == other.duration;
        if is_telling && own.duration > 0 && other.duration > 0 {
            check_time("durations", (own.duration, other.duration))?;
        }
    }
    Ok(())
}

/// What differs between two lists and is no fault.
pub fn remark([a, b]: [&Stream; 2]) -> Option<String> {
    let frame = a.packets.iter().zip(&b.packets).position(|(a, b)| a != b)?;
    Some(format!("the timestamps differ from frame {frame}, as they do between two containers"))
}
