//! Conversions between [`Array`] and the owned arrays of the `ndarray` crate.

use ndarray::{ArrayD, Dimension};
use overdub_ir::{Error, ErrorKind, Primitive};

use super::Array;

/// It fails only for an empty array whose other axes are too long for ndarray.
impl<T> TryFrom<Array<T>> for ArrayD<T> {
    type Error = Error;

    fn try_from(array: Array<T>) -> Result<Self, Error> {
        ArrayD::from_shape_vec(array.shape().to_vec(), array.into_vec())
            .map_err(|cause| Error::new(ErrorKind::Mismatch, cause.to_string()))
    }
}

/// It copies the elements into row-major order.
impl<T: Primitive, D: Dimension> From<ndarray::Array<T, D>> for Array<T> {
    fn from(array: ndarray::Array<T, D>) -> Self {
        Array::if_consistent(array.shape(), array.iter().copied().collect()).expect("an array fills its shape")
    }
}
