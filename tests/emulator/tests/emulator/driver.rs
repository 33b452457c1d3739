//! The driver's API, apart from what kernels compute.

use std::process::Command;

use cudarc::driver::sys::{self, CUdevice_attribute, CUevent_flags, CUjit_option, CUresult};
use cudarc::driver::{CudaContext, DevicePtr, DriverError, LaunchConfig, result};
use ptx_emulator::{counters, last_fault};

use crate::{download, launch, line, load, module_text, stream, unwritten, upload};

const INCREMENT: &str = "red.global.add.u32 [%own], 1;";
const INVALID_VALUE: Result<(), DriverError> = Err(DriverError(CUresult::CUDA_ERROR_INVALID_VALUE));

/// Whether `variable` has `value`. If not, runs `test` again in a process where it has.
fn has_setting(test: &str, variable: &str, value: &str) -> bool {
    if std::env::var(variable).is_ok_and(|set| set == value) {
        return true;
    }
    let output =
        Command::new(std::env::current_exe().unwrap()).args(["--exact", test]).env(variable, value).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

#[test]
fn the_device_describes_itself() {
    let context = stream().context().clone();
    assert_eq!((context.name().unwrap().as_str(), context.compute_capability()), ("PTX emulator", Ok((7, 5))));
    assert_eq!(context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), Ok(2));
    assert_eq!((CudaContext::device_count(), context.has_async_alloc()), (Ok(1), false));
    let error = CudaContext::new(1).unwrap_err();
    assert_eq!(
        (error.error_name(), error.error_string()),
        (Ok(c"CUDA_ERROR_INVALID_DEVICE"), Ok(c"invalid device ordinal"))
    );
    let kernel = load(&module_text("", INCREMENT), "k").unwrap();
    assert_eq!(kernel.occupancy_max_active_blocks_per_multiprocessor(256, 0, None), Ok(4));
    assert_eq!(kernel.occupancy_max_active_blocks_per_multiprocessor(256, 30_000, None), Ok(2));
}

#[test]
fn there_may_be_no_device() {
    if has_setting("driver::there_may_be_no_device", "PTX_EMULATOR_DEVICES", "0") {
        ptx_emulator::install();
        assert_eq!(CudaContext::new(0).unwrap_err().0, CUresult::CUDA_ERROR_NO_DEVICE);
    }
}

#[test]
fn a_runaway_kernel_is_stopped() {
    if has_setting("driver::a_runaway_kernel_is_stopped", "PTX_EMULATOR_BUDGET", "10000") {
        let count_by = |step| {
            let body =
                format!("mov.u32 %r0, 0; again: add.u32 %r0, %r0, {step}; setp.ne.u32 %p0, %r0, 99; @%p0 bra again;");
            launch!(load(&module_text("", &body), "k").unwrap(), line(1, 64), &0u64)
        };
        assert_eq!(count_by(2), Err(DriverError(CUresult::CUDA_ERROR_LAUNCH_TIMEOUT)));
        assert_eq!(count_by(1), Ok(()));
    }
}

#[test]
fn memory_is_bounded_and_copies_are_checked() {
    let stream = stream();
    let data = upload(&[1u8, 2, 3, 4]);
    assert_eq!(stream.alloc_zeros::<u8>(1 << 30).unwrap_err().0, CUresult::CUDA_ERROR_OUT_OF_MEMORY);
    let (available, total) = stream.context().mem_get_info().unwrap();
    assert!(total == 1 << 30 && available < total);
    let address = data.device_ptr(&stream).0;
    // SAFETY: the emulator checks device addresses, and the slices give the host's.
    unsafe {
        result::memcpy_htod_sync(address + 1, &[7u8, 8]).unwrap();
        assert_eq!(result::memcpy_htod_sync(address + 3, &[0u8; 2]), INVALID_VALUE);
        assert_eq!(result::memcpy_dtoh_sync(&mut [0u8], address - 1), INVALID_VALUE);
        assert_eq!(result::free_sync(address + 1), INVALID_VALUE);
        assert_eq!(result::malloc_sync(0).map(drop), INVALID_VALUE);
        let mut pinned = stream.context().alloc_pinned::<u8>(4).unwrap();
        stream.memcpy_dtoh(&data, &mut pinned).unwrap();
        assert_eq!(pinned.as_slice().unwrap(), [1, 7, 8, 4]);
    }
}

