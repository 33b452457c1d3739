//! Runs a job on a GPU. Its arrays are there already, or are copied there and back.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use overdub_arrays::gpu::Word;
use overdub_arrays::graph::Buffer;
use overdub_arrays::plan::Home;
use overdub_ir::{Callback, Fault, Result, Scalar};
use overdub_jit::Executable;
use overdub_ptx::cuda::{Device, Memory, Session};
use overdub_ptx::{Kernel, Ptx, Unit};

use super::cache::Plans;
use super::gpu::GpuJob;
use super::layout::Layout;
use super::node::{Node, Operation};
use super::walk::{Event, Recipe, walk};
use super::{Job, Room, build};
use crate::array::owned::Shape;
use crate::gpu::{compile_replay, replay};

/// An array in row-major order on a GPU.
pub struct Resident {
    pub ty: Scalar,
    pub shape: Shape,
    /// The host address of what holds it, which is borrowed with the expression.
    pub owner: usize,
    /// Takes `owner`, and gives the device's address.
    pub borrow: unsafe fn(usize, &mut Session<'_>) -> Result<u64>,
}

impl Hash for Resident {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.ty, &self.shape).hash(state);
    }
}

/// Where the new results of a job go.
pub enum Destination<'a> {
    /// It makes room for each.
    Host(&'a mut dyn FnMut(&mut Room<'_>) -> Result<()>),
    Device(&'a mut Vec<(Memory, Shape)>),
}

struct Compiled {
    planned: GpuJob,
    /// Each kernel is a module of its own, which other plans may share.
    steps: Vec<(Ptx, Kernel, Option<Arc<Executable>>)>,
}

enum Source<'a> {
    Host(Layout<'a>),
    Device(u64),
}

thread_local!(static PLANS: RefCell<Plans<Compiled>> = RefCell::default());

fn bytes(buffer: Buffer) -> Result<usize> {
    Ok(buffer.len.checked_mul(buffer.ty.bytes() as usize).ok_or(Fault::OutOfMemory)?)
}

impl Job<'_> {
    fn compile(&self, misaligned: &[usize]) -> Result<Compiled> {
        let planned = build::build(self)?.gpu_plan(self, misaligned)?;
        let compile = |step| {
            let mut unit = Unit::default();
            let (kernel, callback) = planned.emit(step, self, "", &mut unit)?;
            let callback =
                callback.map(|callback| compile_replay(&callback, self.options.chosen_math())).transpose()?;
            Ok((unit.finish(), kernel, callback))
        };
        Ok(Compiled { steps: planned.plan.steps.iter().map(compile).collect::<Result<_>>()?, planned })
    }

    /// Runs the job. New results are initialised if this succeeds.
    ///
    /// # Safety
    /// That of [`Job::run`].
    pub unsafe fn run_on(&self, device: &Device, io: &mut Vec<Callback>, destination: Destination<'_>) -> Result<()> {
        let (mut made, mut sources) = (Vec::new(), Vec::new());
        let mut session = Session::new(device)?;
        walk(self, |event| match event {
            Event::Buffer(layout) => sources.push(Ok(Source::Host(layout))),
            Event::Node(Node { operation: Operation::Resident(array), .. }) => {
                // SAFETY: the owner is borrowed, as the caller promises.
                sources.push(unsafe { (array.borrow)(array.owner, &mut session) }.map(Source::Device));
            }
            _ => {}
        });
        let sources: Vec<Source<'_>> = sources.into_iter().collect::<Result<_>>()?;
        let is_misaligned = |&place: &usize| matches!(sources[place], Source::Device(address) if address % 16 != 0);
        let (mut recipe, misaligned) = (Recipe::default(), Vec::from_iter((0..sources.len()).filter(is_misaligned)));
        recipe.read(&Job { scheduler: None, ..*self });
        misaligned.hash(&mut recipe.key);
        let known = PLANS.try_with(|plans| plans.borrow().get(&recipe.key)).ok().flatten();
        let compiled = known.map_or_else(|| self.compile(&misaligned).map(Rc::new), Ok)?;
        let _ = PLANS.try_with(|plans| {
            let is_new = plans.borrow().get(&recipe.key).is_none();
            is_new.then(|| plans.borrow_mut().insert(&recipe.key, compiled.clone()))
        });

        let (GpuJob { plan, shapes, .. }, mut addresses) = (&compiled.planned, Vec::new());
        let (buffers, new) = (&plan.memory.buffers, sources.len()..sources.len() + shapes.len());
        for (source, &buffer) in sources.iter().zip(buffers) {
            addresses.push(match source {
                Source::Device(address) => *address,
                Source::Host(own) => {
                    // SAFETY: a buffer spans its array, which is borrowed.
                    unsafe { session.copy_in(std::ptr::with_exposed_provenance(own.start), bytes(buffer)?) }?
                }
            });
        }
        let (mut homes, mut kept) = (Vec::new(), None);
        match destination {
            Destination::Host(allocate) => {
                allocate(&mut Room { shapes: shapes.iter(), addresses: &mut homes })?;
                for &buffer in &buffers[new.clone()] {
                    addresses.push(session.scratch(bytes(buffer)? as u64)?);
                }
            }
            Destination::Device(results) => {
                made = buffers[new.clone()]
                    .iter()
                    .map(|&own| device.allocate(bytes(own)? as u64))
                    .collect::<Result<_>>()?;
                kept = Some(results);
            }
        }
        for memory in &mut made {
            addresses.push(session.borrow_mut(memory)?);
        }
        // SAFETY: the plan is for these layouts, and each address is of memory that the session holds.
        unsafe {
            compiled.launch(device, &mut session, &addresses, &recipe.scalars, io)?;
            for (place, home) in new.zip(homes) {
                let Buffer { ty, len } = buffers[place];
                session.download(std::ptr::with_exposed_provenance_mut(home), addresses[place], &ty.into(), len)?;
            }
            for (place, source) in sources[..self.targets.len()].iter().enumerate() {
                if let Source::Host(layout) = source {
                    write_back(&session, layout, addresses[place], buffers[place].len)?;
                }
            }
        }
        drop(session);
        kept.into_iter().for_each(|results| results.extend(made.drain(..).zip(shapes.iter().cloned())));
        Ok(())
    }
}

