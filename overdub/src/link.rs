//! Putting a program in the place of a host call.

use overdub_ir::{Copier, Error, ErrorKind, Inst, Module, Op, Result};

use crate::reflect::registry::Callee;
use crate::{Func, Program, Signature};

impl<S: Signature> Program<S> {
    /// The program with `body` in the place of each host call of `function`.
    ///
    /// It is how an annotated function can call a derivative, and then be differentiated itself.
    ///
    /// # Errors
    /// There is no such call, or `function` takes a `&mut` or owns a `Vec`.
    pub fn link<F: Func<T>, T: Signature>(&self, function: F, body: &Program<T>) -> Result<Self> {
        let (name, mut module) = (Callee::of(&function).name, Module::clone(&self.module));
        let callee = module.import(&body.module);
        let refuse = |what: String, help| {
            Error::new(ErrorKind::Mismatch, format!("`{}` {what}", self.module.entry().name())).with_help(help)
        };
        let calls: Vec<_> = self.module.host_calls().into_iter().filter(|call| call.name() == name).collect();
        if calls.is_empty() {
            return Err(refuse(
                format!("has no host call of `{name}`"),
                "link a function that is not annotated, or has `no_ir`",
            ));
        }
        if let Some(call) = calls.iter().find(|call| call.host().signature() != callee.signature()) {
            let what = format!("calls `{name}` as {}, not as {}", call.host().signature(), callee.signature());
            return Err(refuse(what, "link a function that takes scalars and `&` slices").at(call.location()));
        }
        let mut redirect = |copier: &Copier<'_>, inst: Inst| match copier.op(inst) {
            Op::Call(overdub_ir::Callee::Host(host), arguments) if host.name() == name => {
                Some(copier.builder().call(callee.clone(), arguments))
            }
            _ => None,
        };
        for (id, function) in self.module.functions() {
            module.replace(id, function.transform(&mut redirect));
        }
        Ok(self.after("link", module))
    }
}
