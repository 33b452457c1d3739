//! The IR that writes the log and the IR that reads it. A scalar is one word; an array is its length, then its
//! elements.

use overdub_ir::{Access, Builder, Callee, Expr, Function, Op, Scalar, Type, Value, Values};

use super::Site;

pub(super) const WORD: Scalar = Scalar::U64;

pub(super) fn can_hold(ty: &Type) -> bool {
    match ty {
        Type::Tuple(tuple) => tuple.fields().iter().all(can_hold),
        _ => ty.element().unwrap_or(ty).is_plain(),
    }
}

pub(super) fn append(ir: &Builder, log: Value, site: usize, arguments: &[Value]) {
    write(log, ir.emit_literal(site as u64));
    arguments.iter().for_each(|&argument| write(log, ir.value(argument)));
}

fn write(log: Value, value: Expr<'_>) {
    let ir = value.builder();
    match ir.ty(value.id()) {
        Type::Scalar(ty) => {
            let bits = if ty.is_float() { value.to_bits() } else { value };
            ir.push(Op::Push(log, bits.cast(WORD).id()));
        }
        Type::Tuple(tuple) => {
            (0..tuple.fields().len()).for_each(|field| write(log, ir.emit(Op::Field(value.id(), field as u32))))
        }
        Type::Buffer(_) => write(log, value.view()),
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

pub(super) fn replay(name: &str, sites: &[Site]) -> Function {
    let ir = Builder::new(&format!("{name}.io"), [Type::view(WORD, Access::Shared)]);
    let log = ir.param(0);
    if !sites.is_empty() {
        ir.repeat(&[ir.emit_literal(0_u64).id()], |carried| {
            let place = ir.value(carried[0]);
            let has_more = place.lt(log.length());
            let next = ir.if_else(has_more, || [dispatch(log, log.load(place), place + 1, sites, 0)], || [place.id()]);
            (has_more.id(), next)
        });
    }
    ir.finish([])
}

/// Makes the call of `site`, which is among `sites` (numbered from `first`), and returns the place of the next entry.
fn dispatch<'ir>(log: Expr<'ir>, site: Expr<'ir>, place: Expr<'ir>, sites: &[Site], first: usize) -> Value {
    let ir = log.builder();
    let [only] = sites else {
        let (low, high) = sites.split_at(sites.len() / 2);
        let middle = first + low.len();
        return ir.if_else(
            site.lt(middle as i128),
            || [dispatch(log, site, place, low, first)],
            || [dispatch(log, site, place, high, middle)],
        )[0];
    };
    ir.set_location(only.location.as_ref());
    let mut reader = Reader { log, place, copies: Vec::new() };
    let arguments: Values = only.host.signature().params.iter().map(|ty| reader.read(ty).id()).collect();
    ir.push(Op::Call(Callee::Host(only.host.clone()), arguments));
    for copy in reader.copies {
        ir.push(Op::Drop(copy));
    }
    reader.place.id()
}

struct Reader<'ir> {
    log: Expr<'ir>,
    place: Expr<'ir>,
    /// The buffers that hold array arguments.
    copies: Vec<Value>,
}

impl<'ir> Reader<'ir> {
    fn read(&mut self, ty: &Type) -> Expr<'ir> {
        let ir = self.log.builder();
        match ty {
            Type::Scalar(scalar) => {
                let word = self.log.load(self.place);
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
            _ => self.read_array(ty.element().expect("`can_hold` passed the type")),
        }
    }

    fn read_array(&mut self, element: &Type) -> Expr<'ir> {
        let ir = self.log.builder();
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
