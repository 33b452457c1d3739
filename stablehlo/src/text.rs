//! Appends operations to the text of one function, in MLIR's generic syntax.

use std::cell::{Cell, RefCell};
use std::fmt::Write;

use overdub_arrays::Shape;
use overdub_arrays::block::ArrayType;
use overdub_ir::{Error, ErrorKind, Literal, Location, Scalar};

#[derive(Default)]
pub struct Hlo {
    text: RefCell<String>,
    depth: Cell<usize>,
    /// The type of each value, and its only element if that is a known constant.
    values: RefCell<Vec<(ArrayType, Option<Literal>)>>,
    /// The message of each check.
    pub checks: RefCell<Vec<String>>,
    /// The value that says which check has failed so far.
    failure: Cell<Option<usize>>,
    /// The value that says for which elements the code that follows really runs.
    mask: Cell<Option<usize>>,
    /// Where that code was written.
    pub location: RefCell<Option<Location>>,
}

/// Tensors of different ranks combine as if the lower were repeated along new last axes.
#[derive(Clone, Copy)]
pub struct Tensor<'h> {
    pub hlo: &'h Hlo,
    id: usize,
}

/// A point to go back to.
pub struct Mark {
    text: usize,
    checks: usize,
    failure: Option<usize>,
    mask: Option<usize>,
}

pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// An attribute that is a list of integers.
pub fn numbers(name: &str, items: impl IntoIterator<Item = usize>) -> String {
    let items = list(items);
    format!("{name} = array<i64{}{items}>", if items.is_empty() { "" } else { ": " })
}

pub fn type_text(ArrayType { ty, shape }: &ArrayType) -> String {
    let element = match ty {
        Scalar::Bool => "i1".into(),
        _ if ty.is_float() || ty.is_signed() => ty.name().into(),
        _ => format!("ui{}", ty.bits()),
    };
    format!("tensor<{}{element}>", shape.iter().map(|len| format!("{len}x")).collect::<String>())
}

fn literal_text(literal: Literal) -> String {
    match literal.as_float() {
        Some(float) if float.is_finite() => {
            let text = format!("{float:e}");
            if text.contains('.') { text } else { text.replace('e', ".0e") }
        }
        Some(_) => format!("{:#X}", literal.bits()),
        None => literal.to_string(),
    }
}

impl Hlo {
    pub fn refuse(&self, message: impl Into<String>, help: &str) -> Error {
        Error::new(ErrorKind::Unsupported, message).at(&*self.location.borrow()).with_help(help)
    }

