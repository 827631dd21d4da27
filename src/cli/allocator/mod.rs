//! The command's allocator, which keeps arrays in huge pages that all threads share.
//!
//! glibc gives each thread an arena, so rows that one frees cannot serve another, and it faults every
//! 4 KB in. That doubles a large join's memory, and adds a quarter to its time. jemalloc and mimalloc
//! are as fast as this, but round sizes up and hold far more than is in use.

#![allow(unsafe_code)]

mod ranges;
mod trimming;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::ops::Range;
use std::ptr::{self, with_exposed_provenance_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use libc::{MADV_DONTNEED, MADV_HUGEPAGE, MADV_NOHUGEPAGE, MAP_FAILED, c_int};

use self::ranges::Ranges;

pub(super) use trimming::watch;

const HUGE_PAGE: usize = 2 << 20;
/// Less is left to the system, as the heap's own lists must be.
const LEAST_ARRAY: usize = 8 << 10;
/// Of an array in the heap. The system maps a larger one by itself, and can grow it without a copy.
const LARGEST_ARRAY: usize = 64 << 20;
/// Of every array's address and size.
const ALIGNMENT: usize = 128;
/// What `malloc` aligns to on every Linux.
const MALLOC_ALIGNMENT: usize = 8;
/// Addresses that are reserved at a time.
const REGION: usize = 4 * LARGEST_ARRAY;
/// Beyond so many free bytes, and one for every `KEPT_SHARE` in use, whole pages go back to the system.
const KEPT_BYTES: usize = 16 << 20;
const KEPT_SHARE: usize = 4;
/// Small pages arrive faster than this. Huge ones may not, where the system must first compact its
/// memory, or a virtual machine must get them back from its host.
const SLOW_PAGE: Duration = Duration::from_micros(1500);
/// After so many in a row, the heap takes small pages.
const MOST_SLOW_PAGES: usize = 3;

static HEAP: Mutex<Heap> = Mutex::new(Heap {
    warm: Ranges::EMPTY,
    cold: Ranges::EMPTY,
    in_use: 0,
    slow_pages: 0,
    is_trimmed: true,
});

struct Heap {
    /// Free addresses.
    warm: Ranges,
    /// Whole free pages that take no memory.
    cold: Ranges,
    in_use: usize,
    slow_pages: usize,
    is_trimmed: bool,
}

fn heap() -> MutexGuard<'static, Heap> {
    HEAP.lock().unwrap_or_else(PoisonError::into_inner)
}

fn whole_pages(range: &Range<usize>) -> Range<usize> {
    range.start.next_multiple_of(HUGE_PAGE)..range.end / HUGE_PAGE * HUGE_PAGE
}

/// # Safety
///
/// The pages are mapped, and nothing needs their contents if `advice` drops them.
unsafe fn advise(pages: Range<usize>, advice: c_int) {
    if !pages.is_empty() {
        // SAFETY: as above. A system that takes no advice only loses speed.
        unsafe { libc::madvise(with_exposed_provenance_mut(pages.start), pages.len(), advice) };
    }
}

impl Heap {
    /// Also gives the first of any pages that it has added.
    fn take(&mut self, bytes: usize) -> Option<(usize, Option<usize>)> {
        let mut added = None;
        let start = self.warm.take(bytes).or_else(|| {
            // What is free has not served, so it should not add to the peak.
            self.release_down_to(KEPT_BYTES);
            let pages = bytes.next_multiple_of(HUGE_PAGE);
            let start = self.cold.take(pages).or_else(|| self.grow()?.take(pages))?;
            self.warm.insert(start..start + pages);
            added = self.wants_huge_pages().then_some(start);
            self.warm.take(bytes)
        })?;
        self.in_use += bytes;
        Some((start, added))
    }

    fn wants_huge_pages(&self) -> bool {
        self.slow_pages < MOST_SLOW_PAGES
    }

    fn note_arrival(&mut self, time: Duration) {
        if self.wants_huge_pages() {
            self.slow_pages = if time < SLOW_PAGE { 0 } else { self.slow_pages + 1 };
            for pages in self.cold.longest_first().take_while(|_| !self.wants_huge_pages()) {
                // SAFETY: they are the heap's.
                unsafe { advise(pages, MADV_NOHUGEPAGE) };
            }
        }
    }

