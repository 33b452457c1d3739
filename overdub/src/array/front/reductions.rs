//! Reductions, and the matrix product.

use overdub_arrays::Reducer;

use super::elements::Truth;
use super::lazy::methods;
use super::{Float, Lazy, Number, Operand};
use crate::array::engine::node::Operation;
use crate::array::owned::Shape;

/// The axes of a reduction: one number, an array or slice of them, or [`keep`] of those.
#[derive(Clone, Debug)]
pub struct Axes {
    axes: Shape,
    are_kept: bool,
}

/// Axes that stay with length 1, so that the result broadcasts against the array that was reduced.
pub fn keep(axes: impl Into<Axes>) -> Axes {
    Axes { are_kept: true, ..axes.into() }
}

impl From<&[usize]> for Axes {
    fn from(axes: &[usize]) -> Axes {
        Axes { axes: axes.into(), are_kept: false }
    }
}

impl From<&Vec<usize>> for Axes {
    fn from(axes: &Vec<usize>) -> Axes {
        axes.as_slice().into()
    }
}

impl<const N: usize> From<[usize; N]> for Axes {
    fn from(axes: [usize; N]) -> Axes {
        axes.as_slice().into()
    }
}

impl From<usize> for Axes {
    fn from(axis: usize) -> Axes {
        [axis].into()
    }
}

macro_rules! reductions {
    ($kind:ident -> $element:ty: $($(#[$doc:meta])* $all:ident $over:ident $reducer:ident;)*) => {
        methods! { $kind; $(
            $(#[$doc])*
            fn $all(self) -> $element { self.then(Operation::Reduce(Reducer::$reducer, None, false)) }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over some axes.")]
            fn $over(self, axes: impl Into<Axes>) -> $element {
                let Axes { axes, are_kept } = axes.into();
                self.then(Operation::Reduce(Reducer::$reducer, Some(axes), are_kept))
            }
        )* }
    };
}

reductions! { Number -> T:
    /// The sum of the elements. Floats are added in the order that `docs/arrays.md` gives.
    sum sum_over Sum;
    /// The product of the elements.
    product product_over Product;
    /// The least element, or NaN if there is one. With no elements it is an error.
    min min_over Min;
    /// The greatest element, or NaN if there is one. With no elements it is an error.
    max max_over Max;
}

reductions! { Number -> usize:
    /// The place in row-major order of the first NaN, or else of the first least element.
    argmin argmin_over ArgMin;
    /// The place in row-major order of the first NaN, or else of the first greatest element.
    argmax argmax_over ArgMax;
}

reductions! { Float -> T:
    /// The sum over the count of elements, which is NaN if there are none.
    mean mean_over Mean;
}

reductions! { Truth -> bool:
    /// Whether an element is true.
    any any_over Any;
    /// Whether every element is true.
    all all_over All;
}

methods! { Number;
    /// The matrix product on the last two axes, with the others broadcast. A vector stands for a row on the left, and for a
    /// column on the right.
    fn matmul(self, right: impl Operand<'a, T>) -> T {
        Lazy::node(Operation::MatMul, [self.input.clone(), right.into_lazy().input])
    }
}
