//! Checks the encoder against an independent decoder, which works on any CPU.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, Mnemonic};
use overdub_ir::Scalar;

use super::encode::{Assembler, Length, Map, Opcode, Operands, Prefix, Rm};
use super::{Isa, compile};
use crate::vector::body::Effects;
use crate::vector::graph::{FloatOp, Graph, IntOp, LaneOp, Logic, Relation, Rounding, Shift, Stream};

const GENERAL: [&str; 16] =
    ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];

/// The instructions up to the end of `bytes`.
fn disassemble(bytes: &[u8]) -> Vec<String> {
    let mut formatter = IntelFormatter::new();
    formatter.options_mut().set_number_base(iced_x86::NumberBase::Decimal);
    let show = |instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        text
    };
    Decoder::new(64, bytes, DecoderOptions::NONE).into_iter().map(show).collect()
}

fn add(length: Length, operands: Operands) -> String {
    let mut code = Assembler::default();
    code.vector(Opcode { prefix: Prefix::P66, map: Map::M0F, byte: 0x58, wide: true, length }, operands);
    disassemble(&code.bytes).join("; ")
}

#[test]
fn every_register_encodes_in_every_field() {
    for (length, name, count) in [(Length::Bits256, "ymm", 16), (Length::Bits512, "zmm", 32)] {
        for (a, b, c) in (0..count).flat_map(|a| (0..count).flat_map(move |b| (0..count).map(move |c| (a, b, c)))) {
            assert_eq!(
                add(length, Operands::new(a, b, Rm::Register(c))),
                format!("vaddpd {name}{a},{name}{b},{name}{c}")
            );
        }
    }
}

#[test]
fn every_base_encodes_with_every_size_of_offset() {
    for (length, name) in [(Length::Bits256, "ymm"), (Length::Bits512, "zmm")] {
        for (base, base_name) in (0..).zip(GENERAL) {
            for offset in [0, 64, -128, 127, 128, 100_000] {
                let shown = if offset == 0 { String::new() } else { format!("{offset:+}") };
                let at = |rm| add(length, Operands::new(1, 2, rm));
                assert_eq!(at(Rm::Based(base, offset)), format!("vaddpd {name}1,{name}2,[{base_name}{shown}]"));
                assert_eq!(
                    at(Rm::Indexed { base, index: 6, scale: 4, offset }),
                    format!("vaddpd {name}1,{name}2,[{base_name}+rsi*4{shown}]")
                );
            }
        }
    }
}

#[test]
fn masks_and_broadcasts_encode() {
    let operands = Operands { mask: 5, broadcast: true, ..Operands::new(17, 30, Rm::Based(7, 8)) };
    assert_eq!(add(Length::Bits512, operands), "vaddpd zmm17{k5},zmm30,[rdi+8]{1to8}");
}

#[test]
fn padding_is_whole_instructions_that_do_nothing() {
    for start in 1..64 {
        let mut code = Assembler::default();
        code.bytes.resize(start, 0x90);
        code.align();
        assert_eq!(code.bytes.len(), 64);
        assert!(
            Decoder::new(64, &code.bytes, DecoderOptions::NONE)
                .into_iter()
                .all(|instruction| instruction.mnemonic() == Mnemonic::Nop)
        );
    }
}

/// Each lane op, and the instruction that it must become in AVX2 and in AVX-512, on 64-bit lanes.
#[test]
fn lane_ops_select_their_instructions() {
    let less = LaneOp::CompareInt { relation: Relation::Lt, signed: false };
    let cases = [
        (LaneOp::Float(FloatOp::Sub, Scalar::F64), "vsubpd", "vsubpd"),
        (LaneOp::Float(FloatOp::Lesser, Scalar::F32), "vminps", "vminps"),
        (LaneOp::MulAdd { ty: Scalar::F64, negate_product: true, negate_addend: false }, "vfnmadd", "vfnmadd"),
        (LaneOp::Sqrt(Scalar::F64), "vsqrtpd", "vsqrtpd"),
        (LaneOp::Round(Rounding::Up, Scalar::F64), "vroundpd", "vrndscalepd"),
        (LaneOp::Widen, "vcvtps2pd", "vcvtps2pd"),
        (LaneOp::Narrow, "vcvtpd2ps", "vcvtpd2ps"),
        (LaneOp::Int(IntOp::Mul), "vpmuludq", "vpmullq"),
        (LaneOp::Int(IntOp::ShiftRight), "vpsrlvq", "vpsrlvq"),
        (LaneOp::Bits(Logic::Or), "vpor", "vporq"),
        (LaneOp::Shift(Shift::RightSigned, 3), "vpsrlq", "vpsraq"),
        (LaneOp::Gather { base: 9, bytes: 4 }, "vpgatherqd", "vpgatherqd"),
        (less, "vpcmpgtq", "vpcmp"),
    ];
    for (op, avx2, avx512) in cases {
        let mut graph = Graph::new(64);
        let [a, b, c] = [4, 5, 6].map(|base| {
            graph.add(LaneOp::Load { stream: Stream { base, bytes: 8, is_reversed: base == 5 }, is_written: false }, [])
        });
        let result = match op {
            LaneOp::MulAdd { .. } => graph.add(op, [a, b, c]),
            LaneOp::Float(..) | LaneOp::Int(_) | LaneOp::Bits(_) => graph.add(op, [a, b]),
            LaneOp::CompareInt { .. } => {
                let mask = graph.add(op, [a, b]);
                graph.add(LaneOp::Exit, [mask]);
                graph.select(mask, a, b)
            }
            _ => graph.add(op, [a]),
        };
        let stores = vec![(Stream { base: 7, bytes: 2, is_reversed: false }, result)];
        let body = graph.finish(Effects { stores, ..Effects::default() }, Vec::new(), None);
        for (isa, expected) in [(Isa::Avx2, avx2), (Isa::Avx512, avx512)] {
            for code in compile(&body, isa).iter() {
                let instructions: Vec<_> =
                    disassemble(&code.bytes).into_iter().take_while(|text| text != "ret").collect();
                assert!(
                    instructions.iter().any(|text| text.starts_with(expected)),
                    "{op:?} on {isa:?}: {instructions:#?}"
                );
                assert!(!instructions.iter().any(|text| text.contains("bad")), "{op:?} on {isa:?}: {instructions:#?}");
            }
        }
    }
}
