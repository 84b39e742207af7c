//! Checks what C passes in.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::{Outcome, invalid};

#[inline]
pub fn required<T>(pointer: Option<T>, name: &str) -> Outcome<T> {
    pointer.ok_or_else(|| invalid(format_args!("{name} is null")))
}

#[inline]
pub fn item<'a, T>(items: &'a [T], index: usize, kind: &str) -> Outcome<&'a T> {
    items
        .get(index)
        .ok_or_else(|| invalid(format_args!("there is no {kind} {index}; there are {}, numbered from 0", items.len())))
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn path<'a>(pointer: *const c_char) -> Option<&'a Path> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes()).as_ref())
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    unsafe { path(pointer) }.map(|text| text.to_string_lossy().into_owned())
}

/// An array for results. One of no length may be null.
///
/// # Safety
/// `pointer` is null or has room for `capacity` items.
pub unsafe fn array<'a>(pointer: *mut u64, capacity: usize, name: &str) -> Outcome<&'a mut [MaybeUninit<u64>]> {
    if capacity == 0 {
        return Ok(&mut []);
    }
    let pointer = required(std::ptr::NonNull::new(pointer), name)?;
    if capacity > isize::MAX.cast_unsigned() / size_of::<u64>() {
        return Err(invalid(format_args!("{name} can't have room for {capacity} values")));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts_mut(pointer.as_ptr().cast(), capacity) })
}

pub fn check_room(capacity: usize, needed: usize) -> Outcome {
    if capacity < needed {
        Err(invalid(format_args!("there are {needed} values, and room for {capacity}")))
    } else {
        Ok(())
    }
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}
