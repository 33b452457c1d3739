//! The calls that leave compiled code.

use std::fmt;

use crate::{Callee, Effects, Error, ErrorKind, FunctionId, Host, Location, Module, Op, Result};

/// One place where a program calls Rust code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostCall {
    host: Host,
    location: Option<Location>,
}

impl HostCall {
    /// What is called.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The name of what is called.
    pub fn name(&self) -> &str {
        self.host.name()
    }

    /// Its declared effects. An unannotated function has them all.
    pub fn effects(&self) -> Effects {
        self.host.effects()
    }

    /// Where the call is.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }
}

impl fmt::Display for HostCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name())?;
        self.location().map_or(Ok(()), |location| write!(f, " at {location}"))
    }
}

impl Host {
    /// Whether a call can do nothing but fail, as the message of a formatted `panic!` does.
    pub fn only_fails(&self) -> bool {
        self.effects() == Effects::TRAP && self.signature().results.is_empty()
    }

    /// Whether it does IO and has no other effect but failure, as the print macros and marked effects do.
    pub fn only_does_io(&self) -> bool {
        self.effects().difference(Effects::TRAP) == Effects::IO
    }
}

impl Module {
    /// The host calls that the entry can reach, the entry's own first. Those that [only fail](Host::only_fails) are
    /// left out.
    pub fn host_calls(&self) -> Vec<HostCall> {
        let mut reached = self.post_order(FunctionId::ENTRY);
        reached.sort_unstable();
        let mut calls = Vec::new();
        for function in reached.into_iter().map(|id| &self[id]) {
            for inst in function.walk(function.body()) {
                if let Op::Call(Callee::Host(host), _) = function.op(inst)
                    && !host.only_fails()
                {
                    calls.push(HostCall { host: host.clone(), location: function.location(inst).cloned() });
                }
            }
        }
        calls
    }

    /// Refuses the first of the [`host_calls`](Self::host_calls), at its line.
    #[doc(hidden)]
    pub fn refuse_host_calls(&self) -> Result<()> {
        let Some(call) = self.host_calls().into_iter().next() else { return Ok(()) };
        let name = call.name();
        let help = match call.effects() {
            _ if call.host.only_does_io() => "move it into a callback with `slice_io`, or remove it".into(),
            _ if let Some(way) = call.host.way_to_ir() => way,
            effects if effects.is_all() => format!("add #[overdub] to `{name}`"),
            _ => "do this in the caller, and pass numbers in and out".into(),
        };
        let message = format!("`{name}` runs on the host, which strict compilation doesn't allow");
        Err(Error::new(ErrorKind::Unsupported, message).at(call.location()).with_help(help))
    }
}
