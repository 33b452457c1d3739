//! A call, as a hook sees it.

use std::fmt;

use overdub_ir::{Error, ErrorKind, Location, Source};

use super::stack;
use super::value::{Type, Value};
use crate::reflect::registry::Definition;
use crate::reflect::syntax::Namesake;

/// How a [`Call`] is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallKind {
    /// `f(x)` or `Type::f(x)`, or an annotated function that other code calls.
    Function,
    /// `x.f(y)`
    Method,
    /// `f(x)`, where `f` is a variable.
    Closure,
    /// `a + b`, `-a` or `a += b`
    Operator,
    /// `a < b`
    Comparison,
    /// `a[i]`
    Index,
    /// `print!`, `println!`, `eprint!` or `eprintln!`
    Print,
}

/// The mask of contexts that need the entry of every function. A name has one of the other bits.
pub const ENTRIES: u64 = 1;

/// A hash of a callee's name, whose low byte is free for flags.
pub const fn key(name: &str) -> u64 {
    let (mut hash, mut place) = (0xcbf2_9ce4_8422_2325_u64, 0);
    while place < name.len() {
        hash = (hash ^ name.as_bytes()[place] as u64).wrapping_mul(0x100_0000_01b3);
        place += 1;
    }
    hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) << 8 | 1 << 63
}

/// The bit of a name in a mask.
pub const fn bit(key: u64) -> u64 {
    2 << ((key >> 24) % 63)
}

/// A place in annotated code that makes a call.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Site {
    pub(crate) name: &'static str,
    pub(crate) key: u64,
    pub(crate) bit: u64,
    pub(crate) kind: CallKind,
    pub(crate) file: &'static str,
    pub(crate) line: u32,
    pub(crate) column: u32,
    pub(crate) flags: u8,
    /// The crate's methods of this name, and its impls of `Deref`. If the site is renamed, the original names.
    pub(crate) rivals: &'static [Namesake],
}

/// The name, kind, line, column, flags and rivals of a site.
pub type Written = (&'static str, u8, u32, u32, u8, &'static [Namesake]);

impl Site {
    /// The function holds `unsafe`, which may rely on what a call does.
    pub(crate) const GUARDED: u8 = 1;
    /// The site has no way to leave the call out.
    pub(crate) const FIXED: u8 = 2;
    /// A receiver's type may be a type parameter.
    pub(crate) const GENERIC: u8 = 4;
    /// std's numbers have an inherent method of this name.
    pub(crate) const NUMERIC: u8 = 8;
    /// An import gives some function this name.
    pub(crate) const RENAMED: u8 = 16;
    /// The crate has no trait with a method of this name.
    pub(crate) const ALONE: u8 = 32;
    /// Evaluating the arguments runs no code.
    pub(crate) const INERT: u8 = 64;

    pub(crate) const fn new(name: &'static str, kind: CallKind, file: &'static str, line: u32, column: u32) -> Site {
        Site { name, key: key(name), bit: bit(key(name)), kind, file, line, column, flags: 0, rivals: &[] }
    }

    pub const fn all<const N: usize>(file: &'static str, written: [Written; N]) -> [Site; N] {
        use CallKind::*;
        let (mut sites, mut place) = ([Site::new("", Function, file, 0, 0); N], 0);
        while place < N {
            let (name, kind, line, column, flags, rivals) = written[place];
            let kind = [Function, Method, Closure, Operator, Comparison, Index, Print][kind as usize];
            sites[place] = Site { flags, rivals, ..Site::new(name, kind, file, line, column) };
            let mut original = 0;
            while flags & Site::RENAMED != 0 && original < rivals.len() {
                sites[place].bit |= bit(key(rivals[original].0));
                original += 1;
            }
            place += 1;
        }
        sites
    }

    /// The mask of the names in a function.
    pub const fn mask(sites: &[Site], hidden: &[(&str, &str)]) -> u64 {
        let (mut mask, mut place) = (Site::mask_of(hidden), 0);
        while place < sites.len() {
            (mask, place) = (mask | sites[place].bit, place + 1);
        }
        mask | ENTRIES
    }

