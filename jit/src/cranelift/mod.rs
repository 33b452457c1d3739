//! Compiles a module with Cranelift, and owns the memory of its code.

mod branches;
mod calls;
mod control;
mod facts;
mod kernel;
mod lanes;
mod launch;
mod layout;
mod loops;
mod memory;
mod scalar;
mod translator;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlagsData, types};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module as _, ModuleError};
use overdub_ir::{
    Data, EffectTable, Effects, Error, ErrorKind, Function, FunctionId, Host, Location, Math, Module, Result,
    Signature, Type,
};

use self::layout::{leaves_of, load_word, to_word};
use crate::disassembly::{Role, Symbol};
use crate::runtime::{Context, FailureSite, std_math};
use crate::vector::launch::{Entry as RoutineEntry, Kernel};
use crate::{Disassembly, LoopReport, MachineRoutine, Vectors};

/// Takes the arguments in `words` and leaves the results there. Returns zero unless it failed.
type Entry = unsafe extern "C" fn(context: &mut Context<'_, '_>, words: *mut u64) -> u32;

/// Frames up to this size in all are as safe as those of a Rust call, and aren't checked.
const UNCHECKED_STACK: usize = 16 * 1024;
/// What a call takes beyond its frame: the return address, saved registers and alignment.
const FRAME_OVERHEAD: usize = 256;

pub struct Linked {
    pub entry: Entry,
    pub result_words: usize,
    pub stack_reserve: usize,
    pub tables: Tables,
    /// Each routine with its address, the entry first.
    symbols: Vec<(usize, Symbol)>,
    _memory: CodeMemory,
}

impl Linked {
    pub fn disassembly(&self) -> Disassembly {
        Disassembly { routines: self.routines().map(|(symbol, code)| MachineRoutine::new(symbol, code)).collect() }
    }

    fn routines(&self) -> impl Iterator<Item = (&Symbol, &[u8])> {
        self.symbols.iter().map(|(address, symbol)| {
            // SAFETY: the routine has this length, is readable, and lives unchanged as long as `self`.
            (symbol, unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(*address), symbol.len) })
        })
    }
}

/// What the code refers to, by index or by address.
#[derive(Default)]
pub struct Tables {
    pub failures: Vec<FailureSite>,
    pub loops: Vec<LoopReport>,
    hosts: Vec<Arc<Host>>,
    types: Vec<Arc<Type>>,
    data: HashSet<Data>,
}

/// Frees the code when dropped, which `JITModule` alone doesn't.
struct CodeMemory(Option<JITModule>);

// SAFETY: once linked, the module is only ever dropped.
unsafe impl Sync for CodeMemory {}

impl Drop for CodeMemory {
    fn drop(&mut self) {
        // SAFETY: every pointer into the code is in the `Linked` that owns this, and calls borrow that.
        self.0.take().into_iter().for_each(|module| unsafe { module.free_memory() });
    }
}

/// The state of one compilation.
struct Linker<'a> {
    source: &'a Module,
    math: Math,
    vectors: Vectors,
    jit: &'a mut JITModule,
    functions: Vec<FuncId>,
    reaches_recursion: Vec<bool>,
    tables: Tables,
    /// See `call_rarely`.
    trampoline: FuncId,
    needs_trampoline: bool,
    kernels: Vec<(Arc<Kernel>, Vec<FuncId>)>,
    symbols: Vec<(FuncId, Symbol)>,
    /// What Cranelift's source locations stand for.
    locations: Vec<Location>,
    /// The sum of all frames, which bounds the stack used between two recursive calls.
    stack_bytes: usize,
    /// The largest frame of a kernel. Those call nothing, so only one is on the stack.
    kernel_stack_bytes: usize,
}

fn backend_error(cause: impl std::fmt::Debug) -> Error {
    Error::new(ErrorKind::Unsupported, format!("Cranelift could not compile the function: {cause:?}"))
}

/// Cranelift's optimiser sinks each pure op to its use. Past this many checks in one function, the values that this
/// keeps alive across them make register allocation take minutes.
const MOST_CHECKS_OPTIMISED: usize = 1000;

fn isa_for(module: &Module) -> Result<OwnedTargetIsa> {
    static ISAS: LazyLock<[Result<OwnedTargetIsa, String>; 2]> =
        LazyLock::new(|| ["speed", "none"].map(|level| isa(cranelift_native::builder()?, level)));
    let effects = EffectTable::new(module);
    let checks = |(id, function): (_, &Function)| {
        function.walk(function.body()).filter(|&inst| effects.of(id, inst).contains(Effects::TRAP)).count()
    };
    ISAS[usize::from(module.functions().map(checks).any(|count| count > MOST_CHECKS_OPTIMISED))]
        .clone()
        .map_err(backend_error)
}

