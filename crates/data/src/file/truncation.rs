//! Surviving a mapped file that is cut short.
//!
//! Reading past the new end raises SIGBUS, which would kill the process without a word. The handler here maps zeros in
//! the file's place and notes the loss, so the read goes on and its result is discarded. Reads themselves pay nothing.
//! A signal's handler belongs to the whole process, so only the program may ask for it.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{mem, ptr};

/// The whole pages of one map.
struct Pages {
    len: usize,
    has_lost_bytes: Arc<AtomicBool>,
}

/// By their first address. The handler may take this lock, because no thread reads a map while it holds it.
static GUARDED: Mutex<BTreeMap<usize, Pages>> = Mutex::new(BTreeMap::new());
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

fn guarded() -> MutexGuard<'static, BTreeMap<usize, Pages>> {
    GUARDED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Guards one map until it is dropped.
pub(super) struct Guard {
    start: usize,
}

impl Guard {
    pub fn new(map: &[u8], has_lost_bytes: Arc<AtomicBool>) -> Self {
        // SAFETY: this only asks for a constant.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let first_byte = map.as_ptr() as usize;
        let start = first_byte - first_byte % page;
        guarded().insert(start, Pages { len: first_byte + map.len() - start, has_lost_bytes });
        Self { start }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        guarded().remove(&self.start);
    }
}

pub(crate) fn install_handler() {
    // SAFETY: zeros are a valid action, and the handler has the signature that `SA_SIGINFO` asks for.
    PREVIOUS_ACTION.get_or_init(|| unsafe {
        let [mut action, mut previous] = [mem::zeroed::<libc::sigaction>(); 2];
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        previous
    });
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the system passes a valid description of the signal.
    if replace_with_zeros(unsafe { (*info).si_addr() } as usize) {
        return;
    }
    // The signal is about something else, so it goes to whoever had it before.
    // SAFETY: both calls are allowed in a handler, and a zeroed action is the default one.
    unsafe {
        libc::sigaction(signal, &PREVIOUS_ACTION.get().copied().unwrap_or(mem::zeroed()), ptr::null_mut());
        libc::raise(signal);
    }
}

/// Whether `address` is in a guarded map, which can now be read again.
fn replace_with_zeros(address: usize) -> bool {
    let guarded = guarded();
    let Some((&start, pages)) = guarded.range(..=address).next_back() else { return false };
    if address >= start + pages.len {
        return false;
    }
    pages.has_lost_bytes.store(true, Ordering::SeqCst);
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: these pages belong to a live read-only map, and stay readable until its owner unmaps them.
    unsafe { libc::mmap(start as *mut c_void, pages.len, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
}
