//! Says what failing inputs share and passing ones lack. No I/O.

use std::collections::BTreeSet;
use std::fmt::Display;

/// The natural logarithm of the chance at which a condition counts as more than luck. It is one
/// in a thousand because some fifty conditions are tried on each group.
const SIGNIFICANT: f64 = -6.9;
const MOST_CONDITIONS: usize = 3;
const MOST_BOUNDS: usize = 24;
const VECTOR_WIDTHS: [usize; 8] = [2, 4, 8, 16, 32, 64, 128, 256];

/// One property of an input.
#[derive(Clone, Debug)]
pub struct Fact {
    name: &'static str,
    value: Value,
}

#[derive(Clone, Debug)]
enum Value {
    /// A length that code may work through in vectors.
    Size(usize),
    Amount(usize),
    Choice(String),
    /// The name is a statement.
    Flag(bool),
}

impl Fact {
    pub fn size(name: &'static str, value: usize) -> Self {
        Self { name, value: Value::Size(value) }
    }

    pub fn amount(name: &'static str, value: usize) -> Self {
        Self { name, value: Value::Amount(value) }
    }

    pub fn choice(name: &'static str, value: impl Display) -> Self {
        Self { name, value: Value::Choice(value.to_string()) }
    }

    pub fn flag(name: &'static str, value: bool) -> Self {
        Self { name, value: Value::Flag(value) }
    }
}

impl Value {
    fn number(&self) -> Option<usize> {
        if let Self::Size(number) | Self::Amount(number) = self { Some(*number) } else { None }
    }

    fn choice(&self) -> Option<&str> {
        if let Self::Choice(choice) = self { Some(choice) } else { None }
    }
}

fn value_of<'a>(facts: &'a [Fact], name: &str) -> Option<&'a Value> {
    facts.iter().find(|fact| fact.name == name).map(|fact| &fact.value)
}

struct Condition<'a> {
    name: &'static str,
    words: String,
    test: Box<dyn Fn(&Value) -> bool + 'a>,
    /// The logarithm of how many like it could have been fitted to the failures.
    freedom: f64,
}

impl Condition<'_> {
    fn holds(&self, facts: &[Fact]) -> bool {
        value_of(facts, self.name).is_some_and(&self.test)
    }

    fn count(&self, inputs: &[&[Fact]]) -> usize {
        inputs.iter().filter(|facts| self.holds(facts)).count()
    }

    /// Fisher's exact test: the log chance that so many of those it holds for fail by luck.
    fn chance(&self, failing: &[&[Fact]], passing: &[&[Fact]]) -> f64 {
        let (hits, all) = (self.count(failing), failing.len() + passing.len());
        let held = hits + self.count(passing);
        let ways = |k| ln_choose(failing.len(), k) + ln_choose(passing.len(), held - k);
        let terms = (hits..=held.min(failing.len())).map(|k| ways(k) - ln_choose(all, held));
        let add = |a: f64, b: f64| a.max(b) + libm::log1p(libm::exp(-(a - b).abs()));
        terms.reduce(add).unwrap_or(0.0) + self.freedom
    }
}

fn ln_choose(n: usize, k: usize) -> f64 {
    let ln_factorial = |n: usize| libm::lgamma(n as f64 + 1.0);
    ln_factorial(n) - ln_factorial(k) - ln_factorial(n - k)
}

fn either(choices: impl IntoIterator<Item = impl ToString>) -> String {
    let mut words: Vec<_> = choices.into_iter().map(|choice| choice.to_string()).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}

