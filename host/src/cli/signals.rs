//! What a signal does to a run.
//!
//! A stream takes the first SIGINT or SIGTERM as a request to commit what it has read, and to succeed. Any other
//! signal cancels the run, which then publishes nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::plugins::calls;
use crate::{Control, log, store};

/// How long a cancelled run has to end by itself. It may be stuck in a write or in a plugin.
const GRACE: Duration = Duration::from_millis(700);
/// A second signal within this time is the same request. GNU `timeout` sends one to the process, and
/// another to its group.
const ECHO: Duration = Duration::from_secs(1);

/// A shell goes on with its loop after a mere exit status, so the process must die by the signal itself.
pub fn die_by(signal: i32) {
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// Starts the thread that takes the signals. It stores the one that cancels the run in `received`.
pub fn watch(control: Arc<Control>, received: Arc<AtomicI32>) {
    let Ok(signals) = listen() else { return };
    let _ = std::thread::Builder::new().spawn(move || {
        let Some(signal) = wait_for_a_stop(signals, &control) else { return };
        received.store(signal, Ordering::SeqCst);
        control.cancel();
        std::thread::sleep(GRACE);
        store::abandon_staged_files(|| {
            if let Some(step) = calls::current_step() {
                log::error(&format!("the run was interrupted, and {step} didn't stop"));
            }
            die_by(signal);
        });
    });
}

/// The signals that ask for a stop, as they come.
#[cfg(unix)]
fn listen() -> std::io::Result<impl Iterator<Item = i32>> {
    use signal_hook::consts::{SIGHUP, SIGXFSZ};
    // Once SIGXFSZ is handled, passing a file size limit is a failed write like any other.
    let mut watched = vec![SIGINT, SIGTERM, SIGXFSZ];
    // Under `nohup` it stays ignored.
    if !crate::plugins::process::ignores(SIGHUP) {
        watched.push(SIGHUP);
    }
    let mut signals = signal_hook::iterator::Signals::new(watched)?;
    Ok(std::iter::from_fn(move || signals.forever().find(|&signal| signal != SIGXFSZ)))
}

/// Ctrl-C and Ctrl-Break, as they come. There is nothing to wait on for them, so this polls.
#[cfg(windows)]
fn listen() -> std::io::Result<impl Iterator<Item = i32>> {
    let latest = Arc::new(std::sync::atomic::AtomicUsize::new(0));
    for signal in [SIGINT, signal_hook::consts::SIGBREAK] {
        signal_hook::flag::register_usize(signal, latest.clone(), signal as usize)?;
    }
    let poll = move || {
        std::thread::sleep(Control::POLL);
        latest.swap(0, Ordering::SeqCst) as i32
    };
    Ok(std::iter::repeat_with(poll).filter(|&signal| signal != 0))
}

/// Gives the first signal that is to cancel the run.
fn wait_for_a_stop(signals: impl Iterator<Item = i32>, control: &Control) -> Option<i32> {
    let mut asked_to_drain: Option<Instant> = None;
    for signal in signals {
        if !matches!(signal, SIGINT | SIGTERM) {
            return Some(signal);
        }
        let is_echo = asked_to_drain.is_some_and(|asked| asked.elapsed() < ECHO);
        if is_echo {
            continue;
        }
        if !control.drain() {
            return Some(signal);
        }
        asked_to_drain = Some(Instant::now());
    }
    None
}
