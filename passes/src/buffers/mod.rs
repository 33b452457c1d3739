mod frames;
mod plan;

use overdub_ir::{Builder, Copier, Function, Inst, Module, Op, Pass, Region, Result, Transform, Value, Values};

pub use self::frames::frame_buffers;
use self::plan::{Action, Length, Plan};

/// Turns small buffers with constant indices into values, and removes buffers that are never read.
#[derive(Clone, Copy, Debug)]
pub struct RemoveBuffers;

/// An allocation of at most this many elements is taken to succeed.
const SURELY_FITS: u64 = 1 << 28;

impl Pass for RemoveBuffers {
    fn name(&self) -> &str {
        "remove buffers"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        Ok(module.map(|_, function| {
            if !allocates(function) {
                return function.clone();
            }
            let plan = Plan::new(function);
            function.transform(&mut Remover { slots: vec![None; plan.slot_count], plan: &plan })
        }))
    }
}

pub(crate) fn allocates(function: &Function) -> bool {
    function.walk(function.body()).any(|inst| matches!(function.op(inst), Op::Alloc(..)))
}

struct Remover<'a> {
    plan: &'a Plan,
    /// What each slot holds now.
    slots: Vec<Option<Value>>,
}

impl Remover<'_> {
    fn read(&self, slots: &[usize]) -> Values {
        slots.iter().map(|&slot| self.slots[slot].expect("a buffer is allocated before its uses")).collect()
    }

    fn write(&mut self, slots: &[usize], values: &[Value]) {
        slots.iter().zip(values).for_each(|(&slot, &value)| self.slots[slot] = Some(value));
    }

    /// Copies a branch or loop with the `slots` as more results.
    fn carry(&mut self, copier: &Copier<'_>, inst: Inst, slots: &[usize]) -> Values {
        let (ir, before, mut op) = (copier.builder(), self.read(slots), copier.op(inst));
        let is_loop = !matches!(op, Op::If(..));
        if let Op::For { carried, .. } | Op::Loop { carried, .. } = &mut op {
            carried.extend_from_slice(&before);
        }
        let op = op.map_regions(|region: Region| {
            let own = copier.source().params(region);
            let types = own.iter().map(|&param| copier.source().ty(param).clone());
            ir.region(types.chain(before.iter().filter(|_| is_loop).map(|&value| ir.ty(value))), |params| {
                self.write(slots, if is_loop { &params[own.len()..] } else { &before });
                copier.splice(region, params, self).into_iter().chain(self.read(slots))
            })
        });
        let results = ir.push(op);
        self.write(slots, &results[results.len() - slots.len()..]);
        results
    }
}

impl Transform for Remover<'_> {
    fn inst(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (plan, ir) = (self.plan, copier.builder());
        if let Some(slots) = plan.written.get(&inst) {
            return Some(self.carry(copier, inst, slots));
        }
        match (*plan.actions.get(&inst)?, copier.op(inst)) {
            (Action::Read(slot), _) => return Some(self.read(&[slot])),
            (Action::Length(Length::Known(len)), _) => return Some(ir.push(Op::Const(len.into()))),
            (Action::Length(Length::Value(len)), _) => return Some(copier.get_all(&[len])),
            (Action::Write(slot), Op::Store(.., value)) => self.slots[slot] = Some(value),
            (Action::Fill { first, count }, Op::Alloc(fill, _)) => self.slots[first..][..count].fill(Some(fill)),
            (Action::CheckSize, Op::Alloc(fill, len)) => check_size(copier, inst, ir, fill, len),
            _ => {}
        }
        Some(Values::new())
    }
}

fn check_size(copier: &Copier<'_>, inst: Inst, ir: &Builder, fill: Value, len: Value) {
    let allocate = || ir.push(Op::Drop(ir.emit(Op::Alloc(fill, len)).id()));
    let function = copier.source();
    // What an earlier run left is guarded already: its region holds nothing but it and its drop.
    let is_guarded = function.insts(function.home(function.results(inst)[0])).len() <= 2;
    match ir.definition(len) {
        Some(Op::Len(_)) => {}
        Some(Op::Const(len)) if len.bits() <= SURELY_FITS => {}
        _ if is_guarded => drop(allocate()),
        _ => drop(ir.if_else(ir.value(len).gt(i128::from(SURELY_FITS)).unlikely(), allocate, Values::new)),
    }
}
