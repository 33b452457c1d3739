//! Reverse mode through branches and loops.
//!
//! A loop's tape holds only what it carries into each pass. The reverse of a pass or a branch computes the rest again,
//! without its IO.

use std::sync::Arc;

use overdub_ir::{Error, ErrorKind, Result};

use super::flow::Mark;
use super::partials::quiet;
use super::{ArrayType, Block, Control, Family, Flow, Rules, Scan, Statement, Table, chosen, spread_out};
use crate::graph::{ArrayOp, Function, NodeId};

pub(super) enum Tape {
    Nothing,
    /// What the loop carried into each pass.
    Passes(Scan, Vec<NodeId>),
    /// The passes of a loop that has no bound.
    Count(NodeId),
}

/// The block that takes the inputs of `block` and the cotangents that are `given`, and gives those of the `active` inputs.
fn reversed(block: &Arc<Block>, active: &[bool], given: &[bool], rules: Rules) -> Result<Arc<Block>> {
    let block = block.quiet()?;
    Block::build(block.types(&[block.inputs.clone(), chosen(&block.outputs, given)].concat()), |new, inputs| {
        let (arguments, cotangents) = inputs.split_at(active.len());
        let recording = new.record(&block, arguments, active)?;
        let cotangents = new.pull_back(&recording, &spread_out(&mut cotangents.iter().copied(), given), rules)?;
        Ok(chosen(&new.or_zeros(&cotangents, arguments), active))
    })
}

/// A `while` loop as a scan of `length` passes, of which the late ones change nothing.
fn padded(test: &Arc<Block>, body: &Arc<Block>, length: usize, control: &Control) -> Result<Scan> {
    let (types, carried) = (body.types(&body.inputs), body.outputs.len());
    let idle = Block::build(types.clone(), |_, inputs| Ok(inputs[..carried].to_vec()))?;
    // The test runs again after it has failed, and so would its IO.
    if test.has_effects() {
        let error = Error::new(ErrorKind::Unsupported, "the test of this loop does IO");
        return Err(error.at(&control.location).with_help("to differentiate it in reverse, move the IO into its body"));
    }
    let body = Block::build(types, |new, inputs| {
        let operands = [&new.inline(test, inputs)?, inputs].concat();
        new.control_for(control, Flow::If([body.clone(), idle]), operands)
    })?;
    Ok(Scan { body, length, carried, scanned: 0, is_reversed: false })
}

impl Block {
    /// The same block without its IO.
    pub fn quiet(self: &Arc<Block>) -> Result<Arc<Block>> {
        if !self.has_effects() {
            return Ok(self.clone());
        }
        Block::build(self.types(&self.inputs), |new, inputs| {
            let mut values = Table::new(self, inputs);
            for statement in self.statements() {
                match statement {
                    Statement::Node(id) if let ArrayOp::Map(Function::Call(callee), args, _) = &self.graph[id].op => {
                        let result = new.graph.map(Function::Call(quiet(callee)?), &values.get_all(args))?;
                        values.set(id, result);
                    }
                    Statement::Node(_) => new.replay(self, statement, &mut values)?,
                    Statement::Control(control) => {
                        let flow = match &control.flow {
                            Flow::If([then, otherwise]) => Flow::If([then.quiet()?, otherwise.quiet()?]),
                            Flow::While { test, body, bound } => {
                                Flow::While { test: test.quiet()?, body: body.quiet()?, bound: *bound }
                            }
                            Flow::Scan(scan) => Flow::Scan(Scan { body: scan.body.quiet()?, ..*scan }),
                            Flow::Counted(_) => control.flow.clone(),
                        };
                        let results = new.control_for(control, flow, values.get_all(&control.operands))?;
                        values.bind(&control.results, &results);
                    }
                }
            }
            Ok(values.get_all(&self.outputs))
        })
    }

    pub(super) fn record_control(&mut self, control: &Control, operands: Vec<NodeId>) -> Result<(Vec<NodeId>, Tape)> {
        let scan = match &control.flow {
            Flow::If(_) | Flow::Counted(_) => {
                return Ok((self.control_for(control, control.flow.clone(), operands)?, Tape::Nothing));
            }
            Flow::While { test, body, bound: None } => {
                let mut results = self.counting_while([test, body], &operands, None)?;
                let count = results.remove(0);
                return Ok((results, Tape::Count(count)));
            }
            Flow::While { test, body, bound: Some(bound) } => padded(test, body, *bound, control)?,
            Flow::Scan(scan) => scan.clone(),
        };
        let body = Block::build(scan.body.types(&scan.body.inputs), |new, inputs| {
            Ok([&new.inline(&scan.body, inputs)?, &inputs[..scan.carried]].concat())
        })?;
        let mut results = self.control_for(control, Flow::Scan(Scan { body, ..scan }), operands)?;
        let passes = results.split_off(control.results.len());
        Ok((results, Tape::Passes(scan, passes)))
    }
}

