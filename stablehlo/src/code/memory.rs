//! Views and buffers. Each scalar of an element has a flat tensor of its own.

use overdub_arrays::{Affine, Shape};
use overdub_ir::{Inst, Literal, Op, Scalar, ScalarOp, Type, Value};

use super::value::{Number, Val};
use super::{Emitted, Emitter, Frame, Site, Stop};
use crate::access::Subscript;
use crate::text::Tensor;

#[derive(Clone)]
pub struct Column<'h> {
    pub elements: Tensor<'h>,
    pub is_mutable: bool,
    /// In the first column of a buffer, the most elements that the code so far can have put there.
    needed: usize,
}

#[derive(Clone)]
pub struct View<'h> {
    /// None for a placeholder.
    pub columns: Vec<usize>,
    element: Type,
    pub start: Number<'h>,
    pub len: Number<'h>,
    growth: Option<Growth>,
}

/// What a buffer needs to change its length.
#[derive(Clone)]
struct Growth {
    site: Site,
    /// The count of `while` loops around that.
    depth: usize,
    /// The column that holds the length, once it is known to change.
    len: Option<usize>,
}

pub struct Access {
    pub column: usize,
    pub address: Option<Affine>,
    pub lanes: Shape,
    pub is_write: bool,
}

impl View<'_> {
    pub fn empty(element: &Type) -> Self {
        View {
            columns: Vec::new(),
            element: element.clone(),
            start: Number::index(0),
            len: Number::index(0),
            growth: None,
        }
    }
}

impl<'h> Frame<'h, '_> {
    fn view(&self, value: Value) -> View<'h> {
        let Val::View(view) = self.get(value) else { unreachable!("the IR is verified") };
        view
    }
}

