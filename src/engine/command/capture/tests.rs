use super::*;

fn read(pattern: &str, text: &str) -> Result<Vec<Score>> {
    Ok(Capture::new(&[pattern.into()])?.read(text)?.metrics[0].clone())
}

#[test]
fn part_of_a_number_is_refused() {
    for (pattern, text, cause) in [
        (r"(\d\.\d\d)", "1.500e-3", "before its other digits"),
        (r"=(\d+)", "=76,667", "decimal comma"),
        (r"=(\d+)", "=76.5", "its decimals"),
        (r"=(\d+)", "=76'667", "thousands"),
        (r"=(\d+)", "=0x1f", "hexadecimal"),
        (r"=([\d.]+)", "=1.5e\u{2212}7", "its exponent"),
        (r"=([\d.]+)", "=1.5D+07", "its exponent"),
        (r".*(\d+\.\d+)", "y 12.5", "after its other digits"),
        (r"(\d+\.\d+)$", "1,234.5", "thousands"),
        (r"(\d{1,3}\.\d+)$", "1,234.5", "thousands"),
        (r"(\d+\.\d+)$", "1\u{202f}234.5", "thousands"),
        (r"(\d+)$", "76,5", "decimal comma"),
        (r"(\d+)$", "0.5", "other digits"),
        (r"(\d+)$", "y = .5", "decimal point"),
        (r"(\d+)$", "1.5e-7", "before its exponent"),
        (r"(-?\d+)$", "1.5e-7", "before its exponent"),
        (r"([\d.]+)", "y = -1.5", "its sign"),
        (r"-?([\d.]+)", "y=-15", "its sign"),
        (r"(-?[\d.]+)", "y = \u{2212}1.5", "its sign"),
        (r"(\d\.\d)", "1.5-2.5", "its sign"),
        (r"(inf)", "-inf", "its sign"),
    ] {
        let message = format!("{:#}", read(pattern, text).expect_err(text));
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn what_stands_beside_a_whole_number_is_no_part_of_it() {
    for (pattern, text, expected) in [
        (r"^\d+,(\S+)", "3,234.5", &[234.5][..]),
        (r"([\d.]+)", "[1,234.5,2]", &[1.0, 234.5, 2.0]),
        (r"(\d+\.\d+)", "It is 1.5. Then 2.5dB, 3.5e", &[1.5, 2.5, 3.5]),
        (r"(\d+)", "layer-3 layer.4 wait...5 x_100", &[3.0, 4.0, 5.0, 100.0]),
        (r"psnr-(\S+)", "psnr-1.5", &[1.5]),
        (r"(-?\d\.\d)", "1.5-2.5", &[1.5, -2.5]),
        (r"(\d\d)", "1234", &[12.0, 34.0]),
        (r"y1(\s+\S+)", "y1 2", &[2.0]),
    ] {
        let expected: Vec<_> = expected.iter().copied().map(Score::Number).collect();
        assert_eq!(read(pattern, text).unwrap(), expected, "{text}");
    }
}

#[test]
fn large_integers_keep_every_digit() {
    let found = read(r"(\S+)", "9007199254740992 9007199254740993 +9007199254740993").unwrap();
    assert!(found[0] != found[1] && found[1] == found[2]);
}
