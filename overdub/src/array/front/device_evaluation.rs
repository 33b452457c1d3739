//! An evaluation on a GPU.

use overdub_ir::{Callback, Primitive, Result};
use overdub_ptx::cuda::{Device, Memory};

use super::device_array::DeviceArray;
use super::evaluation::gathering_io;
use super::lazy::not_one_value;
use super::{Evaluation, Lazy, Results, Targets};
use crate::array::Array;
use crate::array::engine::Job;
use crate::array::engine::device::Destination;
use crate::array::owned::Shape;

/// An [`Evaluation`] on a GPU. Arrays of the host are copied there on each run, and a [`DeviceArray`] is used in place.
#[must_use = "nothing is computed until `eval` is called"]
pub struct DeviceEvaluation<'a, R> {
    evaluation: Evaluation<'a, R>,
    device: Device,
}

impl<R> std::fmt::Debug for DeviceEvaluation<'_, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DeviceEvaluation").finish_non_exhaustive()
    }
}

/// [`Results`] that can stay on a GPU.
pub trait DeviceResults: Results {
    /// The same with a [`DeviceArray`] for each [`Array`].
    type OnDevice;

    #[doc(hidden)]
    fn assemble(parts: &mut Parts<'_>) -> Self::OnDevice;
}

/// The memory of each result. It can't be named outside.
pub struct Parts<'a>(&'a Device, std::vec::IntoIter<(Memory, Shape)>);

impl<T: Primitive> DeviceResults for Array<T> {
    type OnDevice = DeviceArray<T>;

    fn assemble(Parts(device, parts): &mut Parts<'_>) -> DeviceArray<T> {
        let (memory, shape) = parts.next().expect("each result has its memory");
        DeviceArray::from_parts(device, memory, shape)
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($ty:ident)*) => {
        impl<$first: Primitive, $($ty: Primitive),*> DeviceResults for (Array<$first>, $(Array<$ty>,)*) {
            type OnDevice = (DeviceArray<$first>, $(DeviceArray<$ty>,)*);

            fn assemble(parts: &mut Parts<'_>) -> Self::OnDevice {
                (Array::<$first>::assemble(parts), $(Array::<$ty>::assemble(parts),)*)
            }
        }

        tuples!($($ty)*);
    };
}

tuples!(A B C D E F G H);

impl<'a, T: Primitive> Lazy<'a, T> {
    /// Its evaluation on a GPU.
    pub fn on(&self, device: &Device) -> DeviceEvaluation<'a, Array<T>> {
        self.evaluation().on(device)
    }
}

impl<'a, R: Results> Evaluation<'a, R> {
    /// The same evaluation on a GPU, where no schedule or vector width applies.
    pub fn on(self, device: &Device) -> DeviceEvaluation<'a, R> {
        DeviceEvaluation { evaluation: self, device: device.clone() }
    }
}

impl<'a, R: Results> DeviceEvaluation<'a, R> {
    /// Runs its own job, or that with targets for `R`.
    fn to_host<New: Results>(&self, job: &Job<'_>, io: &mut Vec<Callback>) -> Result<New> {
        let mut results = New::unfilled();
        // SAFETY: the evaluation holds the borrows, and `New` has the values' types. A run that succeeds fills them.
        unsafe {
            job.run_on(&self.device, io, Destination::Host(&mut |room| results.make_room(room)))?;
            results.assume_filled();
        }
        Ok(results)
    }

    fn to_device(&self, job: &Job<'_>, io: &mut Vec<Callback>) -> Result<R::OnDevice>
    where
        R: DeviceResults,
    {
        let mut parts = Vec::new();
        // SAFETY: the evaluation holds the borrows.
        unsafe { job.run_on(&self.device, io, Destination::Device(&mut parts)) }?;
        Ok(R::assemble(&mut Parts(&self.device, parts.into_iter())))
    }

    /// Computes the results, and copies them to the host.
    ///
    /// # Errors
    /// Those of [`Lazy::eval`]. Or a function calls the host, or the GPU has no room.
    pub fn eval(&self) -> Result<R> {
        self.to_host(&self.evaluation.job(), &mut Vec::new())
    }

    /// Computes the results, and leaves them on the GPU. It doesn't wait for kernels that can't fail.
    pub fn eval_on_device(&self) -> Result<R::OnDevice>
    where
        R: DeviceResults,
    {
        self.to_device(&self.evaluation.job(), &mut Vec::new())
    }

    /// Computes each result into its target, on the GPU or the host, to whose shape it is broadcast.
    pub fn eval_into<'t>(&self, targets: impl Targets<'t, R>) -> Result<()> {
        self.to_host(&Job { targets: &targets.views().0, ..self.evaluation.job() }, &mut Vec::new())
    }

    /// Moves the IO of its functions into a callback, through a log on the GPU.
    pub fn slice_io(self) -> SlicedDeviceEvaluation<'a, R> {
        SlicedDeviceEvaluation(self)
    }
}

impl<T: Primitive> DeviceEvaluation<'_, Array<T>> {
    /// Computes the array's only element.
    #[track_caller]
    pub fn value(&self) -> Result<T> {
        let array = self.eval()?;
        if let [value] = (*array)[..] {
            Ok(value)
        } else {
            Err(not_one_value(array.shape(), std::panic::Location::caller()))
        }
    }
}

/// A [`DeviceEvaluation`] that returns its IO as a [`Callback`]. If an element fails, the error carries the IO from
/// before it. More IO than [`Device::log_words`] is an error.
#[must_use = "nothing is computed until `eval` is called"]
pub struct SlicedDeviceEvaluation<'a, R>(DeviceEvaluation<'a, R>);

impl<R> std::fmt::Debug for SlicedDeviceEvaluation<'_, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SlicedDeviceEvaluation").finish_non_exhaustive()
    }
}

impl<R: Results> SlicedDeviceEvaluation<'_, R> {
    fn job(&self) -> Job<'_> {
        Job { defers_io: true, ..self.0.evaluation.job() }
    }

    /// Computes the results, and copies them to the host.
    pub fn eval(&self) -> Result<(R, Callback)> {
        gathering_io(|io| self.0.to_host(&self.job(), io))
    }

    /// Computes the results, and leaves them on the GPU.
    pub fn eval_on_device(&self) -> Result<(R::OnDevice, Callback)>
    where
        R: DeviceResults,
    {
        gathering_io(|io| self.0.to_device(&self.job(), io))
    }

    /// Computes each result into its target.
    pub fn eval_into<'t>(&self, targets: impl Targets<'t, R>) -> Result<Callback> {
        gathering_io(|io| self.0.to_host(&Job { targets: &targets.views().0, ..self.job() }, io)).map(|((), io)| io)
    }
}
