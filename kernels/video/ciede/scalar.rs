use super::difference::{chroma, compare_hues, coupling, distance, hue_weight, polar, stretch};
use super::lab::{Conversion, Lab};
use super::{Ciede, in_parts};
use crate::video::frame::{Frame, Plane};

pub fn total_difference(ciede: &Ciede, frame: &Frame<Plane>) -> u128 {
    let mut total = 0;
    for y in 0..frame.reference[0].height {
        for x in 0..frame.reference[0].width {
            let [first, second] = [&frame.reference, &frame.distorted].map(|[luma, cb, cr]| {
                let [cb, cr] = [cb, cr].map(|plane| ciede.siting.sample(plane, x, y));
                lab(&ciede.conversion, [luma[(x, y)], cb, cr])
            });
            total += u128::from(in_parts(difference(first, second)));
        }
    }
    total
}

fn lab(conversion: &Conversion, [luma, cb, cr]: [u16; 3]) -> Lab {
    let linear = conversion.encoded_rgb(luma, cb, cr).map(|encoded| conversion.linear(encoded));
    let xyz = [0, 1, 2].map(|axis| conversion.tristimulus(axis, linear));
    conversion.opponents(xyz.map(|amount| conversion.compressed(amount)))
}

fn difference(first: Lab, second: Lab) -> f32 {
    let stretch = stretch(chroma(first.a, first.b), chroma(second.a, second.b));
    let (first, second) = (polar(first, stretch), polar(second, stretch));
    let (mean_hue, hue_change) = compare_hues(first.hue, second.hue);
    let coupling = coupling(first.chroma, second.chroma, mean_hue);
    distance(first, second, hue_change, hue_weight(mean_hue), coupling)
}
