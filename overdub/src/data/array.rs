//! [`Reflect`] for [`Array`], which is its elements and its shape.

use std::any::type_name;

use overdub_ir::Error;

use super::arguments::Arguments;
use super::ty::{Shape, Ty};
use super::{Concrete, Referent, Reflect, Sink, Source};
use crate::{Arg, Array};

impl<T> Referent for Array<T> {}
impl<T> Concrete for Array<T> {}

impl<T: Reflect + 'static> Arg for Array<T> {
    type At<'a> = Self;
}

// SAFETY: the layout flag is off.
unsafe impl<T: Reflect> Reflect for Array<T> {
    const WIDTH: usize = 2;
    const SCALARS: Option<usize> = None;

    fn ty() -> Ty {
        let Ty::Scalar(..) = T::ty() else {
            return Ty::Unsupported(format!("a value of type `{}`", type_name::<Self>()).into(), "use scalar elements");
        };
        Ty::record::<Self>(Shape::ARRAY, false, || vec![vec![Vec::<T>::ty(), Vec::<usize>::ty()]])
    }

    fn show<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.elements::<T>(self);
        sink.elements(self.shape());
    }

    fn blank<'a>(sink: &mut impl Sink<'a>) {
        <(Vec<T>, Vec<usize>)>::blank(sink);
    }

    fn lend<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        let (elements, shape) = self.elements_mut_and_shape();
        arguments.elements_mut(elements);
        arguments.borrowed(|arguments| arguments.elements(shape));
    }

    fn read(source: &mut impl Source) -> Option<Self> {
        let (elements, shape) = <(Vec<T>, Vec<usize>)>::read(source)?;
        Array::if_consistent(&shape, elements)
    }

    fn read_boxed(source: &mut impl Source) -> Option<Box<Self>> {
        Self::read(source).map(Box::new)
    }
}

// An array's constructors return it.
overdub_macros::reflect_foreign! {
    "overdub"
    #[reflect(opaque)] struct Error;
}
