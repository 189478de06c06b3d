//! Files as other programs really save them.

use super::{Folder, npy, safetensors};

fn array(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), data].concat()
}

/// Two channels of integers with `width` bytes each.
fn wav(rate: u32, width: u8, samples: &[i32], other_chunk: &[u8]) -> Vec<u8> {
    let bytes = |sample: &i32| sample.to_le_bytes().into_iter().take(width.into());
    let data: Vec<_> = samples.iter().flat_map(bytes).collect();
    let format = [&rate.to_le_bytes()[..], &[0; 4], &[2 * width, 0, 8 * width, 0]].concat();
    let start = b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0\x01\0\x02\0";
    [start, &format[..], other_chunk, b"data", &(data.len() as u32).to_le_bytes(), &data].concat()
}

#[test]
fn sound_is_compared_by_its_samples_and_its_rate() {
    for width in [2, 3, 4] {
        let (folder, samples) = (Folder::new(), [-900, 40, 7000, -3, 150, -12000]);
        folder.put("a.wav", wav(48000, width, &samples, b""));
        let against = |bytes, flags: &str| {
            folder.put("b.wav", bytes).run(&format!("compare a.wav b.wav{flags}"))
        };
        against(wav(48000, width, &samples, b"LIST\x03\0\0\0enc\0"), "").exits(0);
        let moved = wav(48000, width, &[-900, 40, 7000, -4, 150, -12000], b"");
        against(moved.clone(), "").exits(1).says("element [1, 1]").says("-4");
        against(moved.clone(), " --tolerance-abs 1").exits(0);
        against(moved[..moved.len() - 1].into(), "").exits(2).says("cut short");
        against(wav(44100, width, &samples, b""), "").exits(1).says("44100 Hz");
    }
    let (folder, silence) = (Folder::new(), wav(8000, 2, &[0; 8], b""));
    folder.put("a.wav", &silence).put("b.wav", &silence).run("compare a.wav b.wav").exits(1);
}

#[test]
fn each_field_of_a_record_is_a_tensor_and_its_words_take_no_limit() {
    let descr = "[('id', '|S3'), ('', '|V2'), ('at', [('x', '>i2', (2,))]), ('t', '<m8[s]')]";
    let table = |id: &[u8; 3], x: u8| {
        let first = [&b"abc..\0\x50\x01\x07"[..], &500i64.to_le_bytes()].concat();
        let second = [&id[..], &[x, x, 0, 90, 3, x], &900i64.to_le_bytes()].concat();
        array(descr, "(2,)", &[first, second].concat())
    };
    let folder = Folder::new();
    folder.put("a.npy", table(b"csr", 4));
    let against =
        |bytes, flags: &str| folder.put("b.npy", bytes).run(&format!("compare a.npy b.npy{flags}"));
    against(table(b"csr", 4), "").exits(0).says("t[s]");
    against(table(b"csr", 5), "").exits(1).says("at.x").says("element [1, 1]").says("773");
    against(table(b"csr", 5), " --tolerance-abs 1").exits(0);
    against(table(b"css", 4), " --tolerance-abs 1").exits(1).says("id");
}

#[test]
fn equal_words_are_no_evidence_for_the_zeros_beside_them() {
    let (folder, descr) = (Folder::new(), "[('name', '|S2'), ('mass', '<f4')]");
    let table = array(descr, "(2,)", b"ab\0\0\0\0cd\0\0\0\0");
    folder.put("a.npy", &table).put("b.npy", &table).run("compare a.npy b.npy").exits(1);
}

#[test]
fn every_array_that_was_appended_to_a_file_is_judged() {
    let (folder, first) = (Folder::new(), npy(&[2], &[1.0, 2.0]));
    let both = |last| [first.clone(), npy(&[2], &[3.0, last])].concat();
    folder.put("a.npy", both(4.0)).put("b.npy", both(4.0)).run("compare a.npy b.npy").exits(0);
    folder.put("b.npy", both(5.0)).run("compare a.npy b.npy").exits(1).says("1 of 2 tensors");
    folder.put("b.npy", &first).run("compare a.npy b.npy").exits(1);
    folder.run("compare b.npy a.npy").exits(1);
}

