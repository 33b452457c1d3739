//! Checks and makes a warp's accesses to memory.

use std::sync::Arc;

use super::order::{Accesses, Order, Thread};
use super::shadow::Shadow;
use super::warp::{Path, Warp, select};
use super::{Fault, Launch, Outcome};
use crate::code::{Access, Action, Class, DYNAMIC_SHARED, Lanes, Row, Space, each};
use crate::heap::{self, Allocation, Owner, VARIABLE_WINDOW, generic_base, lock, variable_address};
use crate::status::Error;
use crate::storage::Storage;

/// What the launch has touched so far.
pub struct Memory {
    parameters: Storage,
    /// In the order of their addresses.
    global: Vec<(Arc<Allocation>, Shadow)>,
    /// The running block's variables, each with its index.
    shared: Vec<(usize, Storage, Shadow)>,
}

impl Memory {
    pub fn new(parameters: Storage) -> Memory {
        Memory { parameters, global: Vec::new(), shared: Vec::new() }
    }

    pub fn start_block(&mut self) {
        self.shared.clear();
    }
}

/// One instruction's accesses.
struct Batch<'a> {
    access: &'a Access,
    /// Generic addresses.
    addresses: &'a Row,
    values: &'a mut [Row; 4],
    order: &'a mut Order,
    warp: u32,
    line: u32,
    /// Lane `i` takes its turn as if it were lane `i ^ scramble`.
    scramble: usize,
    /// The lanes that are yet to make theirs.
    left: Lanes,
}

fn illegal(lane: usize, message: String) -> Box<Fault> {
    Fault::new(Error::ILLEGAL_ADDRESS, 1 << lane, message)
}

fn name(space: Space) -> String {
    format!("{space:?}").to_lowercase()
}

impl Batch<'_> {
    /// Makes the accesses of those `lanes` that fall in `storage`, as the first must. Returns how many did.
    fn run(
        &mut self,
        lanes: Lanes,
        space: Space,
        start: u64,
        storage: &mut Storage,
        mut shadow: Option<&mut Shadow>,
    ) -> Outcome<u64> {
        let (access, first) = (self.access, lanes.trailing_zeros() as usize);
        let (size, element) = (access.size(), access.ty.bytes());
        let (reads, writes) = (!matches!(access.action, Action::Store), !matches!(access.action, Action::Load));
        if writes && matches!(space, Space::Constant | Space::Parameter) || reads && writes && space == Space::Local {
            return Err(illegal(first, format!("{} memory cannot be changed this way", name(space))));
        }
        let is_strong = matches!(access.class, Class::StrongRead | Class::StrongWrite);
        let turns = if self.scramble == 0 { lanes } else { each(lanes).map(|lane| 1 << (lane ^ self.scramble)).sum() };
        let mut count = 0;
        for lane in each(turns).map(|turn| (turn ^ self.scramble) % 32) {
            let offset = self.addresses[lane].wrapping_sub(start) as usize;
            let place = |length: usize| {
                format!("{size} bytes at offset {} of {length} in {} memory", offset as isize, name(space))
            };
            if offset.saturating_add(size) > storage.size() {
                if lane != first {
                    continue;
                }
                return Err(illegal(lane, format!("out of bounds: {}", place(storage.size()))));
            }
            if (offset | storage.alignment) & (size - 1) != 0 {
                let message = format!("misaligned access: {} aligned to {}", place(storage.size()), storage.alignment);
                return Err(Fault::new(Error::MISALIGNED_ADDRESS, 1 << lane, message));
            }
            if let Some(shadow) = &mut shadow {
                let thread = Thread { warp: self.warp, lane };
                if let Err((class, earlier)) = shadow.record(self.order, thread, self.line, access, offset) {
                    return Err(Fault::undefined(1 << lane, self.conflict(class, earlier, &place(storage.size()))));
                }
                if is_strong {
                    self.order.communicate(thread, self.addresses[lane], reads, writes);
                }
            }
            if reads && !storage.is_written(offset, size) {
                return Err(Fault::undefined(
                    1 << lane,
                    format!("read of uninitialised memory: {}", place(storage.size())),
                ));
            }
            let elements =
                self.values[..access.count].iter_mut().zip(0..).map(|(row, i)| (&mut row[lane], offset + i * element));
            match access.action {
                Action::Load => elements.for_each(|(value, at)| *value = storage.read(at, element)),
                Action::Store => elements.for_each(|(value, at)| storage.write(at, element, *value)),
                Action::Atomic(update) => {
                    let old = storage.read(offset, size);
                    storage.write(
                        offset,
                        size,
                        update(old, [self.values[0][lane], self.values[1][lane]], access.ty, space),
                    );
                    self.values[0][lane] = old;
                }
            }
            self.left &= !(1 << lane);
            count += 1;
        }
        Ok(count)
    }

    #[cold]
    fn conflict(&self, class: Class, earlier: Accesses, place: &str) -> String {
        let line = earlier.line;
        if class == Class::NonCoherent || self.access.class == Class::NonCoherent {
            return format!("ld.global.nc of bytes that the launch writes, here and at line {line}: {place}");
        }
        let what = if matches!(class, Class::Write | Class::StrongWrite) { "write" } else { "read" };
        let who = match earlier.lanes {
            _ if earlier.warp / 32 != self.warp / 32 => "another block".into(),
            0 => "several warps of this block".into(),
            lanes => format!("thread number {} of this block", earlier.warp % 32 * 32 + lanes.trailing_zeros()),
        };
        format!("data race with a {what} at line {line} by {who}: {place}")
    }
}

