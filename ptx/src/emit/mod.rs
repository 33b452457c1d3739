//! Writes kernels as PTX text.

mod calls;
mod code;
mod control;
mod failure;
mod intrinsics;
mod memory;
mod scalar;

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::Arc;

use overdub_ir::{Data, Error, ErrorKind, Function, FunctionId, Location, Module, Result, Scalar, remove_dead_code};

use self::calls::Routine;
use self::code::{Code, Operand, ascii};
#[cfg(feature = "cuda")]
pub(crate) use self::failure::datum;
use self::failure::{Guard, Site};
use crate::lower;
use crate::threads::BLOCK;

/// The driver takes 4 KiB of parameters, and the status record is one of them.
const MOST_WORDS: usize = 511;

/// CUDA kernels as PTX text, which `Display` gives. It is cheap to clone.
#[derive(Clone)]
pub struct Ptx {
    pub(crate) text: Arc<str>,
    pub(crate) sites: Arc<[Site]>,
}

impl fmt::Display for Ptx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Ptx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What the launch of a kernel must know.
#[derive(Clone, Default)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) has_status: bool,
    /// The words that a thread's failure takes, or zero if it can't fail.
    pub(crate) slot_words: usize,
    pub(crate) uses_heap: bool,
    pub(crate) recurses: bool,
    pub(crate) logs: bool,
}

/// PTX that is being written.
#[derive(Default)]
pub struct Unit {
    kernels: String,
    count: usize,
    files: Vec<String>,
    tables: Vec<Data>,
    sites: Vec<Site>,
}

struct Emitter<'a> {
    unit: &'a mut Unit,
    module: &'a Module,
    kernel: Kernel,
    code: Code,
    /// The type of each word of the parameters.
    params: Vec<Scalar>,
    id: FunctionId,
    function: &'a Function,
    /// The leaves of each value of the function.
    values: Vec<Vec<Operand>>,
    /// The registers that the rest of the function may read.
    in_scope: Vec<Operand>,
    guards: Vec<Guard>,
    guard: usize,
    routines: Vec<Routine>,
    routine_places: HashMap<(usize, FunctionId), usize>,
    location: Option<Location>,
}

impl Unit {
    /// Adds the kernel that a [prepared](crate::prepare) module's entry is. It takes `words` of parameters.
    pub fn add(&mut self, module: &Module, words: usize, about: &str) -> Result<Kernel> {
        let entry = module.entry();
        if words > MOST_WORDS {
            let message = format!("this can't run on the GPU: a loop uses over {MOST_WORDS} values from outside it");
            let first = entry.walk(entry.body()).find_map(|inst| entry.location(inst));
            return Err(Error::new(ErrorKind::Unsupported, message).at(first).with_help("put them in a slice"));
        }
        let logs = module.host_calls().iter().any(|call| lower::is_append(call.host()));
        let (module, uses_heap) = lower::buffers(module);
        let (module, recurses) = (&remove_dead_code(&module), module.reaches_recursion()[0]);
        let stem: String = entry.name().chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let prefix = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "kernel" };
        let name = format!("{prefix}{stem}_{}", self.count);
        self.count += 1;
        let mut emitter = Emitter {
            unit: self,
            module,
            kernel: Kernel { name, uses_heap, recurses, logs, ..Kernel::default() },
            code: Code::default(),
            params: vec![Scalar::U64; words],
            id: FunctionId::ENTRY,
            function: module.entry(),
            values: vec![Vec::new(); module.entry().value_count()],
            in_scope: Vec::new(),
            guards: vec![Guard::outermost()],
            guard: 0,
            routines: Vec::new(),
            routine_places: HashMap::new(),
            location: None,
        };
        emitter.empty_stack();
        emitter.region(module.entry().body());
        emitter.code.label(&Guard::outermost().exit);
        emitter.code.line(format_args!("ret"));
        emitter.routines();
        emitter.failures();
        let Emitter { kernel, code, params, .. } = emitter;
        self.write_entry(&kernel, &params, &code, about).expect("a string takes any text");
        Ok(kernel)
    }

    fn write_entry(&mut self, kernel: &Kernel, params: &[Scalar], code: &Code, about: &str) -> fmt::Result {
        let declare = |(word, &ty): (usize, &Scalar)| format!("\n    .param .{} p{word}", intrinsics::param_type(ty));
        let status = kernel.has_status.then(|| "\n    .param .u64 status".to_owned());
        let params: Vec<String> = params.iter().enumerate().map(declare).chain(status).collect();
        writeln!(self.kernels)?;
        about.lines().try_for_each(|line| writeln!(self.kernels, "// {}", ascii(line)))?;
        writeln!(self.kernels, ".visible .entry {}({}\n)\n.maxntid {BLOCK}, 1, 1", kernel.name, params.join(","))?;
        writeln!(self.kernels, "{{\n{code}}}")
    }

    pub fn finish(self) -> Ptx {
        // The oldest version with atomics on `f64`. Every later driver and GPU takes it.
        let mut text = "// Written by overdub.\n.version 6.0\n.target sm_60\n.address_size 64\n".to_owned();
        for (place, file) in self.files.iter().enumerate() {
            text += &format!(".file {} \"{}\"\n", place + 1, ascii(file).replace(['\\', '"'], "/"));
        }
        for (place, table) in self.tables.iter().enumerate() {
            let bytes: Vec<String> = table.as_bytes().iter().map(u8::to_string).collect();
            let rows: Vec<String> = bytes.chunks(32).map(|row| row.join(", ")).collect();
            let (len, rows) = (bytes.len(), rows.join(",\n    "));
            text += &format!(".global .align 16 .b8 table{place}[{len}] = {{\n    {rows}\n}};\n");
        }
        Ptx { text: (text + &self.kernels).into(), sites: self.sites.into() }
    }
}

/// The place of `item` in `list`, to which it is added if it is new.
fn place_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