/// The conditions on one fact that are worth trying, the plainest first.
fn conditions<'a>(
    fact: &Fact,
    failing: &[&'a [Fact]],
    passing: &[&'a [Fact]],
) -> Vec<Condition<'a>> {
    let name = fact.name;
    let values = |inputs: &[&'a [Fact]]| -> Vec<&'a Value> {
        inputs.iter().filter_map(|facts| value_of(facts, name)).collect()
    };
    let numbers: BTreeSet<_> = values(failing).into_iter().filter_map(Value::number).collect();
    let mut found = Vec::new();
    let mut add = |words: String, freedom, test: Box<dyn Fn(&Value) -> bool + 'a>| {
        found.push(Condition { name, words: format!("{name}{words}"), test, freedom });
    };
    fn on_number<'a>(test: impl Fn(usize) -> bool + 'a) -> Box<dyn Fn(&Value) -> bool + 'a> {
        Box::new(move |value| value.number().is_some_and(&test))
    }
    match fact.value {
        Value::Flag(_) => add(String::new(), 0.0, Box::new(|v| matches!(v, Value::Flag(true)))),
        Value::Choice(_) => {
            let [bad, good] = [failing, passing].map(|inputs| {
                values(inputs).into_iter().filter_map(Value::choice).collect::<BTreeSet<_>>()
            });
            for &one in &bad {
                add(format!(" is {one}"), 0.0, Box::new(move |v| v.choice() == Some(one)));
            }
            let spared: Vec<_> = good.difference(&bad).collect();
            let words = match spared.len() < bad.len() {
                true => format!(" is not {}", either(&spared)),
                false => format!(" is {}", either(&bad)),
            };
            let freedom = ln_choose(spared.len() + bad.len(), bad.len());
            add(words, freedom, Box::new(move |v| v.choice().is_some_and(|c| bad.contains(c))));
        }
        Value::Size(_) => {
            for width in VECTOR_WIDTHS {
                let [is, is_not] = match width {
                    2 => [" is even", " is odd"].map(String::from),
                    _ => ["", " not"].map(|not| format!(" is{not} a multiple of {width}")),
                };
                add(is_not, 0.0, on_number(move |n| !n.is_multiple_of(width)));
                add(is, 0.0, on_number(move |n| n.is_multiple_of(width)));
            }
            for width in VECTOR_WIDTHS {
                let left: BTreeSet<_> = numbers.iter().map(|number| number % width).collect();
                for most in [2, 4, 8].into_iter().filter(|most| 2 * most < width) {
                    let words = format!(" is 1 to {most} more than a multiple of {width}");
                    add(words, 1.0, on_number(move |n| (1..=most).contains(&(n % width))));
                }
                if left.len() <= 4 {
                    let words = format!(" is {} more than a multiple of {width}", either(&left));
                    let freedom = ln_choose(width, left.len());
                    add(words, freedom, on_number(move |n| left.contains(&(n % width))));
                }
            }
        }
        Value::Amount(_) => {}
    }
    let bounds = numbers.iter().step_by(numbers.len() / MOST_BOUNDS + 1).chain(numbers.last());
    for &bound in bounds {
        add(format!(" is at most {bound}"), 1.0, on_number(move |n| n <= bound));
        add(format!(" is at least {bound}"), 1.0, on_number(move |n| n >= bound));
    }
    found
}

/// Each size of the failing inputs, as a list or a range.
pub fn sizes(failing: &[&[Fact]]) -> Vec<String> {
    const MOST_LISTED: usize = 8;
    let of_fact = |fact: &Fact| {
        let all = failing.iter().filter_map(|facts| value_of(facts, fact.name)?.number());
        let all = BTreeSet::from_iter(all);
        Some(match all.len() <= MOST_LISTED {
            true => format!("{} is {}", fact.name, either(all)),
            false => format!("{} is from {} to {}", fact.name, all.first()?, all.last()?),
        })
    };
    failing[0].iter().filter(|it| matches!(it.value, Value::Size(_))).filter_map(of_fact).collect()
}

pub struct Explanation {
    /// The main condition, as it continues "it fails".
    pub rule: String,
    pub in_full: String,
}

