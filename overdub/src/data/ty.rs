//! Rust types, as far as lowering needs to know them.

use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::sync::Arc;

use overdub_ir::{Access, Scalar, Type};

/// An array of up to this many scalars is held as separate values.
pub const SHORT_ARRAY: usize = 16;

/// The type of an enum's tag, which is the place of its variant.
pub const TAG: Scalar = Scalar::U32;

#[derive(Clone, Debug, PartialEq)]
pub enum Ty {
    /// The flag marks `usize` and `isize`.
    Scalar(Scalar, bool),
    /// A tuple, struct or enum, with the fields of each variant.
    Record(&'static Shape, Option<TypeId>, Arc<[Vec<Ty>]>),
    Array(Arc<Ty>, usize),
    Slice(Arc<Ty>),
    Vec(Arc<Ty>),
    Ref(Access, Arc<Ty>),
    Host(HostTy),
    Never,
    /// What the type is, and a remedy.
    Unsupported(Arc<str>, &'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostTy {
    pub name: &'static str,
    pub is_copy: bool,
}

impl HostTy {
    /// Both `String` and `str`.
    pub const TEXT: HostTy = HostTy { name: "String", is_copy: false };

    pub fn ir(self) -> Type {
        Type::Host(self.name.into())
    }
}

/// The names in a struct or enum.
#[derive(Debug)]
pub struct Shape {
    pub name: &'static str,
    pub module: &'static str,
    pub is_enum: bool,
    pub variants: &'static [Variant],
    /// The std traits that are known to be derived.
    pub derives: &'static [&'static str],
    pub has_deref: bool,
}

#[derive(Debug)]
pub struct Variant {
    pub name: &'static str,
    pub discriminant: i128,
    /// Each name, and whether the field is `pub`.
    pub fields: &'static [(&'static str, bool)],
}

impl PartialEq for Shape {
    fn eq(&self, other: &Shape) -> bool {
        self.name == other.name && self.module == other.module
    }
}

impl Shape {
    pub const TUPLE: &Shape = &Shape {
        name: "()",
        module: "core",
        is_enum: false,
        variants: &[],
        derives: &["Clone", "PartialEq", "PartialOrd", "Ord", "Default"],
        has_deref: false,
    };

    /// That of [`Array`](crate::Array). ndarray's arrays have the same two fields.
    pub(crate) const ARRAY: &Shape = &Shape {
        name: "Array",
        module: "overdub",
        is_enum: false,
        variants: &[Variant { name: "Array", discriminant: 0, fields: &[("elements", false), ("layout", false)] }],
        derives: &["Clone", "PartialEq"],
        has_deref: true,
    };

    /// Whether this is one of ndarray's arrays or views.
    pub(crate) fn is_strided(&self) -> bool {
        self.module == "ndarray"
    }

    /// Whether this is an array of ours or of ndarray's.
    pub(crate) fn is_array(&self) -> bool {
        self == Shape::ARRAY || self.is_strided()
    }

    pub(crate) fn is(&self, module: &str, name: &str) -> bool {
        self.module == module && self.name == name
    }

    pub(crate) fn variant(&self, name: &str) -> Option<usize> {
        self.variants.iter().position(|variant| variant.name == name)
    }

    pub(crate) fn field(&self, variant: usize, name: &str) -> Option<usize> {
        match self.variants.get(variant) {
            Some(variant) => variant.fields.iter().position(|field| field.0 == name),
            None => name.parse().ok(),
        }
    }
}

/// How a value is held.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Owned,
    /// Behind `&`: runs of elements are views.
    Borrowed,
    /// Behind `&mut`: everything is in memory.
    Lent,
}

impl Form {
    pub fn behind(access: Access) -> Form {
        if access == Access::Shared { Form::Borrowed } else { Form::Lent }
    }
}

impl Ty {
    pub fn tuple(fields: Vec<Ty>) -> Ty {
        Ty::Record(Shape::TUPLE, None, [fields].into())
    }

