use std::io::BufReader;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Score::{Absent, Null, Number};
use super::*;

const JSON: &str = r#"{
  "version": "3.2.0",
  "fps": 1857.01,
  "frames": [
    { "frameNum": 0, "metrics": { "psnr_y": 7.676808, "cambi": -0.002910 } },
    { "frameNum": 2, "metrics": { "psnr_y": 60.000000, "cambi": 0.006900 } }
  ],
  "pooled_metrics": { "psnr_y": { "min": 7.676808, "max": 60.000000 } },
  "aggregate_metrics": { "apsnr_y": 7.671924 }
}"#;
const XML: &str = r#"<VMAF version="3.2.0">
  <params qualityWidth="64" qualityHeight="64" />
  <frames>
    <frame frameNum="0" psnr_y="7.676808" cambi="-0.002910" />
    <frame frameNum="2" psnr_y="60.000000" cambi="0.006900" />
  </frames>
  <pooled_metrics><metric name="psnr_y" min="7.676808" max="60.000000" /></pooled_metrics>
  <aggregate_metrics apsnr_y="7.671924" />
</VMAF>"#;
const CSV: &str = "Frame,psnr_y,cambi,\n0,7.676808,-0.002910,\n2,60.000000,0.006900,\n";
const SUB: &str = "{0}{1}frame: 0|psnr_y: 7.676808|cambi: -0.002910|
{2}{3}frame: 2|psnr_y: 60.000000|cambi: 0.006900|
";

#[track_caller]
fn log(text: &str) -> ScoreLog {
    parse(text.as_bytes()).unwrap()
}

#[track_caller]
fn refused(text: &str, cause: &str) {
    let message = format!("{:#}", parse(text.as_bytes()).unwrap_err());
    assert!(message.contains(cause), "{message}");
}

fn word(text: &str) -> Score {
    Score::Word(Word::new(text))
}

fn csv_of(scores: &[&str]) -> String {
    let rows = scores.iter().enumerate().map(|(frame, score)| format!("{frame},{score}\n"));
    format!("Frame,m\n{}", rows.collect::<String>())
}

#[test]
fn the_four_formats_give_one_log() {
    let json = log(JSON);
    assert_eq!(json.frames, [0, 2]);
    assert_eq!(json.metrics["psnr_y"], [Number(7.676808), Number(60.0)]);
    assert_eq!(json.metrics["cambi"], [Number(-0.00291), Number(0.0069)]);
    assert_eq!(json.pooled["psnr_y"]["max"], Number(60.0));
    assert_eq!(json.aggregates["apsnr_y"], Number(7.671924));
    assert_eq!((json.decimals, json.version.as_deref()), (Some(6), Some("3.2.0")));
    assert_eq!(log(XML), json);
    let csv = log(CSV);
    assert_eq!(log(SUB), csv);
    assert_eq!((csv.frames, csv.metrics, csv.decimals), (json.frames, json.metrics, Some(6)));
    assert!(csv.is_per_frame_only && !json.is_per_frame_only);
}

#[test]
fn older_layouts_give_the_same_scores() {
    for text in [
        r#"{"params": {"subsample": 1}, "metrics": ["vmaf"], "VMAF score": 82.3, "ExecFps": 9.5,
            "frames": [{"frameNum": 0, "metrics": {"vmaf": 81.2}}]}"#,
        r#"<VMAF><params subsample="1"/><fyi numOfFrames="1" aggregateVMAF="82.3" execFps="9.5"/>
            <frames><frame frameNum="0" vmaf="81.2"/></frames></VMAF>"#,
        r#"{"executorId": "VMAF_F0.2.7", "frames": [{"frameNum": 0, "VMAF_score": 81.2}],
            "aggregate": {"VMAF_score": 82.3, "method": "mean"}}"#,
        r#"<?xml version="1.0" ?><result executorId="VMAF_F0.2.7"><asset identifier="a_vs_b"/>
            <frames><frame VMAF_score="81.2" frameNum="0"/></frames>
            <aggregate VMAF_score="82.3" method="mean"/></result>"#,
    ] {
        let expected = ScoreLog {
            frames: vec![0],
            metrics: [("vmaf".into(), vec![Number(81.2)])].into(),
            pooled: [("vmaf".into(), [("mean".into(), Number(82.3))].into())].into(),
            is_pooled_one_way: true,
            ..ScoreLog::default()
        };
        assert_eq!(log(text), expected, "{text}");
    }
    let least = log(r#"<VMAF><fyi aggregateMS_SSIM="0.5" poolMethod="min"/></VMAF>"#);
    assert_eq!(least.pooled["ms_ssim"]["min"], Number(0.5));
}

