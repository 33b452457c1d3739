//! Index notation that is parsed at run time.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::sync::Arc;

use overdub_ir::{Error, ErrorKind, Location, Primitive, Result, Scalar, Source};
use overdub_notation::{Mistake, Mode, Role, Statement};
use smallvec::SmallVec;

use super::{Evaluation, Integer, Lazy, Operand, Target};
use crate::array::engine::element_type;
use crate::array::engine::node::{Applied, ByAddress, Input, Operation, Other, Others};
use crate::reflect::registry::Callee;
use crate::{Func, Program};

/// A statement of index notation, parsed from text. It means what it does in [`tensor!`](crate::tensor), and is cheap to
/// clone. Keep it to run it again: plans are cached for each one that is parsed.
///
/// ```
/// # use overdub::{array::Notation, prelude::*};
/// let (a, x) = (Array::from([[1, 2], [3, 4]]), vec![10, 100]);
/// let product: Notation = "y[i] := a[i, j] * x[j]".parse()?;
/// let y = product.bind().array("a", &a).array("x", &x).lazy::<i32>()?;
/// assert_eq!((y + 1).eval()?, [211, 431]);
/// # Ok::<(), overdub::Error>(())
/// ```
#[derive(Clone)]
pub struct Notation(Arc<Statement>);

impl FromStr for Notation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Notation> {
        let error = |Mistake { message, help, span }| {
            let (before, count) = (&text[..span.start], |text: &str| text.chars().count() as u32);
            let (line, column) = (before.matches('\n').count() as u32, before.rsplit('\n').next().map_or(0, count));
            let location = Location::new(&Source::new("<notation>", 1, text), line + 1, column + 1, count(&text[span]));
            help.into_iter().fold(Error::new(ErrorKind::Parse, message).at(&location), Error::with_help)
        };
        Statement::parse(text).map(|statement| Notation(Arc::new(statement))).map_err(error)
    }
}

impl fmt::Display for Notation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl fmt::Debug for Notation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Notation({self})")
    }
}

impl Notation {
    /// The name of the array that a `=` or `+=` writes into. A `:=` has none.
    pub fn target(&self) -> Option<&str> {
        self.0.target.map(|_| self.0.name.as_str())
    }

    /// The names that [`Bindings::size`] is for.
    pub fn sizes(&self) -> impl Iterator<Item = &str> {
        self.0.operands.iter().filter(|operand| operand.role == Role::Size).map(|operand| operand.name.as_str())
    }

    /// Starts to say what its names stand for.
    pub fn bind<'a>(&self) -> Bindings<'a> {
        Bindings {
            statement: self.0.clone(),
            bound: self.0.operands.iter().map(|_| None).collect(),
            fault: None,
            borrow: PhantomData,
        }
    }
}

#[derive(Clone)]
enum Bound {
    Array(Input),
    Other(Other),
}

/// A [`Notation`] with what its names stand for. A name that is wrong or missing is reported at the end.
#[derive(Clone)]
#[must_use]
pub struct Bindings<'a> {
    statement: Arc<Statement>,
    bound: SmallVec<[Option<Bound>; 8]>,
    fault: Option<String>,
    borrow: PhantomData<&'a ()>,
}

impl fmt::Debug for Bindings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bindings").field("statement", &self.statement.text).finish_non_exhaustive()
    }
}

fn kind_of(role: Role) -> &'static str {
    match role {
        Role::Array(_) => "an array or scalar",
        Role::Size => "a size",
        Role::Function(_) => "a function",
    }
}

impl<'a> Bindings<'a> {
    fn with(mut self, name: &str, role: Role, bound: Bound) -> Self {
        let statement = &self.statement;
        let fault = match statement.operands.iter().position(|operand| operand.name == name) {
            None => format!("`{}` doesn't read anything called `{name}`", statement.text),
            Some(place) if statement.target == Some(place) => {
                format!("`{name}` is written, so it is given to `assign`")
            }
            Some(place) if kind_of(statement.operands[place].role) != kind_of(role) => {
                format!("`{name}` is {}, but is bound as {}", kind_of(statement.operands[place].role), kind_of(role))
            }
            Some(place) if self.bound[place].replace(bound).is_some() => format!("`{name}` is bound twice"),
            Some(_) => return self,
        };
        self.fault.get_or_insert(fault);
        self
    }

