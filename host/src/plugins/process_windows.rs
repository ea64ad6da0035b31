//! Keeps what plugins print out of the data and the JSON log, as `process.rs` does on Unix.
//!
//! A plugin that exits or crashes ends the process unnamed, since Windows calls no handler of ours for that.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader};
use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle, RawHandle};

use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, STD_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};

/// `handle` must stay open for the life of the process.
fn redirect(stream: STD_HANDLE, handle: RawHandle) -> io::Result<()> {
    // SAFETY: it only stores the handle, and closes none.
    match unsafe { SetStdHandle(stream, handle) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

pub fn guard() {
    // A console needs the standard library's conversion from UTF-8, and no program reads data from it.
    if !io::stdout().is_terminal()
        && let Ok(real) = io::stdout().as_handle().try_clone_to_owned()
    {
        crate::console::move_stdout_to(real.into());
        let _ = redirect(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle());
    }
}

/// Has standard error lead into a pipe. Gives the stream that it was, and the pipe's other end. It must come
/// before [`guard`], which sends standard output the same way.
pub fn divert_stderr() -> io::Result<(File, PipeReader)> {
    let real = io::stderr().as_handle().try_clone_to_owned()?;
    let (reader, writer) = io::pipe()?;
    redirect(STD_ERROR_HANDLE, writer.into_raw_handle())?;
    Ok((real.into(), reader))
}

/// No exit is watched here.
pub fn release() {}
