//! `kernels --library` on a user's library, with each fault and each cure.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::common::{ENGINE, Ran, run, ulpgate};
use crate::{ICPX, awkward_folder, each, harness, json, write};

/// Holds `first.o`, `second.o` and their device link `images.o`; each test adds files of its own.
static WORKSHOP: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("user library");
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    write(&folder.join("user.cpp"), include_str!("user.cpp"));
    let icpx = "icpx -fsycl -fPIC -fp-model=precise";
    tool_in(&folder, &format!("{icpx} -c user.cpp -o first.o"));
    tool_in(&folder, &format!("{icpx} -c user.cpp -DSECOND -o second.o"));
    tool_in(&folder, &format!("{icpx} -fsycl-link first.o second.o -o images.o"));
    folder
});

const ALL: [&str; 3] = ["demo::add", "demo::blur", "demo::scale<3>"];

/// Runs one of the toolchain's programs.
#[track_caller]
fn tool_in(folder: &Path, line: &str) {
    let (name, args) = line.split_once(' ').unwrap();
    let program = ICPX.with_file_name(if name == "icpx" { "" } else { "compiler" }).join(name);
    run(Command::new(program).current_dir(folder).args(args.split(' '))).exits(0);
}

#[track_caller]
fn tool(line: &str) {
    tool_in(&WORKSHOP, line);
}

fn check(args: &str) -> Ran {
    run(ulpgate(&WORKSHOP).args(["kernels", "--library"]).args(args.split(' ')))
}

#[track_caller]
fn assert_registers_all(args: &str) {
    let report = json(check(&format!("{args} --json")).exits(0));
    assert_eq!(each(&report["findings"]["kernels"], "name"), ALL);
}

#[test]
fn a_file_that_is_no_sycl_library_never_passes() {
    let folder = awkward_folder();
    let check = |file: &Path| run(harness().args(["kernels", "--library"]).arg(file));
    check(ENGINE.as_ref()).exits(1).says("registers no SYCL kernel");
    check(folder.path()).exits(2).says("it is not a file");
    let file = folder.path().join("libx.so");
    check(&file).exits(2).says("libx.so");
    let program = fs::read(ENGINE).unwrap();
    for (content, status, words) in [
        (&b""[..], 2, "not an ELF or COFF"),
        (b"INPUT(libx.so.1) /* a linker script */", 2, "not an ELF or COFF"),
        (&program[..4096], 2, "libx.so"),
        (b"!<arch>\n", 1, "registers no SYCL kernel"),
        (b"!<arch>\ncut short", 2, "libx.so"),
    ] {
        write(&file, content);
        check(&file).exits(status).says(words);
    }
}

#[test]
#[ignore = "needs DPC++"]
fn a_plain_link_registers_nothing_and_a_device_link_cures_it() {
    tool("icpx -shared first.o second.o -o plain.so");
    check("plain.so").exits(1).says("no-device-link").says("demo::blur").says("-fsycl-link");
    tool("llvm-ar rc plain.a first.o second.o");
    check("plain.a").exits(1).says("no-device-link");

    tool("icpx -fsycl -fPIC -fsycl-link first.o -o half.o");
    tool("icpx -shared first.o second.o half.o -o half.so");
    let half = json(check("half.so --json").exits(1));
    assert_eq!(half["findings"]["faults"][0]["kernels"], serde_json::json!(["demo::blur"]));

    for (name, how) in [
        ("cured", "images.o"),
        ("stripped", "images.o -s -Wl,--gc-sections"),
        ("lld", "images.o -fuse-ld=lld -Wl,--pack-dyn-relocs=relr"),
        ("by_driver", "-fsycl -fPIC -fsycl-device-code-split=per_kernel --offload-compress"),
    ] {
        tool(&format!("icpx -shared first.o second.o {how} -o {name}.so"));
        assert_registers_all(&format!("{name}.so"));
    }
}

#[test]
#[ignore = "needs DPC++"]
fn a_registering_object_stays_in_its_archive_until_something_pulls_it() {
    write(&WORKSHOP.join("anchor.cpp"), "int demo_anchor;");
    write(&WORKSHOP.join("puller.cpp"), "extern int demo_anchor; int* pull = &demo_anchor;");
    tool("icpx -fPIC -c anchor.cpp puller.cpp");
    tool("ld.lld -r images.o anchor.o -o anchored.o");
    // Each verdict on an archive is held against what a real linker makes of it.
    let link = |archive: &str| {
        let calls = "-Wl,-u,_ZN4demo5firstERN4sycl3_V15queueEPf -Wl,-u,pull";
        tool(&format!("icpx -shared {calls} {archive} -o consumer.so"));
        check("consumer.so").code
    };

    tool("llvm-ar rc dropped.a first.o second.o images.o");
    check("dropped.a").exits(1).says("images.o would register").says("no external symbol");
    assert_eq!(link("dropped.a"), Some(1));
    assert_registers_all("dropped.a --whole-archive");
    assert_eq!(link("-Wl,--whole-archive dropped.a -Wl,--no-whole-archive"), Some(0));

    tool("llvm-ar rc --thin anchored.a first.o second.o anchored.o");
    check("anchored.a").exits(1).says("-Wl,-u,demo_anchor");
    check("anchored.a --anchor misspelt").exits(1);
    assert_eq!(link("anchored.a"), Some(1));
    assert_registers_all("anchored.a --anchor demo_anchor");
    assert_eq!(link("-Wl,-u,demo_anchor anchored.a"), Some(0));

    tool("llvm-ar rc pulled.a first.o second.o anchored.o puller.o");
    assert_registers_all("pulled.a");
    assert_eq!(link("pulled.a"), Some(0));

    tool("ld.lld -r first.o second.o images.o -o merged.o");
    tool("llvm-ar rc merged.a merged.o");
    assert_registers_all("merged.a");
    assert_eq!(link("merged.a"), Some(0));
}

