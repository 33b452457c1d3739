//! Buffers on the device. Small fixed ones are in the thread's own memory, and the others in a heap.
//!
//! A heap buffer is a [`Node`] with a block of elements. Nodes come off the top of the heap, and a dropped one goes with
//! its block to a list of the dropping thread's, so nothing needs a lock.

use overdub_ir::{Builder, Callee, Copier, Expr, Fault, Inst, Module, Op, Scalar, Type, Value, Values};
use overdub_passes::frame_buffers;

use super::{append, is_append, only_if, peek, poke, status};
use crate::intrinsic::Intrinsic;
use crate::layout::{NODE_BYTES, Node, SIZE_CLASSES, SMALLEST_BLOCK, Status, element};
use crate::threads::Threads;

/// The driver sets this much aside for every thread that could run, so it is small.
const LOCAL_BYTES: u64 = 1024;

/// The module without ops on buffers or the log, and whether it uses the heap.
pub fn buffers(module: &Module) -> (Module, bool) {
    let (reaches_recursion, mut uses_heap) = (module.reaches_recursion(), false);
    let lowered = module.map(|id, function| {
        let locals = frame_buffers(function, if reaches_recursion[id.index()] { 0 } else { LOCAL_BYTES });
        function.transform(&mut |copier: &Copier<'_>, inst: Inst| {
            let (ir, result) = (copier.builder(), function.results(inst).first());
            let made = |words: [Expr<'_>; 2]| Some(join(words, function.ty(*result?)).id());
            let result = match (function.op(inst), copier.op(inst)) {
                (_, Op::Alloc(fill, len)) => {
                    let (len, size) = (ir.value(len), ir.ty(fill).size());
                    let (data, handle) = match result.and_then(|buffer| locals.get(buffer)) {
                        Some(count) => {
                            let data = Intrinsic::Local(count * size).value(ir, &[], Scalar::U64);
                            (data, [data, len])
                        }
                        None => {
                            uses_heap = true;
                            let node = take(len, size);
                            poke(field(node, Node::Len), len);
                            (peek(field(node, Node::Data)), [node, peek(field(node, Node::Generation))])
                        }
                    };
                    set_all(view([data, len], &ir.ty(fill)), |_| fill);
                    made(handle)
                }
                (Op::View(local), Op::View(handle)) if locals.contains_key(local) => made(split(ir, handle)),
                (_, Op::View(handle)) => made(contents(split(ir, handle))),
                (Op::Drop(handle), _) if locals.contains_key(handle) || function.ty(*handle).element().is_none() => {
                    None
                }
                (_, Op::Drop(handle)) => {
                    uses_heap = true;
                    let [node, generation] = split(ir, handle);
                    only_if(node.ne(0), || {
                        poke(field(live(ir, handle), Node::Generation), generation + 1);
                        release(node);
                    });
                    None
                }
                (_, Op::Truncate(handle, len)) => {
                    let own = field(live(ir, handle), Node::Len);
                    poke(own, peek(own).min(len));
                    None
                }
                (_, Op::Push(handle, item)) => {
                    uses_heap = true;
                    push(live(ir, handle), element(&ir.ty(handle)), item);
                    None
                }
                (_, Op::Call(Callee::Host(host), word)) if is_append(&host) => {
                    append(ir.value(word[0]));
                    None
                }
                _ => return None,
            };
            Some(Values::from_iter(result))
        })
    });
    (lowered, uses_heap)
}

fn field(node: Expr<'_>, word: Node) -> Expr<'_> {
    node + 8 * word as i128
}

fn join<'ir>(words: [Expr<'ir>; 2], ty: &Type) -> Expr<'ir> {
    Intrinsic::Reinterpret.value(words[0].builder(), &words.map(Expr::id), ty.clone())
}

fn view<'ir>(words: [Expr<'ir>; 2], element: &Type) -> Expr<'ir> {
    join(words, &Type::view(element.clone(), overdub_ir::Access::Mutable))
}

