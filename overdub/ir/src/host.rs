//! Calls from the IR into Rust.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{Datum, Effects, Error, ErrorKind, Output, Result, Signature};

/// The Rust side of a host call. Views and buffers arrive as copies.
pub type Thunk = dyn Fn(&mut [Datum], &mut Output<'_>) -> Result<Vec<Datum>> + Send + Sync;

/// A Rust function that the IR can call. Clones are equal, and nothing else is.
#[derive(Clone)]
pub struct Host(Arc<Declaration>);

#[derive(Clone)]
struct Declaration {
    name: String,
    signature: Signature,
    effects: Effects,
    consumed: Vec<usize>,
    thunk: Option<Arc<Thunk>>,
    way_to_ir: Option<String>,
}

impl Host {
    /// A host function. Give it [`Effects::all`] unless you know better: passes move, merge and drop calls by
    /// `effects`.
    pub fn new(
        name: impl Into<String>,
        signature: Signature,
        effects: Effects,
        thunk: impl Fn(&mut [Datum], &mut Output<'_>) -> Result<Vec<Datum>> + Send + Sync + 'static,
    ) -> Host {
        Host(Arc::new(Declaration {
            name: name.into(),
            signature,
            effects,
            consumed: Vec::new(),
            thunk: Some(Arc::new(thunk)),
            way_to_ir: None,
        }))
    }

    /// Makes the call drop the host values at these places among its parameters, before the thunk runs. The thunk can
    /// then take them without a copy, with [`HostValue::into_inner`](crate::HostValue::into_inner). It adds
    /// [`Effects::WRITE`].
    #[must_use]
    pub fn consuming(self, params: impl IntoIterator<Item = usize>) -> Host {
        let mut declaration = Arc::unwrap_or_clone(self.0);
        declaration.consumed.extend(params);
        declaration.consumed.sort_unstable();
        declaration.consumed.dedup();
        if !declaration.consumed.is_empty() {
            declaration.effects |= Effects::WRITE;
        }
        Host(Arc::new(declaration))
    }

    /// Records why the function has no IR, though it is annotated.
    #[doc(hidden)]
    #[must_use]
    pub fn refused_for(self, refusal: Option<Error>) -> Host {
        let way_to_ir = refusal.map(|refusal| {
            let place = refusal.location().map_or(String::new(), |location| format!(" at {location}"));
            let help = refusal.help().map_or(String::new(), |help| format!("; {help}"));
            format!("it is annotated, but{place}, {}{help}", refusal.message())
        });
        Host(Arc::new(Declaration { way_to_ir, ..Arc::unwrap_or_clone(self.0) }))
    }

    /// The remedy for a call that needs IR, if the function is annotated and has none.
    #[doc(hidden)]
    pub fn way_to_ir(&self) -> Option<String> {
        self.0.way_to_ir.clone()
    }

    /// The places of the parameters that the call drops, in order.
    pub fn consumed(&self) -> &[usize] {
        &self.0.consumed
    }

    /// A host function as IR text declares it, with no code.
    pub(crate) fn unbound(name: String, signature: Signature, effects: Effects) -> Host {
        Host(Arc::new(Declaration { name, signature, effects, consumed: Vec::new(), thunk: None, way_to_ir: None }))
    }

    /// The name in messages and IR text.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The types that go in and come out.
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    /// The declared effects.
    pub fn effects(&self) -> Effects {
        self.0.effects
    }

    /// Calls the thunk, and checks that its results have the declared types.
    pub fn call(&self, arguments: &mut [Datum], output: &mut Output<'_>) -> Result<Vec<Datum>> {
        let Some(thunk) = &self.0.thunk else {
            let message = format!("the host function `{}` has no code, because it was read from text", self.name());
            return Err(Error::new(ErrorKind::Unsupported, message).with_help("replace its calls in a pass"));
        };
        let results = thunk(arguments, output)?;
        if !Datum::all_fit(&results, &self.signature().results) {
            let message = format!("`{}` is declared as {}, but returned {results:?}", self.name(), self.signature());
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        Ok(results)
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Host {}

impl Hash for Host {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Host({})", self.name())
    }
}