impl Compiled {
    /// # Safety
    /// `addresses` are those of the plan's given buffers, which are the session's to use.
    unsafe fn launch(
        &self,
        device: &Device,
        session: &mut Session<'_>,
        addresses: &[u64],
        scalars: &[u64],
        io: &mut Vec<Callback>,
    ) -> Result<()> {
        let memory = &self.planned.plan.memory;
        let temporaries =
            if memory.temporary_bytes == 0 { 0 } else { session.scratch(memory.temporary_bytes as u64)? };
        let word = |word: &Word| match *word {
            Word::Address(buffer, offset) => offset.wrapping_add(match memory.homes[buffer] {
                Home::Temporary(start) => temporaries + start as u64,
                _ => addresses[buffer],
            }),
            Word::Argument(place) => scalars[place],
            Word::Number(number) => number,
        };
        for (step, (ptx, kernel, callback)) in self.planned.plan.steps.iter().zip(&self.steps) {
            let (loaded, size) = (device.load(ptx)?, session.size(kernel, step.kernel.threads));
            // SAFETY: as the caller promises, and a temporary is written by an earlier step than any that reads it.
            let outcome =
                unsafe { session.launch((ptx, &loaded), kernel, size, step.kernel.words.iter().map(word).collect()) };
            io.extend(callback.as_ref().map(|callback| replay(callback, std::mem::take(&mut session.log))));
            outcome.map_err(|error| error.at(&self.planned.location))?;
        }
        Ok(())
    }
}

/// Copies a target's elements to the host. The gaps between them may be another's.
///
/// # Safety
/// The target is borrowed exclusively, and `address` is that of its copy of `len` elements.
unsafe fn write_back(session: &Session<'_>, layout: &Layout<'_>, address: u64, len: usize) -> Result<()> {
    let (start, size) = (std::ptr::with_exposed_provenance_mut::<u8>(layout.start), layout.ty.bytes() as usize);
    let count: usize = if len == 0 { 0 } else { layout.shape.iter().product() };
    // SAFETY: as the caller promises. Each place is that of an element, in both the target and the copy.
    unsafe {
        let Some(strides) = layout.strides.filter(|_| count != len) else {
            return session.download(start, address, &layout.ty.into(), len);
        };
        let copy = session.fetch(address, &layout.ty.into(), len)?;
        for number in 0..count {
            let step = |(rest, place), (&len, stride): (&usize, &isize)| {
                (rest / len, place + rest % len * stride.unsigned_abs())
            };
            let offset = size * layout.shape.iter().zip(strides).rev().fold((number, 0), step).1;
            start.add(offset).copy_from_nonoverlapping(copy.as_slice().as_ptr().add(offset), size);
        }
    }
    Ok(())
}