    fn grow(&mut self) -> Option<&mut Ranges> {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping at no given address touches no other memory.
        let region = unsafe { libc::mmap(ptr::null_mut(), REGION, access, kind, -1, 0) };
        let start = (region != MAP_FAILED).then(|| region.expose_provenance())?;
        let pages = whole_pages(&(start..start + REGION));
        let advice = if self.wants_huge_pages() { MADV_HUGEPAGE } else { MADV_NOHUGEPAGE };
        // SAFETY: they are in the new mapping.
        unsafe { advise(pages.clone(), advice) };
        self.cold.insert(pages);
        Some(&mut self.cold)
    }

    fn give(&mut self, range: Range<usize>) {
        (self.in_use, self.is_trimmed) = (self.in_use - range.len(), false);
        self.warm.insert(range);
        self.release_down_to(KEPT_BYTES + self.in_use / KEPT_SHARE);
    }

    fn release_down_to(&mut self, bytes: usize) {
        while self.warm.bytes > bytes {
            let long = self.warm.longest_first().take_while(|run| run.len() >= HUGE_PAGE);
            let Some(run) = { long }.find(|run| !whole_pages(run).is_empty()) else { return };
            let pages = whole_pages(&run);
            self.warm.remove(run.start);
            self.warm.insert(run.start..pages.start);
            self.warm.insert(pages.end..run.end);
            // SAFETY: they are the heap's, and free.
            unsafe { advise(pages.clone(), MADV_DONTNEED) };
            self.cold.insert(pages);
        }
    }
}

fn from_heap(bytes: usize) -> *mut u8 {
    let Some((start, added)) = heap().take(bytes) else { return ptr::null_mut() };
    if let Some(page) = added {
        let asked = Instant::now();
        // SAFETY: the page is the heap's, and this advice keeps its contents.
        unsafe { advise(page..page + HUGE_PAGE, libc::MADV_POPULATE_WRITE) };
        let time = asked.elapsed();
        heap().note_arrival(time);
    }
    with_exposed_provenance_mut(start)
}

/// Gives all free memory back to the system, if any has been freed since the last call.
fn trim() {
    /// A multiple of every Linux's.
    const SMALL_PAGE: usize = 64 << 10;
    let mut heap = heap();
    if std::mem::replace(&mut heap.is_trimmed, true) {
        return;
    }
    heap.release_down_to(0);
    for run in heap.warm.longest_first() {
        // SAFETY: they are the heap's, and free.
        unsafe {
            advise(
                run.start.next_multiple_of(SMALL_PAGE)..run.end / SMALL_PAGE * SMALL_PAGE,
                MADV_DONTNEED,
            )
        };
    }
    drop(heap);
    // SAFETY: it only returns what glibc holds free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Where an allocation comes from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Heap,
    /// Cut from a larger one of the system's, since glibc's `memalign` and `calloc` are slow for small sizes.
    Padded,
    System,
}

impl Source {
    fn of(size: usize, alignment: usize) -> Self {
        match size {
            _ if alignment > ALIGNMENT => Self::System,
            LEAST_ARRAY..=LARGEST_ARRAY => Self::Heap,
            ..LEAST_ARRAY if alignment > 2 * MALLOC_ALIGNMENT => Self::Padded,
            _ => Self::System,
        }
    }
}

fn padded(layout: Layout) -> Layout {
    // SAFETY: the alignment is a power of two, and only small sizes are padded.
    unsafe { Layout::from_size_align_unchecked(layout.size() + layout.align(), MALLOC_ALIGNMENT) }
}

/// Asks for huge pages within what the system has given.
#[inline]
fn with_huge_pages(start: *mut u8, size: usize) -> *mut u8 {
    if size > LARGEST_ARRAY && !start.is_null() {
        let (mut heap, at) = (heap(), start.expose_provenance());
        heap.release_down_to(KEPT_BYTES);
        if heap.wants_huge_pages() {
            // SAFETY: they are within the allocation, and this advice keeps their contents.
            unsafe { advise(whole_pages(&(at..at + size)), MADV_HUGEPAGE) };
        }
    }
    start
}

/// For a program's `#[global_allocator]`, on Linux.
#[derive(Debug)]
pub struct Allocator;

