//! Loops and the jumps out of them. A `for` that never leaves early is a counted `For`, and all else is a `Loop`.

use overdub_ir::{Expr, Op, Scalar, Type, Value};

use super::flow::Name;
use super::{Lowered, Lowerer, Operand, Stop};
use crate::reflect::std_functions::wrapping;
use crate::reflect::syntax::{Head, Kind, Loop, Node, Source};

/// What a `for` goes through.
#[derive(Clone, Copy)]
struct Counter {
    start: Value,
    end: Value,
    item: Item,
}

/// How a pass gets its item from the counter.
#[derive(Clone, Copy)]
enum Item {
    Counter,
    Shifted(Value),
    Narrowed(Scalar),
    Element(Value),
}

impl<'a> Lowerer<'a, '_> {
    pub(super) fn any_loop(&mut self, tree: &'static Loop) -> Lowered {
        let location = self.ir.location();
        let counter = match &tree.head {
            Head::For { source, .. } => Some(self.counter(source)?),
            _ => None,
        };
        self.ir.set_location(location.as_ref());
        let (ir, depth) = (self.ir, self.loop_depth);
        let names = self.carried_names(tree)?;
        let values = |lowerer: &Self| {
            names.iter().map(|&name| lowerer.state.value(name).expect("carried names have values")).collect::<Vec<_>>()
        };
        let initial: Vec<Value> = counter.iter().map(|counter| counter.start).chain(values(self)).collect();
        let before = self.state.clone();

        let params = ir.begin_region(initial.iter().map(|&value| ir.ty(value)));
        names
            .iter()
            .zip(&params[initial.len() - names.len()..])
            .for_each(|(&name, &param)| self.state.set(name, param));
        let counted = counter.filter(|_| !tree.has_break && !tree.has_escape);
        let next_index =
            counter.filter(|_| counted.is_none()).map(|_| wrapping(self.ir, || ir.value(params[0]) + 1).id());
        self.set_flag(Name::GoesOn(depth), true);
        self.loop_depth += 1;
        self.region_body(|lowerer| lowerer.pass(tree, counter.map(|counter| (counter, params[0])), counted.is_some()))?;
        self.loop_depth -= 1;
        let goes_on = self.state.value(Name::GoesOn(depth)).filter(|_| counted.is_none());
        let body = ir.end_region(goes_on.into_iter().chain(next_index).chain(values(self)));

        ir.set_location(location.as_ref());
        let results = ir.push(match counted {
            Some(Counter { start, end, .. }) => Op::For { start, end, carried: initial[1..].into(), body },
            None => Op::Loop { carried: initial.into(), body },
        });
        self.state = before;
        names
            .iter()
            .zip(&results[results.len() - names.len()..])
            .for_each(|(&name, &result)| self.state.set(name, result));
        let escaped = self.state.value(Name::Escaped(depth));
        self.state.0.remove(&Name::Escaped(depth));
        if matches!(tree.head, Head::Forever) && !tree.has_break {
            return Err(Stop::Jumped);
        }
        escaped.map_or(Ok(()), |escaped| self.guard(escaped, true, |_| {}))?;
        Ok(Operand::Unit)
    }

    /// The names that the loop may change, each given a value to start from.
    fn carried_names(&mut self, tree: &Loop) -> Lowered<Vec<Name>> {
        let mut names = Vec::new();
        for &variable in tree.assigned {
            let name = Name::Variable(variable);
            if self.state.get(name).is_none() {
                self.state.set(name, self.placeholder(self.instance.variable_type(variable)?));
            }
            // A reference to an element can't be assigned, so it is here only for sharing its spelling with one that
            // can.
            names.extend(self.state.value(name).map(|_| name));
        }
        if tree.has_escape {
            self.set_flag(Name::Escaped(self.loop_depth), false);
            if let Some(ty) = self.instance.result_type()? {
                self.state.set(Name::Returned, self.placeholder(ty));
                names.push(Name::Returned);
            }
            names.extend(self.state.0.keys().filter(|name| matches!(name, Name::GoesOn(_) | Name::Escaped(_))));
        }
        Ok(names)
    }

    /// One pass of the loop, with its test.
    fn pass(&mut self, tree: &Loop, counter: Option<(Counter, Value)>, is_counted: bool) -> Lowered<()> {
        let goes_on = Name::GoesOn(self.loop_depth - 1);
        let test = match (&tree.head, counter) {
            (Head::While(condition), _) => Some(self.scalar(condition)?),
            (_, Some((counter, index))) if !is_counted => Some(self.ir.value(index).lt(counter.end)),
            _ => None,
        };
        if let Some(test) = test {
            self.guard(test.id(), false, |lowerer| lowerer.set_flag(goes_on, false))?;
        }
        if let (&Head::For { variable: Some(variable), copies, .. }, Some((counter, index))) = (&tree.head, counter) {
            let index = self.ir.value(index);
            let item = match counter.item {
                Item::Counter => Operand::Value(index.id()),
                Item::Shifted(shift) => Operand::Value(wrapping(self.ir, || index + shift).id()),
                Item::Narrowed(ty) => Operand::Value(index.cast(ty).id()),
                Item::Element(view) if copies => Operand::Value(self.ir.value(view).load(index).id()),
                Item::Element(view) => Operand::Element { view, index: index.id() },
            };
            self.initialise(variable, item)?;
        }
        self.expr(tree.body).map(drop)
    }

    fn counter(&mut self, source: &Source) -> Lowered<Counter> {
        let (start, end, is_inclusive) = match *source {
            Source::Range(Some(start), Some(end), is_inclusive) => {
                (self.scalar(start)?, self.scalar(end)?, is_inclusive)
            }
            Source::Range(..) => unreachable!("the macro refuses open ranges"),
            Source::Elements(elements) => return self.elements(elements),
        };
        let ty = start
            .scalar()
            .filter(|ty| ty.is_int())
            .ok_or_else(|| self.refuse("a range of this type", "count with an integer"))?;
        let (start, end, item) = wrapping(self.ir, || match (is_inclusive, ty.bits()) {
            (false, _) => (start, end, Item::Counter),
            // There is no integer past the greatest, so a range that ends there counts from one lower. The range of all
            // 2^64 integers can't, and would miss a last pass that no machine reaches.
            (true, 64) => {
                let (min, max) = ty.int_range();
                let shift = (end.eq(max) & start.ne(min)).cast(ty);
                (start - shift, end + end.ne(max).cast(ty), Item::Shifted(shift.id()))
            }
            (true, _) => (start.cast(Scalar::I64), end.cast(Scalar::I64) + 1, Item::Narrowed(ty)),
        });
        Ok(Counter { start: start.id(), end: end.id(), item })
    }

    fn elements(&mut self, source: Node) -> Lowered<Counter> {
        self.locate(source.0);
        let view = match source.1 {
            Kind::Method(receiver, name @ ("iter" | "iter_mut"), [], decoy) => {
                let view = self.view(receiver)?;
                self.check_slice_method(receiver, view, name, decoy)?;
                view
            }
            Kind::Method(_, name, ..) => {
                return Err(self
                    .refuse(
                        format!("the iterator `{name}`"),
                        "loop over a range, or over a slice with `iter` or `iter_mut`",
                    )
                    .into());
            }
            _ => self.view(source)?,
        };
        Ok(Counter { start: self.ir.emit_literal(0_u64).id(), end: view.length().id(), item: Item::Element(view.id()) })
    }

    /// Leaves the loops at `first_escaped` and deeper, on the way to somewhere outside them.
    pub(super) fn jump(&mut self, first_escaped: usize) -> Lowered {
        for depth in first_escaped..self.loop_depth {
            self.set_flag(Name::GoesOn(depth), false);
            self.set_flag(Name::Escaped(depth), true);
        }
        Err(Stop::Jumped)
    }

    /// Lowers an expression that must give a slice.
    pub(super) fn view(&mut self, node: Node) -> Lowered<Expr<'a>> {
        match self.expr(node)? {
            Operand::Value(value) if matches!(self.ir.ty(value), Type::View(..)) => Ok(self.ir.value(value)),
            _ => Err(self.refuse("this", "use a slice here").into()),
        }
    }
}
