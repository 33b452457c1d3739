//! Streams and events. Work is done by the call that asks for it, so there is never anything to wait for.

use std::time::Instant;

use super::{Handle, Handles, Out, put, require_context};
use crate::report::count;
use crate::status::{Error, Status};

const DISABLE_TIMING: u32 = 2;

struct Event {
    timed: bool,
    recorded: Option<Instant>,
}

static STREAMS: Handles<()> = Handles::new();
static EVENTS: Handles<Event> = Handles::new();

pub fn require_stream(stream: Handle) -> Status {
    // The null, legacy and per-thread streams belong to the current context.
    if stream <= 2 { require_context() } else { STREAMS.with(stream, |_| ()) }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, _flags: u32) -> Status {
    require_context()?;
    put(stream, STREAMS.add(()))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, _priority: i32) -> Status {
    cuStreamCreate(stream, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Status {
    STREAMS.remove(stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    count(|counters| counters.host_waits += 1);
    require_stream(stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> Status {
    require_stream(stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> Status {
    count(|counters| counters.stream_waits += 1);
    require_stream(stream)?;
    cuEventQuery(event)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Status {
    require_context()?;
    put(event, EVENTS.add(Event { timed: flags & DISABLE_TIMING == 0, recorded: None }))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    EVENTS.remove(event).map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    require_stream(stream)?;
    EVENTS.with(event, |event| event.recorded = event.timed.then(Instant::now))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Status {
    EVENTS.with(event, |_| ())
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    cuEventQuery(event)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    let time = |event| EVENTS.with(event, |event| event.recorded)?.ok_or(Error::INVALID_HANDLE);
    let (start, end) = (time(start)?, time(end)?);
    // A difference of instants stops at zero.
    put(milliseconds, ((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    cuEventElapsedTime(milliseconds, start, end)
}
