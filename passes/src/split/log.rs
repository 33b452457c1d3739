//! The IR that writes the log and the IR that reads it.
//!
//! A scalar is one word, and an array is its length and then its elements. A host value is kept in a list beside the
//! words, and its word is its place there.

use std::sync::{Mutex, PoisonError};

use overdub_ir::{
    Access, Argument, Array, Builder, Datum, Effects, Error, ErrorKind, Expr, Host, HostValue, Op, Result, Scalar,
    Signature, Type, Value,
};

pub(super) const WORD: Scalar = Scalar::U64;

type Kept = Mutex<Vec<HostValue>>;

pub(super) fn kept_type() -> Type {
    Type::Host("overdub::Kept".into())
}

/// What one call of a split function saves for its callback. [`Split::new_log`](super::Split::new_log) makes one.
#[derive(Debug)]
pub struct Log {
    words: Array,
    kept: Option<HostValue>,
}

impl Log {
    pub(super) fn new(keeps_host_values: bool) -> Log {
        Log { words: Array::U64(Vec::new()), kept: keeps_host_values.then(|| HostValue::new(Kept::default())) }
    }

    /// The arguments that the function takes after its own.
    pub fn for_function(&mut self) -> impl Iterator<Item = Argument<'_>> {
        let kept = self.kept.clone().map(|kept| Argument::Value(Datum::Host(kept)));
        [Argument::Buffer(&mut self.words)].into_iter().chain(kept)
    }

    /// The arguments of the callback.
    pub fn for_callback(&self) -> Vec<Argument<'_>> {
        let kept = self.kept.clone().map(|kept| Argument::Value(Datum::Host(kept)));
        [Argument::Slice(self.words.as_slice())].into_iter().chain(kept).collect()
    }
}

pub(super) fn holds_host_value(ty: &Type) -> bool {
    match ty {
        Type::Tuple(tuple) => tuple.fields().iter().any(holds_host_value),
        _ => matches!(ty, Type::Host(_)),
    }
}

/// A host function from the list of kept values and a `from` to a `to`.
fn on_kept(
    name: &str,
    from: &Type,
    to: &Type,
    effects: Effects,
    act: fn(&mut Vec<HostValue>, &Datum) -> Option<Datum>,
) -> Host {
    Host::new(
        name,
        Signature::new([kept_type(), from.clone()], [to.clone()]),
        effects,
        move |arguments, _| -> Result<_> {
            let result = match &*arguments {
                [Datum::Host(kept), argument] => kept
                    .get::<Kept>()
                    .and_then(|kept| act(&mut kept.lock().unwrap_or_else(PoisonError::into_inner), argument)),
                _ => None,
            };
            Ok(vec![result.ok_or_else(|| Error::new(ErrorKind::Mismatch, "this log was not made for this function"))?])
        },
    )
}

fn keep(ty: &Type) -> Host {
    on_kept("keep", ty, &Type::INDEX, Effects::WRITE, |kept, value| {
        let Datum::Host(value) = value else { return None };
        kept.push(value.clone());
        Some((kept.len() as u64 - 1).into())
    })
}

fn fetch(ty: &Type) -> Host {
    on_kept("fetch", &Type::INDEX, ty, Effects::empty(), |kept, place| {
        kept.get(usize::try_from(place.get::<u64>()?).ok()?).cloned().map(Datum::Host)
    })
}

/// Appends `value`. `log` is the buffer of words, and then the list of kept values if there is one.
pub(super) fn write(log: &[Value], value: Expr<'_>) {
    let ir = value.builder();
    match ir.ty(value.id()) {
        Type::Scalar(ty) => {
            let bits = if ty.is_float() { value.to_bits() } else { value };
            ir.push(Op::Push(log[0], bits.cast(WORD).id()));
        }
        Type::Tuple(tuple) => {
            (0..tuple.fields().len()).for_each(|field| write(log, ir.emit(Op::Field(value.id(), field as u32))))
        }
        Type::Buffer(_) => write(log, value.view()),
        ty @ Type::Host(_) => write(log, ir.value(ir.call(keep(&ty), [log[1], value.id()])[0])),
        _ => {
            let len = value.length();
            write(log, len);
            ir.for_range(len.like(0), len, &[], |index, _| {
                write(log, value.load(index));
                []
            });
        }
    }
}

/// Reads from the log that is the parameters of `ir`.
pub(super) struct Reader<'ir> {
    pub ir: &'ir Builder,
    pub place: Expr<'ir>,
    /// The buffers and host values that were made for what was read.
    pub copies: Vec<Value>,
}

impl<'ir> Reader<'ir> {
    pub fn read(&mut self, ty: &Type) -> Expr<'ir> {
        let ir = self.ir;
        match ty {
            Type::Scalar(scalar) => {
                let word = ir.param(0).load(self.place);
                self.place = self.place + 1;
                match scalar {
                    Scalar::Bool => word.ne(0),
                    _ if scalar.is_float() => word.cast(scalar.unsigned()).to_float(),
                    _ => word.cast(*scalar),
                }
            }
            Type::Tuple(tuple) => {
                ir.emit(Op::Tuple(tuple.fields().iter().map(|field| self.read(field).id()).collect()))
            }
            Type::View(element, Access::Shared) => self.read_array(element).view().share(),
            Type::View(element, Access::Mutable) => self.read_array(element).view(),
            Type::Buffer(element) => self.read_array(element),
            _ => {
                let place = self.read(&Type::INDEX).id();
                let value = ir.call(fetch(ty), [ir.param(1).id(), place])[0];
                self.copies.push(value);
                ir.value(value)
            }
        }
    }

    fn read_array(&mut self, element: &Type) -> Expr<'ir> {
        let ir = self.ir;
        let len = self.read(&Type::INDEX);
        let buffer = ir.emit(Op::Alloc(ir.emit(Op::Placeholder(element.clone())).id(), len.id()));
        let view = buffer.view();
        let end = ir.for_range(len.like(0), len, &[self.place.id()], |index, carried| {
            self.place = ir.value(carried[0]);
            view.store(index, self.read(element));
            [self.place.id()]
        });
        self.place = ir.value(end[0]);
        self.copies.push(buffer.id());
        buffer
    }
}
