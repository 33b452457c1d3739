//! The log of sliced IO. Each word goes in with the position of its pass, by which the host puts them back in order.

use overdub_ir::{Callee, Copier, Expr, FunctionId, Host, Inst, Module, Op, Scalar, Values};

use super::{only_if, peek, poke, status};
use crate::intrinsic::Intrinsic;
use crate::layout::Status;
use crate::threads::Threads;

/// The function half of a split without its last parameter, the log. A push to that becomes [`Intrinsic::Log`].
pub fn log(module: &Module) -> Module {
    let last_param = |id: FunctionId| module[id].params(module[id].body()).last().copied();
    let (mut takes_log, mut pending) = (vec![false; module.len()], vec![FunctionId::ENTRY]);
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut takes_log[id.index()], true) {
            pending.extend(module[id].walk(module[id].body()).filter_map(|inst| match module[id].op(inst) {
                Op::Call(Callee::Function(callee), arguments) if arguments.last().copied() == last_param(id) => {
                    Some(callee.id())
                }
                _ => None,
            }));
        }
    }
    let logging = module.map(|id, function| {
        function.transform(&mut |copier: &Copier<'_>, inst: Inst| match *function.op(inst) {
            Op::Push(buffer, word) if takes_log[id.index()] && Some(buffer) == last_param(id) => {
                Some(Intrinsic::Log.call(copier.builder(), &[copier.get(word)], []))
            }
            _ => None::<Values>,
        })
    });
    let (log, params) = module.entry().signature().params.split_last().expect("it takes the log");
    logging.wrap(params.iter().cloned(), |ir, entry| {
        ir.call(entry, ir.params().into_iter().chain(ir.push(Op::Placeholder(log.clone()))))
    })
}

pub fn is_append(host: &Host) -> bool {
    Intrinsic::of(host) == Some(Intrinsic::Log)
}

/// What [`Intrinsic::Log`] does on the device.
pub fn append(word: Expr<'_>) {
    let ir = word.builder();
    let place = Threads::new(ir).atomic_add(status(ir, Status::LogLength), word.like(1));
    only_if(place.lt(peek(status(ir, Status::LogCapacity))), || {
        let entry = peek(status(ir, Status::Log)) + place * 16;
        poke(entry, Intrinsic::Position.value(ir, &[], Scalar::U64));
        poke(entry + 8, word);
    });
}
