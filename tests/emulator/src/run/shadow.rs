//! The accesses that a launch has made to each byte of an allocation, to find races.

use super::order::{Accesses, Order, Thread};
use super::warp::select;
use crate::code::{Access, Class, each};

/// Where each lane's access starts in an allocation.
pub type Offsets = [usize; 32];

const PAGE: usize = 1024;

struct Page {
    /// A cell stands for `1 << shift` bytes: as many as the narrowest access to the page so far.
    shift: u32,
    /// By class. Each is empty until it is needed.
    cells: [Vec<Accesses>; 5],
}

pub struct Shadow {
    size: usize,
    pages: Vec<Option<Box<Page>>>,
}

/// The other classes that `class` conflicts with.
fn rivals(class: Class) -> &'static [Class] {
    match class {
        Class::Read | Class::NonCoherent => &[Class::Write, Class::StrongWrite],
        Class::StrongRead => &[Class::Write],
        Class::StrongWrite => &[Class::NonCoherent, Class::Write, Class::Read],
        Class::Write => &[Class::NonCoherent, Class::Read, Class::StrongWrite, Class::StrongRead],
    }
}

impl Page {
    #[cold]
    fn refine(&mut self, shift: u32) {
        let copies = 1 << (self.shift - shift);
        for cells in &mut self.cells {
            *cells = cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, copies)).collect();
        }
        self.shift = shift;
    }
}

/// An access by `lane` that may not go with earlier ones of `class`.
pub struct Conflict {
    pub lane: usize,
    pub class: Class,
    pub earlier: Accesses,
}

impl Shadow {
    pub fn new(size: usize) -> Shadow {
        Shadow { size, pages: Vec::new() }
    }

    /// The page, ready for accesses of `class` and of `1 << shift` bytes.
    fn page(&mut self, index: usize, class: Class, shift: u32) -> &mut Page {
        if self.pages.len() <= index {
            self.pages.resize_with(index + 1, || None);
        }
        let page = self.pages[index].get_or_insert_with(|| Box::new(Page { shift, cells: Default::default() }));
        if shift < page.shift {
            page.refine(shift);
        }
        if page.cells[class as usize].is_empty() {
            let bytes = self.size.next_multiple_of(16).min(PAGE);
            page.cells[class as usize] = vec![Accesses::default(); bytes >> page.shift];
        }
        page
    }

    /// Records a warp's accesses, which are aligned and within bounds.
    pub fn record(
        &mut self,
        order: &mut Order,
        access: &Access,
        made: Accesses,
        offsets: &Offsets,
    ) -> Result<(), Conflict> {
        let (class, size, mut left) = (access.class, access.size(), made.lanes);
        while let Some(first) = each(left).next() {
            let index = offsets[first] / PAGE;
            let lanes = select(left, |lane| offsets[lane] / PAGE == index);
            left &= !lanes;
            let page = self.page(index, class, size.trailing_zeros());
            let shift = page.shift;
            for part in 0..size >> shift {
                let cell = |lane: usize| (offsets[lane] % PAGE).wrapping_shr(shift) | part;
                for &rival in rivals(class) {
                    let cells = &page.cells[rival as usize];
                    for lane in each(if cells.is_empty() { 0 } else { lanes }) {
                        check(order, access, Thread { warp: made.warp, lane }, rival, &cells[cell(lane)])?;
                    }
                }
                let cells = &mut page.cells[class as usize];
                for lane in each(lanes) {
                    let (own, new) = (&mut cells[cell(lane)], Accesses { lanes: 1 << lane, ..made });
                    match class {
                        // Stores also conflict with each other, even those of one instruction.
                        Class::Write => {
                            check(order, access, Thread { warp: made.warp, lane }, class, own)?;
                            *own = new;
                        }
                        Class::NonCoherent => *own = new,
                        _ => order.add(own, new),
                    }
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn check(order: &Order, access: &Access, thread: Thread, class: Class, earlier: &Accesses) -> Result<(), Conflict> {
    let unordered = if earlier.time == 0 {
        None
    } else if class == Class::NonCoherent || access.class == Class::NonCoherent {
        // No order makes it safe to write what the launch reads through the read-only cache.
        Some(*earlier)
    } else if order.plainly_precede(earlier, thread) {
        None
    } else {
        order.unordered(earlier, thread, access.uncached)
    };
    unordered.map_or(Ok(()), |earlier| Err(Conflict { lane: thread.lane, class, earlier }))
}
