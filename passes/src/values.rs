//! Taking values apart and putting them together, for passes that change signatures.

use overdub_ir::{Builder, Expr, Literal, Op, Scalar, Type, Value};

/// Whether a scalar in `ty`, or in its elements, passes `test`.
pub(crate) fn holds(ty: &Type, test: fn(Scalar) -> bool) -> bool {
    match ty {
        Type::Scalar(scalar) => test(*scalar),
        Type::Tuple(tuple) => tuple.fields().iter().any(|field| holds(field, test)),
        _ => ty.element().is_some_and(|element| holds(element, test)),
    }
}

pub(crate) fn holds_floats(ty: &Type) -> bool {
    holds(ty, Scalar::is_float)
}

/// The count of floats in a plain value, or in one element.
pub(crate) fn float_count(ty: &Type) -> u64 {
    ty.element().unwrap_or(ty).leaves().iter().filter(|leaf| leaf.1.is_float()).count() as u64
}

/// A field of `tuple`. Where the tuple was made in sight, it is the value that was put in.
pub(crate) fn field(ir: &Builder, tuple: Value, place: u32) -> Value {
    match ir.definition(tuple) {
        Some(Op::Tuple(fields)) => fields[place as usize],
        _ => ir.emit(Op::Field(tuple, place)).id(),
    }
}

/// The scalars of a plain value, in order.
pub fn unpack(ir: &Builder, value: Value) -> Vec<Value> {
    let Type::Tuple(tuple) = ir.ty(value) else { return vec![value] };
    (0..tuple.fields().len() as u32).flat_map(|place| unpack(ir, field(ir, value, place))).collect()
}

/// The value of the plain type `ty` that is made of the next of `scalars`.
pub fn pack(ir: &Builder, ty: &Type, scalars: &mut dyn Iterator<Item = Value>) -> Value {
    match ty {
        Type::Tuple(tuple) => ir.emit(Op::Tuple(tuple.fields().iter().map(|ty| pack(ir, ty, scalars)).collect())).id(),
        _ => scalars.next().expect("there is a scalar for each in the type"),
    }
}

/// The floats of a plain value, in order.
pub(crate) fn floats(ir: &Builder, value: Value) -> Vec<Expr<'_>> {
    unpack(ir, value).into_iter().map(|leaf| ir.value(leaf)).filter(|leaf| scalar_of(*leaf).is_float()).collect()
}

/// A plain `value` with each float replaced by what `replace` makes of its number and itself, as the float's type.
pub(crate) fn map_floats<'ir>(
    ir: &'ir Builder,
    value: Value,
    mut replace: impl FnMut(u64, Expr<'ir>) -> Expr<'ir>,
) -> Value {
    let mut numbers = 0..;
    let mut leaves = unpack(ir, value).into_iter().map(|leaf| match ir.scalar(leaf) {
        Some(ty) if ty.is_float() => replace(numbers.next().unwrap_or_default(), ir.value(leaf)).cast(ty).id(),
        _ => leaf,
    });
    pack(ir, &ir.ty(value), &mut leaves)
}

pub(crate) fn scalar_of(value: Expr<'_>) -> Scalar {
    value.scalar().expect("the value is a scalar")
}

/// Zero, or an empty view or handle.
pub(crate) fn blank<'ir>(ir: &'ir Builder, ty: &Type) -> Expr<'ir> {
    ir.emit(ty.as_scalar().map_or_else(|| Op::Placeholder(ty.clone()), |ty| Op::Const(Literal::from_bits(ty, 0))))
}

/// A view of all of a view or buffer.
pub fn elements(ir: &Builder, run: Value) -> Expr<'_> {
    if let Type::Buffer(_) = ir.ty(run) { ir.value(run).view() } else { ir.value(run) }
}

/// The type of the elements of a view or buffer.
pub(crate) fn element_of(ir: &Builder, run: Value) -> Type {
    ir.ty(run).element().expect("the value is a view or buffer").clone()
}

/// A buffer of `len` zeros.
pub(crate) fn zeros<'ir>(element: &Type, len: Expr<'ir>) -> Expr<'ir> {
    let ir = len.builder();
    ir.emit(Op::Alloc(blank(ir, element).id(), len.id()))
}

/// The count of passes of a `For`.
pub fn passes<'ir>(start: Expr<'ir>, end: Expr<'ir>) -> Expr<'ir> {
    start.lt(end).select(end.cast(Scalar::INDEX) - start.cast(Scalar::INDEX), 0)
}

/// A loop from zero up to `len`, which carries nothing.
pub fn each<'ir>(len: Expr<'ir>, body: impl FnOnce(Expr<'ir>)) {
    let ir = len.builder();
    ir.for_range(len.like(0), len, &[], |index, _| {
        body(ir.value(index.id()));
        []
    });
}

/// A new buffer of what `replace` makes of each index and element of a view or buffer.
pub(crate) fn map_elements<'ir>(
    ir: &'ir Builder,
    run: Value,
    replace: impl FnOnce(Expr<'ir>, Value) -> Value,
) -> Expr<'ir> {
    let source = elements(ir, run);
    let buffer = zeros(&element_of(ir, run), source.length());
    let target = buffer.view();
    each(source.length(), |index| target.store(index, replace(index, source.load(index).id())));
    buffer
}

/// A new buffer with the elements of a view or buffer.
pub fn copy(ir: &Builder, run: Value) -> Expr<'_> {
    map_elements(ir, run, |_, element| element)
}

/// `buffer`, or the view of it that has the type `ty`.
pub(crate) fn lend(buffer: Expr<'_>, ty: &Type) -> Value {
    match ty {
        Type::View(_, overdub_ir::Access::Shared) => buffer.view().share().id(),
        Type::View(..) => buffer.view().id(),
        _ => buffer.id(),
    }
}

/// Fails with `message` unless `condition` holds.
pub fn require(condition: Expr<'_>, message: &str) {
    condition.builder().push(Op::Assert(condition.id(), message.into()));
}

/// Fails with `message` if `a` and `b` are views or buffers of different lengths.
pub(crate) fn require_same_length(ir: &Builder, [a, b]: [Value; 2], message: &str) {
    if ir.ty(a).element().is_some() {
        require(elements(ir, a).length().eq(elements(ir, b).length()), message);
    }
}

/// `sum`, plus the product of each float in `a` with the one in `b`. They are alike, and plain or of one length.
pub(crate) fn add_products<'ir>(sum: Expr<'ir>, a: Value, b: Value) -> Expr<'ir> {
    let ir = sum.builder();
    match ir.ty(a) {
        ty if !holds_floats(&ty) => sum,
        ty if ty.element().is_some() => {
            let (a, b) = (elements(ir, a), elements(ir, b));
            let results = ir.for_range(ir.emit_literal(0_u64), a.length(), &[sum.id()], |index, sum| {
                [add_products(ir.value(sum[0]), a.load(index).id(), b.load(index).id()).id()]
            });
            ir.value(results[0])
        }
        _ => floats(ir, a).into_iter().zip(floats(ir, b)).fold(sum, |sum, (a, b)| sum + (a * b).cast(scalar_of(sum))),
    }
}
