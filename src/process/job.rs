//! Safe wrappers for a Windows job object and the processes in it.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::process::Child;
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, NTSTATUS, WAIT_OBJECT_0};
use windows_sys::Win32::System::IO::{CreateIoCompletionPort, GetQueuedCompletionStatus};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_ASSOCIATE_COMPLETION_PORT,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JOBOBJECTINFOCLASS, JobObjectAssociateCompletionPortInformation,
    JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::SystemServices::{
    JOB_OBJECT_MSG_ABNORMAL_EXIT_PROCESS, JOB_OBJECT_MSG_EXIT_PROCESS, JOB_OBJECT_MSG_NEW_PROCESS,
};
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, INFINITE, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
    PROCESS_SYNCHRONIZE, QueryFullProcessImageNameW, WaitForSingleObject,
};

// Win32 offers these two only through a snapshot of the whole system, which takes milliseconds.
#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
    fn NtQueryInformationProcess(
        process: HANDLE,
        class: i32,
        answer: *mut c_void,
        size: u32,
        written: *mut u32,
    ) -> NTSTATUS;
}

/// How long a lost "job is empty" message can delay us.
const LOST_MESSAGE_MS: u32 = 500;

fn checked(succeeded: bool) -> io::Result<()> {
    if succeeded { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// # Safety
/// `handle` must be null, or open and owned by nobody else.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    checked(!handle.is_null())?;
    // SAFETY: promised by the caller.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Processes that Windows ends together, at the latest when ulpgate dies.
pub struct Job {
    handle: OwnedHandle,
    port: OwnedHandle,
}

pub enum Message {
    Started(u32),
    Ended(u32),
    Empty,
}

impl Job {
    pub fn new() -> io::Result<Self> {
        // SAFETY: both calls accept null for their options, and return a new handle or null.
        let job = unsafe {
            Self {
                handle: own(CreateJobObjectW(null(), null()))?,
                port: own(CreateIoCompletionPort(INVALID_HANDLE_VALUE, null_mut(), 0, 1))?,
            }
        };
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // The second flag keeps a crash from opening a dialog that waits for a click.
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        job.set(JobObjectExtendedLimitInformation, &limits)?;
        let port = JOBOBJECT_ASSOCIATE_COMPLETION_PORT {
            CompletionKey: null_mut(),
            CompletionPort: job.port.as_raw_handle(),
        };
        job.set(JobObjectAssociateCompletionPortInformation, &port)?;
        Ok(job)
    }

    fn set<T>(&self, class: JOBOBJECTINFOCLASS, value: &T) -> io::Result<()> {
        let (job, value) = (self.handle.as_raw_handle(), std::ptr::from_ref(value).cast());
        // SAFETY: the pointer and the size are those of `value`.
        checked(unsafe { SetInformationJobObject(job, class, value, size_of::<T>() as u32) } != 0)
    }

    pub fn adopt_and_resume(&self, suspended: &Child) -> io::Result<()> {
        let process = suspended.as_raw_handle();
        // SAFETY: both handles are open.
        checked(unsafe { AssignProcessToJobObject(self.handle.as_raw_handle(), process) } != 0)?;
        // SAFETY: the handle is open.
        match unsafe { NtResumeProcess(process) } {
            0.. => Ok(()),
            status => Err(io::Error::other(format!("resuming it gave 0x{status:08X}"))),
        }
    }

    pub fn terminate(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.handle.as_raw_handle(), 1) };
    }

    /// Waits for the next change. `Empty` comes only after all others.
    pub fn next_message(&self) -> Message {
        let mut empty = false;
        loop {
            let (mut kind, mut key, mut pid) = (0, 0, null_mut());
            let (port, patience) =
                (self.port.as_raw_handle(), if empty { 0 } else { LOST_MESSAGE_MS });
            // SAFETY: the three pointers are valid for the call.
            let received =
                unsafe { GetQueuedCompletionStatus(port, &mut kind, &mut key, &mut pid, patience) };
            // A job's messages carry a process number in place of the pointer.
            let pid = pid.addr() as u32;
            match (received != 0).then_some(kind) {
                Some(JOB_OBJECT_MSG_NEW_PROCESS) => return Message::Started(pid),
                Some(JOB_OBJECT_MSG_EXIT_PROCESS | JOB_OBJECT_MSG_ABNORMAL_EXIT_PROCESS) => {
                    return Message::Ended(pid);
                }
                None if empty => return Message::Empty,
                // "No process left" may be said of a job nested in this one, so count them.
                _ => empty = self.accounts().ActiveProcesses == 0,
            }
        }
    }

    pub fn cpu_time(&self) -> Duration {
        let accounts = self.accounts();
        Duration::from_nanos(100 * (accounts.TotalUserTime + accounts.TotalKernelTime) as u64)
    }

    fn accounts(&self) -> JOBOBJECT_BASIC_ACCOUNTING_INFORMATION {
        let mut accounts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        // SAFETY: the pointer and the size are those of `accounts`, which is what the class names.
        unsafe {
            QueryInformationJobObject(
                self.handle.as_raw_handle(),
                JobObjectBasicAccountingInformation,
                (&raw mut accounts).cast(),
                size_of_val(&accounts) as u32,
                null_mut(),
            );
        }
        accounts
    }
}

/// A process of a job. While it is held, Windows keeps its status.
pub struct Member {
    handle: OwnedHandle,
    pub parent: u32,
}

impl Member {
    pub fn open(pid: u32) -> Option<Self> {
        let rights = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE;
        // SAFETY: the call returns a new handle or null.
        let handle = unsafe { own(OpenProcess(rights, 0, pid)) }.ok()?;
        // Class 0, PROCESS_BASIC_INFORMATION, is six words; the last is the parent's number.
        let mut basics = [0_usize; 6];
        let (answer, size) = (basics.as_mut_ptr().cast(), size_of_val(&basics) as u32);
        // SAFETY: the pointer and the size are those of `basics`.
        unsafe { NtQueryInformationProcess(handle.as_raw_handle(), 0, answer, size, null_mut()) };
        Some(Self { handle, parent: basics[5] as u32 })
    }

    pub fn has_ended(&self) -> bool {
        self.ends_within(0)
    }

    fn ends_within(&self, milliseconds: u32) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.handle.as_raw_handle(), milliseconds) == WAIT_OBJECT_0 }
    }

    pub fn wait(&self) -> Option<i32> {
        let mut status = 0;
        // SAFETY: the handle is open and the pointer is valid for the call.
        let known = self.ends_within(INFINITE)
            && unsafe { GetExitCodeProcess(self.handle.as_raw_handle(), &mut status) } != 0;
        known.then_some(status.cast_signed())
    }

    /// The file name of its program.
    pub fn name(&self) -> String {
        let mut path = [0; 1024];
        let (process, mut length) = (self.handle.as_raw_handle(), path.len() as u32);
        // SAFETY: the buffer is as long as stated.
        if unsafe { QueryFullProcessImageNameW(process, 0, path.as_mut_ptr(), &mut length) } == 0 {
            return "a program".into();
        }
        let path = String::from_utf16_lossy(&path[..length as usize]);
        path.rsplit('\\').next().unwrap_or_default().to_owned()
    }
}
