//! Values in views and buffers.

use overdub_ir::{Access, Array, Expr, Op, Type, Value};

use super::value::{Holds, Origin, Tag, Val};
use super::{Lowered, Lowerer};
use crate::data::ty::{Form, HostTy, TAG, Ty};

/// The type of the child at `child` of a value in memory.
fn member_ty(ty: &Ty, child: usize) -> Ty {
    match ty {
        Ty::Record(shape, ..) if shape.is_enum && child == 0 => Ty::Scalar(TAG, false),
        Ty::Record(shape, _, variants) if shape.is_enum => Ty::tuple(variants[child - 1].clone()),
        Ty::Record(_, _, variants) => variants[0][child].clone(),
        Ty::Array(element, _) => (**element).clone(),
        _ => Ty::Never,
    }
}

/// The tag and the count of children of a value that is made of scalars.
fn outline(ty: &Ty) -> Option<(Tag, usize)> {
    match ty {
        Ty::Record(shape, _, variants) => {
            Some((Tag::Record(shape), if shape.is_enum { variants.len() + 1 } else { variants[0].len() }))
        }
        Ty::Array(element, len) => Some((Tag::Array((**element).clone()), *len)),
        _ => None,
    }
}

fn holds_long_array(ty: &Ty) -> bool {
    ty.find(&Ty::is_long_array).is_some()
}

pub(super) fn vec_of(element: &Ty, buffer: Expr<'_>) -> Val {
    Tag::Buffer { element: element.clone(), holds: Holds::Vec, is_pinned: false }.of([buffer.into()])
}

