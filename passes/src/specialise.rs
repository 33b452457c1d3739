use overdub_ir::{
    Access, Array, Builder, Copier, Data, Error, ErrorKind, FunctionId, Literal, Module, Op, Pass, Result, Type,
    Values, Verbatim,
};

use crate::fold::{Unrolling, fold};
use crate::{Inline, Param};

/// Fixes the values of some arguments, and computes all that follows from them.
///
/// The fixed parameters leave the signature. Branches that they decide go, and loops and recursion that they bound are
/// written out, up to 256 passes and 64 calls deep.
#[derive(Clone, Debug, Default)]
pub struct Specialise {
    fixed: Vec<(Param, Op, Type)>,
}

impl Specialise {
    /// The pass that fixes nothing yet.
    pub fn new() -> Specialise {
        Specialise::default()
    }

    /// Fixes a scalar parameter, chosen by its place or its name.
    #[must_use]
    pub fn value(mut self, param: impl Into<Param>, value: impl Into<Literal>) -> Specialise {
        let literal = value.into();
        self.fixed.push((param.into(), Op::Const(literal), literal.ty().into()));
        self
    }

    /// Fixes a `&[T]` parameter, chosen by its place or its name.
    #[must_use]
    pub fn slice(mut self, param: impl Into<Param>, elements: impl Into<Array>) -> Specialise {
        let data = Data::from(elements.into());
        let ty = Type::view(data.element().clone(), Access::Shared);
        self.fixed.push((param.into(), Op::Data(data), ty));
        self
    }
}

impl Pass for Specialise {
    fn name(&self) -> &str {
        "specialise"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let entry = module.entry();
        let types = &entry.signature().params;
        let mut constants: Vec<Option<&Op>> = vec![None; types.len()];
        for (param, op, ty) in &self.fixed {
            let refuse = |reason: String| {
                Err(Error::new(ErrorKind::Mismatch, format!("{param} of `{}` {reason}", entry.name())))
            };
            let [place] = param.places(entry)?[..] else {
                return refuse("is made of several values".into())
                    .map_err(|error: Error| error.with_help("fix each by its place"));
            };
            if types[place] != *ty {
                return refuse(format!("has the type {}, but the value given is a {ty}", types[place]));
            }
            if constants[place].replace(op).is_some() {
                return refuse("is fixed twice".into());
            }
        }
        let open = types.iter().zip(&constants).filter(|(_, constant)| constant.is_none());
        let ir = Builder::new(entry.name(), open.map(|(ty, _)| ty.clone()));
        let mut params = ir.params().into_iter();
        let arguments: Values = constants
            .iter()
            .flat_map(|constant| constant.map(|op| ir.emit(op.clone()).id()).or_else(|| params.next()))
            .collect();
        // The old entry stays for the calls that recursion makes.
        let results = Copier::new(entry, &ir).splice(entry.body(), &arguments, &mut Verbatim);
        let mut module = module.clone();
        let fixed = module.add(ir.finish(results));
        let module = Inline.run(&module.rooted_at(fixed.id()))?;
        let module = fold(&module, |id| if id == FunctionId::ENTRY { Unrolling::THOROUGH } else { Unrolling::NONE });
        // A small table that the constants filled in becomes values, which may decide more.
        crate::run_all(&module, &[&crate::CommonSubexpressions, &crate::RemoveBuffers, &crate::Unroll])
    }
}