    /// The type of the struct or enum `T`.
    pub fn record<T: ?Sized>(shape: &'static Shape, has_drop: bool, variants: fn() -> Vec<Vec<Ty>>) -> Ty {
        thread_local!(static OPEN: RefCell<Vec<TypeId>> = const { RefCell::new(Vec::new()) });
        let (id, name) = (typeid::of::<T>(), type_name::<T>());
        if has_drop {
            return Ty::Unsupported(format!("`{name}`, which has a `Drop`,").into(), "use it in an unannotated callee");
        }
        if OPEN.with_borrow(|open| open.contains(&id)) {
            return Ty::Unsupported(format!("the recursive type `{name}`").into(), "link the parts by indices");
        }
        OPEN.with_borrow_mut(|open| open.push(id));
        let variants = variants();
        OPEN.with_borrow_mut(Vec::pop);
        let unsupported = variants.iter().flatten().find(|field| matches!(field, Ty::Unsupported(..))).cloned();
        unsupported.unwrap_or_else(|| Ty::Record(shape, Some(id), variants.into()))
    }

    pub(crate) fn shape(&self) -> Option<&'static Shape> {
        if let Ty::Record(shape, ..) = self { Some(shape) } else { None }
    }

    pub(crate) fn holds_strided(&self) -> bool {
        self.find(&|ty| ty.shape().is_some_and(Shape::is_strided)).is_some()
    }

    /// How the fields of an array are held behind `&mut`: its elements change in place, and its layout can't change.
    pub(crate) fn lent_array(&self) -> Option<(&'static Shape, [(Ty, Form); 2])> {
        let (shape, mut fields) = (self.shape().filter(|shape| shape.is_array())?, self.parts());
        let elements = match fields.next()? {
            Ty::Vec(element) => (Ty::Slice(element.clone()), Form::Lent),
            run @ Ty::Ref(Access::Mutable, _) => (run.clone(), Form::Owned),
            _ => return None,
        };
        Some((shape, [elements, (fields.next()?.clone(), Form::Borrowed)]))
    }

    pub(crate) fn parts(&self) -> Box<dyn Iterator<Item = &Ty> + '_> {
        match self {
            Ty::Record(_, _, variants) => Box::new(variants.iter().flatten()),
            Ty::Array(part, _) | Ty::Slice(part) | Ty::Vec(part) | Ty::Ref(_, part) => Box::new([&**part].into_iter()),
            _ => Box::new([].into_iter()),
        }
    }

    /// This type or the first one in it that `is_wanted`.
    pub(crate) fn find(&self, is_wanted: &impl Fn(&Ty) -> bool) -> Option<&Ty> {
        if is_wanted(self) { Some(self) } else { self.parts().find_map(|part| part.find(is_wanted)) }
    }

    pub(crate) fn holds_reference(&self, access: Option<Access>) -> bool {
        self.find(&|ty| matches!(ty, Ty::Ref(own, _) if access.is_none_or(|access| access == *own))).is_some()
    }

    pub(crate) fn reference_count(&self) -> usize {
        usize::from(matches!(self, Ty::Ref(..))) + self.parts().map(Ty::reference_count).sum::<usize>()
    }

    /// The type behind all references.
    pub(crate) fn referent(&self) -> &Ty {
        if let Ty::Ref(_, target) = self { target.referent() } else { self }
    }

    pub(crate) fn reference_depth(&self) -> usize {
        if let Ty::Ref(_, target) = self { 1 + target.reference_depth() } else { 0 }
    }

    /// As [`Reflect::SCALARS`](super::Reflect::SCALARS).
    pub(crate) fn scalars(&self) -> Option<usize> {
        match self {
            Ty::Scalar(..) => Some(1),
            Ty::Record(shape, ..) => {
                self.parts().try_fold(usize::from(shape.is_enum), |sum, part| Some(sum.saturating_add(part.scalars()?)))
            }
            Ty::Array(element, len) => element.scalars().map(|count| count.saturating_mul(*len)),
            _ => None,
        }
    }

    /// Whether values of this type can be elements in memory.
    pub(crate) fn is_storable(&self) -> bool {
        self.scalars().is_some_and(|count| count > 0)
    }

    pub(crate) fn is_long_array(&self) -> bool {
        matches!(self, Ty::Array(..)) && self.scalars().is_some_and(|count| count > SHORT_ARRAY)
    }

    /// The type of an element in memory. The type is made of scalars.
    pub(crate) fn stored(&self) -> Type {
        let fields = |fields: &Vec<Ty>| Type::tuple(fields.iter().map(Ty::stored));
        match self {
            Ty::Scalar(scalar, _) => (*scalar).into(),
            Ty::Record(shape, _, variants) if shape.is_enum => {
                Type::tuple([TAG.into()].into_iter().chain(variants.iter().map(fields)))
            }
            Ty::Record(_, _, variants) => fields(&variants[0]),
            Ty::Array(element, len) => Type::tuple(vec![element.stored(); *len]),
            _ => Type::tuple([]),
        }
    }

    /// Appends the types of the IR values that stand for a value. `None` if it can't be held in that form.
    pub(crate) fn flatten(&self, form: Form, types: &mut Vec<Type>) -> Option<()> {
        match (self, form) {
            (Ty::Slice(element) | Ty::Array(element, _), Form::Lent) if self.scalars() != Some(0) => {
                types.push(Type::view(element.is_storable().then(|| element.stored())?, Access::Mutable));
            }
            (_, Form::Lent) if let Some((_, fields)) = self.lent_array() => {
                fields.iter().try_for_each(|(field, form)| field.flatten(*form, types))?;
            }
            (_, Form::Lent) if self.is_storable() => types.push(Type::view(self.stored(), Access::Mutable)),
            (Ty::Record(Shape { is_enum: true, .. }, ..) | Ty::Host(_) | Ty::Ref(..), Form::Lent) => return None,
            (Ty::Scalar(scalar, _), _) => types.push((*scalar).into()),
            (Ty::Record(shape, ..), _) => {
                types.extend(shape.is_enum.then_some(TAG.into()));
                self.parts().try_for_each(|part| part.flatten(form, types))?;
            }
            (Ty::Array(element, len), _) if !self.is_long_array() => {
                (0..*len).try_for_each(|_| element.flatten(form, types))?;
            }
            (Ty::Array(element, _) | Ty::Slice(element) | Ty::Vec(element), Form::Borrowed) => {
                types.push(Type::view(element.stored(), Access::Shared));
            }
            (Ty::Array(element, _) | Ty::Slice(element) | Ty::Vec(element), _) => {
                types.push(Type::buffer(element.stored()));
            }
            (Ty::Ref(_, target), Form::Borrowed) => target.flatten(form, types)?,
            (Ty::Ref(access, target), _) => target.flatten(Form::behind(*access), types)?,
            (Ty::Host(host), _) => types.push(host.ir()),
            (Ty::Never, _) => {}
            (Ty::Unsupported(..), _) => return None,
        }
        Some(())
    }
}

/// The type of a run of `T`s, if they can be elements.
pub(super) fn run_of<T: super::Reflect>(whole: &str, make: impl FnOnce(Arc<Ty>) -> Ty) -> Ty {
    /// The most scalars in one element, well inside the IR's limit on the parts of a type.
    const MAX_SCALARS: usize = 4096;
    match T::SCALARS {
        Some(1..=MAX_SCALARS) => match T::ty() {
            unsupported @ Ty::Unsupported(..) => unsupported,
            element => make(element.into()),
        },
        _ => Ty::Unsupported(
            format!("a value of type `{whole}`").into(),
            "use elements that are made of 1 to 4,096 scalars; keep nested data in one flat `Vec`",
        ),
    }
}