impl<'a> Lowerer<'a, '_> {
    /// The leaf that `value` is.
    pub(super) fn leaf(&self, value: &Val) -> Lowered<Expr<'a>> {
        match value {
            Val::Leaf(value) => Ok(self.ir.value(*value)),
            _ if *value == Val::Unset || value.is_unit() => Err(self.unreachable()),
            _ => Err(self.refuse("this operand", "use a scalar here")),
        }
    }

    /// The leaf that is the child at `child`.
    pub(super) fn part(&self, value: &Val, child: usize) -> Lowered<Expr<'a>> {
        self.leaf(&value.child(child))
    }

    /// `value`, with an array or a single value in memory as `Elements` or `Stored`.
    pub(super) fn resolve(&mut self, value: Val) -> Lowered {
        Ok(match value.tag() {
            Some(Tag::Buffer { element, holds: Holds::One, .. }) => {
                Tag::Stored(element.clone()).of([self.part(&value, 0)?.view().into(), self.count(0).into()])
            }
            Some(&Tag::Buffer { ref element, holds: Holds::Array(len), .. }) => {
                Tag::Elements(element.clone(), Some(len)).of([self.part(&value, 0)?.view().into()])
            }
            Some(Tag::Stored(Ty::Array(element, len))) => {
                let view = self.part(&value, 0)?.part(self.part(&value, 1)?, 0, *len as u32);
                Tag::Elements((**element).clone(), Some(*len)).of([view.into()])
            }
            _ => value,
        })
    }

    pub(super) fn stored_member(&mut self, stored: &Val, child: usize) -> Lowered {
        let Some(Tag::Stored(ty)) = stored.tag() else { return Ok(stored.child(child)) };
        let (ty, view, index) = (member_ty(ty, child), self.part(stored, 0)?, self.part(stored, 1)?);
        if !ty.is_storable() {
            view.load(index);
            return Ok(self.unflatten(&ty, Form::Owned, &mut std::iter::empty()));
        }
        Ok(Tag::Stored(ty).of([view.part(index, child as u32, 1).into(), self.count(0).into()]))
    }

    fn unpack(&self, value: Value, ty: &Ty) -> Val {
        let Some((tag, len)) = outline(ty) else { return Val::Leaf(value) };
        tag.of(
            (0..len).map(|child| self.unpack(self.ir.emit(Op::Field(value, child as u32)).id(), &member_ty(ty, child)))
        )
    }

    /// A snapshot that holds no long array, as one IR value.
    fn pack(&self, value: &Val, ty: &Ty) -> Value {
        match (value, outline(ty)) {
            (Val::Leaf(value), _) => *value,
            (Val::Node(_), Some((_, len))) => {
                let fields = (0..len).map(|child| self.pack(&value.child(child), &member_ty(ty, child)));
                self.ir.emit(Op::Tuple(fields.collect())).id()
            }
            _ => self.placeholder(ty.stored()),
        }
    }

    fn read_only(&self, view: Expr<'a>) -> Expr<'a> {
        if let Type::View(_, Access::Shared) = self.ir.ty(view.id()) { view } else { view.share() }
    }

    /// What `value` is now, for as long as it is borrowed. Only slices and long arrays stay in memory.
    pub(super) fn snapshot(&mut self, value: &Val) -> Lowered {
        if let Some(Tag::Stored(ty)) = value.tag().filter(|tag| !matches!(tag, Tag::Stored(ty) if holds_long_array(ty)))
        {
            return Ok(self.unpack(self.part(value, 0)?.load(self.part(value, 1)?).id(), ty));
        }
        if let (Some(Tag::Buffer { element, holds, .. }), [Val::Unset]) = (value.tag(), value.children()) {
            return Ok(Tag::Elements(element.clone(), if let Holds::Array(len) = holds { Some(*len) } else { None })
                .of([Val::Unset]));
        }
        let value = self.resolve(value.clone())?;
        match value.tag() {
            Some(Tag::Stored(ty)) => match outline(ty).filter(|_| holds_long_array(ty)) {
                Some((tag, len)) => {
                    let members = (0..len)
                        .map(|child| self.stored_member(&value, child).and_then(|member| self.snapshot(&member)));
                    Ok(tag.of(members.collect::<Lowered<Vec<_>>>()?))
                }
                None => self.snapshot(&value),
            },
            Some(&Tag::Elements(ref element, Some(len))) if !Ty::Array(element.clone().into(), len).is_long_array() => {
                let view = self.part(&value, 0)?;
                Ok(Tag::Array(element.clone())
                    .of((0..len).map(|index| self.unpack(view.load(index as i128).id(), element))))
            }
            Some(Tag::Elements(..)) if value.child(0) != Val::Unset => {
                Ok(value.with_children([self.read_only(self.part(&value, 0)?).into()]))
            }
            Some(Tag::Buffer { element, .. }) => {
                Ok(Tag::Elements(element.clone(), None).of([self.part(&value, 0)?.view().share().into()]))
            }
            Some(Tag::Record(_) | Tag::Array(_)) => value.try_map(|child| self.snapshot(child)),
            Some(Tag::Lent | Tag::Pointer(..)) => match self.target(&value) {
                Some(target) => Ok(Tag::Shared(Origin::Short).of([self.observe(&target)?])),
                None => Ok(Val::Unset),
            },
            _ => Ok(value),
        }
    }

    /// An owned copy of `value`.
    pub(super) fn duplicate(&mut self, value: &Val) -> Lowered {
        match value.tag() {
            Some(Tag::Record(_) | Tag::Array(_)) => value.try_map(|child| self.duplicate(child)),
            Some(Tag::Host(host @ HostTy { is_copy: false, .. })) => self.clone_host(value, *host),
            Some(Tag::Stored(_) | Tag::Buffer { .. } | Tag::Elements(..)) => {
                let snapshot = self.snapshot(value)?;
                let Some(Tag::Elements(element, len)) = snapshot.tag() else { return self.duplicate(&snapshot) };
                let tag = Tag::Buffer {
                    element: element.clone(),
                    holds: len.map_or(Holds::Vec, Holds::Array),
                    is_pinned: false,
                };
                let Val::Leaf(source) = snapshot.child(0) else { return Ok(tag.of([Val::Unset])) };
                let source = self.ir.value(source);
                let buffer = self.allocate(element, source.length());
                self.copy_elements(buffer.view(), source);
                Ok(tag.of([buffer.into()]))
            }
            _ => Ok(value.clone()),
        }
    }

    /// Fails as `Vec` does if `len` elements could never be allocated.
    pub(super) fn check_capacity(&self, element: &Ty, len: Expr<'a>) {
        let most = i128::from(i64::MAX) / i128::from(element.stored().size());
        if self.ir.literal(len.id()).is_none_or(|len| i128::from(len.bits()) > most) {
            self.assert(len.le(most), "capacity overflow");
        }
    }

    /// A buffer of zeros.
    pub(super) fn allocate(&self, element: &Ty, len: Expr<'a>) -> Expr<'a> {
        self.ir.emit(Op::Alloc(self.placeholder(element.stored()), len.id()))
    }

    pub(super) fn copy_elements(&self, destination: Expr<'a>, source: Expr<'a>) {
        self.ir.for_range(self.count(0), source.length(), &[], |index, _| {
            destination.store(index, source.load(index));
            []
        });
    }

    pub(super) fn append_elements(&self, buffer: Expr<'a>, source: Expr<'a>) {
        self.ir.for_range(self.count(0), source.length(), &[], |index, _| {
            self.ir.push(Op::Push(buffer.id(), source.load(index).id()))
        });
    }

    /// `value`, which is made of scalars, as one IR value.
    pub(super) fn packed(&mut self, value: &Val, ty: &Ty) -> Lowered<Value> {
        if !holds_long_array(ty) {
            return self.snapshot(value).map(|snapshot| self.pack(&snapshot, ty));
        }
        let scratch = self.allocate(ty, self.count(1));
        let (view, first) = (scratch.view(), self.count(0));
        self.store(&Tag::Stored(ty.clone()).of([view.into(), first.into()]), value)?;
        let packed = view.load(first).id();
        self.ir.push(Op::Drop(scratch.id()));
        Ok(packed)
    }

    /// Copies `value` into the `Stored` or `Elements` that `destination` is.
    pub(super) fn store(&mut self, destination: &Val, value: &Val) -> Lowered<()> {
        match destination.tag() {
            _ if *value == Val::Unset => {}
            Some(Tag::Stored(ty)) if !holds_long_array(ty) => {
                let packed = self.packed(value, ty)?;
                self.part(destination, 0)?.store(self.part(destination, 1)?, packed);
            }
            Some(Tag::Stored(Ty::Array(..))) => {
                self.resolve(destination.clone()).and_then(|array| self.store(&array, value))?
            }
            Some(Tag::Stored(_)) => {
                for (child, part) in self.snapshot(value)?.children().iter().enumerate() {
                    self.stored_member(destination, child).and_then(|member| self.store(&member, part))?;
                }
            }
            Some(Tag::Elements(element, _)) => {
                let (source, view) = (self.snapshot(value)?, self.part(destination, 0)?);
                match (source.tag(), source.children()) {
                    (Some(Tag::Elements(..)), [Val::Leaf(source)]) => self.copy_elements(view, self.ir.value(*source)),
                    (Some(Tag::Array(_)), items) => {
                        for (index, item) in items.iter().enumerate() {
                            self.store(
                                &Tag::Stored(element.clone()).of([view.into(), self.count(index).into()]),
                                item,
                            )?;
                        }
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A buffer that holds copies of `items`.
    pub(super) fn new_buffer(&mut self, element: &Ty, items: &[Val]) -> Lowered<Expr<'a>> {
        let buffer = self.allocate(element, self.count(items.len()));
        let items = Tag::Array(element.clone()).of(items.iter().cloned());
        let items = self.as_data(&items).filter(|_| items.children().len() > 8).unwrap_or(items);
        self.store(&Tag::Elements(element.clone(), None).of([buffer.view().into()]), &items)?;
        Ok(buffer)
    }

    /// An array of scalar constants as constant data.
    pub(super) fn as_data(&self, array: &Val) -> Option<Val> {
        let Some(Tag::Array(element @ Ty::Scalar(scalar, _))) = array.tag() else { return None };
        let bits = |item: &Val| if let Val::Leaf(item) = item { Some(self.ir.literal(*item)?.bits()) } else { None };
        let bits: Vec<u64> = array.children().iter().map(bits).collect::<Option<_>>()?;
        let (len, data) = (bits.len(), self.ir.emit_data(Array::from_bits(*scalar, bits.into_iter())));
        Some(Tag::Elements(element.clone(), Some(len)).of([data.into()]))
    }

    /// What a place that held `old` holds once it is given `new`. Memory that may be lent is written in place.
    pub(super) fn overwrite(&mut self, old: &Val, new: Val, drops_old: bool) -> Lowered {
        let is_fixed = |value: &Val| {
            matches!(value.tag(), Some(Tag::Stored(_) | Tag::Elements(..) | Tag::Buffer { is_pinned: true, .. }))
        };
        match old.tag() {
            Some(Tag::Buffer { holds: Holds::Vec, is_pinned: true, .. }) => {
                let buffer = self.part(old, 0)?;
                self.ir.push(Op::Truncate(buffer.id(), self.count(0).id()));
                if let Val::Leaf(source) = new.child(0) {
                    self.append_elements(buffer, self.ir.value(source).view());
                }
            }
            Some(Tag::Stored(_)) => self.store(old, &new)?,
            _ if is_fixed(old) => self.resolve(old.clone()).and_then(|destination| self.store(&destination, &new))?,
            Some(Tag::Record(_)) if old.children().iter().any(|child| holds_fixed(child, &is_fixed)) => {
                let mut places = 0..;
                return old.try_map(|part| self.overwrite(part, new.child(places.next().unwrap_or(0)), drops_old));
            }
            _ => {
                if drops_old {
                    self.drop(old);
                }
                return Ok(new);
            }
        }
        self.drop(&new);
        Ok(old.clone())
    }

    /// `value` with as much of it as can be in memory of its own, so that references to it are IR values.
    pub(super) fn house(&mut self, value: Val, ty: &Ty) -> Lowered {
        let pinned = |element: &Ty, holds, buffer: Expr<'_>| {
            Tag::Buffer { element: element.clone(), holds, is_pinned: true }.of([buffer.into()])
        };
        let home = match (ty, value.child(0)) {
            (Ty::Vec(element), Val::Leaf(buffer)) => return Ok(pinned(element, Holds::Vec, self.ir.value(buffer))),
            (Ty::Vec(element), _) => pinned(element, Holds::Vec, self.allocate(element, self.count(0))),
            (Ty::Array(element, len), _) if ty.is_storable() => {
                pinned(element, Holds::Array(*len), self.allocate(element, self.count(*len)))
            }
            _ if ty.is_storable() => pinned(ty, Holds::One, self.allocate(ty, self.count(1))),
            // Nothing can refer to the layout.
            (Ty::Record(shape, _, variants), run) if shape.is_strided() => {
                return Ok(Tag::Record(shape).of([self.house(run, &variants[0][0])?, value.child(1)]));
            }
            (Ty::Record(shape, _, variants), _) if !shape.is_enum => {
                let fields = variants[0].iter().enumerate().map(|(child, ty)| self.house(value.child(child), ty));
                return Ok(Tag::Record(shape).of(fields.collect::<Lowered<Vec<_>>>()?));
            }
            _ => return Ok(value),
        };
        self.overwrite(&home, value, false)
    }

    /// The type of a temporary, as far as its value shows it.
    pub(super) fn ty_of(&self, value: &Val) -> Option<Ty> {
        Some(match (value, value.tag()) {
            (Val::Leaf(leaf), _) => Ty::Scalar(self.ir.scalar(*leaf)?, false),
            (_, Some(Tag::Array(element))) => Ty::Array(element.clone().into(), value.children().len()),
            (_, Some(Tag::Buffer { element, holds: Holds::Vec, .. })) => Ty::Vec(element.clone().into()),
            (_, Some(Tag::Record(shape))) if !shape.is_enum => Ty::Record(
                shape,
                None,
                [value.children().iter().map(|child| self.ty_of(child)).collect::<Option<_>>()?].into(),
            ),
            _ => return None,
        })
    }
}

fn holds_fixed(value: &Val, is_fixed: &impl Fn(&Val) -> bool) -> bool {
    is_fixed(value) || (value.shape().is_some() && value.children().iter().any(|child| holds_fixed(child, is_fixed)))
}
