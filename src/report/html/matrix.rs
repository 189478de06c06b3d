//! A row for each extractor or operation and a column for each pair of backends.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::cards::{Cards, share_of};
use crate::report::wording::{counted, one_line, percent};
use crate::report::{Cell, Number, Report, Status};

pub struct Matrix<'a> {
    cards: &'a Cards<'a>,
    pairs: IndexSet<String>,
    /// Each square holds the cells of all cases, in the order of their cards.
    rows: IndexMap<&'a str, Vec<Vec<&'a Cell>>>,
}

/// A twin's side says how it differs, which would give each kind of twin a column.
fn column(cell: &Cell) -> String {
    if cell.id.sides.are_twins() {
        format!("twins on {}", cell.id.sides.names()[1])
    } else {
        cell.id.sides.to_string()
    }
}

impl<'a> Matrix<'a> {
    pub fn new(report: &'a Report, cards: &'a Cards<'a>) -> Self {
        let pairs: IndexSet<_> = report.cells.iter().map(column).collect();
        let mut rows = IndexMap::<_, Vec<Vec<_>>>::new();
        for cell in &report.cells {
            let name = if cell.family.is_empty() { &cell.id.feature } else { &cell.family };
            let row = rows.entry(&**name).or_insert_with(|| vec![Vec::new(); pairs.len()]);
            row[pairs.get_index_of(&column(cell)).unwrap_or(0)].push(cell);
        }
        let place = |cell: &Cell| cards.place(cell).unwrap_or(usize::MAX);
        rows.values_mut().flatten().for_each(|square| square.sort_by_key(|cell| place(cell)));
        rows.sort_by_cached_key(|_, squares| {
            let failed = squares.iter().flatten().filter(|cell| cell.fails());
            failed.map(|cell| place(cell)).min().unwrap_or(usize::MAX)
        });
        Self { cards, pairs, rows }
    }

    pub fn table(&self) -> Value {
        let row = |(name, squares): (&&str, &Vec<Vec<&Cell>>)| {
            let squares: Vec<_> = squares.iter().map(|cells| self.marks(cells)).collect();
            json!({"name": one_line(name), "squares": squares})
        };
        let pairs: Vec<_> = self.pairs.iter().map(|pair| one_line(pair)).collect();
        json!({"pairs": pairs, "rows": Vec::from_iter(self.rows.iter().map(row))})
    }

    /// A mark for each verdict in a square, so that none hides another.
    fn marks(&self, cells: &[&Cell]) -> Vec<Value> {
        let mark = |status: Status| {
            // A dump that lacks one tensor is an ERROR, whatever became of the others.
            let has_failing_values = |cell: &Cell| {
                cell.status() == Status::Error && cell.metrics.iter().any(|it| it.status.fails())
            };
            let has_it = |cell: &Cell| {
                cell.status() == status || status == Status::Fail && has_failing_values(cell)
            };
            let own: Vec<_> = cells.iter().copied().filter(|cell| has_it(cell)).collect();
            let worst = own.iter().rev().max_by(|a, b| share_of(a).total_cmp(&share_of(b)))?;
            let share = share_of(worst);
            let (class, used) = match status {
                Status::Ok if share == 0.0 => ("none", worst.worst_metric().is_some()),
                Status::Ok if share <= 0.5 => ("low", true),
                Status::Ok => ("high", true),
                Status::Skip => ("skip", false),
                Status::Fail => ("fail", share > 1.0 && share.is_finite()),
                Status::Error => ("error", false),
            };
            Some(json!({
                "class": class,
                "status": status,
                "used": used.then(|| percent(Number(share))),
                "count": (own.len() < cells.len()).then(|| format!("{} of {}", own.len(), cells.len())),
                "anchor": self.cards.place(worst),
            }))
        };
        [Status::Fail, Status::Error, Status::Ok, Status::Skip]
            .into_iter()
            .filter_map(mark)
            .collect()
    }

    /// The cards of the cells that did not fail, a square at a time.
    pub fn others(&self) -> Vec<Value> {
        let squares = self.rows.iter().flat_map(|(name, squares)| {
            squares.iter().zip(&self.pairs).map(move |(cells, pair)| (name, pair, cells))
        });
        let of_square = |(name, pair, cells): (&&str, &String, &Vec<&Cell>)| {
            let shown = cells.iter().filter(|cell| !cell.fails());
            let shown: Vec<_> =
                shown.filter_map(|it| Some((it.status(), self.cards.of(it)?))).collect();
            let counts = [(Status::Ok, "within the limit"), (Status::Skip, "skipped")];
            let counts = counts.into_iter().filter_map(|(status, state)| {
                let count = shown.iter().filter(|(own, _)| *own == status).count();
                (count > 0).then(|| format!("{} {state}", counted(count, "cell")))
            });
            let counts = counts.reduce(|first, second| format!("{first}, {second}"))?;
            let cards: Vec<_> = shown.iter().map(|(_, card)| card).collect();
            Some(
                json!({"name": one_line(name), "pair": one_line(pair), "counts": counts, "cards": cards}),
            )
        };
        squares.filter_map(of_square).collect()
    }
}