/// Linux has no MSVC headers, so the COFF files are put together by the tools that icx-cl calls.
#[test]
#[ignore = "needs DPC++"]
fn both_faults_and_their_cures_show_in_coff_files() {
    const HOST: &str = "x86_64-pc-windows-msvc";
    const DEVICE: &str = "sycl-spir64-unknown-unknown";
    let compile = |from: &str, to: &str| tool(&format!("clang -target {HOST} -c {from} -o {to}"));
    write(&WORKSHOP.join("host.c"), "void api(void) {}");
    compile("host.c", "host.obj");
    let bundler = format!("clang-offload-bundler -type=o -targets={DEVICE}");
    tool(&format!("{bundler} -unbundle -input=second.o -output=second.bc"));
    tool(&format!("{bundler},host-{HOST} -input=second.bc -input=host.obj -output=fat.obj"));
    write(
        &WORKSHOP.join("entries.txt"),
        "_ZTSN4demo3addE\n_ZTSN4demo4blurE\n_ZTSN4demo5scaleILi3EEE",
    );
    let wrap = format!("clang-offload-wrapper -host={HOST} -kind=sycl -target=spir64");
    tool(&format!("{wrap} -entries=entries.txt second.bc -o images.bc"));
    compile("images.bc", "images.obj");
    let link = |inputs: &str| {
        tool(&format!("lld-link /dll /noentry /force:unresolved /export:api /out:x.dll {inputs}"));
        check("x.dll")
    };

    link("fat.obj").exits(1).says("no-device-link").says("icx-cl -fsycl -fsycl-link");
    link("fat.obj images.obj").exits(0);
    assert_registers_all("x.dll");
    check("x.lib").exits(1).says("check the DLL");

    tool("lld-link /lib /out:dropped.lib fat.obj images.obj");
    check("dropped.lib").exits(1).says("left-in-archive").says("/WHOLEARCHIVE");
    link("dropped.lib").exits(1);
    link("/wholearchive:dropped.lib").exits(0);

    write(&WORKSHOP.join("anchor.c"), "int demo_anchor = 1;");
    compile("-emit-llvm anchor.c", "anchor.bc");
    tool("llvm-link images.bc anchor.bc -o anchored.bc");
    compile("anchored.bc", "anchored.obj");
    tool("lld-link /lib /out:anchored.lib fat.obj anchored.obj");
    check("anchored.lib").exits(1).says("/include:demo_anchor");
    link("/include:demo_anchor anchored.lib").exits(0);

    let pragma = "#pragma comment(linker, \"/include:demo_anchor\")\nvoid api(void) {}";
    write(&WORKSHOP.join("including.c"), pragma);
    compile("including.c", "including.obj");
    tool("lld-link /lib /out:pulled.lib including.obj anchored.obj");
    assert_registers_all("pulled.lib");
    link("pulled.lib").exits(0);
}

#[test]
#[ignore = "needs DPC++"]
fn names_and_stored_lists_are_held_against_the_library() {
    check("images.o --expect add,demo::blur scale<3> _ZTSN4demo3addE").exits(0).says("4 expected");
    check("images.o --expect scale<4> dd").exits(1).says("    scale<4>\n    dd\n");
    check("images.o --expect ,").exits(2).says("names no kernel");

    check("images.o --save-list list.txt").exits(0);
    let list = fs::read_to_string(WORKSHOP.join("list.txt")).unwrap();
    let with_list = |content: &[u8]| {
        write(&WORKSHOP.join("list.txt"), content);
        check("images.o --expect-file list.txt")
    };
    let from_powershell = format!("\u{feff}{}", list.replace('\n', " \r\n"));
    let utf16: Vec<_> = from_powershell.encode_utf16().flat_map(u16::to_le_bytes).collect();
    with_list(&utf16).exits(0).says("3 expected");
    with_list(format!("{list}demo::gone").as_bytes()).exits(1).says("demo::gone");
    with_list(list.replace("version 1", "version 2").as_bytes()).exits(2).says("version 2");
    with_list(b"# nothing\n").exits(2).says("names no kernel");
}

#[test]
#[ignore = "needs DPC++"]
fn only_the_kernel_with_a_double_needs_fp64_even_in_compressed_code() {
    tool("icpx -fsycl -fPIC -fsycl-link --offload-compress first.o -o compressed.o");
    for file in ["images.o", "compressed.o"] {
        let report = json(check(&format!("{file} --no-fp64 --json")).exits(1));
        assert_eq!(each(&report["findings"]["faults"], "kind"), ["fp64"]);
        assert_eq!(report["findings"]["faults"][0]["kernels"], serde_json::json!([ALL[2]]));
    }
}

#[test]
#[ignore = "needs DPC++"]
fn a_damaged_object_gets_a_verdict_and_never_a_panic() {
    let whole = fs::read(WORKSHOP.join("images.o")).unwrap();
    for start in (0..whole.len() - 8).step_by(whole.len() / 100 / 8 * 8) {
        let mut damaged = whole.clone();
        damaged[start..start + 8].fill(0xff);
        write(&WORKSHOP.join("damaged.o"), damaged);
        let ran = check("damaged.o");
        assert!(matches!(ran.code, Some(0..=2)), "at byte {start}: {ran:?}");
    }
}
