//! Puts kernels into the module: the direct emitter's code as it is, and 128-bit routines through Cranelift.

use std::convert::Infallible;
use std::sync::Arc;

use cranelift_codegen::ir::{self, types};
use cranelift_codegen::isa::CallConv;
use cranelift_module::{FuncId, Module as _};
use overdub_ir::{Location, Result};

use super::{Linker, backend_error, lanes, signature};
use crate::disassembly::{Role, Symbol};
use crate::vector::body::Body;
use crate::vector::launch::{Gear, Kernel, Preparation};
use crate::vector::routine::{Routine, Routines, Shape};
use crate::x86;

/// A routine, and the iterations in its block.
type Defined = (FuncId, u32);

impl Linker<'_> {
    /// Returns the kernel, with its wide and its edge routine.
    pub fn define_kernel(
        &mut self,
        body: &Body,
        preparation: Preparation,
        word_count: usize,
        is_signed: bool,
        location: Option<&Location>,
    ) -> Result<(Arc<Kernel>, [FuncId; 2])> {
        let isa = x86::Isa::of(self.vectors);
        let lanes = isa.map_or(16, x86::Isa::vector_bytes) * 8 / body.lane_bits;
        let routines = match isa {
            Some(isa) => self.direct_routines(body, isa, location),
            None => self.portable_routines(body, lanes, location),
        }?;
        let (ids, direct) = (routines.iter().map(|routine| routine.0).collect(), [routines.wide.0, routines.edge.0]);
        let Ok(gears) = routines.try_map(|(_, block)| Ok::<_, Infallible>(Gear::new(body, block)));
        let kernel = Arc::new(Kernel::new(body, preparation, word_count, (lanes, gears), is_signed));
        self.kernels.push((kernel.clone(), ids));
        Ok((kernel, direct))
    }

    /// The signature of `launch::Entry`.
    fn routine_signature(&self) -> ir::Signature {
        let isa = self.jit.isa();
        let convention = if isa.name() == "x64" { CallConv::SystemV } else { isa.default_call_conv() };
        signature(convention, &[types::I64; 3], types::I64)
    }

    fn direct_routines(
        &mut self,
        body: &Body,
        isa: x86::Isa,
        location: Option<&Location>,
    ) -> Result<Routines<Defined>> {
        let define = |code: x86::Code| {
            let id = self.declare(&self.routine_signature())?;
            self.jit.define_function_bytes(id, 64, &code.bytes, &[]).map_err(backend_error)?;
            self.kernel_stack_bytes = self.kernel_stack_bytes.max(code.frame_bytes as usize);
            let role = Role::Kernel(code.block, location.cloned());
            self.symbols.push((id, Symbol { role, len: code.bytes.len(), stretches: Vec::new() }));
            Ok((id, code.block))
        };
        x86::compile(body, isa).try_map(define)
    }

    fn portable_routines(&mut self, body: &Body, lanes: u32, location: Option<&Location>) -> Result<Routines<Defined>> {
        // Cranelift spills early and compiles slowly, so long bodies get fewer copies.
        let group = match body.cost() {
            0..=32 if !body.has_masked_loop() => 4,
            0..=512 => 2,
            _ => 1,
        };
        let wide = Shape::wide(lanes, body.ring_len.map_or(group, |len| len / lanes), group);
        let define = |shape| {
            let (id, routine) = (self.declare(&self.routine_signature())?, Routine::new(body, shape));
            let role = Role::Kernel(routine.block, location.cloned());
            let stack_bytes = self.define(id, role, self.routine_signature(), |_, builder| {
                lanes::emit(builder, &routine);
                Ok(())
            })?;
            self.kernel_stack_bytes = self.kernel_stack_bytes.max(stack_bytes);
            Ok((id, routine.block))
        };
        Routines { wide, narrower: Vec::new(), edge: wide.edge(body), streaming: None }.try_map(define)
    }
}
