//! A histogram of overflows, and its gmon.out.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use crate::arguments::{array, check_room, path, required};
use crate::error::{PMCPROF_ERROR_SYSTEM, fail, guarded, release};

/// How often an event overflowed at each address. The counters of many threads can fill one, if they have the same
/// event and period.
pub struct Histogram(pub(crate) pmcprof::Histogram);

/// Makes a histogram with room for at least `addresses` different addresses, at 32 bytes each. 0 means 65,536.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_histogram_open(
    addresses: usize,
    out: Option<&mut MaybeUninit<Option<Box<Histogram>>>>,
) -> c_int {
    guarded(|| {
        let out = required(out, "out")?.write(None);
        let histogram = if addresses == 0 { Default::default() } else { pmcprof::Histogram::with_capacity(addresses)? };
        *out = Some(Box::new(Histogram(histogram)));
        Ok(())
    })
}

/// Frees it, once the counters that fill it are closed too. It does nothing with null.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_histogram_close(histogram: Option<Box<Histogram>>) {
    release(histogram);
}

/// Sets `*size` to the number of addresses, and gives each with its number of overflows, the lowest first. With a
/// `capacity` of 0 the arrays may be null, and it sets only `*size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_histogram_read(
    histogram: Option<&Histogram>,
    addresses: *mut u64,
    counts: *mut u64,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guarded(|| {
        let entries = required(histogram, "histogram")?.0.counts();
        required(size, "size")?.write(entries.len());
        // SAFETY: the header's rule for pointers.
        let (addresses, counts) =
            unsafe { (array(addresses, capacity, "addresses")?, array(counts, capacity, "counts")?) };
        if capacity > 0 {
            check_room(capacity, entries.len())?;
        }
        for ((address, count), entry) in addresses.iter_mut().zip(counts).zip(entries) {
            (*address, *count) = (MaybeUninit::new(entry.0), MaybeUninit::new(entry.1));
        }
        Ok(())
    })
}

/// How many overflows found no room for their address.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_histogram_dropped(
    histogram: Option<&Histogram>,
    dropped: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    guarded(|| {
        required(dropped, "dropped")?.write(required(histogram, "histogram")?.0.dropped());
        Ok(())
    })
}

/// Writes `file` for GNU gprof, which reads one module at a time: the program itself if `library` is null, or a loaded
/// library by its path or file name. `lacking` may be null. It gets the number of overflows that the file lacks, since
/// they were elsewhere or dropped.
///
/// gprof overlooks some static functions, unless it gets a list of symbols:
///
///     nm -n --synthetic prog | sed -n 's/ [tTW] / T /p' >prog.syms; gprof -b -S prog.syms prog gmon.out
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_histogram_write_gmon(
    histogram: Option<&Histogram>,
    file: *const c_char,
    library: *const c_char,
    lacking: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    guarded(|| {
        // SAFETY: the header's rule for pointers.
        let (file, library) = unsafe { (required(path(file), "file")?, path(library)) };
        let mut bytes = Vec::new();
        let left_out = required(histogram, "histogram")?.0.write_gmon(library, &mut bytes)?;
        std::fs::write(file, bytes)
            .map_err(|error| fail(PMCPROF_ERROR_SYSTEM, format_args!("cannot write {}: {error}", file.display())))?;
        if let Some(lacking) = lacking {
            lacking.write(left_out);
        }
        Ok(())
    })
}
