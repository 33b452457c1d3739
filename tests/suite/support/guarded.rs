//! Slices that touch an inaccessible page, so that a stray access kills the test.

use std::cell::RefCell;

use overdub::ir::{Argument, Literal, Primitive, Scalar};
use region::{Allocation, Protection};

/// The end of the slice that touches the guard page.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    Start,
    End,
}

thread_local! {
    /// Guarded pages that are not in use. Mapping them takes longer than most calls.
    static IDLE: RefCell<Vec<Allocation>> = const { RefCell::new(Vec::new()) };
}

/// `usable` bytes between two inaccessible pages.
fn guarded_pages(usable: usize) -> Allocation {
    let page = region::page::size();
    let fits = |pages: &Allocation| pages.len() == usable + 2 * page;
    IDLE.with_borrow_mut(|idle| Some(idle.swap_remove(idle.iter().position(fits)?))).unwrap_or_else(|| {
        let pages = region::alloc(usable + 2 * page, Protection::NONE).unwrap();
        // SAFETY: the middle pages belong to this allocation.
        unsafe { region::protect(pages.as_ptr::<u8>().add(page), usable, Protection::READ_WRITE).unwrap() };
        pages
    })
}

pub struct Guarded {
    pages: Option<Allocation>,
    start: *mut u8,
    element: Scalar,
    len: usize,
}

impl Guarded {
    pub fn new(element: Scalar, items: &[Literal], edge: Edge) -> Guarded {
        let (page, size) = (region::page::size(), element.bytes() as usize);
        let usable = (items.len() * size).next_multiple_of(page).max(page);
        let mut pages = guarded_pages(usable);
        let first = pages.as_mut_ptr::<u8>().wrapping_add(page);
        let start = if matches!(edge, Edge::Start) { first } else { first.wrapping_add(usable - items.len() * size) };
        let bytes: Vec<u8> = items.iter().flat_map(|item| item.bits().to_le_bytes().into_iter().take(size)).collect();
        // SAFETY: the middle pages are writable, and the bytes fit them.
        unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Guarded { pages: Some(pages), start, element, len: items.len() }
    }

    pub fn argument(&mut self, is_mutable: bool) -> Argument<'_> {
        macro_rules! by_type {
            ($($rust:ty),*) => {$(
                if self.element == <$rust>::TYPE {
                    // SAFETY: the memory holds `len` valid, aligned elements of this type, and `self` is borrowed
                    // mutably.
                    let items = unsafe { std::slice::from_raw_parts_mut(self.start.cast::<$rust>(), self.len) };
                    return if is_mutable { items.into() } else { (&*items).into() };
                }
            )*};
        }
        by_type!(bool, char, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);
        unreachable!("{} is a scalar", self.element)
    }

    pub fn items(&mut self) -> Vec<Literal> {
        let Argument::Slice(slice) = self.argument(false) else { unreachable!("the argument is a shared slice") };
        (0..).map_while(|index| slice.get(index)).collect()
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        IDLE.with_borrow_mut(|idle| idle.extend(self.pages.take()));
    }
}