    /// A new value, which something else defines.
    pub fn declare(&self, ty: ArrayType) -> Tensor<'_> {
        let mut values = self.values.borrow_mut();
        values.push((ty, None));
        Tensor { hlo: self, id: values.len() - 1 }
    }

    fn line(&self, line: &str) {
        writeln!(self.text.borrow_mut(), "{}{line}", "  ".repeat(2 + self.depth.get()))
            .expect("a string takes any text");
    }

    pub fn take_text(&self) -> String {
        self.text.take()
    }

    pub fn push(
        &self,
        name: &str,
        operands: &[Tensor<'_>],
        regions: &[String],
        attributes: &str,
        results: Vec<ArrayType>,
    ) -> Vec<Tensor<'_>> {
        let results: Vec<Tensor<'_>> = results.into_iter().map(|ty| self.declare(ty)).collect();
        let names = |tensors: &[Tensor<'_>]| list(tensors.iter().map(|tensor| tensor.name()));
        let types = |tensors: &[Tensor<'_>]| list(tensors.iter().map(|tensor| type_text(&tensor.array_type())));
        let unless_empty = |open: &str, text: &str, close: &str| {
            if text.is_empty() { String::new() } else { format!("{open}{text}{close}") }
        };
        self.line(&format!(
            "{}\"stablehlo.{name}\"({}){}{} : ({}) -> ({})",
            unless_empty("", &names(&results), " = "),
            names(operands),
            unless_empty(" (", &regions.join(", "), ")"),
            unless_empty(" {", attributes, "}"),
            types(operands),
            types(&results)
        ));
        results
    }

    pub fn op(&self, name: &str, operands: &[Tensor<'_>], attributes: &str, ty: Scalar, shape: &[usize]) -> Tensor<'_> {
        self.push(name, operands, &[], attributes, vec![ArrayType::new(ty, shape)])[0]
    }

    /// The text of a region, whose results `body` makes from its parameters.
    pub fn region<'h, E>(
        &'h self,
        params: Vec<ArrayType>,
        body: impl FnOnce(&[Tensor<'h>]) -> Result<Vec<Tensor<'h>>, E>,
    ) -> Result<String, E> {
        let (outer, params) =
            (self.text.replace("{\n".into()), params.into_iter().map(|ty| self.declare(ty)).collect::<Vec<_>>());
        if !params.is_empty() {
            let params = params.iter().map(|param| format!("{}: {}", param.name(), type_text(&param.array_type())));
            self.line(&format!("^bb0({}):", list(params)));
        }
        self.depth.update(|depth| depth + 1);
        let outcome = body(&params).map(|results| self.push("return", &results, &[], "", Vec::new()));
        self.depth.update(|depth| depth - 1);
        self.line("}");
        let text = self.text.replace(outer);
        outcome.map(|_| text.trim_end().into())
    }

    pub fn splat(&self, literal: Literal, shape: &[usize]) -> Tensor<'_> {
        let ty = ArrayType::new(literal.ty(), shape);
        let value = if shape.contains(&0) { String::new() } else { literal_text(literal) };
        let tensor = self.op("constant", &[], &format!("value = dense<{value}> : {}", type_text(&ty)), ty.ty, shape);
        self.values.borrow_mut()[tensor.id].1 = Some(literal);
        tensor
    }

    pub fn constant(&self, literal: impl Into<Literal>) -> Tensor<'_> {
        self.splat(literal.into(), &[])
    }

    pub fn zeros(&self, ty: Scalar, shape: &[usize]) -> Tensor<'_> {
        self.splat(Literal::from_bits(ty, 0), shape)
    }

    /// A constant of one axis.
    pub fn data(&self, ty: Scalar, elements: &[Literal]) -> Tensor<'_> {
        let (shape, value) = ([elements.len()], list(elements.iter().map(|&element| literal_text(element))));
        if elements.is_empty() {
            return self.zeros(ty, &shape);
        }
        self.op(
            "constant",
            &[],
            &format!("value = dense<[{value}]> : {}", type_text(&ArrayType::new(ty, &shape))),
            ty,
            &shape,
        )
    }

    pub fn mask(&self) -> Option<Tensor<'_>> {
        self.mask.get().map(|id| Tensor { hlo: self, id })
    }

    pub fn set_mask(&self, mask: Option<Tensor<'_>>) {
        self.mask.set(mask.map(|mask| mask.id));
    }

    /// Where `condition` holds and the code really runs.
    pub fn masked<'h>(&'h self, condition: Tensor<'h>) -> Tensor<'h> {
        self.mask().map_or(condition, |mask| mask & condition)
    }

    pub fn failure(&self) -> Tensor<'_> {
        self.failure.get().map_or_else(|| self.constant(0), |id| Tensor { hlo: self, id })
    }

    /// Fails with `message` if any element of `is_bad` that really runs is true.
    pub fn check(&self, is_bad: Tensor<'_>, message: impl ToString) {
        if is_bad.literal() == Some(false.into()) {
            return;
        }
        let place = self.location.borrow().as_ref().map_or(String::new(), |location| format!(", at {location}"));
        self.checks.borrow_mut().push(message.to_string() + &place);
        let (number, before) = (self.checks.borrow().len() as i32, self.failure());
        let is_first = self.masked(Tensor { hlo: self, ..is_bad }).any() & before.eq(0);
        self.failure.set(Some(is_first.select(self.constant(number), before).id));
    }

    pub fn mark(&self) -> Mark {
        Mark {
            text: self.text.borrow().len(),
            checks: self.checks.borrow().len(),
            failure: self.failure.get(),
            mask: self.mask.get(),
        }
    }

    pub fn rewind(&self, mark: &Mark) {
        self.text.borrow_mut().truncate(mark.text);
        self.checks.borrow_mut().truncate(mark.checks);
        self.failure.set(mark.failure);
        self.mask.set(mark.mask);
    }

    /// Runs `body` for as long as it asks, if it `starts` at all. It gives whether to go on, and the next state.
    pub fn repeat<'h, E>(
        &'h self,
        starts: Tensor<'h>,
        state: &[Tensor<'h>],
        body: impl FnOnce(&[Tensor<'h>]) -> Result<(Tensor<'h>, Vec<Tensor<'h>>), E>,
    ) -> Result<Vec<Tensor<'h>>, E> {
        let operands = [&[starts, self.failure()], state].concat();
        let types = || operands.iter().map(|operand| operand.array_type()).collect();
        let test = self.region(types(), |own| Ok(vec![own[0] & own[1].eq(0)]))?;
        let body = self.region(types(), |own| {
            self.failure.set(Some(own[1].id));
            body(&own[2..]).map(|(goes_on, next)| [vec![goes_on, self.failure()], next].concat())
        })?;
        let results = self.push("while", &operands, &[test, body], "", types());
        self.failure.set(Some(results[1].id));
        Ok(results[2..].to_vec())
    }

    /// Runs `arm(0)` if `test` holds, and else `arm(1)`.
    pub fn branch<'h, E>(
        &'h self,
        test: Tensor<'h>,
        mut arm: impl FnMut(usize) -> Result<Vec<Tensor<'h>>, E>,
    ) -> Result<Vec<Tensor<'h>>, E> {
        let (before, mut types) = (self.failure.get(), Vec::new());
        let mut region = |place| {
            self.region(Vec::new(), |_| {
                self.failure.set(before);
                let mut results = arm(place)?;
                results.push(self.failure());
                types = results.iter().map(|result| result.array_type()).collect();
                Ok(results)
            })
        };
        let regions = [region(0)?, region(1)?];
        let mut results = self.push("if", &[test], &regions, "", types);
        self.failure.set(results.pop().map(|failure| failure.id));
        Ok(results)
    }
}

impl Tensor<'_> {
    pub fn name(self) -> String {
        format!("%{}", self.id)
    }

    pub fn array_type(self) -> ArrayType {
        self.hlo.values.borrow()[self.id].0.clone()
    }

    pub fn ty(self) -> Scalar {
        self.array_type().ty
    }

    pub fn shape(self) -> Shape {
        self.array_type().shape
    }

    /// What every element is, if that is known.
    pub fn literal(self) -> Option<Literal> {
        self.hlo.values.borrow()[self.id].1
    }
}