fn isa(cpu: cranelift_codegen::isa::Builder, opt_level: &str) -> Result<OwnedTargetIsa, String> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", opt_level),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("enable_multi_ret_implicit_sret", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("use_colocated_libcalls", "false"),
        ("is_pic", "false"),
        ("unwind_info", "false"),
        // Reading the stack pointer needs them.
        ("preserve_frame_pointers", "true"),
    ] {
        flags.set(name, value).map_err(|error| error.to_string())?;
    }
    cpu.finish(settings::Flags::new(flags)).map_err(|error| error.to_string())
}

/// Compiles an optimised, verified module.
pub fn link(source: &Module, math: Math, vectors: Vectors) -> Result<Linked> {
    link_for(isa_for(source)?, source, math, vectors)
}

/// The code of each routine, as an aarch64 machine with this triple would compile it.
#[cfg(feature = "aarch64")]
pub fn aarch64_routines(triple: &str, source: &Module, math: Math) -> Result<Vec<Vec<u8>>> {
    let cpu = cranelift_codegen::isa::lookup_by_name(triple).map_err(backend_error)?;
    let linked = link_for(isa(cpu, "speed").map_err(backend_error)?, source, math, Vectors::Bits128)?;
    Ok(linked.routines().map(|(_, code)| code.to_vec()).collect())
}

fn link_for(isa: OwnedTargetIsa, source: &Module, math: Math, vectors: Vectors) -> Result<Linked> {
    let mut builder = JITBuilder::with_isa(isa, cranelift_module::default_libcall_names());
    builder.symbols(std_math::library_calls());
    let mut memory = CodeMemory(None);
    let jit = memory.0.insert(JITModule::new(builder));
    let declare = |(_, function): (_, &Function)| {
        jit.declare_anonymous_function(&internal_signature(function.signature())).map_err(Box::new)
    };
    let functions = source.functions().map(declare).collect::<Result<_, Box<ModuleError>>>().map_err(backend_error)?;
    let trampoline = jit.declare_anonymous_function(&calls::trampoline_signature()).map_err(backend_error)?;
    let reaches_recursion = source.reaches_recursion();
    let mut linker = Linker {
        source,
        math,
        vectors,
        jit,
        functions,
        reaches_recursion,
        tables: Tables::default(),
        trampoline,
        needs_trampoline: false,
        kernels: Vec::new(),
        symbols: Vec::new(),
        locations: Vec::new(),
        stack_bytes: 0,
        kernel_stack_bytes: 0,
    };
    // Unless the module calls its entry too, that is compiled only in the form that Rust calls.
    let is_entry_called = source.functions().any(|(_, function)| function.callees().any(|id| id == FunctionId::ENTRY));
    let entry = linker.define_entry(is_entry_called)?;
    for (id, function) in source.functions().skip(usize::from(!is_entry_called)) {
        let (declared, role) = (linker.functions[id.index()], Role::Function(function.name().into()));
        linker.stack_bytes +=
            linker.define(declared, role, internal_signature(function.signature()), |linker, builder| {
                let params = params(builder);
                translator::translate(linker, builder, id, (params[0], &params[1..]), None)
            })?;
    }
    if linker.needs_trampoline {
        linker.define_trampoline(trampoline)?;
    }
    linker.jit.finalize_definitions().map_err(backend_error)?;
    for (kernel, routines) in &linker.kernels {
        for (gear, &routine) in kernel.gears.iter().zip(routines) {
            let address = linker.jit.get_finalized_function(routine);
            // SAFETY: the routine was compiled with this signature, and lives as long as the kernel is used.
            gear.entry.get_or_init(|| unsafe { std::mem::transmute::<*const u8, RoutineEntry>(address) });
        }
    }
    linker.stack_bytes += linker.kernel_stack_bytes;
    let is_checked = linker.reaches_recursion[FunctionId::ENTRY.index()] || linker.stack_bytes > UNCHECKED_STACK;
    linker.symbols.sort_by_key(|(id, symbol)| (*id != entry, matches!(symbol.role, Role::Kernel(..))));
    let placed = |(id, symbol)| (linker.jit.get_finalized_function(id).expose_provenance(), symbol);
    Ok(Linked {
        symbols: linker.symbols.into_iter().map(placed).collect(),
        // SAFETY: `define_entry` gave it this signature.
        entry: unsafe { std::mem::transmute::<*const u8, Entry>(linker.jit.get_finalized_function(entry)) },
        result_words: leaves_of(&source.entry().signature().results).len(),
        stack_reserve: if is_checked { linker.stack_bytes } else { 0 },
        tables: linker.tables,
        _memory: memory,
    })
}

