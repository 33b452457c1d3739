//! Inner loops as loops of the lane graph.
//!
//! A `For` with fixed bounds is *counted*: all lanes make the same passes. Any other loop is *masked*: it goes on while
//! any lane does. A lane that waits, has exited, or is not in the window never keeps it going.

use overdub_ir::{Inst, Op, Overflow, Region, Scalar, ScalarOp, Value};

use super::Lowerer;
use crate::vector::body::Course;
use crate::vector::graph::{IntOp, LaneOp, NodeId};
use crate::vector::launch::Trips;
use crate::vector::sum::Sum;

/// A loop whose body is being lowered.
struct Open {
    number: usize,
    /// What the exits were before it, and the variable that has them within it.
    exited: [NodeId; 2],
}

impl Lowerer<'_> {
    pub(super) fn inner_loop(&mut self, inst: Inst) {
        let (op, results) = (self.function.op(inst), self.function.results(inst));
        let (body, mut operands) = (op.regions()[0], op.operands());
        let range = matches!(op, Op::For { .. }).then(|| [operands.remove(0), operands.remove(0)]);
        let initial: Vec<NodeId> = operands.iter().map(|&value| self.value(value)).collect();
        let finals = match (self.addresses.fixed_bounds(inst), range) {
            (Some(bounds), Some([start, _])) => self.counted(inst, bounds, start, &initial, body),
            _ => self.masked(inst, range, &initial, body),
        };
        results.iter().zip(finals).for_each(|(&result, node)| self.define(result, node));
    }

    fn open(&mut self, inst: Inst, course: Course) -> Open {
        let (number, before) = (self.loops.len(), self.exited);
        self.loops.push((inst, course));
        self.open_loops.push(number);
        self.exited = self.graph.variable(number, before);
        Open { number, exited: [before, self.exited] }
    }

    /// Returns the final value of each variable in `nexts`.
    fn close(&mut self, open: Open, masks: [Option<NodeId>; 2], mut nexts: Vec<[NodeId; 2]>) -> Vec<NodeId> {
        let Open { number, exited: [before, within] } = open;
        let can_exit = self.exited != within;
        nexts.push([within, self.exited]);
        self.open_loops.pop();
        let mut finals = self.graph.close_loop((number, self.scope()), masks, &nexts);
        self.exited = finals.pop().filter(|_| can_exit).unwrap_or(before);
        if can_exit && self.open_loops.is_empty() {
            self.graph.add(LaneOp::Exit, [self.exited]);
        }
        finals
    }

    /// A variable for each of `params`, which stands for it.
    fn carry(&mut self, open: &Open, params: &[Value], initial: &[NodeId]) -> Vec<NodeId> {
        let variables: Vec<NodeId> = initial.iter().map(|&node| self.graph.variable(open.number, node)).collect();
        params.iter().zip(&variables).for_each(|(&param, &variable)| self.define(param, variable));
        variables
    }

    /// The variable of a `For`'s counter, and its next value.
    fn count(&mut self, open: &Open, body: Region, start: Value) -> [NodeId; 2] {
        let start = self.value(start);
        let counter = self.carry(open, &self.function.params(body)[..1], &[start])[0];
        [counter, self.graph.with_constant(LaneOp::Int(IntOp::Add), counter, 1)]
    }

    fn counted(&mut self, inst: Inst, bounds: [Sum; 2], start: Value, initial: &[NodeId], body: Region) -> Vec<NodeId> {
        let word = self.reserve(Trips::WORDS);
        self.arguments.sums.extend(bounds.into_iter().zip(word..));
        let around = self.open_loops.iter().rev().map(|&number| match self.loops[number].1 {
            Course::Counted { trips, .. } => Some(trips),
            Course::Masked => None,
        });
        let (parent, is_in_masked) = (around.clone().flatten().next(), around.clone().any(|trips| trips.is_none()));
        self.preparation.trips.push(Trips { word, is_signed: self.ty(start).is_signed(), parent, is_in_masked });
        let guard = self.predicate.map(|predicate| {
            let in_window = self.graph.add(LaneOp::InWindow, []);
            self.graph.and(in_window, predicate)
        });
        let open = self.open(inst, Course::Counted { trips: word, cursors: Vec::new() });
        let counter = self.count(&open, body, start);
        let variables = self.carry(&open, &self.function.params(body)[1..], initial);
        let nexts = variables.into_iter().zip(self.region(body)).map(Into::into).chain([counter]).collect();
        self.close(open, [guard, None], nexts)
    }

    fn masked(&mut self, inst: Inst, range: Option<[Value; 2]>, initial: &[NodeId], body: Region) -> Vec<NodeId> {
        let (in_window, remains) = (self.graph.add(LaneOp::InWindow, []), self.graph.not(self.exited));
        let wanted = self.graph.and(in_window, remains);
        let mut entering = self.within_predicate(wanted);
        if let Some([start, end]) = range {
            let start = self.value(start);
            let has_pass = self.is_before(start, end);
            entering = self.graph.and(entering, has_pass);
        }
        let open = self.open(inst, Course::Masked);
        let active = self.graph.variable(open.number, entering);
        let counter = range.map(|[start, end]| (self.count(&open, body, start), end));
        let params = &self.function.params(body)[usize::from(range.is_some())..];
        let running = self.carry(&open, params, initial);
        let outer = self.predicate.replace(active);
        let mut yields = self.region(body);
        self.predicate = outer;
        let goes_on = match counter {
            Some(([_, next], end)) => self.is_before(next, end),
            None => yields.remove(0),
        };
        let mut again = self.graph.and(active, goes_on);
        if self.exited != open.exited[1] {
            let remains = self.graph.not(self.exited);
            again = self.graph.and(again, remains);
        }
        // The body works on variables that run on in finished lanes, which keeps selects out of its chains of
        // dependence. Each has a twin that stops with its lane, and is dead code unless the result is used.
        let mut nexts = Vec::new();
        for (place, (&variable, &next)) in running.iter().zip(&yields).enumerate() {
            let (twin, [changes, new]) =
                (self.graph.variable(open.number, initial[place]), self.graph.change(variable, next));
            let changes = self.graph.and(active, changes);
            nexts.push([twin, self.graph.choose(self.ty(params[place]), changes, new, twin)]);
        }
        nexts.extend(running.iter().zip(yields).map(|(&variable, next)| [variable, self.graph.given(goes_on, next)]));
        nexts.extend(counter.map(|(counter, _)| counter).into_iter().chain([[active, again]]));
        let finals = self.close(open, [Some(entering), Some(again)], nexts);
        // These lanes were still going when the fuel ran out.
        self.exit(finals[finals.len() - 1]);
        finals
    }

    fn is_before(&mut self, counter: NodeId, end: Value) -> NodeId {
        let (ty, end): (Scalar, _) = (self.ty(end), self.value(end));
        self.graph.scalar_op(ScalarOp::Lt, &[(counter, ty), (end, ty)], Overflow::Wrap).0
    }
}