impl<'h> Emitter<'h, '_> {
    pub(super) fn new_view(&mut self, element: &Type, tensors: Vec<Tensor<'h>>, is_mutable: bool) -> View<'h> {
        let (first, len) = (self.columns.len(), tensors.first().map_or(0, |tensor| tensor.shape()[0]));
        self.columns.extend(tensors.into_iter().map(|elements| Column { elements, is_mutable, needed: 0 }));
        View { columns: (first..self.columns.len()).collect(), len: Number::index(len), ..View::empty(element) }
    }

    /// The view of all that a buffer holds now.
    fn current(&self, buffer: &View<'h>) -> View<'h> {
        let stored = buffer.growth.as_ref().and_then(|growth| growth.len);
        let len = stored.map_or(buffer.len.clone(), |column| Number::of(self.columns[column].elements));
        View { len, growth: None, ..buffer.clone() }
    }

    /// The elements of a result.
    pub(super) fn contents(&mut self, buffer: &View<'h>) -> Emitted<Vec<Tensor<'h>>> {
        let (view, leaves) = (self.current(buffer), buffer.element.leaves());
        let Some(&first) = view.columns.first() else {
            return Ok(leaves.iter().map(|leaf| self.hlo.zeros(leaf.1, &[0])).collect());
        };
        let (start, len) = match (view.start.literal(), view.len.literal()) {
            (Some(start), Some(len)) => (start.bits() as usize, len.bits() as usize),
            _ if buffer.growth.is_some() => (0, self.columns[first].elements.shape()[0]),
            _ => return self.refuse("the length of a result is known only at run time", "return it at a fixed length"),
        };
        let message = format!("a result has fewer than the {len} elements that its tensor has");
        self.require(&self.binary(ScalarOp::Eq, &view.len, &Number::index(len))?, &message);
        let address = [Subscript::Affine(Affine::variable(0).shifted(start as i64))];
        Ok(view.columns.iter().map(|&column| self.columns[column].elements.read(&address, &[len])).collect())
    }

    /// The checked place of an element in its columns.
    fn address(&self, view: &View<'h>, index: &Number<'h>) -> Emitted<Number<'h>> {
        self.require(&self.binary(ScalarOp::Lt, index, &view.len)?, "index out of bounds");
        self.binary(ScalarOp::Add, &view.start, index)
    }

    /// Notes an access, and returns its subscript with the shape that this varies over.
    fn subscript(&mut self, column: usize, address: &Number<'h>, is_write: bool) -> (Subscript<'h>, Shape) {
        let len = self.columns[column].elements.shape()[0] as i128;
        let affine =
            address.affine().filter(|affine| affine.bounds(&self.lanes).iter().all(|bound| (0..len).contains(bound)));
        if !self.lanes.is_empty() {
            self.accesses.push(Access { column, address: affine.clone(), lanes: self.lanes.clone(), is_write });
        }
        match affine {
            Some(affine) => {
                let rank =
                    if is_write { self.lanes.len() } else { affine.variables().max().map_or(0, |last| last + 1) };
                (Subscript::Affine(affine), self.lanes[..rank].into())
            }
            None => {
                let index = self.tensor(address);
                (Subscript::Computed(index), index.shape())
            }
        }
    }

    fn store(&mut self, view: &View<'h>, address: &Number<'h>, mut element: Val<'h>) -> Emitted<()> {
        for (&column, number) in view.columns.iter().zip(element.numbers()) {
            let ((subscript, shape), old) = (self.subscript(column, address, true), self.columns[column].elements);
            let is_apart = matches!(&subscript, Subscript::Affine(own) if own.is_injective(0..shape.len(), &shape));
            if !self.lanes.is_empty() && !is_apart {
                return Err(Stop::NeedsOrder);
            }
            let (subscripts, new) = ([subscript], self.tensor(number).widened(&shape));
            let new = self.hlo.mask().map_or(new, |mask| mask.select(new, old.read(&subscripts, &shape)));
            self.columns[column].elements = old.write(&subscripts, new, false);
        }
        Ok(())
    }

    fn allocate(&mut self, site: Site, ty: &Type, mut element: Val<'h>, len: &Number<'h>) -> Emitted<View<'h>> {
        if !self.lanes.is_empty() {
            return Err(Stop::NeedsOrder);
        }
        let Some(len) = len.literal().and_then(|len| isize::try_from(len.bits()).ok()).map(isize::unsigned_abs) else {
            return self.refuse(
                "the length of this buffer is known only at run time",
                "derive it from the lengths of the slices",
            );
        };
        let capacity = self.capacities.get(&site).copied();
        let tensors =
            element.numbers().into_iter().map(|number| self.tensor(number).widened(&[capacity.unwrap_or(0).max(len)]));
        let view = self.new_view(ty, tensors.collect(), true);
        view.columns.iter().for_each(|&column| self.columns[column].needed = len);
        let stored = capacity.map(|_| {
            self.columns.push(Column { elements: self.hlo.constant(len as u64), is_mutable: true, needed: 0 });
            self.columns.len() - 1
        });
        Ok(View {
            len: Number::index(len),
            growth: Some(Growth { site, depth: self.passes.len(), len: stored }),
            ..view
        })
    }

    /// Makes room for what this push or truncation adds. Gives the column of the length, if there is one yet.
    fn resize(&mut self, buffer: &View<'h>, is_push: bool) -> Emitted<Option<usize>> {
        if !self.lanes.is_empty() {
            return Err(Stop::NeedsOrder);
        }
        let (Some(growth), Some(&first)) = (&buffer.growth, buffer.columns.first()) else {
            return self.refuse("StableHLO can't change the length of an argument", "write into a slice");
        };
        let added = self.passes[growth.depth..].iter().try_fold(1_usize, |count, &passes| count.checked_mul(passes?));
        let needed = if is_push {
            added.and_then(|added| self.columns[first].needed.checked_add(added))
        } else {
            Some(self.columns[first].needed)
        };
        let Some(needed) = needed.filter(|&needed| isize::try_from(needed).is_ok()) else {
            let help = "use a `for` loop whose range follows from constants and the lengths of slices; it may `break`";
            return self.refuse("a buffer or a gradient's tape grows in a loop that has no known bound", help);
        };
        self.columns[first].needed = needed;
        let capacity = self.capacities.entry(growth.site).or_default();
        *capacity = needed.max(*capacity);
        Ok(growth.len)
    }

    fn set_len(&mut self, column: usize, len: Tensor<'h>) {
        self.columns[column].elements =
            self.hlo.mask().map_or(len, |mask| mask.select(len, self.columns[column].elements));
    }

    pub(super) fn memory_inst(&mut self, frame: &Frame<'h, '_>, inst: Inst) -> Emitted<Vec<Val<'h>>> {
        let result = match *frame.function.op(inst) {
            Op::Len(view) => Some(Val::Scalar(frame.view(view).len)),
            Op::Share(view) => Some(frame.get(view)),
            Op::View(buffer) => Some(Val::View(self.current(&frame.view(buffer)))),
            Op::Drop(_) => None,
            Op::Data(ref data) => {
                let (leaves, scalars): (_, Vec<Literal>) = (data.element().leaves(), data.scalars().collect());
                let column = |(place, leaf): (usize, &(u64, Scalar))| {
                    self.hlo
                        .data(leaf.1, &scalars.iter().copied().skip(place).step_by(leaves.len()).collect::<Vec<_>>())
                };
                let tensors = leaves.iter().enumerate().map(column).collect();
                Some(Val::View(self.new_view(data.element(), tensors, false)))
            }
            Op::Load(view, index) => {
                let view = frame.view(view);
                let address = self.address(&view, &frame.number(index))?;
                let mut leaves = view.columns.iter().map(|&column| {
                    let (subscript, shape) = self.subscript(column, &address, false);
                    Number::of(self.columns[column].elements.read(&[subscript], &shape))
                });
                Some(Val::assemble(&view.element, &mut leaves))
            }
            Op::Store(view, index, element) => {
                let view = frame.view(view);
                self.store(&view, &self.address(&view, &frame.number(index))?, frame.get(element))?;
                None
            }
            Op::Subview(view, start, end) => {
                let (view, start, end) = (frame.view(view), frame.number(start), frame.number(end));
                for (low, high) in [(&start, &end), (&end, &view.len)] {
                    self.require(&self.binary(ScalarOp::Le, low, high)?, "range out of bounds");
                }
                let (start, len) =
                    (self.binary(ScalarOp::Add, &view.start, &start)?, self.binary(ScalarOp::Sub, &end, &start)?);
                Some(Val::View(View { start, len, ..view }))
            }
            Op::Part(view, index, field, 1) if let Type::Tuple(tuple) = frame.view(view).element => {
                let (view, (before, rest)) = (frame.view(view), tuple.fields().split_at(field as usize));
                let skipped = before.iter().map(|field| field.leaves().len()).sum();
                let columns = view.columns.iter().copied().skip(skipped).take(rest[0].leaves().len()).collect();
                let start = self.address(&view, &frame.number(index))?;
                Some(Val::View(View { columns, start, len: Number::index(1), ..View::empty(&rest[0]) }))
            }
            Op::Alloc(element, len) => {
                let ty = frame.function.ty(element);
                Some(Val::View(self.allocate((frame.id, inst), ty, frame.get(element), &frame.number(len))?))
            }
            Op::Push(buffer, element) => {
                let buffer = frame.view(buffer);
                if let Some(column) = self.resize(&buffer, true)? {
                    let len = self.columns[column].elements;
                    self.store(&buffer, &Number::Tensor(len), frame.get(element))?;
                    self.set_len(column, len + 1);
                }
                None
            }
            Op::Truncate(buffer, len) => {
                if let Some(column) = self.resize(&frame.view(buffer), false)? {
                    self.set_len(
                        column,
                        self.columns[column].elements.binary("minimum", self.tensor(&frame.number(len))),
                    );
                }
                None
            }
            ref op => {
                let help = "keep arrays in slices of their own, and not inside the elements of another";
                return self.refuse(format!("StableHLO can't express this `{}`", op.name()), help);
            }
        };
        Ok(Vec::from_iter(result))
    }
}
