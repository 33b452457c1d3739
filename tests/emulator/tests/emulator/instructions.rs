//! The corners of the instruction set, and the forms that NVRTC does not write. ptxas must accept the same text.

use std::fmt::Write;
use std::process::Command;

use crate::{download, launch, line, load, module_text, tools, unwritten};

/// Statements, and the value that they leave in the first operand of the last. `NAN` and `DNAN` are negative NaNs.
const CASES: &[(&str, u64)] = &[
    ("shl.b32 %r0, 1, 32", 0),
    ("shl.b64 %d0, 1, 64", 0),
    ("shl.b16 %h0, 0x8001, 1", 2),
    ("shr.u32 %r0, -1, 40", 0),
    ("shr.s32 %r0, -8, 100", 0xffff_ffff),
    ("shr.s16 %h0, 0x8000, 3", 0xf000),
    ("shr.b64 %d0, -1, 63", 1),
    ("shf.l.clamp.b32 %r0, 5, 9, 33", 5),
    ("shf.r.wrap.b32 %r0, 4, 1, 33", 0x8000_0002),
    ("bfe.s32 %r0, 0x80, 4, 4", 0xffff_fff8),
    ("bfe.s32 %r0, 0x80000000, 28, 10", 0xffff_fff8),
    ("bfe.s32 %r0, -1, 3, 0", 0),
    ("bfe.u64 %d0, -1, 60, 10", 15),
    ("bfi.b32 %r0, 0xff, 1, 28, 8", 0xf000_0001),
    ("bfind.s32 %r0, -1", 0xffff_ffff),
    ("bfind.s64 %r0, -9", 3),
    ("prmt.b32 %r0, 0x11228033, 0x44556677, 0x7290", 0x4422_ff33),
    ("lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a),
    ("cnot.b32 %r0, 5", 0),
    ("not.b16 %h0, 1", 0xfffe),
    ("abs.s32 %r0, 0x80000000", 0x8000_0000),
    ("min.s16 %h0, -1, 1", 0xffff),
    ("sad.s32 %r0, -3, 4, 10", 17),
    ("add.sat.s32 %r0, 0x7fffffff, 1", 0x7fff_ffff),
    ("sub.sat.s32 %r0, -2, 0x7fffffff", 0x8000_0000),
    ("mul.hi.s16 %h0, -2, 3", 0xffff),
    ("mad.wide.s32 %d0, -2, 3, 1", -5i64 as u64),
    ("mad.hi.u32 %r0, -1, -1, 3", 1),
    ("div.s32 %r0, -7, 2", -3i32 as u32 as u64),
    ("rem.s64 %d0, -7, 2", u64::MAX),
    ("add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 6", 12),
    ("sub.cc.u64 %d1, 0, 1; subc.u64 %d0, 9, 2", 6),
    ("add.u32 %r0, 010, 0b11U", 11),
    (
        "mov.b64 %d1, 0x0004000300020001; mov.b64 {%h0, %h1, %h2, %h3}, %d1; mov.b64 %d0, {%h3, %h2, %h1, %h0}",
        0x0001_0002_0003_0004,
    ),
    ("mov.b64 %d1, 0x500000007; mov.b64 {_, %r1}, %d1; mov.b32 %r0, %r1", 5),
    ("mov.f64 %d0, -1.5e-1", (-0.15f64).to_bits()),
    ("mov.u32 %r0, %lanemask_gt", 0xffff_fffe),
    ("activemask.b32 %r0", 1),
    ("mov.b32 %r1, 0x180; cvt.s32.s8 %r0, %r1", 0xffff_ff80),
    ("mov.b32 %r1, 0x180; cvt.s8.u32 %r0, %r1", 0xffff_ff80),
    ("mov.b32 %r1, -1; cvt.u8.s32 %r0, %r1", 0xff),
    ("mov.b32 %r1, -1; cvt.u64.s32 %d0, %r1", u64::MAX),
    ("mov.b32 %r1, -1; cvt.sat.u16.s32 %h0, %r1", 0),
    ("mov.b32 %r1, -1; cvt.sat.s8.u32 %h0, %r1", 127),
    ("cvt.rzi.s32.f32 %r0, NAN", 0),
    ("cvt.rzi.s64.f32 %d0, NAN", 1 << 63),
    ("cvt.rzi.u32.f64 %r0, DNAN", 1 << 31),
    ("cvt.rzi.u64.f64 %d0, DNAN", 1 << 63),
    ("cvt.rzi.s16.f32 %h0, -1e9", 0x8000),
    ("cvt.rpi.ftz.s32.f32 %r0, 0f00000001", 0),
    ("cvt.rz.f32.f64 %r0, 1e300", 0x7f7f_ffff),
    ("cvt.rm.f32.f64 %r0, -1e-300", 0x8000_0001),
    ("cvt.rz.f64.u64 %d0, -1", 0x43ef_ffff_ffff_ffff),
    ("cvt.sat.f32.f32 %r0, NAN", 0),
    ("min.f32 %r0, 0f00000000, 0f80000000", 0x8000_0000),
    ("max.f64 %d0, 0d8000000000000000, 0d0000000000000000", 0),
    ("min.f64 %d0, DNAN, 2.0", 2f64.to_bits()),
    ("max.f32 %r0, 0f00000001, NAN", 1),
    ("add.rn.f32 %r0, NAN, 1.0", 0x7fff_ffff),
    ("abs.f64 %d0, DNAN", 0xfff8_0000_0000_0001),
    ("copysign.f32 %r0, NAN, 0f7f800001", 0xff80_0001),
    ("mul.rn.f32 %r0, 0f00800000, 0.5", 0x0040_0000),
    ("mul.rn.ftz.f32 %r0, 0f80800000, 0.5", 0x8000_0000),
    ("add.sat.f32 %r0, 0.75, 0.75", 0x3f80_0000),
    ("sub.rm.f64 %d0, 1.0, 1.0", 1 << 63),
    ("mul.rm.f64 %d0, 0.0, 1.0", 0),
    ("mul.rp.f64 %d0, 1e-300, 1e-300", 1),
    ("mul.rz.f64 %d0, 1e300, 1e300", f64::MAX.to_bits()),
    ("sqrt.rn.f32 %r0, 2.0", 0x3fb5_04f3),
    ("sqrt.rp.f32 %r0, 2.0", 0x3fb5_04f4),
    ("sqrt.rz.f64 %d0, 2.0", 0x3ff6_a09e_667f_3bcc),
    ("rcp.rz.f32 %r0, 3.0", 0x3eaa_aaaa),
    ("rcp.rn.f64 %d0, 3.0", 0x3fd5_5555_5555_5555),
    ("div.rn.f32 %r0, 1.0, 3.0", 0x3eaa_aaab),
    ("div.rn.f64 %d0, -1.0, 0.0", f64::NEG_INFINITY.to_bits()),
    ("testp.normal.f32 %p0, 0.0", 1),
    ("testp.subnormal.f32 %p0, 0f00000001", 1),
    ("testp.finite.f64 %p0, DNAN", 0),
    ("setp.ne.f32 %p0, NAN, 1.0", 0),
    ("setp.neu.f32 %p0, NAN, 1.0", 1),
    ("setp.num.f64 %p0, 1.0, DNAN", 0),
    ("setp.eq.f32 %p0, 0f00000000, 0f80000000", 1),
    ("setp.hi.u16 %p0, -1, 1", 1),
    ("setp.eq.u32 %p1, 1, 2; setp.lt.and.s32 %p2|%p3, 3, -3, !%p1; xor.pred %p0, %p2, %p3", 1),
    ("set.gt.f32.s32 %r0, 1, -1", 0x3f80_0000),
    ("slct.b32.f32 %r0, 1, 2, 0f80000000", 1),
    ("st.shared.v2.u16 [table], {0x8180, 3}; ld.shared.s8 %d0, [table+1]", -127i64 as u64),
    ("cvta.shared.u64 %d1, table; st.u32 [%d1+4], 7; mov.u32 %r1, table+8; ld.volatile.shared.u32 %r0, [%r1+-4]", 7),
    ("st.shared.u32 [table], 1; red.shared.add.f32 [table], 0f00000001; ld.shared.u32 %r0, [table]", 2),
    ("mov.u64 %d1, primes; cvta.const.u64 %d2, %d1; ld.u16 %r0, [%d2+4]", 5),
    ("ld.const.u16 %r0, [primes+6]", 0),
    ("ld.global.f64 %d0, [halves+8]", 0.25f64.to_bits()),
    ("call (%d1), triangle, (100); mov.u64 %d0, %d1", 5050),
    (
        "mov.u32 %r1, 1; { .reg .b32 %r1; mov.u32 %r1, 2; bra over; over: } { bra over; trap; over: } mov.u32 %r0, %r1",
        1,
    ),
];

const DEFINITIONS: &str = "
    .shared .align 4 .b8 table[8]; /* A comment
    of two lines. */
    .const .u16 primes[4] = {2, 3, 5};
    .global .f64 halves[] = {0.5, 0d3FD0000000000000};
    .func (.reg .b64 %sum) triangle(.reg .b32 %n) {
        .reg .pred %done; .reg .b32 %less;
        mov.u64 %sum, 0; setp.eq.u32 %done, %n, 0;
        @%done ret;
        sub.u32 %less, %n, 1;
        call (%sum), triangle, (%less);
        mad.wide.u32 %sum, %n, 1, %sum;
        ret;
    }";

fn text() -> String {
    let mut body = String::new();
    for (index, (statements, _)) in CASES.iter().enumerate() {
        let result = statements.rsplit([';', '}']).find_map(|last| last.split_whitespace().nth(1)).unwrap();
        let widen = match result.trim_end_matches(',') {
            "%p0" => "selp.u64 %d0, 1, 0, %p0;",
            "%h0" => "cvt.u64.u16 %d0, %h0;",
            "%r0" => "cvt.u64.u32 %d0, %r0;",
            _ => "",
        };
        let statements = statements.replace("DNAN", "0dFFF8000000000001").replace("NAN", "0fFFC00001");
        writeln!(body, "{statements}; {widen} st.global.u64 [%data+{}], %d0;", index * 8).unwrap();
    }
    module_text(DEFINITIONS, &body)
}

#[test]
fn corner_cases_follow_the_specification() {
    let mut out = unwritten::<u64>(CASES.len());
    launch!(load(&text(), "k").unwrap(), line(1, 1), &mut out).unwrap();
    let wrong = CASES.iter().zip(download(&out)).filter(|(case, result)| case.1 != *result);
    let wrong = Vec::from_iter(wrong.map(|(case, result)| format!("{}: {result:#x}, not {:#x}", case.0, case.1)));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn ptxas_accepts_the_corner_cases() {
    let Some(tools) = tools() else { return };
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("corner_cases.ptx");
    std::fs::write(&path, text()).unwrap();
    let mut ptxas = Command::new(tools.join("bin/ptxas"));
    let output = ptxas.arg("-arch=sm_75").arg("-o").arg(path.with_extension("cubin")).arg(&path).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn lanes_return_to_their_own_callers_and_meet_again() {
    let divide = ".func (.reg .b32 %whole, .reg .b32 %rest) divide(.reg .b32 %a, .reg .b32 %b) {
        div.u32 %whole, %a, %b; rem.u32 %rest, %a, %b; bar.sync 0; ret;
    }";
    let body = "setp.lt.u32 %p0, %t, 9; @%p0 bra low; call (%r0, %r1), divide, (%t, 3);
        joined: mad.lo.u32 %r2, %r0, 10, %r1; shfl.sync.bfly.b32 %r2, %r2, 15, 31, -1; st.global.u32 [%own], %r2; ret;
        low: call (%r1, %r0), divide, (%t, 4); bra joined;";
    let mut out = unwritten::<u32>(64);
    launch!(load(&module_text(divide, body), "k").unwrap(), line(1, 64), &mut out).unwrap();
    let digits = |t: u32| if t < 9 { t % 4 * 10 + t / 4 } else { t / 3 * 10 + t % 3 };
    assert_eq!(download(&out), Vec::from_iter((0..64).map(|t| digits(t ^ 15))));
}
