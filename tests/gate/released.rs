//! Files that the first release wrote, kept as it wrote them in `tests/released/1/`.

use std::path::Path;

use super::Project;
use crate::common::{Ran, run, support_program, ulpgate};

fn stored() -> Project {
    let (project, root) =
        (Project::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/1"));
    for entry in
        walkdir::WalkDir::new(&root).into_iter().flatten().filter(|it| it.file_type().is_file())
    {
        let name = entry.path().strip_prefix(&root).unwrap().to_str().unwrap();
        project.write(name, std::fs::read(entry.path()).unwrap());
    }
    let fake = support_program("fake-engine");
    std::fs::copy(&fake, project.path().join(fake.file_name().unwrap())).unwrap();
    project
}

fn command(project: &Project, words: &str) -> Ran {
    run(ulpgate(project.path()).args(words.split(' ')))
}

#[test]
fn its_manifest_tolerances_and_baselines_give_the_same_verdicts() {
    let project = stored();
    project.run(&[]).exits(0);
    let verdicts = |name: &str| {
        let report: serde_json::Value = serde_json::from_str(&project.read(name)).unwrap();
        let keys = ["case", "feature", "backend_a", "backend_b", "status", "tolerance_source"];
        let verdict = |cell: &serde_json::Value| keys.map(|key| cell[key].clone());
        (report["cells"].as_array().unwrap().iter().map(verdict).collect::<Vec<_>>(), report)
    };
    let [(then, old), (now, new)] = ["whole.json", "report.json"].map(verdicts);
    assert_eq!(then, now);
    has_every_field(&old, &new);
    command(&project, "bless").exits(0).says("0 new, 0 moved").says("0 removed");
    project.write("folder/b.txt", "changed").run(&[]).exits(1).says("stale");
}

fn has_every_field(old: &serde_json::Value, new: &serde_json::Value) {
    assert_eq!(std::mem::discriminant(old), std::mem::discriminant(new), "{old} is now {new}");
    for (key, value) in
        old.as_object().into_iter().flatten().filter(|(key, _)| *key != "environment")
    {
        has_every_field(value, new.get(key).unwrap_or_else(|| panic!("`{key}` is gone")));
    }
    let items = |value: &'_ serde_json::Value| value.as_array().cloned().unwrap_or_default();
    items(old).iter().zip(items(new)).for_each(|(old, new)| has_every_field(old, &new));
}

#[test]
fn its_recording_compares_with_todays_and_can_be_replaced() {
    let project = stored();
    project.run(&["--record", "today"]).exits(0);
    command(&project, "compare recording today").exits(0).says("0 errors, 0 skipped");
    project.run(&["--record", "recording"]).exits(0);
    command(&project, "compare recording today").exits(0);
}

#[test]
fn its_parts_merge() {
    let project = stored();
    command(&project, "merge part-1.json part-2.json")
        .exits(0)
        .says("1 skipped (1 declared as known)");
    command(&project, "merge part-1.json").exits(1).says("part 2/2");
}