    /// Binds an array or a scalar.
    pub fn array<T>(self, name: &str, array: impl Operand<'a, T>) -> Self {
        self.with(name, Role::Array(0), Bound::Array(array.into_lazy().input))
    }

    /// Binds an integer that is written `$name`, or is in a range.
    pub fn size(self, name: &str, size: impl Integer) -> Self {
        let size = overdub_ir::Literal::from(size).as_int().expect("it is an integer");
        self.with(name, Role::Size, Bound::Other(Other::Size(size)))
    }

    /// Binds an annotated function of scalars.
    pub fn function<F: Func<S>, S>(self, name: &str, function: F) -> Self {
        self.with(name, Role::Function(0), Bound::Other(Other::Function(Applied::Function(Callee::of(&function)))))
    }

    /// Binds a function to a program, which may have been through passes.
    pub fn program<S>(self, name: &str, program: &Program<S>) -> Self {
        self.with(
            name,
            Role::Function(0),
            Bound::Other(Other::Function(Applied::Module(ByAddress(program.module.clone())))),
        )
    }

    /// The arrays and the other operands, with `target` for the array on the left.
    #[track_caller]
    fn finish(self, target: Option<Input>) -> Result<(Arc<Statement>, SmallVec<[Input; 8]>, Others)> {
        let (statement, caller) = (self.statement, std::panic::Location::caller());
        let refuse = |message: String| Err(Error::new(ErrorKind::Mismatch, message).at(&Location::from(caller)));
        match (self.fault, statement.mode, &target) {
            (Some(fault), ..) => return refuse(fault),
            (_, Mode::Define, Some(_)) => {
                return refuse(format!("`{}` defines a new array, which `lazy` gives", statement.text));
            }
            (_, Mode::Assign | Mode::Add, None) => {
                return refuse(format!("`{}` writes into an array, which `assign` takes", statement.text));
            }
            _ => {}
        }
        let (mut arrays, mut others) = (SmallVec::new(), Others::new());
        for (place, bound) in self.bound.into_iter().enumerate() {
            match bound {
                Some(Bound::Array(input)) => arrays.push(input),
                Some(Bound::Other(other)) => others.push(other),
                None if statement.target == Some(place) => arrays.extend(target.clone()),
                None => {
                    let operand = &statement.operands[place];
                    return refuse(format!("`{}` is {} that is not bound", operand.name, kind_of(operand.role)));
                }
            }
        }
        Ok((statement, arrays, others))
    }

    /// The type of the elements that a `:=` defines, unless they are made only of numbers and indices, which suit any type.
    #[track_caller]
    pub fn element_type(&self) -> Result<Option<Scalar>> {
        let (statement, arrays, others) = self.clone().finish(None)?;
        element_type(&statement, &arrays, &others)
    }

    /// The array that a `:=` defines. Its shapes and types are checked when it is evaluated.
    ///
    /// # Errors
    /// A name is wrong or missing.
    #[track_caller]
    pub fn lazy<T: Primitive>(self) -> Result<Lazy<'a, T>> {
        let (statement, arrays, others) = self.finish(None)?;
        Ok(Lazy::call(Operation::Notation(ByAddress(statement), others, T::TYPE), arrays))
    }

    /// The evaluation of a `=` or `+=`, with `target` as the array on its left.
    ///
    /// # Errors
    /// A name is wrong or missing.
    #[track_caller]
    pub fn assign<T: Primitive>(self, target: impl Target<'a, T>) -> Result<Evaluation<'a, ()>> {
        let (number, old) = super::target::new_update();
        let (statement, arrays, others) = self.finish(Some(old))?;
        let value = Input::node(Operation::Notation(ByAddress(statement), others, T::TYPE), arrays);
        Ok(Evaluation::update(target.into_view().input, number, value))
    }
}
