//! Each kind of undefined behaviour fails, and a twin that differs in one place passes.

use cudarc::driver::sys::CUresult;
use cudarc::driver::{DevicePtr, DriverError, LaunchConfig};
use ptx_emulator::last_fault;

use crate::{download, launch, line, load, module_text, stream, unwritten, upload};

const DEFINITIONS: &str = "
    .shared .align 16 .b8 s[256]; .shared .align 4 .b8 next[16]; .const .u32 fixed = 1;
    .func (.reg .b64 %at) own_variable() { .local .u32 gone; st.local.u32 [gone], 1; cvta.local.u64 %at, gone; }
    .func endless() { call endless; }
    .func nothing() {}
    .func absent();";

/// `%s` is the address of the thread's word of `s`, `%p0` is true in thread 0, and `%p1` in block 0.
const PRELUDE: &str = ".reg .b32 %s; .local .align 4 .b8 mine[8]; mov.u32 %s, s; mad.lo.u32 %s, %t, 4, %s;
    setp.eq.u32 %p0, %t, 0; mov.u32 %r7, %ctaid.x; setp.eq.u32 %p1, %r7, 0;";

fn run(config: LaunchConfig, body: &str) -> Result<Vec<u32>, DriverError> {
    let mut data = upload(&[0u32; 64]);
    launch!(load(&module_text(DEFINITIONS, &format!("{PRELUDE}\n{body}")), "k")?, config, &mut data)?;
    Ok(download(&data))
}

/// `body` holds `<<faulty // sound>>`. Each runs in several orders, and must always fail or always pass.
#[track_caller]
fn twins(config: LaunchConfig, message: &str, body: &str) {
    let (before, rest) = body.split_once("<<").unwrap();
    let (choices, after) = rest.split_once(">>").unwrap();
    let (faulty, sound) = choices.split_once("//").unwrap();
    for _ in 0..4 {
        assert!(run(config, &[before, sound, after].concat()).is_ok(), "{body}: {}", last_fault());
        assert!(run(config, &[before, faulty, after].concat()).is_err(), "{body} passes");
        assert!(last_fault().contains(message), "{body}: {}", last_fault());
    }
}

#[test]
fn text_that_is_not_understood_is_refused_even_if_it_would_not_run() {
    for (message, body) in [
        ("unknown instruction `frob`", "<<frob//add>>.u32 %r0, 1, 2;"),
        ("unknown instruction `exp`", "<<exp//ex2>>.approx.f32 %r0, 1.0;"),
        ("unknown modifier `.odd`", "add<<.odd//>>.u32 %r0, 1, 2;"),
        ("unknown modifier `.ftz`", "add<<.ftz//>>.f64 %d0, 1.0, 2.0;"),
        ("unknown modifier", "and.<<u32//b32>> %r0, 1, 2;"),
        ("unknown modifier", "setp.<<ltu//lt>>.s32 %p2, 1, 2;"),
        ("unknown modifier", "red.global.<<min//add>>.f32 [%data], 1.0;"),
        ("expected one of .rn", "div<<//.rn>>.f64 %d0, 1.0, 2.0;"),
        ("unknown directive", "<<.frob 1; //>>"),
        ("expected 3 operands", "add.u32 %r0, 1<<//, 2>>;"),
        ("64 bits, not 32", "mov.u32 <<%d0 // %r0>>, 1;"),
        ("not a value of 64 bits", "add.u64 %d0, <<%t // %data>>, 1;"),
        ("`%r8` is not declared", "mov.u32 <<%r8 // %r7>>, 1;"),
        ("no label `there`", "bra there; <<// there:>>"),
        ("never defined", "call <<absent // nothing>>;"),
        ("out of bounds of `data`", "ld.param.u32 %r0, [data+<<8 // 4>>];"),
    ] {
        twins(line(1, 1), message, &format!("ret; {body}"));
    }
}

#[test]
fn text_that_is_cut_short_is_refused() {
    let text = module_text(DEFINITIONS, PRELUDE);
    for end in 0..text.len() {
        assert!(load(&text[..end], "k").is_err());
    }
}

