//! The type of each expression. Numbers and indices take that of what they stand beside, and nothing else converts.

use overdub_ir::{Result, Scalar, ScalarOp};
use overdub_notation::{Kind, Reducer};

use super::Lowerer;

pub fn op_named(name: &str) -> ScalarOp {
    ScalarOp::ALL.iter().copied().find(|op| op.name() == name).expect("the notation names ops of the IR")
}

fn type_named(name: &str) -> Scalar {
    let name = name.replace("size", &usize::BITS.to_string());
    Scalar::ALL.iter().copied().find(|ty| ty.name() == name).expect("the notation names types of the IR")
}

impl Lowerer<'_> {
    /// The type that each expression has wherever it stands, if any.
    pub(super) fn own_types(&self) -> Result<Vec<Option<Scalar>>> {
        let mut types: Vec<Option<Scalar>> = Vec::new();
        for expr in &self.statement.exprs {
            let alike = if expr.is_comparison() { &expr.args } else { expr.args_of_its_type() };
            let mut typed = alike.iter().filter_map(|&arg| Some((self.text(arg), types[arg]?)));
            let first = typed.next();
            if let Some((one, ty)) = first
                && let Some((other, other_ty)) = typed.find(|other| other.1 != ty)
            {
                let error =
                    self.graph.mismatch(format!("`{one}` is of type `{ty}`, but `{other}` is of type `{other_ty}`"));
                return Err(error.with_help("convert one with `as`"));
            }
            types.push(match expr.kind {
                _ if expr.is_comparison() => Some(Scalar::Bool),
                Kind::Bool(_) => Some(Scalar::Bool),
                Kind::Element(operand) => Some(self.graph[self.array(operand)].ty),
                Kind::Cast(name) => Some(type_named(name)),
                Kind::Call(operand) => self.callee(operand).signature().results.first().and_then(|ty| ty.as_scalar()),
                Kind::Reduce(Reducer::ArgMin | Reducer::ArgMax) => Some(Scalar::INDEX),
                _ => first.map(|first| first.1),
            });
        }
        Ok(types)
    }

    /// Makes the integer arithmetic of subscripts `i64`, where a narrow or unsigned type would wrap to another element.
    fn widen_subscripts(&self, types: &mut [Option<Scalar>]) {
        let exprs = &self.statement.exprs;
        let on_the_right =
            exprs.iter().filter(|expr| matches!(expr.kind, Kind::Element(_))).flat_map(|expr| &expr.args);
        for &subscript in on_the_right.chain(self.statement.left.iter().map(|own| &own.expr)) {
            let (mut operations, mut pending) = (Vec::new(), vec![self.inside_boundary(subscript).0]);
            while let Some(id) = pending.pop() {
                if let Kind::Op("add" | "sub" | "mul" | "neg" | "div" | "rem" | "min" | "max" | "abs" | "select") =
                    exprs[id].kind
                    && types[id].is_some_and(Scalar::is_int)
                {
                    operations.push(id);
                    pending.extend(exprs[id].args_of_its_type());
                }
            }
            if operations.iter().any(|&id| matches!(exprs[id].kind, Kind::Op("add" | "sub" | "mul" | "neg"))) {
                operations.into_iter().for_each(|id| types[id] = Some(Scalar::I64));
            }
        }
    }

    /// Gives every expression a type, so that the statement's is `result`.
    pub(super) fn settle_types(&mut self, result: Scalar) -> Result<()> {
        let (statement, mut types) = (self.statement, self.own_types()?);
        let own = *types[statement.right].get_or_insert(result);
        if own != result {
            let (text, name) = (self.text(statement.right), &statement.name);
            let error = self.graph.mismatch(format!("`{text}` is of type `{own}`, but `{name}` holds `{result}`s"));
            return Err(error.with_help("convert it with `as`"));
        }
        self.widen_subscripts(&mut types);
        let needs_floats = |kind: &Kind| match kind {
            Kind::Op("powf" | "select") => false,
            Kind::Op(name) => op_named(name).result_type(&[Scalar::I64; 3][..op_named(name).arity()]).is_none(),
            _ => matches!(kind, Kind::Float(_) | Kind::Reduce(Reducer::Mean)),
        };
        let mut is_fractional: Vec<bool> = Vec::new();
        for expr in &statement.exprs {
            is_fractional
                .push(needs_floats(&expr.kind) || expr.args_of_its_type().iter().any(|&arg| is_fractional[arg]));
        }
        let unaided =
            |exprs: &[usize]| if exprs.iter().any(|&expr| is_fractional[expr]) { Scalar::F64 } else { Scalar::I64 };
        for (id, expr) in statement.exprs.iter().enumerate().rev() {
            let ty = *types[id].get_or_insert(unaided(&[id]));
            let compared = expr.args.iter().find_map(|&arg| types[arg]).unwrap_or(unaided(&expr.args));
            for (place, &arg) in expr.args.iter().enumerate() {
                types[arg] = types[arg].or(match expr.kind {
                    _ if expr.is_comparison() => Some(compared),
                    Kind::Call(operand) => self.callee(operand).signature().params[place].as_scalar(),
                    _ => expr.args_of_its_type().contains(&arg).then_some(ty),
                });
            }
        }
        self.types = types.into_iter().flatten().collect();
        Ok(())
    }
}
