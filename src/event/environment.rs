//! Gives libpfm4 a setting that it takes only from the environment.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

unsafe extern "C" {
    static environ: AtomicPtr<*const c_char>;
}

/// Runs `work` with `setting` after the environment's own entries. Call it only once.
///
/// `setenv` could free what another thread is reading. So a longer list stands in for the old one, and both stay valid.
pub fn with_setting<T>(setting: &'static CStr, work: impl FnOnce() -> T) -> T {
    /// Shows leak checkers that the list is kept on purpose.
    #[used]
    static KEPT: AtomicPtr<*const c_char> = AtomicPtr::new(null_mut());
    // SAFETY: `environ` is null or a list that ends in null, and no thread may change it while another reads it.
    let (current, original, mut longer) = unsafe {
        let original = environ.load(SeqCst);
        let entries = (0..).map_while(|index| (!original.is_null()).then(|| *original.add(index)));
        (&environ, original, entries.take_while(|entry| !entry.is_null()).collect::<Vec<_>>())
    };
    longer.extend([setting.as_ptr(), null()]);
    let longer = longer.leak().as_mut_ptr();
    KEPT.store(longer, SeqCst);
    current.store(longer, SeqCst);
    let result = work();
    let _ = current.compare_exchange(longer, original, SeqCst, SeqCst);
    result
}
