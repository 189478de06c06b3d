//! Errors are carried as the length of each column's error, which no step enlarges. Carried entry
//! by entry, they could double at every token.

use ulpgate_formats::gguf::operation::DeltaNet;

use super::{EPSILON, inputs};
use crate::gguf::estimate::{Estimate, FUNCTION, UNDERFLOW, gamma};
use crate::gguf::operands::Rows;

#[derive(Clone)]
struct Column {
    entries: Vec<f64>,
    error: f64,
}

/// Each token's outputs, and each head's last state.
pub fn reference(tokens: Rows, options: &DeltaNet) -> [Vec<Estimate>; 2] {
    let size = options.head_size(tokens.length);
    let blank = Column { entries: vec![0.0; size], error: 0.0 };
    let (mut states, mut out) = (vec![vec![blank; size]; options.heads.into()], Vec::new());
    for row in tokens.iter() {
        for (head, columns) in states.iter_mut().enumerate() {
            let ([query, key, value], [a, b]) = inputs(row, head, size);
            let (query, key) = (unit(query), unit(key));
            let gates = [a, -b].map(|x| 1.0 / (1.0 + libm::exp(x.into())));
            for (column, &value) in columns.iter_mut().zip(value) {
                column.learn(&key, value.into(), gates);
                out.push(column.answer(&query));
            }
        }
    }
    let entries = states.iter().flat_map(|columns| {
        (0..size * size).map(move |at| {
            let column = &columns[at % size];
            Estimate { value: column.entries[at / size], bound: column.error }
        })
    });
    [out, entries.collect()]
}

impl Column {
    fn learn(&mut self, key: &[f64], value: f64, [alpha, beta]: [f64; 2]) {
        let (size, before) = (key.len() as f64, self.longest());
        let change = beta * (value - alpha * dot(&self.entries, key));
        self.entries.iter_mut().zip(key).for_each(|(x, key)| *x = alpha * *x + key * change);
        let reach = dot(key, key).sqrt();
        let written = beta * reach * (value.abs() + reach * alpha * before);
        self.error = alpha * self.error
            + gamma(FUNCTION + 5.0) * alpha * before
            + gamma(2.0 * size + 2.0 * FUNCTION + 27.0) * written
            + underflow(size) * (1.0 + before + value.abs());
    }

    fn answer(&self, query: &[f64]) -> Estimate {
        let size = query.len() as f64;
        let error = self.error + gamma(1.5 * size + 11.0) * self.longest();
        Estimate {
            value: dot(&self.entries, query) / size.sqrt(),
            bound: error * (dot(query, query) / size).sqrt()
                + underflow(size) * (1.0 + self.longest()),
        }
    }

    /// Of a sound kernel's column.
    fn longest(&self) -> f64 {
        dot(&self.entries, &self.entries).sqrt() + self.error
    }
}

fn underflow(size: f64) -> f64 {
    8.0 * size * UNDERFLOW
}

fn unit(vector: &[f32]) -> Vec<f64> {
    let wide: Vec<f64> = vector.iter().map(|&x| x.into()).collect();
    let length = (dot(&wide, &wide) + f64::from(EPSILON)).sqrt();
    wide.iter().map(|x| x / length).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
