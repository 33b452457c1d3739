//! `overdub::Array`, which is a record of its elements and its shape.

use overdub_ir::{Access, Expr, Fault, Value};

use super::super::memory::vec_of;
use super::super::methods::Call;
use super::super::place::Place;
use super::super::value::{Holds, Tag, Val};
use super::super::{Lowered, Lowerer};
use crate::Reflect;
use crate::data::ty::{Shape, Ty};
use crate::reflect::names::Name;

/// Compiled code makes arrays of fewer elements than this. The product of two such counts fits a `u64`.
const HUGE: i128 = 1 << 31;

/// Whether `ty` is a `usize`, or an array or tuple of them.
pub(in super::super) fn is_array_index(ty: &Ty) -> bool {
    let is_group = matches!(ty, Ty::Array(..)) || ty.shape() == Some(Shape::TUPLE);
    *ty == usize::ty() || (is_group && ty.parts().all(|part| *part == usize::ty()))
}

/// The type of the elements, if `ty` is an `Array`.
fn element_ty(ty: &Ty) -> Option<&Ty> {
    ty.parts().next().filter(|_| ty.shape() == Some(Shape::ARRAY))?.parts().next()
}

/// Whether the call is one of `Array::zeros` or `Array::from_vec`, with a shape of one of std's types.
pub(in super::super) fn is_array_constructor(name: &Name, arguments: &[Val]) -> bool {
    let shape = arguments.first().and_then(|shape| shape.referent().tag());
    name.path.starts_with("overdub::")
        && matches!((name.parent(), &*name.function), ("Array", "zeros" | "from_vec"))
        && matches!(shape, Some(Tag::Array(_) | Tag::Elements(..) | Tag::Buffer { .. }))
}

impl<'a> Lowerer<'a, '_> {
    /// `place[index]`, where `place` holds an array of ours or of ndarray's and `ty` is that of the index.
    pub(in super::super) fn array_element(&mut self, place: &Place, index: Val, ty: &Ty) -> Lowered<Place> {
        let indices = match ty {
            Ty::Scalar(..) => vec![self.leaf(&index)?],
            &Ty::Array(_, rank) => {
                let held = self.hold(index)?;
                let mut on = |axis| self.element(&held, self.count(axis), false).and_then(|item| self.current(&item));
                (0..rank).map(&mut on).collect::<Lowered<_>>()?
            }
            _ => index.children().iter().map(|index| self.leaf(index)).collect::<Lowered<_>>()?,
        };
        match ty {
            _ if self.shape_at(place)? != Some(Shape::ARRAY) => self.strided_element(place, &indices, ty),
            Ty::Scalar(..) => self.element(place, indices[0], true),
            _ => self.row_major_element(place, &indices),
        }
    }

    fn row_major_element(&mut self, place: &Place, indices: &[Expr<'a>]) -> Lowered<Place> {
        let (shape, _) = self.member(place, 1).and_then(|shape| self.elements(&shape))?;
        self.assert(shape.length().eq(indices.len() as i128), "the count of indices is not the rank of the array");
        let (mut position, lens) = (self.count(0), (0..indices.len()).map(|axis| shape.load(axis as i128)));
        for (axis, (&index, len)) in indices.iter().zip(lens.collect::<Vec<_>>()).enumerate() {
            position = self.wrapping(|| position * len);
            // As an index into its row, the last is checked once for a whole vector loop. The message is the same.
            if axis + 1 == indices.len() && self.varies_fastest(index, &indices[..axis]) {
                let (view, element) = self.elements(place)?;
                let row = view.subview(position, self.wrapping(|| position + len));
                return self.element(&place.holding(Tag::Elements(element, None).of([row.into()])), index, true);
            }
            self.fail_if(index.ge(len), |lowerer| {
                Err(lowerer.fail_with("an index", &[index, len], |values| {
                    let [index, len] = [0, 1].map(|place| values[place].get().unwrap_or(0));
                    Fault::Index { index, len }.to_string()
                }))
            })?;
            position = self.wrapping(|| position + index);
        }
        self.element(place, position, false)
    }

    /// A guess that `index` follows a loop that is further in than those of the `others`.
    fn varies_fastest(&self, index: Expr<'a>, others: &[Expr<'a>]) -> bool {
        const DEPTH: usize = 6;
        let own = self.newest_input(index.id(), DEPTH);
        others.iter().all(|other| self.newest_input(other.id(), DEPTH) < own)
    }

    /// The number of the latest parameter or result of a region that `value` is computed from.
    fn newest_input(&self, value: Value, depth: usize) -> Option<usize> {
        match self.ir.definition(value).filter(|op| depth > 0 && op.regions().is_empty()) {
            Some(op) => op.operands().iter().filter_map(|&operand| self.newest_input(operand, depth - 1)).max(),
            None => Some(value.index()),
        }
    }

    pub(super) fn array_method(&mut self, call: &Call) -> Lowered<Option<Val>> {
        match call.method.name {
            "shape" if self.is_first(call, Some(Access::Shared), true) => {
                let shape = self.member(&call.base, 1).and_then(|shape| self.slice(&shape))?;
                self.borrow(&shape, Access::Shared).map(Some)
            }
            "into_vec" if call.layers.is_empty() => {
                let array = self.read(&call.base)?;
                self.drop(&array.child(1));
                Ok(Some(array.child(0)))
            }
            // Behind `Deref`, it borrows otherwise than on a slice.
            "into_iter" => Ok(None),
            _ => self.slice_method(call),
        }
    }

    /// `Array::from(vec)`, if `elements` is a `Vec` and `result` an `Array` of the same.
    pub(super) fn array_from(&mut self, elements: &Val, result: &Ty) -> Lowered<Option<Val>> {
        let is_vec = matches!(elements.tag(), Some(Tag::Buffer { element, holds: Holds::Vec, .. })
            if Some(element) == element_ty(result));
        if !is_vec {
            return Ok(None);
        }
        let len = self.part(elements, 0)?.view().length();
        let shape = self.new_buffer(&usize::ty(), &[len.into()])?;
        Ok(Some(Tag::Record(Shape::ARRAY).of([elements.clone(), vec_of(&usize::ty(), shape)])))
    }

    /// A call that [`is_array_constructor`]. One that may give an error is left to `on_host`.
    pub(in super::super) fn new_array(
        &mut self,
        arguments: &[Val],
        result: &Ty,
        on_host: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        let Some(element) = result.parts().next().and_then(element_ty) else { return on_host(self) };
        let (shape, given, ir) = (self.source_view(&arguments[0])?, arguments.get(1), self.ir);
        let product = ir.for_range(self.count(0), shape.length(), &[self.count(1).id()], |axis, count| {
            [self.wrapping(|| ir.value(count[0]) * shape.load(axis).min(HUGE)).min(HUGE).id()]
        });
        let count = ir.value(product[0]);
        let may_fail = match given {
            Some(elements) => count.eq(HUGE) | count.ne(self.part(elements, 0)?.view().length()),
            None => count.eq(HUGE),
        };
        self.branch(may_fail.unlikely(), on_host, |lowerer| {
            let elements = given.cloned().unwrap_or_else(|| vec_of(element, lowerer.allocate(element, count)));
            let shape = lowerer.duplicate(&Tag::Elements(usize::ty(), None).of([shape.into()]))?;
            lowerer.drop(&arguments[0]);
            Ok(lowerer.success(false, Tag::Record(Shape::ARRAY).of([elements, shape])))
        })
    }
}
