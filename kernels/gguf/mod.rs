//! Operations on GGUF tensors. All three backends give the same bits for each of them.

mod arrays;
mod attention;
mod combine;
mod delta_net;
mod dequant;
mod experts;
mod guarded;
mod kv_cache;
mod maths;
mod matvec;
mod operands;
mod quantize;
mod rms_norm;
mod rope;
mod router;
mod sampler;
mod silu;
mod softmax;
mod subject;

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ulpgate_formats::gguf::index::{Index, Output, Skipped};
use ulpgate_formats::gguf::operation::{Matvec, Operation};
use ulpgate_formats::gguf::{Model, TensorInfo};
use ulpgate_formats::tensor::Element;
use ulpgate_quant::{blocks, estimate};

use self::arrays::Array;
use self::operands::Rows;
use self::subject::Subject;
use crate::backend::{Backend, BackendArgs, BackendName};

const KERNELS: [(&str, &[&str]); 13] = [
    ("dequant", dequant::KERNELS),
    ("quantize", quantize::KERNELS),
    ("matvec", matvec::KERNELS),
    ("router", router::KERNELS),
    ("combine", combine::KERNELS),
    ("rms_norm", rms_norm::KERNELS),
    ("silu", silu::KERNELS),
    ("softmax", softmax::KERNELS),
    ("rope", rope::KERNELS),
    ("attention", attention::KERNELS),
    ("kv_cache", kv_cache::KERNELS),
    ("delta_net", delta_net::KERNELS),
    ("sampler", sampler::KERNELS),
];

pub fn declared_kernels() -> impl Iterator<Item = (&'static str, Vec<String>)> {
    KERNELS.into_iter().map(|(owner, names)| (owner, names.iter().map(|&n| n.into()).collect()))
}

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Decode one tensor to an f32 npy file
    Dequant {
        #[command(flatten)]
        one: OneTensor,
        #[arg(short, long)]
        output: PathBuf,
    },
    /// Run operations on tensors, into npy files and an index.json
    Run {
        #[command(flatten)]
        batch: Batch,
        #[command(flatten)]
        backend: BackendArgs,
    },
    /// Write the same outputs in f64, each with a bound on the error of a sound f32 kernel
    Reference(Batch),
    /// Print the fastest of several matvecs of a tensor in memory, in seconds
    Time {
        #[command(flatten)]
        one: OneTensor,
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
        repeat: u32,
    },
}

#[derive(clap::Args)]
struct OneTensor {
    /// A model, or any shard of a split one
    #[arg(long)]
    file: PathBuf,
    #[arg(long)]
    tensor: String,
    #[command(flatten)]
    backend: BackendArgs,
}

#[derive(clap::Args)]
struct Batch {
    /// A model, or any shard of a split one
    #[arg(long)]
    file: PathBuf,
    /// dequant, quantize, matvec, router, experts, combine, rms_norm, silu, softmax, rope,
    /// attention, kv_cache, delta_net or sampler
    #[arg(long = "feature", value_name = "NAME[=KEY=VALUE[:..]]", required = true)]
    features: Vec<String>,
    /// May be repeated [default: all]
    #[arg(long = "tensor", value_name = "NAME")]
    tensors: Vec<String>,
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    match args.command {
        Command::Dequant { one, output } => {
            let (model, operation) = (Model::open(&one.file)?, Operation::Dequant {});
            let tensor = model.tensor(&one.tensor)?;
            let (parts, backend) = (operation.parts(&model, tensor)?, open(&one.backend)?.1);
            ulpgate_formats::files::write_atomically(&output, |out| {
                let mut arrays = [Array::new(out, &parts[0], Element::F32)?];
                Subject::new(&model, tensor)?.run(&operation, &backend, &mut arrays)?;
                arrays.into_iter().try_for_each(Array::finish)
            })
        }
        Command::Run { batch, backend } => batch.write(Some(&backend)),
        Command::Reference(batch) => batch.write(None),
        Command::Time { one, repeat } => time(&one, repeat),
    }
}

fn open(args: &BackendArgs) -> Result<(BackendName, Backend)> {
    // This thread is one of the pool, so a product does not wait for another to wake.
    rayon::ThreadPoolBuilder::new()
        .num_threads(args.threads())
        .use_current_thread()
        .build_global()?;
    let name = args.backend.unwrap_or(BackendName::Cpu);
    Ok((name, args.open(name)?))
}

