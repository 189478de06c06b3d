//! Hands arrays that Python owns to the judge, where they lie.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use ulpgate::judge_tensors;
use ulpgate_formats::tensor::{Dtype, Tensor};

/// As `_arrays.py` describes an array. Strides count elements.
#[derive(FromPyObject)]
struct View {
    name: String,
    dtype: String,
    shape: Vec<u64>,
    strides: Vec<u64>,
    address: usize,
    owner: Py<PyAny>,
}

struct Borrowed {
    address: usize,
    length: usize,
    _owner: Py<PyAny>,
}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        if self.length == 0 {
            return &[];
        }
        // SAFETY: the owner's elements span these bytes, and holding it keeps them in place.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.length) }
    }
}

impl From<View> for Tensor {
    fn from(View { name, dtype, shape, strides, address, owner }: View) -> Self {
        let dtype: Dtype = match dtype.parse::<Dtype>() {
            Ok(dtype) => dtype,
            Err(cause) => return Self::unreadable(name, cause),
        };
        let last = shape.iter().zip(&strides).map(|(len, stride)| len.saturating_sub(1) * stride);
        let span = if shape.contains(&0) { 0 } else { last.sum::<u64>() + 1 };
        let bytes = Borrowed { address, length: (span * dtype.size()) as usize, _owner: owner };
        let tensor = Self::in_memory(name, shape, dtype.element, Arc::new(bytes));
        tensor.with_strides(&strides).in_parts(dtype.is_complex).in_nibbles(dtype.has_nibbles)
    }
}

/// Returns whether they agree, the explanation, the table, and the report as JSON.
#[pyfunction]
fn judge(
    python: Python<'_>,
    case: &str,
    sides: [(String, Vec<View>); 2],
    tolerances: Option<PathBuf>,
    limit: &str,
) -> PyResult<(bool, Vec<String>, String, String)> {
    let [(first, a), (second, b)] = sides;
    // Two dumps may share a tensor, such as their input.
    let [first_places, second_places] = [&a, &b].map(|views| {
        let mut places: Vec<_> =
            views.iter().map(|it| (it.address, &it.shape, &it.strides, &it.dtype)).collect();
        places.sort();
        places
    });
    if !a.is_empty() && first_places == second_places {
        let why = "both sides are one and the same memory, which always agrees with itself; \
                   if the candidate works in place, give it a copy";
        return Err(PyValueError::new_err(why));
    }
    let [a, b] = [a, b].map(|views| views.into_iter().map(Tensor::from).collect());
    let verdict = python.detach(|| -> anyhow::Result<_> {
        let (sides, limit) = ([(&*first, a), (&*second, b)], serde_json::from_str(limit)?);
        Ok(judge_tensors(case, sides, tolerances.as_deref(), &limit)?)
    });
    let verdict = verdict.map_err(refusal)?;
    Ok((verdict.passed, verdict.explanation, verdict.text, verdict.report))
}

#[pyfunction]
fn report(
    comparisons: Vec<(String, String)>,
    failure: Option<&str>,
    files: Vec<PathBuf>,
) -> PyResult<String> {
    ulpgate::report_tests(&comparisons, failure, &files).map_err(refusal)
}

#[pyfunction]
fn project_tolerances(folder: PathBuf) -> PyResult<Option<PathBuf>> {
    ulpgate::project_tolerances(&folder).map_err(refusal)
}

fn refusal(error: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(format!("{error:#}"))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(report, module)?)?;
    module.add_function(wrap_pyfunction!(project_tolerances, module)?)?;
    module.add_function(wrap_pyfunction!(judge, module)?)
}
