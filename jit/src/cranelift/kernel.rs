//! Puts kernels into the module: the direct emitter's code as it is, and 128-bit routines through Cranelift.

use std::sync::Arc;

use cranelift_codegen::ir::{self, types};
use cranelift_codegen::isa::CallConv;
use cranelift_module::{FuncId, Module as _};
use overdub_ir::Result;

use super::{Linker, backend_error, lanes, signature};
use crate::vector::VectorLoop;
use crate::vector::graph::Body;
use crate::vector::launch::Kernel;
use crate::vector::routine::Routine;
use crate::{Vectors, x86};

/// A routine, and the iterations in its block.
type Defined = (FuncId, u32);

impl Linker<'_> {
    pub fn define_kernel(&mut self, vector_loop: VectorLoop, is_signed: bool) -> Result<Arc<Kernel>> {
        let VectorLoop { body, accesses, word_count, .. } = vector_loop;
        let [wide, edge] = match self.vectors {
            Vectors::Avx512 => self.direct_routines(&body, x86::Isa::Avx512),
            Vectors::Avx2 => self.direct_routines(&body, x86::Isa::Avx2),
            _ => self.portable_routines(&body),
        };
        let ((wide, block), (edge, lanes)) = (wide?, edge?);
        let kernel = Arc::new(Kernel {
            accesses,
            reductions: body.contributions.iter().map(|&(reduction, _)| reduction).collect(),
            word_count,
            lane_bits: body.lane_bits,
            lanes: lanes.into(),
            block: block.into(),
            cost: body.cost() as u64,
            is_signed,
            entries: Default::default(),
            iterations_run: Default::default(),
        });
        self.kernels.push((kernel.clone(), [wide, edge]));
        Ok(kernel)
    }

    /// The signature of `launch::Entry`.
    fn routine_signature(&self) -> ir::Signature {
        let convention =
            if cfg!(target_arch = "x86_64") { CallConv::SystemV } else { self.jit.isa().default_call_conv() };
        signature(convention, &[types::I64; 3], types::I64)
    }

    fn direct_routines(&mut self, body: &Body, isa: x86::Isa) -> [Result<Defined>; 2] {
        x86::compile(body, isa).map(|code| {
            let id = self.declare(&self.routine_signature())?;
            self.jit.define_function_bytes(id, 64, &code.bytes, &[]).map_err(backend_error)?;
            self.kernel_stack_bytes = self.kernel_stack_bytes.max(code.frame_bytes as usize);
            Ok((id, code.block))
        })
    }

    fn portable_routines(&mut self, body: &Body) -> [Result<Defined>; 2] {
        let lanes = 128 / body.lane_bits;
        // Cranelift spills early and compiles slowly, so long bodies get fewer copies.
        let vectors = match body.cost() {
            0..=32 => 4,
            33..=512 => 2,
            _ => 1,
        };
        [Routine::wide(body, lanes, vectors), Routine::edge(body, lanes)].map(|routine| {
            let id = self.declare(&self.routine_signature())?;
            let stack_bytes = self.define(id, self.routine_signature(), |_, builder| {
                lanes::emit(builder, &routine);
                Ok(())
            })?;
            self.kernel_stack_bytes = self.kernel_stack_bytes.max(stack_bytes);
            Ok((id, routine.block))
        })
    }
}
