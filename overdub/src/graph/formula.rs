//! The operator of a node that is written as terms. Its constants are attributes, so the calls of a rule share it.

use overdub_ir::{Literal, Op, Overflow, Result, Scalar, ScalarOp};
use smallvec::SmallVec;

use super::closure::wrong_form;
use super::lower::{Lowered, Lowering};
use super::operator::Body;
use super::types::{Form, Type};
use super::{Operator, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Arithmetic {
    Op(ScalarOp),
    Cast(Scalar),
}

/// Operands count the parameters, and then the steps. The last of those is the result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Formula {
    pub params: Vec<Type>,
    pub steps: Vec<(Arithmetic, SmallVec<[u32; 3]>)>,
    pub result: Type,
}

impl Formula {
    pub fn operator(&self) -> Operator {
        Operator::from_body("formula", self.params.clone(), self.result.clone(), self.clone())
    }

    /// Works through the steps on any kind of value.
    fn fold<T: Clone>(
        &self,
        arguments: SmallVec<[T; 16]>,
        mut step: impl FnMut(Arithmetic, &[T]) -> Result<T>,
    ) -> Result<T> {
        let mut values = arguments;
        for (arithmetic, operands) in &self.steps {
            let operands: SmallVec<[T; 3]> = operands.iter().map(|&place| values[place as usize].clone()).collect();
            values.push(step(*arithmetic, &operands)?);
        }
        Ok(values.pop().expect("a formula has a parameter"))
    }
}

impl Body for Formula {
    fn run(&self, arguments: &[&Value], _: &mut Option<Value>) -> Result<Value> {
        if !self.result.is_scalar() {
            return arguments[0].literal().is_none().then(|| arguments[0].clone()).ok_or_else(wrong_form);
        }
        let arguments = arguments.iter().map(|argument| argument.literal()).collect::<Option<_>>();
        let result =
            self.fold(arguments.ok_or_else(wrong_form)?, |arithmetic, operands: &[Literal]| match arithmetic {
                Arithmetic::Op(op) => Ok(op.evaluate(operands, Overflow::Fail).expect("terms are typed")?),
                Arithmetic::Cast(to) => Ok(operands[0].cast(to)),
            });
        result.map(Value::from_literal)
    }

    fn form(&self, arguments: &[Type]) -> Result<Option<Form>> {
        Ok(self.steps.is_empty().then(|| arguments[0].form.clone()))
    }

    fn emit(&self, to: &mut Lowering, arguments: &[Lowered], result: &Type) -> Result<Option<Lowered>> {
        let overflow = to.ir.set_overflow(Overflow::Fail);
        let value = self.fold(arguments.iter().map(|argument| argument.value).collect(), |arithmetic, operands| {
            let op = match arithmetic {
                Arithmetic::Op(op) => op.with(operands).expect("terms are typed"),
                Arithmetic::Cast(ty) => Op::Cast(operands[0], ty),
            };
            Ok(to.ir.emit(op).id())
        });
        to.ir.set_overflow(overflow);
        Ok(Some(Lowered { value: value?, ty: result.clone(), buffer: None }))
    }

    fn formula(&self, arguments: &[String]) -> Option<String> {
        let atoms = arguments.iter().map(|text| (text.clone(), if text.starts_with('-') { UNARY } else { ATOM }));
        self.fold(atoms.collect(), |arithmetic, operands| Ok(written(arithmetic, operands))).ok().map(|(text, _)| text)
    }
}

const UNARY: u8 = 4;
const ATOM: u8 = 5;
/// A term that is used twice is written twice, so the text could otherwise grow exponentially.
const LONGEST_TEXT: usize = 400;

/// The text of a step, and how tightly it binds.
fn written(arithmetic: Arithmetic, operands: &[(String, u8)]) -> (String, u8) {
    let operand = |place: usize, least: u8| match &operands[place] {
        (text, binding) if *binding < least => format!("({text})"),
        (text, _) => text.clone(),
    };
    let infix = |sign, binding| (format!("{} {sign} {}", operand(0, binding), operand(1, binding + 1)), binding);
    let (mut text, binding) = match arithmetic {
        Arithmetic::Op(ScalarOp::Eq) => infix("==", 0),
        Arithmetic::Op(ScalarOp::Ne) => infix("!=", 0),
        Arithmetic::Op(ScalarOp::Lt) => infix("<", 0),
        Arithmetic::Op(ScalarOp::Le) => infix("<=", 0),
        Arithmetic::Op(ScalarOp::Gt) => infix(">", 0),
        Arithmetic::Op(ScalarOp::Ge) => infix(">=", 0),
        Arithmetic::Op(ScalarOp::Add) => infix("+", 1),
        Arithmetic::Op(ScalarOp::Sub) => infix("-", 1),
        Arithmetic::Op(ScalarOp::Mul) => infix("*", 2),
        Arithmetic::Op(ScalarOp::Div) => infix("/", 2),
        Arithmetic::Op(ScalarOp::Rem) => infix("%", 2),
        Arithmetic::Cast(ty) => (format!("{} as {ty}", operand(0, 3)), 3),
        Arithmetic::Op(ScalarOp::Neg) => (format!("-{}", operand(0, ATOM)), UNARY),
        Arithmetic::Op(op) => {
            let operands: Vec<&str> = operands.iter().map(|(text, _)| &**text).collect();
            (format!("{}({})", op.name(), operands.join(", ")), ATOM)
        }
    };
    if text.len() > LONGEST_TEXT {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT - '…'.len_utf8()));
        text.push('…');
    }
    (text, binding)
}