impl Launch<'_> {
    pub(super) fn access(&mut self, warp: &mut Warp, path: Path, access: &Access) -> Outcome {
        let (constants, memory) = (&self.module.constants, &mut self.memory);
        let (base, shift) = (warp.read(constants, path, access.base)?, generic_base(access.space));
        let addresses = base.map(|base| (base.wrapping_add(access.offset) & access.address_mask).wrapping_add(shift));
        for (values, &source) in self.values.iter_mut().zip(&access.from) {
            *values = *warp.read(constants, path, source)?;
        }
        let mut batch = Batch {
            access,
            addresses: &addresses,
            values: &mut self.values,
            warp: self.order.warp(warp.index),
            order: &mut self.order,
            line: self.module.code[path.at].line,
            scramble: if access.class == Class::StrongWrite { self.random.below(32) as usize } else { 0 },
            left: path.lanes,
        };
        while let Some(lane) = each(batch.left).next() {
            let address = addresses[lane];
            let stray = || {
                let (address, space) = (address.wrapping_sub(shift), name(access.space));
                illegal(lane, format!("out of bounds: {address:#x} is no {space} address"))
            };
            let mut space = heap::space_of(address).ok_or_else(stray)?;
            let allows = |space| access.space == space || access.space == Space::Generic;
            let index = (address.wrapping_sub(generic_base(space)) / VARIABLE_WINDOW) as usize;
            let variable = generic_base(space).wrapping_add(variable_address(index));
            match space {
                Space::Global => {
                    let start = heap::window_start(address);
                    let found = match memory.global.binary_search_by_key(&start, |entry| entry.0.start) {
                        Ok(found) => found,
                        Err(place) => {
                            let allocation = heap::find(address).map_err(|message| illegal(lane, message))?;
                            let shadow = Shadow::new(allocation.size);
                            memory.global.insert(place, (allocation, shadow));
                            place
                        }
                    };
                    let (allocation, shadow) = &mut memory.global[found];
                    if let Owner::Module(own) = allocation.owner {
                        space = own;
                    }
                    if !allows(space) {
                        return Err(stray());
                    }
                    let shadow = (space == Space::Global).then_some(shadow);
                    let count = batch.run(batch.left, space, start, &mut lock(&allocation.storage), shadow)?;
                    if space == Space::Global {
                        self.counters.global_accesses += count;
                        self.counters.wide_accesses += if access.size() == 16 { count } else { 0 };
                    }
                }
                _ if !allows(space) => return Err(stray()),
                Space::Shared => {
                    let found = memory.shared.iter().position(|entry| entry.0 == index).unwrap_or(memory.shared.len());
                    if found == memory.shared.len() {
                        let mut layout = *self.module.shared.get(index).ok_or_else(stray)?;
                        if index == DYNAMIC_SHARED {
                            layout.size = self.shape.shared;
                        }
                        memory.shared.push((index, Storage::new(layout), Shadow::new(layout.size)));
                    }
                    let (_, storage, shadow) = &mut memory.shared[found];
                    self.counters.shared_accesses += batch.run(batch.left, space, variable, storage, Some(shadow))?;
                }
                Space::Local => {
                    batch.run(1 << lane, space, variable, warp.local(lane, index).ok_or_else(stray)?, None)?;
                }
                _ => {
                    // Lanes nearly always read the same parameter.
                    let same = select(batch.left, |other| addresses[other] == address);
                    batch.run(1 << lane, space, generic_base(space), &mut memory.parameters, None)?;
                    for row in &mut batch.values[..access.count] {
                        let value = row[lane];
                        each(same).for_each(|other| row[other] = value);
                    }
                    batch.left &= !same;
                }
            }
        }
        for (values, &(to, mask)) in self.values.iter_mut().zip(&access.to) {
            if access.ty.is_signed() {
                *values = values.map(|value| access.ty.extend(value) & mask);
            }
            warp.write(path.frame, to, values, path.lanes);
        }
        Ok(())
    }
}
