//! Expressions, in rustc's order of evaluation.

use overdub_ir::{Access, Expr, Literal, Scalar, ScalarOp, Type, Value};

use super::flow::Name;
use super::{Lowered, Lowerer, Operand};
use crate::reflect::erased::is_element_reference;
use crate::reflect::std_functions::emit;
use crate::reflect::syntax::{Kind, LiteralType, Node, Number};

impl From<Expr<'_>> for Operand {
    fn from(expr: Expr<'_>) -> Operand {
        Operand::Value(expr.id())
    }
}

impl<'a> Lowerer<'a, '_> {
    /// Lowers `node`. The location is the same afterwards as before.
    pub(super) fn expr(&mut self, node: Node) -> Lowered {
        let outer = self.ir.location();
        self.locate(node.0);
        let lowered = match node.1 {
            Kind::Block(statements, tail) => self.block(statements, tail),
            Kind::If(condition, then, otherwise) => {
                self.scalar(condition).and_then(|condition| self.if_expr(condition.id(), then, otherwise))
            }
            Kind::Loop(tree) => self.any_loop(tree),
            Kind::Binary(left, operator, right) => self.binary(left, operator, right),
            Kind::Assign(target, operator, value) => self.assign(target, operator, value),
            Kind::Call(slot, arguments) => self.call(slot, arguments),
            Kind::Method(receiver, name, arguments, decoy) => self.method(receiver, name, arguments, decoy),
            Kind::Print(name, arguments, thunk) => self.print(name, arguments, thunk),
            _ => self.simple(node),
        };

        self.ir.set_location(outer.as_ref());
        lowered
    }

    fn simple(&mut self, node: Node) -> Lowered {
        let ir = self.ir;
        Ok(match node.1 {
            Kind::Literal(ref number, ref ty) => ir.emit_literal(self.literal(number, ty, node)?).into(),
            Kind::Constant(slot) => {
                let probed = &self.instance.slots[slot];
                let refuse = || {
                    self.refuse(
                        format!("a constant of type `{}`", probed.name),
                        "use a scalar constant, or pass it in as a slice",
                    )
                };
                ir.emit_literal(probed.constant.ok_or_else(refuse)?).into()
            }
            Kind::Variable(_) | Kind::Shadowed(_) => {
                let value = self.variable(node).and_then(|variable| self.state.get(Name::Variable(variable)));
                value.ok_or_else(|| {
                    self.refuse("a variable that may have no value", "give it one where it is declared")
                })?
            }
            Kind::Neg(operand) => (-self.scalar(operand)?).into(),
            Kind::Not(operand) => (!self.scalar(operand)?).into(),
            Kind::Deref(operand) => match self.expr(operand)? {
                Operand::Element { view, index } => ir.value(view).load(index).into(),
                slice => slice,
            },
            Kind::Borrow(is_mutable, place) => match self.expr(place)? {
                Operand::Value(view) if matches!(ir.ty(view), Type::View(..)) => {
                    if is_mutable { ir.value(view) } else { self.shared(view) }.into()
                }
                _ => return Err(self.refuse("a reference to a scalar", "use the value itself").into()),
            },
            Kind::Cast(operand, slot) => {
                let (value, to) = (self.scalar(operand)?, self.instance.ty(slot, node.0)?);
                value.cast(to.as_scalar().ok_or_else(|| self.refuse("this cast", "cast between scalars"))?).into()
            }
            Kind::Index(slice, index) => self.view(slice)?.load(self.index(index)?).into(),
            Kind::Subslice(slice, start, end, brackets) => {
                let view = self.view(slice)?;
                let start = start.map_or_else(|| Ok(ir.emit_literal(0_u64)), |start| self.index(start))?;
                let end = end.map_or_else(|| Ok(view.length()), |end| self.index(end))?;
                self.locate(brackets);
                view.subview(start, end).into()
            }
            Kind::Let(variable, value) => {
                match (variable, value.map(|value| self.expr(value)).transpose()?) {
                    (Some(variable), Some(value)) => self.initialise(variable, value)?,
                    (Some(variable), None) => drop(self.state.0.insert(Name::Variable(variable), None)),
                    (None, _) => {}
                }
                Operand::Unit
            }
            Kind::Break(depth) => {
                self.set_flag(Name::GoesOn(depth), false);
                return self.jump(depth + 1);
            }
            Kind::Continue(depth) => return self.jump(depth + 1),
            Kind::Return(value) => {
                let value = value.map_or(Ok(Operand::Unit), |value| self.expr(value))?;
                self.set_returned(value)?;
                return self.jump(0);
            }
            _ => unreachable!("`expr` lowers the other kinds"),
        })
    }

    fn block(&mut self, statements: &[Node], tail: Option<Node>) -> Lowered {
        let value = statements.iter().try_for_each(|statement| self.expr(statement).map(drop));
        let value = value.and_then(|()| tail.map_or(Ok(Operand::Unit), |tail| self.expr(tail)));
        for statement in statements {
            if let Kind::Let(Some(variable), _) = statement.1 {
                self.state.0.remove(&Name::Variable(variable));
            }
        }
        value
    }

    fn literal(&self, number: &Number, ty: &LiteralType, node: Node) -> Lowered<Literal> {
        let (LiteralType::Probed(slot) | LiteralType::UnderCast(slot)) = *ty;
        let probed =
            self.instance.ty(slot, node.0)?.as_scalar().ok_or_else(|| self.refuse("this literal", "use a scalar"))?;
        Ok(match (number, ty) {
            (&Number::Int(value), LiteralType::UnderCast(_)) if probed == Scalar::Char => {
                Literal::from_int(Scalar::U8, value)
            }
            (&Number::Int(value), LiteralType::UnderCast(_)) if !probed.is_int() => {
                Literal::from_int(Scalar::I32, value)
            }
            (&Number::Int(value), _) => Literal::from_int(probed, value),
            (Number::Float(text), _) => {
                let parsed = if probed == Scalar::F32 {
                    text.parse::<f32>().map(Literal::from)
                } else {
                    text.parse::<f64>().map(Literal::from)
                };
                parsed.map_err(|_| self.refuse("this literal", "write it in decimal"))?
            }
        })
    }

    /// The variable that `node` names.
    fn variable(&self, node: Node) -> Option<usize> {
        match node.1 {
            Kind::Variable(variable) => Some(variable),
            Kind::Shadowed(slot) => self.instance.slots[slot].variable,
            _ => None,
        }
    }

    pub(super) fn initialise(&mut self, variable: usize, value: Operand) -> Lowered<()> {
        let ty = self.instance.slots[self.instance.tree.variables[variable].slot].id;
        let value = match value {
            Operand::Unit => value,
            Operand::Element { .. } if is_element_reference(ty) => value,
            _ => Operand::Value(self.coerce(value, &self.instance.variable_type(variable)?)?),
        };
        self.state.0.insert(Name::Variable(variable), Some(value));
        Ok(())
    }

    fn shared(&self, view: Value) -> Expr<'a> {
        let is_shared = matches!(self.ir.ty(view), Type::View(_, Access::Shared));
        if is_shared { self.ir.value(view) } else { self.ir.value(view).share() }
    }

    /// `operand` as a value of the type that rustc gave it.
    pub(super) fn coerce(&self, operand: Operand, ty: &Type) -> Lowered<Value> {
        let value = match (operand, ty) {
            (Operand::Value(value), Type::View(_, Access::Shared)) if self.ir.ty(value).element().is_some() => {
                Some(self.shared(value).id())
            }
            (Operand::Value(value), _) => Some(value),
            _ => None,
        };
        Ok(value
            .filter(|&value| self.ir.ty(value) == *ty)
            .ok_or_else(|| self.refuse(format!("this conversion to {ty}"), "write the conversion out"))?)
    }

    /// Lowers an operand of an operator, which takes references to scalars too.
    pub(super) fn scalar(&mut self, node: Node) -> Lowered<Expr<'a>> {
        match self.expr(node)? {
            Operand::Value(value) if self.ir.scalar(value).is_some() => Ok(self.ir.value(value)),
            Operand::Element { view, index } => Ok(self.ir.value(view).load(index)),
            _ => Err(self.refuse("an operator on anything but scalars", "loop over the elements").into()),
        }
    }

    fn index(&mut self, node: Node) -> Lowered<Expr<'a>> {
        Ok(self.scalar(node)?.cast(Scalar::INDEX))
    }

    fn binary(&mut self, left: Node, operator: &str, right: Node) -> Lowered {
        let left = self.scalar(left)?;
        let decided = |lowerer: &mut Self| Ok(lowerer.ir.emit_literal(operator == "||").into());
        match operator {
            "&&" => self.branch(left.id(), |lowerer| lowerer.expr(right), decided),
            "||" => self.branch(left.id(), decided, |lowerer| lowerer.expr(right)),
            _ => {
                let right = self.scalar(right)?;
                Ok(self.operate(operator, left, right)?.into())
            }
        }
    }

    fn operate(&self, operator: &str, left: Expr<'a>, right: Expr<'a>) -> Lowered<Expr<'a>> {
        use ScalarOp::*;
        let operators = [
            ("+", Add),
            ("-", Sub),
            ("*", Mul),
            ("/", Div),
            ("%", Rem),
            ("&", And),
            ("|", Or),
            ("^", Xor),
            ("<<", Shl),
            (">>", Shr),
        ];
        let comparisons = [("==", Eq), ("!=", Ne), ("<", Lt), ("<=", Le), (">", Gt), (">=", Ge)];
        let result = operators
            .iter()
            .chain(&comparisons)
            .find(|known| known.0 == operator)
            .and_then(|known| emit(known.1, &[left, right]));
        Ok(result
            .ok_or_else(|| self.refuse(format!("`{operator}` on these operands"), "use it on scalars of one type"))?)
    }

    /// On scalars, the right side is evaluated before the place.
    fn assign(&mut self, target: Node, operator: Option<&str>, value: Node) -> Lowered {
        let value = match self.expr(value)? {
            // With a reference it is a call, which evaluates the place first. Only for a variable is that the same.
            Operand::Element { view, index } if operator.is_some() && self.variable(value).is_some() => {
                self.ir.value(view).load(index).into()
            }
            Operand::Element { .. } => {
                return Err(self.refuse("assigning with this reference", "put `*` before it").into());
            }
            value => value,
        };
        let combine = |lowerer: &Self, old: Expr<'a>| match (operator, value) {
            (Some(operator), Operand::Value(value)) => {
                lowerer.operate(operator, old, lowerer.ir.value(value)).map(Operand::from)
            }
            _ => Ok(value),
        };
        if let Some(variable) = self.variable(target) {
            let value = match operator {
                Some(_) => self.scalar(target).and_then(|old| combine(self, old))?,
                None => value,
            };
            let value = self.coerce(value, &self.instance.variable_type(variable)?)?;
            self.state.set(Name::Variable(variable), value);
            return Ok(Operand::Unit);
        }
        let place = match target.1 {
            Kind::Index(slice, index) => {
                Operand::Element { view: self.view(slice)?.id(), index: self.index(index)?.id() }
            }
            Kind::Deref(reference) => self.expr(reference)?,
            _ => Operand::Unit,
        };
        let Operand::Element { view, index } = place else {
            return Err(self
                .refuse("an assignment to this", "assign to a variable or to an element of a slice")
                .into());
        };
        let (view, whole) = (self.ir.value(view), self.ir.location());
        self.locate(target.0);
        let old = operator.map(|_| view.load(index));
        self.ir.set_location(whole.as_ref());
        let value = old.map_or(Ok(value), |old| combine(self, old))?;
        let value = self.coerce(value, self.ir.ty(view.id()).element().expect("the place is in a view"))?;
        self.locate(target.0);
        view.store(index, value);
        Ok(Operand::Unit)
    }
}