#[test]
fn a_complex_number_is_held_to_its_distance_and_its_modulus() {
    let of = |parts: [f32; 4]| array("'<c8'", "(2,)", &parts.map(f32::to_le_bytes).concat());
    let folder = Folder::new();
    folder.put("a.npy", of([3.0, 4.0, 0.0, -10.0])).put("b.npy", of([3.03, 4.04, 0.05, -10.0]));
    for (limit, status) in
        [("atol 0.045", 1), ("atol 0.051", 0), ("rtol 0.009", 1), ("rtol 0.011", 0)]
    {
        folder.run(&format!("compare a.npy b.npy --{limit}")).exits(status);
    }
}

#[test]
fn a_png_is_one_picture_however_it_is_stored() {
    let png = |colours, depth, samples: &[u8]| {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, 2, 1);
        encoder.set_color(colours);
        encoder.set_depth(depth);
        encoder.write_header().unwrap().write_image_data(samples).unwrap();
        bytes
    };
    use png::{BitDepth::*, ColorType::*};
    let folder = Folder::new();
    folder.put("a.png", png(Grayscale, Eight, &[9, 200]));
    for (other, status) in [
        (png(Rgba, Eight, &[9, 9, 9, 255, 200, 200, 200, 255]), 0),
        (png(Rgba, Eight, &[9, 9, 9, 255, 200, 200, 200, 254]), 1),
        (png(Rgb, Eight, &[9, 9, 9, 200, 200, 201]), 1),
        (png(GrayscaleAlpha, Sixteen, &[9, 9, 255, 255, 200, 200, 255, 255]), 0),
        (png(Grayscale, Sixteen, &[9, 9, 200, 0]), 1),
    ] {
        folder.put("b.png", other).run("compare a.png b.png").exits(status);
        folder.run("compare b.png a.png").exits(status);
    }
}

#[test]
fn padded_rows_are_trimmed_by_the_rule_that_is_proposed() {
    let (folder, padded) =
        (Folder::new(), |last| npy(&[2, 4], &[1., 2., 3., 0., 4., 5., last, 0.]));
    folder.put("a.npy", npy(&[2, 3], &[1., 2., 3., 4., 5., 6.])).put("b.npy", padded(6.0));
    folder.run("compare a.npy b.npy").exits(1).says("trim = 3");
    let with = |length| {
        folder.put("t.toml", format!("version = 1\npair = [{{ name = 'a', trim = {length} }}]"));
        folder.run("compare a.npy b.npy --tolerances t.toml")
    };
    with(3).exits(0);
    with(4).exits(1).says("fewer than 4");
    folder.put("b.npy", padded(7.0));
    with(3).exits(1).says("element [1, 2]");
}

#[test]
fn a_proposal_ignores_only_the_layers_that_are_lacking() {
    let layers = ["l.0", "l.1", "l.2"].map(|name| (name, &[1.0, 2.0][..]));
    let folder = Folder::new();
    folder.put("a.safetensors", safetensors(&layers));
    for (kept, pattern) in [(2, r"'l\.2'"), (1, r"'l\.(1|2)'")] {
        folder.put("b.safetensors", safetensors(&layers[..kept]));
        folder.run("compare a.safetensors b.safetensors").exits(1).says(pattern);
    }
}

#[test]
fn a_log_may_begin_with_blank_lines_or_a_list_of_its_fields() {
    let lines = "n:1 mse_avg:6.00 psnr_avg:40.35\nn:2 mse_avg:7.00 psnr_avg:39.68\n";
    let folder = Folder::new();
    for start in ["psnr_log_version:2 fields:n,mse_avg,psnr_avg\n", "\r\n\r\n\r\n"] {
        folder.put("a.log", lines).put("b.log", format!("{start}{lines}"));
        folder.run("compare a.log b.log").exits(0);
    }
}
