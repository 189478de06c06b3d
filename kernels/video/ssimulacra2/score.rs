//! The score from the norms of the error maps, with the weights that libjxl's authors fitted.

use libm::pow;

pub const SCALES: usize = 6;

/// By channel, by scale, and in the order of [`super::errors::Errors`].
const WEIGHTS: [[[f64; 6]; SCALES]; 3] = [
    [
        [0.0, 0.0007376606707406586, 0.0, 0.0, 0.0007793481682867309, 0.0],
        [
            0.0,
            0.0004371155730107379,
            0.0,
            1.1041726426657346,
            0.00066284834129271,
            0.00015231632783718752,
        ],
        [0.0, 0.0016406437456599754, 0.0, 1.8422455520539298, 11.441172603757666, 0.0],
        [
            0.0007989109436015163,
            0.000176816438078653,
            0.0,
            1.8787594979546387,
            10.94906990605142,
            0.0,
        ],
        [
            0.0007289346991508072,
            0.9677937080626833,
            0.0,
            0.00014003424285435884,
            0.9981766977854967,
            0.00031949755934435053,
        ],
        [0.0004550992113792063, 0.0, 0.0, 0.0013648766163243398, 0.0, 0.0],
    ],
    [
        [0.0, 0.0, 0.0, 7.466890328078848, 0.0, 17.445833984131262],
        [
            0.0006235601634041466,
            0.0,
            0.0,
            6.683678146179332,
            0.00037724407979611296,
            1.027889937768264,
        ],
        [
            225.20515300849274,
            0.0,
            0.0,
            19.213238186143016,
            0.0011401524586618361,
            0.001237755635509985,
        ],
        [
            176.39317598450694,
            0.0,
            0.0,
            24.43300999870476,
            0.28520802612117757,
            0.0004485436923833408,
        ],
        [0.0, 0.0, 0.0, 34.77906344483772, 44.835625328877896, 0.0],
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    ],
    [
        [0.0, 0.0008680556573291698, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0005313191874358747, 0.0, 0.00016533814161379112, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.0004179171803251336, 0.0017290828234722833, 0.0],
        [0.0020827005846636437, 0.0, 0.0, 8.826982764996862, 23.19243343998926, 0.0],
        [
            95.1080498811086,
            0.9863978034400682,
            0.9834382792465353,
            0.0012286405048278493,
            171.2667255897307,
            0.9807858872435379,
        ],
        [0.0, 0.0, 0.0, 0.0005130064588990679, 0.0, 0.00010854057858411537],
    ],
];

/// Whether the structure error counts here. Where it does not, three blurs of five are spared.
pub fn weighs_structure(scale: usize, channel: usize) -> bool {
    let [mean, _, _, fourth_norm, ..] = WEIGHTS[channel][scale];
    mean != 0.0 || fourth_norm != 0.0
}

/// The sums of each of [`super::errors::Errors`] over a plane, for X, Y and B.
pub type ScaleSums = [[f64; 6]; 3];

pub fn score(scales: &[ScaleSums], sizes: &[(usize, usize)]) -> f64 {
    let mut error = 0.0;
    for (channel, weights) in WEIGHTS.iter().enumerate() {
        for ((sums, (width, height)), weights) in scales.iter().zip(sizes).zip(weights) {
            for (term, (sum, weight)) in sums[channel].iter().zip(weights).enumerate() {
                let mean = sum / (width * height) as f64;
                error += weight * if term < 3 { mean } else { mean.sqrt().sqrt() };
            }
        }
    }
    let error = error * 0.9562382616834844;
    let error = 2.326765642916932 * error - 0.020884521182843837 * error * error
        + 6.248496625763138e-5 * error * error * error;
    100.0 - 10.0 * pow(error, 0.6276336467831387)
}
