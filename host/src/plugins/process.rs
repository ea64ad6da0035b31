//! Guards the process against what native code can do to it: print, exit or crash.
//!
//! This changes the whole process, so only the binary asks for it, and never the Python package.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, Ordering};

use libc::c_int;

use super::calls::current_step;
use crate::store::abandon_staged_files;

static IS_OWN_EXIT: AtomicBool = AtomicBool::new(false);
static IS_DIVERTED: AtomicBool = AtomicBool::new(false);

pub fn guard() {
    if let Ok(real) = std::io::stdout().as_fd().try_clone_to_owned() {
        crate::console::move_stdout_to(real.into());
        // SAFETY: both descriptors are open for the life of the process.
        unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
    }
    // SAFETY: the handler lives as long as the process, and doesn't unwind.
    unsafe { libc::atexit(on_exit) };
    for signal in [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
        // SAFETY: all zeros are an action with an empty mask, and the handler has the right type.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_crash as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND | libc::SA_NODEFER;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Has standard error lead into a pipe. Gives the stream that it was, and the pipe's other end. It must come
/// before [`guard`], which sends standard output the same way.
pub fn divert_stderr() -> std::io::Result<(std::fs::File, std::io::PipeReader)> {
    let real = std::io::stderr().as_fd().try_clone_to_owned()?;
    let (reader, writer) = std::io::pipe()?;
    // SAFETY: both descriptors are open.
    if unsafe { libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO) } < 0 {
        return Err(std::io::Error::last_os_error());
    }
    IS_DIVERTED.store(true, Ordering::SeqCst);
    Ok((real.into(), reader))
}

/// Says that the coming exit is the host's own.
pub fn release() {
    IS_OWN_EXIT.store(true, Ordering::SeqCst);
}

/// Whether the process was started with this signal ignored, as SIGHUP is under `nohup`.
pub fn ignores(signal: c_int) -> bool {
    // SAFETY: without a new action, this only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Without a lock or an allocation, since the crash may have been inside either.
fn blame(deed: &str) {
    let step = current_step();
    for text in ["error: ", step.as_deref().unwrap_or("a plugin or jsonmill itself"), deed] {
        // SAFETY: the pointer and the length are those of one `str`.
        unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
    }
    if IS_DIVERTED.load(Ordering::SeqCst) {
        // Another thread has to pass these words on before the process is gone.
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
}

extern "C" fn on_exit() {
    if !IS_OWN_EXIT.load(Ordering::SeqCst) {
        blame(" called `exit` before the work was done\n");
        abandon_staged_files(|| signal_hook::low_level::exit(1));
        signal_hook::low_level::exit(1);
    }
}

/// The next run removes the temporary files: the heap can't be trusted here.
extern "C" fn on_crash(signal: c_int) {
    blame(" crashed\n");
    let _ = signal_hook::low_level::raise(signal);
}