impl Allocator {
    /// Keeps a child of `fork` from finding the heap locked by a thread that it does not have. Call it once.
    pub fn allow_forks() {
        thread_local!(static HELD: Cell<Option<MutexGuard<'static, Heap>>> = const { Cell::new(None) });
        extern "C" fn lock() {
            HELD.with(|held| held.set(Some(heap())));
        }
        extern "C" fn unlock() {
            HELD.set(None);
        }
        // SAFETY: the handlers last as long as the process, and run on the thread that forks.
        unsafe { libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock)) };
    }
}

// SAFETY: an address is in the heap's lists only while no allocation holds it, and a layout names the
// same source when it is freed as when it was allocated.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match Source::of(layout.size(), layout.align()) {
            Source::Heap => from_heap(layout.size().next_multiple_of(ALIGNMENT)),
            // SAFETY: the padding is 1 to `align` bytes, and its last byte holds its length.
            Source::Padded => unsafe {
                let whole = System.alloc(padded(layout));
                if whole.is_null() {
                    return whole;
                }
                let padding = layout.align() - whole.addr() % layout.align();
                whole.add(padding - 1).write(padding as u8);
                whole.add(padding)
            },
            // SAFETY: the caller's layout is passed on.
            Source::System => with_huge_pages(unsafe { System.alloc(layout) }, layout.size()),
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout is passed on, and only its bytes are written.
        unsafe {
            if layout.size() > LARGEST_ARRAY {
                return with_huge_pages(System.alloc_zeroed(layout), layout.size());
            }
            // Hidden, or the compiler would make `calloc` of this.
            let start = black_box(self.alloc(layout));
            if !start.is_null() {
                start.write_bytes(0, layout.size());
            }
            start
        }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        match Source::of(layout.size(), layout.align()) {
            Source::Heap => {
                heap().give(start.addr()..start.addr() + layout.size().next_multiple_of(ALIGNMENT));
            }
            // SAFETY: this undoes what `alloc` did.
            Source::Padded => unsafe {
                System.dealloc(start.sub(start.sub(1).read().into()), padded(layout));
            },
            // SAFETY: the system gave it, with this layout.
            Source::System => unsafe { System.dealloc(start, layout) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the new layout, and the copy is within both allocations.
        unsafe {
            if [layout.size(), size].map(|it| Source::of(it, layout.align())) == [Source::System; 2]
            {
                return System.realloc(start, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(start, layout.size().min(size));
                self.dealloc(start, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::common::fuzzing::cases;

    #[test]
    fn allocations_are_aligned_and_apart_and_their_pages_are_returned() {
        let (mut fuzzer, mut held) =
            (cases(1).next().unwrap(), Vec::<(&mut [u8], Layout, u8)>::new());
        let mut below = |limit: usize| fuzzer.below(limit);
        let is_all = |bytes: &[u8], mark: u8| bytes == vec![mark; bytes.len()];
        for mark in (1..=u8::MAX).cycle().take(1500) {
            let most = [100, 3 * LEAST_ARRAY, 1 << 20, 2 * HUGE_PAGE][below(4)];
            let mut layout = Layout::from_size_align(1 + below(most), 1 << below(9)).unwrap();
            // SAFETY: each allocation is used within its layout, until it is given back.
            unsafe {
                let start = if below(3) == 0 && !held.is_empty() {
                    let (bytes, old, mark) = held.swap_remove(below(held.len()));
                    layout = Layout::from_size_align(layout.size(), old.align()).unwrap();
                    let start = Allocator.realloc(bytes.as_mut_ptr(), old, layout.size());
                    assert!(is_all(
                        std::slice::from_raw_parts(start, old.size().min(layout.size())),
                        mark
                    ));
                    start
                } else {
                    let start = Allocator.alloc_zeroed(layout);
                    assert!(is_all(std::slice::from_raw_parts(start, layout.size()), 0));
                    start
                };
                assert!(start.addr().is_multiple_of(layout.align()));
                start.write_bytes(mark, layout.size());
                held.push((std::slice::from_raw_parts_mut(start, layout.size()), layout, mark));
                while held.len() > if mark == u8::MAX { 0 } else { 100 } {
                    let (bytes, layout, mark) = held.swap_remove(below(held.len()));
                    assert!(is_all(bytes, mark));
                    Allocator.dealloc(bytes.as_mut_ptr(), layout);
                    assert!(!held.is_empty() || heap().warm.bytes <= KEPT_BYTES + 2 * HUGE_PAGE);
                }
            }
        }
    }
}
