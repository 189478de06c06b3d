//! `merge` of one suite on several devices.

use super::*;

/// The candidate prints `$VALUE`, on the device `$CARD`.
fn project(top: &str) -> Project {
    let side = |steps: &[&str]| {
        format!("command = {}\noutput = 'stdout'\ncapture = '^([\\d.]+)\\s'", fake(steps))
    };
    let on_a_card =
        side(&["env", "VALUE", "env", "CARD", "ignore", "{case}"]) + "\ndevice = '^(Card .)'";
    let project = Project::with_backends(&side(&["print", "1.5", "ignore", "{case}"]), &on_a_card);
    project.write(
        "ulpgate.toml",
        format!("{top}\n{}[[case]]\nname = 'more'", project.read("ulpgate.toml")),
    );
    project.limits("[default]\nabs = 0.01");
    project
}

impl Project {
    fn leg(&self, report: &str, card: &str, value: &str, flags: &[&str]) {
        let mut command = ulpgate(self.path());
        run(command
            .args(["run", "--json-out", report])
            .args(flags)
            .env("CARD", card)
            .env("VALUE", value));
    }

    fn merge(&self, reports: &str) -> Ran {
        run(ulpgate(self.path()).arg("merge").args(reports.split(' ')))
    }
}

#[test]
fn legs_make_one_table_and_each_must_be_whole_sound_and_of_one_suite() {
    let project = project("");
    project.leg("a", "Card A", "1.5", &[]);
    project.leg("b", "Card B", "1.502", &[]);
    project.leg("wrong", "Card B", "1.6", &[]);
    project.leg("loose", "Card B", "1.6", &["--tolerance-abs", "0.2"]);
    project.leg("narrow", "Card B", "1.5", &["--case", "more"]);
    project.leg("b1", "Card B", "1.5", &["--partition", "1/2"]);
    project.leg("b2", "Card B", "1.5", &["--partition", "2/2"]);
    let ran = project.merge("a b");
    ran.exits(0)
        .says("4 ok")
        .says("feature | Card A | Card B")
        .says("numbers | OK 0   | OK 2.00e-3");
    project.merge("a wrong").exits(1).says("FAIL numbers / numbers / a vs b on Card B");
    project.merge("a loose").exits(1).says("the limits");
    project.merge("a narrow").exits(1).says("the cases");
    project.merge("a a").exits(1).says("doubled");
    project.merge("b1 a b2").exits(0).says("4 ok");
    project.merge("a b1").exits(1).says("part 2/2 of Card B");
}

#[test]
fn a_leg_that_the_manifest_names_must_run_the_whole_suite() {
    let project = project("legs = ['Card A', 'Card B']");
    for (report, card) in [("a", "Card A"), ("b", "Card B"), ("c", "Card C")] {
        project.leg(report, card, "1.5", &[]);
    }
    project.merge("a b c").exits(0);
    project.merge("a c").exits(1).says("leg Card B").says("it is missing");
    project.leg("a1", "Card A", "1.5", &["--partition", "1/2"]);
    project.leg("b2", "Card B", "1.5", &["--partition", "2/2"]);
    project.merge("a1 b2").exits(1).says("part 2/2 of Card A");
}
