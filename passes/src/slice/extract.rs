//! A backward slice as a module. Each visit becomes a function, in which all that was not reached is a placeholder.

use std::collections::HashMap;

use overdub_ir::{
    Builder, Callee, Copier, FunctionId, FunctionRef, Inst, Module, Op, Point, Region, Value, Values, Verbatim,
};

use super::graph::Graph;
use super::search::{Visit, in_use};

pub(super) fn extract(graphs: &[Graph<'_>], visits: &[Visit]) -> Module {
    let used = in_use(visits);
    let ids: HashMap<usize, FunctionId> =
        used.iter().enumerate().map(|(place, &visit)| (visit, FunctionId::from_index(place))).collect();
    let mut functions = used.iter().map(|&visit| {
        let (visit, graph) = (&visits[visit], &graphs[visits[visit].function.index()]);
        let function = graph.function;
        let callees = graph
            .calls
            .iter()
            .zip(&visit.callees)
            .filter_map(|(call, &callee)| Some((call.inst, ids[&callee?])))
            .collect();
        let ir = Builder::new(function.name(), function.signature().params.iter().cloned());
        let extractor = Extractor { graph, is_reached: &visit.is_reached, callees, copier: Copier::new(function, &ir) };
        extractor.copier.bind(function.params(function.body()), &ir.params());
        let results = extractor.region(function.body());
        ir.finish(results)
    });
    let mut module = Module::new(functions.next().expect("the entry is visited"));
    functions.for_each(|function| drop(module.add(function)));
    module
}

struct Extractor<'a> {
    graph: &'a Graph<'a>,
    is_reached: &'a [bool],
    callees: HashMap<Inst, FunctionId>,
    copier: Copier<'a>,
}

impl Extractor<'_> {
    fn has(&self, value: Value) -> bool {
        self.is_reached[self.graph.value(value)]
    }

    fn operand(&self, value: Value) -> Value {
        match self.has(value) {
            true => self.copier.get(self.graph.originals.of(value)),
            false => self.copier.builder().emit(Op::Placeholder(self.graph.function.ty(value).clone())).id(),
        }
    }

    /// Values outside the slice stay unbound, so that no variable claims their placeholders.
    fn bind(&self, old: &[Value], new: &[Value]) {
        old.iter()
            .zip(new)
            .filter(|&(&old, _)| self.has(old))
            .for_each(|(&old, &new)| self.copier.bind(&[old], &[new]));
    }

    fn region(&self, region: Region) -> Values {
        let function = self.graph.function;
        self.copier.copy_assignments(Point::Start(region), &mut Verbatim);
        for &inst in function.insts(region) {
            self.inst(inst);
            self.copier.copy_assignments(Point::After(inst), &mut Verbatim);
        }
        function.yields(region).iter().map(|&value| self.operand(value)).collect()
    }

    fn inst(&self, inst: Inst) {
        let (function, ir) = (self.graph.function, self.copier.builder());
        let op = match function.op(inst).clone() {
            op @ Op::Drop(handle) if self.has(handle) => op,
            _ if !self.is_reached[self.graph.inst(inst)] => return,
            Op::Call(Callee::Function(callee), arguments) => {
                // A call with no outputs is reached only as a criterion's line.
                let Some(&id) = self.callees.get(&inst) else { return };
                Op::Call(FunctionRef::new(id, callee.signature().clone()).into(), arguments)
            }
            op => op,
        };
        self.copier.adopt(inst);
        let op = op.map_operands(|operand| self.operand(operand)).map_regions(|region| {
            let old = function.params(region);
            ir.region(old.iter().map(|&param| function.ty(param).clone()), |params| {
                self.bind(old, params);
                self.region(region)
            })
        });
        self.copier.adopt(inst);
        self.bind(function.results(inst), &ir.push(op));
    }
}
