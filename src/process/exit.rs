//! How a child ended.

use std::fmt;
use std::time::Duration;

/// The true status of a child and all that it started.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Exit {
    /// It exited by itself. Windows has 32 bits of status, and reports crashes this way too.
    Status(i32),
    /// A Unix signal killed it.
    #[cfg_attr(windows, allow(dead_code))]
    Signal(i32),
    /// It returned 0, but a process that it left behind ended like this.
    HandedOver(Box<Exit>),
    /// It returned 0, but left its work to these processes, whose status never became known.
    Unaccounted(String),
    TimedOut(Duration),
    Interrupted,
}

impl Exit {
    pub fn success(&self) -> bool {
        *self == Self::Status(0)
    }

    pub fn timed_out(&self) -> bool {
        matches!(self, Self::TimedOut(_))
    }

    /// The status that the program itself chose; a crash has none.
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Status(code) if crash_name(*code).is_none() => Some(*code),
            Self::HandedOver(exit) => exit.code(),
            _ => None,
        }
    }

    /// The status to exit with in the child's place, by the conventions of `timeout` and shells.
    pub fn shell_status(&self) -> i32 {
        match self {
            Self::Status(code) => *code,
            Self::Signal(signal) => 128 + signal,
            Self::HandedOver(exit) => exit.shell_status(),
            Self::Unaccounted(_) => 125,
            Self::TimedOut(_) => 124,
            Self::Interrupted => super::interrupt_status().unwrap_or(130),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status(code) => match crash_name(*code) {
                Some(name) => write!(f, "crashed with 0x{code:08X} ({name})"),
                None if *code < 0 => write!(f, "exited with status {code} (0x{code:08X})"),
                None => write!(f, "exited with status {code}"),
            },
            Self::Signal(signal) => match super::os::signal_name(*signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self::HandedOver(exit) => write!(f, "returned 0, but a process that it started {exit}"),
            Self::Unaccounted(names) => {
                write!(f, "returned 0, but left behind {names}, whose status is unknown")
            }
            Self::TimedOut(limit) => write!(f, "timed out after {} s", limit.as_secs_f64()),
            Self::Interrupted => f.write_str("was interrupted"),
        }
    }
}

/// What a Windows status means, if it is an exception and not a choice of the program.
fn crash_name(status: i32) -> Option<&'static str> {
    Some(match status.cast_unsigned() {
        0x8000_0002 => "misaligned data",
        0x8000_0003 => "breakpoint",
        0xC000_0005 => "access violation",
        0xC000_0006 => "in-page error",
        0xC000_0017 => "out of memory",
        0xC000_001D => "illegal instruction",
        0xC000_007B => "a DLL of the wrong format",
        0xC000_008D..=0xC000_0093 => "floating-point exception",
        0xC000_0094 => "integer division by zero",
        0xC000_0095 => "integer overflow",
        0xC000_00FD => "stack overflow",
        0xC000_0135 => "a DLL was not found",
        0xC000_0139 => "a DLL lacks an entry point",
        0xC000_013A => "Ctrl-C",
        0xC000_0142 => "a DLL failed to initialise",
        0xC000_0374 => "heap corruption",
        0xC000_0409 => "fast fail or abort",
        0xC000_0417 => "invalid parameter to the C runtime",
        0xE06D_7363 => "uncaught C++ exception",
        0xC000_0000..=0xC000_FFFF => "a Windows exception",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_crash_is_named_and_is_not_the_programs_own_status() {
        let crash = Exit::Status(0xC000_0005_u32.cast_signed());
        assert_eq!(crash.to_string(), "crashed with 0xC0000005 (access violation)");
        assert_eq!(crash.code(), None);
        assert_eq!(Exit::Status(-1).code(), Some(-1));
    }
}