fn time(one: &OneTensor, repeat: u32) -> Result<()> {
    let (model, options) = (Model::open(&one.file)?, Matvec::default());
    let tensor = model.tensor(&one.tensor)?;
    Operation::Matvec(options.clone()).parts(&model, tensor)?;
    let (subject, backend) = (Subject::new(&model, tensor)?, open(&one.backend)?.1);
    let (matrix, column) = (model.read(tensor)?, subject.columns(&options)?);
    let mut fastest = Duration::MAX;
    for _ in 0..repeat {
        let start = Instant::now();
        let column = Rows { values: &column, length: subject.length };
        let activations = matvec::Activations::new(&backend, subject.kind, column)?;
        std::hint::black_box(matvec::run(&backend, subject.kind, &matrix, &activations)?);
        fastest = fastest.min(start.elapsed());
    }
    println!("{}", fastest.as_secs_f64());
    Ok(())
}

impl Batch {
    /// With no backend, the reference. The index comes last: a folder without one is no result.
    fn write(&self, backend: Option<&BackendArgs>) -> Result<()> {
        let unwritable = || format!("cannot write in {}", self.output.display());
        fs::create_dir_all(&self.output).with_context(unwritable)?;
        match fs::remove_file(self.output.join(Index::FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.with_context(unwritable)?,
        }
        let operations: Vec<Operation> =
            self.features.iter().map(|f| f.parse()).collect::<Result<_>>()?;
        let model = Model::open(&self.file)?;
        let tensors: Vec<_> = match &self.tensors[..] {
            [] => model.tensors().collect(),
            names => names.iter().map(|name| model.tensor(name)).collect::<Result<_>>()?,
        };
        let (name, backend) = backend.map(open).transpose()?.unzip();
        let mut index = Index {
            version: Index::VERSION,
            backend: name.map_or("reference", BackendName::as_str).into(),
            device: backend.as_ref().map_or("f64".into(), Backend::device_name),
            outputs: Vec::new(),
            skipped: Vec::new(),
        };
        for (feature, operation) in self.features.iter().zip(&operations) {
            let (outputs, skipped) = (index.outputs.len(), index.skipped.len());
            for tensor in tensors.iter().filter(|tensor| operation.concerns(tensor)) {
                self.write_one(&model, tensor, (feature, operation), backend.as_ref(), &mut index)
                    .with_context(|| format!("{feature} of {:?}", tensor.name))?;
            }
            if index.outputs.len() == outputs {
                let first = index.skipped.get(skipped);
                let why = first.map(|skip| format!("; for {:?}, {}", skip.tensor, skip.reason));
                bail!(
                    "{feature} fits no tensor of {}{}",
                    self.file.display(),
                    why.unwrap_or_default()
                );
            }
        }
        index.write(&self.output)
    }

    fn write_one(
        &self,
        model: &Model,
        tensor: &TensorInfo,
        (feature, operation): (&str, &Operation),
        backend: Option<&Backend>,
        index: &mut Index,
    ) -> Result<()> {
        let names = || (feature.to_owned(), tensor.name.clone());
        let parts = match operation.parts(model, tensor) {
            Ok(parts) => parts,
            Err(misfit) => {
                let ((feature, tensor), reason) = (names(), format!("{misfit:#}"));
                eprintln!("SKIP {feature} of {tensor:?}: {reason}");
                index.skipped.push(Skipped { feature, tensor, reason });
                return Ok(());
            }
        };
        let mut arrays = Vec::new();
        for part in parts {
            // Numbered, since a tensor's name need not be a legal file name.
            let number = index.outputs.len();
            let file = format!("{number}.npy");
            let bound = backend.is_none().then(|| format!("{number}.bound.npy"));
            let element = if backend.is_some() { part.element } else { Element::F64 };
            for name in [&file].into_iter().chain(&bound) {
                let path = self.output.join(name);
                let out = File::create(&path).with_context(|| path.display().to_string())?;
                arrays.push(Array::new(BufWriter::new(out), &part, element)?);
            }
            let (feature, tensor) = names();
            index.outputs.push(Output { feature, tensor, part: part.name.into(), file, bound });
        }
        let subject = Subject::new(model, tensor)?;
        match backend {
            Some(backend) => subject.run(operation, backend, &mut arrays)?,
            None => subject.reference(operation, &mut arrays)?,
        }
        arrays.into_iter().try_for_each(Array::finish)
    }
}
