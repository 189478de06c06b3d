use super::{Blur, Halving};
use crate::video::frame::{Plane, mirror};

pub fn row_sums(blur: &Blur, frames: [&Plane; 2], halving: Option<&Halving>) -> Vec<f32> {
    let blurred = frames.map(|frame| blurred(blur, frame));
    let mut sums = differences(&blurred);
    if let Some(halving) = halving {
        let (width, height) = (halving.columns.len(), halving.rows.len());
        let halve = |plane| Plane::from_fn(width, height, |x, y| halving.sample(&plane, x, y));
        sums.extend(differences(&blurred.map(halve)));
    }
    sums
}

fn blurred(blur: &Blur, frame: &Plane) -> Plane<f32> {
    let (width, height) = (frame.width, frame.height);
    let centred = |x, y| (i32::from(frame[(x, y)]) - blur.mid_grey) as f32;
    let columns = Plane::from_fn(width, height, |x, y| {
        filter(blur.down_columns, y, height, |y| centred(x, y))
    });
    Plane::from_fn(width, height, |x, y| filter(blur.along_rows, x, width, |x| columns[(x, y)]))
}

fn filter(taps: [f32; 5], centre: usize, size: usize, value: impl Fn(usize) -> f32) -> f32 {
    let term = |(tap, index)| tap * value(mirror(index, size));
    taps.into_iter().zip(centre as isize - 2..).map(term).sum()
}

fn differences([earlier, current]: &[Plane<f32>; 2]) -> Vec<f32> {
    let sum =
        |y| earlier.row(y).iter().zip(current.row(y)).map(|(a, b)| (a - b).abs()).sum::<f32>();
    (0..current.height).map(sum).collect()
}
