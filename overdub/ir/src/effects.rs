//! What instructions do besides giving results.

use crate::{Callee, Function, FunctionId, Inst, Module, Op, Overflow, Region, ScalarOp, Signature, Type};

bitflags::bitflags! {
    /// A set of effects. An instruction with none is pure, and may be moved, merged, dropped or run speculatively.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Effects: u8 {
        /// May fail.
        const TRAP = 1;
        /// Reads memory or other state.
        const READ = 1 << 1;
        /// Writes, allocates or frees memory or other state.
        const WRITE = 1 << 2;
        /// Does input or output.
        const IO = 1 << 3;
        /// Advances random state.
        const RANDOM = 1 << 4;
        /// May never finish.
        const DIVERGE = 1 << 5;
    }
}

impl Effects {
    /// Whether the instruction must run even if nothing uses its results.
    pub fn are_observable(self) -> bool {
        !self.difference(Effects::READ).is_empty()
    }
}

/// The effects of every instruction of a verified module, regions and callees included.
#[derive(Debug)]
pub struct EffectTable {
    functions: Vec<Effects>,
    insts: Vec<Vec<Effects>>,
}

impl EffectTable {
    /// Analyses `module`.
    pub fn new(module: &Module) -> EffectTable {
        // Recursion can run out of stack, or for ever.
        let of_recursion = |recursive| if recursive { Effects::TRAP | Effects::DIVERGE } else { Effects::empty() };
        let mut table = EffectTable {
            functions: module.reaches_recursion().into_iter().map(of_recursion).collect(),
            insts: module.functions().map(|(_, function)| vec![Effects::empty(); function.inst_count()]).collect(),
        };
        let mut order = module.post_order(FunctionId::ENTRY);
        if order.len() < module.len() {
            order.extend(module.functions().map(|(id, _)| id));
        }
        loop {
            let before = table.functions.clone();
            for &id in &order {
                let effects = table.fill(id, &module[id], module[id].body());
                table.functions[id.index()] |= effects;
            }
            if table.functions == before {
                return table;
            }
        }
    }

    /// The effects of a call of `function`.
    pub fn of_function(&self, function: FunctionId) -> Effects {
        self.functions[function.index()]
    }

    /// The effects of `inst` in `function`.
    pub fn of(&self, function: FunctionId, inst: Inst) -> Effects {
        self.insts[function.index()][inst.index()]
    }

    fn fill(&mut self, id: FunctionId, function: &Function, region: Region) -> Effects {
        let mut all = Effects::empty();
        for &inst in function.insts(region) {
            let mut effects = match function.op(inst) {
                Op::Call(Callee::Function(callee), _) => self.of_function(callee.id()),
                _ => own_effects(function, inst),
            };
            for inner in function.op(inst).regions() {
                effects |= self.fill(id, function, inner);
            }
            self.insts[id.index()][inst.index()] = effects;
            all |= effects;
        }
        all
    }
}

/// The effects of `inst` apart from its regions, with the worst assumed of a function that it calls.
pub(crate) fn own_effects(function: &Function, inst: Inst) -> Effects {
    match function.op(inst) {
        &(Op::Div(_, divisor) | Op::Rem(_, divisor)) if function.scalar(divisor).is_some_and(|ty| ty.is_int()) => {
            let is_safe = function.literal(divisor).is_some_and(|divisor| !matches!(divisor.int(), 0 | -1));
            if is_safe { Effects::empty() } else { Effects::TRAP }
        }
        Op::Load(..) => Effects::TRAP | Effects::READ,
        Op::View(_) => Effects::READ,
        Op::Call(Callee::Function(_), _) => Effects::all(),
        Op::Store(..) | Op::Alloc(..) | Op::Push(..) | Op::Truncate(..) | Op::Drop(_) => Effects::TRAP | Effects::WRITE,
        Op::Subview(..) | Op::Part(..) | Op::Assert(..) => Effects::TRAP,
        Op::Loop { .. } => Effects::DIVERGE,
        // Whatever it declares, the call opens the handles that it is given, which may be dropped, and makes new ones.
        Op::Call(Callee::Host(host), _) => {
            let implied =
                |types: &[Type], effects| if types.iter().all(Type::is_plain) { Effects::empty() } else { effects };
            let Signature { params, results } = host.signature();
            host.effects() | implied(params, Effects::READ | Effects::TRAP) | implied(results, Effects::WRITE)
        }
        op if function.overflow(inst) == Overflow::Fail && !is_safe_shift(function, op) => Effects::TRAP,
        _ => Effects::empty(),
    }
}

fn is_safe_shift(function: &Function, op: &Op) -> bool {
    let (Some(ScalarOp::Shl | ScalarOp::Shr), &[value, amount]) = (op.scalar(), &op.operands()[..]) else {
        return false;
    };
    let width = function.scalar(value).map_or(0, |ty| ty.bits().into());
    function.literal(amount).is_some_and(|amount| (0..width).contains(&amount.int()))
}
