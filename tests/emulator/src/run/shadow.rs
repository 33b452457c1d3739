//! The accesses that a launch has made to each byte of an allocation, to find races.

use super::order::{Accesses, Order, Thread};
use crate::code::{Access, Class};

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

fn rivals(class: Class) -> &'static [Class] {
    match class {
        Class::Read | Class::NonCoherent => &[Class::Write, Class::StrongWrite],
        Class::StrongRead => &[Class::Write],
        Class::StrongWrite => &[Class::NonCoherent, Class::Write, Class::Read],
        Class::Write => &[Class::NonCoherent, Class::Write, Class::Read, Class::StrongWrite, Class::StrongRead],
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

impl Shadow {
    pub fn new(size: usize) -> Shadow {
        Shadow { size, pages: std::iter::repeat_with(|| None).take(size.div_ceil(PAGE)).collect() }
    }

    /// Records an aligned access within bounds, or returns earlier ones that it conflicts with.
    #[inline]
    pub fn record(
        &mut self,
        order: &mut Order,
        thread: Thread,
        line: u32,
        access: &Access,
        offset: usize,
    ) -> Result<(), (Class, Accesses)> {
        let (class, size) = (access.class, access.size());
        let shift = size.trailing_zeros();
        let page = self.pages[offset / PAGE].get_or_insert_with(|| Box::new(Page { shift, cells: Default::default() }));
        if shift < page.shift {
            page.refine(shift);
        }
        if page.cells[class as usize].is_empty() {
            page.cells[class as usize] =
                vec![Accesses::default(); self.size.next_multiple_of(16).min(PAGE) >> page.shift];
        }
        let first = (offset % PAGE) >> page.shift;
        for cell in first..first + (size >> page.shift) {
            for &rival in rivals(class) {
                let Some(earlier) = page.cells[rival as usize].get(cell).filter(|earlier| earlier.time != 0) else {
                    continue;
                };
                // No order makes it safe to write what the launch reads through the read-only cache.
                if class == Class::NonCoherent || rival == Class::NonCoherent {
                    return Err((rival, *earlier));
                }
                if let Some(earlier) = order.unordered(earlier, thread, access.uncached) {
                    return Err((rival, earlier));
                }
            }
            let own = &mut page.cells[class as usize][cell];
            match class {
                Class::Write | Class::NonCoherent => *own = order.access(thread, line),
                _ => order.add(own, thread, line),
            }
        }
        Ok(())
    }
}
