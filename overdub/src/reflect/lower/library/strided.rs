//! ndarray's arrays. Each is a record of a run of elements and a layout: the first place, the lengths and the strides.

use overdub_ir::{Access, Datum, Expr, Scalar};

use super::super::methods::Call;
use super::super::place::Place;
use super::super::value::{Origin, Tag, Val};
use super::super::{Lowered, Lowerer};
use super::is_among;
use crate::data::ty::{Shape, Ty};
use crate::reflect::syntax::Namesake;

const FIRST: usize = 0;
const LENS: usize = 1;
const STRIDES: usize = 2;

/// ndarray's message under debug assertions. `values` are the indices, which go in `brackets`, and then the shape.
fn out_of_bounds(values: &[Datum], [open, close]: [&str; 2]) -> String {
    let numbers: Vec<String> = values.iter().map(|value| value.get::<u64>().unwrap_or(0).to_string()).collect();
    let (index, shape) = numbers.split_at(numbers.len() / 2);
    let (index, shape) = (index.join(", "), shape.join(", "));
    format!("ndarray: index {open}{index}{close} is out of bounds for array of shape [{shape}]")
}

/// Whether a trait's method in the user's crate may be one of an array, under any of ndarray's aliases.
fn may_be_rival(Namesake(owner, of_trait, _): &Namesake) -> bool {
    !of_trait.is_empty() && (*owner == "*" || owner.contains("Array") || owner.ends_with("Ref"))
}

impl<'a> Lowerer<'a, '_> {
    /// The place of the run, as a slice, and the layout.
    fn run_and_layout(&mut self, array: &Place) -> Lowered<(Place, Val)> {
        let (run, _) = self.member(array, 0).and_then(|run| self.through_references(run))?;
        let run = self.slice(&run)?;
        Ok((Place::fixed(self.peek(&run)?, run.access(), array.origin()), self.peek(array)?.child(1)))
    }

    /// The lengths or the strides.
    fn per_axis(&self, layout: &Val, which: usize) -> Lowered<Vec<Expr<'a>>> {
        layout.child(which).children().iter().map(|number| self.leaf(number)).collect()
    }

    pub(super) fn strided_element(&mut self, array: &Place, indices: &[Expr<'a>], ty: &Ty) -> Lowered<Place> {
        let (run, layout) = self.run_and_layout(array)?;
        let (lens, strides) = (self.per_axis(&layout, LENS)?, self.per_axis(&layout, STRIDES)?);
        let checks = indices.iter().zip(&lens).map(|(&index, &len)| index.lt(len));
        let is_inside = checks.fold(self.truth(true), |all, check| self.both(all, check));
        // ndarray is a dependency as this crate is, so it is built with the same assertions.
        if !cfg!(debug_assertions) {
            self.assert(is_inside, "ndarray: index out of bounds");
        } else if !indices.is_empty() {
            let word: fn(&[Datum]) -> String = match ty {
                Ty::Scalar(..) => |values| out_of_bounds(values, ["", ""]),
                Ty::Array(..) => |values| out_of_bounds(values, ["[", "]"]),
                _ => |values| out_of_bounds(values, ["(", ")"]),
            };
            self.fail_if(!is_inside, |lowerer| Err(lowerer.fail_with("an index", &[indices, &lens].concat(), word)))?;
        }
        let (first, steps) = (self.part(&layout, FIRST)?, indices.iter().zip(strides));
        let position =
            self.wrapping(|| steps.fold(first, |sum, (&index, stride)| sum + index * stride.cast(Scalar::INDEX)));
        self.element(&run, position, false)
    }

    pub(super) fn strided_method(&mut self, call: &Call) -> Lowered<Option<Val>> {
        let name = call.method.name;
        let is_known = is_among("len is_empty ndim dim nrows ncols shape len_of view view_mut", name);
        // The rest are behind `Deref`.
        let is_inherent =
            !name.starts_with("view") && self.shape_at(&call.base)?.is_some_and(|kind| kind.name != "ArrayRef");
        let is_exact = is_inherent && call.layers == [Access::Shared];
        if !is_known || (!is_exact && call.method.namesakes.iter().any(may_be_rival)) {
            return Ok(None);
        }
        let (run, layout) = self.run_and_layout(&call.base)?;
        let (lens, arguments) = (self.per_axis(&layout, LENS)?, self.exprs(call.method.arguments)?);
        let shape = Place::fixed(layout.child(LENS), Access::Shared, Origin::Short);
        let len = |lowerer: &Self| lowerer.wrapping(|| lens.iter().fold(lowerer.count(1), |count, &len| count * len));
        Ok(Some(match (name, &lens[..], &arguments[..]) {
            ("len", ..) => len(self).into(),
            ("is_empty", ..) => len(self).eq(0).into(),
            ("ndim", ..) => self.count(lens.len()).into(),
            ("dim", &[len], _) | ("nrows", &[len, _], _) | ("ncols", &[_, len], _) => len.into(),
            ("dim", ..) => Val::tuple(lens.iter().map(|&len| len.into())),
            ("shape", ..) => self.slice(&shape).and_then(|shape| self.borrow(&shape, Access::Shared))?,
            ("len_of", _, [axis]) => {
                let axis = self.part(axis, 0)?;
                self.element(&shape, axis, true).and_then(|len| self.read(&len))?
            }
            ("view" | "view_mut", ..) if let Some(kind) = call.result.and_then(Ty::shape) => {
                let access = if name == "view" { Access::Shared } else { Access::Mutable };
                Tag::Record(kind).of([self.borrow(&run, access)?, layout])
            }
            _ => return Err(self.refuse(format!("this `{name}`"), "call ndarray's method")),
        }))
    }

    /// What `array` dereferences to. `array_ref` is the shape of that type.
    pub(in super::super) fn as_array_ref(&mut self, array: &Place, array_ref: &'static Shape) -> Lowered<Place> {
        let (run, layout) = self.run_and_layout(array)?;
        Ok(run.holding(Tag::Record(array_ref).of([self.peek(&run)?, layout])))
    }

    /// Lowers `body` twice: for `arguments` whose arrays all have a last stride of 1, which lets loops along that axis
    /// be vector code, and for any others.
    pub(in super::super) fn by_last_stride(
        &mut self,
        arguments: &[Val],
        body: impl Fn(&mut Self, &[Val]) -> Lowered,
    ) -> Lowered {
        let mut all_are_one = self.truth(true);
        let dense: Vec<Val> = arguments.iter().map(|value| self.with_unit_strides(value, &mut all_are_one)).collect();
        self.branch(all_are_one, |lowerer| body(lowerer, &dense), |lowerer| body(lowerer, arguments))
    }

    /// `value` with 1 as each last stride. `is_same` is narrowed to where that changes nothing.
    fn with_unit_strides(&self, value: &Val, is_same: &mut Expr<'a>) -> Val {
        if !value.shape().is_some_and(Shape::is_strided) {
            return value.with_children(value.children().iter().map(|child| self.with_unit_strides(child, is_same)));
        }
        let (layout, strides) = (value.child(1), value.child(1).child(STRIDES));
        let [outer @ .., Val::Leaf(last)] = strides.children() else { return value.clone() };
        let last = self.ir.value(*last);
        *is_same = self.both(*is_same, last.eq(1));
        value.with_child(1, layout.with_child(STRIDES, strides.with_child(outer.len(), last.like(1).into())))
    }
}
