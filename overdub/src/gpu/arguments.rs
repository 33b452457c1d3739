//! Arguments that are on the GPU already.

use overdub_ir::{Primitive, Result};
use overdub_ptx::cuda::Session;
use overdub_ptx::cuda::cudarc::driver::{CudaSlice, CudaView, CudaViewMut};

use super::DeviceArray;
use crate::data::arguments::Arguments;
use crate::{Arg, Array, Reflect};

mod sealed {
    use super::{Arguments, Result, Session};

    /// The arguments of a call so far.
    pub struct Passed<'s, 'a> {
        pub(in crate::gpu) session: &'s mut Session<'a>,
        pub(in crate::gpu) host: Arguments<'a>,
        /// Each view of device memory, with its place among all the arguments.
        pub(in crate::gpu) resident: Vec<(usize, [u64; 2])>,
    }

    pub trait Pass<A> {
        fn pass<'a>(&'a mut self, passed: &mut Passed<'_, 'a>) -> Result<()>;
    }
}

pub(super) use self::sealed::{Pass, Passed};

/// What [`Cuda::call_on_device`](super::Cuda) takes for a parameter of type `A`.
///
/// For a slice it is a borrowed [`DeviceArray`], or a slice or view of cudarc's. For an [`Array`] it is a borrowed
/// `DeviceArray`. Anything that borrows nothing is passed as it is.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be passed to the GPU as a `{A}`",
    note = "`call_on_device` takes `DeviceArray`s for slices; `call` takes the host's slices, and copies them"
)]
pub trait DeviceArg<A>: Pass<A> {}

impl<A, T: Pass<A>> DeviceArg<A> for T {}

impl Passed<'_, '_> {
    fn view(&mut self, address: u64, len: usize) {
        self.resident.push((self.host.len() + self.resident.len(), [address, len as u64]));
    }

    /// What follows the elements of an [`Array`].
    fn shape(&mut self, shape: &[usize]) -> Result<()> {
        // SAFETY: the bytes are those of the slice.
        let address = unsafe { self.session.copy_in(shape.as_ptr().cast(), size_of_val(shape)) }?;
        self.view(address, shape.len());
        Ok(())
    }
}

impl<A: Arg> Pass<A> for A {
    fn pass<'a>(&'a mut self, passed: &mut Passed<'_, 'a>) -> Result<()> {
        Reflect::pass(self, &mut passed.host);
        Ok(())
    }
}

macro_rules! slices {
    ($($param:ty: $argument:ty, |$array:ident, $session:ident| $borrow:expr;)*) => {$(
        impl<T: Primitive> Pass<$param> for $argument {
            fn pass<'a>(&'a mut self, passed: &mut Passed<'_, 'a>) -> Result<()> {
                let (len, $array, $session) = (self.len(), self, &mut *passed.session);
                $borrow.map(|address| passed.view(address, len))
            }
        }
    )*};
}

slices! {
    &'static [T]: &DeviceArray<T>, |array, session| session.borrow(array.memory());
    &'static [T]: &CudaSlice<T>, |array, session| session.borrow(*array);
    &'static [T]: &CudaView<'_, T>, |array, session| session.borrow(*array);
    &'static mut [T]: &mut DeviceArray<T>, |array, session| session.borrow_mut(array.memory_mut());
    &'static mut [T]: &mut CudaSlice<T>, |array, session| session.borrow_mut(&mut **array);
    &'static mut [T]: &mut CudaViewMut<'_, T>, |array, session| session.borrow_mut(&mut **array);
}

macro_rules! arrays {
    ($($param:ty, as $slice:ty: $argument:ty;)*) => {$(
        impl<T: Primitive> Pass<$param> for $argument {
            fn pass<'a>(&'a mut self, passed: &mut Passed<'_, 'a>) -> Result<()> {
                let shape = self.shape().to_vec();
                Pass::<$slice>::pass(self, passed).and_then(|()| passed.shape(&shape))
            }
        }
    )*};
}

arrays! {
    &'static Array<T>, as &'static [T]: &DeviceArray<T>;
    &'static mut Array<T>, as &'static mut [T]: &mut DeviceArray<T>;
}