#[test]
fn uninitialised_values() {
    for (message, body) in [
        ("uninitialised register", "<<@!%p0 //>> mov.u32 %r0, 1; add.u32 %r1, %r0, 1;"),
        ("uninitialised register", "@<<%p2//%p1>> ret;"),
        ("uninitialised register", "<<// add.cc.u32 %r0, 1, 2;>> addc.u32 %r0, 1, 2;"),
        ("uninitialised memory", "st.shared.<<u16//u32>> [%s], 1; ld.shared.u32 %r0, [%s];"),
        ("uninitialised memory", "<<@%p1 //>> st.shared.u32 [%s], 1; ld.shared.u32 %r0, [%s];"),
        ("uninitialised memory", "st.local.u32 [mine], 1; ld.local.u32 %r0, [mine<<+4//>>];"),
    ] {
        twins(line(2, 40), message, body);
    }
    let kernel = load(&module_text("", "ld.global.u32 %r0, [%own];"), "k").unwrap();
    let (mut half, mut copy) = (unwritten::<u32>(2), upload(&[0u32; 2]));
    stream().memset_zeros(&mut half.slice_mut(..1)).unwrap();
    stream().memcpy_dtod(&half, &mut copy).unwrap();
    assert_eq!(download(&copy), [0, 0xa5a5_a5a5]);
    launch!(kernel, line(1, 1), &copy).unwrap();
    assert!(launch!(kernel, line(1, 2), &copy).is_err() && last_fault().contains("uninitialised memory"));
}

#[test]
fn stray_and_misaligned_accesses() {
    for (message, body) in [
        ("out of bounds: 4 bytes at offset 256 of 256 in global", "ld.global.u32 %r0, [%own<<+4//>>];"),
        ("out of bounds: 1 bytes at offset -1", "ld.u8 %r0, [%own<<+-1//>>];"),
        ("of 256 in shared", "@%p0 st.shared.u32 [s+<<256 // 252>>], 1;"),
        ("of 8 in local", "st.local.u32 [mine+<<8 // 4>>], 1;"),
        ("is no generic address", "cvt.u64.u32 %d0, %s; <<// cvta.shared.u64 %d0, %d0;>> st.u32 [%d0], 1;"),
        ("is no shared address", "st.shared.u32 [<<%own // %s>>], 1;"),
        ("is no generic address", "<<call (%d0), own_variable; // cvta.local.u64 %d0, mine;>> st.u32 [%d0], 1;"),
        ("constant memory cannot be changed", "cvta.const.u64 %d0, fixed; <<st.u32 [%d0], 1; // ld.u32 %r0, [%d0];>>"),
        ("misaligned", "ld.global.u32 %r0, [%data+<<2 // 4>>];"),
        ("misaligned", "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%data+<<8 // 16>>];"),
        ("misaligned", "@%p0 st.shared.u64 [<<next // s>>], 1;"),
    ] {
        twins(line(1, 64), message, body);
    }
}

#[test]
fn use_after_free_names_the_kernel_line_and_thread() {
    let kernel = load(&module_text("", "setp.eq.u32 %p0, %t, 37;\n@%p0 st.global.u32 [%data], 1;"), "k").unwrap();
    let data = upload(&[0u32]);
    let address = data.device_ptr(&stream()).0;
    launch!(kernel, line(1, 64), &address).unwrap();
    drop(data);
    let _same_size = upload(&[0u32]);
    assert_eq!(launch!(kernel, line(1, 64), &address), Err(DriverError(CUresult::CUDA_ERROR_ILLEGAL_ADDRESS)));
    let place = "kernel `k`, PTX line 9 `@%p0 st.global.u32 [%data], 1;`, block [0, 0, 0], thread [37, 0, 0]";
    assert_eq!(last_fault(), format!("{place}: use after free of {address:#x}"));
}

#[test]
fn races_in_a_block() {
    const NEIGHBOUR: &str = "xor.b32 %r1, %s, 4; ld.shared.u32 %r0, [%r1];";
    for body in [
        "<<//@%p0>> st.global.u32 [%data], 1;",
        "st.global.u32 [%own], 1; <<// bar.sync 0;>> ld.global.u32 %r0, [%data];",
        "ld.global.u32 %r0, [%data]; <<// bar.sync 0;>> @%p0 st.global.u32 [%data], 1;",
        "@%p0 st.global.u32 [%data], 0; <<// bar.sync 0;>> red.global.add.u32 [%data], 1;",
        "red.global.add.u32 [%data], 1; @%p0 ld<<//.volatile>>.global.u32 %r0, [%data];",
        // Only the last byte is another thread's.
        "st.shared.u32 [%s], 1; @%p0 st.shared.u8 [s+<<4 // 3>>], 1;",
        "st.global.u32 [%own], 1; @%p0 ld.global.<<u64//u32>> %d0, [%data];",
        &format!("st.shared.u32 [%s], 1; <<// bar.warp.sync -1;>> {NEIGHBOUR}"),
        &format!("st.shared.u32 [%s], 1; <<shfl.sync.idx.b32 %r0, %t, 0, 31, -1; // bar.sync 0;>> {NEIGHBOUR}"),
        &format!(
            "st.shared.u32 [%s], 1; bar.warp.sync -1; {NEIGHBOUR} <<// bar.warp.sync -1;>> st.shared.u32 [%s], 2;"
        ),
        "st.shared.u32 [%s], 1; bar.warp.sync -1; @%p0 ld.shared.u32 %r0, [s+<<128 // 124>>];",
        "st.shared.u32 [%s], 1; setp.lt.u32 %p2, %t, 2; @%p2 bar.warp.sync 3; @%p0 ld.shared.u32 %r0, [s+<<8 // 4>>];",
    ] {
        twins(line(1, 64), "data race", &format!("st.shared.u32 [%s], 0; bar.sync 0; {body}"));
    }
}

