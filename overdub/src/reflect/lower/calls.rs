//! Calls of annotated functions, of std's methods and of the print macros.

use std::any::TypeId;

use overdub_ir::{self as ir, Access, Datum, Effects, Expr, Host, Op, Output, Primitive, Result, Signature, Type};

use super::{Lowered, Lowerer, Operand};
use crate::reflect::registry::Callee;
use crate::reflect::std_functions::{FloatFunction, scalar_method};
use crate::reflect::syntax::{Kind, Node};
use crate::reflect::witness::Unshadowed;

impl<'a> Lowerer<'a, '_> {
    fn operands(&mut self, nodes: &[Node]) -> Lowered<Vec<Operand>> {
        nodes.iter().map(|node| self.expr(node)).collect()
    }

    pub(super) fn call(&mut self, slot: usize, arguments: &[Node]) -> Lowered {
        let probed = &self.instance.slots[slot];
        if let Some(function) = FloatFunction::with_id(probed.id) {
            let operands = arguments.iter().map(|argument| self.scalar(argument)).collect::<Lowered<Vec<_>>>()?;
            return self.float_function(function, &operands);
        }
        let callee = self.program.callee(Callee { id: probed.id, name: probed.name }, self.instance.is_under_context);
        let (callee, operands) = (callee.map_err(|error| error.at(&self.ir.location()))?, self.operands(arguments)?);
        self.emit_call(callee, operands)
    }

    fn emit_call(&self, callee: ir::Callee, operands: impl IntoIterator<Item = Operand>) -> Lowered {
        let arguments = operands
            .into_iter()
            .zip(&callee.signature().params)
            .map(|(operand, ty)| self.coerce(operand, ty))
            .collect::<Lowered<_>>()?;
        Ok(self.ir.push(Op::Call(callee, arguments)).first().map_or(Operand::Unit, |&result| Operand::Value(result)))
    }

    fn float_function(&mut self, function: &FloatFunction, operands: &[Expr<'a>]) -> Lowered {
        match self.program.substitute(function.id, self.instance.is_under_context) {
            Some(replacement) => self.emit_call(replacement?, operands.iter().map(|&operand| operand.into())),
            None => Ok(function
                .emit(operands)
                .ok_or_else(|| self.refuse(format!("`{}` on these operands", function.name), "call std's method"))?
                .into()),
        }
    }

    /// Whether the decoy showed that no trait's method hides std's.
    fn is_unshadowed(&self, decoy: Option<usize>) -> bool {
        decoy.is_some_and(|slot| self.instance.slots[slot].id == TypeId::of::<Unshadowed>())
    }

    /// On a scalar itself, std's method comes before that of any trait. On a reference, that has to be shown.
    pub(super) fn method(&mut self, receiver: Node, name: &str, arguments: &[Node], decoy: Option<usize>) -> Lowered {
        let value = match self.expr(receiver)? {
            Operand::Value(value) => value,
            Operand::Element { view, index } if self.is_unshadowed(decoy) => self.ir.value(view).load(index).id(),
            _ => {
                let remedy = "a trait's method of that name could be meant; write `(*x)`, or `for &x in`";
                return Err(self.refuse(format!("`{name}` on a reference"), remedy).into());
            }
        };
        let (value, ty) = (self.ir.value(value), self.ir.ty(value));
        self.check_slice_method(receiver, value, name, decoy)?;
        let mut operands = vec![value];
        let lowered = match (&ty, name) {
            (Type::View(..), "len") if arguments.is_empty() => Some(value.length().cast(usize::TYPE)),
            (Type::View(..), "is_empty") if arguments.is_empty() => Some(value.length().eq(0)),
            (&Type::Scalar(scalar), _) => {
                for argument in arguments {
                    operands.push(self.scalar(argument)?);
                }
                match FloatFunction::named(name, scalar) {
                    Some(function) => return self.float_function(function, &operands),
                    None => scalar_method(scalar, name, &operands),
                }
            }
            _ => None,
        };
        let refuse = || {
            self.refuse(
                format!("the method `{name}` of {ty}"),
                "write it with operators, loops and the methods in docs/subset.md",
            )
        };
        Ok(lowered.ok_or_else(refuse)?.into())
    }

    /// Refuses a method of a slice that a trait's method may hide. On a `[T]` or `&[T]`, the slice's own comes first.
    pub(super) fn check_slice_method(
        &self,
        receiver: Node,
        view: Expr<'_>,
        name: &str,
        decoy: Option<usize>,
    ) -> Result<()> {
        let is_slices_own = match (&receiver.1, self.ir.ty(view.id())) {
            (Kind::Borrow(_, place), Type::View(_, access)) => {
                matches!(place.1, Kind::Subslice(..) | Kind::Deref(_))
                    && (access == Access::Shared || name == "iter_mut")
            }
            (Kind::Subslice(..) | Kind::Deref(_), _) => true,
            (_, Type::View(_, Access::Mutable)) if matches!(name, "len" | "is_empty" | "iter") => {
                self.is_unshadowed(decoy)
            }
            _ => true,
        };
        let remedy = "a trait's method of that name could be meant; call it on `(*x)`, where `x` is the slice";
        if is_slices_own { Ok(()) } else { Err(self.refuse(format!("`{name}` on this reference"), remedy)) }
    }

    pub(super) fn print(
        &mut self,
        name: &str,
        arguments: &[Node],
        thunk: fn(&[Datum], &mut Output<'_>) -> Result<()>,
    ) -> Lowered {
        let operands = self.operands(arguments)?;
        let shown = |operand| match operand {
            Operand::Value(value) => Ok(value),
            Operand::Element { view, index } => Ok(self.ir.value(view).load(index).id()),
            Operand::Unit => Err(self.refuse("printing `()`", "put it in the format string")),
        };
        let values = operands.into_iter().map(shown).collect::<Result<ir::Values>>()?;
        let signature = Signature::new(values.iter().map(|&value| self.ir.ty(value)), []);
        let host = Host::new(name, signature, Effects::IO | Effects::TRAP, move |values, output| {
            thunk(values, output).map(|()| Vec::new())
        });
        self.ir.push(Op::Call(ir::Callee::Host(host), values));
        Ok(Operand::Unit)
    }
}