/// What sets `failing`, which is not empty, apart from `passing`.
pub fn explain(failing: &[&[Fact]], passing: &[&[Fact]]) -> Explanation {
    let (failed, compared) = (failing.len(), failing.len() + passing.len());
    if passing.is_empty() {
        let rule = format!("on every input; {failed} of {compared}");
        return Explanation { rule, in_full: "none passed".into() };
    }
    let mut rule = None;
    let all: Vec<_> = failing[0].iter().flat_map(|f| conditions(f, failing, passing)).collect();
    let best = |failing: &[&[Fact]], passing: &[&[Fact]], must_cover: bool| {
        let fit = all.iter().filter(|it| !must_cover || it.count(failing) == failing.len());
        let scored = fit.map(|condition| (condition.chance(failing, passing), condition));
        let likely = scored.filter(|(chance, _)| *chance < SIGNIFICANT);
        likely.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, condition)| condition)
    };
    let (mut failing, mut passing) = (failing.to_vec(), passing.to_vec());
    let tally = |failed: usize, passed: usize| format!("{failed} of {}", failed + passed);
    let (mut needed, mut likely, mut clauses) = (Vec::new(), Vec::new(), Vec::new());
    while needed.len() < MOST_CONDITIONS
        && let Some(condition) = best(&failing, &passing, true)
    {
        passing.retain(|facts| condition.holds(facts));
        needed.push(&*condition.words);
    }
    if !needed.is_empty() {
        let often = match passing.len() {
            0 => "always".into(),
            passed => format!("in {}", tally(failing.len(), passed)),
        };
        let (such, others) = (tally(failed, passing.len()), compared - failed - passing.len());
        let when = needed.join(" and ");
        rule = Some(format!("when {when}; {such} such inputs, and none of the other {others}"));
        clauses.push(format!("only when {}, and then {often}", needed.join(" and ")));
    }
    // A group may hold several faults, so each further condition is for what is left.
    while likely.len() < MOST_CONDITIONS
        && let Some(condition) = best(&failing, &passing, false)
    {
        let often = tally(condition.count(&failing), condition.count(&passing));
        likely.push(format!("when {} ({often})", condition.words));
        failing.retain(|facts| !condition.holds(facts));
        passing.retain(|facts| !condition.holds(facts));
    }
    if !likely.is_empty() {
        let rest = tally(failing.len(), passing.len());
        clauses.push(format!("mostly {}, otherwise in {rest}", likely.join(" or ")));
    }
    let rule = rule.or(clauses.first().cloned());
    let rule = rule.unwrap_or(format!("on {failed} of {compared} inputs, by no rule so far"));
    let in_full = if clauses.is_empty() {
        "nothing sets them apart so far".into()
    } else {
        clauses.join("; ")
    };
    Explanation { rule, in_full }
}

#[cfg(test)]
mod tests {
    use super::super::random::Random;
    use super::*;

    fn explained(seed: u64, mut fails: impl FnMut(usize, u32) -> bool) -> String {
        let (mut random, mut sides) = (Random::for_input(seed, 0), [Vec::new(), Vec::new()]);
        for _ in 0..200 {
            let (width, depth) = (random.size(1..=300), random.pick(&[8, 10, 12, 16]));
            let facts = [Fact::size("w", width), Fact::choice("depth", depth)];
            sides[usize::from(fails(width, depth))].push(facts);
        }
        let [passing, failing] =
            sides.each_ref().map(|side| side.iter().map(|facts| &facts[..]).collect::<Vec<_>>());
        explain(&failing, &passing).in_full
    }

    #[test]
    fn planted_conditions_are_recovered() {
        let only = |fails: fn(usize, u32) -> bool, words: &str| {
            assert_eq!(explained(1, fails), format!("only when {words}, and then always"));
        };
        only(|width, _| width % 16 != 0, "w is not a multiple of 16");
        only(|width, _| width % 8 == 7, "w is 7 more than a multiple of 8");
        only(|width, _| width <= 64, "w is at most 64");
        only(|width, depth| depth > 8 && width % 2 == 1, "w is odd and depth is not 8");
        let either = explained(1, |width, depth| depth == 12 || (1..=4).contains(&(width % 32)));
        assert!(either.contains("when depth is 12 ("), "{either}");
        assert!(either.contains("when w is 1 to 4 more than a multiple of 32 ("), "{either}");
        assert!(either.contains("otherwise in 0 of"), "{either}");
    }

    #[test]
    fn failures_at_random_are_seldom_given_a_cause() {
        let is_explained = |&seed: &u64| {
            let mut luck = Random::for_input(seed, 1);
            explained(seed, |_, _| luck.one_in(20)).contains("when")
        };
        assert!((0..40).filter(is_explained).count() <= 2);
    }
}