/// A function takes the context before its parameters, and returns a status before its results.
fn internal_signature(signature: &Signature) -> ir::Signature {
    let with = |first, types| [first].into_iter().chain(leaves_of(types)).map(AbiParam::new).collect();
    ir::Signature {
        params: with(types::I64, &signature.params),
        returns: with(types::I32, &signature.results),
        call_conv: CallConv::Tail,
    }
}

fn signature(call_conv: CallConv, params: &[ir::Type], result: ir::Type) -> ir::Signature {
    ir::Signature {
        params: params.iter().copied().map(AbiParam::new).collect(),
        returns: vec![AbiParam::new(result)],
        call_conv,
    }
}

impl Linker<'_> {
    /// Compiles what `build` emits. The builder starts in the entry block. Returns the stack that a call takes.
    fn define(
        &mut self,
        id: FuncId,
        role: Role,
        signature: ir::Signature,
        build: impl FnOnce(&mut Self, &mut FunctionBuilder<'_>) -> Result<()>,
    ) -> Result<usize> {
        let (mut context, mut scratch) = (self.jit.make_context(), FunctionBuilderContext::new());
        let stack_arguments = 8 * (signature.params.len() + signature.returns.len());
        context.func.signature = signature;
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        build(self, &mut builder)?;
        builder.seal_all_blocks();
        builder.finalize(self.jit.target_config());
        self.jit.define_function(id, &mut context).map_err(backend_error)?;
        let code = &context.compiled_code().expect("the function was just compiled").buffer;
        let stretches = code.get_srclocs_sorted().iter().filter_map(|stretch| {
            Some((stretch.start..stretch.end, self.locations.get(stretch.loc.bits() as usize)?.clone()))
        });
        self.symbols.push((id, Symbol { role, len: code.data().len(), stretches: stretches.collect() }));
        let frame = code.frame_layout().map_or(0, |layout| layout.frame_to_fp_offset);
        Ok(frame as usize + stack_arguments + FRAME_OVERHEAD)
    }

    fn declare(&mut self, signature: &ir::Signature) -> Result<FuncId> {
        self.jit.declare_anonymous_function(signature).map_err(backend_error)
    }

    fn reference(&mut self, callee: FunctionId, is_self: bool, builder: &mut FunctionBuilder<'_>) -> ir::FuncRef {
        let reference = self.jit.declare_func_in_func(self.functions[callee.index()], builder.func);
        // Two functions may land in mappings that are too far apart for a relative call.
        builder.func.dfg.ext_funcs[reference].colocated = is_self;
        reference
    }

    fn define_entry(&mut self, is_also_internal: bool) -> Result<FuncId> {
        let signature = signature(self.jit.isa().default_call_conv(), &[types::I64; 2], types::I32);
        let id = self.declare(&signature)?;
        let name = self.source.entry().name();
        let role = Role::Function(if is_also_internal { format!("{name}, as Rust calls it") } else { name.into() });
        self.stack_bytes += self.define(id, role, signature, |linker, builder| {
            let [context, words] = params(builder)[..] else { unreachable!("the entry has two parameters") };
            let mut arguments = vec![context];
            for (place, ty) in leaves_of(&linker.source.entry().signature().params).into_iter().enumerate() {
                arguments.push(load_word(builder, words, place, ty));
            }
            if !is_also_internal {
                return translator::translate(
                    linker,
                    builder,
                    FunctionId::ENTRY,
                    (context, &arguments[1..]),
                    Some(words),
                );
            }
            let callee = linker.reference(FunctionId::ENTRY, false, builder);
            let call = builder.ins().call(callee, &arguments);
            let results = builder.inst_results(call).to_vec();
            for (place, &result) in results[1..].iter().enumerate() {
                let word = to_word(builder, result, false);
                builder.ins().store(MemFlagsData::trusted(), word, words, 8 * place as i32);
            }
            builder.ins().return_(&results[..1]);
            Ok(())
        })?;
        Ok(id)
    }
}

/// The parameters of the block that `builder` is in.
fn params(builder: &FunctionBuilder<'_>) -> Vec<ir::Value> {
    builder.block_params(builder.current_block().expect("the builder is in a block")).to_vec()
}
