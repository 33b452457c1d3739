//! An expression as IR, and as a lazy array.

use std::collections::HashMap;

use overdub_ir::{Builder, Expr, FunctionId, Literal, Module, Result, Scalar};
use overdub_jit::tape::over_rows;
use smallvec::SmallVec;

use super::meaning::{BothTypes, Meaning};
use super::tree::{Item, Tree};
use super::{Expression, Operator};
use crate::array::engine::node::{Applied, ByAddress, Input, Operation};
use crate::array::{Float, Operand};
use crate::{Lazy, Program, lazy};

impl<T: Float> Expression<T> {
    /// The expression as a function with a parameter for each variable, named after it. Passes and every back end take it.
    ///
    /// # Errors
    /// It has more variables than the IR allows parameters.
    pub fn program(&self) -> Result<Program> {
        Program::new(lower(&self.tree.compacted(), self.variables(), T::TYPE))
    }

    /// [`program`](Self::program) in a loop: `fn(a: &[T], b: &[T], .., values: &mut [T])`, over the length of `values`.
    pub fn mapped_program(&self) -> Result<Program> {
        Program::new(over_rows(self.program()?.module()))
    }

    /// The expression on each element of its operands, one for each variable, after broadcasting them.
    ///
    /// It fuses with what is around it, and new constants reuse the code.
    ///
    /// # Errors
    /// The count of operands is wrong.
    #[track_caller]
    pub fn broadcast<'a>(&self, operands: impl IntoIterator<Item: Operand<'a, T>>) -> Result<Lazy<'a, T>> {
        static FIRST: BothTypes = BothTypes::new();
        let (tree, operands): (_, Vec<Lazy<'a, T>>) = (self.tree.compacted(), operands.into_iter().map(lazy).collect());
        self.check_feature_count(operands.len())?;
        let (mut arrays, mut is_used) = (Vec::<Lazy<'a, T>>::new(), vec![false; operands.len()]);
        for (entry, place) in tree.entries().iter().zip(0..) {
            let array = match entry.item() {
                Item::Constant(bits) => lazy(T::from_bits(bits)),
                Item::Variable(feature) => {
                    is_used[feature as usize] = true;
                    operands[feature as usize].clone()
                }
                Item::Link(target) => arrays[target as usize].clone(),
                Item::Operator(operator) => {
                    let children = tree.children(place);
                    let two = Item::Constant(Literal::from_float(T::TYPE, 2.0).bits());
                    let is_square = operator == Operator::Pow && tree.entry(children[1]).item() == two;
                    let operator = if is_square { Operator::Square } else { operator };
                    let inputs = children[..operator.arity()].iter().map(|&child| arrays[child as usize].input.clone());
                    let operation =
                        operator.op().map_or_else(|| call::<T>(operator.meaning(T::TYPE)), Operation::Scalar);
                    Lazy::new(Input::node(operation, inputs))
                }
            };
            arrays.push(array);
        }
        // An operand that is not read still has its say in the shape.
        let mut result = arrays.swap_remove(tree.root() as usize);
        for (operand, _) in operands.iter().zip(is_used).filter(|(_, is_used)| !is_used) {
            let first = FIRST.get(T::TYPE, || Meaning::of("first", T::TYPE, 2, None, &|x| x[0]));
            result = Lazy::new(Input::node(call::<T>(first), [result.input, operand.input.clone()]));
        }
        Ok(result)
    }
}

fn call<T: Float>(meaning: &Meaning) -> Operation {
    Operation::Call(Applied::Module(ByAddress(meaning.module.clone())), T::TYPE)
}

fn lower(tree: &Tree, variables: &[String], ty: Scalar) -> Module {
    // The entry comes first, but is known last.
    let mut module = Module::new(Builder::new("", []).finish([]));
    let (ir, mut callees) = (Builder::new("expression", vec![ty.into(); variables.len()]), HashMap::new());
    let params = ir.params();
    params.iter().zip(variables).for_each(|(&param, name)| ir.set_name(param, name));
    let mut values: Vec<Expr<'_>> = Vec::with_capacity(tree.entries().len());
    for (entry, place) in tree.entries().iter().zip(0..) {
        let operands: SmallVec<[_; 4]> = tree.children(place).iter().map(|&child| values[child as usize]).collect();
        values.push(match entry.item() {
            Item::Constant(bits) => ir.emit_literal(Literal::from_bits(ty, bits)),
            Item::Variable(feature) => ir.value(params[feature as usize]),
            Item::Link(target) => values[target as usize],
            Item::Operator(Operator::Custom(custom)) => {
                let callee = callees.entry(custom).or_insert_with(|| module.import(custom.module()));
                ir.value(ir.call(callee.clone(), operands.iter().map(|operand| operand.id()))[0])
            }
            Item::Operator(operator) => operator.emit(&operands),
        });
    }
    let result = values[tree.root() as usize].id();
    module.replace(FunctionId::ENTRY, ir.finish([result]));
    module
}
