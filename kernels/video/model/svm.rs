//! A support vector regression in libsvm's text format.

use anyhow::{Context, Result, bail, ensure};

/// Bounds the dense vectors, whatever a file claims.
const MOST_INPUTS: usize = 256;

enum Kernel {
    Linear,
    RadialBasis { gamma: f64 },
}

pub struct Svm {
    kernel: Kernel,
    offset: f64,
    /// Each support vector with its weight.
    vectors: Vec<(f64, Vec<f64>)>,
}

impl Svm {
    pub fn parse(text: &str, inputs: usize) -> Result<Self> {
        ensure!(inputs <= MOST_INPUTS, "its {inputs} features are past the limit of {MOST_INPUTS}");
        let mut lines = text.lines().map(str::trim);
        let header: Vec<_> = lines.by_ref().take_while(|&line| line != "SV").collect();
        let field = |name: &str| {
            let value = header.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
            value.with_context(|| format!("its SVM has no `{name}` line"))
        };
        let kernel = match field("kernel_type")? {
            "rbf" => Kernel::RadialBasis { gamma: number(field("gamma")?)? },
            "linear" => Kernel::Linear,
            other => bail!("its SVM kernel `{other}` is not rbf or linear"),
        };
        let vectors = lines.filter(|line| !line.is_empty()).map(|line| vector(line, inputs));
        let vectors = vectors.collect::<Result<Vec<_>>>()?;
        let promised = field("total_sv")?;
        ensure!(
            promised.parse() == Ok(vectors.len()),
            "its SVM has {} support vectors, not {promised}",
            vectors.len()
        );
        Ok(Self { kernel, offset: number(field("rho")?)?, vectors })
    }

    pub fn predict(&self, point: &[f64]) -> f64 {
        let similarity = |vector: &[f64]| {
            let pairs = point.iter().zip(vector);
            match self.kernel {
                Kernel::Linear => pairs.map(|(a, b)| a * b).sum(),
                Kernel::RadialBasis { gamma } => {
                    libm::exp(-gamma * pairs.map(|(a, b)| (a - b) * (a - b)).sum::<f64>())
                }
            }
        };
        let terms = self.vectors.iter().map(|(weight, vector)| weight * similarity(vector));
        terms.sum::<f64>() - self.offset
    }
}

fn number(text: &str) -> Result<f64> {
    text.parse().ok().with_context(|| format!("`{text}` in its SVM is not a number"))
}

/// Parses `weight 1:value 2:value ..`, where an index left out is zero.
fn vector(line: &str, inputs: usize) -> Result<(f64, Vec<f64>)> {
    let mut words = line.split_ascii_whitespace();
    let weight = number(words.next().unwrap_or_default())?;
    let mut values = vec![0.0; inputs];
    for word in words {
        let (index, value) = word.split_once(':').unwrap_or((word, ""));
        let slot = index.parse::<usize>().ok().and_then(|n| values.get_mut(n.checked_sub(1)?));
        *slot.with_context(|| format!("`{word}` in its SVM names no feature"))? = number(value)?;
    }
    Ok((weight, values))
}
