//! Case matrices and shared defaults in a manifest.

use super::*;

fn project(cases: &str) -> Folder {
    let folder = Folder::new();
    for (prompt, value) in [("short", 1.0), ("long", 2.0)] {
        for name in ["ref", "4", "8"] {
            folder.put(&format!("{prompt}.{name}.npy"), npy(&[1], &[value]));
        }
    }
    let backends = copier("a", "{input}", "'npy'") + &copier("b", "{prompt}.{bits}.npy", "'npy'");
    folder.put("ulpgate.toml", format!("version = 1\n{backends}{cases}"));
    folder
}

fn cases_of(folder: &Folder, line: &str, code: i32) -> Vec<String> {
    folder.run(&format!("{line} --json-out report.json")).exits(code);
    let report = read_json(&folder.path("report.json"));
    let named =
        |cell: &serde_json::Value| format!("{} {}", cell["case"], cell["status"]).replace('"', "");
    report["cells"].as_array().unwrap().iter().map(named).collect()
}

#[test]
fn each_combination_is_a_case_with_its_values_in_keys_and_commands() {
    let folder = project(
        "[case_defaults]\ninput = '{prompt}.ref.npy'\nextended = true\nframes = 3\n\
         matrix = { prompt = ['short', 'long'], bits = [4, 8] }\n\
         [[case]]\nname = 'logits'\nextended = false\n\
         [[case]]\nname = 'q{bits}'\ninput = 'long.ref.npy'\nmatrix = { bits = [8], prompt = ['long'] }",
    );
    folder.put("long.4.npy", npy(&[1], &[2.5]));
    let all = ["logits/short/4 OK", "logits/short/8 OK", "logits/long/4 FAIL", "logits/long/8 OK"];
    assert_eq!(cases_of(&folder, "run", 1), all);
    assert_eq!(cases_of(&folder, "run --extended q8", 0), ["q8/long OK"]);
    folder.put("tolerances.toml", "version = 1\n[[override]]\ncase = 'logits/*/4'\nabs = 0.5");
    folder.run("run").exits(0).says("4 ok");
}

#[test]
fn a_matrix_that_cannot_be_meant_is_refused() {
    let many = format!("{:?}", Vec::from_iter(0..200));
    for (matrix, cause) in [
        ("prompt = ['long'], bits = []", "`bits` has no value"),
        ("prompt = ['long'], bits = [4], seed = [1, 2]", "nothing uses the matrix's `seed`"),
        ("prompt = ['long'], bits = [4, 4]", "two cases are named `c/long/4`"),
        ("prompt = ['long'], bits = [0.5]", "in quotes"),
        ("prompt = ['long'], bits = [4], output = ['x']", "cannot use that name"),
        ("prompt = ['long']", "{bits} is no placeholder"),
        (&format!("prompt = {many}, bits = {many}"), "past the limit"),
    ] {
        let case = format!("[[case]]\nname = 'c'\ninput = 'long.ref.npy'\nmatrix = {{ {matrix} }}");
        project(&case).run("run").exits(2).says(cause);
    }
    project("[case_defaults]\ninptu = 'x'").run("run").exits(2).says("did you mean `input`");
}
