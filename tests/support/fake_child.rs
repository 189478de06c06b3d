//! A child that misbehaves to order. Its arguments are steps, done one after another:
//!
//! ```text
//! fake-child say hello spawn { sleep 200 exit 3 } exit 0
//! ```

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};

type Steps = std::vec::IntoIter<String>;

fn main() -> io::Result<()> {
    let mut steps = std::env::args().skip(1).collect::<Vec<_>>().into_iter();
    while let Some(step) = steps.next() {
        let mut word = || steps.next().unwrap_or_else(|| panic!("`{step}` needs an argument"));
        match step.as_str() {
            "say" => println!("{}", word()),
            "warn" => eprintln!("{}", word()),
            "flood" => io::stdout().write_all(&vec![b'x'; number(word()) as usize])?,
            "byte" => io::stdout().write_all(&[number(word()) as u8, b'\n'])?,
            // As a sanitizer that finds a fault, and stops for it only if it is told to.
            "forbid" => assert!(std::env::var_os(word()).unwrap_or_default().is_empty()),
            "cat" => drop(io::copy(&mut io::stdin(), &mut io::stdout())?),
            "env" => println!("<{}>", std::env::var(word()).unwrap_or("unset".into())),
            "cwd" => println!("{}", std::env::current_dir()?.display()),
            "sleep" => std::thread::sleep(milliseconds(word())),
            "spin" => {
                let until = Instant::now() + milliseconds(word());
                while Instant::now() < until {}
            }
            "exit" => process::exit(number(word()) as i32),
            "abort" => process::abort(),
            // Each of these fails if the file is in the wrong state.
            "create" => drop(File::create_new(word())?),
            "need" => drop(File::open(word())?),
            "remove" => fs::remove_file(word())?,
            "await" => {
                let file = word();
                while !Path::new(&file).exists() {
                    std::thread::sleep(Duration::from_millis(5));
                }
            }
            // The lock shows that this process lives. The file appears when it is held.
            "live" => {
                let file = word();
                let lock = File::create(format!("{file}.lock"))?;
                lock.lock()?;
                std::mem::forget(lock);
                File::create(file)?;
            }
            "alive" => assert!(File::open(word() + ".lock")?.try_lock().is_err(), "it is dead"),
            "call" => drop(nested(&mut steps)?.status()?),
            "spawn" => drop(nested(&mut steps)?.spawn()?),
            "escape" => drop(os::leave_group(&mut nested(&mut steps)?).spawn()?),
            "daemon" => {
                os::keep_outputs_private();
                nested(&mut steps)?.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            }
            other => os::step(other, &mut steps)?,
        }
    }
    Ok(())
}

fn number(word: String) -> i64 {
    word.parse().expect("a number")
}

fn milliseconds(word: String) -> Duration {
    Duration::from_millis(number(word) as u64)
}

/// This program again, with the steps between the next `{` and its `}`.
fn nested(steps: &mut Steps) -> io::Result<Command> {
    assert_eq!(steps.next().as_deref(), Some("{"));
    let mut depth = 1;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(steps.take_while(|word| {
        depth += i32::from(word == "{") - i32::from(word == "}");
        depth > 0
    }));
    Ok(command)
}

#[cfg(unix)]
mod os {
    use std::os::unix::process::CommandExt;

    use super::*;

    pub fn leave_group(command: &mut Command) -> &mut Command {
        let new_session = || {
            // SAFETY: the call takes no pointer.
            unsafe { libc::setsid() };
            Ok(())
        };
        // SAFETY: `setsid` is async-signal-safe.
        unsafe { command.pre_exec(new_session) }
    }

    /// A child inherits only the outputs that it is given.
    pub fn keep_outputs_private() {}

    pub fn step(step: &str, steps: &mut Steps) -> io::Result<()> {
        // SAFETY: none of these calls takes a pointer.
        unsafe {
            match step {
                "stubborn" => drop(libc::signal(libc::SIGTERM, libc::SIG_IGN)),
                "crash" => {
                    libc::signal(libc::SIGSEGV, libc::SIG_DFL);
                    libc::raise(libc::SIGSEGV);
                }
                "dismiss" => {
                    libc::kill(nested(steps)?.spawn()?.id().cast_signed(), libc::SIGTERM);
                }
                other => panic!("no such step: {other}"),
            }
        }
        Ok(())
    }
}

#[cfg(windows)]
mod os {
    use std::ffi::{CString, c_char};
    use std::os::windows::io::AsRawHandle;
    use std::os::windows::process::CommandExt;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    use windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP;

    use super::*;

    unsafe extern "C" {
        fn _execv(program: *const c_char, words: *const *const c_char) -> isize;
    }

    pub fn leave_group(command: &mut Command) -> &mut Command {
        command.creation_flags(CREATE_NEW_PROCESS_GROUP)
    }

    pub fn keep_outputs_private() {
        for handle in [io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
            // SAFETY: the handle is open.
            unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
        }
    }

    pub fn step(step: &str, steps: &mut Steps) -> io::Result<()> {
        match step {
            // Windows has no request to stop that could be ignored.
            "stubborn" => Ok(()),
            "crash" => {
                // SAFETY: none is intended; address 8 is never mapped, so this faults.
                unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(0) };
                Ok(())
            }
            "execv" => {
                let program = CString::new(std::env::current_exe()?.display().to_string())?;
                let words: Vec<_> = steps.map(CString::new).collect::<Result<_, _>>()?;
                let mut pointers = vec![c"fake-child".as_ptr()];
                pointers.extend(words.iter().map(|word| word.as_ptr()));
                pointers.push(std::ptr::null());
                // SAFETY: the strings outlive the call, and the list ends with null.
                unsafe { _execv(program.as_ptr(), pointers.as_ptr()) };
                Err(io::Error::last_os_error())
            }
            other => panic!("no such step: {other}"),
        }
    }
}