#[test]
fn streams_and_events() {
    let first = stream().context().new_stream().unwrap();
    let second = first.fork().unwrap();
    let timed = Some(CUevent_flags::CU_EVENT_DEFAULT);
    let start = first.record_event(timed).unwrap();
    let data = first.clone_htod(&[5u32; 1000]).unwrap();
    second.wait(&start).unwrap();
    assert_eq!(second.clone_dtoh(&second.clone_dtod(&data).unwrap()).unwrap(), [5; 1000]);
    second.synchronize().unwrap();
    assert!(start.elapsed_ms(&second.record_event(timed).unwrap()).unwrap() > 0.0);
    assert!(start.elapsed_ms(&second.record_event(None).unwrap()).is_err(), "that event has no time");
}

#[test]
fn the_log_says_why_a_module_is_refused() {
    stream();
    let (text, mut log, mut module) = (module_text("", "frob;") + "\0", [0u8; 200], std::ptr::null_mut());
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CUjit_option::CU_JIT_ERROR_LOG_BUFFER];
    let mut values = [std::ptr::without_provenance_mut(log.len()), log.as_mut_ptr().cast()];
    // SAFETY: the text ends in a NUL, and the log has the size given.
    let status = unsafe {
        sys::cuModuleLoadDataEx(&mut module, text.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
    };
    assert_eq!(status, CUresult::CUDA_ERROR_INVALID_PTX);
    assert_eq!(&log[..values[0].addr()], b"PTX line 8 `frob;`: unknown instruction `frob`");
    assert!(load(&module_text("", "").replace("sm_75", "sm_90"), "k").is_err());
    assert_eq!(load(&module_text("", ""), "other").unwrap_err().0, CUresult::CUDA_ERROR_NOT_FOUND);
}

#[test]
fn launches_must_fit_the_device_and_the_kernel() {
    let kernel = load(&module_text("", "").replacen('{', ".maxntid 16, 4 {", 1), "k").unwrap();
    assert_eq!(launch!(kernel, line(1, 64), &0u64), Ok(()));
    let (tall, greedy) = (
        LaunchConfig { grid_dim: (1, 1 << 16, 1), ..line(1, 1) },
        LaunchConfig { shared_mem_bytes: 49_153, ..line(1, 1) },
    );
    for config in [line(1, 65), line(0, 1), line(1, 0), tall, greedy] {
        assert_eq!(launch!(kernel, config, &0u64), INVALID_VALUE);
    }
}

#[test]
fn each_thread_has_its_own_counters_and_faults() {
    let work = |launches: u32| {
        let (kernel, mut data) = (load(&module_text("", INCREMENT), "k").unwrap(), upload(&[0u32; 8]));
        for _ in 0..launches {
            launch!(kernel, line(2, 8), &mut data).unwrap();
        }
        assert_eq!((download(&data), last_fault()), (vec![2 * launches; 8], String::new()));
        assert!(launch!(kernel, line(1, 8), &unwritten::<u32>(8)).is_err());
        let totals = counters();
        assert_eq!((totals.launches, totals.module_loads, totals.live_allocations), (u64::from(launches) + 1, 1, 1));
        assert_eq!(
            (totals.bytes_to_device, totals.bytes_to_host, totals.global_accesses),
            (32, 32, 16 * u64::from(launches))
        );
    };
    std::thread::scope(|scope| {
        for launches in 50..54 {
            scope.spawn(move || work(launches));
        }
    });
}
