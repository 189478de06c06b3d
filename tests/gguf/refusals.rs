//! What the engine must not pass off as a result.

use crate::*;

#[test]
fn a_request_that_cannot_be_met_names_the_cause_and_leaves_no_index() {
    let sample = Sample::of(&[floats("x", 3, &[1.0, 2.0, 3.0])]);
    for (words, feature, cause) in [
        ("run", "matmul", "expected one of `dequant`"),
        ("run", "matvec=colums=2", "unknown field `colums`"),
        ("run", "matvec=columns=0", "at least 1"),
        ("run", "quantize=to=Q4_0", "Q8_0, Q8_1 or Q8_K"),
        ("run", "quantize=to=Q8_0", "not whole Q8_0 blocks"),
        ("run", "router=k=4", "no top 4"),
        ("run", "attention", "too short for these heads"),
        ("run", "attention=kv_heads=3", "must divide `heads`"),
        ("run", "attention=kv_heads=0", "must divide `heads`"),
        ("run", "attention=window=0", "`window` must be at least 1"),
        ("run", "attention=heads=1:kv_heads=1:cache=Q8_0", "not whole Q8_0 blocks"),
        ("run", "kv_cache=to=Q4_K", "must be one of F32, F16"),
        ("run", "kv_cache=to=Q4_0", "not whole Q4_0 blocks"),
        ("run", "delta_net=heads=1", "too short for these heads"),
        ("run", "delta_net=context=0", "from 1 to 4096"),
        ("run", "sampler=p=1.5", "from 0 to 1"),
        ("run", "sampler=temperature=-1", "from 0 to 1e6"),
        ("reference", "experts", "fits no tensor"),
        ("run --tensor y", "silu", "the nearest is \"x\""),
    ] {
        sample.outputs("run", &["dequant"]);
        run(&mut sample.command(words, &[feature])).exits(1).says(cause);
        assert!(Index::read(&sample.out()).is_err(), "{feature} left the last run's index");
    }
}

#[test]
fn a_missing_sycl_library_is_not_replaced_by_the_host() {
    let sample = Sample::of(&[floats("x", 1, &[1.0])]);
    let mut command = sample.command("run", &["dequant"]);
    command.args(["--backend", "sycl"]).env("ULPGATE_SYCL_LIBRARY", sample.out().join("absent"));
    run(&mut command).exits(1).says("cannot load the SYCL library");
}

#[test]
#[cfg(target_os = "linux")]
fn absurd_files_are_refused_within_2_gib() {
    use std::os::unix::process::CommandExt;

    let sample = Sample::of(&[floats("x", 1, &[1.0])]);
    let sound = fs::read(&sample.path).unwrap();
    let dimensions = sound.windows(9).position(|at| at == b"\x01\0\0\0\0\0\0\0x").unwrap() + 13;
    for (at, number, cause) in [
        (8, 1u64 << 33, "tensors; the limit"),
        (16, 1 << 33, "keys; the limit"),
        (24, 1 << 33, "over 65535"),
        (dimensions, 1 << 62, "overflow"),
        (dimensions, 1 << 36, "past the end"),
        (dimensions + 20, 1 << 40, "past the end"),
    ] {
        let mut bytes = sound.clone();
        bytes[at..at + 8].copy_from_slice(&number.to_le_bytes());
        fs::write(&sample.path, bytes).unwrap();
        // Sparse, and long enough to make the counts look possible.
        fs::File::options().write(true).open(&sample.path).unwrap().set_len(1 << 37).unwrap();
        let mut command = sample.command("run", &["dequant"]);
        let cap = libc::rlimit { rlim_cur: 2 << 30, rlim_max: 2 << 30 };
        // SAFETY: `setrlimit` is one system call, which is safe between fork and exec.
        unsafe {
            command.pre_exec(move || match libc::setrlimit(libc::RLIMIT_AS, &cap) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            })
        };
        run(&mut command).exits(1).says("a model.gguf").says(cause);
    }
}

#[test]
#[cfg(unix)]
#[ignore = "needs DPC++"]
fn a_device_kernel_that_misses_or_overruns_its_output_fails() {
    let kernels = Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels");
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("faulty.cpp"), folder.path().join("faulty.so"));
    // The length of a row picks the fault: 1 starts early, 2 has none, 3 starts late, 4 skips one.
    let sound = fs::read_to_string(kernels.join("gguf/silu/sycl.cpp")).unwrap();
    let faulty = "if (args.gate.length != 4 || at != 1) args.out[at + args.gate.length % 4 \
                  - (args.gate.length == 4 ? 0 : 2)] =";
    assert!(sound.contains("args.out[at] ="));
    fs::write(&source, sound.replace("args.out[at] =", faulty)).unwrap();
    let plan = harness_json(&["build", "--dry-run", "--json"]);
    let icpx = Path::new(plan["plan"]["compile"][0]["program"].as_str().unwrap());
    let mut compile = Command::new(icpx);
    compile.args([
        "-fsycl",
        "-std=c++20",
        "-O1",
        "-fPIC",
        "-shared",
        "-Xlinker",
        "-rpath",
        "-Xlinker",
    ]);
    compile.arg(icpx.with_file_name("../lib")).arg("-I").arg(&kernels).arg("-o").arg(&library);
    run(compile.arg(kernels.join("device/runtime.cpp")).arg(&source)).exits(0);

    let silu_of = |length| {
        let sample = Sample::of(&[floats("x", length, &[1.0; 12])]);
        let mut command = sample.command("run", &["silu"]);
        run(command.args(["--backend", "sycl"]).env("ULPGATE_SYCL_LIBRARY", &library))
    };
    silu_of(1).exits(1).says("wrote 1 before the start");
    silu_of(2).exits(0);
    silu_of(3).exits(1).says("wrote element 12 of an output of 12");
    silu_of(4).exits(1).says("left 1 of 12 elements unwritten, from element 1");
}