#[test]
fn races_between_blocks() {
    // Every block reads a word, and the last to say so then changes it.
    let last = |fence: &str, after: &str| {
        format!(
            "ld.global.u32 %r0, [%data+4]; {fence} @!%p0 ret;
            atom{after}.global.add.u32 %r1, [%data], 1; setp.eq.u32 %p2, %r1, 2; @%p2 st.global.u32 [%data+4], 1;"
        )
    };
    for body in [
        "<<// @%p1>> st.global.u32 [%own], 1;",
        "ld.global.u32 %r0, [%own]; bar.sync 0; @%p1 <<st.global.u32 [%own], 1; // ld.global.u32 %r0, [%own];>>",
        &last("bar.sync 0; membar.<<cta//gl>>;", ".acquire.gpu"),
        &last("<<// bar.sync 0;>> fence.acq_rel.gpu;", ".acquire.gpu"),
        &last("bar.sync 0;", ".<<release//acq_rel>>.gpu"),
    ] {
        twins(line(3, 64), "data race", body);
    }
}

#[test]
fn a_lock_orders_the_lanes_that_spin_on_it() {
    let body = "spin: atom.global.cas.b32 %r0, [%data], 0, 1; setp.ne.u32 %p2, %r0, 0; @%p2 bra spin; membar.gl;
        ld.global.u32 %r1, [%data+4]; add.u32 %r1, %r1, 1; st.global.u32 [%data+4], %r1;
        <<// membar.gl;>> atom.global.exch.b32 %r0, [%data], 0;";
    twins(line(2, 3), "data race", body);
    assert_eq!(run(line(2, 34), &body.replace("<<//", "").replace(">>", "")).unwrap()[..2], [0, 68]);
}

#[test]
fn the_read_only_cache_may_not_see_writes() {
    twins(line(1, 64), "ld.global.nc of bytes", "ld.global<<.nc//>>.u32 %r0, [%own]; st.global.u32 [%own], 1;");
    twins(
        line(1, 1),
        "ld.global.nc of bytes",
        "st.global.u8 [%own+<<3 // 4>>], 1; bar.sync 0; ld.global.nc.u32 %r0, [%own];",
    );
}

#[test]
fn divergence_and_other_faults() {
    for (message, body) in [
        ("barrier divergence: thread [0, 0, 0] has exited", "<<@%p0 //>> ret; bar.sync 0;"),
        ("barrier divergence", "@<<%p0//%p1>> bra other; bar.sync 0; ret; other: bar.sync 0;"),
        ("deadlock", "@%p0 bar.warp.sync <<3 // 1>>; bar.sync 0;"),
        ("not in its own mask", "@%p0 vote.sync.any.pred %p2, %p0, <<2 // 1>>;"),
        (
            "exited or absent lanes 0x1",
            "@%p0 ret; <<shfl.sync.idx.b32 %r0, %t, 1, 31, -1; // vote.sync.uni.pred %p2, %p0, -1;>>",
        ),
        ("reads lane 1, which is not in its mask", "@%p0 shfl.sync.down.b32 %r0, %t, <<1 // 0>>, 31, 1;"),
        ("division by zero", "<<// @!%p0>> rem.u32 %r0, 5, %t;"),
        ("least integer by -1", "div.<<s32//u32>> %r0, 0x80000000, -1;"),
        ("trap", "@<<%p0//!%p1>> trap;"),
    ] {
        twins(line(1, 64), message, body);
    }
    assert!(run(line(1, 1), "call endless;").is_err() && last_fault().contains("call stack overflows"));
}
