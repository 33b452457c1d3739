//! How derivatives pass through each kind of call, and the calls that only carry notes between the stages.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use overdub_ir::{Callee, Effects, Error, ErrorKind, Expr, Host, Op, Scalar, Signature, Values};

use crate::values::scalar_of;

/// A note for a later stage, in the form of a host call. None is left in the result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Marker {
    /// `(value, carrier)` gives `value`, with the derivative of `carrier`.
    Attach,
    /// `(value, address)` gives `value`, which was loaded from that address of this arena.
    Read(usize),
    /// `(value, address)` says that `value` was stored at that address of this arena.
    Write(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    /// Through the body of the callee.
    Inside,
    /// By a user's rule, which is not yet written out.
    Ruled,
    /// Not at all.
    Blocked,
    /// In a way that can't be seen.
    Unknown,
    Marked(Marker),
}

#[derive(Default)]
pub(super) struct Calls {
    pub ruled: HashSet<Callee>,
    pub blocked: HashSet<Callee>,
    hosts: RefCell<HashMap<(Marker, Scalar), Host>>,
    markers: RefCell<HashMap<Host, Marker>>,
}

impl Calls {
    pub fn flow(&self, callee: &Callee) -> Flow {
        match callee {
            _ if self.blocked.contains(callee) => Flow::Blocked,
            _ if self.ruled.contains(callee) => Flow::Ruled,
            Callee::Host(host) => self.markers.borrow().get(host).map_or(Flow::Unknown, |&marker| Flow::Marked(marker)),
            _ => Flow::Inside,
        }
    }

    pub fn marker(&self, op: &Op) -> Option<Marker> {
        let Op::Call(Callee::Host(host), _) = op else { return None };
        self.markers.borrow().get(host).copied()
    }

    pub fn mark(&self, marker: Marker, value: Expr<'_>, other: Expr<'_>) -> Values {
        let (ir, ty) = (value.builder(), scalar_of(value));
        let declare = || {
            let result = (!matches!(marker, Marker::Write(_))).then_some(ty.into());
            let signature = Signature::new([ty.into(), ir.ty(other.id())], result);
            let host = Host::new("derivative marker", signature, Effects::empty(), |_, _| {
                Err(Error::new(ErrorKind::Invalid, "a marker of differentiation was left in the program"))
            });
            self.markers.borrow_mut().insert(host.clone(), marker);
            host
        };
        let host = self.hosts.borrow_mut().entry((marker, ty)).or_insert_with(declare).clone();
        ir.call(host, [value.id(), other.id()])
    }
}
