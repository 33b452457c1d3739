//! Arrays in a GPU's memory, overdub's own and cudarc's, as operands and targets.

use std::fmt;
use std::marker::PhantomData;

use overdub_ir::{Fault, Primitive, Result};
use overdub_ptx::cuda::cudarc::driver::{CudaSlice, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceRepr};
use overdub_ptx::cuda::{Device, Memory, Session};

use super::lazy::Call;
use super::operand::operands;
use super::target::targets;
use super::{Evaluation, Lazy, Operand, Operands, Target, ViewMut};
use crate::array::Array;
use crate::array::engine::device::Resident;
use crate::array::engine::node::{Input, Operation};
use crate::array::owned::{Shape, element_count};

/// An array that stays on a GPU, in row-major order. It has the operators and methods of [`Array`].
pub struct DeviceArray<T> {
    device: Device,
    /// Boxed, so that `input` can have its address.
    memory: Box<Memory>,
    shape: Shape,
    /// One node for all uses, so that a kernel loads each element once.
    input: Input,
    elements: PhantomData<T>,
}

/// # Safety
/// `owner` is the address of a `P` that is borrowed for longer than the session lasts.
unsafe fn borrow<E, P: DevicePtr<E>>(owner: usize, session: &mut Session<'_>) -> Result<u64> {
    // SAFETY: as the caller promises.
    unsafe { session.borrow_unbounded(&*std::ptr::with_exposed_provenance::<P>(owner)) }
}

/// # Safety
/// The same, exclusively.
unsafe fn borrow_mut<E, P: DevicePtrMut<E>>(owner: usize, session: &mut Session<'_>) -> Result<u64> {
    // SAFETY: as the caller promises.
    unsafe { session.borrow_mut_unbounded(&mut *std::ptr::with_exposed_provenance_mut::<P>(owner)) }
}

#[track_caller]
fn shared<T: Primitive, E, P: DevicePtr<E>>(owner: &P, shape: &[usize]) -> Input {
    let owner = std::ptr::from_ref(owner).expose_provenance();
    Input::node(
        Operation::Resident(Box::new(Resident { ty: T::TYPE, shape: shape.into(), owner, borrow: borrow::<E, P> })),
        [],
    )
}

#[track_caller]
fn exclusive<'a, T: Primitive, E, P: DevicePtrMut<E>>(owner: &'a mut P, shape: &[usize]) -> ViewMut<'a, T> {
    let owner = std::ptr::from_mut(owner).expose_provenance();
    let resident = Resident { ty: T::TYPE, shape: shape.into(), owner, borrow: borrow_mut::<E, P> };
    ViewMut::new(Input::node(Operation::Resident(Box::new(resident)), []))
}

impl<T: Primitive> DeviceArray<T> {
    /// `memory` holds the elements.
    #[track_caller]
    pub(super) fn from_parts(device: &Device, memory: Memory, shape: Shape) -> Self {
        let memory = Box::new(memory);
        DeviceArray {
            device: device.clone(),
            input: shared::<T, _, _>(&*memory, &shape),
            memory,
            shape,
            elements: PhantomData,
        }
    }

    /// A copy on `device` of an array or slice. A lazy array is computed there.
    #[track_caller]
    pub fn new<'a>(device: &Device, elements: impl Operand<'a, T>) -> Result<Self> {
        let elements = elements.into_lazy();
        // SAFETY: the operand borrows its data.
        let Some(dense) = unsafe { elements.input.layout() }.filter(|layout| layout.strides.is_none()) else {
            return elements.on(device).eval_on_device();
        };
        // SAFETY: the bytes are those of the operand, and of the new array.
        Self::filled(device, dense.shape, |session, address, bytes| unsafe {
            session.upload(address, std::ptr::with_exposed_provenance(dense.start), bytes)
        })
    }

    /// An array of zeros.
    ///
    /// # Errors
    /// The GPU has no room for it.
    #[track_caller]
    pub fn zeros(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        // SAFETY: the bytes are those of the new array.
        Self::filled(device, shape.as_ref(), |session, address, bytes| unsafe { session.zero(address, bytes) })
    }

    #[track_caller]
    fn filled(
        device: &Device,
        shape: &[usize],
        fill: impl FnOnce(&Session<'_>, u64, usize) -> Result<()>,
    ) -> Result<Self> {
        let bytes =
            element_count(shape).and_then(|count| count.checked_mul(size_of::<T>())).ok_or(Fault::OutOfMemory)?;
        let mut memory = device.allocate(bytes as u64)?;
        let mut session = Session::new(device)?;
        let address = session.borrow_mut(&mut memory)?;
        fill(&session, address, bytes)?;
        drop(session);
        Ok(DeviceArray::from_parts(device, memory, shape.into()))
    }

    /// A copy in the host's memory. It waits for the kernels that write the array.
    pub fn to_host(&self) -> Result<Array<T>> {
        let (mut array, mut session) = (Array::<T>::zeros(&self.shape)?, Session::new(&self.device)?);
        let address = session.borrow(&*self.memory)?;
        // SAFETY: both arrays have these elements.
        unsafe { session.download(array.as_mut_ptr().cast(), address, &T::TYPE.into(), self.len()) }.map(|()| array)
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The count of elements.
    pub fn len(&self) -> usize {
        element_count(&self.shape).expect("the array exists")
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that it was made on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The array as a lazy one, which only [`Lazy::on`] can evaluate.
    pub fn lazy(&self) -> Lazy<'_, T> {
        std::ptr::from_ref(&*self.memory).expose_provenance();
        Lazy::new(self.input.clone())
    }

    /// The array as a view that can be written.
    #[track_caller]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        exclusive(&mut *self.memory, &self.shape)
    }

    /// [`ViewMut::update`] of the whole array.
    #[track_caller]
    pub fn update<'a, New: Operand<'a, T>>(&'a mut self, new: impl FnOnce(Lazy<'a, T>) -> New) -> Evaluation<'a, ()> {
        self.view_mut().update(new)
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.memory
    }

    pub(crate) fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }
}

impl<T: Primitive + DeviceRepr> DeviceArray<T> {
    /// The elements, for cudarc's calls.
    pub fn as_cuda(&self) -> CudaView<'_, T> {
        // SAFETY: the memory holds this many elements of the type.
        unsafe { self.memory.transmute(self.len()) }.expect("they fit")
    }

    /// The same, for writing.
    pub fn as_cuda_mut(&mut self) -> CudaViewMut<'_, T> {
        let len = self.len();
        // SAFETY: the same.
        unsafe { self.memory.transmute_mut(len) }.expect("they fit")
    }
}

impl<T: Primitive> fmt::Debug for DeviceArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceArray<{}>{:?}", T::TYPE, self.shape)
    }
}

operands! {
    [] &'a DeviceArray<T>, |self| self.lazy();
    [] &'a CudaSlice<T>, |self| Lazy::new(shared::<T, T, _>(self, &[self.len()]));
    [] &'a CudaView<'_, T>, |self| Lazy::new(shared::<T, T, _>(self, &[self.len()]));
}

targets! {
    [] &'a mut DeviceArray<T>, |self| self.view_mut();
    [] &'a mut CudaSlice<T>, |self| { let len = self.len(); exclusive::<T, T, _>(self, &[len]) };
    [] &'a mut CudaViewMut<'_, T>, |self| { let len = self.len(); exclusive::<T, T, _>(self, &[len]) };
}