/// A control that is being reversed, with its operands and the cotangents of its results.
pub(super) struct Reverse<'a> {
    pub control: &'a Control,
    pub operands: &'a [NodeId],
    pub cotangents: &'a [Option<NodeId>],
    pub rules: Rules,
}

impl Reverse<'_> {
    /// The cotangents of the operands, where those are `active`.
    pub fn pull(&self, block: &mut Block, tape: &Tape, active: Vec<bool>) -> Result<Vec<Option<NodeId>>> {
        let Reverse { control, operands, cotangents, rules } = *self;
        let given: Vec<bool> = cotangents.iter().map(Option::is_some).collect();
        let inputs = active[control.flow.own_operands()..].to_vec();
        let (flow, count) = match (&control.flow, tape) {
            (_, Tape::Passes(scan, passes)) => return self.pull_scan(block, scan, passes, active),
            (Flow::If([then, otherwise]), _) => (
                Flow::If([reversed(then, &inputs, &given, rules)?, reversed(otherwise, &inputs, &given, rules)?]),
                None,
            ),
            (Flow::Counted(family), _) => (family.map(move |member| reversed(member, &inputs, &given, rules))?, None),
            (Flow::While { test, body, .. }, &Tape::Count(count)) => {
                let (test, body) = (test.quiet()?, body.quiet()?);
                let member = move |bound| {
                    let flow = Flow::While { test: test.clone(), body: body.clone(), bound: Some(bound) };
                    let whole =
                        Block::build(body.types(&body.inputs), |new, inputs| new.control(flow, inputs.to_vec()))?;
                    reversed(&whole, &inputs, &given, rules)
                };
                (Flow::Counted(Family::new(member)?), Some(count))
            }
            (Flow::While { .. } | Flow::Scan(_), _) => unreachable!("a loop has a tape"),
        };
        let operands = count.into_iter().chain(operands.iter().copied()).chain(cotangents.iter().flatten().copied());
        Ok(spread_out(&mut block.control_for(control, flow, operands.collect())?.into_iter(), &active))
    }

    /// The reverse carries the cotangents of what was carried, and the sums of those of what was fixed.
    fn pull_scan(
        &self,
        block: &mut Block,
        scan: &Scan,
        passes: &[NodeId],
        active: Vec<bool>,
    ) -> Result<Vec<Option<NodeId>>> {
        let Reverse { control, operands, cotangents, rules } = *self;
        let (active, _) = Flow::Scan(scan.clone()).marks(active, Mark::Active);
        let (carried, fixed, body) = (..scan.carried, scan.carried + scan.scanned.., scan.body.quiet()?);
        let scanned = scan.carried..fixed.start;
        let given: Vec<bool> = cotangents[scan.carried..].iter().map(Option::is_some).collect();
        let mut starts = chosen(&block.or_zeros(&cotangents[carried], &operands[carried]), &active[carried]);
        let fixed_operands = &operands[fixed.clone()];
        starts
            .extend(chosen(fixed_operands, &active[fixed.clone()]).into_iter().map(|own| block.graph.zeros_like(own)));
        let stacked: Vec<NodeId> = cotangents[scan.carried..].iter().flatten().copied().collect();
        let rows = [&stacked, passes, &operands[scanned.clone()]].concat();
        let row_types = block.types(&rows).into_iter().map(ArrayType::row);
        let types = block.types(&starts).into_iter().chain(row_types).chain(block.types(fixed_operands));
        let body = Block::build(types, |new, inputs| {
            let (own, arguments) = inputs.split_at(starts.len() + stacked.len());
            let mut own = own.iter().copied();
            let of_carried = spread_out(&mut own, &active[carried]);
            let sums = spread_out(&mut own, &active[fixed.clone()]);
            let recording = new.record(&body, arguments, &active)?;
            let shares = new.pull_back(&recording, &[of_carried, spread_out(&mut own, &given)].concat(), rules)?;
            let shares = new.or_zeros(&shares, arguments);
            let mut outputs = chosen(&shares[carried], &active[carried]);
            for (&sum, &share) in sums.iter().zip(&shares[fixed.clone()]).filter(|pair| pair.0.is_some()) {
                outputs.push(new.graph.plus(sum, share)?);
            }
            Ok([outputs, chosen(&shares[scanned.clone()], &active[scanned.clone()])].concat())
        })?;
        let reverse =
            Scan { body, carried: starts.len(), scanned: rows.len(), is_reversed: !scan.is_reversed, ..*scan };
        let operands = [&starts, &rows, fixed_operands].concat();
        let results = &mut block.control_for(control, Flow::Scan(reverse), operands)?.into_iter();
        let (of_carried, of_fixed) = (spread_out(results, &active[carried]), spread_out(results, &active[fixed]));
        Ok([of_carried, spread_out(results, &active[scanned]), of_fixed].concat())
    }
}
