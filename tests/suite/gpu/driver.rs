//! What is asked of the driver, which only the emulator counts, and what happens without one.

use std::process::Command;

use overdub::gpu::{Device, DeviceArray};
use overdub::prelude::*;
use ptx_emulator::{Counters, counters};

use crate::support::gpu::device;

fn counted<const N: usize>(count: impl Fn(Counters) -> [u64; N], work: impl FnOnce()) -> [u64; N] {
    let before = count(counters());
    work();
    let after = count(counters());
    std::array::from_fn(|place| after[place] - before[place])
}

#[test]
fn arrays_stay_on_the_device_and_modules_are_reused() {
    let own = Device::from_stream(device().stream().clone()).unwrap();
    let traffic = |now: Counters| [now.launches, now.module_loads, now.bytes_to_device + now.bytes_to_host];
    for (len, loads) in [(1000, 1), (1000, 0), (4000, 0)] {
        let mut x = DeviceArray::<f32>::zeros(&own, [len]).unwrap();
        let steps = || (0..3).for_each(|step| x.update(|x| x * 2.0 + step as f32).on(&own).eval().unwrap());
        assert_eq!(counted(traffic, steps), [3, loads, 0]);
        assert_eq!(*x.to_host().unwrap(), vec![4.0; len]);
    }
}

#[test]
fn aligned_streams_move_16_bytes_at_a_time() {
    let (x, mut y) =
        (DeviceArray::<f32>::zeros(device(), [4000]).unwrap(), DeviceArray::zeros(device(), [4000]).unwrap());
    let (accesses, fast) = (
        |now: Counters| [now.wide_accesses, now.global_accesses],
        reflect(super::sample::clip).unwrap().cuda(device()).unwrap(),
    );
    assert_eq!(counted(accesses, || (&x * &x).on(device()).eval_into(&mut y).unwrap()), [2000, 2000]);
    assert_eq!(counted(accesses, || fast.call_on_device(&x, &mut y, 1.0).unwrap()), [2000, 2000]);
    let shifted = x.as_cuda().slice(1..);
    assert_eq!(
        counted(accesses, || lazy(&shifted).abs().on(device()).eval_into(y.view_mut().slice(0, ..3999)).unwrap()),
        [999, 3999 + 999 + 3]
    );
}

#[test]
fn a_long_sum_uses_shuffles_and_shared_memory() {
    let x = DeviceArray::new(device(), &vec![1_u32; 40_000]).unwrap();
    let work = |now: Counters| [now.launches, now.shuffles, now.shared_accesses];
    let [launches, shuffles, shared] = counted(work, || assert_eq!(x.sum().on(device()).value().unwrap(), 40_000));
    assert_eq!([launches, shuffles, shared], [2, 3 * 256 * 8, 3 * (8 + 256)]);
}

#[test]
fn repeated_calls_hold_no_more_memory() {
    let own = device().new_stream().unwrap();
    let before = counters().live_allocations;
    for len in (1..200).step_by(7) {
        assert_eq!(lazy(&vec![1_u64; len * len]).sum().on(&own).value().unwrap(), (len * len) as u64);
    }
    assert!(counters().live_allocations - before <= 8);
    drop(own);
    assert_eq!(counters().live_allocations, before);
}

/// A device with a handle to the context that no other test makes streams of.
fn separate_device() -> Device {
    device();
    Device::new(0).unwrap()
}

#[test]
fn a_stream_finishes_before_it_goes() {
    let (own, waits) = (separate_device(), |now: Counters| [now.host_waits]);
    let (mut x, other) = (DeviceArray::<f32>::zeros(&own, [100]).unwrap(), own.new_stream().unwrap());
    assert_eq!(counted(waits, || x.update(|x| x + 1.0).on(&other).eval().unwrap()), [0]);
    assert_eq!(counted(waits, || drop(other)), [1]);
    assert_eq!(*x.to_host().unwrap(), vec![1.0; 100]);
}

#[test]
fn a_reader_does_not_hide_those_on_other_streams() {
    let (own, waits) = (separate_device(), |now: Counters| [now.host_waits, now.stream_waits]);
    let [x, mut y] = [(); 2].map(|()| DeviceArray::<f32>::zeros(&own, [100]).unwrap());
    let other = own.new_stream().unwrap();
    // Three before the kernel, and one for each array after it.
    assert_eq!(counted(waits, || (&x + 1.0).on(&other).eval_into(&mut y).unwrap()), [0, 3 + 2]);
}

#[test]
fn an_array_of_another_handle_to_the_context_is_waited_for() {
    let (own, twin, waits) = (separate_device(), separate_device(), |now: Counters| [now.host_waits]);
    let mut x = DeviceArray::<f32>::zeros(&own, [100]).unwrap();
    assert_eq!(counted(waits, || x.update(|x| x + 1.0).on(&twin).eval().unwrap()), [0]);
    let other = twin.new_stream().unwrap();
    assert_eq!(counted(waits, || x.update(|x| x + 1.0).on(&other).eval().unwrap()), [2]);
    assert_eq!(*x.to_host().unwrap(), vec![2.0; 100]);
}

/// It runs itself in a new process, which has not loaded a driver.
#[test]
fn no_driver_and_no_device_are_errors() {
    const CASE: &str = "OVERDUB_TEST_MISSING";
    if let Ok(missing) = std::env::var(CASE) {
        (missing == "device").then(ptx_emulator::install);
        return println!("{}", Device::new(0).map_or_else(|error| error.message().into(), |_| "a real GPU".to_owned()));
    }
    device();
    assert_eq!(Device::new(7).unwrap_err().message(), "the CUDA driver has no such GPU");
    for (missing, message) in
        [("driver", "there is no CUDA driver on this machine"), ("device", "the CUDA driver has no such GPU")]
    {
        let mut own = Command::new(std::env::current_exe().unwrap());
        own.args(["no_driver_and_no_device_are_errors", "--nocapture"])
            .env(CASE, missing)
            .env("PTX_EMULATOR_DEVICES", "0");
        let said = String::from_utf8(own.output().unwrap().stdout).unwrap();
        let has_driver = missing == "driver" && std::path::Path::new("/proc/driver/nvidia").exists();
        assert!(said.contains(if has_driver { "1 passed" } else { message }), "{said}");
    }
}
