//! Methods that rearrange elements. They copy nothing.

use std::ops::{Bound, RangeBounds};

use overdub_ir::Primitive;

use super::lazy::methods;
use super::{Lazy, ViewMut};
use crate::array::engine::node::Operation;

fn stepping(axis: usize, step: isize) -> Operation {
    Operation::Slice { axis, bounds: [Bound::Unbounded; 2], step }
}

impl<T> Lazy<'_, T> {
    #[track_caller]
    fn view(&self, operation: Operation) -> Self {
        // SAFETY: a lazy array borrows its data.
        Lazy::new(unsafe { self.input.clone().view(operation) })
    }
}

/// Defines each view for reading and for writing.
macro_rules! views {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $ty:ty),*) = $operation:expr;)*) => {
        methods! { Primitive; $($(#[$doc])* fn $name(self $(, $arg: $ty)*) -> T { self.view($operation) })* }

        impl<T> ViewMut<'_, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(self $(, $arg: $ty)*) -> Self {
                self.then($operation)
            }
        )*}
    };
}

views! {
    /// With its axes in reverse order.
    fn transpose() = Operation::Permute(None);
    /// With its axes in this order.
    fn permute(axes: impl AsRef<[usize]>) = Operation::Permute(Some(axes.as_ref().into()));
    /// A range of one axis.
    fn slice(axis: usize, range: impl RangeBounds<usize>) =
        Operation::Slice { axis, bounds: [range.start_bound().cloned(), range.end_bound().cloned()], step: 1 };
    /// Every `step`th element along an axis. A negative step starts from the end.
    fn step_by(axis: usize, step: isize) = stepping(axis, step);
    /// With one axis running backward.
    fn reversed(axis: usize) = stepping(axis, -1);
    /// The elements at one index of an axis, without that axis.
    fn at(axis: usize, index: usize) = Operation::At { axis, index };
    /// With a new axis of length 1 at this place.
    fn insert_axis(axis: usize) = Operation::InsertAxis(axis);
    /// The same elements in row-major order, with another shape.
    fn reshape(shape: impl AsRef<[usize]>) = Operation::Reshape(shape.as_ref().into());
}

methods! { Primitive;
    /// Repeated along new axes and those of length 1, to this shape.
    fn broadcast_to(self, shape: impl AsRef<[usize]>) -> T { self.then(Operation::BroadcastTo(shape.as_ref().into())) }
}
