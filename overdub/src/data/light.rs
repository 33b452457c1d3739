//! The arguments and results of a typed call that needs no copies.

use overdub_ir::{Array, HostValue, Literal};
use overdub_jit::LightArguments;

use super::{Reflect, Sink, Source};

pub struct LightSink<'a> {
    pub(crate) arguments: LightArguments<'a>,
    is_borrowed: bool,
}

impl<'a> LightSink<'a> {
    #[inline(always)]
    pub(crate) fn new(arguments: LightArguments<'a>) -> Self {
        LightSink { arguments, is_borrowed: false }
    }
}

impl<'a> Sink<'a> for LightSink<'a> {
    #[inline(always)]
    fn scalar(&mut self, scalar: Literal) {
        self.arguments.scalar(scalar);
    }

    fn host(&mut self, _: HostValue) {
        self.arguments.other();
    }

    #[inline(always)]
    fn elements<T: Reflect>(&mut self, items: &'a [T]) {
        match (self.is_borrowed && T::HAS_IR_LAYOUT).then(|| T::as_slice(items)).flatten() {
            Some(slice) => self.arguments.slice(slice),
            None => self.arguments.other(),
        }
    }

    fn blank_elements<T: Reflect>(&mut self, _: usize) {
        self.arguments.other();
    }

    fn copied_elements(&mut self, _: impl FnOnce() -> Array) {
        self.arguments.other();
    }

    #[inline(always)]
    fn borrowed(&mut self, show: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.is_borrowed, true);
        show(self);
        self.is_borrowed = outer;
    }
}

pub(crate) struct Scalars<I>(pub I);

impl<I: Iterator<Item = Literal>> Source for Scalars<I> {
    #[inline(always)]
    fn scalar(&mut self) -> Option<Literal> {
        self.0.next()
    }

    #[inline(always)]
    fn skip<T: Reflect>(&mut self) {
        self.0.by_ref().take(T::WIDTH).for_each(drop);
    }

    fn elements<T: Reflect>(&mut self, _: Option<usize>) -> Option<Vec<T>> {
        None
    }
}
