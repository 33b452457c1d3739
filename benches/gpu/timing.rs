//! Times each kernel beside a copy on the device.

use overdub::array::arange;
use overdub::gpu::DeviceArray;
use overdub::gpu::cudarc::driver::sys::CUevent_flags;

use crate::gpu::kernels::kernels;
use crate::support::gpu::{device, is_emulated};

const ROUNDS: usize = 15;
/// Runs are queued back to back, so that the host's share is hidden.
const RUNS: usize = 10;

/// The median seconds of one run.
fn seconds(mut run: impl FnMut()) -> f64 {
    let (stream, (rounds, runs)) = (device().stream(), if is_emulated() { (1, 1) } else { (ROUNDS, RUNS) });
    let now = || stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT)).unwrap();
    let mut round = || {
        let start = now();
        (0..runs).for_each(|_| run());
        f64::from(start.elapsed_ms(&now()).unwrap()) / 1e3 / runs as f64
    };
    round();
    let mut times: Vec<f64> = (0..rounds).map(|_| round()).collect();
    times.sort_by(f64::total_cmp);
    times[rounds / 2]
}

#[test]
fn benchmark() {
    let (device, shape) = (device(), if is_emulated() { [4, 2048] } else { [16_384, 4096] });
    let len = shape[0] * shape[1];
    let input = |which: u64| (arange::<u64>(len) * (7 + 6 * which) % 1009).cast::<f32>() / 1009.0 + 0.5;
    let inputs = [0, 1, 2].map(|which| DeviceArray::new(device, input(which).reshape(shape)).unwrap());
    let mut copy = DeviceArray::<f32>::zeros(device, shape).unwrap();
    let copying = seconds(|| device.stream().memcpy_dtod(&inputs[0].as_cuda(), &mut copy.as_cuda_mut()).unwrap());
    let mut table = format!("{}\t{}\t{}\n", device.name().unwrap(), shape[0], shape[1]);
    println!("\n{}, f32, {shape:?}: a copy moves {:.0} GB/s", device.name().unwrap(), 8e-9 * len as f64 / copying);
    for kernel in kernels(inputs.each_ref().map(DeviceArray::lazy)) {
        let evaluation = kernel.evaluation.on(device);
        let mut result = evaluation.eval_on_device().unwrap();
        let time = seconds(|| evaluation.eval_into(&mut result).unwrap());
        let mean = result.cast::<f64>().mean().on(device).value().unwrap();
        assert!(mean > 0.0, "{} gives {mean}", kernel.name);
        let share = 100.0 * (kernel.arrays as f64 / time) / (2.0 / copying);
        println!("{:<14} {:>9.1} µs {share:>6.1}% of the copy's bandwidth", kernel.name, time * 1e6);
        table += &format!("{}\t{time}\t{mean}\n", kernel.name);
    }
    std::fs::write(std::env::current_exe().unwrap().with_file_name("timings.tsv"), table).unwrap();
}