#[test]
fn a_number_in_an_unknown_place_is_a_score() {
    for text in [
        r#"{"mine": {"best": 3, "by": "me"}, "wall_time": 0.2,
            "frames": [{"frameNum": 0, "more": {"edge": 2}, "type": "I", "metrics": {"a": 1}}]}"#,
        r#"<VMAF><mine best="3" by="me"/><wall_time>0.2</wall_time>
            <frame frameNum="0" type="I"><more edge="2"/><a>1</a></frame></VMAF>"#,
    ] {
        let found = log(text);
        assert_eq!(
            found.aggregates,
            IndexMap::from([("mine.best".into(), Number(3.0)), ("mine.by".to_owned(), word("me"))])
        );
        assert_eq!(found.metrics["type"], [word("I")]);
        assert_eq!(found.metrics["more.edge"], [Number(2.0)]);
        assert_eq!(found.metrics["a"], [Number(1.0)]);
        assert_eq!(Vec::from_iter(found.unjudged), ["wall_time"]);
    }
    assert_eq!(log(r#"{"frames": [], "ci": [1, 2]}"#).aggregates["ci.1"], Number(2.0));
    refused(&format!(r#"{{"frames": [], "{}": [1]}}"#, "n".repeat(600)), "past the limit");
}

#[test]
fn notes_are_listed_and_words_among_numbers_are_refused() {
    let clean = log(CSV);
    for (saved, name) in [
        (
            "Frame,psnr_y,cambi,Remarks\n0,7.676808,-0.002910,\"low, see 2.\"\n2,60,0.0069,\n",
            "Remarks",
        ),
        ("Frame;When;psnr_y;cambi\n0;2024-01-02;7,676808;-0,00291\n2;10:30:00;60;0,0069\n", "When"),
    ] {
        assert_eq!(log(saved), ScoreLog { unjudged: [name.into()].into(), ..clean.clone() });
    }
    for text in [JSON, XML, CSV, SUB] {
        refused(&text.replace("-0.002910", "oops"), "cambi is \"oops\", which is not a number");
    }
    for spoilt in ["41.2 dB", "45%", "\"1,234.5\"", "\u{2212}1.5"] {
        refused(&csv_of(&[spoilt]), "not a number");
    }
}

#[test]
fn text_is_a_result_wherever_it_stands() {
    let found = log("mean,82.5\n,Frame,kind,lost\nx,0,I,#N/A,odd\n");
    assert_eq!(found.aggregates["mean"], Number(82.5));
    let first: Vec<_> = found.metrics.values().map(|scores| scores[0]).collect();
    assert_eq!(first, [word("x"), word("I"), Null, word("odd")]);
    let found = log(r#"{"frames": [], "converged": false, "best": null, "host": "a"}"#);
    assert_eq!(Vec::from_iter(found.aggregates.into_values()), [word("false"), word("(null)")]);
    let found = log("<VMAF><a>x &amp; y</a><a>z</a><b><![CDATA[1.5]]></b></VMAF>");
    assert_eq!(Vec::from_iter(found.aggregates.into_values()), [word("x & y|z"), Number(1.5)]);
    let long = |end: &str| Word::new(&format!("a{}{end}", "é".repeat(40)));
    assert!(long("1") != long("2") && long("1") == Word::new(long("1").as_str()));
}

#[test]
fn large_integers_keep_every_digit() {
    for text in [JSON, XML, CSV, SUB] {
        let first = |number| log(&text.replace("-0.002910", number)).metrics["cambi"][0];
        assert_eq!(first("9007199254740992"), Number(2f64.powi(53)));
        assert_eq!(first("9007199254740993"), word("9007199254740993"));
        assert_eq!(first("-018446744073709551615.00"), word("-18446744073709551615"));
        assert_eq!(first("9.007199254740993e15"), Number(2f64.powi(53)));
        assert_eq!(first("100000000000000000000000"), Number(1e23));
        refused(&text.replace("-0.002910", "100000000000000000000001"), "limit of 22 digits");
    }
}

#[test]
fn says_where_each_extractor_ran() {
    let found = log(r#"{"device": "Arc \"B580\" \u00ae", "other": [{"a": [1]}], "frames": [],
        "feature_backends": [{"backend": "sycl", "extractor": "psnr_sycl"}]}"#);
    assert_eq!(found.device.unwrap(), "Arc \"B580\" ®");
    let twin = FeatureBackend { extractor: "psnr_sycl".into(), backend: "sycl".into() };
    assert_eq!(found.feature_backends, Some(vec![twin]));
    assert_eq!(log(JSON).feature_backends, None);
    refused(r#"{"frames": [], "feature_backends": [{"extractor": "psnr"}]}"#, "lacks");
}

#[test]
fn reads_scores_that_are_not_finite() {
    for text in [JSON, XML, CSV, SUB] {
        let first = |word| log(&text.replace("-0.002910", word)).metrics["cambi"][0];
        assert_eq!(first("null"), Null);
        assert_eq!(first("inf"), Number(f64::INFINITY));
        assert_eq!(first("-Infinity"), Number(f64::NEG_INFINITY));
        for word in ["nan", "-nan", "NaN", "-nan(ind)"] {
            assert!(matches!(first(word), Number(value) if value.is_nan()), "{word}");
        }
        refused(&text.replace("-0.002910", "0.1x"), "cambi is \"0.1x\", which is not a number");
    }
}

#[test]
fn a_decimal_comma_is_named() {
    for text in [JSON, XML, CSV, SUB] {
        refused(&text.replace("7.676808", "76,667"), "decimal comma");
    }
    refused(&JSON.replace("1857.01", "1857,01"), "line 3: fps has a comma");
}

#[test]
fn a_log_cut_anywhere_is_never_misread() {
    for text in [JSON, XML] {
        for end in 1..text.len() {
            refused(&text[..end], "cut short");
        }
    }
    // CSV has no ending, so a cut between rows shows only as missing frames.
    let whole = log(CSV);
    for end in CSV.find('\n').unwrap()..CSV.len() {
        if let Ok(cut) = parse(&CSV.as_bytes()[..end]) {
            assert!(CSV[..end].trim_end().ends_with(','), "{:?}", &CSV[..end]);
            assert!(cut.metrics.iter().all(|(name, got)| whole.metrics[name].starts_with(got)));
        }
    }
    refused(&SUB[..SUB.len() - 4], "line 2: the log is cut short");
    refused("", "empty");
}

#[test]
fn frames_are_sorted_and_gaps_are_marked() {
    let found = log(r#"{"frames": [, {"metrics": {"a": 1}, "frameNum": 5},
        {"frameNum": 1, "metrics": {"b": 2,}}, {"frameNum": 3, "metrics": {"b": 4, "a": 3}}]}"#);
    assert_eq!(found.frames, [1, 3, 5]);
    assert_eq!(found.metrics["a"], [Absent, Number(3.0), Number(1.0)]);
    assert_eq!(found.metrics["b"], [Number(2.0), Number(4.0), Absent]);
}

#[test]
fn what_is_doubled_or_foreign_is_refused() {
    refused(&JSON.replace("\"frameNum\": 2", "\"frameNum\": 0"), "frame 0 appears twice");
    refused(&JSON.replace("\"max\"", "\"min\""), "min of psnr_y appears twice");
    for text in [JSON, XML, CSV, SUB] {
        refused(&text.replace("psnr_y", "Cambi_feature_cambi_score"), "twice in one frame");
    }
    refused(&JSON.repeat(2), "more text follows");
    refused(&XML.repeat(2), "more text follows");
    refused(&format!("{XML} vmaf: 3"), "more text follows");
    refused(r#"{"frames": [], "device": "a", "device": "b"}"#, "appears twice");
    refused(r#"<VMAF><frame frameNum="0" frameNum="1"/></VMAF>"#, "appears twice");
    refused(&JSON.replace("apsnr", "psnr").replace("\"min", "\"aggregate"), "appears twice");
    for foreign in ["{\"cells\": []}", "<html></html>", "a,b\n1,2\n"] {
        refused(foreign, "not a vmaf score log");
    }
    refused(&format!("{{\"a\": {}", "[".repeat(100_000)), "nested past");
    let frames: String =
        (0..2000).map(|n| format!("{{\"frameNum\":{n},\"metrics\":{{\"m{n}\":1}}}},")).collect();
    refused(&format!("{{\"frames\":[{frames}]}}"), "fewer than 1 in 64");
}

#[test]
fn only_evidence_makes_a_log_rounded() {
    let decimals = |scores| log(&csv_of(scores)).decimals;
    assert_eq!(decimals(&["60.000000"]), Some(6));
    assert_eq!(decimals(&["1.0", "7.83483", "2.1e-05"]), Some(6), "saved again by Python");
    assert_eq!(decimals(&["0.123456", "0.0000000312345678", "1.0000000312345678"]), Some(6));
    assert_eq!(decimals(&["0.123456", "0.12345678901234566"]), None);
    assert_eq!(decimals(&["0.000001", "3.1234567890123456e-9"]), None);
    assert_eq!(decimals(&["60", "0.5", "0.015625", "inf"]), None);
}

#[test]
fn csv_survives_a_spreadsheet() {
    let clean = log(CSV);
    for saved in [
        CSV.replace('\n', "\r\n"),
        CSV.replace('\n', "\r"),
        CSV.replace(",\n", "\n").trim_end().to_owned(),
        CSV.replace('\n', ",,\n\n,,,\n"),
        CSV.replace(',', ", "),
        CSV.replace(',', "\t"),
        format!("sep=;\nScores, by frame\n\n{}", CSV.replace(',', ";")),
        CSV.replace(',', ";").replace('.', ","),
        ",\"cambi\",\"frame\",\"psnr_y\"\n1,0.0069,2.0,60\n0,-0.00291,0.0,7.676808\n".to_owned(),
    ] {
        assert_eq!(log(&saved), clean, "{saved}");
    }
    assert_eq!(log("Frame,a,b,\n0,,2,\n1,1,,\n").metrics["b"], [Number(2.0), Absent]);
    refused("Frame,a,b,\n0,2.5,\n1,1.5,2.5,\n", "line 2: the row has 2 cells for 3 columns");
    refused("Frame;a\n0;76,667\n", "may be a decimal comma or separate thousands");
    refused("Frame;a\n0;1.234\n1;0,5\n", "may be a decimal comma or separate thousands");
}

#[test]
fn byte_order_marks_change_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scores");
    for text in [JSON, XML, CSV, SUB] {
        let marked = format!("\u{feff}{text}");
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [marked.into_bytes(), utf16] {
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(read(&path).unwrap(), log(text));
        }
    }
    std::fs::File::create(&path).unwrap().set_len(LOG_LIMIT + 1).unwrap();
    assert!(read(&path).unwrap_err().to_string().contains("limit of 2048 MiB"));
}

#[test]
fn long_names_become_short() {
    for (long, short) in [
        ("Cambi_feature_cambi_score", "cambi"),
        ("VMAF_integer_feature_vif_scale3_score", "integer_vif_scale3"),
        ("VMAF_feature_adm_scale0_score", "adm_scale0"),
        ("Speed_chroma_feature_speed_chroma_uv_score", "speed_chroma_uv"),
        ("VMAF_integer_feature_motion_sad_score", "VMAF_integer_feature_motion_sad_score"),
    ] {
        assert_eq!(short_name(long), short);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_double_keeps_its_bits(bits: u64, buffer in 2..40usize) {
        let value = f64::from_bits(bits);
        prop_assume!(!value.is_nan());
        for text in [JSON, XML, CSV, SUB] {
            let text = text.replace("-0.002910", &format!("{value:.16e}"));
            let found = parse(BufReader::with_capacity(buffer, text.as_bytes())).unwrap();
            prop_assert!(matches!(found.metrics["cambi"][0], Number(got) if got.to_bits() == bits));
        }
    }

    #[test]
    fn a_damaged_log_is_refused_or_well_formed(damage: [(prop::sample::Index, u8); 2]) {
        for text in [JSON, XML, CSV, SUB] {
            let mut bytes = text.as_bytes().to_vec();
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            if let Ok(found) = parse(bytes.as_slice()) {
                prop_assert!(found.frames.is_sorted_by(|a, b| a < b));
                prop_assert!(found.metrics.values().all(|got| got.len() == found.frames.len()));
            }
        }
    }
}

#[test]
fn comments_above_a_json_log_are_passed_over() {
    let clean = r#"{"frames": [{"frameNum": 0, "metrics": {"m": 1.5}}]}"#;
    assert_eq!(log(&format!("// exported\r\n // by me\n{clean}")), log(clean));
}