    pub const fn mask_of(names: &[(&str, &str)]) -> u64 {
        let (mut mask, mut place) = (0, 0);
        while place < names.len() {
            (mask, place) = (mask | bit(key(names[place].0)), place + 1);
        }
        mask
    }

    #[inline(always)]
    pub(crate) fn may_call(&self, callee: u64) -> bool {
        self.key == callee || (self.has(Site::RENAMED) && self.rivals.iter().any(|original| key(original.0) == callee))
    }

    #[inline(always)]
    pub(crate) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// An error that points here.
    pub(crate) fn error(&self, message: String, help: &str) -> Error {
        let location = Location::new(&Source::new(self.file, 1, ""), self.line, self.column, 1);
        Error::new(ErrorKind::Unsupported, message).at((self.line > 0).then_some(&location)).with_help(help)
    }
}

/// What a site knows about its callee.
#[derive(Clone, Copy)]
pub(crate) enum Callee {
    /// The type of a function item.
    Item(Type),
    /// An annotated function. If it is generic, with the name of its instance, or of a closure in that. The
    /// flag says that a site has reported the call, but couldn't tell its callee to the hooks that name one.
    Entered(&'static Definition, &'static str, bool),
    /// Only how it is written.
    Written(Receiver),
}

/// The function that a closure of this name is in.
pub(crate) fn enclosing(name: &str) -> &str {
    name.trim_end_matches("::{{closure}}")
}

/// What a site found out about the receiver of a method.
#[derive(Clone, Copy, Default)]
pub(crate) struct Receiver {
    /// The references that led to a scalar, which the first argument has been settled to.
    pub layers: u8,
    /// Whether a trait's method comes before the one behind those references, if that was probed.
    pub is_shadowed: Option<bool>,
    /// Whether the scalar's type is a type parameter, if that was probed.
    pub is_parameter: Option<bool>,
}

/// A call in annotated code. `Display` shows it as `mul(3, 4) = 12`.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(crate) site: &'a Site,
    pub(crate) callee: Callee,
    pub(crate) arguments: &'a [Value],
    pub(crate) result: &'a Value,
    pub(crate) is_over: bool,
    /// The thread's depth where the context that sees it began to run.
    pub(crate) base: u32,
}

impl<'a> Call<'a> {
    /// The callee's name as it is written: `sin`, `fib` or `println`. An operator has that of its trait's method, such
    /// as `mul` or `lt`. On scalars, `a += b` is `add`.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.site.name
    }

    /// The callee's whole path, if it is a [`CallKind::Function`]. Use it for display: rustc chooses its spelling.
    pub fn path(&self) -> Option<&'static str> {
        match self.callee {
            Callee::Item(ty) => Some(ty().name),
            Callee::Entered(definition, "", _) => Some(definition.path()),
            Callee::Entered(_, instance, _) => Some(enclosing(instance)),
            Callee::Written(_) => None,
        }
    }

    /// How the call is written.
    #[inline]
    pub fn kind(&self) -> CallKind {
        self.site.kind
    }

    /// Where the call is. If the caller isn't annotated, that is where the callee is.
    #[inline]
    pub fn location(&self) -> CallLocation {
        CallLocation { file: self.site.file, line: self.site.line, column: self.site.column }
    }

    /// How many annotated functions are running around the call, inside the context's `run`.
    #[inline]
    pub fn depth(&self) -> usize {
        stack::with(|state| state.depth.get()).saturating_sub(self.base) as usize
    }

    /// The arguments, after the receiver if there is one.
    #[inline]
    pub fn arguments(&self) -> &'a [Value] {
        self.arguments
    }

    /// The result, in an `#[after]` hook.
    #[inline]
    pub fn result(&self) -> Option<&'a Value> {
        self.is_over.then_some(self.result)
    }
}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(", self.name())?;
        for (place, argument) in self.arguments.iter().enumerate() {
            write!(f, "{}{argument:?}", if place == 0 { "" } else { ", " })?;
        }
        self.result().map_or(f.write_str(")"), |result| write!(f, " = {result:?}"))
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} at {}", self.location())
    }
}

/// The position of a [`Call`]: that of its callee's name, or of its operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct CallLocation {
    /// The file, as `file!()` gives it.
    pub file: &'static str,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: u32,
}

impl fmt::Display for CallLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}