fn split(ir: &Builder, handle: Value) -> [Expr<'_>; 2] {
    let words = Intrinsic::Reinterpret.call(ir, &[handle], [Type::INDEX, Type::INDEX]);
    [ir.value(words[0]), ir.value(words[1])]
}

fn set_all(view: Expr<'_>, item: impl FnOnce(Expr<'_>) -> Value) {
    let len = view.length();
    view.builder().for_range(len.like(0), len, &[], |index, _| {
        view.store(index, item(index));
        []
    });
}

fn require(holds: Expr<'_>, fault: Fault) {
    holds.builder().push(Op::Assert(holds.id(), fault.to_string().into()));
}

fn is_live<'ir>([node, generation]: [Expr<'ir>; 2]) -> Expr<'ir> {
    let ir = node.builder();
    let is_current = || [peek(field(node, Node::Generation)).eq(generation).id()];
    ir.value(ir.if_else(node.ne(0), is_current, || [ir.emit_literal(false).id()])[0])
}

fn live(ir: &Builder, handle: Value) -> Expr<'_> {
    let words = split(ir, handle);
    require(is_live(words), Fault::Dropped);
    words[0]
}

fn contents(handle: [Expr<'_>; 2]) -> [Expr<'_>; 2] {
    let (ir, node) = (handle[0].builder(), handle[0]);
    let read = || [Node::Data, Node::Len].map(|word| peek(field(node, word)).id());
    let words = ir.if_else(is_live(handle), read, || [node.like(0).id(); 2]);
    [ir.value(words[0]), ir.value(words[1])]
}

fn log2(number: Expr<'_>) -> Expr<'_> {
    (number.leading_zeros() ^ 63).cast(Scalar::U64)
}

fn free_list(class: Expr<'_>) -> Expr<'_> {
    let (ir, classes) = (class.builder(), i128::from(SIZE_CLASSES));
    peek(status(ir, Status::FreeLists)) + (Threads::new(ir).global_thread().cast(Scalar::U64) * classes + class) * 8
}

/// A node with room for `count` elements of `size` bytes.
fn take(count: Expr<'_>, size: u64) -> Expr<'_> {
    let ir = count.builder();
    require(count.le(i128::from((1 << (SIZE_CLASSES - 8)) / size)), Fault::OutOfMemory);
    let class = log2((count * i128::from(size)).max(i128::from(SMALLEST_BLOCK)) - 1) + 1;
    let list = free_list(class);
    let first = peek(list);
    let reuse = || {
        poke(list, peek(field(first, Node::Next)));
        [first.id()]
    };
    let make = || {
        let bytes = count.like(1) << class;
        let (whole, end) = (bytes + i128::from(NODE_BYTES), peek(status(ir, Status::HeapEnd)));
        let node = Threads::new(ir).atomic_add(status(ir, Status::HeapTop), whole);
        require((node + whole).le(end), Fault::OutOfMemory);
        poke(field(node, Node::Data), node + i128::from(NODE_BYTES));
        poke(field(node, Node::Bytes), bytes);
        poke(field(node, Node::Generation), count.like(0));
        [node.id()]
    };
    ir.value(ir.if_else(first.ne(0), reuse, make)[0])
}

fn release(node: Expr<'_>) {
    let list = free_list(log2(peek(field(node, Node::Bytes))));
    poke(field(node, Node::Next), peek(list));
    poke(list, node);
}

fn push(node: Expr<'_>, element: &Type, item: Value) {
    let (len, size) = (peek(field(node, Node::Len)), element.size());
    let elements = |node, len| view([peek(field(node, Node::Data)), len], element);
    only_if(((len + 1) * i128::from(size)).gt(peek(field(node, Node::Bytes))), || {
        let (larger, old) = (take(len + 1, size), elements(node, len));
        set_all(elements(larger, len), |index| old.load(index).id());
        for word in [Node::Data, Node::Bytes] {
            let [own, other] = [node, larger].map(|node| field(node, word));
            let kept = peek(own);
            poke(own, peek(other));
            poke(other, kept);
        }
        release(larger);
    });
    poke(field(node, Node::Len), len + 1);
    elements(node, len + 1).store(len, item);
}
