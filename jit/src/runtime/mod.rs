//! What compiled code needs at run time: the state of a call, buffers, host calls and std's float functions.

mod heap;
pub mod std_math;
mod words;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use overdub_ir::{Error, ErrorKind, Fault, Host, Location, Output, Result};
use smallvec::SmallVec;

use self::heap::Heap;
pub use self::heap::{Header, allocate, drop_buffer, drop_host, grow, repeat_first};
pub use self::words::{Words, read_bits, view_words};
use crate::vector::launch::pass_count;

/// The stack that is left free for host calls and signal handlers when recursion is stopped.
const HOST_STACK: usize = 128 * 1024;
/// The stack that is taken to be left where the system doesn't tell.
const ASSUMED_STACK: usize = 256 * 1024;

/// A place where compiled code can fail.
pub struct FailureSite {
    pub kind: FailureKind,
    pub location: Option<Location>,
}

pub enum FailureKind {
    Fault(Fault),
    /// The details are the index and the length.
    Index,
    /// The details are the start, the end and the length.
    Range,
    Assertion(Arc<str>),
    /// A runtime function returned false, and left the cause in the context.
    Runtime,
}

enum Cause {
    Error(Error),
    Panic(Box<dyn Any + Send>),
}

/// The state of one outermost call. Compiled code reads and writes the public fields.
#[repr(C)]
pub struct Context<'a, 'out> {
    /// A recursive function fails if it finds the stack pointer below this.
    pub stack_limit: usize,
    /// The index of the [`FailureSite`], after a failure.
    pub failed_site: usize,
    /// The numbers in its message.
    pub details: [u64; 3],
    /// What the last runtime function that was called through the trampoline returned.
    pub succeeded: bool,
    /// Where this thread counts the passes of kernels.
    pub seat: usize,
    output: &'a mut Output<'out>,
    heap: Option<Box<Heap>>,
    cause: Option<Cause>,
}

impl<'a, 'out> Context<'a, 'out> {
    /// `stack_reserve` is the most stack that the code uses between two checks, or zero if it needs none.
    #[inline(always)]
    pub fn new(output: &'a mut Output<'out>, stack_reserve: usize) -> Result<Self> {
        let stack_limit = if stack_reserve == 0 { 0 } else { stack_limit(stack_reserve)? };
        let (details, seat) = ([0; 3], pass_count::seat());
        Ok(Context { stack_limit, failed_site: 0, details, succeeded: false, seat, output, heap: None, cause: None })
    }

    /// Ends a call that succeeded. Unlike a drop, this is always inlined, and most calls leave nothing to free.
    #[inline(always)]
    pub fn end(mut self) {
        if let Some(heap) = self.heap.take() {
            drop(heap);
        }
        std::mem::forget(self);
    }

    fn heap(&mut self) -> &mut Heap {
        self.heap.get_or_insert_default()
    }

    /// Whether `outcome` is a success. If not, it is kept as the cause.
    fn succeeds(&mut self, outcome: Result<(), impl Into<Error>>) -> bool {
        outcome.map_err(|error| self.cause = Some(Cause::Error(error.into()))).is_ok()
    }

    /// The error of a call that failed at `site`. If a host call panicked, the panic resumes instead.
    #[cold]
    pub fn failure(&mut self, site: &FailureSite) -> Error {
        let [first, second, third] = self.details;
        let error = match &site.kind {
            FailureKind::Fault(fault) => Error::from(*fault),
            FailureKind::Index => Fault::Index { index: first, len: second }.into(),
            FailureKind::Range => Fault::Range { start: first, end: second, len: third }.into(),
            FailureKind::Assertion(message) => Error::new(ErrorKind::Failed, &**message),
            FailureKind::Runtime => match self.cause.take().expect("a runtime function that fails leaves a cause") {
                Cause::Error(error) => error,
                Cause::Panic(payload) => resume_unwind(payload),
            },
        };
        error.at(&site.location)
    }
}

fn stack_limit(reserve: usize) -> Result<usize> {
    let remaining = stacker::remaining_stack().unwrap_or(ASSUMED_STACK);
    // A thread with a small stack can't spare all of it.
    let usable = remaining.checked_sub(reserve + HOST_STACK.min(remaining / 2)).ok_or(Fault::StackOverflow)?;
    Ok((&raw const remaining).addr() - usable)
}

/// Calls `host` on the values in `words`, and writes its results there.
///
/// # Safety
/// `words` holds live values of the host's parameter types, and has room for its results.
pub unsafe extern "C" fn call_host(context: &mut Context<'_, '_>, host: &Host, words: *mut u64) -> bool {
    let call = || {
        let (mut arguments, mut consumed, mut next) = (SmallVec::<[_; 6]>::new(), Words::new(), words);
        for (place, ty) in host.signature().params.iter().enumerate() {
            // SAFETY: the words are live values of these types, and `decode` asks for no more than each takes.
            unsafe {
                if host.consumed().contains(&place) {
                    consumed.push(next.read());
                }
                let mut incoming = std::iter::repeat_with(|| {
                    next = next.add(1);
                    next.sub(1).read()
                });
                arguments.push(context.decode(ty, &mut incoming)?);
            }
        }
        for handle in consumed {
            context.heap().remove_host(handle)?;
        }
        let mut outgoing = Words::new();
        host.call(&mut arguments, context.output)?
            .iter()
            .try_for_each(|result| context.encode(result, &mut outgoing))?;
        // SAFETY: `Host::call` checked the results' types, and there is room for those.
        unsafe { words.copy_from_nonoverlapping(outgoing.as_ptr(), outgoing.len()) };
        Ok::<(), Error>(())
    };
    // A panic can't unwind through compiled frames. It resumes once they have returned.
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(outcome) => context.succeeds(outcome),
        Err(payload) => {
            context.cause = Some(Cause::Panic(payload));
            false
        }
    }
}
